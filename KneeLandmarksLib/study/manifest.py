"""What a study's manifests say about files and subjects. Errors name a line, and never a person or a date."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import date
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.options import IMAGE_OPTIONS, ImageOptions, PixelSize, Polarity
from ..core.radiograph import Side
from ..files.descriptions import view_in
from ..files.ids import ROUNDED, is_rounded
from ..files.image_facts import OPTION_COLUMNS, options_in
from ..files.inputs import file_key, side_column
from ..files.tables import Record, column_key, read_table
from .dates import looks_like_date, read_film_dates
from .pseudonyms import fold, is_person_id
from .views import View
from .visits import DAYS_SUFFIX, Visit, column_texts, read_visits, time_columns

_OWN_COLUMNS = ("image", "subject", "issuer", "side", "magnification", "view", "use", "confirmed", *OPTION_COLUMNS)


@dataclass(frozen=True)
class Statement:
    """What the manifests say about one file; None where they are silent.

    `label` is the text of `visit`. `confirmed` says that a person has made sure whose knees these are. `columns` are
    the user's own, for the knee of each side, or under "" for the whole film. `tables` has the manifest that each of
    them came from.
    """

    subject: str | None = None
    issuer: str | None = None
    taken: date | None = None
    visit: Visit | None = None
    label: str | None = None
    view: View | None = None
    use: bool | None = None
    confirmed: bool | None = None
    spacing_mm: PixelSize | None = None
    magnification: float | None = None
    mirrored: bool | None = None
    polarity: Polarity | None = None
    sides: tuple[Side, ...] = ()
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    tables: dict[str, str] = field(default_factory=dict)

    @property
    def options(self) -> ImageOptions:
        """A row for each knee says that the film has two, and so states no side."""
        side = self.sides[0] if len(self.sides) == 1 else None
        return ImageOptions(side=side, **{name: getattr(self, name) for name in IMAGE_OPTIONS if name != "side"})

    def over(self, earlier: Statement) -> Statement:
        """This statement, filled in from an earlier one where it is silent."""
        values = {name: value for name, value in vars(self).items() if value not in (None, ())}
        if not any(self.columns.values()):
            values |= {"columns": earlier.columns, "tables": earlier.tables}
        return replace(earlier, **values)

    def without_deleted(self, headings: Mapping[str, Collection[str]]) -> Statement:
        """This statement without the columns that their manifests have lost. `headings` are some manifests' today."""
        gone = {name for name, table in self.tables.items() if name not in headings.get(table, [name])}
        columns = {side: {k: v for k, v in cells.items() if k not in gone} for side, cells in self.columns.items()}
        return replace(self, columns=columns) if gone else self


@dataclass
class Manifests:
    """Statements by file, and the columns of tables without `image` by (subject, issuer) and then by side.

    A row may name a file by one of the `codes`, and its statement is then among the `corrections`. A table with no
    column but `image` states nothing, and its files are only `listed`. `headings` are each table's columns, by path.
    """

    codes: Collection[str] = ()
    files: dict[Path, Statement] = field(default_factory=dict)
    corrections: dict[str, Statement] = field(default_factory=dict)
    listed: list[Path] = field(default_factory=list)
    subjects: dict[tuple[str, str], dict[str, dict[str, str]]] = field(default_factory=dict)
    headings: dict[str, Collection[str]] = field(default_factory=dict)

    def read(self, path: Path) -> None:
        """Add a table's rows. Two rows on one file or subject must not contradict each other."""
        source = file_key(path)
        for record, new in _statements(path):
            self.headings[source] = record
            try:
                if (code := record.text("image").lower()) in self.codes:
                    self.corrections[code] = _joined(self.corrections.get(code, Statement()), new)
                elif "image" in record and len(record) == 1:
                    self.listed.append(record.path())
                elif "image" in record:
                    self.files[record.path()] = _joined(self.files.get(record.path(), Statement()), new)
                elif new.subject:
                    who = (fold(new.subject), fold(new.issuer or ""))
                    self.subjects[who] = _joined_columns(self.subjects.get(who, {}), new.columns)
            except _ContradictionError as error:
                what = "image" if "image" in record else "subject"
                raise record.error(f"an earlier row gives this {what} another {error}") from None


class _ContradictionError(Exception):
    """Holds the name of the column."""


def _statements(path: Path) -> Iterator[tuple[Record, Statement]]:
    table = read_table(path, optional=_OWN_COLUMNS)
    records = list(table)
    subject = "subject" if "subject" in table.columns else next(filter(is_person_id, table.columns), None)
    if not subject and "image" not in table.columns:
        raise InputError(f"{path} needs a column `image`, or `subject` if it has a row a patient.")
    date_column, visit_column = time_columns(table.columns) if "image" in table.columns else (None, None)
    if date_column and column_key(date_column).endswith(DAYS_SUFFIX):
        date_column, visit_column = None, visit_column or date_column
    labels = column_texts(records, visit_column)
    if any(map(looks_like_date, labels)):
        date_column, labels = date_column or visit_column, [""] * len(records)
    try:
        days = read_film_dates(column_texts(records, date_column), "")
    except InputError:
        raise InputError(
            f"The column {date_column} of {path} has a cell that is no date, or could be two. Write year-month-day."
        ) from None
    try:
        visits = (visit_column and any(labels) and read_visits(records, [visit_column])) or [None] * len(records)
    except InputError as error:
        record = next(each for each, label in zip(records, labels, strict=True) if repr(label[:40]) in str(error))
        raise record.error(_unquoted(error, labels)) from None
    sides, source = side_column(table), file_key(path)
    taken = {*_OWN_COLUMNS, subject, date_column, visit_column, sides} - {"inverted"}
    rows = zip(records, column_texts(records, subject), days, visits, labels, strict=True)
    for record, who, day, visit, label in rows:
        # A film's own header may still tell whose it is.
        if is_rounded(who) and "image" not in record:
            raise record.error(ROUNDED)
        own = {name: text for name, text in record.items() if name not in taken}
        try:
            side, view = record.side(sides), View(view_in(record.text("view"))) or None
            options = options_in(record)
            statement = Statement(
                *(who or None, record.text("issuer") or None, day, visit, label or None, view),
                use=record.flag("use"),
                confirmed=record.flag("confirmed"),
                spacing_mm=options.spacing_mm,
                magnification=record.number("magnification"),
                mirrored=options.mirrored,
                polarity=options.polarity,
                sides=(side,) if side else (),
                columns={side or "": own},
                tables=dict.fromkeys(own, source),
            )
        except InputError as error:
            raise InputError(_unquoted(error, record.values())) from None
        try:
            _ = statement.options
        except InputError as error:
            raise record.error(str(error)) from None
        yield record, statement


def _unquoted(error: InputError, cells: Iterable[str]) -> str:
    """An error's text without the cells that it quotes. A name or a date may have slipped into any column."""
    message = str(error)
    for text in set(cells):
        message = message.replace(repr(text[:40]), "cell")
    return message


def _joined(old: Statement, new: Statement) -> Statement:
    values: dict[str, Any] = {}
    for name in (each.name for each in fields(Statement) if each.name not in ("sides", "columns", "label", "tables")):
        if len(stated := {getattr(old, name), getattr(new, name)} - {None}) > 1:
            raise _ContradictionError("date" if name == "taken" else name)
        values[name] = next(iter(stated), None)
    sides, columns = tuple(dict.fromkeys(old.sides + new.sides)), _joined_columns(old.columns, new.columns)
    values |= {"label": old.label or new.label, "tables": old.tables | new.tables}
    return replace(old, **values, sides=sides, columns=columns)


def _joined_columns(old: dict[str, dict[str, str]], new: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    joined = {side: dict(cells) for side, cells in old.items()}
    for side, cells in new.items():
        for name, text in cells.items():
            earlier = joined.setdefault(side, {}).get(name)
            if earlier and text and earlier != text:
                raise _ContradictionError(name)
            joined[side][name] = earlier or text
    return joined
