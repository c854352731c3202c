"""Why a file is refused before it is decoded: the system cannot read it, or it is past a stated size."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import InputError

# A stitched long-leg film at 0.1 mm has about 55 million pixels.
MAX_PIXELS = 150_000_000
MAX_IMAGE_BYTES = 1_000_000_000
# A deflated DICOM must be unpacked to learn its size, so it gets just what the largest image needs.
MAX_INFLATED_BYTES = 2 * MAX_PIXELS
# 150,000 knees in a landmarks.csv take half of this.
MAX_TABLE_ROWS = 5_000_000
MAX_TABLE_BYTES = 1_000_000_000
MAX_TABLE_COLUMNS = 16_384
# Unpacked. That is about three million cells, which take half a minute to parse.
MAX_WORKBOOK_BYTES = 100_000_000
# COCO holds a whole study, and labelme a copy of the picture.
MAX_LABEL_JSON_BYTES = 200_000_000
# For .mrk.json, .fcsv and .pts, which hold the points of one image.
MAX_POINT_FILE_BYTES = 10_000_000


@contextmanager
def reading_errors(subject: object) -> Iterator[None]:
    """Turn the system's errors into an InputError whose message starts with `subject`, such as a path."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{subject} cannot be read: {error.strerror}.") from None


def check_file_size(path: Path, limit_bytes: int, subject: object) -> None:
    """Refuse what is no regular file, or is larger than `limit_bytes`. Messages start with `subject`."""
    with reading_errors(subject):
        if not path.exists():
            raise InputError(f"{subject} does not exist.")
        size = path.stat().st_size
    if not path.is_file():
        raise InputError(f"{subject} is a folder or a device, not a file.")
    if size > limit_bytes:
        raise InputError(f"{subject} has {size / 1e6:,.0f} MB; the limit is {limit_bytes / 1e6:,.0f} MB.")


def check_single_image(shape: tuple[int, int], frames: int = 1) -> None:
    """Refuse a sequence, an image without pixels, and one with more than `MAX_PIXELS`."""
    if frames > 1:
        raise InputError(
            f"The file holds {frames:,} frames, not one radiograph. For a sequence, use `knee-landmarks track`."
        )
    if min(shape) < 1:
        raise InputError("The image has no pixels.")
    if shape[0] * shape[1] > MAX_PIXELS:
        raise InputError(f"The image has {shape[1]:,} x {shape[0]:,} pixels; the limit is {MAX_PIXELS:,} in all.")
