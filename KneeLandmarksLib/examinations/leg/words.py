"""A whole leg's values in few words, for a front end: those of its table, and those written beside its bones."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...core.geometry import Floats
from ...core.knee import Knee
from ...core.knee_scheme import KNEE_CORNERS
from ...core.quantity import Quantity
from ...measurement.leg import quantities as leg
from ...measurement.leg.cpak import NUMERALS
from .. import examination_of

# What an osteotomy changes, and the rest with short titles.
IN_TABLE = (leg.HKA, leg.MLDFA, leg.MPTA, leg.JLO, leg.WBL, leg.CPAK)
_OTHERS = {leg.AHKA: "aHKA", leg.LDTA: "LDTA", leg.LEG_LENGTH: "length", leg.LENGTH_DIFFERENCE: "difference"}
# How far from its corner an angle is written, in widths of the knee.
_ASIDE = 0.65


def is_whole_leg(knee: Knee) -> bool:
    """Whether it was measured from hip to ankle."""
    return leg.HKA.column().name in knee.measurements


def value_text(quantity: Quantity, values: Mapping[str, float]) -> str:
    """A quantity's value, or "" without one. A CPAK type is a numeral, and names the type across a near boundary."""
    if (value := values.get(quantity.column().name)) is None:
        return ""
    if quantity is not leg.CPAK:
        return quantity.column().text(value)
    types = filter(None, (value, values.get(leg.CPAK_NEAR.column().name)))
    return ", near ".join(NUMERALS[int(each) - 1] for each in types)


def other_values(values: Mapping[str, float]) -> str:
    """One line with those that are not `IN_TABLE`."""
    return ", ".join(f"{title} {text}" for each, title in _OTHERS.items() if (text := value_text(each, values)))


def angle_labels(knee: Knee) -> tuple[dict[str, Floats], bool]:
    """Each angle's text with its (x, y) pixel, and whether those lie left of the upright leg.

    They lie on its lateral side, since the other leg is on the medial one.
    """
    examination, (lateral, medial) = examination_of(knee), knee.main.landmarks(KNEE_CORNERS["tibia"])
    axes, outward, labels = examination.upright_axes(knee), lateral - medial, {}
    if axes is None or not np.isfinite(outward).all():
        return {}, False
    for line in examination.lines(knee):
        above = examination.written_at_corners.get(line.name)
        if above is not None and line.quantity and (text := value_text(line.quantity, knee.measurements)):
            shift = _ASIDE * outward - above * np.linalg.norm(outward) * axes[1]
            labels[f"{line.quantity.short_title} {text}"] = line.points_px[1] + knee.main.to_stored(shift)
    return labels, bool(outward @ axes[0] < 0)
