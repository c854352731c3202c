"""From points as they were clicked in another tool to the pixels of the image as stored.

A picture's orientation tag (EXIF's or TIFF's) makes some tools turn or flip it for display, and others not.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ..core.errors import InputError
from ..core.geometry import Floats
from .formats import Format
from .metadata import Metadata
from .turns import Turn

WayUp = Literal["upright", "stored"]


@dataclass(frozen=True, eq=False)
class Tool:
    """A labelling tool. `frames` says how it shows each format; where that is not known, the labels must tell.

    `first_pixel` is the coordinate that it gives to the centre of the first pixel.
    """

    name: str
    frames: Mapping[Format, WayUp]
    first_pixel: float = 0.0


# It runs in a browser. Browsers turn a JPEG, and differ on other formats. It rounds a click to a whole pixel.
VIA = Tool("VIA", {"JPEG": "upright"})
# `_label_file.read_image_file` turns a picture, but not a 16-bit TIFF. Its canvas counts from the picture's corner.
LABELME = Tool("labelme", {"JPEG": "upright", "PNG": "upright"}, first_pixel=0.5)
# Its napari plugin reads with OpenCV's IMREAD_UNCHANGED, under which only the TIFF decoder obeys the tag.
DEEPLABCUT = Tool("DeepLabCut", {"JPEG": "stored", "PNG": "stored"})
# Many tools write it: CVAT turns a picture, and COCO Annotator does not. Its keypoints are the indices of pixels.
COCO = Tool("the tool that wrote this COCO file", {})
# Its source is closed.
BONEFINDER = Tool("BoneFinder", {})


@dataclass(frozen=True)
class ToolWindow:
    """The tool in which points were clicked, and the picture's (width, height) there, if its file records that."""

    tool: Tool
    size: tuple[int, int] | None = None


def clicked_to_stored(points: Floats, view: ToolWindow, metadata: Metadata, subject: str) -> Floats:
    """The stored pixels of (N, 2) points that count from the view's first pixel's centre. Errors name `subject`."""
    turn, (rows, columns) = Turn.of_exif(metadata.exif_orientation), metadata.shape
    sizes: dict[WayUp, tuple[int, int]] = {"stored": (columns, rows)}
    if metadata.exif_orientation != 1:
        sizes["upright"] = turn.shape(metadata.shape)[::-1]
    frames = [frame for frame, size in sizes.items() if view.size in (None, size)]
    if view.size and not frames:
        raise InputError(
            f"{subject} was labelled at {view.size[0]} x {view.size[1]} pixels, but has {columns} x {rows}. "
            "It was resized, cropped or turned since, or is another image."
        )
    if len(frames) > 1:
        frames = [_choose_frame(points, sizes, view.tool, metadata, subject)]
    return points if frames == ["stored"] else turn.to_stored(points, turn.shape(metadata.shape))


def _choose_frame(
    points: Floats, sizes: Mapping[WayUp, tuple[int, int]], tool: Tool, metadata: Metadata, subject: str
) -> WayUp:
    """The tool's own way, unless the points lie outside that picture and inside the other."""
    fitting = [frame for frame, size in sizes.items() if (points <= size).all()]
    usual = tool.frames.get(metadata.format)
    if usual and (usual in fitting or not fitting):
        return usual
    if not usual and len(fitting) == 1:
        return fitting[0]
    doubt = (
        f"{tool.name} shows it {'turned' if usual == 'upright' else 'as stored'}, but the points do not fit it that way"
        if usual
        else f"nothing tells whether {tool.name} obeyed it"
    )
    raise InputError(
        f"{subject} has an EXIF orientation tag ({metadata.exif_orientation}) that turns or flips it, and {doubt}. "
        "Save the image without the tag, the way up that it was labelled."
    )
