"""Each knee's change from its baseline: `change.csv`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from math import hypot, inf, remainder
from pathlib import Path

from ..core.errors import InputError
from ..core.quantity import Column, Quantity
from ..core.radiograph import SIDES
from ..examinations.examination import FollowUp
from ..files.cells import parse_flag
from ..files.tables import column_key, write_table
from .pseudonyms import fold
from .rows import Row, quantities_in
from .same_knee import are_two_knees, find_other_knees
from .views import View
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
    "model_differs": "The two films were measured with different models.",
    "knee_needs_review": "The knee needs review on one of the two films.",
    "finding_needs_review": "The finding needs review on one of the two films.",
    "replaced_between": "The joint was replaced between the two films, so the change includes the operation's.",
    "late_baseline": "The subject's first visit has no usable film of this knee, so a later one is the baseline.",
    "repeated_visit": "The knee appears more than once at this visit; reject all but one.",
    "repeated_baseline": "The knee appears more than once at baseline; reject all but one.",
    "no_visit": "The film has no date or visit.",
    "not_measured": "The knee has no joint-space width on this film.",
}
_LEADING = (
    *("subject", "side", "baseline_visit", "visit", "years", "status", "reasons", "message"),
    *("baseline_image", "baseline_knee", "image", "knee"),
)


@dataclass(frozen=True, eq=False)
class Change:
    """A row of `change.csv`. `numbers` are follow-up minus baseline, so narrowing is negative.

    Each of the `findings` has a change of its own, perhaps from another film of the baseline. A film that stands for
    findings alone is not `compared` in anything else. `baseline` is the film that the change is from.
    """

    labels: dict[str, str]
    reasons: tuple[str, ...]
    numbers: dict[str, float]
    findings: Mapping[str, Change] = field(default_factory=dict)
    compared: bool = True
    baseline: Visited | None = None

    def of(self, finding: str) -> Change | None:
        """The change of a finding or, with "", of all that belongs to none."""
        return self.findings.get(finding) if finding else self

    @property
    def status(self) -> str:
        """`ended` from a replacement on, else `review` if there is any reason for doubt, else `ok`."""
        if not self.compared:
            return ""
        return "ended" if "replaced_joint" in self.reasons else "review" if self.reasons else "ok"

    @property
    def message(self) -> str:
        """The reasons in words."""
        return " ".join(EXPLANATIONS[reason] for reason in self.reasons)


@dataclass(frozen=True, eq=False)
class Visited:
    """A row at its place in time. `label` is what tables call the visit, and films of one visit have one `order`.

    `mismatch` is why the knee may not be the subject's, as `find_other_knees` says, and `confirmed` is the user's
    word that it is.
    """

    row: Row
    visit: Visit | None
    label: str
    order: float
    mismatch: str = ""
    view: View = View.UNKNOWN
    confirmed: bool = False

    @property
    def measured(self) -> bool:
        """Whether it has a length of its examination to follow: an angle needs only landmarks, and makes no baseline.

        Without an outline there are no such lengths, and any value does.
        """
        row = self.row
        lengths = [each for each in _followed(row.examination.quantities, "") if each.quantity.kind == "length"]
        needed = lengths if lengths and (row.outlined or not row.own) else _followed(row.quantities, "")
        return any(column.name in row.measurements for column in needed)

    def differs_in_view(self, other: Visited) -> bool:
        """Whether the headers or the pixels tell that two films position the knee differently."""
        return self.view.differs_from(other.view) or self.is_long_leg != other.is_long_leg

    @property
    def is_long_leg(self) -> bool:
        """By its header, or by what was found on it."""
        return self.view is View.LONG_LEG or self.row.whole_limb

    @property
    def replaced(self) -> bool:
        """Whether it shows an implant in this knee, and not in a stranger's or the other side's."""
        return self.row.replaced and not self.mismatch


def write_change(path: Path, changes: Sequence[Change], rows: Sequence[Row]) -> None:
    """Write `change.csv` for the changes of these rows."""
    quantities = quantities_in(rows)
    decimals = change_decimals(quantities)
    endings = ("change_status", "change_reasons", "baseline_image")
    judged = [f"{finding}_{ending}" for finding in findings_in(quantities) for ending in endings]

    def cells(change: Change) -> dict[str, object]:
        rounded = {name: round(value, decimals[name]) for name, value in change.numbers.items()}
        words = {"status": change.status, "reasons": ";".join(change.reasons), "message": change.message}
        return {**change.labels, **words, **rounded, **finding_change_cells(change.findings, decimals)}

    write_table(path, list(dict.fromkeys([*_LEADING, *decimals, *judged])), map(cells, changes), decimals=5)


def finding_change_cells(changes: Mapping[str, Change], decimals: Mapping[str, int | None]) -> dict[str, object]:
    """What a table says of each finding's change."""
    cells: dict[str, object] = {}
    for finding, change in changes.items():
        cells |= {name: round(value, decimals[name]) for name, value in change.numbers.items() if name != "years"}
        cells[f"{finding}_change_status"], cells[f"{finding}_change_reasons"] = change.status, ";".join(change.reasons)
        cells[f"{finding}_baseline_image"] = change.labels["baseline_image"]
    return cells


def findings_in(quantities: Iterable[Quantity]) -> list[str]:
    """The findings that some quantities belong to."""
    return list(dict.fromkeys(each.finding for each in quantities if each.finding))


def change_decimals(quantities: tuple[Quantity, ...]) -> dict[str, int | None]:
    """The names of a change's numbers in the order of a table, each with the decimals to keep."""
    scales = {f"{quantity.name}_change_percent": 3 for quantity in quantities if quantity.over_time == "scale"}
    followed = sorted(_followed(quantities, ""), key=lambda column: (column.unit != "mm", column.is_uncertainty))
    followed += [column for finding in findings_in(quantities) for column in _followed(quantities, finding)]
    return {"years": 3} | scales | {column.named("change"): column.decimals or None for column in followed}


def find_changes(rows: Sequence[Row]) -> list[Change] | None:
    """A row for each film of each knee after its baseline, leaving out rejected knees. None without visits.

    Raises InputError if the visits have no clear order.
    """
    names = list(dict.fromkeys(name for row in rows for name in row.columns if name != "subject"))
    rows = [row for row in rows if row.subject]
    if (
        not any(row.measurements for row in rows)
        or (visits := read_visits([row.columns for row in rows], names)) is None
    ):
        return None
    shown = [column for column in reversed(time_columns(names)) if column]
    subjects: dict[str, list[Visited]] = defaultdict(list)
    for row, visit in zip(rows, visits, strict=True):
        label = ", ".join(filter(None, map(row.columns.get, shown)))
        order = visit.order if visit else inf
        subjects[fold(row.subject)].append(Visited(row, visit, label, order, confirmed=_is_confirmed(row)))
    return [change for films in subjects.values() for change in _subject_changes(films)]


def follow(films: Sequence[Visited], first_visit: float) -> Iterator[tuple[Visited, Change]]:
    """Each later film's change, from one knee's films in order of time. `first_visit` is the subject's first order."""
    baseline = next((film for film in films if film.measured or film.replaced), None)
    if baseline is None:
        return
    end = min((film.order for film in films if film.replaced), default=None)
    for film in films:
        if film is baseline or film.order < baseline.order:
            continue
        if film.replaced or (film.visit and end is not None and film.order >= end):
            yield film, _change(baseline, film, ["replaced_joint"], {})
        elif film.visit is None:
            yield film, _change(baseline, film, ["no_visit"], {})
        elif not film.measured:
            yield film, _change(baseline, film, [film.mismatch or "not_measured"], {})
        elif sum(other.order == baseline.order and other.measured for other in films) > 1:
            yield film, _change(baseline, film, ["repeated_baseline"], {})
        else:
            numbers = _differences(baseline.row, film.row)
            doubts = _doubts(baseline, film, numbers)
            doubts["late_baseline"] = baseline.order > first_visit
            doubts["repeated_visit"] = sum(other.order == film.order and other.row.found for other in films) > 1
            yield film, _change(baseline, film, [reason for reason, holds in doubts.items() if holds], numbers)


def finding_rank(film: Visited, finding: str) -> tuple[int, ...] | None:
    """Orders a visit's films by how well they can stand for a finding, best first. None for one without it.

    A finding's first quantity is its chief one, so a long leg's film comes before a knee's for alignment. Otherwise
    the knee's own film does.
    """
    row = film.row
    declared = [each for each in row.quantities if each.finding == finding]
    given = [declared.index(each) for each in _given(row, finding)]
    if finding not in row.findings:
        return None
    is_grade = any(each.kind == "grade" for each in declared)
    return (
        *(bool(film.mismatch), given[0] if given else len(declared), is_grade and film.is_long_leg),
        *(not row.trusts(finding), -len(given), finding not in row.finding_reviewers),
    )


def chief_quantity(row: Row, finding: str) -> Quantity | None:
    """The first of a finding's quantities that a row has."""
    return next(iter(_given(row, finding)), None)


def follow_finding(films: Sequence[Visited], finding: str, first_visit: float) -> Iterator[tuple[Visited, Change]]:
    """A finding's change at each later visit, from one knee's films in order of time. A replacement does not end it.

    A film's baseline is the first visit to have that film's chief quantity. Beside a visit's best film, a lesser one
    has a change only if that reaches further back, as a knee's film does beside the first long leg's.
    """
    ranks = {film: rank for film in films if film.visit and (rank := finding_rank(film, finding))}
    chief = {film: chief_quantity(film.row, finding) for film in ranks}
    for order in dict.fromkeys(film.order for film in ranks):
        there, reached = sorted((film for film in ranks if film.order == order), key=ranks.__getitem__), order
        for quantity in dict.fromkeys(chief[film] for film in there):
            same = _best({film: ranks[film] for film in there if chief[film] == quantity})
            earlier = (film for film in ranks if film.order < reached and quantity in _given(film.row, finding))
            baselines = _best(
                {film: (film.order, bool(film.mismatch), chief[film] != quantity, *ranks[film]) for film in earlier}
            )
            for film in same if baselines else ():
                baseline, doubts = baselines[0], _finding_doubts(baselines[0], film, finding)
                doubts["late_baseline"] = baseline.order > first_visit
                doubts |= {"repeated_baseline": len(baselines) > 1, "repeated_visit": len(same) > 1}
                if numbers := _differences(baseline.row, film.row, finding):
                    reached = baseline.order
                    yield film, _change(baseline, film, [reason for reason, holds in doubts.items() if holds], numbers)


def joined(changes: Iterable[tuple[Visited, Change]], findings: Mapping[str, Mapping[Visited, Change]]) -> list[Change]:
    """One knee's rows of `change.csv`: a film's own change together with its findings'."""
    rows = list(changes)
    for finding, film, change in ((name, *item) for name, each in findings.items() for item in each.items()):
        knee = film.order, film.row.image, film.row.number
        index = next(
            (n for n, (each, _) in enumerate(rows) if (each.order, each.row.image, each.row.number) == knee), -1
        )
        if index < 0:
            years = {name: value for name, value in change.numbers.items() if name == "years"}
            rows.append((film, Change(change.labels, (), years, compared=False)))
        own = rows[index][1]
        rows[index] = film, replace(own, findings={**own.findings, finding: change})
    return [change for _, change in sorted(rows, key=lambda row: row[0].order)]


def _subject_changes(films: list[Visited]) -> Iterator[Change]:
    _check_order(films)
    # A film from before the visit that is called the baseline, such as one for screening, is no part of the follow-up.
    start = BASELINE.order if any(film.visit == BASELINE for film in films) else -inf
    films = sorted((film for film in films if film.order >= start), key=lambda film: film.order)
    long_legs = {film.row for film in films if film.is_long_leg}
    mismatches = find_other_knees({film.row: film.order for film in films if film.visit}, long_legs)
    films = [film if film.confirmed else replace(film, mismatch=mismatches.get(film.row, "")) for film in films]
    # A film that failed, or shows the other knee, still tells when the subject's first visit was.
    first_visit = films[0].order if films else 0
    for side in (*SIDES, None):
        own = [film for film in films if film.row.side == side and (film.row.found or film.row.status == "missing")]
        # A rejection does not undo a replacement.
        counted = [film for film in own if film.row.replaced or film.row.state != "rejected"]
        counted = [film for film in counted if not _gives_way(film, counted)]
        findings = dict.fromkeys(name for film in own for name in film.row.findings)
        by_finding = {name: dict(follow_finding(own, name, first_visit)) for name in findings}
        yield from joined(follow(counted, first_visit), by_finding)


def _gives_way(film: Visited, films: Sequence[Visited]) -> bool:
    """Whether a long leg's film is there for its findings alone, since its visit has a film of the knee as well."""
    others = (each for each in films if each.order == film.order and each.measured and not each.is_long_leg)
    return film.is_long_leg and not film.replaced and any(each.row.usable or not film.row.usable for each in others)


def _given(row: Row, finding: str) -> list[Quantity]:
    declared = (each for each in row.quantities if each.finding == finding)
    return [each for each in declared if any(column.name in row.measurements for column in each.value_columns)]


def _best(ranks: Mapping[Visited, tuple[float, ...]]) -> list[Visited]:
    least = min(ranks.values(), default=())
    return [film for film, rank in ranks.items() if rank == least]


def _is_confirmed(row: Row) -> bool:
    with suppress(ValueError):
        return any(column_key(name) == "confirmed" and parse_flag(text) for name, text in row.columns.items())
    return False


@cache
def _followed(quantities: tuple[Quantity, ...], finding: str) -> list[Column]:
    """The columns of a finding, or of none, whose change is a result. Two films' pixels may differ in size."""
    changing = (each for each in quantities if each.over_time == "change" and each.finding == finding)
    columns = [column for each in changing for column in each.value_columns if column.unit != "px"]
    return columns + [column.uncertainty for column in columns if column.quantity.uncertain and column.unit == "mm"]


def _check_order(films: list[Visited]) -> None:
    by_visit = {film.visit: film for film in films if film.visit}
    if pair := unclear_pair(by_visit):
        one, other = (by_visit[visit] for visit in pair)
        raise InputError(
            f"Subject {one.row.subject!r} has the visits {one.label!r} and {other.label!r}, which have "
            "no clear order. Name every visit in one way, or give every film a date."
        )


def _differences(baseline: Row, later: Row, finding: str = "") -> dict[str, float]:
    old, new, examination = baseline.measurements, later.measurements, later.examination
    numbers, repositioning = {}, _repositioning(baseline, later)
    for column in _followed(later.quantities, finding):
        if (name := column.name) not in old or name not in new:
            continue
        # A finding's angles hold whatever the pixel sizes, so its lengths go and the pair stays.
        if finding and column.unit == "mm" and _sources_differ(baseline, later):
            continue
        if column.is_uncertainty:
            # What unchanged knees show between visits includes repositioning, which no single film can tell.
            between_visits = _NINE_IN_TEN * (examination.change_sd_mm(column.quantity.name) or 0) * repositioning
            numbers[column.named("change")] = max(hypot(new[name], old[name]), between_visits)
        elif column.unit == "deg":
            # From 179 to -179 degrees is a turn of 2.
            numbers[column.named("change")] = remainder(new[name] - old[name], 360)
        else:
            numbers[column.named("change")] = new[name] - old[name]
    for scale in (quantity.column() for quantity in examination.quantities if quantity.over_time == "scale"):
        if not finding and old.get(scale.name) and scale.name in new:
            numbers[f"{scale.quantity.name}_change_percent"] = 100 * (new[scale.name] / old[scale.name] - 1)
    return numbers


def _changes_mm(baseline: Row, later: Row) -> Iterator[tuple[FollowUp, float]]:
    """The change of each quantity that has declared limits."""
    for name, limits in later.examination.follow_up.items():
        if (column := f"{name}_mm") in baseline.measurements and column in later.measurements:
            yield limits, later.measurements[column] - baseline.measurements[column]


def _repositioning(baseline: Row, later: Row) -> float:
    """By what factor a difference in positioning widens the error of a change; 1 if the two films are alike."""
    changes = _changes_mm(baseline, later)
    return max(
        (each.repositioned_factor for each, mm in changes if abs(mm) > (each.same_position_mm or inf)), default=1
    )


def _is_plausible(baseline: Visited, later: Visited) -> bool:
    """Narrowing adds up over the years, and widening does not. A reviewer's word on both films settles it.

    A blinded reader's does not, since they cannot tell which way the change went.
    """
    if all(each.row.state == "accepted" and not each.row.decisions.independent for each in (baseline, later)):
        return True
    years = max(_years(baseline, later) or 1, 1)
    ranges = [(each.plausible_mm, mm) for each, mm in _changes_mm(baseline.row, later.row) if each.plausible_mm]
    return all(narrowest * years <= mm <= widest for (narrowest, widest), mm in ranges)


def _years(baseline: Visited, later: Visited) -> float | None:
    return years_between(baseline.visit, later.visit) if baseline.visit and later.visit else None


def _sources_differ(*rows: Row) -> bool:
    # Each film may have its own magnification factor or marker size: that is still one way to calibrate.
    return len({row.spacing and re.sub(r"[\d.]+", "", row.spacing.source) for row in rows}) > 1


def _mismatches(first: Visited, second: Visited) -> dict[str, bool]:
    """Two usable knee films have judged each other. Any other pair may disagree without either film being blamed."""
    films = first, second
    if blamed := {film.mismatch: True for film in films if film.mismatch}:
        return blamed
    settled = any(film.confirmed for film in films) or all(film.row.usable and not film.is_long_leg for film in films)
    return {"other_person": not settled and are_two_knees(first.row, second.row)}


def _finding_doubts(first: Visited, second: Visited, finding: str) -> dict[str, bool]:
    rows = first.row, second.row
    by_readers = all(finding in row.finding_reviewers for row in rows)
    return {
        **_mismatches(first, second),
        "replaced_between": first.row.replaced != second.row.replaced,
        "view_differs": first.view.differs_from(second.view) and not (first.is_long_leg and second.is_long_leg),
        "model_differs": first.row.model != second.row.model and not by_readers,
        "finding_needs_review": not all(row.trusts(finding) for row in rows),
    }


def _doubts(first: Visited, second: Visited, numbers: dict[str, float]) -> dict[str, bool]:
    baseline, later = first.row, second.row
    scales = [abs(value) for name, value in numbers.items() if name.endswith("_percent")]
    return {
        **_mismatches(first, second),
        "implausible_change": not _is_plausible(first, second),
        "view_differs": first.differs_in_view(second),
        "position_differs": _repositioning(baseline, later) > 1,
        "spacing_source_differs": _sources_differ(baseline, later),
        "femoral_width_differs": max(scales, default=0) > LARGEST_WIDTH_CHANGE_PERCENT,
        "model_differs": baseline.model != later.model,
        "knee_needs_review": not (baseline.usable and later.usable),
    }


def _change(baseline: Visited, film: Visited, reasons: list[str], numbers: dict[str, float]) -> Change:
    labels = {"subject": baseline.row.subject, "side": film.row.side or ""}
    for prefix, one in (("baseline_", baseline), ("", film)):
        labels[f"{prefix}visit"] = one.label
        labels |= {f"{prefix}image": one.row.image, f"{prefix}knee": str(one.row.number or "")}
    if (years := _years(baseline, film)) is not None:
        numbers = numbers | {"years": years}
    return Change(labels, tuple(reasons), numbers, baseline=baseline)
