"""The work on one image, from its path to everything that the results folder keeps of it."""

from __future__ import annotations

import functools
import hashlib
import io
import os
import re
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .. import __version__
from ..core.errors import InputError
from ..core.knee import Knee
from ..core.radiograph import Radiograph, Side, Spacing
from ..measurement.calibration import calibrate_by_magnification
from .film import Entry, FilmResult

# The packages whose code decides what a film's result is.
_DECIDING = ("core", "files", "detection", "measurement")


@dataclass(frozen=True)
class Job:
    """One image and the user's options for it. `software` is the `software_identity` that must do the work."""

    film_id: int
    path: Path
    spacing_mm: float | None
    side: Side | None
    magnification: float | None
    software: str

    def signature(self) -> str:
        """Differs whenever the result may: with the file, the options, the model or the library."""
        options = (
            self.spacing_mm and float(self.spacing_mm),
            self.side,
            self.magnification and float(self.magnification),
        )
        return hashlib.sha256(repr((_stamps(self.path), options, self.software)).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Outcome:
    """A film's result, and a JPEG overlay for each of its entries."""

    film: FilmResult
    overlays: tuple[bytes, ...] = ()


def failure(message: str) -> Outcome:
    """The outcome that becomes an `error` row."""
    return Outcome(FilmResult(error=message))


@functools.cache
def software_identity(model_identity: str) -> str:
    """The model, the library's version and a hash of its code, which a checkout changes without a new version."""
    digest = hashlib.sha256()
    for package in _DECIDING:
        for source in sorted((Path(__file__).parents[1] / package).glob("*.py"), key=lambda path: path.name):
            digest.update(source.read_bytes().replace(b"\r\n", b"\n"))
    return f"{model_identity}, library {__version__} ({digest.hexdigest()[:10]})"


def _stamps(path: Path) -> list[tuple[int, ...]]:
    """The change time is there because a copy can keep a file's size and put its modification time back."""
    try:
        files = [path]
        if path.suffix.lower() in (".mhd", ".nhdr"):  # The pixels are in a file beside the header.
            with path.open("rb") as header:
                named = re.findall(rb"(?im)^(?:ElementDataFile *=|data ?file:) *(.+?)\s*$", header.read(1 << 20))
            files += [file for name in named if (file := path.parent / os.fsdecode(name)).exists()]
        return [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)]
    except (OSError, ValueError):
        return []


def pixel_digest(pixels: np.ndarray) -> str:
    """The same for the same picture, whatever happened to the file's header. A sample of rows tells."""
    return f"{pixels.shape[1]}x{pixels.shape[0]}-{zlib.crc32(pixels[::8].tobytes()):08x}"


def check_magnification(factor: float | None) -> None:
    """Refuse a wrong factor before any image is read."""
    if factor is not None:
        calibrate_by_magnification(Spacing(1, 1), factor)


def with_options(radiograph: Radiograph, spacing_mm: float | None, magnification: float | None) -> Radiograph:
    """The radiograph with the user's pixel size and magnification factor."""
    # The user's size is a pixel's width; the file still knows best whether a pixel is square.
    spacing = radiograph.spacing if spacing_mm is None else Spacing(spacing_mm, spacing_mm * radiograph.aspect)
    if spacing and magnification is not None:
        spacing = calibrate_by_magnification(spacing, magnification)
    return replace(radiograph, spacing=spacing)


def overlay_jpeg(radiograph: Radiograph, knee: Knee) -> bytes:
    """The content of a file in `overlays/`."""
    from ..report.overlay import draw_overlay

    file = io.BytesIO()
    draw_overlay(radiograph, knee).save(file, "JPEG", quality=85)
    return file.getvalue()


class Processor:
    """Runs jobs with one model on one thread, so that a result does not depend on how many workers there are."""

    def __init__(self, model_folder: Path | None) -> None:
        # Imported here and not with the first film, so that a broken install is not blamed on every file.
        from ..detection.model import Model
        from ..detection.pipeline import detect_knees
        from ..files.images import read_radiograph

        self._read, self._detect_knees = read_radiograph, detect_knees
        self._model = Model.load(model_folder, threads=1)
        self.software = software_identity(self._model.identity)

    def process(self, job: Job) -> Outcome:
        """Whatever goes wrong with the image becomes an error row."""
        try:
            return self._detect(job)
        except InputError as error:
            return failure(str(error))
        except MemoryError:
            return failure("There is not enough memory to process this image.")
        except Exception as error:
            # An OSError's text holds the path, which may name a patient.
            cause = error.strerror if isinstance(error, OSError) else error
            return failure(f"Processing failed ({type(error).__name__}: {cause}).")

    def _detect(self, job: Job) -> Outcome:
        radiograph = with_options(self._read(job.path), job.spacing_mm, job.magnification)
        knees = self._detect_knees(radiograph, self._model, side=job.side)
        film = FilmResult(
            tuple(Entry(number, knee) for number, knee in enumerate(knees, 1)),
            model=self._model.identity,
            spacing=radiograph.spacing,
            aspect=radiograph.aspect,
            magnification=radiograph.magnification,
            pixel_to_lps=radiograph.pixel_to_lps,
            pixel_digest=pixel_digest(radiograph.pixels),
        )
        return Outcome(film, tuple(overlay_jpeg(radiograph, knee) for knee in knees))
