"""The study that a results folder holds, and how its visits follow from the films' results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from ..examinations import examination_named
from ..examinations.knee import KneeExamination
from ..study.change import FilmChanges
from ..study.entries import Entry, Study
from ..study.rows import Row, examinations_of
from ..study.timeline import Place, own_columns, place_films, promises_knee
from .folder import ResultsFolder
from .store import Item, Store

_SETTING = "study_entries"
_OVERVIEW = "Files in the study:"


def read_study(store: Store) -> Study | None:
    """The folder's study, if it holds one."""
    plain = store.setting(_SETTING)
    return plain and msgspec.convert(plain, Study)


def write_study(store: Store, study: Study) -> None:
    """Replace the folder's study. The tables are then behind."""
    store.set(_SETTING, msgspec.to_builtins(study))
    store.set("study", True)
    store.set("published", None)


def place_study(store: Store, study: Study) -> tuple[dict[str, Place], dict[str, str]]:
    """Each file's place, and for each film whose decoded picture its subject has had before, that earlier film's code.

    The images' listings get their `subject`, `visit` and `days`, as if from a manifest.
    """
    with store.transaction():
        listings = {listing.name: listing for listing in store.listings()}
        films = [entry for entry in study.entries if entry.code in listings]
        knees: dict[str, list[Item]] = defaultdict(list)
        for item in store.items():
            knees[item.name].append(item)
        first: dict[tuple[str, str], str] = {}
        copies = {}
        for film in sorted(films, key=lambda film: (film.day is None, film.day, film.code)):
            if listings[film.code].origin:
                copies[film.code] = first.setdefault((film.subject, listings[film.code].picture), film.code)
        copies = {code: original for code, original in copies.items() if code != original}
        distinct = replace(study, entries=[entry for entry in study.entries if entry.code not in copies])
        places = place_films(
            distinct, {film.code for film in films if any(_counts(film, knee) for knee in knees[film.code])}
        )
        changed = []
        for film in films:
            manifest = _manifest(study, film, places.get(film.code, Place()), knees[film.code])
            if manifest != listings[film.code].manifest:
                changed.append(replace(listings[film.code], manifest=manifest))
        store.put_listings(changed)
    return places, copies


def publish_study(
    folder: ResultsFolder, study: Study, places: Mapping[str, Place], copies: dict[str, str], rows: Sequence[Row]
) -> tuple[list[FilmChanges], dict[str, Any]]:
    """Write the study's tables. Returns the changes of the chosen films, and what the report shows of the study."""
    from ..report.study_section import overview, study_context
    from ..report.study_tables import write_study_tables
    from ..study import outcomes
    from ..study.selection import select

    examination = next(iter(examinations_of(rows)), examination_named(KneeExamination.name))
    selection = select(study, places, rows, copies)
    flows, results = outcomes.flows(selection), outcomes.results(selection, examination)
    write_study_tables(folder.outputs, selection, flows, results)
    folder.notices[:] = [notice for notice in folder.notices if not notice.startswith(_OVERVIEW)]
    folder.notices.append(f"{_OVERVIEW} {overview(selection, flows)}")
    return selection.changes, study_context(selection, examination, flows, results)


def _counts(film: Entry, knee: Item) -> bool:
    """`selection.shows_knee`, as far as a list of knees can tell."""
    if knee.verdict == "rejected":
        return promises_knee(film) or (knee.has_findings and not film.view.is_other)
    return knee.status == "ok" or knee.verdict == "accepted" or not film.view.is_other


def _manifest(study: Study, film: Entry, place: Place, knees: list[Item]) -> dict[str, Mapping[str, str]]:
    ours = {"subject": film.subject, "visit": place.name, "days": "" if place.days is None else str(place.days)}
    # A row for each side says that two knees are expected, so only those that are promised or seen get one.
    sides = [side for side in film.columns if side in film.sides or any(knee.side == side for knee in knees)]
    return {side: ours | own_columns(study, film.columns.get(side, {}), place) for side in ("", *sides)}
