"""The one reader of tables, CSV or .xlsx, and the one CSV writer.

`read_table` is for a table with named columns, `read_grid` for any other layout. Both take commas, semicolons, tabs
or bars, decimal commas, empty rows and padded cells, and their errors name the file and the line.
"""

from __future__ import annotations

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.radiograph import Side
from . import atomic, cells
from .formats import image_format
from .limits import MAX_TABLE_BYTES, MAX_TABLE_COLUMNS, MAX_TABLE_ROWS, reading_errors
from .spacing_columns import SPACING, find_spacing_column, is_about_spacing
from .text import read_text
from .workbooks import read_sheets

# In order of preference: a comma also turns up inside numbers and names.
_DELIMITERS = "\t;|,"
_TOP_ROWS = 50
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[;,\t]*[\r\n]', re.IGNORECASE)
_READ_ME = re.compile(
    r"read\W?me|lies\W?mich|lisez\W?moi|l[eé]ame|leggimi|lees\W?mij|instruct|code\W?book|dictionary|legend|hinweise",
    re.IGNORECASE,
)
_XLSX, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FLOATS = (float, np.floating)


class Row(NamedTuple):
    """The stripped cells of a row, and the line of the file on which it starts."""

    line: int
    cells: list[str]


@dataclass(frozen=True, eq=False)
class Grid:
    """A table without a known header. Iterating gives its rows, which may differ in length, without the empty ones."""

    path: Path
    text: str = field(repr=False)
    delimiter: str
    sheet: str | None = None
    _shown: dict[str, bool] = field(default_factory=dict, init=False, repr=False)

    def __iter__(self) -> Iterator[Row]:
        return self.rows()

    def rows(self, *, keep_empty: bool = False) -> Iterator[Row]:
        """The rows. `keep_empty` also gives those that have separators but no text, for tables with a row a frame."""
        hint = _EXCEL_HINT.match(self.text)
        ended = False

        def lines() -> Iterator[str]:
            nonlocal ended
            yield from (match[0] for match in _LINE.finditer(self.text))
            ended = True

        reader = csv.reader(lines(), delimiter=self.delimiter, skipinitialspace=True)
        line = 1
        try:
            for raw in reader:
                if ended:
                    raise self.error(line, "a quotation mark is never closed")
                if len(raw) > MAX_TABLE_COLUMNS:
                    raise self.error(line, f"the row has {len(raw):,} cells; the limit is {MAX_TABLE_COLUMNS:,}")
                texts = [cells.unguard_text(cell.strip()) if "'" in cell else cell.strip() for cell in raw]
                if (any(texts) or (keep_empty and len(texts) > 1)) and not (hint and line == 1):
                    yield Row(line, texts)
                line = reader.line_num + 1
        except csv.Error as error:
            raise self.error(line, f"{error}; is a quotation mark left open?") from None

    def error(self, line: int, problem: str) -> InputError:
        """An error that names this file and a line, to raise."""
        place = f"line {line}" if self.sheet is None else f"sheet {self.sheet!r}, row {line}"
        return InputError(f"{self.path}, {place}: {problem}{'' if problem.endswith(('.', '?')) else '.'}")

    def number(self, text: str, line: int, column: str = "") -> float:
        """The number in a cell; NaN if it is empty, `NaN` or `NA`."""
        try:
            return cells.parse_number(text, self._is_decimal)
        except ValueError as error:
            raise self.error(line, f"{column} {text[:40]!r} {error}".lstrip()) from None

    def _is_decimal(self, mark: str) -> bool:
        """Whether `mark` is this table's decimal mark. If no cell shows one, a comma is only beside semicolons."""
        if mark == ".":
            return self._shows(".") or not self._shows(",")
        return self._shows(",") or (self.delimiter == ";" and not self._shows("."))

    def _shows(self, mark: str) -> bool:
        if mark not in self._shown:
            self._shown[mark] = any(cells.shows_decimal_mark(text, mark) for row in self for text in row.cells)
        return self._shown[mark]


@dataclass(frozen=True, eq=False)
class Table:
    """A table with named columns. Iterating gives its records; it can be done more than once."""

    grid: Grid
    header_line: int
    positions: Mapping[str, int]
    spacing_unit_mm: float = 1.0

    @property
    def path(self) -> Path:
        """The table's file."""
        return self.grid.path

    @property
    def columns(self) -> tuple[str, ...]:
        """The names in order: spelt as the caller asked for them, the others as the file has them."""
        return tuple(self.positions)

    def __iter__(self) -> Iterator[Record]:
        width = max(self.positions.values()) + 1
        header: list[str] = []
        for line, texts in self.grid:
            if line <= self.header_line:
                header = texts
            elif texts != header:  # Files that were joined end to end repeat it.
                # In a workbook no cell can slip into the next column, so this is a note beside the table.
                if len(texts) > width and any(texts[width:]) and self.grid.sheet is None:
                    problem = f"the row has more cells than the header's {width}; quote text or numbers that hold"
                    raise self.grid.error(line, f"{problem} {self.grid.delimiter!r}")
                if any(texts[:width]):
                    yield Record(self, line, texts + [""] * (width - len(texts)))

    @cached_property
    def resolve(self) -> Callable[[str], Path]:
        """From a cell's text to its absolute path. A table of points repeats each path, so they are remembered."""
        return cache(partial(cells.resolve_path, folder=self.path.parent))


class Record(Mapping[str, str]):
    """One row, as text by column name. The typed getters take an absent column as an empty cell."""

    __slots__ = ("_table", "_texts", "line")

    def __init__(self, table: Table, line: int, texts: list[str]) -> None:
        self._table, self.line, self._texts = table, line, texts

    def __getitem__(self, column: str) -> str:
        return self._texts[self._table.positions[column]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._table.positions)

    def __len__(self) -> int:
        return len(self._table.positions)

    def text(self, column: str) -> str:
        """The text in this row's cell of a column."""
        position = self._table.positions.get(column)
        return "" if position is None else self._texts[position]

    def number(self, column: str) -> float | None:
        """The cell's number, or None if it is empty, `NaN` or `NA`. A `_mm` column may repeat its unit."""
        text = self.text(column)
        if text[-2:].lower() == "mm" and column.endswith("_mm"):
            text = text[:-2].rstrip()
        value = self._table.grid.number(text, self.line, column)
        if column == SPACING:
            value = round(value * self._table.spacing_unit_mm, 12)
        return None if math.isnan(value) else value

    def integer(self, column: str) -> int | None:
        """The cell's whole number, or None."""
        value = self.number(column)
        if value is not None and not value.is_integer():
            raise self.error(f"{column} {self[column]!r} is not a whole number")
        return None if value is None else int(value)

    def side(self, column: str = "side") -> Side | None:
        """The cell's side, or None."""
        try:
            return cells.parse_side(self.text(column))
        except ValueError as error:
            raise self.error(f"{column} {self[column][:40]!r} {error}") from None

    def flag(self, column: str) -> bool | None:
        """The cell's yes or no, or None."""
        try:
            return cells.parse_flag(self.text(column))
        except ValueError as error:
            raise self.error(f"{column} {self[column][:40]!r} {error}") from None

    def path(self, column: str = "image") -> Path:
        """The cell's path, made absolute; a relative one starts at the table's folder."""
        if not (text := self.text(column)):
            raise self.error(f"{column} is empty")
        return self._table.resolve(text)

    def error(self, problem: str) -> InputError:
        """An error that names the file and this row's line, to raise."""
        return self._table.grid.error(self.line, problem)


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """A column's name without case or punctuation: `Spacing (mm)` is `spacing_mm`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def read_grid(path: Path) -> Grid:
    """Read a table of any layout. The separator is the one that gives most rows the same length."""
    grids = _readings(path)
    _refuse_several_sheets(grids)
    return max(grids, key=_agreement)


def first_words(path: Path) -> set[str]:
    """The `column_key` of each cell in a table's first rows, among which is its header; none for any other file."""
    if not path.is_file() or path.suffix.lower() in (".json", ".fcsv", ".pts"):
        return set()
    grids = _readings(path)
    if grids[0].sheet is None:
        grids = [max(grids, key=_agreement)]
    return {key for grid in grids for row in islice(grid, _TOP_ROWS) for key in _keys(row)}


def read_table(path: Path, required: Sequence[str] = (), optional: Sequence[str] = ()) -> Table:
    """Read a table whose header is the first row with all the `required` columns; a title above it is passed over.

    Columns that match `required` or `optional` apart from case and punctuation get the spelling given here. If
    `spacing_mm` is among them, it is also found under its other names. A workbook's sheet is found by the header.
    """
    wanted = {column_key(name): name for name in (*required, *optional)}
    needed = {column_key(name) for name in required}
    readings = _readings(path)
    rows = [(grid, row, _keys(row)) for grid in readings for row in _top(grid)]
    if not rows:
        list(islice(readings[-1], 1))  # Raises what hid the rows, if anything did.
        raise InputError(f"{path} is empty.")
    # A title may hold a column's name too, but it has fewer cells than the header.
    grid, header, keys = max(rows, key=lambda item: (len(needed & item[2]), len(wanted.keys() & item[2]), len(item[2])))
    if not required:
        grid = read_grid(path) if grid.sheet is None or not wanted.keys() & keys else grid
        header = _widest_row(grid) or header
    # A sheet that explains the columns names each in a row of its own, and is no rival.
    least = min(len(wanted.keys() & keys), 2)
    _refuse_several_sheets(each for each, _, has in rows if needed <= has and len(wanted.keys() & has) >= least)
    unit_mm = 1.0
    if SPACING in wanted and needed <= keys:
        try:
            if found := find_spacing_column([column_key(text) for text in header.cells], wanted):
                wanted[found[0]], unit_mm = SPACING, found[1]
        except ValueError as error:
            raise grid.error(header.line, str(error)) from None
    positions: dict[str, int] = {}
    for position, text in enumerate(header.cells):
        name = wanted.get(column_key(text), text)
        if name in positions and needed <= keys:
            raise grid.error(header.line, f"two columns are named {name!r}; rename one")
        if name:
            positions[name] = position
    if missing := [name for name in required if name not in positions]:
        raise InputError(f"{path} has no column {', '.join(missing)}. Its header must name: {', '.join(required)}.")
    return Table(grid, header.line, positions, unit_mm)


def write_table(
    path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object] | Sequence[object]], *, decimals: int = 4
) -> None:
    """Write UTF-8 CSV atomically, a row at a time. A row is a mapping by column, or its cells in order.

    None, NaN and absent keys give empty cells, and floats are rounded to `decimals`. Text that a spreadsheet would
    run gets a leading apostrophe, which the readers here take off again.
    """
    with (
        atomic.replacing(path) as unfinished,
        unfinished.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(cells.guard_text, columns))
        for row in rows:
            values = map(row.get, columns) if isinstance(row, Mapping) else row
            writer.writerow([_format(value, decimals) for value in values])


def _format(value: object, decimals: int) -> str:
    if isinstance(value, _FLOATS):
        text = f"{value:z#.{decimals}f}".rstrip("0") if math.isfinite(value) else ""
        return text + "0" if text[-1:] == "." else text
    return "" if value is None else cells.guard_text(str(value))


def _readings(path: Path) -> list[Grid]:
    """A text file under each separator that it may have, or each sheet of a workbook that may be a table."""
    if path.is_file() and _check_before_loading(path) == _XLSX:
        sheets = [Grid(path, text, ",", name) for name, text in read_sheets(path).items() if text.strip('",\r\n ')]
        tables = [sheet for sheet in sheets if not _only_explains(sheet, sheets)]
        return tables or sheets or [Grid(path, "", ",")]
    text = read_text(path, MAX_TABLE_BYTES).rstrip("\x1a")
    hint = _EXCEL_HINT.match(text)
    return [Grid(path, text, mark) for mark in (hint[1] if hint and hint[1] in _DELIMITERS else _DELIMITERS)]


def _only_explains(sheet: Grid, sheets: Sequence[Grid]) -> bool:
    """Whether a sheet is a "Read me": by its name, by holding only sentences, or by listing another sheet's columns."""
    rows = [texts for row in _top(sheet) if (texts := list(filter(None, row.cells)))]
    is_prose = all(len(row) == 1 and column_key(row[0]) != "image" for row in rows)
    listed = {column_key(row[0]) for row in rows}
    others = [_keys(header) for other in sheets if other is not sheet and (header := _widest_row(other))]
    lists_columns = any(len(listed & keys) >= min(len(keys), 2) and keys != _keys(_top(sheet)[0]) for keys in others)
    return bool(_READ_ME.search(sheet.sheet or "")) or is_prose or lists_columns


def _widest_row(grid: Grid) -> Row | None:
    """The first of the top rows with the most cells, which is the header unless columns are asked for by name."""
    return max(_top(grid), key=lambda row: sum(map(bool, row.cells)), default=None)


def _check_before_loading(path: Path) -> bytes:
    """Refuse what is no table or has too many rows. Returns the file's signature: its first four bytes."""
    with reading_errors(path):
        if kind := image_format(path):
            raise InputError(f"{path} is an image ({kind}), where a table or a file of points is needed.")
        with path.open("rb") as file:
            signature = file.peek(4)[:4]
            if signature == _XLS:
                raise InputError(f'{path} is an .xls workbook or has a password. Save it as .xlsx or "CSV UTF-8".')
            feeds = returns = 0
            while path.stat().st_size <= MAX_TABLE_BYTES and (chunk := file.read(1 << 22)):
                feeds, returns = feeds + chunk.count(b"\n"), returns + chunk.count(b"\r")
                if max(feeds, returns) > MAX_TABLE_ROWS:
                    raise InputError(f"{path} has more than {MAX_TABLE_ROWS:,} rows, which is the limit.")
            return signature


def _refuse_several_sheets(grids: Iterable[Grid]) -> None:
    sheets = list({grid.sheet: grid for grid in grids}.values())
    if len(sheets) > 1:
        raise InputError(
            f"{sheets[0].path}: the sheets {sheets[0].sheet!r} and {sheets[1].sheet!r} could each be the table. "
            "Join them, or hide those that should not be read."
        )


def _keys(row: Row) -> set[str]:
    keys = {column_key(text) for text in row.cells} - {""}
    return keys | {SPACING} if any(map(is_about_spacing, keys)) else keys


def _agreement(grid: Grid) -> int:
    """How many of the first rows have the same length."""
    return max(Counter(len(row.cells) for row in _top(grid) if len(row.cells) > 1).values(), default=0)


def _top(grid: Grid) -> list[Row]:
    """The first rows, as far as this separator makes sense of them."""
    rows: list[Row] = []
    with suppress(InputError):
        rows.extend(islice(grid, _TOP_ROWS))
    return rows
