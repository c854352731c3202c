"""Records as rows: one for each knee, found or missing, and one for each image without any.

The tables, the change over time and the report are all made from these. A row holds few points, so all of a study's fit
in memory.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from typing import Literal, NamedTuple

from ..core.finding import COMPARTMENTS, JOINT_FINDINGS, LANDMARKS, Finding
from ..core.geometry import Floats
from ..core.knee import Reason
from ..core.quantity import Quantity
from ..core.radiograph import SIDES, Side, Spacing
from ..examinations import examination_named, examination_of
from ..examinations.examination import Examination
from ..examinations.findings import beyond_the_film, findings_beside
from ..examinations.knee import KneeExamination
from ..examinations.questions import is_needed
from ..examinations.revision import revision
from ..files.inputs import IMAGE_COLUMNS, agreed_columns
from ..record.reading import Rejection
from ..record.record import Decisions, Limb, Record
from .pseudonyms import is_person_id
from .visits import time_columns

Status = Literal["ok", "review", "missing", "no_knee", "error"]


@dataclass(frozen=True, eq=False)
class Sheet:
    """One image as the tables show it. Paths are relative to the tables; `overlays` and `numbers` go by limb id.

    `manifest` has the manifest's columns for each side that it lists, and under "" those of a row without a side.
    `promised` are the knees that are missing if the image shows none.
    """

    image: str
    record: Record
    manifest: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    markups: str = ""
    overlays: Mapping[int, str] = field(default_factory=dict)
    numbers: Mapping[int, int] = field(default_factory=dict)
    note: str = ""
    film_id: int = 0
    promised: tuple[Side, ...] = ()

    def numbered(self) -> Iterator[tuple[int, Limb]]:
        """The limbs, counted across the image unless `numbers` says otherwise."""
        return ((self.numbers.get(limb.id, number), limb) for number, limb in enumerate(self.record.shown, 1))


class Answer(NamedTuple):
    """What the model said of a knee."""

    side: Side | None
    status: str
    findings: Mapping[str, Finding]


@dataclass(frozen=True, eq=False)
class Row:
    """A row of `knees.csv`. `key` is (film id, limb id), and `columns` are the manifest's for this knee.

    `findings` are as the readers left them, so no mean takes in a value that a person rejected. `bones` are the
    outlines by which a subject's knee is known again. `own` are the quantities of the knee's scheme. `whole_limb` says
    that the film should show further parts, such as the hip, and `outlined` that its model draws more than landmarks.
    In a study's report, `unused` has the code of the reason why the study does not use a finding of this row.
    `revision` tells this state of the knee from others. `needed` are the findings that it has been `limited_to`.
    """

    image: str
    status: Status
    message: str
    examination: Examination
    columns: Mapping[str, str] = field(default_factory=dict)
    key: tuple[int, int] = (0, 0)
    number: int | None = None
    side: Side | None = None
    usable: bool = False
    replaced: bool = False
    reasons: tuple[Reason, ...] = ()
    doubt: float = 0.0
    findings: Mapping[str, Finding] = field(default_factory=dict)
    decisions: Decisions = field(default_factory=Decisions)
    automatic: Answer | None = None
    model: str = ""
    spacing: Spacing | None = None
    magnification: float | None = None
    lossy: bool = False
    dark_bone: bool | None = None
    stretch: float = 1.0
    markups: str = ""
    overlay: str = ""
    picture: str = ""
    bones: tuple[Floats, ...] = ()
    own: tuple[Quantity, ...] = ()
    whole_limb: bool = False
    outlined: bool = True
    beyond_the_film: tuple[str, ...] = ()
    unused: Mapping[str, str] = field(default_factory=dict)
    revision: str = ""
    needed: tuple[str, ...] = ()

    def limited_to(self, needed: tuple[str, ...]) -> Row:
        """The row with only some findings, and with the status and the reasons that these alone give it."""
        if not (needed and self.found):
            return self
        findings, automatic = _needed_of(self.findings, needed), self.automatic
        if automatic:
            answers = _needed_of(automatic.findings, needed)
            automatic = Answer(
                automatic.side, "review" if any(each.doubts for each in answers.values()) else "ok", answers
            )
        codes = {
            code
            for each in (*findings.values(), *(automatic.findings.values() if automatic else ()))
            for code in each.doubts
        }
        reasons = tuple(reason for reason in self.reasons if reason in codes)
        unused = {name: reason for name, reason in self.unused.items() if name in findings}
        in_doubt = any(each.doubts for each in findings.values()) or self.state == "rejected"
        return replace(
            self,
            status="review" if in_doubt else "ok",
            usable=bool(findings) and all(map(self.trusts, findings)),
            reasons=reasons,
            message=" ".join(reason.explanation for reason in reasons),
            findings=findings,
            automatic=automatic,
            unused=unused | {LANDMARKS: min(unused.values())}
            if findings and unused.keys() == findings.keys()
            else unused,
            needed=needed,
        )

    @cached_property
    def quantities(self) -> tuple[Quantity, ...]:
        """Its examination's, and its scheme's."""
        return self.examination.quantities_with(self.own)

    @cached_property
    def measurements(self) -> dict[str, float]:
        """The values of all its findings, by column."""
        return {name: value for finding in self.findings.values() for name, value in finding.values.items()}

    @property
    def further_findings(self) -> list[str]:
        """The findings that `status` does not cover, such as a grade."""
        return [name for name in self.findings if name not in JOINT_FINDINGS]

    @property
    def doubted(self) -> list[str]:
        """Those of the `further_findings` that wait for review, unless they are `beyond_the_film`."""
        waiting = (name for name in self.further_findings if self.findings[name].awaits_review)
        return [name for name in waiting if name not in self.beyond_the_film]

    @property
    def partly_usable(self) -> bool:
        """Whether the joint is usable as a whole, or in one compartment."""
        return self.usable or any(map(self.trusts, COMPARTMENTS))

    def trusts(self, finding: str) -> bool:
        """Whether a finding's values may go into an analysis."""
        if finding == LANDMARKS:
            return self.usable
        return finding in self.findings and not (self.findings[finding].doubts or finding in self.unused)

    def judged_by(self, finding: str) -> str:
        """Who set, accepted or rejected a finding, or ""."""
        return (found.reviewer or found.author or "") if (found := self.findings.get(finding)) else ""

    def differs_in_model(self, other: Row, finding: str) -> bool:
        """Whether different models made two rows' values of a finding. No model made a reader's grade.

        Widths that a reader has corrected still rest on the model's margins wherever those were not moved.
        """
        names = JOINT_FINDINGS if finding == LANDMARKS else (finding,)
        pairs = ((self.findings.get(name), other.findings.get(name)) for name in names)
        return any(a.model != b.model and not (a.is_readers_grade or b.is_readers_grade) for a, b in pairs if a and b)

    def has(self, quantity: Quantity) -> bool:
        """Whether it has a value of a quantity, in any unit."""
        return any(column.name in self.measurements for column in quantity.value_columns)

    @property
    def found(self) -> bool:
        """Whether the row is a knee that has points."""
        return self.status in ("ok", "review")

    @property
    def is_real(self) -> bool:
        """False if a reader has said that there is no knee here."""
        return self.decisions.rejection is not Rejection.NOT_A_KNEE

    @property
    def state(self) -> str:
        """The status, unless a person has accepted or rejected the knee."""
        return self.decisions.verdict or self.status

    @property
    def subject(self) -> str:
        """The manifest's, or ""."""
        return self.columns.get("subject", "")


def rows_of(sheet: Sheet) -> list[Row]:
    """An image's rows."""
    record, manifest = sheet.record, sheet.manifest
    examination = examination_named(record.examination or KneeExamination.name)
    row = Row(sheet.image, "error", record.error, examination, agreed_columns(manifest.values()), (sheet.film_id, 0))
    row = replace(row, model=record.model, markups=sheet.markups, picture=record.picture)
    if record.error:
        return [row]
    row = replace(row, spacing=record.spacing, magnification=record.magnification, lossy=record.lossy)
    real = [limb for limb in record.limbs if limb.is_real]
    two_listed = manifest.keys() >= set(SIDES)
    expects_two = two_listed or (record.bilateral and examination.paired)
    rows = []
    for number, limb in sheet.numbered():
        # The one knee of a film is the one that its only row means, even if a reader has corrected the side.
        columns = row.columns if len(record.limbs) == 1 and not expects_two else _knee_columns(manifest, limb.knee.side)
        rows.append(_knee_row(replace(row, number=number, columns=columns), limb, sheet))
    expected: tuple[Side, ...] = SIDES if (len(real) == 1 and expects_two) or (not real and two_listed) else ()
    if expected := expected or (() if real else sheet.promised):
        for side in (side for side in expected if all(limb.knee.side not in (side, None) for limb in real)):
            message = f"The {side} knee was expected on this image, and was not found."
            rows.append(
                replace(row, status="missing", side=side, message=message, columns=_knee_columns(manifest, side))
            )
    return rows or [replace(row, status="no_knee", message="No frontal knee was found.")]


def examinations_of(rows: Iterable[Row]) -> list[Examination]:
    """Each examination that has a row, once."""
    return list(dict.fromkeys(row.examination for row in rows))


def quantities_in(rows: Sequence[Row]) -> tuple[Quantity, ...]:
    """The quantities that tables of these rows have columns for.

    A model that draws no outline cannot give all that its examination declares, and has only what it gave some knee.
    """
    rows = [row for row in rows if row.found] or rows
    kinds = {(row.examination, row.own): row for row in rows}
    declared = {quantity.name: quantity for row in kinds.values() for quantity in row.quantities}.values()
    if any(row.outlined for row in rows):
        return tuple(declared)
    findings = (each for row in rows for answer in (row, row.automatic) if answer for each in answer.findings.values())
    given, own = {name for each in findings for name in each.values}, {each for _, some in kinds for each in some}
    return tuple(each for each in declared if each in own or any(column.name in given for column in each.columns))


def is_time_column(name: str) -> bool:
    """Whether a manifest's column gives a film's date or visit."""
    return any(time_columns([name]))


def is_main(quantity: Quantity) -> bool:
    """Whether summaries show a quantity. Of the joint's many, they show only those with a short title, and no class."""
    return quantity.kind != "class" and (bool(quantity.short_title) or quantity.finding not in JOINT_FINDINGS)


@cache
def quantities_by_finding(quantities: tuple[Quantity, ...]) -> dict[str, list[Quantity]]:
    """The quantities of each finding, in their order."""
    names = dict.fromkeys(each.finding for each in quantities)
    return {name: [each for each in quantities if each.finding == name] for name in names}


@lru_cache(maxsize=64)
def _shared(quantities: tuple[Quantity, ...]) -> tuple[Quantity, ...]:
    """One copy for all rows."""
    return quantities


def _needed_of(findings: Mapping[str, Finding], needed: tuple[str, ...]) -> dict[str, Finding]:
    """The findings that matter. A replaced joint keeps its landmarks', whose doubt says why the others are gone."""
    kept = {name: each for name, each in findings.items() if is_needed(name, needed)}
    whole = findings[LANDMARKS]
    return {LANDMARKS: replace(whole, values={})} | kept if Reason.REPLACED_JOINT in whole.doubts else kept


def _knee_row(row: Row, limb: Limb, sheet: Sheet) -> Row:
    knee, decisions, automatic, examination = limb.knee, limb.decisions, limb.automatic, examination_of(limb.knee)
    rejected = decisions.verdict == "rejected"
    findings = findings_beside(limb, sheet.record.limbs)
    answer = findings
    if automatic and any(each.readings for each in sheet.record.limbs):
        answers = {each.id: Limb(each.id, each.automatic) for each in sheet.record.limbs if each.automatic}
        answer = findings_beside(answers[limb.id], answers.values())
    return replace(
        row,
        **{name: getattr(limb, name) for name in ("status", "usable", "replaced", "decisions")},
        **{name: getattr(knee, name) for name in ("side", "reasons", "doubt", "spacing", "stretch")},
        dark_bone=knee.main.dark_bone,
        examination=examination,
        beyond_the_film=beyond_the_film(limb),
        key=(sheet.film_id, limb.id),
        message=" ".join(filter(None, ("Rejected on review." if rejected else "", knee.message, sheet.note))),
        findings=findings,
        revision=revision(sheet.record.picture, limb, findings),
        model=findings[LANDMARKS].model,
        own=_shared(knee.scheme.quantities),
        whole_limb=not knee.other_parts.keys().isdisjoint(examination.further_parts),
        # Points from a table of labels have no model, and keep every column.
        outlined=bool(knee.scheme.outline or not knee.model),
        automatic=Answer(automatic.side, automatic.status, answer) if automatic else None,
        overlay=sheet.overlays.get(limb.id, ""),
        bones=examination.bones(knee) if row.subject else (),
    )


def _knee_columns(manifest: Mapping[str, Mapping[str, str]], side: Side | None) -> dict[str, str]:
    """A row that names a side describes that knee. The other shares only ids and what is true of the whole film."""
    agreed = agreed_columns(manifest.values())
    of_the_film = {*IMAGE_COLUMNS, *filter(is_person_id, agreed), *filter(is_time_column, agreed)}
    columns = {name: text if name in of_the_film else "" for name, text in agreed.items()}
    for own in (manifest.get("", {}), manifest.get(side or "", {})):
        columns |= {name: text for name, text in own.items() if text}
    return columns
