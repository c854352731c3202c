"""Formats 1 and 2 let more of a manifest's columns into a shareable folder than are safe.

A run judges them again from the key. A folder that is only reviewed may have no key at hand, and is judged here by what
it holds itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..study.entries import Study
from ..study.sharing import SharedColumns, plain_visits, share_columns
from ..study.visits import DAYS_SUFFIX, time_columns
from .anonymous import subject_in
from .folder import ResultsFolder
from .migration import UNCHECKED_COLUMNS
from .study import read_study, write_study


def judge_released_columns(folder: ResultsFolder) -> None:
    """Take out the columns and visit labels that may identify someone, unless that has been done."""
    store = folder.store
    if not store.setting(UNCHECKED_COLUMNS):
        return
    with store.transaction():
        if study := read_study(store):
            write_study(store, _judged_study(folder, study))
        listings = store.listings()
        subjects = [subject_in(each.manifest) for each in listings]
        rows = [
            (code, {name: text for name, text in row.items() if name != heading})
            for each, (heading, code) in zip(listings, subjects, strict=True)
            for row in each.manifest.values()
        ]
        # A study's listings get their columns from its entries again.
        cells = iter([{} for _ in rows] if study else _shared(folder, rows).rows)
        store.put_listings(
            replace(each, manifest={side: ({heading: code} if heading else {}) | next(cells) for side in each.manifest})
            for each, (heading, code) in zip(listings, subjects, strict=True)
        )
        store.set(UNCHECKED_COLUMNS, False)
    store.erase_deleted()


def _judged_study(folder: ResultsFolder, study: Study) -> Study:
    rows = [(entry.subject, row) for entry in study.entries for row in entry.columns.values()]
    cells = iter(_shared(folder, rows, filter(None, [study.group_by])).rows)
    visits = plain_visits([(each.subject, each.visit, each.label, each.day is not None) for each in study.entries])
    entries = [
        replace(entry, visit=visit, label=label, columns={side: next(cells) for side in entry.columns})
        for entry, (visit, label) in zip(study.entries, visits, strict=True)
    ]
    left = {name for entry in entries for row in entry.columns.values() for name in row}
    return replace(study, entries=entries, day_columns=tuple(name for name in study.day_columns if name in left))


def _shared(
    folder: ResultsFolder, rows: Sequence[tuple[str, Mapping[str, str]]], carry: Iterable[str] = ()
) -> SharedColumns:
    """`rows` are (subject, cells). A film's own date is in days already."""
    days = {name for _, row in rows for name in row if name.endswith(DAYS_SUFFIX) and time_columns([name])[0]}
    subjects, cells = [subject for subject, _ in rows], [row for _, row in rows]
    shared = share_columns(cells, subjects, {}, identifiers=folder.key.identifiers(), carry=[*carry, *days])
    folder.notices.extend(shared.notices)
    return shared
