"""Looks up an image's subject, split, pixel size, polarity and number of knees in the tables near it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..files.cells import absolute_path
from ..files.inputs import Input, find_inputs, read_manifest
from ..files.result_names import KNEES_FILE
from ..files.tables import first_words
from ..results.key import coded_paths

_COMPANIONS = ("images.csv", KNEES_FILE)
_COLUMNS = {"subject", "split", "spacing_mm", "polarity", "inverted", "knees"}


class CompanionTables:
    """Looks in the given tables, then in a companion table beside them, beside the image, or one folder above it.

    It looks that widely so that a test image stays one however the user names it.
    """

    def __init__(self, sources: Iterable[str | Path]) -> None:
        paths = [absolute_path(Path(source)) for source in sources]
        folders = [path if path.is_dir() else path.parent for path in paths]
        self._tables = [*paths, *(folder / name for folder in folders for name in _COMPANIONS)]
        self._rows: dict[Path, dict[Path, Input]] = {}

    def complete(self, item: Input) -> Input:
        """Fill in an input's missing values, each from the first table that has it."""
        near = [folder / name for folder in item.path.parents[:2] for name in _COMPANIONS]
        for table in (*self._tables, *near):
            if table not in self._rows:
                self._rows[table] = _rows_of(table)
            if row := self._rows[table].get(item.path):
                item = _filled(item, row)
        return item

    def is_test(self, image: Path) -> bool:
        """Whether any table keeps an image back for testing."""
        return is_test(self.complete(Input(image)))

    def unlabelled(self, sources: Sequence[str | Path]) -> list[Input]:
        """The images of some files, folders and manifests that may be learnt from."""
        return [item for item in map(self.complete, find_inputs(sources)) if not is_test(item)]


def structure_count(item: Input) -> int | None:
    """How many structures an image holds, if a table's `knees` column says."""
    text = item.columns.get("knees", "").strip()
    return int(text) if text.isdigit() else None


def is_test(item: Input) -> bool:
    """Whether an image is kept back for testing."""
    return item.columns.get("split", "").strip().lower() == "test"


def _rows_of(table: Path) -> dict[Path, Input]:
    keys = first_words(table) if table.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx") else set()
    if "image" not in keys or not keys & _COLUMNS:
        return {}
    paths, rows = coded_paths(table.parent), dict[Path, Input]()
    for row in read_manifest(table):
        path = paths.get(row.path, row.path)
        rows[path] = _filled(rows.get(path, row), row)
    return rows


def _filled(item: Input, row: Input) -> Input:
    """An input with its gaps filled from a further row. An image is a test image if any row says so."""
    columns = {**row.columns, **{name: text for name, text in item.columns.items() if text}}
    columns |= {"split": "test"} if is_test(row) else {}
    options = item.options.before(replace(row.options, side=None, mirrored=None))
    return replace(item, subject=item.subject or row.subject, options=options, columns=columns)
