"""What is measured on a leg."""

from __future__ import annotations

from dataclasses import replace

from ...core.finding import ALIGNMENT
from ...core.quantity import Quantity, columns_of


def _angle(name: str, title: str, short_title: str) -> Quantity:
    return Quantity(name, title, ("deg",), "angle", short_title=short_title, finding=ALIGNMENT)


HKA = _angle("hka", "Hip-knee-ankle angle", "HKA")
MLDFA = _angle("mldfa", "Mechanical lateral distal femoral angle", "mLDFA")
MPTA = _angle("mpta", "Medial proximal tibial angle", "MPTA")
MAD = Quantity("mad", "Mechanical axis deviation", ("mm",), finding=ALIGNMENT)
FEMUR_LENGTH = Quantity("femur_length", "Femur length", ("mm",), over_time="", finding=ALIGNMENT)
TIBIA_LENGTH = Quantity("tibia_length", "Tibia length", ("mm",), over_time="", finding=ALIGNMENT)
FTA = _angle("fta", "Femorotibial angle", "FTA")
# These follow from mLDFA and MPTA, whose change and whose readers' agreement already speak for them.
AHKA = replace(_angle("ahka", "Arithmetic hip-knee-ankle angle", "aHKA"), over_time="")
JLO = replace(_angle("jlo", "Joint line obliquity", "JLO"), over_time="")
CPAK = Quantity("cpak", "CPAK type", ("class",), "class", short_title="CPAK", over_time="", finding=ALIGNMENT)
CPAK_NEAR = replace(CPAK, name="cpak_near", title="CPAK type across a near boundary", short_title="CPAK near")
WBL = Quantity("wbl", "Weight-bearing line", ("share",), short_title="WBL", finding=ALIGNMENT, share_of="plateau width")
LDTA = replace(_angle("ldta", "Lateral distal tibial angle", "LDTA"), over_time="")
LEG_LENGTH = replace(FEMUR_LENGTH, name="leg_length", title="Leg length")
LENGTH_DIFFERENCE = replace(FEMUR_LENGTH, name="leg_length_difference", title="Length over the other leg's")
# The first of them that a film gives tells its kind: HKA on a long leg, FTA on a knee film.
QUANTITIES = (
    *(HKA, MLDFA, MPTA, MAD, FEMUR_LENGTH, TIBIA_LENGTH, FTA),
    *(AHKA, JLO, CPAK, CPAK_NEAR, WBL, LDTA, LEG_LENGTH, LENGTH_DIFFERENCE),
)
COLUMNS = columns_of(QUANTITIES)
