"""Rows for the tests of the report and of change over time."""

from dataclasses import fields, replace

from KneeLandmarksLib import InputError, Reason
from KneeLandmarksLib.core.finding import COMPARTMENTS, LANDMARKS, Finding
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.examinations.knee import KneeExamination
from KneeLandmarksLib.measurement.quantities import MAIN_WIDTHS, WIDTHS
from KneeLandmarksLib.record.reading import Judgement
from KneeLandmarksLib.record.record import Decisions
from KneeLandmarksLib.report.page import write_report
from KneeLandmarksLib.study.change import find_changes
from KneeLandmarksLib.study.rows import Row, quantities_by_finding

_FIELDS = {field.name for field in fields(Row)}


def knee_row(width_mm=5.0, *, femoral_mm=80.0, sized=True, **cells):
    """The cells of a right knee with every width at `width_mm`."""
    values = {"plateau_width_px": 250.0}
    if width_mm is not None:
        values |= {f"{name}_share": width_mm / femoral_mm for name in WIDTHS} | {"jlca_deg": 6.0 - width_mm}
    if width_mm is not None and sized:
        values |= {f"{name}_mm": float(width_mm) for name in WIDTHS}
        values |= {f"{name}_uncertainty_mm": 0.1 for name in MAIN_WIDTHS}
    if sized:
        values |= {"femoral_width_mm": femoral_mm, "plateau_width_mm": 0.9 * femoral_mm}
    row = {"image": "a.dcm", "number": 1, "side": "right", "status": "ok", "model": "knee-0123", "doubt": 0.3}
    return row | {"measurements": values, "spacing_source": "user" if sized else ""} | cells


def as_rows(rows):
    """Each mapping of cells as a `Row`. What is no field of that becomes a manifest's column."""
    return [_row(**cells) for cells in rows]


def page(folder, rows):
    """Write the report of these mappings of cells, and return it."""
    rows, changes, problem = as_rows(rows), None, ""
    try:
        changes = find_changes(rows)
    except InputError as error:
        problem = str(error)
    write_report(folder / "report.html", rows, changes, problem)
    return (folder / "report.html").read_text(encoding="utf-8")


def _row(*, review="", reasons="", spacing_source="", measurements=(), findings=(), models=(), **cells):
    """`findings` has doubts by finding, and `models` those findings' models that are not the row's."""
    codes = tuple(Reason(code) for code in reasons.split(";") if code not in ("", "rejected"))
    replaced = Reason.REPLACED_JOINT in codes
    known = {
        "message": "",
        "examination": KneeExamination(),
        "columns": {name: str(text) for name, text in cells.items() if name not in _FIELDS},
        "reasons": codes,
        "replaced": replaced,
        "usable": not replaced and (review or cells["status"]) in ("ok", "accepted"),
        "decisions": Decisions(verdicts={"landmarks": Judgement(review)} if review else {}),
        "spacing": Spacing(0.2, 0.2, spacing_source) if spacing_source else None,
    }
    row = Row(**known | {name: value for name, value in cells.items() if name in _FIELDS})
    whole = () if row.usable else ("rejected",) if row.state == "rejected" else tuple(map(str, codes))
    joint = dict.fromkeys((LANDMARKS, *(() if replaced else COMPARTMENTS)), whole) if row.found else {}

    def finding(name, doubts):
        own = quantities_by_finding(row.quantities).get(name, [])
        values = {c.name: measurements[c.name] for each in own for c in each.columns if c.name in measurements}
        return Finding(values, doubts, dict(models).get(name, row.model), is_grade=f"{name}_grade" in values)

    return replace(row, findings={name: finding(name, each) for name, each in (joint | dict(findings)).items()})
