"""DICOM pixels, through pydicom. `dicom_tags` says what the header means."""

from __future__ import annotations

import io
import re
import tempfile
import zlib
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.filereader import read_dataset, read_partial
from pydicom.tag import Tag

from ..core.errors import InputError
from ..core.radiograph import pixel_digest
from . import dicom_tags
from .descriptions import is_our_export
from .dicom_repairs import (
    UNCOMPRESSED,
    WRONG_SIZE,
    complete_pixel_tags,
    drop_padding,
    has_zeroed_stretch,
    transfer_syntax,
)
from .dicom_values import flatten, text, written
from .formats import Format
from .limits import MAX_INFLATED_BYTES, check_single_image
from .metadata import Metadata

_GDCM, _OPENJPEG = {"gdcm": "python-gdcm"}, {"pylibjpeg": "pylibjpeg", "openjpeg": "pylibjpeg-openjpeg"}
# The modules, with their packages, that decode JPEG, JPEG Lossless, JPEG-LS, JPEG 2000 and its high-throughput form.
_DECODERS = {
    **{f"{dicom_tags.COMPRESSED}{end}": _GDCM for end in (50, 51, 57, 70, 80, 81)},
    **{f"{dicom_tags.COMPRESSED}{end}": _OPENJPEG for end in (90, 91, 201, 202, 203)},
}
_PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_PIXEL_GROUP = 0x7FE0
_USUAL_HEADER_BYTES = 32_768
_META_START = b"DICM\2\0\0\0UL\4\0"
# TransferSyntaxUID: implicit or, with a group, explicit little endian, of which JPEG and RLE are forms.
_USUAL_SYNTAX = re.compile(rb"\x02\0\x10\0UI..1\.2\.840\.10008\.1\.2(\.1|\.5|\.4\.\d+)?(?![.\d])", re.DOTALL)
_UNDEFINED_LENGTH = 0xFFFFFFFF
_CUT_SHORT = "The DICOM file is cut short."


def read_metadata(path: Path, kind: Format) -> Metadata:
    """What the file says about its pixels, without decoding them."""
    return dicom_tags.describe(read_header(path))


def read_image(path: Path, kind: Format) -> tuple[Metadata, np.ndarray]:
    """The metadata, and the pixels as `bone_bright` gives them."""
    header = read_header(path)
    if is_our_export(written(header, "SeriesDescription")):
        raise InputError("This is an overlay that `export dicom` drew, and no radiograph.")
    metadata = dicom_tags.describe(header)
    check_single_image(metadata.shape, metadata.frames)
    dataset = _read_dataset(path)
    pixels = decode_frame(dataset)
    if pixels.shape[:2] != metadata.shape:
        raise InputError(WRONG_SIZE)
    if dataset.file_meta.TransferSyntaxUID in UNCOMPRESSED and has_zeroed_stretch(pixels):
        raise InputError("The DICOM file breaks off into zeros, as a failed copy or export leaves it. Copy it again.")
    # Only now is the compression of a file without a meta header known.
    metadata = replace(metadata, lossy=dicom_tags.is_lossy(dataset))
    if metadata.raw_in_slicer and pixels.ndim == 2:
        linear = _stored_values(pixels, header, inverted=dicom_tags.is_inverted(header))
        metadata = replace(metadata, raw_picture=pixel_digest(linear))
    return metadata, bone_bright(pixels, header)


def read_header(path: Path) -> Dataset:
    """The tags that describe the pixels, and no others, so that the header holds no name, id or date."""
    with path.open("rb") as file:
        header = read_tags(file, dicom_tags.KEYWORDS)
    if not (text(header, "Rows") and text(header, "Columns")):
        _read_dataset(path)
        raise InputError("The DICOM file's header does not state the image's rows and columns.")
    return header


def read_tags(file: BinaryIO, keywords: tuple[str, ...]) -> Dataset:
    """These tags of an open file, which is left at the start of its pixel data."""
    check_inflated_size(file)
    return read_partial(file, _at_pixels, force=True, specific_tags=_tags(keywords))


def read_usual_tags(file: BinaryIO, keywords: tuple[str, ...]) -> Dataset | None:
    """As `read_tags` in a third of the time, without the meta header. None unless the header is short and standard."""
    head = file.read(_USUAL_HEADER_BYTES)
    file.seek(0)
    start = 144 + int.from_bytes(head[140:144], "little")
    if not head.startswith(_META_START, 128) or not (syntax := _USUAL_SYNTAX.search(head, 144, start)):
        return None
    memory = io.BytesIO(head)
    memory.seek(start)
    with suppress(Exception):  # The header goes on beyond what was read.
        dataset = read_dataset(memory, not syntax[1], True, stop_when=_at_pixels, specific_tags=_tags(keywords))
        if head.startswith(b"\xe0\x7f\x10\x00", memory.tell()) and text(dataset, "SOPClassUID"):
            file.seek(memory.tell())
            return dataset
    return None


def _at_pixels(tag: int, *_: object) -> bool:
    """As pydicom's `stop_before_pixels`, without its slow comparison of tags."""
    return tag >> 16 == _PIXEL_GROUP


@cache
def _tags(keywords: tuple[str, ...]) -> list[Any]:
    return list(map(Tag, keywords))


def bone_bright(frame: np.ndarray, header: Dataset) -> np.ndarray:
    """One frame of stored values with bone bright, and a raw film as its logarithm.

    A (rows, columns, channels) frame comes back as it is.
    """
    if frame.ndim == 3:
        return frame
    tags = flatten(header)
    if response := dicom_tags.linear_response(tags):
        return response.attenuation(_stored_values(frame, header, inverted=False))
    return _stored_values(frame, header, inverted=dicom_tags.is_inverted(tags))


def check_decoder(syntax: uid.UID) -> None:
    """Raise an InputError that names the cause, if no installed decoder reads this transfer syntax."""
    if syntax in (*UNCOMPRESSED, uid.RLELossless):
        return
    name = syntax.name if syntax.name != syntax else "a private or recent transfer syntax"
    if syntax not in _DECODERS or syntax.name == syntax:
        is_video = syntax.removeprefix(dicom_tags.COMPRESSED).partition(".")[0] in dicom_tags.VIDEO_SYNTAXES
        advice = "It is a video: use `knee-landmarks track`." if is_video else "Export it uncompressed."
        raise InputError(f"There is no decoder for a radiograph with the DICOM file's compression ({name}). {advice}")
    for module, package in _DECODERS[syntax].items():
        if find_spec(module) is None:
            raise InputError(f"The DICOM file's compression ({name}) needs a decoder, the package {package}.")


def check_inflated_size(file: BinaryIO) -> None:
    """Refuse a deflated file that unpacks past the limit. pydicom unpacks it whole, even to read its header."""
    head = file.read(2048)
    if uid.DeflatedExplicitVRLittleEndian.encode() in head and head[128:136] == b"DICM\2\0\0\0":
        file.seek(144 + int.from_bytes(head[140:144], "little"))
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (chunk := file.read(16384)):
            size += len(inflater.decompress(chunk))
            if size > MAX_INFLATED_BYTES:
                raise InputError(f"The file unpacks to more than the limit of {MAX_INFLATED_BYTES / 1e6:,.0f} MB.")
    file.seek(0)


def _read_dataset(path: Path) -> Dataset:
    """The whole file. Raises an InputError that says why, if it has no pixel data or only part of it."""
    with path.open("rb") as file:
        dataset = pydicom.dcmread(file, force=True)
        # pydicom goes back to the start of compressed pixels whose end it cannot find, and leaves them out.
        unread = bool(file.read(1))
    tags, has_pixels = dataset.keys(), any(name in dataset for name in _PIXEL_TAGS)
    elements = [dataset.get_item(tag) for tag in tags if not has_pixels or tag.group == _PIXEL_GROUP]
    unparsed: list[Any] = [each for each in elements if each.is_raw]
    if any(len(each.value or b"") < each.length < _UNDEFINED_LENGTH for each in unparsed):
        raise InputError(_CUT_SHORT)
    if has_pixels:
        return dataset
    if unread or not elements:
        raise InputError(_CUT_SHORT)
    kind = uid.UID(dicom_tags.sop_class_of(dataset))
    # Only the standard's own name for the class, and never the header's text.
    if kind.name != kind and "Image" not in kind.name:
        raise InputError(f"The DICOM file holds no image: it is of the class {kind.name}.")
    raise InputError("The DICOM file has a header and no pixel data.")


def decode_frame(dataset: Dataset) -> np.ndarray:
    """The stored values, or the colours, of a dataset with one frame. They may be read-only.

    The dataset's pixel tags are changed.
    """
    syntax = dataset.file_meta.TransferSyntaxUID = transfer_syntax(dataset)
    complete_pixel_tags(dataset)
    if syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit) and dataset.BitsAllocated > 8:
        return _decode_12_bit_jpeg(dataset)
    if syntax in UNCOMPRESSED and "PixelData" in dataset:
        drop_padding(dataset)
        dataset.BitsStored = dataset.BitsAllocated  # pydicom 3 would clear values that lie in the high bits.
        if hasattr(dataset, "pixel_array_options"):
            dataset.pixel_array_options(view_only=True)
    is_jpeg_2000 = _DECODERS.get(syntax) is _OPENJPEG
    if is_jpeg_2000 and hasattr(dataset, "pixel_array_options") and all(map(find_spec, _OPENJPEG)):
        dataset.pixel_array_options(decoding_plugin="pylibjpeg")  # A third faster than GDCM, which pydicom prefers.
    try:
        pixels = dataset.pixel_array
    except Exception:
        check_decoder(syntax)
        raise
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        return pydicom.pixel_data_handlers.apply_color_lut(pixels, dataset)
    if dataset.PhotometricInterpretation.startswith("YBR_FULL") and pydicom.__version__.startswith("2."):
        return pixels[..., :1]  # Only pydicom 3 turns these into RGB.
    return pixels


def _decode_12_bit_jpeg(dataset: Dataset) -> np.ndarray:
    """Decode with ITK what pydicom refuses. ITK gets a copy with no other tags, so it neither rescales nor inverts."""
    from .volumes import decode_with_itk

    bare = dataset.group_dataset(_PIXEL_GROUP)
    for keyword in ("Rows", "Columns", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"):
        setattr(bare, keyword, dataset.get(keyword))
    bare.SamplesPerPixel, bare.PhotometricInterpretation = 1, "MONOCHROME2"
    bare.SOPClassUID, bare.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2"
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = uid.JPEGExtended12Bit
    bare.is_implicit_VR, bare.is_little_endian = False, True
    with tempfile.TemporaryDirectory() as folder:
        pydicom.dcmwrite(Path(folder, "bare.dcm"), bare, write_like_original=False)
        return decode_with_itk(Path(folder, "bare.dcm"), "DICOM")[0]


def _stored_values(pixels: np.ndarray, header: Dataset, *, inverted: bool) -> np.ndarray:
    """A copy without the bits outside BitsStored, which may hold an overlay, and with the values turned over."""
    if pixels.dtype.kind == "f":
        return -pixels if inverted else pixels.copy()
    width = 8 * pixels.itemsize
    unused = max(width - (header.get("BitsStored") or width), 0)
    unused_low = (header.get("HighBit") or 0) + 1 - (width - unused)
    if 0 < unused_low <= unused and not (pixels & (2**unused_low - 1)).any():
        pixels = pixels >> unused_low
    if pixels.dtype.kind == "u":
        used = (1 << width - unused) - 1
        values = pixels & used
        return np.bitwise_xor(values, used, out=values) if inverted else values
    values = pixels << unused
    values >>= unused
    return np.invert(values, out=values) if inverted else values
