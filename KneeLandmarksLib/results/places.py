"""Where a folder's images are, how their files are recognised, and what the folder's own files call them."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import unicodedata
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from ..files.cells import absolute_path
from ..files.image_search import without_suffix
from ..files.inputs import IMAGE_SUFFIXES

# (relative to the results folder, absolute). The first finds an image that moved with the folder, and the second
# one that stayed behind.
Place = tuple[str, str]

_LONGEST_NAME_BYTES = 120
_SAMPLES, _SAMPLE_BYTES = 16, 4096


def place_finder(folder: Path) -> Callable[[Path], Place]:
    """A function that gives an image's place. `folder` must be free of links, or `..` would lead elsewhere."""

    @cache
    def of_parent(parent: str) -> tuple[Path, Path]:
        real = Path(parent if "\0" in parent else os.path.realpath(parent))
        try:
            return Path(os.path.relpath(real, folder)), real
        except ValueError:  # Another drive.
            return real, real

    def place_of(image: Path) -> Place:
        parent, name = os.path.split(image)
        relative, absolute = (path.as_posix().rstrip("/") for path in of_parent(parent))
        return name if relative == "." else f"{relative}/{name}", f"{absolute}/{name}"

    return place_of


def candidates(place: Place, folder: Path) -> list[Path]:
    """Where the image of a place may be: one path or, if the folder has been moved, two."""
    relative, absolute = place
    if os.path.normpath(folder / relative) == os.path.normpath(absolute):
        return [Path(absolute)]
    return list(dict.fromkeys([absolute_path(folder / relative), Path(absolute)]))


def lies_in(path: Path, folder: Path) -> bool:
    """Whether a path is the folder or leads into it, through any links and in any letter case that the disk allows."""
    real = Path(os.path.realpath(path))
    return real.is_relative_to(folder) or any(is_same_file(each, folder) for each in (real, *real.parents))


def is_same_file(one: Path, other: Path) -> bool:
    """Whether two paths differ in letter case at most, and lead to one file."""
    try:
        return folded(str(one)) == folded(str(other)) and one.samefile(other)
    except (OSError, ValueError):
        return False


def folded(name: str) -> str:
    """The same text for names that Windows or macOS would take for one."""
    return unicodedata.normalize("NFC", name).casefold()


def stamp(image: Path) -> str:
    """A text that changes when the file does. It includes the change time, since a copy can keep size and date."""
    try:
        facts = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, _files(image))]
    except (OSError, ValueError):
        return ""
    # On a disk that keeps whole seconds, a file can be replaced without a change of its times.
    text = str(facts) + (fingerprint(image) if any(changed % 10**9 == 0 for *_, changed in facts) else "")
    # Hashed, since a file's time can be the date of the examination.
    return base64.b32encode(hashlib.blake2b(text.encode(), digest_size=10).digest()).decode()


def fingerprint(image: Path) -> str:
    """A file's size and a checksum of samples of it, by which it is known after a move. Empty if it cannot be read."""
    try:
        checksum = 0
        for path in _files(image):
            size = path.stat().st_size
            with path.open("rb", buffering=0) as file:
                for offset in range(0, size, max(size // _SAMPLES, _SAMPLE_BYTES)):
                    file.seek(offset)
                    checksum = zlib.crc32(file.read(_SAMPLE_BYTES), checksum)
        return f"{size}-{checksum:08x}"
    except (OSError, ValueError):
        return ""


def _files(image: Path) -> list[Path]:
    if image.suffix.lower() not in (".mhd", ".nhdr"):
        return [image]
    with image.open("rb") as header:  # The pixels are in a file beside it.
        named = re.findall(rb"(?im)^(?:ElementDataFile *=|data ?file:) *(.+?)\s*$", header.read(1 << 20))
    return [image, *(file for name in named if (file := image.parent / os.fsdecode(name)).exists())]


def table_path(image: Path, folder: Path) -> str:
    """How a file in `folder` names an image: relatively, unless the two share no folder but the root."""
    relative, absolute = place_finder(folder)(image)
    return relative if Path(absolute).parts[:2] == folder.parts[:2] else absolute


def output_name(image: Path) -> str:
    """The image's name without its format's suffix, and without what some system forbids or hides."""
    name = without_suffix(image.name, IMAGE_SUFFIXES)
    name = re.sub(r"[^\w.-]", "_", name).strip(".").encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    return f"_{name}" if re.fullmatch(r"|(?i:con|prn|aux|nul|com\d|lpt\d)(\..*)?", name) else name
