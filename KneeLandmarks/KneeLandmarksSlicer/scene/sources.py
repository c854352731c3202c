"""A volume's true pixel size and side: what its files say, and what the user says instead.

Slicer's spacing may be a default, a picture's DPI or the wrong DICOM tag, so it is never taken unasked.
"""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from KneeLandmarksLib.frontend import (
    ImageOptions,
    InputError,
    LinearResponse,
    Metadata,
    Orientation,
    Polarity,
    Radiograph,
    Side,
    Spacing,
    coordinates,
    migration,
    pixel_digest,
    read_metadata,
    read_radiograph,
    sampled_digest,
    with_options,
)

from .planes import ROWS_REVERSED, Node, Plane, fill_volume
from .stored import SCENE_FORMAT

_FACTS, _OPTIONS, _ORIGIN = "KneeLandmarks.File", "KneeLandmarks.Options", "KneeLandmarks.Origin"
_NO_PIXELS = np.empty((0, 0))
# Headers are read as soon as the view shows a volume, and those of a CT would hold Slicer up.
_MOST_FILES = 50


@dataclass(frozen=True)
class Facts:
    """What a volume's files state. It is kept on the volume, because a saved scene holds pixels but no header.

    `pixel_to_lps` is the geometry of a file that holds just this picture. `shape` and `instances` tell when a volume is
    no longer it: the frames of a sequence may each have their own file. `raw_pictures` leads from the digest of a raw
    film's logarithm, if the volume holds that, to the digest of its file's values.
    """

    shape: list[int]
    spacing: Spacing | None = None
    side: Side | None = None
    magnification: float | None = None
    aspect: float | None = None
    pixel_to_lps: list[list[float]] | None = None
    mirrored_by_tag: bool = False
    instances: str = ""
    orientation: Orientation = field(default_factory=Orientation)
    lossy: bool = False
    bilateral: bool = False
    raw_in_slicer: LinearResponse | None = None
    raw_pictures: dict[str, str] = field(default_factory=dict)

    def raw_picture(self, digest: str) -> str:
        """The identity of the raw film whose logarithm has this digest; empty for any other picture."""
        return self.raw_pictures.get(digest) or self.raw_pictures.get(sampled_digest(digest), "")


@dataclass(frozen=True)
class Options:
    """What the user has set for one volume. `mode` is where `spacing` came from: `typed`, `line` or `volume`."""

    mode: str = "file"
    spacing: Spacing | None = None
    magnification: float | None = None
    side: Side | None = None
    mirrored: bool | None = None
    polarity: Polarity | None = None


def source_files(volume: Node) -> list[Path]:
    """The files that a volume was read from, if they are still there and not too many."""
    uids, database, storage = (
        _instances(volume).split(),
        getattr(slicer, "dicomDatabase", None),
        volume.GetStorageNode(),
    )
    if max(len(uids), storage.GetNumberOfFileNames() if storage else 0) > _MOST_FILES:
        return []
    names = [database.fileForInstance(uid) for uid in uids] if database is not None and database.isOpen else []
    # A DICOM volume whose files are gone may have been saved since, with Slicer's spacing in place of the tags'.
    if not (names and all(names)) and storage:
        names = [storage.GetFileName(), *map(storage.GetNthFileName, range(storage.GetNumberOfFileNames()))]
        if uids and not _is_dicom(names[0]):
            return []
    return [path for path in dict.fromkeys(Path(name) for name in names if name) if path.is_file()]


def facts_of(plane: Plane) -> Facts:
    """What is known of the picture. Of a stack of files, only what all of them agree on."""
    stored, instances = _load(plane.volume, _FACTS), _instances(plane.volume)
    if stored and stored["shape"] == list(plane.shape) and instances in ("", stored["instances"]):
        return Facts(**stored)
    facts, files = Facts(list(plane.shape), instances=instances), source_files(plane.volume)
    if not files:
        return facts
    try:
        headers = [read_metadata(path) for path in files]
    except InputError:
        headers = []
    if headers and all(header.shape == plane.shape for header in headers):
        names = ("spacing", "side", "magnification", "aspect", "lossy", "bilateral", "raw_in_slicer")
        values = {name: {getattr(each, name) for each in headers} for name in names}
        facts = replace(facts, **{name: found.pop() for name, found in values.items() if len(found) == 1})
        if plane.count == headers[0].frames == len(headers) == 1:
            facts = _with_geometry(facts, plane, headers[0])
    _store(plane.volume, _FACTS, facts)
    return facts


def options_of(volume: Node) -> Options:
    """What the user has set for a volume."""
    return Options(**_load(volume, _OPTIONS))


def set_options(volume: Node, **changes: Any) -> None:
    """Change some fields of a volume's `Options`."""
    _store(volume, _OPTIONS, replace(options_of(volume), **changes))


def describe(plane: Plane) -> Radiograph:
    """The plane as a radiograph without its pixels, under the user's options."""
    facts, options = facts_of(plane), options_of(plane.volume)
    (x_mm, y_mm), spacing = plane.step_mm, options.spacing or facts.spacing
    if spacing and facts.spacing and facts.spacing.both_sides:
        spacing = replace(spacing, both_sides=True)
    radiograph = Radiograph(
        _NO_PIXELS,
        spacing=spacing,
        side=facts.side,
        magnification=facts.magnification,
        pixel_aspect=facts.aspect or y_mm / x_mm,
        pixel_to_lps=plane.pixel_to_lps,
        mirrored=coordinates.is_mirrored(plane.pixel_to_lps) != facts.mirrored_by_tag,
        orientation=facts.orientation,
        lossy=facts.lossy,
        bilateral=facts.bilateral,
    )
    given = ImageOptions(None, options.side, options.magnification, options.mirrored, options.polarity)
    return with_options(radiograph, given)


def with_pixels(plane: Plane) -> Radiograph:
    """What `describe` gives, with the pixels to measure on: for a raw film, the logarithm of the volume's."""
    pixels, facts = plane.pixels(), facts_of(plane)
    digest = pixel_digest(pixels)
    if facts.raw_in_slicer:
        return replace(describe(plane), pixels=facts.raw_in_slicer.attenuation(pixels), raw_picture=digest)
    return replace(describe(plane), pixels=pixels, raw_picture=facts.raw_picture(digest))


def load_radiograph(radiograph: Radiograph, name: str, path: Path | None = None) -> Node:
    """A new volume that shows a radiograph and knows its tags."""
    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    fill_volume(volume, radiograph)
    remember(volume, radiograph)
    volume.CreateDefaultDisplayNodes()
    if path:
        # Not a storage node: "Save" would then offer to write over the original.
        volume.SetAttribute(_ORIGIN, str(path))
    return volume


def read_origin_again(volume: Node) -> None:
    """Give a volume that `load_radiograph` made from a file the pixels of that file again."""
    if origin := volume.GetAttribute(_ORIGIN):
        fill_volume(volume, radiograph := read_radiograph(origin))
        remember(volume, radiograph)


def remember(node: Node, radiograph: Radiograph) -> None:
    """Let a volume, or a sequence of them, know the tags of the radiograph that it was made from."""
    tags = (radiograph.spacing, radiograph.side, radiograph.magnification, radiograph.aspect)
    facts = Facts(list(radiograph.pixels.shape), *tags, radiograph.pixel_to_lps.tolist(), _by_tag(radiograph))
    told = {name: getattr(radiograph, name) for name in ("orientation", "lossy", "bilateral")}
    if radiograph.raw_picture:
        told["raw_pictures"] = {pixel_digest(radiograph.pixels): radiograph.raw_picture}
    _store(node, _FACTS, replace(facts, **told))


def image_path(plane: Plane) -> Path | None:
    """The file that holds just this picture, if there is one."""
    origin = plane.volume.GetAttribute(_ORIGIN)
    files = [Path(origin)] if origin else source_files(plane.volume)
    return files[0] if len(files) == 1 and facts_of(plane).pixel_to_lps else None


def _with_geometry(facts: Facts, plane: Plane, header: Metadata) -> Facts:
    """Take the file's geometry if the volume's axes still show how its pixels are ordered."""
    plane.volume.RemoveAttribute(ROWS_REVERSED)
    ours, theirs = (each.pixel_to_lps[:3, :2] for each in (plane, header))
    cosines = (ours * theirs).sum(axis=0) / np.linalg.norm(ours, axis=0) / np.linalg.norm(theirs, axis=0)
    facts = replace(facts, mirrored_by_tag=_by_tag(header), orientation=header.orientation)
    if np.allclose(cosines, (1, -1)) and not np.allclose(plane.pixel_to_lps[:, 3], header.pixel_to_lps[:, 3]):
        plane.volume.SetAttribute(ROWS_REVERSED, "true")
    elif not np.allclose(cosines, 1):
        return facts
    return replace(facts, pixel_to_lps=header.pixel_to_lps.tolist())


def _by_tag(file: Metadata | Radiograph) -> bool:
    """Whether a tag, such as EXIF's, mirrors the picture beyond what its geometry does."""
    return file.mirrored != coordinates.is_mirrored(file.pixel_to_lps)


def _instances(volume: Node) -> str:
    return volume.GetAttribute("DICOM.instanceUIDs") or ""


def _is_dicom(name: str | None) -> bool:
    try:
        return bool(name) and read_metadata(str(name)).format == "DICOM"
    except InputError:
        return False


def _attribute_node(volume: Node) -> Node:
    """The node that stores a volume's attributes: its sequence if it has one, since each frame replaces them."""
    browsers = slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode") if volume.GetID() else []
    return next(filter(None, (browser.GetSequenceNode(volume) for browser in browsers)), volume)


def _load(volume: Node, attribute: str) -> dict[str, Any]:
    fields = json.loads(_attribute_node(volume).GetAttribute(attribute) or "{}")
    version = fields.pop("scene_format", 1)
    if version > SCENE_FORMAT:
        return {}
    if version == 1 and fields.get("spacing"):
        fields["spacing"]["calibrated"] = migration.is_calibrated(fields["spacing"]["source"])
    # Releases that did not note it took one side of a pixel from the user, but for the volume's spacing.
    if fields.get("mode") in ("typed", "line"):
        fields["spacing"].setdefault("both_sides", False)
    # Format 1 did not note a film's orientation or raw values. A DICOM file that is still there tells them.
    if version == 1 and attribute == _FACTS and any(map(_is_dicom, map(str, source_files(volume)[:1]))):
        return {}
    for name, kind in (("spacing", Spacing), ("orientation", Orientation), ("raw_in_slicer", LinearResponse)):
        if fields.get(name):
            fields[name] = kind(**fields[name])
    return fields


def _store(volume: Node, attribute: str, value: Facts | Options) -> None:
    _attribute_node(volume).SetAttribute(attribute, json.dumps({"scene_format": SCENE_FORMAT, **asdict(value)}))
