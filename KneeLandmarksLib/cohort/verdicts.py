"""Taking in a table of verdicts and grades, from the report's grid, a reading pack or a spreadsheet."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..core.errors import InputError
from ..core.finding import LANDMARKS, Verdict, grade_column
from ..core.quantity import Quantity
from ..examinations import editing, grades, independent
from ..examinations.findings import findings_of
from ..examinations.revision import blinded_code, drawing_revision, revision
from ..files import tables
from ..files.cells import category_key, is_missing, resolve_path
from ..record.record import Limb, Record, reader_key
from ..results.folder import ResultsFolder
from ..results.needed import folder_quantities
from ..results.publish import is_published, publish
from ..results.store import Item

_VERDICTS: dict[str, Verdict] = {"accept": "accepted", "reject": "rejected"}
_VERDICTS |= {spelling: verdict for word, verdict in _VERDICTS.items() for spelling in (word[0], verdict)}
_ABOUT = ("side", "knee", "reader", "independent", "revision", "rejection")
_CHANGED = "the knee has changed since this reader saw it. Look at it again in a new report or pack"


class Refusal(NamedTuple):
    """A row that was not taken in: its `line` in the table, and a message that names the file, the line and why."""

    line: int
    message: str


@dataclass(frozen=True)
class TakenVerdicts:
    """How many rows of a table were `taken` in, and how many the folder had `already`. Empty rows are in neither."""

    taken: int
    already: int
    refused: tuple[Refusal, ...]
    notices: tuple[str, ...] = ()

    def __str__(self) -> str:
        return (
            f"Rows taken in: {self.taken:,}. Already in the folder: {self.already:,}. Refused: {len(self.refused):,}."
        )


@dataclass(frozen=True)
class _Entry:
    """What one row says of a knee. `verdicts` and `grades` go by finding."""

    row: tables.Record = field(repr=False)
    reader: str
    independent: bool
    verdicts: dict[str, Verdict]
    grades: dict[str, int]
    comment: str

    def contradicts(self, other: _Entry) -> bool:
        """Whether both would be one opinion, and differ."""
        apart = self.independent != other.independent or (
            self.independent and reader_key(self.reader) != reader_key(other.reader)
        )
        differs = any(other.verdicts.get(name, given) != given for name, given in self.verdicts.items())
        return not apart and (differs or any(other.grades.get(name, n) != n for name, n in self.grades.items()))


def take_verdicts(
    results: str | os.PathLike[str],
    table: str | os.PathLike[str],
    *,
    reader: str | None = None,
    independent: bool = False,
    key: str | os.PathLike[str] | None = None,
    write_tables: bool = True,
    progress: Callable[..., None] | None = None,
) -> TakenVerdicts:
    """Add a table's verdicts, grades and comments to a results folder, as readings with a name.

    Each row is taken whole or refused. One with a `revision` is refused if its knee has changed since, and one that the
    folder already holds changes nothing.

    Args:
        results: The results folder or the study.
        table: A CSV or .xlsx with `image`, and `side` or `knee`. It may have `verdict` and any finding's
            `NAME_verdict` (`accept` or `reject`), `rejection`, any `NAME_grade`, `comment`, `reader` and `revision`.
        reader: Who gave the rows whose `reader` cell is empty.
        independent: Whether the rows were given without sight of anybody else's. A reading pack's always are.
        key: The key of a study or an anonymous folder, if it does not lie beside it.
        write_tables: Whether to bring the tables and the report up to date.
        progress: Called with how many knees are done, and how many there are.
    """
    with ResultsFolder(results, key=Path(key) if key else None) as folder:
        columns = _Columns.of(folder_quantities(folder))
        rows, knees = columns.read(Path(table), reader, folder.notices), _Knees(folder)
        entries: dict[tuple[int, int], list[_Entry]] = defaultdict(list)
        refused = []
        for row in rows:
            try:
                entry = columns.entry(row, reader or "", independent=independent)
                if entry.verdicts or entry.grades or entry.comment:
                    is_blinded = row["image"].lower() in knees.blinded
                    entries[knees.named_by(row).key].append(replace(entry, independent=entry.independent or is_blinded))
            except InputError as error:
                refused.append(Refusal(row.line, str(error)))
        taking = _Taking(folder, refused)
        for done, (knee, own) in enumerate(entries.items(), 1):
            taking.take(knee, own)
            if progress:
                progress(done, len(entries))
        if write_tables and not is_published(folder):
            publish(folder)
        return TakenVerdicts(taking.taken, taking.already, tuple(sorted(refused)), tuple(folder.notices))


@dataclass(frozen=True)
class _Columns:
    """The finding of each column that a folder's table of verdicts may have."""

    verdicts: dict[str, str]
    grades: dict[str, str]

    @classmethod
    def of(cls, quantities: Sequence[Quantity]) -> _Columns:
        verdicts = {f"{each.finding}_verdict": each.finding for each in quantities if each.finding != LANDMARKS}
        scales = {grade_column(each.finding): each.finding for each in quantities if each.kind == "grade"}
        return cls({"verdict": LANDMARKS, **verdicts}, scales)

    def read(self, path: Path, reader: str | None, notices: list[str]) -> list[tables.Record]:
        """The rows. A table that is wrong as a whole is refused before anything is taken from it."""
        answers = [*self.verdicts, *self.grades, "comment"]
        table = tables.read_table(path, ["image"], [*_ABOUT, *answers])
        if {"status", "usable", "reasons"} <= set(map(tables.column_key, table.columns)):
            raise InputError(
                f"{path} looks like knees.csv, whose grades would pass as a reader's. Keep only `image` and "
                "`side`, and what the reader has entered."
            )
        if set(answers).isdisjoint(table.columns):
            raise InputError(f"{path} has nothing to take in. It needs one of the columns {', '.join(answers)}.")
        rows = list(table)
        if not (reader and reader.strip()) and not any(row.text("reader") for row in rows):
            raise InputError(f"Say whose verdicts these are, with --reader NAME or a column `reader` in {path}.")
        if others := [name for name in table.columns if name not in ("image", *_ABOUT, *answers)]:
            notices.append(f"Columns that were not read: {', '.join(others)}. A reader's are {', '.join(answers)}.")
        return rows

    def entry(self, row: tables.Record, reader: str, *, independent: bool) -> _Entry:
        """What a row says."""
        verdicts = {}
        for column, name in self.verdicts.items():
            if not is_missing(text := row.text(column)):
                if category_key(text) not in _VERDICTS:
                    raise row.error(f"{column} {text[:40]!r} is neither accept nor reject")
                verdicts[name] = _VERDICTS[category_key(text)]
        given = {name: value for column, name in self.grades.items() if (value := row.integer(column)) is not None}
        named, comment = ("" if is_missing(text) else text for text in (row.text("reader"), row.text("comment")))
        return _Entry(
            row, named or reader.strip(), independent or bool(row.flag("independent")), verdicts, given, comment
        )


class _Knees:
    """Finds the knee that a row means."""

    def __init__(self, folder: ResultsFolder) -> None:
        self._folder, self._listings = folder, [each for each in folder.store.listings() if each.current]
        self._items: dict[int, list[Item]] = defaultdict(list)
        for item in folder.store.items():
            self._items[item.key[0]].append(item)
        self._as_written = {folder.images.text(each): each.id for each in self._listings}
        self.blinded = {
            blinded_code(each.id, each.picture, item.key[1]): item
            for each in self._listings
            for item in self._items[each.id]
        }

    def named_by(self, row: tables.Record) -> Item:
        """The knee, or an error that says why there is not exactly one."""
        if item := self.blinded.get(row["image"].lower()):
            return item
        side, number, every = row.side(), row.integer("knee"), self._items[self._film(row)]
        found = [each for each in every if side in (None, each.side) and number in (None, each.number)]
        if len(found) == 1:
            return found[0]
        has = ", ".join(f"knee {each.number} ({each.side or 'no side'})" for each in every) or "no knee"
        advice = "Give the `side` or the `knee` that is meant" if found else "None is the one that the row names"
        raise row.error(f"{row['image']} has {has}. {advice}")

    def _film(self, row: tables.Record) -> int:
        if (text := row["image"]) in self._as_written:
            return self._as_written[text]
        paths = (row.path(), resolve_path(text, self._folder.path))
        films = {id_ for path in paths for id_ in self._as_typed.get(_folded(os.path.realpath(path)), ())}
        if len(films := films or self._as_typed.get(_folded(text), set())) == 1:
            return next(iter(films))
        problem = "could be any of several images" if films else "is no image of this folder"
        raise row.error(f"{text[:200]!r} {problem}. Write it as knees.csv does")

    @cached_property
    def _as_typed(self) -> dict[str, set[int]]:
        """The images by their real paths, by each end of their paths, and by their names without a suffix."""
        films = defaultdict(set)
        for listing in self._listings:
            path = self._folder.images.locate(listing)
            written = PurePosixPath(_folded(self._folder.images.text(listing)))
            ends = ("/".join(written.parts[start:]) for start in range(len(written.parts)))
            for text in (*ends, written.stem, *([_folded(os.path.realpath(path))] if path else [])):
                films[text].add(listing.id)
        return films


def _folded(path: str) -> str:
    return path.replace("\\", "/").casefold()


class _Taking:
    """Adds entries to a folder, and counts what became of them."""

    def __init__(self, folder: ResultsFolder, refused: list[Refusal]) -> None:
        self._folder, self._refused, self.taken, self.already = folder, refused, 0, 0

    def take(self, key: tuple[int, int], entries: Sequence[_Entry]) -> None:
        """Take in all entries on one knee, each judged against the knee as it was before any of them."""

        def changed(record: Record) -> Record:
            limb = before = record.limb(key[1])
            for entry in entries:
                try:
                    if rival := next(filter(entry.contradicts, entries), None):
                        raise InputError(
                            f"line {rival.row.line} says otherwise of the same knee. Keep one or, if they are two "
                            "readers', take them in as independent"
                        )
                    read = self._read(limb, entry)
                    if read is not limb:
                        _check(entry, before, record.picture)
                except InputError as error:
                    self._refuse([entry], error)
                else:
                    self.taken, self.already = self.taken + (read is not limb), self.already + (read is limb)
                    limb = read
            return record.with_limb(limb)

        try:
            self._folder.change(key[0], changed)
        except InputError as error:
            self._refuse(entries, error)

    def _refuse(self, entries: Iterable[_Entry], error: InputError) -> None:
        self._refused.extend(Refusal(each.row.line, str(each.row.error(str(error)))) for each in entries)

    def _read(self, limb: Limb, entry: _Entry) -> Limb:
        if not entry.reader:
            raise InputError("reader is empty. Fill it in, or give --reader")
        if entry.comment and self._folder.images.anonymous:
            # As it will be stored, so that it is known again.
            entry = replace(entry, comment=self._folder.identifiers.redact(entry.comment))
        if entry.independent:
            return independent.read(limb, entry.reader, lambda view: _with_entry(view, entry))
        return _with_entry(limb, entry)


def _with_entry(limb: Limb, entry: _Entry) -> Limb:
    """The limb with those of an entry's readings that it lacks. If that is none, the very same limb."""
    who = entry.reader
    own = [each for each in limb.readings if reader_key(each.who) == reader_key(who) and not each.independent]
    last = {each.judgement.finding: each.judgement.verdict for each in own if each.judgement}
    for name, value in entry.grades.items():
        is_rejected = limb.decisions.on(name).verdict == "rejected" and name not in entry.verdicts
        limb = editing.judge(limb, "", who, finding=name) if is_rejected else limb
        limb = editing.edit(limb, grades.with_grade(limb.knee, value, name), who)
    for name, verdict in entry.verdicts.items():
        standing, is_grade = limb.decisions.on(name).verdict, limb.knee.finding(name).is_grade
        if is_grade and entry.independent and name not in limb.knee.given_grades:
            raise InputError(f"an independent reader gives a grade of their own, in {grade_column(name)}")
        if is_grade and verdict == "accepted" and not standing and name in limb.knee.given_grades:
            continue
        if not standing == last.get(name) == verdict:
            reason = entry.row.text("rejection") if (name, verdict) == (LANDMARKS, "rejected") else ""
            limb = editing.judge(limb, verdict, who, finding=name, reason=None if is_missing(reason) else reason)
    is_new = entry.comment and all(each.comment != entry.comment for each in own)
    return editing.remark(limb, entry.comment, who) if is_new else limb


def _check(entry: _Entry, limb: Limb, picture: str) -> None:
    """Refuse an entry that would judge what its reader did not see, or undo what was done since."""
    if is_missing(seen := entry.row.text("revision").lower()):
        return
    view = limb.seen_by(entry.reader) if entry.independent else limb
    if seen.partition("-")[0] != drawing_revision(picture, view.knee):
        raise InputError(_CHANGED)
    if entry.independent:
        # A pack's revision stays the same when its reader corrects their table, so an earlier table is told by this.
        if any(_was_replaced(view, entry)):
            raise InputError("this reader said so before, and otherwise since. To go back, empty the revision")
    elif seen != revision(picture, limb, findings := findings_of(limb)):
        agrees = [limb.decisions.on(name).verdict == verdict for name, verdict in entry.verdicts.items()]
        agrees += [
            name in findings and findings[name].values.get(grade_column(name)) == n for name, n in entry.grades.items()
        ]
        if not all(agrees) or limb.readers:
            raise InputError(_CHANGED)


def _was_replaced(view: Limb, entry: _Entry) -> Iterable[bool]:
    """For each of an entry's answers, whether its independent reader once gave it and has since given another."""
    for name, verdict in entry.verdicts.items():
        given = [each.judgement.verdict for each in view.readings if each.judgement and each.judgement.finding == name]
        yield verdict in given and given[-1] != verdict
    for name, value in entry.grades.items():
        values = [
            each.knee.reader_grades[name].value
            for each in view.readings
            if each.knee and name in each.knee.given_grades
        ]
        yield value in values and values[-1] != value
