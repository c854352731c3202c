"""Where a folder's images are, and what its files call them."""

from __future__ import annotations

import os
import re
from pathlib import Path

from ..files.cells import absolute_path
from ..files.inputs import IMAGE_SUFFIXES

# (relative to the results folder, absolute). The first finds an image that moved with the folder, and the second
# one that stayed behind.
Place = tuple[str, str]

_LONGEST_NAME_BYTES = 120


def place_of(image: Path, folder: Path) -> Place:
    """The place of an image. `folder` must be free of links, or `..` would lead elsewhere."""
    image = Path(os.path.realpath(image.parent), image.name) if "\0" not in str(image) else image
    try:
        return Path(os.path.relpath(image, folder)).as_posix(), image.as_posix()
    except ValueError:  # Another drive.
        return image.as_posix(), image.as_posix()


def find(place: Place, folder: Path) -> Path:
    """The image at a place. It may not exist."""
    moved, stayed = absolute_path(folder / place[0]), Path(place[1])
    # A missing image is still named for where it would be, if its folder came along.
    for is_there in (os.path.exists, lambda path: os.path.exists(path.parent)):  # noqa: PTH110
        for path in (moved, stayed):
            if is_there(path):
                return path
    return stayed


def table_path(image: Path, folder: Path) -> str:
    """How a file in `folder` names an image: relatively, unless the two share no folder but the root."""
    relative, absolute = place_of(image, folder)
    return relative if Path(absolute).parts[:2] == folder.parts[:2] else absolute


def output_name(image: Path) -> str:
    """The image's name without its format's suffix, and without what some system forbids or hides."""
    name = image.name
    name = next((name[: -len(suffix)] for suffix in IMAGE_SUFFIXES if name.lower().endswith(suffix)), name)
    name = re.sub(r"[^\w.-]", "_", name).strip(".").encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    return f"_{name}" if re.fullmatch(r"|(?i:con|prn|aux|nul|com\d|lpt\d)(\..*)?", name) else name
