"""Which film stands for each knee at each visit, or why none does."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from ..core.knee import Reason
from ..core.quantity import Quantity
from ..core.radiograph import SIDES, Side
from ..examinations.knee import KneeExamination
from . import change
from .change import Change, Visited
from .dates import DAYS_A_YEAR
from .entries import Entry, Study, Use
from .rows import Row, quantities_in
from .same_knee import find_other_knees
from .schedule import DAYS_A_MONTH, SAME_VISIT_DAYS
from .timeline import Place, by_subject, own_columns, promises_knee
from .views import Kind, View
from .visits import Visit

# Of views that are equally common in a subject's follow-up, the one that shows narrowing best comes first.
_VIEW_ORDER = (View.FLEXED, View.AP, View.FRONTAL, View.UNKNOWN, View.LONG_LEG, View.LYING, View.STRESS)


class Exclusion(StrEnum):
    """Why a knee has no value to use at a visit: the `exclusion` column of `study.csv`, the most telling first."""

    REPLACED_JOINT = "replaced_joint"
    OTHER_PERSON = "other_person"
    OTHER_SIDE = "other_side"
    SHARED_PICTURE = "shared_picture"
    IMPLAUSIBLE_CHANGE = "implausible_change"
    REJECTED = "rejected"
    NEEDS_REVIEW = "needs_review"
    NOT_FOUND = "not_found"
    ERROR = "error"
    SIDE_NOT_FILMED = "side_not_filmed"
    NO_FILM = "no_film"

    @property
    def explanation(self) -> str:
        """One sentence for the user."""
        return _EXPLANATIONS.get(self) or change.EXPLANATIONS[self]


_EXPLANATIONS = {
    Exclusion.REJECTED: "A reader rejected the knee.",
    Exclusion.NEEDS_REVIEW: "The knee is flagged, and nobody has accepted it.",
    Exclusion.NOT_FOUND: "The knee was expected on this film and was not found. Look at the film.",
    Exclusion.ERROR: "The film could not be processed.",
    Exclusion.SIDE_NOT_FILMED: "The films of this visit show only the other knee.",
    Exclusion.NO_FILM: "No frontal knee film lies in this visit's window.",
}


@dataclass(frozen=True, eq=False)
class Candidate:
    """A knee on one of a subject's films. `mismatch` says why it may not be theirs."""

    entry: Entry
    place: Place
    row: Row
    mismatch: str = ""

    @property
    def usable(self) -> bool:
        """Whether its values may go into an analysis."""
        return self.row.usable and not self.mismatch

    @property
    def replaced(self) -> bool:
        """Whether it shows that the subject's own knee has been replaced."""
        return self.row.replaced and not self.mismatch

    @property
    def is_long_leg(self) -> bool:
        """By its header, or by what was found on it."""
        return self.entry.view is View.LONG_LEG or self.row.whole_limb


@dataclass(frozen=True, eq=False)
class Observation:
    """A row of `study.csv`. `chosen` is the knee that stands for the visit, and `retests` are further takes of it.

    `image` is the chosen knee's film, or the film on which the knee should have been. `change` is from the baseline
    visit, and has numbers only if the knee is the subject's own at both visits, and usable at baseline. Each of
    the findings has its `finding_films`: the best for each chief quantity, and the best of all first. Their rows also
    have the doubts that only the study can raise. Its change is among the `finding_changes`.
    """

    subject: str
    side: Side | None
    visit: float
    name: str
    exclusion: Exclusion | None
    message: str = ""
    image: str = ""
    days: int | None = None
    chosen: Candidate | None = None
    retests: tuple[Candidate, ...] = ()
    change: Change | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    finding_films: Mapping[str, Sequence[Candidate]] = field(default_factory=dict)
    finding_changes: Mapping[str, Change] = field(default_factory=dict)

    @property
    def findings(self) -> dict[str, Candidate]:
        """The film that stands for each finding."""
        return {name: films[0] for name, films in self.finding_films.items()}


@dataclass(frozen=True)
class Selection:
    """`knees` has each knee's observations in order of time. `uses` is each file's use and a message, by its code."""

    study: Study
    places: Mapping[str, Place]
    knees: list[list[Observation]]
    changes: list[Change]
    uses: dict[str, tuple[Use, str]]
    copies: dict[str, str]
    quantities: tuple[Quantity, ...] = ()


def select(study: Study, places: Mapping[str, Place], rows: Sequence[Row], copies: dict[str, str]) -> Selection:
    """Follow every knee through the study. `copies` maps a film's code to that of an earlier one with its picture."""
    films: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        films[row.image].append(row)
    subjects = {entry.code: entry.subject for entry in study.entries}
    owners = defaultdict(set)
    for row in rows:
        owners[row.picture].add(subjects.get(row.image))
    shared = {picture for picture, people in owners.items() if len(people) > 1}
    selection = Selection(
        study, places, [], [], {}, copies, quantities_in(rows) if rows else KneeExamination.quantities
    )
    found = {row.side for row in rows if row.found}
    sides = (None,) if found == {None} else SIDES
    for entries in by_subject(study.entries).values():
        own = [entry for entry in entries if entry.unused in (None, Use.ERROR) and entry.code not in copies]
        subject = _Subject(selection, own, films, shared)
        if subject.candidates or any(entry.kind in (Kind.KNEE, Kind.PICTURE) for entry in own):
            selection.knees.extend(subject.follow(side) for side in sides)
    chosen = (film for knee in selection.knees for each in knee for film in (each.chosen, *each.findings.values()))
    pairs = (pair for each in selection.changes for pair in each.findings.values())
    used = {film.entry.code for film in chosen if film}
    used |= {pair.labels[name] for pair in pairs for name in ("baseline_image", "image")}
    for entry in study.entries:
        use = Use.DUPLICATE if entry.code in copies else entry.unused
        use = use or (Use.USED if entry.code in used else _unused(entry, places[entry.code], films[entry.code]))
        failure = films[entry.code][0].message if use is Use.ERROR and films[entry.code] else ""
        selection.uses[entry.code] = use, failure or entry.message
    return selection


def shows_knee(entry: Entry, row: Row) -> bool:
    """A header that names another view casts enough doubt that only an unflagged or accepted knee overrules it."""
    believed = row.usable or not entry.view.is_other
    return (
        row.found
        and believed
        and (row.state != "rejected" or row.replaced or bool(row.findings) or promises_knee(entry))
    )


def _unused(entry: Entry, place: Place, rows: Sequence[Row]) -> Use:
    if not rows:
        return Use.WAITING
    if rows[0].status == "error":
        return Use.ERROR
    if any(shows_knee(entry, row) for row in rows):
        return Use.REPEAT if place.visit is not None else Use.NO_DATE if place.days is None else Use.OUTSIDE_WINDOWS
    if entry.view.is_other:
        return Use.OTHER_VIEW
    return Use.KNEE_NOT_FOUND if promises_knee(entry) and entry.view.is_frontal else Use.NO_KNEE


class _Subject:
    def __init__(
        self, selection: Selection, entries: list[Entry], films: Mapping[str, list[Row]], shared: set[str]
    ) -> None:
        self.study, self.places, self.changes = selection.study, selection.places, selection.changes
        self.entries, self.films = entries, films
        seen = [
            Candidate(entry, self.places[entry.code], row)
            for entry in entries
            for row in films[entry.code]
            if shows_knee(entry, row)
        ]
        visits = {each.row: each.place.visit for each in seen if each.place.visit is not None}
        mismatches = find_other_knees(visits, {each.row for each in seen if each.is_long_leg}, shared)
        self.candidates = [
            replace(each, mismatch="" if each.entry.confirmed else mismatches.get(each.row, "")) for each in seen
        ]
        named = {place.visit: place.name for entry in entries if (place := self.places[entry.code]).visit is not None}
        self.visits = (
            {month: f"{month:g}" for month in self.study.schedule.months} or dict(sorted(named.items())) or {0: "0"}
        )

    def follow(self, side: Side | None) -> list[Observation]:
        """One knee's observations. Its changes are added to the selection's."""
        own = [each for each in self.candidates if each.row.side == side]
        views = Counter(view for view, _ in {(each.entry.view, each.place.visit) for each in own if each.usable})
        replaced = [each for each in own if each.replaced]
        observations = []
        for visit in self.visits:
            ranked = sorted(
                (each for each in own if each.place.visit == visit), key=lambda each: self._rank(each, views)
            )
            observation = self._with_film(side, visit, ranked) if ranked else self._without_film(side, visit)
            observation = replace(observation, finding_films=_chosen_for_findings(observation, ranked))
            if any(self._is_before(each, observation) for each in replaced):
                ended = Exclusion.REPLACED_JOINT
                observation = replace(observation, exclusion=ended, message=ended.explanation, retests=())
            observations.append(_with_doubts(observation))
        return list(self._with_changes(observations))

    def _rank(self, knee: Candidate, views: Counter[View]) -> tuple[object, ...]:
        row, entry, days = knee.row, knee.entry, knee.place.days or 0
        planned = (knee.place.visit or 0) * DAYS_A_MONTH if self.study.schedule.months else days
        uncertainty = sum(value for name, value in row.measurements.items() if name.endswith("_uncertainty_share"))
        return (
            *(not knee.usable, not knee.replaced, row.state == "rejected", len(row.decisions.rejected_compartments)),
            *(entry.view.is_other, knee.is_long_leg, -views[entry.view], (*_VIEW_ORDER, entry.view).index(entry.view)),
            *(row.spacing is None, entry.for_processing, row.lossy),
            *(abs(days - planned) // SAME_VISIT_DAYS, row.state != "accepted", uncertainty, entry.code),
        )

    def _with_film(self, side: Side | None, visit: float, ranked: list[Candidate]) -> Observation:
        best, exclusion = ranked[0], _exclusion(ranked[0])
        exposures = {best.entry.exposure: best}
        for other in ranked[1:] if best.usable else ():
            soon = abs((other.place.days or 0) - (best.place.days or 0)) <= SAME_VISIT_DAYS
            alike = not (other.entry.view.is_other or other.entry.view.differs_from(best.entry.view))
            if other.usable and soon and alike and other.is_long_leg == best.is_long_leg:
                exposures.setdefault(other.entry.exposure, other)
        message = " ".join([exclusion.explanation, best.row.message]).strip() if exclusion else ""
        observation = self._on(best.entry, side, visit, exclusion, message)
        return replace(observation, chosen=best, retests=tuple(exposures.values())[1:])

    def _without_film(self, side: Side | None, visit: float) -> Observation:
        there = [entry for entry in self.entries if self.places[entry.code].visit == visit]
        with_knee = {each.entry.code for each in self.candidates if each.place.visit == visit}
        for entry in sorted(there, key=lambda entry: not entry.view.is_frontal):
            rows = self.films[entry.code]
            # Beside a film of the other knee, one that names no view and shows no knee is most likely a lateral.
            blank = entry.code not in with_knee and (entry.view.is_frontal or not with_knee)
            if blank and side in (None, *(entry.sides or SIDES)) and (not rows or rows[0].status == "error"):
                cause = rows[0].message if rows else entry.message or Use.WAITING.explanation
                return self._on(entry, side, visit, Exclusion.ERROR, cause)
            expected = len(entry.sides) == len(SIDES) and (blank or entry.code in with_knee)
            missing = any(row.status == "missing" and row.side == side for row in rows) and entry.code in with_knee
            if missing or expected or (blank and side in (None, *(entry.sides or SIDES))):
                return self._on(entry, side, visit, Exclusion.NOT_FOUND, Exclusion.NOT_FOUND.explanation)
        exclusion = Exclusion.SIDE_NOT_FILMED if there else Exclusion.NO_FILM
        message = exclusion.explanation if there else exclusion.explanation + self._unplaced(visit)
        return Observation(self.entries[0].subject, side, visit, self.visits[visit], exclusion, message)

    def _on(
        self, entry: Entry, side: Side | None, visit: float, exclusion: Exclusion | None, message: str
    ) -> Observation:
        place = self.places[entry.code]
        columns = own_columns(self.study, entry.columns_for(side), place)
        when = (visit, self.visits[visit])
        return Observation(entry.subject, side, *when, exclusion, message, entry.code, place.days, columns=columns)

    def _unplaced(self, visit: float) -> str:
        days = [each.place.days for each in self.candidates if each.place.visit is None]
        if dated := [day for day in days if day is not None]:
            return f" The nearest outside it is of day {min(dated, key=lambda day: abs(day - visit * DAYS_A_MONTH))}."
        return " The subject has a film without a date." if days else ""

    def _is_before(self, knee: Candidate, observation: Observation) -> bool:
        days = observation.days
        if days is None and self.study.schedule.months:
            days = round(observation.visit * DAYS_A_MONTH)
        if knee.place.days is not None and days is not None:
            return knee.place.days < days
        return knee.place.visit is not None and knee.place.visit < observation.visit

    def _with_changes(self, observations: list[Observation]) -> Iterator[Observation]:
        films = {
            each: _visited(each, each.chosen) for each in observations if each.chosen and each.exclusion != "rejected"
        }
        changes = dict(change.follow(list(films.values()), first_visit=0))
        baseline = observations[0]
        followed = {name: _follow_finding(observations, name) for name in _findings_of(observations)}
        self.changes.extend(change.joined(changes.items(), followed))
        for each in observations:
            found = changes.get(films[each]) if each in films else None
            of_findings = dict(_finding_changes(each, followed))
            if each is not baseline and not each.exclusion and baseline.exclusion:
                each = replace(
                    each, message=f"It has no change, since the baseline is excluded ({baseline.exclusion})."
                )
            if found and (baseline.exclusion or (each.chosen and each.chosen.mismatch) or _is_of_two_knees(found)):
                found = replace(found, numbers={})
            elif found and not each.exclusion:
                implausible = Exclusion.IMPLAUSIBLE_CHANGE in found.reasons
                each = replace(
                    each, exclusion=Exclusion.IMPLAUSIBLE_CHANGE if implausible else None, message=found.message
                )
            yield replace(each, change=found, finding_changes=of_findings)


def _chosen_for_findings(observation: Observation, ranked: Sequence[Candidate]) -> dict[str, list[Candidate]]:
    """Of films that serve a finding equally well, the first of `ranked` does."""
    chosen = {}
    for name in dict.fromkeys(name for knee in ranked for name in knee.row.findings):
        ranks = {knee: rank for knee in ranked if (rank := change.finding_rank(_at_its_time(observation, knee), name))}
        best: dict[Quantity | None, Candidate] = {}
        for knee in sorted(ranks, key=ranks.__getitem__):
            best.setdefault(change.chief_quantity(knee.row, name), knee)
        chosen[name] = list(best.values())
    return chosen


def _with_doubts(observation: Observation) -> Observation:
    """A finding is in doubt on a knee that may be another's, or that shows no implant although it should by now."""

    def doubted(knee: Candidate, name: str) -> Candidate:
        unseen = observation.exclusion is Exclusion.REPLACED_JOINT and not knee.row.replaced
        doubts = (*knee.row.findings[name], knee.mismatch, Reason.REPLACED_JOINT.value if unseen else "")
        standing = tuple(dict.fromkeys(filter(None, doubts)))
        if standing == knee.row.findings[name]:
            return knee
        return replace(knee, row=replace(knee.row, findings={**knee.row.findings, name: standing}))

    films = {name: [doubted(knee, name) for knee in knees] for name, knees in observation.finding_films.items()}
    return replace(observation, finding_films=films)


def _findings_of(observations: Sequence[Observation]) -> list[str]:
    return list(dict.fromkeys(name for each in observations for name in each.findings))


def _follow_finding(observations: Sequence[Observation], finding: str) -> dict[Visited, Change]:
    films = [_at_its_time(each, knee) for each in observations for knee in each.finding_films.get(finding, ())]
    return dict(change.follow_finding(films, finding, first_visit=0))


def _finding_changes(
    observation: Observation, followed: Mapping[str, Mapping[Visited, Change]]
) -> Iterator[tuple[str, Change]]:
    """A visit's changes from the baseline visit. They have numbers on the terms on which the widths' have."""
    for name, changes in followed.items():
        for film, found in changes.items():
            if film.order == observation.visit and "late_baseline" not in found.reasons and found.baseline:
                sound = found.baseline.row.trusts(name) and not (film.mismatch or _is_of_two_knees(found))
                yield name, found if sound else replace(found, numbers={})


def _is_of_two_knees(pair: Change) -> bool:
    return Exclusion.OTHER_PERSON in pair.reasons


def _at_its_time(observation: Observation, knee: Candidate) -> Visited:
    """A film that need not be the observation's own, and may be of another day."""
    days = knee.place.days
    time = Visit(observation.visit, "") if days is None else Visit(days / DAYS_A_YEAR, "years")
    when = time, observation.name, observation.visit
    return Visited(knee.row, *when, knee.mismatch, knee.entry.view, knee.entry.confirmed)


def _exclusion(knee: Candidate) -> Exclusion | None:
    if knee.replaced:
        return Exclusion.REPLACED_JOINT
    if knee.row.state == "rejected":
        return Exclusion.REJECTED
    if knee.mismatch:
        return Exclusion(knee.mismatch)
    return None if knee.row.usable else Exclusion.NEEDS_REVIEW


def _visited(observation: Observation, knee: Candidate) -> Visited:
    if observation.exclusion is Exclusion.REPLACED_JOINT:
        knee = replace(knee, row=replace(knee.row, replaced=True), mismatch="")
    return _at_its_time(observation, knee)
