"""Which image format a file has, by its content."""

from __future__ import annotations

import re
import struct
import zlib
from pathlib import Path
from typing import Literal, get_args

Format = Literal["DICOM", "PNG", "JPEG", "TIFF", "BMP", "NRRD", "NIfTI", "MHA"]

_SIGNATURES: dict[bytes, Format] = {
    b"\x89PNG\r\n\x1a\n": "PNG",
    b"\xff\xd8\xff": "JPEG",
    b"II*\0": "TIFF",
    b"MM\0*": "TIFF",
    b"II+\0": "TIFF",
    b"MM\0+": "TIFF",
    b"NRRD000": "NRRD",
}
_META_IMAGE = re.compile(rb"^\s*NDims\s*=\s*\d", re.MULTILINE)
# Its two letters could begin a text, so the size of one of its known headers must follow.
_BITMAP = re.compile(rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", re.DOTALL)
# Files that people take for radiographs, by how they begin, with what to tell them.
_CONVERT = "which is not supported. Save it as PNG or TIFF, or use the original DICOM file."
_OTHER_KINDS = {
    rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51": f"a JPEG 2000 picture, {_CONVERT}",
    rb"\0\0\0\x0cJXL |\xff\x0a": f"a JPEG XL picture, {_CONVERT}",
    rb"RIFF....WEBP": f"a WebP picture, {_CONVERT}",
    rb"....ftyp(hei|hev|mif1|msf1|avi[fs])": f"a HEIC or AVIF picture, {_CONVERT}",
    rb"GIF8[79]a": f"a GIF picture, {_CONVERT}",
    rb"8BPS": f"a Photoshop picture, {_CONVERT}",
    rb"P[1-6]\s+[#\d]": f"a PGM or PPM picture, {_CONVERT}",
    rb"%PDF": f"a PDF document, {_CONVERT}",
    rb"....(ftyp|moov|mdat|wide)|RIFF....AVI |\x1a\x45\xdf\xa3|\0\0\x01[\xb3\xba]|\x30\x26\xb2\x75": (
        "a video, not one radiograph. For a sequence, use `knee-landmarks track`."
    ),
    rb"....n\+2\0|.{344}ni1\0": "a NIfTI-2 file or the header of a pair, which is not supported. Save it as NRRD.",
    rb"PK\x03\x04|\x1f\x8b|7z\xbc\xaf|Rar!": "a compressed archive. Unpack it first.",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the image with `git lfs pull`.",
}
GZIP = b"\x1f\x8b"
# How the UIDs of DICOM's storage classes start, and the class of an export's index.
STORAGE, DICOMDIR = "1.2.840.10008.5.1.4.1.1.", "1.2.840.10008.1.3.10"


def holds_no_image(sop_class: str) -> bool:
    """Whether a DICOM class is that of an index, a presentation state, a waveform, raw data, a report or a document."""
    return sop_class == DICOMDIR or sop_class.removeprefix(STORAGE).partition(".")[0] in ("9", "11", "66", "88", "104")


def image_format(path: Path) -> Format | None:
    """The format of a file, or None if it is no image that we read. Raises OSError."""
    return format_of(read_head(path))


def read_head(path: Path) -> bytes:
    """The first bytes of a file, which tell its format. Raises OSError."""
    with path.open("rb", buffering=0) as file:
        return file.read(2048)


def format_of(head: bytes) -> Format | None:
    """The format of a file that begins like this."""
    # First, because a DICOM preamble may hold a TIFF header.
    if head[128:132] == b"DICM":
        return "DICOM"
    for signature, name in _SIGNATURES.items():
        if head.startswith(signature):
            return name
    if _BITMAP.match(head):
        return "BMP"
    if _inflated(head)[344:348] == b"n+1\0":
        return "NIfTI"
    if _META_IMAGE.search(head) and b"DimSize" in head:
        return "MHA"
    return "DICOM" if _is_bare_dicom(head) else None


def other_kind(path: Path) -> str | None:
    """What a file is that has none of our formats, and what to do about it, if we know. Raises OSError."""
    head = read_head(path)
    return next((words for start, words in _OTHER_KINDS.items() if re.match(start, head, re.DOTALL)), None)


def why_no_image(path: Path) -> str:
    """The message for a file that has none of our formats. Raises OSError."""
    head = read_head(path)
    if not any(head):
        what = "starts with nothing but zeros" if head else "is empty"
        return f"The file {what}, as a copy that failed leaves it. Copy or export it again."
    if other := other_kind(path):
        return f"The file is {other}"
    return f"The file's content is none of these formats: {', '.join(get_args(Format))}."


def _inflated(head: bytes) -> bytes:
    try:
        return zlib.decompressobj(wbits=31).decompress(head, 348) if head.startswith(GZIP) else head
    except zlib.error:
        return b""


def _is_bare_dicom(head: bytes) -> bool:
    """Whether this is DICOM without its preamble, which opens with a short element of group 2 or 8."""
    if len(head) < 16:
        return False
    for order in "<>":
        group, element, length = struct.unpack_from(order + "HHI", head)
        if group in (2, 8) and element <= 0x80 and (length < 256 or head[4:6] in (b"UL", b"CS", b"UI", b"OB", b"DA")):
            return True
    return False
