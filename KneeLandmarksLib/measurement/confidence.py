"""How far to trust the margins that were found."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from .margins import Evidence
from .profiles import BLUR, MM, XS
from .quantities import LOCATIONS, MAIN_WIDTHS

# Fitted to the 90th percentile of the scatter between retakes of 200 training knees (benchmarks/joint_space.py).
# The landmarks' own uncertainty was tried as a third term, and got no weight: the margins settle on the image.
_PER_NOISE = 0.3 * MM
_PER_SPREAD, _SPREAD_OF_CLEAR_EDGES = 2.3, 0.2 * MM
# Fitted to the change when the same knees are resampled to pixels of 0.5 to 1.4 mm.
_PER_EXCESS_BLUR = 1.3
_IN_CONTACT = 0.4
_LEAST_UNCERTAINTY = 0.02 * MM

# From x = 0.10 to 0.30, and from 0.90 to 0.70.
_BEARING = slice(16, 57)
# Together these limits flag about one training knee in fifty.
_LARGEST_MEAN_SPREAD = 0.36 * MM
_LARGEST_NOISE = 0.45
_LEAST_STRENGTH, _OPEN_GAP = 0.25, 2 * MM


def uncertainty_shares(measurements: Mapping[str, float], evidence: Evidence) -> dict[str, float]:
    """For each main width that was measured, the distance that holds nine re-measurements of one film in ten.

    It grows with the image's noise against the two edges, where edges compete, and with coarse pixels.
    """
    result = {}
    for name in MAIN_WIDTHS:
        if (width := measurements.get(f"{name}_share")) is None:
            continue
        near = np.abs(XS - (LOCATIONS.get(name) or measurements[f"{name}_x"])) < 2.5 * MM
        if not near.any():
            continue
        noise, strength, spread = (
            values[:, near].mean(axis=1) for values in (evidence.noise, evidence.strength, evidence.spread)
        )
        uncertainty = math.hypot(
            _PER_NOISE * math.hypot(*(noise / (strength + 0.1))),
            _PER_SPREAD * max(math.hypot(*spread) - _SPREAD_OF_CLEAR_EDGES, 0),
            _PER_EXCESS_BLUR * (evidence.blur - BLUR),
        )
        # Bone on bone shows no edge, yet a retake mostly gives zero again.
        result[name] = max(uncertainty * (_IN_CONTACT if width < 0.05 * MM else 1), _LEAST_UNCERTAINTY)
    return result


def is_doubtful(evidence: Evidence) -> bool:
    """Whether a margin may be grossly wrong in the weight-bearing part.

    That is so where it leaves the image, drowns in noise, could follow either of two edges, or borders an open gap
    without any edge. A closed joint has no edges either, and is no reason for doubt.
    """
    ys, spread, strength, noise, seen = (
        values[..., _BEARING]
        for values in (evidence.ys, evidence.spread, evidence.strength, evidence.noise, evidence.seen)
    )
    edge_of_gap = np.where((ys[1] - ys[0] > _OPEN_GAP) & (seen > 0), strength, 1)
    return bool(
        not evidence.inside[..., _BEARING].all()
        or np.median(noise, axis=(1, 2)).min() > _LARGEST_NOISE
        or (spread * seen).mean(axis=-1).max() > _LARGEST_MEAN_SPREAD
        or edge_of_gap.mean(axis=-1).min() < _LEAST_STRENGTH
    )
