"""What is measured on a leg."""

from __future__ import annotations

from ...core.quantity import Quantity, columns_of

ALIGNMENT = "alignment"


def _angle(name: str, title: str, short_title: str) -> Quantity:
    return Quantity(name, title, ("deg",), "angle", short_title=short_title, finding=ALIGNMENT)


HKA = _angle("hka", "Hip-knee-ankle angle", "HKA")
MLDFA = _angle("mldfa", "Mechanical lateral distal femoral angle", "mLDFA")
MPTA = _angle("mpta", "Medial proximal tibial angle", "MPTA")
MAD = Quantity("mad", "Mechanical axis deviation", ("mm",), finding=ALIGNMENT)
FEMUR_LENGTH = Quantity("femur_length", "Femur length", ("mm",), over_time="", finding=ALIGNMENT)
TIBIA_LENGTH = Quantity("tibia_length", "Tibia length", ("mm",), over_time="", finding=ALIGNMENT)
FTA = _angle("fta", "Femorotibial angle", "FTA")
QUANTITIES = (HKA, MLDFA, MPTA, MAD, FEMUR_LENGTH, TIBIA_LENGTH, FTA)
COLUMNS = columns_of(QUANTITIES)
