"""From what the user names (files, folders, manifests) to the list of images to process."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from ..core.errors import InputError
from ..core.options import ImageOptions
from ..core.radiograph import SIDES, Side
from .cells import BOTH_SIDES, absolute_path
from .formats import format_of, holds_no_image, image_format, read_head
from .ids import ROUNDED, is_rounded
from .image_facts import CARRIED_OPTIONS, OPTION_COLUMNS, options_in
from .result_names import DATABASE_FILE, JOINTS, KNEES_FILE, MARKUPS, OVERLAYS
from .tables import Table, column_key, read_table

# A file with such a name and unknown content is a damaged image, not a stray file.
IMAGE_SUFFIXES = (
    *(".dcm", ".dicom", ".ima", ".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"),
    *(".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd"),
)
# Images that we do not read. They get an error row, so that nobody takes them for done.
_OTHER_IMAGE_SUFFIXES = (".jp2", ".webp", ".heic")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
_IMAGE_COLUMN = re.compile(rb'(^|[,;\t"\xbf])image([,;\t"\r]|$)', re.IGNORECASE | re.MULTILINE)
# PACS exports: 001, IM_0001, or a UID.
_EXPORTED_NAME = re.compile(r"[A-Za-z_]{0,6}[\d._-]*\d")
_EXTENSION = re.compile(r"\.([A-Za-z]\w{0,9}|7z)")
_DICOM_CLASS = re.compile(rb"1\.2\.840\.10008\.(?!1\.2)[\d.]+")
# Not `index_knee` or `operated_side`: those describe the person, and may name the knee that the film does not show.
_SIDE_COLUMN = re.compile(r"knee|leg|limb|(?:knee_?|image_?)?(?:side|laterality)|l_?r|r_?l|left_?right|right_?left")
_OWN_COLUMNS = {"image", "side", *OPTION_COLUMNS} - set(CARRIED_OPTIONS)
# These describe a whole image, and get one spelling: a `Split` that training missed would let test images in.
IMAGE_COLUMNS = ("subject", "split", "knees", *CARRIED_OPTIONS)
_NO_OPTIONS = ImageOptions()


@dataclass(frozen=True)
class Input:
    """One image, by its absolute path, with what a `manifest` says about it.

    `rows` holds the manifest's columns that are carried into the results, for each side that it lists; "" is for a
    row without one. `columns` are those on which the rows agree; `subject` is among them.
    """

    path: Path
    options: ImageOptions = _NO_OPTIONS
    subject: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    rows: Mapping[str, Mapping[str, str]] = field(default_factory=dict, compare=False)
    manifest: Path | None = field(default=None, compare=False)

    @property
    def spacing_mm(self) -> float | None:
        """A pixel's width, if the manifest gives it."""
        return self.options.sides_mm[0]

    @property
    def side(self) -> Side | None:
        """The side of the image's one knee, if the manifest gives it."""
        return self.options.side


def find_inputs(paths: Iterable[str | os.PathLike[str]], *, exclude: Iterable[Path] = ()) -> list[Input]:
    """Each image once, in the order given; a folder's in natural order. Folders in `exclude` are not searched.

    A path that does not exist is an error, but a manifest's missing image is kept, to get an error row of its own.
    """
    excluded = {os.path.realpath(folder) for folder in exclude}
    found: dict[str, Input] = {}
    real_folder = cache(os.path.realpath)
    for path in (absolute_path(Path(given)) for given in paths):
        if not os.path.lexists(path):
            raise InputError(f"{path} does not exist.")
        if path.is_dir():
            inputs = [Input(file) for file in walk_files(path, excluded) if is_image(file)]
        else:
            inputs = read_manifest(path) if is_manifest(path) else [Input(path)]
        for new in inputs:
            key = file_key(new.path, real_folder)
            found[key] = _merge(found[key], new, path) if key in found else new
    return list(found.values())


def read_manifest(path: Path) -> list[Input]:
    """The rows of a table with an `image` column and, if it likes, `side`, `subject` and the `OPTION_COLUMNS`."""
    table = read_table(path, ["image"], ["side", *OPTION_COLUMNS, *IMAGE_COLUMNS])
    inputs, sides = [], side_column(table)
    for record in table:
        options, side, subject = options_in(record), record.side(sides), record.text("subject") or None
        columns = {name: text for name, text in record.items() if name not in _OWN_COLUMNS}
        rows: dict[str, Mapping[str, str]]
        rows = dict.fromkeys(SIDES if record.text(sides).lower() in BOTH_SIDES else [side or ""], columns)
        if is_rounded(subject or ""):
            raise record.error(ROUNDED)
        inputs.append(Input(record.path(), replace(options, side=side), subject, columns, rows, path))
    return inputs


def side_column(table: Table) -> str:
    """`side`, or in a table without it a column such as `knee` or `laterality` that holds nothing but sides."""
    for name in () if "side" in table.columns else table.columns:
        with suppress(InputError):
            if _SIDE_COLUMN.fullmatch(column_key(name)) and {record.side(name) for record in table} - {None}:
                return name
    return "side"


def file_key(path: Path, real_folder: Callable[[str], str] = os.path.realpath) -> str:
    """The same text for every path that leads to one file. For many files, pass a cached `real_folder`."""
    if "\0" in (text := str(path)):
        return text
    folder, name = os.path.split(text)
    is_plain = name not in ("", "..") and not os.path.islink(text)  # noqa: PTH114
    return os.path.normcase(os.path.join(real_folder(folder), name) if is_plain else os.path.realpath(text))  # noqa: PTH118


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
        skipped = (OVERLAYS, JOINTS, MARKUPS) if {KNEES_FILE, DATABASE_FILE} & set(files) else ()
        if "evaluation.json" in files:
            plots = ("cumulative_error.png", "bland_altman.png", "grade_agreement.png")
            files = [name for name in files if name not in plots]
        folders[:] = sorted((name for name in folders if not _is_hidden(name) and name not in skipped), key=_natural)
        base = Path(parent)
        yield from (base / name for name in sorted(files, key=_natural) if not _is_hidden(name))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")


def _natural(name: str) -> tuple[list[tuple[str, int]], str]:
    """A key that sorts IM_2 before IM_10, and the same on every system."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name.casefold())], name


def is_manifest(path: Path) -> bool:
    """Whether a file that the user named is a table. Any other is taken as an image, if only for its error row."""
    try:
        if not path.is_file() or image_format(path):
            return False
        with path.open("rb") as file:
            return path.name.lower().endswith(_TABLE_SUFFIXES) or bool(_IMAGE_COLUMN.search(file.read(1024)))
    except OSError:
        return path.name.lower().endswith(_TABLE_SUFFIXES)


def is_image(path: Path) -> bool:
    """Whether a file holds an image. What may be one but cannot be read counts too, so that it gets an error row."""
    named_as_image = path.name.lower().endswith(IMAGE_SUFFIXES + _OTHER_IMAGE_SUFFIXES)
    named_as_film = named_as_image or _EXPORTED_NAME.fullmatch(path.name) is not None
    try:
        if not path.is_file():
            return path.is_symlink() and named_as_film
        head = read_head(path)
    except OSError:
        return named_as_film or not path.suffix
    if (kind := format_of(head)) == "DICOM":
        own_class = _DICOM_CLASS.search(head, 0, 1024)
        return not (own_class and holds_no_image(own_class[0].decode()))
    if kind or named_as_film:
        return True
    # Exports number their films and give them no extension. A broken copy is empty, all zeros, or no text.
    is_numbered, is_zeroed = any(map(str.isdigit, path.name)), bool(head) and not any(head)
    return not _EXTENSION.fullmatch(path.suffix) and (is_zeroed or (is_numbered and (not head or b"\0" in head)))


def agreed_columns(rows: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Each column's text, or an empty one where the rows give different ones."""
    texts: dict[str, set[str]] = {}
    for name, text in (cell for row in rows for cell in row.items()):
        texts.setdefault(name, set()).update(filter(None, [text]))
    return {name: given.pop() if len(given) == 1 else "" for name, given in texts.items()}


def _merge(old: Input, new: Input, source: Path) -> Input:
    """One entry for an image that is named twice. A table with a row a knee names a bilateral film twice."""
    if not (old.rows and new.rows):
        return replace(new if new.rows else old, path=old.path)
    pairs = [(value, getattr(new.options, name)) for name, value in vars(old.options).items() if name != "side"]
    texts = (name for name in IMAGE_COLUMNS if name not in CARRIED_OPTIONS)
    pairs += [(old.columns.get(name) or None, new.columns.get(name) or None) for name in texts]
    pairs += [(old.rows.get(side), row) for side, row in new.rows.items()]
    if any(None not in pair and pair[0] != pair[1] for pair in pairs):
        raise InputError(
            f"{source} lists {new.path.name} again with other values. Keep one row an image, or one for each `side`."
        )
    rows, options = {**old.rows, **new.rows}, old.options.before(new.options)
    options = replace(options, side=None) if rows.keys() >= set(SIDES) else options
    return Input(old.path, options, old.subject or new.subject, agreed_columns(rows.values()), rows, source)
