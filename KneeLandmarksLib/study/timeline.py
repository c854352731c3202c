"""Each film's place in its subject's follow-up. It depends on the pixels too, since the first knee film is day 0."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..core.radiograph import SIDES, Side
from .dates import DAYS_A_YEAR
from .entries import Entry, Study, Use
from .schedule import Schedule, group_days
from .views import Kind
from .visits import Visit, unclear_pair

# A time above this many years is a calendar year, and does not count from the baseline.
_LONGEST_YEARS = 100


@dataclass(frozen=True)
class Place:
    """`visit` orders a subject's visits, from 0 at baseline, and `name` is what tables call it; it may have none.

    `days` count from the baseline, which is at `first_day` of the entries' own days.
    """

    visit: float | None = None
    name: str = ""
    days: int | None = None
    first_day: int | None = None


def promises_knee(entry: Entry) -> bool:
    """Whether the header or a manifest calls this a knee film, and does not say that it is taken from another side."""
    return entry.kind in (Kind.KNEE, Kind.PICTURE) and not entry.view.is_other


def promised_knees(study: Study) -> dict[str, tuple[Side, ...]]:
    """The sides of each film that is said to be a frontal view of a knee, by its code; both if it names none."""
    return {each.code: each.sides or SIDES for each in study.entries if promises_knee(each) and each.view.is_frontal}


def by_subject(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    """The entries of each subject, in order."""
    subjects = defaultdict(list)
    for entry in sorted((entry for entry in entries if entry.subject), key=lambda entry: (entry.subject, entry.code)):
        subjects[entry.subject].append(entry)
    return subjects


def place_films(study: Study, with_knee: Collection[str]) -> dict[str, Place]:
    """The place of each file that has a subject, by its code. `with_knee` are the codes whose pixels show a knee."""
    places = {}
    for entries in by_subject(study.entries).values():
        films = [
            entry
            for entry in entries
            if entry.code in with_knee or (promises_knee(entry) and entry.unused in (None, Use.ERROR))
        ]
        first_day = min((film.day for film in films if film.day is not None), default=None)
        dated = {each.code: each.day - first_day for each in entries if each.day is not None and first_day is not None}
        stated = _stated_days(films, study.schedule)
        # A date tells the days best, and a manifest the visit.
        days = stated | dated
        visits = _planned(films, dated | stated, study.schedule) if study.schedule.months else _grouped(films, days)
        for entry in entries:
            visit, name = visits.get(entry.code, (None, ""))
            places[entry.code] = Place(visit, name, days.get(entry.code), first_day)
    return places


def own_columns(study: Study, cells: Mapping[str, str], place: Place) -> dict[str, str]:
    """A manifest's columns, with those that were dates counted from the baseline."""
    shift = place.first_day or 0
    return {
        name: str(int(text) - shift) if text and name in study.day_columns else text for name, text in cells.items()
    }


def _stated_days(films: Sequence[Entry], schedule: Schedule) -> dict[str, int]:
    """Days from baseline by a manifest's visits, if they are times. Bare numbers are if all are planned months."""
    visits = {film.code: film.visit for film in films if film.visit}
    numbers = {code: visit.order for code, visit in visits.items() if visit.scale == ""}
    if set(numbers.values()) <= set(schedule.months):
        visits |= {code: Visit(month / 12, "years") for code, month in numbers.items()}
    if unclear_pair(visits.values()):
        return {}
    years = {code: visit.order for code, visit in visits.items() if visit.scale in ("years", None)}
    first = min(years.values(), default=0)
    origin = 0 if 0 <= first < _LONGEST_YEARS else first
    return {code: round((time - origin) * DAYS_A_YEAR) for code, time in years.items()}


def _planned(films: Sequence[Entry], days: Mapping[str, int], schedule: Schedule) -> dict[str, tuple[float, str]]:
    months = {film.code: schedule.visit_at(days[film.code]) for film in films if film.code in days}
    return {code: (month, f"{month:g}") for code, month in months.items() if month is not None}


def _grouped(films: Sequence[Entry], days: Mapping[str, int]) -> dict[str, tuple[float, str]]:
    """A manifest's visits if every dated film has one, else the groups of dates."""
    labelled = {film.code: film.visit for film in films if film.visit}
    dated = {film.code: days[film.code] for film in films if film.code in days}
    if labelled.keys() >= dated.keys() and not unclear_pair(labelled.values()):
        orders = sorted({visit.order for visit in labelled.values()})
        names = {film.visit.order: film.label for film in reversed(films) if film.visit}
        return {code: (orders.index(visit.order), names[visit.order]) for code, visit in labelled.items()}
    numbers = group_days(dated.values())
    return {code: (numbers[day], str(numbers[day])) for code, day in dated.items()}
