"""DICOM pixel data that its header describes badly: what can be made good, and what shows that a file is broken."""

from __future__ import annotations

import re

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset

from ..core.errors import InputError
from .dicom_tags import COMPRESSED
from .dicom_values import text

UNCOMPRESSED = (
    *(uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian),
    *(uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian),
)
_ITEM = b"\xfe\xff\x00\xe0"
# How each kind of compressed picture begins. A JPEG's first start-of-frame marker tells its process.
_JPEG = rb"\xff\xd8(?:(?!\xff[\xc0-\xc3\xf7]).)*\xff"
_STREAMS = {
    **{_JPEG + b"\xc0": uid.JPEGBaseline8Bit, _JPEG + b"\xc1": uid.JPEGExtended12Bit},
    **{_JPEG + b"\xc3": uid.JPEGLosslessSV1, _JPEG + b"\xf7": uid.JPEGLSLossless},
    rb"\xff\x4f\xff\x51|\0\0\0\x0cjP": uid.JPEG2000Lossless,
    rb"[\x01-\x0c]\0\0\0\x40\0\0\0": uid.RLELossless,
}
_SHORTEST_BREAK = 16
_COLOURS = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
WRONG_SIZE = "The DICOM file's pixel data does not have the size that its header states."


def transfer_syntax(dataset: Dataset) -> uid.UID:
    """The one that the meta header states or, if that is lost or hides a compression, the one that the pixels show."""
    stated = dataset.file_meta.get("TransferSyntaxUID")
    data = dataset.get("PixelData") or b""
    if stated not in (None, "", *UNCOMPRESSED) or not (
        data.startswith(_ITEM) and dataset["PixelData"].is_undefined_length
    ):
        return stated or (uid.ImplicitVRLittleEndian if dataset.is_little_endian else uid.ExplicitVRBigEndian)
    # The first item is the table of offsets, and the second holds the picture.
    start = 16 + int.from_bytes(data[4:8], "little")
    for pattern, syntax in _STREAMS.items():
        if re.match(pattern, data[start : start + 65536], re.DOTALL):
            return syntax
    raise InputError(
        "The DICOM file's pixels are compressed, and the transfer syntax that says how is missing. Export it again."
    )


def has_zeroed_stretch(pixels: np.ndarray) -> bool:
    """Whether the picture is all zeros, or breaks off into them in mid-row. A collimator's edge does not do that."""
    if pixels.ndim > 2 or min(pixels.shape) < _SHORTEST_BREAK * 4:
        return False
    # A few pixels settle most rows, and the film need not be read again.
    filled = np.count_nonzero(pixels[:, :: _SHORTEST_BREAK * 32], axis=1) > 0
    filled[~filled] = pixels[~filled, :: _SHORTEST_BREAK // 2].any(axis=1)
    if not filled[1:].any():  # Little but the header was copied.
        return True
    for last in np.flatnonzero(filled[:-1] & ~filled[1:]):
        row, above = pixels[last], pixels[max(last - 8, 0) : last]
        end = np.flatnonzero(row)[-1] + 1
        if not last:  # Only the header's block of the file was copied.
            return bool(np.count_nonzero(row) > _SHORTEST_BREAK and end < len(row) - _SHORTEST_BREAK)
        ends = len(row) - (above != 0)[:, ::-1].argmax(axis=1)
        is_short = np.ptp(ends) <= 2 and end < ends.min() - _SHORTEST_BREAK and np.mean(above != 0) > 0.5
        if is_short and np.isclose(row[:end].mean(), above[-1, :end].mean(), rtol=0.1):
            return True
    return False


def complete_pixel_tags(dataset: Dataset) -> None:
    """Fill in the tags that pydicom demands and simple writers leave out, and refuse a layout that it cannot read."""
    bits = dataset.get("BitsAllocated")
    if bits == 12 and dataset.file_meta.TransferSyntaxUID.startswith(COMPRESSED):
        bits = dataset.BitsAllocated = 16
    if bits not in (1, 8, 16, 32, 64):
        stated = f"has {bits} bits" if isinstance(bits, int) else "does not state the number of bits"
        raise InputError(f"The DICOM file {stated} for a pixel; 8, 16 and 32 are supported.")
    defaults = {"SamplesPerPixel": 1, "BitsStored": bits, "PixelRepresentation": 0, "PlanarConfiguration": 0}
    for keyword, value in defaults.items():
        setattr(dataset, keyword, dataset.get(keyword) or value)
    colours = text(dataset, "PhotometricInterpretation")
    if colours not in _COLOURS and dataset.SamplesPerPixel == 1:
        colours = "MONOCHROME2"
    if colours not in _COLOURS or dataset.SamplesPerPixel not in (1, 3):
        raise InputError("The DICOM file's colour model is not supported. Export it as grey or RGB.")
    dataset.PhotometricInterpretation = colours
    if "NumberOfFrames" in dataset:
        del dataset.NumberOfFrames  # It is 1, or a 0 or blank that pydicom refuses.


def drop_padding(dataset: Dataset) -> None:
    """Cut off what follows uncompressed pixels, unless it shows that the header's size is wrong.

    pydicom takes any excess for padding or for further frames, and so would shear a picture of another width.
    """
    # pydicom 3 warns of this name, which is the only one that pydicom 2 has.
    from pydicom.pixel_data_handlers.util import get_expected_length

    data, size = dataset.PixelData or b"", get_expected_length(dataset)
    rows, excess = dataset.Rows, len(data) - size
    if excess < 0 or (excess >= max(size // rows, 2) and data.count(0, size) < excess):
        raise InputError(WRONG_SIZE)
    if excess > 1 and rows > 1 and len(data) % rows == size % rows == 0:
        # A wider picture that ends in black has such zeros too. At the true width, a row is most like the next.
        values = np.frombuffer(data, np.uint8)
        stated, wider = (part.reshape(rows, -1) for part in (values[:size], values))
        if np.count_nonzero(wider[1:] != wider[:-1]) < np.count_nonzero(stated[1:] != stated[:-1]):
            raise InputError(WRONG_SIZE)
    if excess > 1:
        dataset.PixelData = data[: size + size % 2]
