"""PNG, JPEG, TIFF and BMP, through Pillow. A picture's DPI places it in Slicer and is never a pixel size."""

from __future__ import annotations

import contextlib
import re
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from ..core.errors import InputError
from ..core.radiograph import Orientation
from .formats import Format
from .limits import check_single_image
from .metadata import Metadata
from .turns import EXIF_MATRICES, Turn

_Tag = ExifTags.Base
# Not Image.open: its own size limit would answer before ours, and it tries other formats.
_CLASSES: dict[Format, Any] = {
    "PNG": PngImagePlugin.PngImageFile,
    "JPEG": JpegImagePlugin.JpegImageFile,
    "TIFF": TiffImagePlugin.TiffImageFile,
    "BMP": BmpImagePlugin.BmpImageFile,
}
_XMP_ORIENTATION = re.compile(rb"""tiff:Orientation\s*(?:=\s*["']|>)\s*([1-8])""")
_LOSSY_TIFF_COMPRESSIONS = ("jpeg", "tiff_jpeg", "webp")
# The orientations for which ITK reverses a TIFF's columns, and its rows. It never turns one.
_FLIPPED_BY_ITK = (2, 3, 6, 7), (3, 4, 7, 8)
# Words of Pillow's errors, and the feature that each refuses.
_PILLOW_REFUSALS = {
    "-bit layers": "bit depth",
    "pixel depth": "bit depth",
    "-layer images": "number of channels",
    "unknown pixel mode": "kind of pixel",
    "bitfields layout": "kind of pixel",
    "unknown data organization": "layout",
    "bmp compression": "compression",
    "windows media photo": "compression",
    "decompressed data too large": "amount of embedded text",
    "too much memory used in text": "amount of embedded text",
}
_MAX_PAGES_COUNTED = 1000
# An EXIF block is no larger, since it must fit in a JPEG segment.
_MAX_CHUNK_BYTES = 65536


def read_metadata(path: Path, kind: Format) -> Metadata:
    """What the file says about its pixels, without decoding them."""
    with path.open("rb") as file:
        return _metadata(_open(file, kind), file, kind)


def read_image(path: Path, kind: Format) -> tuple[Metadata, np.ndarray]:
    """The metadata, and the pixels as (rows, columns) or (rows, columns, channels)."""
    with path.open("rb") as file:
        image = _open(file, kind)
        metadata = _metadata(image, file, kind)
        check_single_image(metadata.shape, metadata.frames)
        if kind != "BMP" and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[0][3]):
            # Pillow keeps only the high byte of 16-bit colour: four bits of a 12-bit film.
            from .volumes import decode_with_itk

            return metadata, decode_with_itk(path, kind)
        tags = dict(image.tag_v2) if kind == "TIFF" else {}
        # Pillow turns a TIFF upright as it loads it.
        turn = Turn.of_exif(image.getexif().get(_Tag.Orientation) if kind == "TIFF" else 1)
        _check_codec(image)
        image.load()
        if image.mode == "LAB":
            image = image.getchannel("L")
        is_deep = image.mode.startswith(("I", "F"))
        pixels = turn.stored_pixels(np.asarray(image if is_deep or image.mode == "L" else image.convert("L")))
        # Pillow applies WhiteIsZero only up to 8 bits.
        if is_deep and tags.get(_Tag.PhotometricInterpretation) == 0:
            pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
        return metadata, pixels


def _open(file: BinaryIO, kind: Format) -> Any:
    """The picture, not yet decoded. Pillow raises the same errors for what it does not support as for damage."""
    try:
        return _CLASSES[kind](file)
    except (SyntaxError, OSError, ValueError) as error:
        unknown_key = error.__cause__.args[0] if isinstance(error.__cause__, KeyError) else None
        if kind == "TIFF" and isinstance(unknown_key, int):
            raise _unsupported(kind, "compression") from None
        file.seek(0)
        if kind == "JPEG" and b"\xff\xf7" in file.read(64):
            raise _unsupported(kind, "compression (JPEG-LS)") from None
        if feature := next((name for words, name in _PILLOW_REFUSALS.items() if words in str(error).lower()), None):
            raise _unsupported(kind, feature) from None
        raise


def _check_codec(image: Any) -> None:
    """Refuse the compressions of a TIFF that Pillow knows by name, but seldom has decoders for."""
    if image.info.get("compression") == "webp" or (image.info.get("compression") == "jpeg" and image.mode == "I;16"):
        raise _unsupported("TIFF", "compression")


def _unsupported(kind: Format, feature: str) -> InputError:
    return InputError(f"The {kind} file's {feature} is not supported. Save it as a plain 8-bit or 16-bit PNG or TIFF.")


def _metadata(image: Any, file: BinaryIO, kind: Format) -> Metadata:
    columns, rows = image.size
    geometry = np.eye(4)
    if kind == "TIFF":
        frames, tags = _count_pages(image), image.tag_v2
        columns, rows, orientation = tags[_Tag.ImageWidth], tags[_Tag.ImageLength], tags.get(_Tag.Orientation)
        unit_mm = {2: 25.4, 3: 10.0}.get(tags.get(_Tag.ResolutionUnit))
        density = tags.get(_Tag.XResolution, 0), tags.get(_Tag.YResolution, 0)
    else:
        frames, orientation = getattr(image, "n_frames", 1), _exif_orientation(image.info.get("exif"))
        unit_mm = {1: 25.4, 2: 10.0}.get(image.info.get("jfif_unit"))
        density = image.info.get("jfif_density", (0, 0))
    if kind == "PNG":
        geometry[0, 0], geometry[1, 1] = _png_scale(file)
    elif unit_mm and all(0 < float(value) < np.inf for value in density):
        geometry[0, 0], geometry[1, 1] = (unit_mm / float(value) for value in density)
    for axis, (size, orientations) in enumerate(zip((columns, rows), _FLIPPED_BY_ITK, strict=True)):
        if kind == "TIFF" and orientation in orientations:
            geometry[axis, 3] = geometry[axis, axis] * (size - 1)
            geometry[axis, axis] *= -1
    orientation = int(orientation) if orientation in EXIF_MATRICES else None
    meant = orientation or _seldom_obeyed_orientation(image, file, kind) or 1
    turn = Turn.of_exif(meant)
    return Metadata(
        kind,
        (rows, columns),
        frames,
        pixel_to_lps=geometry,
        mirrored=turn.mirrors,
        orientation=Orientation(turn.down, doubtful=turn.mirrors and not orientation) if meant > 1 else Orientation(),
        exif_orientation=orientation or 1,
        lossy=kind == "JPEG" or image.info.get("compression") in _LOSSY_TIFF_COMPRESSIONS,
    )


def _exif_orientation(block: bytes | None) -> int | None:
    """The orientation in an EXIF block, if it has a valid one."""
    exif = Image.Exif()
    try:
        exif.load(block or b"")
        value = exif.get(_Tag.Orientation)
    except (SyntaxError, ValueError, OSError, struct.error):
        return None
    return int(value) if value in EXIF_MATRICES else None


def _seldom_obeyed_orientation(image: Any, file: BinaryIO, kind: Format) -> int | None:
    """The orientation in a place that photo editors read and browsers do not: XMP, or a PNG's text or end."""
    if kind == "PNG":
        with contextlib.suppress(ValueError):
            in_text = bytes.fromhex("".join(image.info.get("Raw profile type exif", "").split("\n")[3:]))
            if found := _exif_orientation(_png_chunk(file, b"eXIf") or in_text):
                return found
    packets = [data for _, data in getattr(image, "applist", ())]
    packets += [image.info.get("XML:com.adobe.xmp", "").encode(), getattr(image, "tag_v2", {}).get(_Tag.XMLPacket)]
    matches = (_XMP_ORIENTATION.search(packet) for packet in packets if isinstance(packet, bytes))
    return next((int(match[1]) for match in matches if match), None)


def _count_pages(image: Any) -> int:
    """The pages of a TIFF, without its thumbnails."""
    pages = 1
    for page in range(1, _MAX_PAGES_COUNTED):
        try:
            image.seek(page)
        except EOFError:
            break
        pages += not image.tag_v2.get(_Tag.NewSubfileType, 0) & 1
    image.seek(0)
    # ImageJ gives a large stack one page, and the number of frames in its description.
    stack = re.match(r"ImageJ=.*?\nimages=(\d+)", str(image.tag_v2.get(_Tag.ImageDescription)), re.DOTALL)
    return max(pages, int(stack[1])) if stack else pages


def _png_scale(file: BinaryIO) -> tuple[float, float]:
    """The spacing that ITK takes from a PNG's sCAL chunk, which it writes itself and Pillow passes over."""
    with contextlib.suppress(ValueError):
        x, y = map(float, _png_chunk(file, b"sCAL")[1:].split(b"\0"))
        if 0 < x < np.inf and 0 < y < np.inf:
            return x, y
    return 1.0, 1.0


def _png_chunk(file: BinaryIO, name: bytes) -> bytes:
    """The content of a PNG's chunk, found without decoding the picture. It is empty if there is none."""
    position = file.tell()
    file.seek(8)
    try:
        while len(head := file.read(8)) == 8 and head[4:].isalpha() and head[4:] != b"IEND":
            length = int.from_bytes(head[:4])
            if head[4:] == name:
                return file.read(min(length, _MAX_CHUNK_BYTES))
            file.seek(length + 4, 1)
        return b""
    finally:
        file.seek(position)
