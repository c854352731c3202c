"""The files of `overlays/`. Each ends in a checksum, which tells ours from a picture that somebody made or edited."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterable
from pathlib import Path

from ..core.knee import Knee
from ..core.radiograph import Radiograph
from ..files.result_names import OVERLAYS


def path(folder: Path, name: str, limb_id: int) -> Path:
    """Where a knee's picture goes."""
    return folder / OVERLAYS / f"{name}.{limb_id}.jpg"


def jpeg(radiograph: Radiograph, knee: Knee, *, anonymous: bool) -> bytes:
    """The content of a knee's file."""
    from ..report.overlay import draw_overlay

    file = io.BytesIO()
    draw_overlay(radiograph, knee, anonymous=anonymous).save(file, "JPEG", quality=85)
    return sealed(file.getvalue())


def sealed(content: bytes) -> bytes:
    """A JPEG with its checksum after its end, where viewers do not look."""
    return content + zlib.crc32(content).to_bytes(4)


def is_sealed(content: bytes) -> bool:
    """Whether a file is as we wrote it."""
    return content == sealed(content[:-4])


def remove_ours(folder: Path, files: Iterable[Path] | None = None) -> None:
    """Remove those of these overlays, by default all of a results folder's, that are as we wrote them."""
    for file in (folder / OVERLAYS).glob("*.jpg") if files is None else filter(Path.is_file, files):
        if is_sealed(file.read_bytes()):
            file.unlink()
