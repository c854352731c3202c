"""A folder's markups files: what goes into them, and what a person changed in them with another program."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError
from ..files.markups import markups_text, read_markups
from . import edits
from .film import FilmResult

SUFFIX = ".mrk.json"
# Who made an edit that was found in a file.
OUTSIDE = "markups file"
# Every point's description ends in a mark of the export that it came from.
_EXPORT_MARK = re.compile(rb"knee \d+ \w+ (#[0-9a-f]{12})")


def markups_bytes(film: FilmResult, image: str) -> bytes:
    """The markups of all of a film's entries. `image` is how the file names its image."""
    shared = {"model": film.model, "picture": film.pixel_digest}
    notes = [shared | {"review": entry.verdict, "edited": ";".join(entry.edits)} for entry in film.entries]
    knees = [entry.knee for entry in film.entries]
    text = markups_text(knees, image=image, pixel_to_lps=film.pixel_to_lps, aspect=film.aspect, notes=notes)
    return text.encode("utf-8", "backslashreplace")


def digest(contents: Iterable[bytes]) -> str:
    """Of some files' contents; empty if they have none."""
    joined = b"".join(contents)
    return hashlib.sha256(joined).hexdigest()[:32] if joined else ""


def export_mark(content: bytes) -> bytes:
    """What the nodes of one export have in common, whichever files they were saved to."""
    found = _EXPORT_MARK.search(content)
    return found[1] if found else b""


def file_mark(path: Path) -> bytes:
    """The `export_mark` of a file, or nothing. Why a file cannot be read is for its reader to say."""
    try:
        with path.open("rb") as file:
            return export_mark(file.read(1 << 20))
    except OSError:
        return b""


def saved_nodes(folder: Path, own_names: Collection[str]) -> dict[bytes, list[Path]]:
    """The files that Slicer made beside ours, by export mark. It saves every node to a file of its own."""
    nodes = defaultdict(list)
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.name not in own_names and path.name.endswith((SUFFIX, ".fcsv")) and path.is_file():
            nodes[file_mark(path)].append(path)
    nodes.pop(b"", None)
    return nodes


def adopt(film: FilmResult, files: Sequence[Path]) -> FilmResult:
    """The film with the points and margins that its edited files show.

    All its knees are kept from then on, since the files, which are the person's now, will not follow a new model.
    """
    marked = [knee for image in read_markups(files) for knee in image.knees]
    if not marked:
        raise InputError("It holds no knee.")
    for each in marked:
        entry = edits.nearest(each.exported, film.entries) if each.exported else None
        if entry is None or each.notes.get("picture") != film.pixel_digest:
            raise InputError("Its points were not exported for this picture.")
        edited = replace(entry.knee, points_px=each.knee.points_px, margins=each.knee.margins)
        film = edits.with_entry(film, edits.edit(entry, edited, OUTSIDE, aspect=film.aspect))
    return replace(film, entries=tuple(replace(entry, kept=entry.knee) for entry in film.entries))
