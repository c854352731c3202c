"""The study that a results folder holds, and how its visits follow from the films' results."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import Any

import msgspec

from ..core.radiograph import same_picture, sampled_digest
from ..examinations import examination_named
from ..examinations.knee import KneeExamination
from ..record.record import Record
from ..study.change import FilmChanges
from ..study.entries import Entry, Study
from ..study.rows import Row, examinations_of
from ..study.timeline import Place, by_subject, own_columns, place_films, promises_knee
from .folder import ResultsFolder
from .pictures import is_recompressed
from .store import Item, Listing, Store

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


def mark_copies(folder: ResultsFolder, study: Study) -> None:
    """Let each of a subject's pictures count once, however its files are compressed.

    The original is the film with most readings, then the earliest.
    """
    listings = {listing.name: listing for listing in folder.store.listings()}
    originals = dict.fromkeys(listings, "")
    for entries in by_subject(study.entries).values():
        films = [(entry, listings[entry.code]) for entry in entries if entry.code in listings]
        originals |= _originals(folder.store, [(entry, listing) for entry, listing in films if listing.origin])
    for code, original in originals.items():
        if original != listings[code].copy_of:
            folder.mark_copy(listings[code], original)


def _originals(store: Store, films: Sequence[tuple[Entry, Listing]]) -> dict[str, str]:
    """For each of one subject's films that is a copy, the code of its original."""
    record = cache(lambda film_id: store.record(film_id) or Record())

    def rank(film: tuple[Entry, Listing]) -> tuple[object, ...]:
        entry, listing = film
        readings = sum(len(limb.readings) for limb in record(listing.id).limbs)
        return -readings, entry.day is None, entry.day, listing.lossy, entry.code

    alike = defaultdict(list)
    for entry, listing in films:
        alike[sampled_digest(listing.picture)].append((entry, listing))
        alike[f"{entry.day} {entry.for_processing}"].append((entry, listing))
    pairs = [
        sorted([(entry, one), (its, other)], key=rank)
        for group in alike.values()
        for (entry, one), (its, other) in combinations(group, 2)
        if same_picture(one.picture, other.picture)
        or ((one.lossy or other.lossy) and entry.day == its.day and is_recompressed(record(one.id), record(other.id)))
    ]
    originals: dict[str, str] = {}
    for (first, _), (copy, _) in sorted(pairs, key=lambda pair: rank(pair[0])):
        originals.setdefault(copy.code, originals.get(first.code, first.code))
    return originals


def place_study(store: Store, study: Study) -> tuple[dict[str, Place], dict[str, str]]:
    """Each file's place, and for each film that `mark_copies` took for a copy, the code of its original.

    The images' listings get their `subject`, `visit` and `days`, as if from a manifest.
    """
    with store.transaction():
        listings = {listing.name: listing for listing in store.listings()}
        films = [entry for entry in study.entries if entry.code in listings]
        knees: dict[str, list[Item]] = defaultdict(list)
        for item in store.items():
            knees[item.name].append(item)
        copies = {film.code: listings[film.code].copy_of for film in films if listings[film.code].copy_of}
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
    folder: ResultsFolder,
    study: Study,
    places: Mapping[str, Place],
    copies: dict[str, str],
    rows: Sequence[Row],
    needed: tuple[str, ...],
) -> tuple[list[FilmChanges], dict[str, Any]]:
    """Write the study's tables. Returns the changes of the chosen films, and the report's part on `needed`."""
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
    return selection.changes, study_context(selection, examination, flows, results, needed)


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
