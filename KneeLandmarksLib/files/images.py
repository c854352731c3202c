"""Read one radiograph from a DICOM, PNG, JPEG, TIFF, BMP, NRRD, NIfTI or MHA file, whatever the file is called.

Messages name the cause alone. They hold no path and no text from a header, since either may name a patient.
"""

from __future__ import annotations

import errno
import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from ..core.errors import InputError
from ..core.radiograph import Radiograph
from .formats import Format, image_format, why_no_image
from .limits import MAX_IMAGE_BYTES, check_file_size, reading_errors
from .metadata import Metadata

# Each has `read_metadata(path, format)` and `read_image(path, format)`, and is imported only when it is needed.
_READERS: dict[Format, str] = {
    "DICOM": "dicom",
    "PNG": "pictures",
    "JPEG": "pictures",
    "TIFF": "pictures",
    "BMP": "pictures",
    "NRRD": "volumes",
    "NIfTI": "volumes",
    "MHA": "volumes",
}
# Warning filters belong to the whole process, so two threads must not swap them at once.
_FILTERS = threading.RLock()


def read_radiograph(path: str | os.PathLike[str]) -> Radiograph:
    """The radiograph in the image file at `path`. Raises InputError with the cause if there is none.

    Its pixels lie as stored, with bone bright as far as the file tells. A raw film's are the logarithm of its values.
    """
    with _reading(Path(path)) as (reader, kind):
        metadata, pixels = reader.read_image(Path(path), kind)
        return metadata.radiograph(grey_values(pixels))


def read_metadata(path: str | os.PathLike[str]) -> Metadata:
    """The shape, pixel size, side and geometry of the file at `path`, which may hold several frames. Decodes none."""
    with _reading(Path(path)) as (reader, kind):
        return reader.read_metadata(Path(path), kind)


@contextmanager
def _reading(path: Path) -> Iterator[tuple[ModuleType, Format]]:
    check_file_size(path, MAX_IMAGE_BYTES, "The file")
    with reading_errors("The file"):
        if (kind := image_format(path)) is None:
            raise InputError(why_no_image(path))
    with decoding_errors(kind):
        yield import_module(f".{_READERS[kind]}", __package__), kind


@contextmanager
def decoding_errors(kind: Format) -> Iterator[None]:
    """Silence the decoders' warnings and turn their errors into an InputError, since both may quote the header."""
    try:
        with _FILTERS, warnings.catch_warnings(action="ignore"), ExitStack() as undo:
            logger = logging.getLogger("pydicom")
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
            yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"Reading this {kind} file needs the package {error.name}, which is not installed.") from None
    except MemoryError:
        raise InputError(f"There is not enough memory to decode this {kind} file.") from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            # The system's own: no permission, a lost network drive, no room for a temporary copy.
            raise InputError(f"The file cannot be read: {error.strerror}.") from None
        # Decoders raise every type of error, with text that may quote the header, so only the type is passed on.
        raise InputError(
            f"The {kind} file cannot be decoded ({type(error).__name__}). "
            "It is damaged, cut short, or written in a way that the decoder does not know."
        ) from None


def grey_values(pixels: np.ndarray) -> np.ndarray:
    """A (rows, columns) or (rows, columns, channels) array as one channel of finite values."""
    return _finite(_grey(pixels))


def _grey(pixels: np.ndarray) -> np.ndarray:
    """One channel from (rows, columns, channels), in the same dtype. Alpha is ignored."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] < 3 or all(np.array_equal(pixels[..., 0], pixels[..., other]) for other in (1, 2)):
        return np.ascontiguousarray(pixels[..., 0])
    luma = np.zeros(pixels.shape[:2], np.float32)
    for channel, weight in enumerate((0.299, 0.587, 0.114)):
        luma += pixels[..., channel] * np.float32(weight)
    return luma if pixels.dtype.kind == "f" else np.rint(luma, out=luma).astype(pixels.dtype)


def _finite(pixels: np.ndarray) -> np.ndarray:
    """Native byte order, and the darkest value where a float image has none."""
    if pixels.dtype.kind not in "uif":
        raise InputError(f"The pixels are of type {pixels.dtype.name}, not grey values.")
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    if pixels.dtype.kind != "f" or (finite := np.isfinite(pixels)).all():
        return pixels
    return np.where(finite, pixels, pixels[finite].min() if finite.any() else 0)
