"""Opening a view: a video, a multi-frame DICOM file, a TIFF stack or a folder of frames."""

from __future__ import annotations

import os
import re
from collections import Counter
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...core.options import ImageOptions, PixelSize, Polarity
from ...core.radiograph import Radiograph, Side
from ...files.formats import image_format, other_kind
from ...files.images import read_metadata, read_radiograph
from ...files.turns import Turn
from ..frames import NO_PIXELS, check_size
from .file_frames import FileFrames
from .video import VideoFrames


def open_frames(
    path: str | os.PathLike[str],
    *,
    spacing_mm: PixelSize | None = None,
    side: Side | None = None,
    magnification: float | None = None,
    mirrored: bool | None = None,
    polarity: Polarity | None = None,
) -> FileFrames:
    """Open a view by its content. The keywords are those of `detect`, and replace what the file says."""
    path, options = Path(path), ImageOptions(spacing_mm, side, magnification, mirrored, polarity)
    try:
        view = _open(path)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    check_size(view.name, view.count, view.shape)
    view.options = options
    return view


def _open(path: Path) -> FileFrames:
    if path.is_dir():
        return FolderFrames(path)
    if not path.is_file():
        raise InputError(f"{path} is neither a file nor a folder." if path.exists() else f"{path} does not exist.")
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty.")
    kind = image_format(path)
    if kind == "DICOM":
        from .dicom_frames import open_dicom

        return open_dicom(path)
    if kind == "TIFF":
        from .tiff_frames import TiffFrames

        return TiffFrames(path)
    if kind in ("NRRD", "NIfTI", "MHA"):
        raise InputError(f"{path} is a {kind} file, which only Slicer's panel tracks. Save it as a TIFF stack.")
    if kind:
        raise InputError(f"{path} is a {kind} image, not a sequence. For a folder of frames, name the folder.")
    if (other := other_kind(path)) and not other.startswith("a video"):
        raise InputError(f"{path} is {other}")
    return VideoFrames(path)


class FolderFrames(FileFrames):
    """The images of a folder in natural order: frame2 comes before frame10."""

    def __init__(self, folder: Path) -> None:
        self.name = folder.resolve().name
        files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
        images = {path for path in files if path.name.upper() != "DICOMDIR" and image_format(path)}
        if not images:
            raise InputError(f"{folder} holds no images.")
        # A damaged frame is named like the others, and keeps its place. A stray picture is not, and gets none.
        series = Counter(map(_series, images)).most_common()
        if len(series) > 1 and series[1][1] > 1:
            raise InputError(f"{folder} holds several series, such as {series[0][0]} and {series[1][0]}. Keep one.")
        frames = [path for path in files if _series(path) == series[0][0]] if series[0][1] > 1 else list(images)
        self.paths = sorted(frames, key=_natural)
        self.count = len(self.paths)
        first = next(path for path in self.paths if path in images)
        try:
            self._first = read_metadata(first)
        except InputError as error:
            raise InputError(f"{first}: {error}") from None
        if self._first.frames > 1:
            raise InputError(f"{first} is a sequence by itself. Name the file, and not its folder.")
        self.turn = Turn.of_exif(self._first.exif_orientation)
        self.shape = self.turn.shape(self._first.shape)
        # DeepLabCut reads pictures with OpenCV's IMREAD_UNCHANGED, under which only a TIFF is turned.
        self.turn_ignored_by_deeplabcut = Turn() if self._first.format == "TIFF" else self.turn

    def stated(self, index: int) -> Radiograph:
        try:
            metadata = read_metadata(self.paths[index])
        except InputError:
            metadata = self._first
        # A picture's only such tag is its orientation, which `decode` has applied.
        return metadata.radiograph(NO_PIXELS) if metadata.exif_orientation == 1 else Radiograph(NO_PIXELS)

    def decode(self, index: int) -> np.ndarray:
        path = self.paths[index]
        return Turn.of_exif(read_metadata(path).exif_orientation).pixels(read_radiograph(path).pixels)


def _series(path: Path) -> str:
    """A name without its last number, which counts the frames."""
    return re.sub(r"\d+(?=\D*$)", "#", path.name.lower())


def _natural(path: Path) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name.casefold())]
