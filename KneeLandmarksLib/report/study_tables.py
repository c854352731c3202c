"""The tables of a study: its files, its knees at each visit, their repeats, the exclusions and the statistics."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ..core.finding import JOINT_FINDINGS, LANDMARKS
from ..core.quantity import Column, columns_of
from ..files.cells import category_key
from ..files.outputs import Outputs
from ..files.result_names import FINDING_FLOW_FILE, FLOW_FILE, INVENTORY_FILE, REPEATS_FILE, STATISTICS_FILE, STUDY_FILE
from ..files.tables import write_table
from ..study.entries import Use
from ..study.outcomes import Result, Stage
from ..study.selection import Exclusion, Observation, Selection
from .change_table import CHANGE_ENDINGS, change_cells, change_decimals
from .readings import Cells
from .tables import carried_names, finding_columns, measurement_cells, origin_cells

_INVENTORY = (
    *("image", "subject", "kind", "modality", "view", "side", "days", "visit"),
    *("used", "reason", "message", "duplicate_of"),
)
_LEADING = (
    *("subject", "side", "visit", "days", "image", "knee"),
    *("usable", "exclusion", "change_status", "reasons", "message"),
)
_DESCRIBING = ("view", "repeats", "spacing_source", "model", "review", "reviewed_by", "edited")
_REPEATS = ("subject", "side", "visit", "days", "image", "knee", "chosen")
_FLOW = ("stage", "excluded", "patients", "knees")


def _with_interval(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


_STATISTICS = (
    *("group", "pairs", "measure", "unit", "visit", "patients", "knees", *_with_interval("mean_change"), "sd"),
    *(*_with_interval("annual_rate"), "rate_knees", *_with_interval("srm"), "sdc", "sdc_source", "sdc_knees"),
    *("threshold", "progressors", *_with_interval("progressor_share"), "replaced", "rate_patients"),
    *("all_knees", *_with_interval("all_mean_change"), *_with_interval("all_progressor_share")),
)


def write_study_tables(
    outputs: Outputs, selection: Selection, flows: Mapping[str, Sequence[Stage]], results: Sequence[Result]
) -> None:
    """Write each of the tables. `flows` are the stages of each finding, as `outcomes.flows` gives them."""
    quantities = selection.quantities
    measured, changes = columns_of(quantities, scales=True), change_decimals(quantities)
    findings = finding_columns(quantities, "status", "reasons", "reviewed_by", "model", "image")
    values = [*_DESCRIBING, *measured, *findings, *changes, *finding_columns(quantities, *CHANGE_ENDINGS)]
    names = dict.fromkeys(name for knee in selection.knees for each in knee for name in each.columns)
    carried, lasting = carried_names(names, [*_LEADING, *values]), _lasting_columns(selection.knees)
    observations = (
        _observation(each, _columns(each, knee, lasting), carried, measured, changes)
        for knee in selection.knees
        for each in knee
    )
    by_finding = ((name, *row) for name, stages in flows.items() if name != LANDMARKS for row in _flow(stages))
    tables: dict[str, tuple[Sequence[str], Iterable[Cells | Sequence[object]]]] = {
        INVENTORY_FILE: (_INVENTORY, _inventory(selection)),
        STUDY_FILE: ([*_LEADING, *carried.values(), *values], observations),
        REPEATS_FILE: ([*_REPEATS, *measured, *finding_columns(quantities, "status")], _repeats(selection, measured)),
        FLOW_FILE: (_FLOW, _flow(flows[LANDMARKS])),
        FINDING_FLOW_FILE: (("finding", *_FLOW), by_finding),
        STATISTICS_FILE: (_STATISTICS, map(_statistics, results)),
    }
    for name, (columns, rows) in tables.items():
        with outputs.replacing(name) as path:
            write_table(path, columns, rows, decimals=5)


def _inventory(selection: Selection) -> Iterator[Sequence[object]]:
    for entry in selection.study.entries:
        (use, message), place = selection.uses[entry.code], selection.places.get(entry.code)
        side = "both" if len(entry.sides) > 1 else "".join(entry.sides)
        when = (place.days, place.name) if place else (None, None)
        # These messages name the cause themselves.
        message = message if message and use in (Use.ERROR, Use.NO_DATE) else f"{use.explanation} {message}".strip()
        original = selection.copies.get(entry.code, entry.duplicate_of)
        what = (entry.code, entry.subject, entry.kind, entry.modality, entry.view, side)
        yield *what, *when, int(use is Use.USED), use, message, original


def _lasting_columns(knees: Sequence[Sequence[Observation]]) -> set[str]:
    """The user's columns, such as an arm of a trial, that no knee changes from one visit to the next."""
    texts: dict[tuple[int, str], list[str]] = defaultdict(list)
    for number, knee in enumerate(knees):
        for name, text in (cell for each in knee for cell in each.columns.items()):
            texts[number, name].append(category_key(text))
    repeated = {name for (_, name), values in texts.items() if len(values) > 1}
    return repeated - {name for (_, name), values in texts.items() if len(set(values)) > 1}


def _columns(observation: Observation, knee: Sequence[Observation], lasting: set[str]) -> Mapping[str, str]:
    """A visit without a film still has what is known of the knee for good."""
    return observation.columns or {
        name: text for each in knee for name, text in each.columns.items() if name in lasting
    }


def _observation(
    observation: Observation,
    columns: Mapping[str, str],
    carried: Mapping[str, str],
    measured: dict[str, Column],
    changes: Mapping[str, int | None],
) -> Cells:
    whole = observation.of(LANDMARKS)
    cells: Cells = {carried[name]: text for name, text in columns.items()}
    cells |= {name: getattr(observation, name) for name in ("subject", "side", "days", "image", "exclusion", "message")}
    cells |= {"visit": observation.name, "usable": int(not observation.exclusion)}
    if whole.film:
        row = whole.film.row
        cells |= {
            "knee": row.number,
            "reasons": ";".join(dict.fromkeys([*row.reasons, *(whole.change.reasons if whole.change else ())])),
            "view": whole.film.view,
            "repeats": len(whole.retests),
            "spacing_source": row.spacing and row.spacing.source,
            "review": row.decisions.verdict,
            "edited": ";".join(row.decisions.edits),
        }
    for name, film in ((name, each.film) for name, each in observation.findings.items()):
        if not film or name not in film.row.findings:
            continue
        cells |= origin_cells(film.row, name) | ({} if name == LANDMARKS else {f"{name}_image": film.row.image})
        # Widths from after a replacement are the implant's, even where it was not recognised.
        if not (name in JOINT_FINDINGS and film.misses_implant):
            cells |= measurement_cells({name: replace(film.row.findings[name], doubts=film.doubts(name))}, measured)
    cells |= change_cells(observation.changes.values(), changes)
    ended = observation.exclusion is Exclusion.REPLACED_JOINT
    return cells | {"change_status": "ended" if ended else whole.change and whole.change.status}


def _repeats(selection: Selection, measured: dict[str, Column]) -> Iterator[Cells]:
    for each in (each for knee in selection.knees for each in knee):
        whole = each.of(LANDMARKS)
        for take in (whole.films[0], *whole.retests) if whole.retests else ():
            row = take.row
            labels = (each.subject, each.side, each.name, selection.places[row.image].days, row.image, row.number)
            cells: Cells = dict(zip(_REPEATS, (*labels, int(take is whole.film)), strict=True))
            yield cells | measurement_cells(row.findings, measured)


def _flow(stages: Sequence[Stage]) -> Iterator[Sequence[object]]:
    for stage in stages:
        yield from ((stage.remaining.name, lost.name, lost.patients, lost.knees) for lost in stage.lost)
        yield stage.remaining.name, "", stage.remaining.patients, stage.remaining.knees


def _statistics(result: Result) -> Sequence[object]:
    detectable = result.detectable
    source = detectable and ("repeats" if detectable.retests else "reference")
    return (
        *(result.group, result.pairs, result.column.quantity.name, result.column.unit, result.visit),
        *(result.patients, result.knees, *result.change, result.sd, *result.rate, result.rate_knees),
        *(*result.response_mean, detectable and detectable.change, source, (detectable and detectable.retests) or None),
        *(result.threshold, result.progressors, *result.progressor_share, result.replaced, result.rate_patients),
        *(result.measured_knees, *result.measured_change, *result.measured_progressor_share),
    )
