"""How far to trust the margins that were found."""

from __future__ import annotations

import numpy as np

from ..core.knee import Knee
from .columns import LOCATIONS, MAIN_WIDTHS
from .margins import Evidence
from .profiles import MM, XS


def uncertainty_shares(knee: Knee, evidence: Evidence) -> dict[str, float]:
    """For each main width, the half-width of the interval that holds nine re-measurements in ten."""
    result = {}
    for name in MAIN_WIDTHS:
        if f"{name}_share" in knee.measurements:
            near = np.abs(XS - LOCATIONS.get(name, knee.measurements.get(f"{name}_x", 0))) < 2.5 * MM
            result[name] = 0.3 * float(np.linalg.norm(evidence.spread[:, near].mean(axis=1)))
    return result


def is_doubtful(evidence: Evidence) -> bool:
    """Whether a margin may be grossly wrong in the weight-bearing part."""
    return bool(evidence.spread[:, :, 16:56].max() > 1.3 * MM)
