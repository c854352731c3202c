"""Opening a view: a video, a multi-frame DICOM file, a TIFF stack or a folder of frames."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from ...core.errors import InputError
from ...core.radiograph import Spacing
from ...files.formats import image_format
from ...files.images import quiet_decoders, read_metadata, read_radiograph
from ..frames import Frames, check_size
from .video import VideoFrames


def open_frames(path: str | os.PathLike[str], *, spacing_mm: float | None = None) -> Frames:
    """Open a view by its content. No frame is decoded yet. `spacing_mm` overrides a DICOM file's pixel size."""
    path = Path(path)
    try:
        if path.is_dir():
            view: FolderFrames | DicomFrames | TiffFrames | VideoFrames = FolderFrames(path)
        elif not path.is_file():
            raise InputError(f"{path} does not exist.")
        elif (kind := image_format(path)) is None:
            view = VideoFrames(path)
        elif kind in ("DICOM", "TIFF"):
            view = DicomFrames(path) if kind == "DICOM" else TiffFrames(path)
        else:
            raise InputError(f"{path} is a {kind} image, not a sequence. For a folder of frames, name the folder.")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None
    check_size(view.name, view.count, view.shape)
    if spacing_mm is not None:
        view.spacing = Spacing(spacing_mm, spacing_mm)
    return view


class FolderFrames:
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
            metadata = read_metadata(first)
        except InputError as error:
            raise InputError(f"{first}: {error}") from None
        self.shape, self.spacing = metadata.shape, metadata.spacing

    def read(self, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        """Yield the frames at these indices; None for one that cannot be decoded."""
        for index in indices:
            try:
                yield read_radiograph(self.paths[index]).pixels
            except InputError:
                yield None


def _series(path: Path) -> str:
    """A name without its last number, which counts the frames."""
    return re.sub(r"\d+(?=\D*$)", "#", path.name.lower())


def _natural(path: Path) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name.casefold())]


class TiffFrames:
    """The pages of a TIFF stack."""

    spacing: Spacing | None = None

    def __init__(self, path: Path) -> None:
        self._path, self.name = path, path.name
        try:
            with quiet_decoders(), Image.open(path) as image:
                self.shape, self.count = (image.height, image.width), getattr(image, "n_frames", 1)
        except (Image.DecompressionBombError, SyntaxError, TypeError, ValueError) as error:
            raise InputError(f"{path} cannot be read as a TIFF stack: {error}") from None

    def read(self, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        """Yield the pages at these indices; None for one that cannot be decoded."""
        with Image.open(self._path) as image:
            for index in indices:
                try:
                    image.seek(index)
                    yield np.array(image if image.mode.startswith(("I", "F")) else image.convert("L"))
                except (OSError, ValueError):
                    yield None


class DicomFrames:
    """The frames of a multi-frame DICOM file, as stored."""

    def __init__(self, path: Path) -> None:
        from ...files import dicom

        self._path, self.name = path, path.name
        try:
            with quiet_decoders():
                metadata = dicom.read_metadata(path, "DICOM")
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except Exception:  # pydicom raises many kinds, whose text may quote the header.
            raise InputError(f"{path} is a damaged DICOM file.") from None
        self.shape, self.count, self.spacing = metadata.shape, metadata.frames, metadata.spacing

    def read(self, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        """Yield the frames at these indices; None for one that cannot be decoded."""
        import pydicom

        # pydicom 3 decodes one frame at a time. Slicer's pydicom 2 can only decode them all.
        whole = None if hasattr(pydicom, "pixels") else pydicom.dcmread(self._path, force=True)
        for index in indices:
            try:
                with quiet_decoders():
                    frame = whole.pixel_array[index] if whole else pydicom.pixels.pixel_array(self._path, index=index)
            except Exception:  # Each decoder has its own.
                yield None
            else:
                yield frame.mean(axis=-1) if frame.ndim == 3 else frame
