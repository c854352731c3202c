"""The day on which each film was taken, from header dates that an anonymiser, an import or a clock may have changed.

A header has up to four dates. They are held against each other, and against those of the patient's other films. Where
they disagree and nothing tells which is true, the film gets no date, since a wrong one can reverse a change.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import combinations

from ..files.headers import ACQUISITION_DATE, CONTENT_DATE, SERIES_DATE, STUDY_DATE
from .dates import FILLER_DATES, is_far
from .schedule import SAME_VISIT_DAYS

DISAGREE = "Its header's dates disagree, and nothing tells which is true."
FILLER = "Its header has only a filler for a date."

# Two patients may well have been filmed on one day.
_STAMPED_IN = 3
# Spreadsheets count their days from 1900 or from 1904.
_BETWEEN_EPOCHS_DAYS = 1462
# An anonymiser may shift one of each pair and miss the other.
_PAIRS_OF_TAGS = ((ACQUISITION_DATE, STUDY_DATE), (STUDY_DATE, SERIES_DATE))


@dataclass(eq=False)
class DatedFilm:
    """One file. `dates` are its header's, by tag, and `stated` is a manifest's. `settle_dates` fills in the rest.

    `examination` is the StudyInstanceUID, if that can be trusted. `problem` says why the dates could not be used.
    """

    subject: str
    dates: dict[str, date]
    examination: str = ""
    stated: date | None = None
    born: date | None = None
    taken: date | None = field(default=None, init=False)
    problem: str = field(default="", init=False)


def is_one_visit(days: Collection[date]) -> bool:
    """Whether these days lie close enough together to be one visit's."""
    return not days or (max(days) - min(days)).days <= SAME_VISIT_DAYS


def settle_dates(films: Sequence[DatedFilm]) -> None:
    """Give each film its date: a manifest's, else its header's, else that of another file of its examination."""
    subjects, disputed = defaultdict(list), defaultdict(set)
    for film in films:
        subjects[film.subject].append(film)
        for day in () if is_one_visit(film.dates.values()) else film.dates.values():
            disputed[day].add((film.subject, frozenset(film.dates.values())))
    # A date that contradicts the others in several patients' headers was written into all of them.
    stamped = {day for day, uses in disputed.items() if min(map(len, map(set, zip(*uses, strict=True)))) >= _STAMPED_IN}
    for own in subjects.values():
        _settle_subject(own, stamped)


def _settle_subject(films: Sequence[DatedFilm], stamped: Collection[date]) -> None:
    today, shifted = date.today(), any(_keep_their_distance(films, tags) for tags in _PAIRS_OF_TAGS)
    # A shifted date may fall on any day.
    for film in () if shifted else films:
        _drop(film, lambda day, born=film.born: day in FILLER_DATES or bool(born and day <= born))
        _drop(film, lambda day: (day.month, day.day) in ((1, 1), (12, 31)) or day.day == day.month == day.year % 100)
    if any(not is_one_visit(film.dates.values()) for film in films):
        _drop_stuck_tags(films)
    if not any(_follow_one_tag(films, tags) for tags in _PAIRS_OF_TAGS):
        sure = [day for film in films if is_one_visit(film.dates.values()) for day in film.dates.values()]
        for film in films:
            _drop(film, lambda day: day in stamped or day > today)
            _drop(film, lambda day: is_far(day, sure))
            # ContentDate is often that of an export, so it may break a tie but not make one.
            for voters in (film.dates, {tag: day for tag, day in film.dates.items() if tag != CONTENT_DATE}):
                _drop(film, partial(_is_outvoted, days=list(voters.values())))
            if is_one_visit(film.dates.values()):
                film.taken = next(iter(film.dates.values()), None)
            else:
                film.problem = DISAGREE
    # Some anonymisers move each patient's baseline to such a date, and then the other visits follow it.
    real = [day for film in films if (day := film.stated or film.taken) and day not in FILLER_DATES]
    filled = [film for film in films if film.taken in FILLER_DATES]
    several = len({film.examination or id(film) for film in filled}) > 1
    for film in filled:
        if film.taken and (is_far(film.taken, real) or (several and not real)):
            film.taken, film.problem = None, FILLER
    by_examination = {film.examination: film.taken for film in films if film.taken and film.examination}
    for film in films:
        stated = None if _is_garbled(film.stated, film.taken) else film.stated
        film.taken = stated or film.taken or by_examination.get(film.examination)
        film.problem = "" if film.taken else film.problem


def _drop(film: DatedFilm, is_doubtful: Callable[..., bool]) -> None:
    """Of dates that disagree, forget the doubtful ones, unless all are."""
    if not is_one_visit(film.dates.values()):
        film.dates = {tag: day for tag, day in film.dates.items() if not is_doubtful(day)} or film.dates


def _drop_stuck_tags(films: Sequence[DatedFilm]) -> None:
    """Forget a date that is the same in two examinations which another tag puts at different visits."""
    stuck: set[date] = set()
    for one, other in combinations(films, 2):
        if one.examination and one.examination == other.examination:
            continue
        pairs = [
            (one.dates[tag], other.dates[tag])
            for tag in (ACQUISITION_DATE, STUDY_DATE, SERIES_DATE)
            if tag in one.dates and tag in other.dates
        ]
        if not all(map(is_one_visit, pairs)):
            stuck.update(first for first, second in pairs if first == second)
    for film in films:
        _drop(film, stuck.__contains__)


def _keep_their_distance(films: Sequence[DatedFilm], tags: tuple[str, str]) -> bool:
    """Whether two tags lie exactly the same long time apart at several visits, as no filler would leave them."""
    pairs = [(film.dates[tags[0]], film.dates[tags[1]]) for film in films if film.dates.keys() >= set(tags)]
    is_constant = len({first - second for first, second in pairs}) == 1
    return is_constant and not is_one_visit(pairs[0]) and not is_one_visit([first for first, _ in pairs])


def _follow_one_tag(films: Sequence[DatedFilm], tags: tuple[str, str]) -> bool:
    """Date all films by one of two tags, if every header that has both has them the same long time apart.

    An anonymiser has then shifted one tag and missed the other, and either gives the true intervals.
    """
    dated = [film.dates for film in films if film.dates]
    shifts = [(dates[tags[0]] - dates[tags[1]]).days for dates in dated if dates.keys() >= set(tags)]
    common = [tag for tag in tags if all(tag in dates for dates in dated)]
    if not (shifts and common) or abs(shifts[0]) <= SAME_VISIT_DAYS or max(shifts) - min(shifts) > SAME_VISIT_DAYS:
        return False
    # One header is too little to show a shift, if most of its own dates contradict that tag.
    if len(shifts) == 1 and any(len(own) > 2 and _is_outvoted(own[common[0]], [*own.values()]) for own in dated):
        return False
    for film in films:
        film.taken = film.dates.get(common[0])
    return True


def _is_garbled(stated: date | None, taken: date | None) -> bool:
    """Whether a manifest's date is the header's after a spreadsheet swapped day and month, or changed its epoch."""
    if not (stated and taken):
        return False
    is_swapped = (stated.year, stated.day, stated.month) == (taken.year, taken.month, taken.day)
    return is_swapped or abs(stated - taken).days == _BETWEEN_EPOCHS_DAYS


def _is_outvoted(day: date, days: Sequence[date]) -> bool:
    return 2 * sum(is_one_visit((day, other)) for other in days) <= len(days)


def unsound_examinations(headers: Iterable[tuple[str, str, Mapping[str, date]]]) -> set[str]:
    """Of (StudyInstanceUID, patient's id, dates), the UIDs that were given to several patients or visits."""
    ids, days = defaultdict(set), defaultdict(set)
    for uid, patient, dates in headers:
        ids[uid].update([patient] if patient else [])
        days[uid].update([day] if (day := dates.get(STUDY_DATE) or dates.get(ACQUISITION_DATE)) else [])
    return {uid for uid in ids if len(ids[uid]) > 1 or not is_one_visit(days[uid] - FILLER_DATES)}
