"""The Coronal Plane Alignment of the Knee (MacDessi et al., Bone Joint J 103-B:329, 2021).

Its nine types cross the arithmetic hip-knee-ankle angle, aHKA, with the joint line's obliquity, JLO.
"""

from __future__ import annotations

import math

# A value on a limit is neutral.
AHKA_LIMITS_DEG, JLO_LIMITS_DEG = (-2.0, 2.0), (177.0, 183.0)
ALIGNMENTS, APEXES = ("varus", "neutral", "valgus"), ("apex distal", "neutral", "apex proximal")
NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
# About the error of either angle, which adds the errors of two joint lines.
NEAR_DEG = 1.0


def cpak_type(ahka_deg: float, jlo_deg: float) -> int:
    """1 to 9, from the two angles as a table rounds them."""
    return 1 + _third(ahka_deg, AHKA_LIMITS_DEG) + 3 * _third(jlo_deg, JLO_LIMITS_DEG)


def nearby_type(ahka_deg: float, jlo_deg: float) -> int | None:
    """The type across the nearest boundary, if that is closer than `NEAR_DEG`."""
    crossings = [(abs(ahka_deg - limit), _step(ahka_deg, limit, AHKA_LIMITS_DEG)) for limit in AHKA_LIMITS_DEG]
    crossings += [(abs(jlo_deg - limit), 3 * _step(jlo_deg, limit, JLO_LIMITS_DEG)) for limit in JLO_LIMITS_DEG]
    distance, step = min(crossings)
    return cpak_type(ahka_deg, jlo_deg) + step if distance < NEAR_DEG else None


def cpak_values(ahka_deg: float, jlo_deg: float) -> dict[str, float]:
    """The columns `cpak` and `cpak_near`, as far as they have values."""
    if not math.isfinite(ahka_deg + jlo_deg):
        return {}
    types = {"cpak": cpak_type(ahka_deg, jlo_deg), "cpak_near": nearby_type(ahka_deg, jlo_deg)}
    return {name: float(each) for name, each in types.items() if each}


def _third(value: float, limits: tuple[float, float]) -> int:
    return int(round(value, 2) >= limits[0]) + int(round(value, 2) > limits[1])


def _step(value: float, limit: float, limits: tuple[float, float]) -> int:
    """1 if crossing this limit leads to the next third, and -1 if to the one before."""
    return 1 if _third(value, limits) <= limits.index(limit) else -1
