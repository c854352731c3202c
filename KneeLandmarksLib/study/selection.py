"""Which film stands for each finding of each knee at each visit of a study, or why none does."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from ..core.doubt import Explained
from ..core.finding import JOINT_FINDINGS, LANDMARKS, REJECTED
from ..core.quantity import Quantity
from ..core.radiograph import SIDES, Side
from ..examinations.knee import KneeExamination
from .change import EXPLANATIONS, Change, FilmChanges, by_film, finding_names, follow, message_of
from .dates import DAYS_A_YEAR
from .entries import Entry, Study, Use
from .films import Film, best_films
from .rows import Row, quantities_in
from .same_knee import with_mismatches
from .schedule import DAYS_A_MONTH, SAME_VISIT_DAYS
from .timeline import Place, by_subject, own_columns, promises_knee
from .views import Kind, View
from .visits import Visit

# Of views that are equally common in a subject's follow-up, the one that shows narrowing best comes first.
_VIEW_ORDER = (View.FLEXED, View.AP, View.FRONTAL, View.UNKNOWN, View.LONG_LEG, View.LYING, View.STRESS)


class Exclusion(Explained):
    """Why a knee has no value to use at a visit: the `exclusion` column of `study.csv`, the most telling first."""

    REPLACED_JOINT = "replaced_joint", EXPLANATIONS["replaced_joint"]
    OTHER_PERSON = "other_person", EXPLANATIONS["other_person"]
    OTHER_SIDE = "other_side", EXPLANATIONS["other_side"]
    SHARED_PICTURE = "shared_picture", EXPLANATIONS["shared_picture"]
    IMPLAUSIBLE_CHANGE = "implausible_change", EXPLANATIONS["implausible_change"]
    REJECTED = "rejected", "A reader rejected the knee."
    NEEDS_REVIEW = "needs_review", "The knee is flagged, and nobody has accepted it."
    NOT_MEASURED = "not_measured", EXPLANATIONS["not_measured"]
    NOT_FOUND = "not_found", "The knee was expected on this film and was not found. Look at the film."
    ERROR = "error", "The film could not be processed."
    SIDE_NOT_FILMED = "side_not_filmed", "The films of this visit show only the other knee."
    NO_FILM = "no_film", "No frontal knee film lies in this visit's window."


@dataclass(frozen=True, eq=False)
class Choice:
    """What one finding of one knee has at one visit.

    `films` has the best film of each kind, and the first stands for the finding. `retests` are further takes of that.
    `change` is from the baseline visit, and has numbers only if the knee is the subject's own at both visits, and the
    finding is usable at baseline. `measured` has its numbers whatever is flagged at baseline.
    """

    exclusion: Exclusion | None
    films: tuple[Film, ...] = ()
    retests: tuple[Film, ...] = ()
    change: Change | None = None
    measured: Mapping[str, float] = field(default_factory=dict)

    @property
    def film(self) -> Film | None:
        """The film that stands for the finding."""
        return self.films[0] if self.films else None


@dataclass(frozen=True, eq=False)
class Observation:
    """A row of `study.csv`. `image` is the film of the whole joint, or the one on which the knee should have been."""

    subject: str
    side: Side | None
    visit: float
    name: str
    findings: dict[str, Choice]
    message: str = ""
    image: str = ""
    days: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)

    @property
    def exclusion(self) -> Exclusion | None:
        """Why the joint as a whole is not usable."""
        return self.findings[LANDMARKS].exclusion

    @property
    def changes(self) -> FilmChanges:
        """Each finding's change from the baseline visit."""
        return {name: each.change for name, each in self.findings.items() if each.change}

    def of(self, finding: str) -> Choice:
        """A finding's film, exclusion and change, even if no film of the visit has that finding."""
        if finding in self.findings:
            return self.findings[finding]
        ruled_out = self.exclusion in (Exclusion.REPLACED_JOINT, Exclusion.REJECTED)
        return Choice(self.exclusion if ruled_out or not self.findings[LANDMARKS].film else Exclusion.NOT_MEASURED)


@dataclass(frozen=True)
class Selection:
    """`knees` has the observations of each side of each subject, in order of time.

    `filmed` are those of them that have a film, and `uses` is each file's use and a message, by its code.
    """

    study: Study
    places: Mapping[str, Place]
    copies: dict[str, str]
    quantities: tuple[Quantity, ...]
    knees: list[list[Observation]] = field(default_factory=list)
    filmed: list[list[Observation]] = field(default_factory=list)
    changes: list[FilmChanges] = field(default_factory=list)
    uses: dict[str, tuple[Use, str]] = field(default_factory=dict)

    @property
    def is_cross_sectional(self) -> bool:
        """Whether no follow-up visit was planned or filmed."""
        return all(len(knee) == 1 for knee in self.knees)


def select(study: Study, places: Mapping[str, Place], rows: Sequence[Row], copies: dict[str, str]) -> Selection:
    """Follow every knee through the study. `copies` maps a film's code to that of an earlier one with its picture."""
    subjects = {entry.code: entry.subject for entry in study.entries}
    by_code: dict[str, list[Row]] = defaultdict(list)
    owners = defaultdict(set)
    for row in rows:
        by_code[row.image].append(row)
        owners[row.picture].add(subjects.get(row.image))
    shared = {picture for picture, people in owners.items() if len(people) > 1}
    selection = Selection(study, places, copies, quantities_in(rows) if rows else KneeExamination.quantities)
    sides = (None,) if {row.side for row in rows if row.found} == {None} else SIDES
    for entries in by_subject(study.entries).values():
        own = [entry for entry in entries if entry.unused in (None, Use.ERROR) and entry.code not in copies]
        subject = _Subject(selection, own, by_code, shared)
        if subject.films or any(entry.kind in (Kind.KNEE, Kind.PICTURE) for entry in own):
            for side in sides:
                selection.knees.append(knee := subject.follow(side))
                if any(each.image for each in knee) or any(film.row.side == side for film in subject.films):
                    selection.filmed.append(knee)
    chosen = [choice.film for knee in selection.knees for each in knee for choice in each.findings.values()]
    chosen += (film for each in selection.changes for pair in each.values() for film in (pair.baseline, pair.film))
    used = {film.row.image for film in chosen if film}
    for entry in study.entries:
        use = Use.DUPLICATE if entry.code in copies else entry.unused
        use = use or (Use.USED if entry.code in used else _unused(entry, places[entry.code], by_code[entry.code]))
        failure = by_code[entry.code][0].message if use is Use.ERROR and by_code[entry.code] else ""
        selection.uses[entry.code] = use, failure or entry.message
    return selection


def as_used(selection: Selection, rows: Sequence[Row]) -> list[Row]:
    """A study's rows, of which only those that `study.csv` takes a value from are usable or trust that finding.

    The others are repeats, copies, films outside every window, and knees that the study excludes.
    """
    choices = (item for knee in selection.knees for each in knee for item in each.findings.items())
    exclusions = {(choice.film.row, name): choice.exclusion for name, choice in choices if choice.film}
    # A row shows these itself.
    own = (None, Exclusion.NEEDS_REVIEW, Exclusion.REJECTED)
    marked = []
    for row in rows:
        use = selection.uses.get(row.image, (Use.LEFT_OUT, ""))[0]
        reasons = {name: exclusions.get((row, name), Use.REPEAT if use is Use.USED else use) for name in row.findings}
        unused = {name: str(reason) for name, reason in reasons.items() if reason not in own}
        marked.append(replace(row, usable=row.usable and LANDMARKS not in unused, unused=unused) if unused else row)
    return marked


def shows_knee(entry: Entry, row: Row) -> bool:
    """A header that names another view casts enough doubt that only an unflagged or accepted knee overrules it."""
    believed = row.usable or not entry.view.is_other
    return (
        row.found
        and believed
        and (row.state != "rejected" or row.replaced or bool(row.further_findings) or promises_knee(entry))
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
    """One subject's files, the knees that they show, and the visits at which a knee is expected."""

    def __init__(
        self, selection: Selection, entries: list[Entry], rows: Mapping[str, list[Row]], shared: set[str]
    ) -> None:
        self.study, self.places, self.changes = selection.study, selection.places, selection.changes
        self.entries, self.rows = {entry.code: entry for entry in entries}, rows
        seen = [self._film(entry, row) for entry in entries for row in rows[entry.code] if shows_knee(entry, row)]
        self.films = with_mismatches(seen, shared)
        named = {place.visit: place.name for code in self.entries if (place := self.places[code]).visit is not None}
        planned = {month: f"{month:g}" for month in self.study.schedule.months}
        self.visits = planned or dict(sorted(named.items())) or {0: "0"}

    def follow(self, side: Side | None) -> list[Observation]:
        """One knee's observations. Its changes are added to the selection's."""
        own = [film for film in self.films if film.row.side == side]
        views = Counter(
            view
            for view, _ in {(each.view, each.visit) for each in own if each.row.partly_usable and not each.mismatch}
        )
        own.sort(key=lambda film: self._preference(film, views))
        observations = [self._observe(side, visit, own) for visit in self.visits]
        changes = [change for name in finding_names(own) for change in _add_changes(observations, name)]
        self.changes.extend(by_film(changes))
        return [replace(each, message=_message(each, observations[0])) for each in observations]

    def _film(self, entry: Entry, row: Row) -> Film:
        place = self.places[entry.code]
        if place.visit is None:
            return Film(row, inf, "", None, entry.view, entry.confirmed)
        time = Visit(place.visit, "") if place.days is None else Visit(place.days / DAYS_A_YEAR, "years")
        return Film(row, place.visit, place.name, time, entry.view, entry.confirmed)

    def _days(self, film: Film) -> int | None:
        return self.places[film.row.image].days

    def _preference(self, film: Film, views: Counter[View]) -> tuple[object, ...]:
        """Decides between films that show a finding equally well. It never looks at the size of a change."""
        row, entry, days = film.row, self.entries[film.row.image], self._days(film) or 0
        planned = film.visit * DAYS_A_MONTH if self.study.schedule.months and film.time else days
        uncertainty = sum(value for name, value in row.measurements.items() if name.endswith("_uncertainty_share"))
        rejected = sum(REJECTED in film.doubts(name) for name in JOINT_FINDINGS)
        return (
            *(not film.trusts(LANDMARKS), not film.replaced, row.state == "rejected", rejected),
            *(film.view.is_other, film.is_long_leg, -views[film.view], (*_VIEW_ORDER, film.view).index(film.view)),
            *(row.spacing is None, entry.for_processing, row.lossy),
            *(abs(days - planned) // SAME_VISIT_DAYS, row.state != "accepted", uncertainty, entry.code),
        )

    def _observe(self, side: Side | None, visit: float, own: Sequence[Film]) -> Observation:
        """A knee at a visit, without its changes. `own` are all its films, in order of preference."""
        there = [film for film in own if film.visit == visit]
        entry, exclusion, cause = (self.entries[there[0].row.image], None, "") if there else self._absence(side, visit)
        days = self.places[entry.code].days if entry else None
        if any(self._is_before(film, visit, days) for film in own if film.replaced) or (there and there[0].replaced):
            there = [replace(film, after_replacement=True) for film in there]
            exclusion, cause = Exclusion.REPLACED_JOINT, ""
        findings = {name: self._choose(there, name) for name in finding_names(there)} if there else {}
        subject, name = next(iter(self.entries.values())).subject, self.visits[visit]
        observation = Observation(subject, side, visit, name, findings or {LANDMARKS: Choice(exclusion)}, cause)
        if entry is None:
            return observation
        columns = own_columns(self.study, entry.columns_for(side), self.places[entry.code])
        return replace(observation, image=entry.code, days=days, columns=columns)

    def _choose(self, there: Sequence[Film], finding: str) -> Choice:
        # A film that is usable as a whole gives all of the joint's values, so that `usable` vouches for each of them.
        ranked = sorted(there, key=lambda film: not (film.trusts(LANDMARKS) or film.trusts(finding)))
        films = tuple(equals[0] for equals in best_films(ranked, finding))
        best, exclusion = films[0], _exclusion(films[0], finding)
        exposures = {self.entries[best.row.image].exposure: best}
        for other in () if exclusion else ranked:
            soon = abs((self._days(other) or 0) - (self._days(best) or 0)) <= SAME_VISIT_DAYS
            alike = not (other.view.is_other or other.view.differs_from(best.view))
            alike &= other.is_long_leg == best.is_long_leg and not other.row.differs_in_model(best.row, finding)
            if other.trusts(finding) and soon and alike:
                exposures.setdefault(self.entries[other.row.image].exposure, other)
        return Choice(exclusion, films, tuple(exposures.values())[1:])

    def _absence(self, side: Side | None, visit: float) -> tuple[Entry | None, Exclusion, str]:
        """For a visit without this knee: the file that should have shown it, if any, the exclusion and its cause."""
        there = [entry for entry in self.entries.values() if self.places[entry.code].visit == visit]
        with_knee = {film.row.image for film in self.films if film.visit == visit}
        for entry in sorted(there, key=lambda entry: not entry.view.is_frontal):
            rows = self.rows[entry.code]
            # Beside a film of the other knee, one that names no view and shows no knee is most likely a lateral.
            blank = entry.code not in with_knee and (entry.view.is_frontal or not with_knee)
            blank_of_side = blank and side in (None, *(entry.sides or SIDES))
            if blank_of_side and (not rows or rows[0].status == "error"):
                return entry, Exclusion.ERROR, rows[0].message if rows else entry.message or Use.WAITING.explanation
            missing = any(row.status == "missing" and row.side == side for row in rows)
            if blank_of_side or (entry.code in with_knee and (missing or len(entry.sides) == len(SIDES))):
                return entry, Exclusion.NOT_FOUND, ""
        if there:
            return None, Exclusion.SIDE_NOT_FILMED, ""
        days = [self._days(film) for film in self.films if not film.time]
        causes = (self.entries[film.row.image].message for film in self.films if not film.time)
        hint = f" The subject has a film without a usable date. {next(causes)}".rstrip() if days else ""
        if dated := [day for day in days if day is not None]:
            hint = f" The nearest outside it is of day {min(dated, key=lambda day: abs(day - visit * DAYS_A_MONTH))}."
        return None, Exclusion.NO_FILM, Exclusion.NO_FILM.explanation + hint

    def _is_before(self, film: Film, visit: float, days: int | None) -> bool:
        if days is None and self.study.schedule.months:
            days = round(visit * DAYS_A_MONTH)
        if (taken := self._days(film)) is not None and days is not None:
            return taken < days
        return film.visit < visit


def _exclusion(film: Film, finding: str) -> Exclusion | None:
    if film.replaced if finding in JOINT_FINDINGS else film.misses_implant:
        return Exclusion.REPLACED_JOINT
    if REJECTED in film.doubts(finding) or (finding in JOINT_FINDINGS and film.row.state == "rejected"):
        return Exclusion.REJECTED
    if film.mismatch:
        return Exclusion(film.mismatch)
    return None if film.trusts(finding) else Exclusion.NEEDS_REVIEW


def _add_changes(knee: Sequence[Observation], finding: str) -> Iterator[Change]:
    """Follow a finding, and give each observation its change from the baseline visit. Yields every change found."""
    observations = {each.visit: each for each in knee}
    films = [film for each in knee for film in each.of(finding).films]
    if finding in JOINT_FINDINGS:
        films = [film for film in films if film.replaced or film.row.state != "rejected"]
    for change in follow(films, finding, first_visit=0):
        yield change
        late = change.baseline.visit > 0
        if late and finding != LANDMARKS:
            continue
        findings = observations[change.film.visit].findings
        exclusion = findings[finding].exclusion
        is_other = late or change.film.mismatch or "other_person" in change.reasons
        measured = {} if is_other or change.baseline.mismatch or change.film.replaced else change.numbers
        if is_other or not change.baseline.trusts(finding):
            change = replace(change, numbers={})
        elif Exclusion.IMPLAUSIBLE_CHANGE in change.reasons:
            exclusion = exclusion or Exclusion.IMPLAUSIBLE_CHANGE
        findings[finding] = replace(findings[finding], exclusion=exclusion, change=change, measured=measured)


def _message(observation: Observation, baseline: Observation) -> str:
    """Why the whole joint is excluded, or has no change to use."""
    whole = observation.of(LANDMARKS)
    if whole.exclusion in (None, Exclusion.IMPLAUSIBLE_CHANGE):
        if baseline.exclusion:
            return f"It has no change, since the baseline is excluded ({baseline.exclusion})."
        return message_of(observation.changes)
    flags = whole.film.row.message if whole.film else ""
    return observation.message or f"{whole.exclusion and whole.exclusion.explanation} {flags}".strip()
