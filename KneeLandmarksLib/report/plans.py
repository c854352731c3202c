"""`osteotomies.csv`: each saved plan, worked out on its leg as that stands now."""

from __future__ import annotations

from collections.abc import Iterator

from ..core.errors import InputError
from ..core.finding import ALIGNMENT
from ..examinations.findings import findings_of
from ..measurement.leg.quantities import COLUMNS
from ..study.rows import Sheet

_AFTER = ("hka_deg", "mldfa_deg", "mpta_deg", "jlo_deg", "wbl_share", "leg_length_mm")
PLAN_COLUMNS = (
    *("image", "knee", "side", "planned_by", "alignment_status", "bone", "wedge", "entry_side", "target_share"),
    *("hinge_x_px", "hinge_y_px", "entry_x_px", "entry_y_px", "correction_deg", "wedge_mm"),
    *(f"after_{name}" for name in _AFTER),
    "message",
)


def plan_rows(sheet: Sheet) -> Iterator[dict[str, object]]:
    """A row for each of an image's knees that has a plan. One whose leg was rejected has no values."""
    for number, limb in sheet.numbered():
        if not (planning := limb.planning) or not (plan := limb.plan):
            continue
        from ..measurement.leg.osteotomy import RESEARCH_ONLY, plan_osteotomy

        row: dict[str, object] = {"image": sheet.image, "knee": number, "side": limb.knee.side}
        row |= {"planned_by": planning.who, "bone": plan.bone, "wedge": plan.wedge, "target_share": plan.target}
        try:
            if not (alignment := findings_of(limb).get(ALIGNMENT)) or not alignment.values:
                raise InputError("The leg has no alignment, or that was rejected.")
            made = plan_osteotomy(limb.knee, plan)
        except InputError as error:
            yield row | {"message": str(error)}
            continue
        points = (*(made.plan.hinge_px or ()), *(made.plan.entry_px or ()))
        row |= zip(("hinge_x_px", "hinge_y_px", "entry_x_px", "entry_y_px"), points, strict=True)
        row |= {
            f"after_{name}": round(made.after[name], COLUMNS[name].decimals) for name in _AFTER if name in made.after
        }
        row |= {"correction_deg": round(made.angle_deg, 2), "wedge_mm": made.wedge_mm, "entry_side": made.side}
        yield row | {"alignment_status": alignment.status, "message": " ".join((*made.warnings, RESEARCH_ONLY))}
