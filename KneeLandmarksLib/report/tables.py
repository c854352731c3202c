"""`knees.csv`, the tables of points and `readings.csv`, from records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from ..core.errors import InputError
from ..core.finding import LANDMARKS, Finding
from ..core.knee import MAIN_PART
from ..core.options import POLARITIES
from ..core.quantity import Column, Quantity, columns_of
from ..files.outputs import Outputs
from ..files.result_names import (
    DATABASE_FILE,
    FURTHER_LANDMARKS_FILE,
    KNEES_FILE,
    LANDMARKS_FILE,
    OUTLINES_FILE,
    PLANS_FILE,
)
from ..files.tables import column_key, first_words, write_table
from ..record.record import ADDED, Decisions
from ..study.rows import Row, Sheet, quantities_by_finding, quantities_in, rows_of
from .outline_table import outline_rows
from .plans import PLAN_COLUMNS, plan_rows
from .readings import Cells, reading_rows, write_readings

# A manifest's columns follow the leading ones, and the measurements come before the trailing ones.
_LEADING = ("image", "knee", "side", "status", "usable", "reasons", "message")
_DESCRIBING = (
    *("spacing_x_mm", "spacing_y_mm", "spacing_source", "stretch", "magnification"),
    *("polarity", "lossy_compression", "model", "doubt"),
)
_TRAILING = (
    *("review", "reviewed_by", "rejection", "rejected_compartments", "comment"),
    *("edited", "edited_by", "markups", "overlay"),
)
LANDMARK_COLUMNS = (
    *("image", "knee", "side", "landmark", "x_px", "y_px", "x_mm", "y_mm", "uncertainty_px"),
    *("review", "reviewed_by", "rejection", "edited_by", "auto_x_px", "auto_y_px"),
)


def write_tables(outputs: Outputs, sheets: Iterable[Sheet]) -> list[Row]:
    """Write the tables, holding the records of only one image at a time. Returns the rows of `knees.csv`."""
    rows: list[Row] = []
    readings: list[Cells] = []
    further: list[tuple[object, ...]] = []
    plans: list[Cells] = []
    outlines: list[Iterator[tuple[object, ...]]] = []

    def points() -> Iterator[tuple[object, ...]]:
        for sheet in sheets:
            rows.extend(own := rows_of(sheet))
            readings.extend(reading_rows(sheet, own))
            further.extend(_point_rows(sheet, further=True))
            plans.extend(plan_rows(sheet))
            outlines.extend(outline_rows(sheet))
            yield from _point_rows(sheet, further=False)

    with outputs.replacing(LANDMARKS_FILE) as path:
        write_table(path, LANDMARK_COLUMNS, points())
    # Apart from `landmarks.csv`, which is a table of labels for one scheme.
    _write_if_any(outputs, FURTHER_LANDMARKS_FILE, LANDMARK_COLUMNS, further)
    _write_if_any(outputs, OUTLINES_FILE, LANDMARK_COLUMNS, chain(*outlines) if outlines else ())
    _write_if_any(outputs, PLANS_FILE, PLAN_COLUMNS, plans)
    quantities = quantities_in(rows)
    measured = columns_of(quantities, scales=True)
    values = [*measured, *finding_columns(quantities, "status", "reasons", "reviewed_by", "model")]
    automatic = [
        f"auto_{name}" for name in ("side", "status", *measured, *finding_columns(quantities, "status", "reasons"))
    ]
    ours = [*_LEADING, *_DESCRIBING, *values, *_TRAILING, *automatic]
    carried = carried_names(dict.fromkeys(name for row in rows for name in row.columns), ours)
    # The model's own answer is of interest once anybody has given another.
    columns = [*_LEADING, *carried.values(), *_DESCRIBING, *values, *_TRAILING]
    columns += automatic if any(row.decisions != Decisions() for row in rows) else []
    with outputs.replacing(KNEES_FILE) as path:
        write_table(path, columns, (_cells(row, carried, measured) for row in rows), decimals=7)
    write_readings(outputs, readings, rows)
    return rows


def check_replaceable(outputs: Outputs) -> None:
    """Refuse a folder whose tables are a run's, or somebody's own, such as labels that have the same name."""
    if (outputs.folder / DATABASE_FILE).exists():
        raise InputError(f"{outputs.folder} holds the results of detect. Choose another folder.")
    # A table with our columns that the folder does not know is set aside when it is replaced.
    ours = {"review", "reviewed_by", "edited_by"}
    outputs.refuse_foreign(
        name for name in (KNEES_FILE, LANDMARKS_FILE) if not ours <= first_words(outputs.folder / name)
    )


def carried_names(names: Iterable[str], ours: Iterable[str]) -> dict[str, str]:
    """A manifest's column gets a prefix if a reader could take it for one of ours, or for an earlier one."""
    taken, carried = set(ours), {}
    for name in names:
        new = name
        while column_key(new) in taken:
            new = f"manifest_{new}"
        taken.add(column_key(new))
        carried[name] = new
    return carried


def _cells(row: Row, carried: dict[str, str], measured: dict[str, Column]) -> dict[str, object]:
    decisions, spacing = row.decisions, row.spacing
    cells: dict[str, object] = {carried[name]: text for name, text in row.columns.items()}
    cells |= {name: getattr(row, name) for name in ("image", "side", "status", "message", "model", "magnification")}
    cells |= {
        "knee": row.number,
        "usable": int(row.usable),
        "reasons": ";".join((*row.reasons, "rejected") if decisions.verdict == "rejected" else row.reasons),
        "stretch": None if row.stretch == 1 else round(row.stretch, 3),
        "polarity": None if row.dark_bone is None else POLARITIES[row.dark_bone],
        "lossy_compression": None if row.status == "error" else int(row.lossy),
        "doubt": round(row.doubt, 3) if row.found else None,
        "review": decisions.verdict,
        "rejection": decisions.rejection,
        "rejected_compartments": ";".join(decisions.rejected_compartments),
        "comment": decisions.comment,
        "edited": ";".join(decisions.edits),
        "edited_by": ";".join(dict.fromkeys(decisions.edits.values())),
        "markups": row.markups,
        "overlay": row.overlay,
        "auto_side": row.automatic.side if row.automatic else None,
        "auto_status": row.automatic.status if row.automatic else None,
    }
    if spacing:
        cells |= {"spacing_x_mm": spacing.x_mm, "spacing_y_mm": spacing.y_mm, "spacing_source": spacing.source}
    for prefix, answer in (("", row), ("auto_", row.automatic)):
        values = measurement_cells(answer.findings, measured) if answer else {}
        cells |= {prefix + name: value for name, value in values.items()}
    return cells | {column: cell for name in row.findings for column, cell in origin_cells(row, name).items()}


def origin_cells(row: Row, finding: str) -> Cells:
    """The model that made a finding's values, and who judged them."""
    prefix = "" if finding == LANDMARKS else f"{finding}_"
    reviewer = row.decisions.reviewer if finding == LANDMARKS else row.judged_by(finding)
    return {f"{prefix}model": row.findings[finding].model, f"{prefix}reviewed_by": reviewer}


def finding_columns(quantities: tuple[Quantity, ...], *endings: str) -> list[str]:
    """The names of each finding's columns with these endings. The landmarks' are the knee's own, such as `status`."""
    return [f"{name}_{ending}" for name in quantities_by_finding(quantities) if name != LANDMARKS for ending in endings]


def measurement_cells(findings: Mapping[str, Finding], measured: Mapping[str, Column]) -> Cells:
    """Some findings' values in the `measured` columns, rounded, and the status and reasons of each."""
    cells: Cells = {}
    for name, finding in findings.items():
        known = (each for each in finding.values if each in measured)
        cells |= {each: round(finding.values[each], measured[each].decimals or None) for each in known}
        if name != LANDMARKS:
            cells |= {f"{name}_status": finding.status, f"{name}_reasons": ";".join(finding.doubts)}
    return cells


def _write_if_any(
    outputs: Outputs, name: str, columns: Sequence[str], rows: Iterable[Cells | Sequence[object]]
) -> None:
    if not rows:
        outputs.remove(name)
    elif outputs.is_foreign(name):
        outputs.notices.append(f"{name} was not written: the folder has one of its own. Rename that.")
    else:
        with outputs.replacing(name) as path:
            write_table(path, columns, rows)


def _point_rows(sheet: Sheet, *, further: bool) -> Iterator[tuple[object, ...]]:
    """The rows of each knee's own landmarks, or of its limb's other parts."""
    for number, limb in sheet.numbered():
        knee, decisions = limb.knee, limb.decisions
        size_mm = (knee.spacing.x_mm, knee.spacing.y_mm) if knee.spacing else np.nan
        review = decisions.verdict, decisions.reviewer, decisions.rejection
        for part_name, part in (knee.other_parts if further else {MAIN_PART: knee.parts[MAIN_PART]}).items():
            unknown = np.full_like(part.points_px, np.nan)
            uncertainty_px = unknown[:, 0] if part.uncertainty_px is None else part.uncertainty_px
            values = np.column_stack([part.points_px, part.points_px * size_mm, uncertainty_px]).tolist()
            automatic = limb.automatic.parts.get(part_name) if limb.automatic else None
            automatic_px = (automatic.points_px if automatic else unknown).tolist()
            for name, numbers, was_px in zip(part.scheme.landmarks, values, automatic_px, strict=True):
                mover = decisions.edits.get(name, decisions.edits.get(ADDED))
                yield sheet.image, number, knee.side, name, *numbers, *review, mover, *was_px
