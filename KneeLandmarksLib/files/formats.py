"""Which image format a file has, by its content."""

from __future__ import annotations

import re
import struct
import zlib
from pathlib import Path
from typing import Literal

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
GZIP = b"\x1f\x8b"


def image_format(path: Path) -> Format | None:
    """The format of a file, or None if it is no image that we read. Raises OSError."""
    with path.open("rb") as file:
        head = file.read(2048)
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


def _inflated(head: bytes) -> bytes:
    try:
        return zlib.decompressobj(wbits=31).decompress(head, 348) if head.startswith(GZIP) else head
    except zlib.error:
        return b""


def _is_bare_dicom(head: bytes) -> bool:
    """Without a preamble, a file opens with a short element of group 2 or 8."""
    if len(head) < 16:
        return False
    for order in "<>":
        group, element, length = struct.unpack_from(order + "HHI", head)
        if group in (2, 8) and element <= 0x80 and (length < 256 or head[4:6] in (b"UL", b"CS", b"UI", b"OB", b"DA")):
            return True
    return False
