"""From what the user names (files, folders, manifests) to the list of images to process."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import InputError
from ..core.radiograph import Side
from .cells import absolute_path
from .formats import image_format
from .result_names import DATABASE_FILE, KEY_FILE, KNEES_FILE, MARKUPS, OVERLAYS
from .tables import first_words, read_table

# A file with such a name and unknown content is a damaged image, not a stray file.
IMAGE_SUFFIXES = (
    *(".dcm", ".dicom", ".ima", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"),
    *(".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd"),
)
# Images that we do not read. They get an error row, so that nobody takes them for done.
_OTHER_IMAGE_SUFFIXES = (".jp2", ".webp", ".heic")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
# DICOMDIR, presentation states, reports and documents.
_DICOM_WITHOUT_IMAGE = re.compile(rb"1\.2\.840\.10008\.(1\.3\.10|5\.1\.4\.1\.1\.(11|66|88|104))(?!\d)")
_IMAGE_COLUMN = re.compile(rb'(^|[,;\t"\xbf])image([,;\t"\r]|$)', re.IGNORECASE | re.MULTILINE)
_OWN_COLUMNS = ("image", "spacing_mm", "side")
# Training looks these up by name, so they get one spelling: a `Split` that it missed would let test images in.
_TRAINING_COLUMNS = ("split", "inverted", "knees")


@dataclass(frozen=True)
class Input:
    """One image, by its absolute path, with what a manifest says about it.

    `columns` holds the manifest's columns other than `image`, `spacing_mm` and `side`; `subject` is among them.
    """

    path: Path
    spacing_mm: float | None = None
    side: Side | None = None
    subject: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)


def find_inputs(paths: Iterable[str | os.PathLike[str]], *, exclude: Iterable[Path] = ()) -> list[Input]:
    """Each image once, in the order given; a folder's in natural order. Folders in `exclude` are not searched.

    A path that does not exist is an error, but a manifest's missing image is kept, to get an error row of its own.
    """
    excluded = {os.path.realpath(folder) for folder in exclude}
    found: dict[str, Input] = {}
    for path in (absolute_path(Path(given)) for given in paths):
        if not os.path.lexists(path):
            raise InputError(f"{path} does not exist.")
        if path.is_dir():
            inputs = [Input(file) for file in walk_files(path, excluded) if is_image(file)]
        else:
            inputs = read_manifest(path) if _is_manifest(path) else [Input(path)]
        for new in inputs:
            key = file_key(new.path)
            found[key] = _merge(found[key], new, path) if key in found else new
    return list(found.values())


def read_manifest(path: Path) -> list[Input]:
    """The rows of a table with an `image` column and optional `spacing_mm`, `side` and `subject`."""
    inputs = []
    for record in read_table(path, ["image"], ["spacing_mm", "side", "subject", *_TRAINING_COLUMNS]):
        spacing_mm = record.number("spacing_mm")
        if spacing_mm is not None and spacing_mm <= 0:
            raise record.error("spacing_mm must be above zero; leave the cell empty if the size is unknown")
        columns = {name: text for name, text in record.items() if name not in _OWN_COLUMNS}
        inputs.append(Input(record.path(), spacing_mm, record.side(), record.text("subject") or None, columns))
    return inputs


def read_key(folder: Path) -> dict[Path, Path]:
    """The paths behind an anonymous results folder's codes, as its tables' readers resolve those. Empty with no key."""
    if "path" not in first_words(folder / KEY_FILE):
        return {}
    return {record.path(): record.path("path") for record in read_table(folder / KEY_FILE, ["image", "path"])}


def file_key(path: Path) -> str:
    """The same text for every path that leads to one file."""
    return str(path) if "\0" in str(path) else os.path.normcase(os.path.realpath(path))


def walk_files(folder: Path, excluded: Iterable[str] = ()) -> Iterator[Path]:
    """The files under `folder` in natural order, without hidden ones and without earlier results folders."""
    seen = set(excluded) - {os.path.realpath(folder)}

    def refuse(error: OSError) -> None:
        raise InputError(f"The folder {error.filename} cannot be read: {error.strerror}.")

    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        # Results may have been written into a folder of images, so only what a run writes is left out.
        skipped = (OVERLAYS, MARKUPS) if {KNEES_FILE, DATABASE_FILE} & set(files) else ()
        if "evaluation.json" in files:
            files = [name for name in files if name not in ("cumulative_error.png", "bland_altman.png")]
        folders[:] = sorted((name for name in folders if not _is_hidden(name) and name not in skipped), key=_natural)
        yield from (Path(parent, name) for name in sorted(files, key=_natural) if not _is_hidden(name))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")


def _natural(name: str) -> tuple[list[tuple[str, int]], str]:
    """IM_2 before IM_10, and the same on every system."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name.casefold())], name


def _is_manifest(path: Path) -> bool:
    """Whether a file that the user named is a table. Any other is taken as an image, if only for its error row."""
    try:
        if not path.is_file() or image_format(path):
            return False
        with path.open("rb") as file:
            return path.name.lower().endswith(_TABLE_SUFFIXES) or bool(_IMAGE_COLUMN.search(file.read(1024)))
    except OSError:
        return path.name.lower().endswith(_TABLE_SUFFIXES)


def is_image(path: Path) -> bool:
    """By content. What may be an image but cannot be read counts too, so that it gets an error row."""
    named_as_image = path.name.lower().endswith(IMAGE_SUFFIXES + _OTHER_IMAGE_SUFFIXES)
    # PACS exports: 001, IM_0001, or a UID.
    named_as_export = re.fullmatch(r"[A-Za-z_]{0,6}[\d._]*\d", path.name) is not None
    try:
        if not path.is_file():
            return path.is_symlink() and (named_as_image or named_as_export)
        kind = image_format(path)
        if kind != "DICOM":
            return kind is not None or named_as_image or named_as_export
        with path.open("rb") as file:
            own_class = re.search(rb"1\.2\.840\.10008\.(?!1\.2)[\d.]+", file.read(1024))
        return not (own_class and _DICOM_WITHOUT_IMAGE.match(own_class[0]))
    except OSError:
        return named_as_image or named_as_export or not path.suffix


def _merge(old: Input, new: Input, source: Path) -> Input:
    """One entry for an image that is named twice. A table with a row a knee names a bilateral film twice."""
    if new == Input(new.path):
        return old
    if old == Input(old.path):
        return replace(new, path=old.path)
    if replace(new, path=old.path, side=old.side) == old:
        return old if old.side == new.side else replace(old, side=None)
    raise InputError(f"{source} lists {new.path.name} again with other values. Keep one row an image.")
