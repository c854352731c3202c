"""DICOM pixels, through pydicom. `dicom_tags` says what the header means."""

from __future__ import annotations

import struct
import tempfile
import zlib
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from ..core.errors import InputError
from . import dicom_tags
from .formats import Format
from .limits import MAX_INFLATED_BYTES, check_single_image
from .metadata import Metadata

_PIXEL_DATA = b"\xe0\x7f\x10\x00"
_PLAIN_SYNTAXES = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_BUILT_IN_SYNTAXES = (*_PLAIN_SYNTAXES, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless)
# JPEG, JPEG Lossless, JPEG-LS, JPEG 2000 and its high-throughput form.
_JPEG_SYNTAXES = {f"1.2.840.10008.1.2.4.{end}" for end in (50, 51, 57, 70, 80, 81, 90, 91, 201, 202, 203)}
_OPENJPEG = ("pylibjpeg", "openjpeg")
_NO_PIXELS = "The DICOM file has no pixel data: it is cut short, or its pixels were removed."
_WRONG_SIZE = "The DICOM file's pixel data does not have the size that its header states."


def read_metadata(path: Path, kind: Format) -> Metadata:
    """See `images.read_metadata`."""
    with path.open("rb") as file:
        return dicom_tags.describe(_read_header(file))


def read_image(path: Path, kind: Format) -> tuple[Metadata, np.ndarray]:
    """The metadata, and the stored values, turned over if the tags say that bone is dark."""
    with path.open("rb") as file:
        header = _read_header(file)
        metadata = dicom_tags.describe(header)
        check_single_image(metadata.shape, metadata.frames)
        pixels = _read_plain(file, header, metadata.shape)
    if pixels is None:
        pixels = _decode(path)
    if pixels.shape[:2] != metadata.shape:
        raise InputError(_WRONG_SIZE)
    if pixels.ndim == 3:
        return metadata, pixels
    return metadata, _stored_values(pixels, header, inverted=dicom_tags.is_inverted(header))


def _read_header(file: BinaryIO) -> Dataset:
    """Only the tags that we use, so that no name, id or date is ever held. The file is left at the pixel data."""
    _check_inflated_size(file)
    header = pydicom.dcmread(file, force=True, stop_before_pixels=True, specific_tags=list(dicom_tags.KEYWORDS))
    if "Rows" not in header or "Columns" not in header:
        raise InputError("The DICOM file holds no image, or is cut short.")
    return header


def _check_inflated_size(file: BinaryIO) -> None:
    """pydicom inflates a deflated file whole, even to read its header."""
    head = file.read(2048)
    if uid.DeflatedExplicitVRLittleEndian.encode() in head and head[128:136] == b"DICM\2\0\0\0":
        file.seek(144 + int.from_bytes(head[140:144], "little"))
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while not inflater.eof and (chunk := file.read(16384)):
            size += len(inflater.decompress(chunk))
            if size > MAX_INFLATED_BYTES:
                raise InputError(f"The file unpacks to more than the limit of {MAX_INFLATED_BYTES / 1e6:,.0f} MB.")
    file.seek(0)


def _read_plain(file: BinaryIO, header: Dataset, shape: tuple[int, int]) -> np.ndarray | None:
    """Uncompressed grey pixels straight into one array, which saves pydicom's two copies. None for other files."""
    if (
        header.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian) not in _PLAIN_SYNTAXES
        or header.get("SamplesPerPixel", 1) != 1
        or header.get("BitsAllocated") not in (8, 16)
        or header.get("PhotometricInterpretation") == "PALETTE COLOR"
    ):
        return None
    element = file.read(8)
    if not element:
        raise InputError(_NO_PIXELS)
    if element[:4] != _PIXEL_DATA:
        return None
    (length,) = struct.unpack("<I", file.read(4) if element[4:] in (b"OW\0\0", b"OB\0\0", b"UN\0\0") else element[4:])
    pixels = np.empty(shape, f"<{'i' if header.get('PixelRepresentation') else 'u'}{header.BitsAllocated // 8}")
    # More than a row to spare means that the header's size is wrong, and the picture would be sheared.
    if not pixels.nbytes <= length <= pixels.nbytes + max(pixels.strides[0] - 1, 1):
        raise InputError(_WRONG_SIZE)
    if file.readinto(pixels.data) != pixels.nbytes:  # type: ignore[attr-defined]
        raise InputError("The DICOM file is cut short.")
    unused_low_bits = (header.get("HighBit") or 0) + 1 - (header.get("BitsStored") or header.BitsAllocated)
    if unused_low_bits > 0 and header.HighBit < header.BitsAllocated and not (pixels & (2**unused_low_bits - 1)).any():
        pixels >>= unused_low_bits
    return pixels


def _decode(path: Path) -> np.ndarray:
    """The pixels of a compressed, colour or otherwise unusual file."""
    dataset = pydicom.dcmread(path, force=True)
    if not any(name in dataset for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise InputError(_NO_PIXELS)
    if "TransferSyntaxUID" not in dataset.file_meta:
        little_endian = dataset.is_little_endian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax == uid.JPEGExtended12Bit and dataset.BitsAllocated > 8:
        return _decode_12_bit_jpeg(dataset)
    if "NumberOfFrames" in dataset:
        del dataset.NumberOfFrames  # It is 1, or a 0 or blank that pydicom refuses.
    if "JPEG 2000" in syntax.name and hasattr(dataset, "pixel_array_options") and all(map(find_spec, _OPENJPEG)):
        dataset.pixel_array_options(decoding_plugin="pylibjpeg")  # A third faster than GDCM, which pydicom prefers.
    try:
        pixels = dataset.pixel_array
    except Exception:
        _check_decoder(syntax)
        raise
    colours = dataset.get("PhotometricInterpretation", "")
    if colours == "PALETTE COLOR":
        return pydicom.pixel_data_handlers.apply_color_lut(pixels, dataset)
    if colours.startswith("YBR_FULL") and pydicom.__version__.startswith("2."):
        return pixels[..., :1]  # Only pydicom 3 turns these into RGB.
    return pixels


def _check_decoder(syntax: uid.UID) -> None:
    """Say so if decoding failed for want of a decoder."""
    if syntax in _BUILT_IN_SYNTAXES:
        return
    module, package = ("openjpeg", "pylibjpeg-openjpeg") if "JPEG 2000" in syntax.name else ("gdcm", "python-gdcm")
    if syntax not in _JPEG_SYNTAXES:
        name = syntax.name if syntax.name != syntax else "a private or recent transfer syntax"
        raise InputError(f"There is no decoder for the DICOM file's compression ({name}). Export it uncompressed.")
    if find_spec(module) is None:
        raise InputError(f"The DICOM file's compression ({syntax.name}) needs a decoder, the package {package}.")


def _decode_12_bit_jpeg(dataset: Dataset) -> np.ndarray:
    """pydicom's GDCM plugin refuses it. ITK gets a copy with no other tags, so it neither rescales nor inverts."""
    from .volumes import decode_with_itk

    bare = dataset.group_dataset(0x7FE0)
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
    """Clear the bits above BitsStored, which may hold an overlay, and turn the values over. Works in place."""
    if pixels.dtype.kind == "f":
        return -pixels if inverted else pixels
    pixels = np.require(pixels, pixels.dtype.newbyteorder("="), "W")
    if inverted:
        np.invert(pixels, out=pixels)
    width = 8 * pixels.itemsize
    unused = width - (header.get("BitsStored") or width)
    if unused > 0 and pixels.dtype.kind == "u":
        pixels &= (1 << width - unused) - 1
    elif unused > 0:
        pixels <<= unused
        pixels >>= unused
    return pixels
