"""Each finding's change from a knee's baseline, and the reasons to doubt a pair of films."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from math import hypot, inf, remainder

from ..core.errors import InputError
from ..core.finding import COMPARTMENTS, JOINT_FINDINGS, LANDMARKS, REJECTED
from ..core.quantity import Column, Quantity
from ..core.radiograph import SIDES
from ..files.cells import parse_flag
from ..files.tables import column_key
from .films import Film, best_films, first_ranked
from .pseudonyms import fold
from .rows import Row
from .same_knee import are_two_knees, with_mismatches
from .visits import BASELINE, Visit, read_visits, time_columns, unclear_pair, years_between

# A difference of 2 % in magnification imitates a year's loss in a 5 mm joint.
LARGEST_WIDTH_CHANGE_PERCENT = 2.0
# An uncertainty holds the truth nine times in ten, which for a normal error is this many SDs.
_NINE_IN_TEN = 1.645

EXPLANATIONS = {
    "replaced_joint": "The joint has been replaced, which ends the follow-up.",
    "other_person": "By the shape of its bones, the knee on one film is another person's.",
    "other_side": "By the shape of its bones, the knee on one film is the other side's: that film may be mirrored.",
    "shared_picture": "The picture is also filed under another subject, and no other film shows whose it is.",
    "implausible_change": "The change is larger than almost any knee's; check both films, and accept both knees.",
    "position_differs": "The beam met the plateau at different angles on the two films.",
    "view_differs": "The two films are of different views, such as one standing straight and one flexed.",
    "spacing_source_differs": "The two pixel sizes have different sources; go by the share of femoral width.",
    "femoral_width_differs": (
        f"The femoral width differs by more than {LARGEST_WIDTH_CHANGE_PERCENT:g} %, so magnification or rotation "
        "has changed; go by the share of femoral width."
    ),
    "model_differs": (
        "Different models made the two values, which biases the change. Run `knee-landmarks update` on this folder: "
        "it puts every visit on one model, and keeps readers' edits."
    ),
    "knee_needs_review": "The knee needs review on one of the two films.",
    "finding_needs_review": "The finding needs review, or was rejected, on one of the two films.",
    "replaced_between": "The joint was replaced between the two films, so the change includes the operation's.",
    "late_baseline": "The subject's first visit has no usable film of this knee, so a later one is the baseline.",
    "repeated_visit": "The knee appears more than once at this visit; reject all but one.",
    "repeated_baseline": "The knee appears more than once at baseline; reject all but one.",
    "no_visit": "The film has no date or visit.",
    "not_measured": "The film has no value to compare.",
}


@dataclass(frozen=True, eq=False)
class Change:
    """One finding's change between two films. `numbers` are follow-up minus baseline, so narrowing is negative."""

    finding: str
    baseline: Film
    film: Film
    reasons: tuple[str, ...]
    numbers: dict[str, float]

    @property
    def status(self) -> str:
        """`ended` from a replacement on, else `review` if there is any reason for doubt, else `ok`."""
        return "ended" if "replaced_joint" in self.reasons else "review" if self.reasons else "ok"


# A row of `change.csv`: one film's changes by finding, with that of the landmarks first if it has one.
FilmChanges = dict[str, Change]


def find_changes(rows: Sequence[Row]) -> list[FilmChanges] | None:
    """The changes of each film of each knee after its baseline, by a manifest's visits. None without visits.

    Raises InputError if the visits have no clear order.
    """
    if not any(row.subject and row.measurements for row in rows):
        return None
    shown, times = times_of(rows)
    if times is None:
        return None
    subjects: dict[str, list[Film]] = defaultdict(list)
    for row, time in ((row, time) for row, time in zip(rows, times, strict=True) if row.subject):
        label = ", ".join(filter(None, map(row.columns.get, shown)))
        film = Film(row, time.order if time else inf, label, time, confirmed=_is_confirmed(row))
        subjects[fold(row.subject)].append(film)
    return [changes for films in subjects.values() for changes in _subject_changes(films)]


def times_of(rows: Sequence[Row]) -> tuple[list[str], list[Visit | None] | None]:
    """The manifest's columns that tell the time, the visit's first, and each row's time if any does."""
    names = list(dict.fromkeys(name for row in rows for name in row.columns if name != "subject"))
    times = read_visits([row.columns if row.subject else {} for row in rows], names)
    return [name for name in reversed(time_columns(names)) if name], times


def follow(films: Sequence[Film], finding: str, first_visit: float) -> Iterator[Change]:
    """A finding's change on each later film, from one knee's films in order of time.

    A film's baseline is the first visit to have its chief quantity. Beside a visit's best film, one of a lesser kind
    has a change only if that reaches further back, as a knee film's does beside the first long leg's.
    """
    for visit, there in groupby(films, key=lambda film: film.visit):
        reached = inf
        for equals in best_films(there, finding):
            baselines = _baselines(films, finding, equals[0].chief(finding))
            if not baselines or not (baselines[0] in equals or baselines[0].visit < min(visit, reached)):
                continue
            baseline, reached = baselines[0], baselines[0].visit
            for film in (film for film in equals if film is not baseline):
                numbers: dict[str, float] = {}
                if obstacle := _obstacle(baselines, film, finding):
                    reasons = {obstacle: True}
                else:
                    numbers, reasons = _differences(baseline.row, film.row, finding), _doubts(baseline, film, finding)
                    reasons["late_baseline"] = baseline.visit > first_visit
                    reasons["repeated_visit"] = sum(each.row.found for each in equals) > 1
                if (years := _years(baseline, film)) is not None:
                    numbers["years"] = years
                yield Change(finding, baseline, film, tuple(name for name, holds in reasons.items() if holds), numbers)


def message_of(changes: Mapping[str, Change]) -> str:
    """The reasons of a film's whole joint in words, and the remedy if any finding's two values differ in model."""
    reasons = changes[LANDMARKS].reasons if LANDMARKS in changes else ()
    mixed = [
        name for name, each in changes.items() if "model_differs" in each.reasons and "model_differs" not in reasons
    ]
    remedy = [f"{', '.join(mixed)}: {EXPLANATIONS['model_differs']}"] if mixed else []
    return " ".join([*(EXPLANATIONS[reason] for reason in reasons), *remedy])


def model_notices(changes: Iterable[FilmChanges]) -> list[str]:
    """What a command says at its end if the values of some pairs come from different models."""
    mixed = sum(any("model_differs" in each.reasons for each in of_film.values()) for of_film in changes)
    return [f"Pairs flagged as model_differs: {mixed:,}. {EXPLANATIONS['model_differs']}"] if mixed else []


def finding_names(films: Iterable[Film]) -> list[str]:
    """The findings that some films have. The landmarks come first, and stand for the joint as a whole."""
    return list(dict.fromkeys((LANDMARKS, *(name for film in films for name in film.row.findings))))


def by_film(changes: Iterable[Change]) -> list[FilmChanges]:
    """One knee's changes as the rows of `change.csv`, in order of time."""
    films: dict[Film, FilmChanges] = defaultdict(dict)
    for change in changes:
        films[change.film][change.finding] = change
    return [films[film] for film in sorted(films, key=lambda film: film.visit)]


@cache
def followed_columns(quantities: tuple[Quantity, ...], finding: str) -> list[Column]:
    """The columns of a finding whose change is a result. Two films' pixels may differ in size."""
    own = (each for each in quantities if (each.followed_with or each.finding) == finding)
    changing = (each for each in own if each.over_time == "change")
    columns = [column for each in changing for column in each.value_columns if column.unit != "px"]
    return columns + [column.uncertainty for column in columns if column.quantity.uncertain and column.unit == "mm"]


def _subject_changes(films: list[Film]) -> Iterator[FilmChanges]:
    by_time = {film.time: film for film in films if film.time}
    if pair := unclear_pair(by_time):
        one, other = (by_time[time] for time in pair)
        raise InputError(
            f"Subject {one.row.subject!r} has the visits {one.label!r} and {other.label!r}, which have "
            "no clear order. Name every visit in one way, or give every film a date."
        )
    # A film from before the visit that is called the baseline, such as one for screening, is no part of the follow-up.
    start = BASELINE.order if BASELINE in by_time else -inf
    films = with_mismatches(sorted((film for film in films if film.visit >= start), key=lambda film: film.visit))
    # A film that failed, or shows the other knee, still tells when the subject's first visit was.
    first_visit = films[0].visit
    for side in (*SIDES, None):
        own = [film for film in films if film.row.side == side and (film.row.found or film.row.status == "missing")]
        end = min((film.visit for film in own if film.replaced), default=inf)
        own = [replace(film, after_replacement=True) if end <= film.visit < inf else film for film in own]
        # A rejection does not undo a replacement.
        of_joint = [film for film in own if film.row.replaced or film.row.state != "rejected"]
        of_joint = [film for film in of_joint if not _gives_way(film, of_joint)]
        yield from by_film(
            change
            for name in finding_names(own)
            for change in follow(of_joint if name in JOINT_FINDINGS else own, name, first_visit)
        )


def _gives_way(film: Film, films: Sequence[Film]) -> bool:
    """Whether a long-leg film does not stand for the joint, since its visit has a film of the knee as well."""
    others = (each for each in films if each.visit == film.visit and each.measured and not each.is_long_leg)
    return (
        film.is_long_leg
        and not film.row.replaced
        and any(each.row.partly_usable or not film.row.usable for each in others)
    )


def _is_confirmed(row: Row) -> bool:
    with suppress(ValueError):
        return any(column_key(name) == "confirmed" and parse_flag(text) for name, text in row.columns.items())
    return False


def _baselines(films: Sequence[Film], finding: str, chief: Quantity | None) -> list[Film]:
    """The best film of the first visit that has a finding's chief quantity, or several if they are equally good."""
    if finding in JOINT_FINDINGS:
        able = (film for film in films if film.measured or film.replaced)
    else:
        able = (film for film in films if chief in film.given(finding))
    first = next((list(there) for _, there in groupby(able, key=lambda film: film.visit)), [])
    ranks = {each: (bool(each.mismatch), each.chief(finding) != chief, *each.rank(finding)) for each in first}
    # Between two films of the joint at baseline, only a reader decides.
    return first if finding in JOINT_FINDINGS else first_ranked(ranks)


def _obstacle(baselines: Sequence[Film], film: Film, finding: str) -> str:
    """The reason why a film cannot be compared with its baseline at all, if there is one."""
    if film.replaced and finding in JOINT_FINDINGS:
        return "replaced_joint"
    if film.time is None:
        return "no_visit"
    if finding in JOINT_FINDINGS and not film.measured:
        return film.mismatch or "not_measured"
    return "repeated_baseline" if len(baselines) > 1 else ""


def _doubts(first: Film, second: Film, finding: str) -> dict[str, bool]:
    """Whether each reason to doubt a pair holds."""
    films, baseline, later = (first, second), first.row, second.row
    # Two usable knee films have judged each other. Any other pair may disagree without either film being blamed.
    firm = all(film.row.partly_usable and not film.is_long_leg for film in films)
    settled = firm or any(film.confirmed for film in films)
    doubts = {film.mismatch: True for film in films if film.mismatch}
    doubts = doubts or {"other_person": not settled and are_two_knees(baseline, later)}
    if finding in JOINT_FINDINGS:
        # The joint's gaps and lines change with the positioning, and its millimetres with the magnification.
        scales = map(abs, _scale_changes(baseline, later).values())
        doubts |= {
            "implausible_change": not _is_plausible(first, second, finding),
            "view_differs": first.view.differs_from(second.view) or first.is_long_leg != second.is_long_leg,
            "position_differs": _repositioning(baseline, later) > 1,
            "spacing_source_differs": _sources_differ(baseline, later),
            "femoral_width_differs": max(scales, default=0) > LARGEST_WIDTH_CHANGE_PERCENT,
        }
    else:
        doubts["replaced_between"] = baseline.replaced != later.replaced
        doubts["view_differs"] = first.view.differs_from(second.view) and not all(each.is_long_leg for each in films)
    doubts["model_differs"] = baseline.differs_in_model(later, finding)
    in_doubt = any(film.misses_implant or not film.row.trusts(finding) for film in films)
    return doubts | {"knee_needs_review" if finding == LANDMARKS else "finding_needs_review": in_doubt}


def _differences(baseline: Row, later: Row, finding: str) -> dict[str, float]:
    old, new = baseline.measurements, later.measurements
    numbers = _scale_changes(baseline, later) if finding in JOINT_FINDINGS else {}
    doubts = (each.doubts for row in (baseline, later) for name, each in row.findings.items() if name in COMPARTMENTS)
    if finding == LANDMARKS and (REJECTED,) in doubts:
        return numbers  # What spans the joint, as its convergence does, needs both margins.
    # A leg's angles hold whatever the pixel sizes, so its lengths go and the pair stays.
    without_mm = finding not in JOINT_FINDINGS and _sources_differ(baseline, later)
    # A value that an earlier release defined differently cannot be compared with today's.
    outdated = [set(row.findings[finding].outdated if finding in row.findings else ()) for row in (baseline, later)]
    for column in followed_columns(later.quantities, finding):
        if column.quantity.name in outdated[0] ^ outdated[1]:
            continue
        if (name := column.name) not in old or name not in new or (without_mm and column.unit == "mm"):
            continue
        change = new[name] - old[name]
        if column.is_uncertainty:
            # What unchanged knees show between visits includes repositioning, which no single film can tell.
            sd_mm = (later.examination.change_sd_mm(column.quantity.name) or 0) * _repositioning(baseline, later)
            change = max(hypot(new[name], old[name]), _NINE_IN_TEN * sd_mm)
        # From 179 to -179 degrees is a turn of 2.
        numbers[column.named("change")] = remainder(change, 360) if column.unit == "deg" else change
    return numbers


def _scale_changes(baseline: Row, later: Row) -> dict[str, float]:
    """The change in percent of each length that should not change, and so tells the magnification."""
    old, new = baseline.measurements, later.measurements
    scales = {each.name: each.column().name for each in later.examination.quantities if each.over_time == "scale"}
    return {
        f"{name}_change_percent": 100 * (new[column] / old[column] - 1)
        for name, column in scales.items()
        if old.get(column) and column in new
    }


def _change_mm(baseline: Row, later: Row, quantity: str) -> float:
    """0 if either film lacks the value."""
    old, new = (row.measurements.get(f"{quantity}_mm") for row in (baseline, later))
    return 0 if old is None or new is None else new - old


def _repositioning(baseline: Row, later: Row) -> float:
    """By what factor a difference in positioning widens the error of a change; 1 if the two films are alike."""
    limited = ((name, each) for name, each in later.examination.follow_up.items() if each.same_position_mm)
    moved = (each for name, each in limited if abs(_change_mm(baseline, later, name)) > (each.same_position_mm or 0))
    return max((each.repositioned_factor for each in moved), default=1)


def _is_plausible(first: Film, second: Film, finding: str) -> bool:
    """Narrowing adds up over the years, and widening does not. A reviewer's word on both films settles it.

    A blinded reader's does not, since they cannot tell which way the change went. A value that is in doubt anyway
    says nothing against the joint's other findings.
    """
    rows, years = (first.row, second.row), max(_years(first, second) or 1, 1)
    if all(row.state == "accepted" and not row.decisions.independent for row in rows):
        return True
    for name, limits in second.row.examination.follow_up.items():
        narrowest, widest = limits.plausible_mm or (-inf, inf)
        if not narrowest * years <= _change_mm(*rows, name) <= widest:
            source = next(each.finding for each in second.row.quantities if each.name == name)
            if finding in (LANDMARKS, source) or all(row.trusts(source) for row in rows):
                return False
    return True


def _years(baseline: Film, later: Film) -> float | None:
    return years_between(baseline.time, later.time) if baseline.time and later.time else None


def _sources_differ(*rows: Row) -> bool:
    # Each film may have its own magnification factor or marker size: that is still one way to calibrate.
    return len({row.spacing and re.sub(r"[\d.]+", "", row.spacing.source) for row in rows}) > 1
