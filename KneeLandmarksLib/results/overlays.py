"""The files of `overlays/`, and those of `joints/`, which show the same without lines.

Each ends in a checksum, which tells ours from a picture that somebody made or edited.
"""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..core.knee import Knee
from ..core.radiograph import Radiograph
from ..files import atomic
from ..files.result_names import JOINTS, OVERLAYS


class Pictures(NamedTuple):
    """The contents of a knee's two files. `joint` is empty where an anonymous folder may not show the film."""

    overlay: bytes
    joint: bytes = b""


def path(folder: Path, name: str, limb_id: int) -> Path:
    """Where a knee's picture goes."""
    return folder / OVERLAYS / f"{name}.{limb_id}.jpg"


def draw(radiograph: Radiograph, knee: Knee, *, anonymous: bool) -> Pictures:
    """A knee's pictures, as JPEGs."""
    from ..report.overlay import draw_joint_and_overlay

    contents = []
    for picture in filter(None, reversed(draw_joint_and_overlay(radiograph, knee, anonymous=anonymous))):
        picture.save(file := io.BytesIO(), "JPEG", quality=85)
        contents.append(sealed(file.getvalue()))
    return Pictures(*contents)


def write(overlay: Path, pictures: Pictures) -> None:
    """Write a knee's pictures, given its overlay's `path`. That comes last, since a run notices if it is missing."""
    remove_joint(overlay)
    if pictures.joint and not joint_beside(overlay).exists():
        atomic.write_bytes(joint_beside(overlay), pictures.joint, durable=False)
    atomic.write_bytes(overlay, pictures.overlay)


def joint_beside(overlay: Path) -> Path:
    """Where the picture without lines goes that belongs to an overlay."""
    return overlay.parent.with_name(JOINTS) / overlay.name


def remove_joint(overlay: Path) -> None:
    """Remove the picture without lines that belongs to an overlay, unless somebody has made or edited it."""
    if (file := joint_beside(overlay)).is_file() and is_sealed(file.read_bytes()):
        file.unlink()


def sealed(content: bytes) -> bytes:
    """A JPEG with its checksum after its end, where viewers do not look."""
    return content + zlib.crc32(content).to_bytes(4)


def is_sealed(content: bytes) -> bool:
    """Whether a file is as we wrote it."""
    return content == sealed(content[:-4])


def remove_ours(folder: Path, files: Iterable[Path] | None = None) -> None:
    """Remove those of these overlays, by default all of a results folder's, that are as we wrote them."""
    for file in (folder / OVERLAYS).glob("*.jpg") if files is None else filter(Path.is_file, files):
        remove_joint(file)
        if is_sealed(file.read_bytes()):
            file.unlink()
