"""Made-up states of a knee."""

from dataclasses import fields, replace

from KneeLandmarksLib.core.knee import FEMORAL_MARGIN, MAIN_PART, TIBIAL_MARGIN, Part, Reason
from KneeLandmarksLib.core.quantity import columns_of
from KneeLandmarksLib.examinations import quantities_of


def altered(knee, **members):
    """A knee whose members read as given, such as `points_px`, `margins`, `reasons` or `measurements`."""
    margins, curves = members.pop("margins", knee.margins), members.pop("curves", knee.curves)
    members["curves"] = (
        {FEMORAL_MARGIN: margins.femur_px, TIBIAL_MARGIN: margins.tibia_px} if margins else {}
    ) | curves
    knee = knee.with_main(**{each.name: members.pop(each.name) for each in fields(Part) if each.name in members})
    knee = replace(knee, parts={MAIN_PART: knee.main, **members.pop("other_parts", knee.other_parts)})
    if (reasons := members.pop("reasons", None)) is not None:
        knee = knee.flagged({reason: reason in reasons for reason in Reason})
    if (values := members.pop("measurements", None)) is not None:
        knee = knee.with_findings({name: None for name, each in knee.recorded.items() if each.is_grade})
        knee = knee.with_values(columns_of(quantities_of(knee)), values)
    for name, doubts in members.pop("findings", {}).items():
        knee = knee.with_doubts(name, *doubts)
    return replace(knee, **members)
