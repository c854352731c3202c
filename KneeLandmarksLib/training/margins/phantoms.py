"""Computed compartments. Their margins are exact, so they teach the precision that no tracing of a real film has."""

from __future__ import annotations

import numpy as np
from scipy import ndimage, special

from ...measurement.views import COMPARTMENT, TYPICAL_WIDTH_MM
from ..transforms.compartments import ROW_MM, Compartment

# An exact target counts for more than a traced one.
_TRUST = 2.0


def phantom(rng: np.random.Generator) -> Compartment:
    """Two plain bones with a gap of up to 10 mm or none, and perhaps a subchondral band and a projected rim."""
    uniform = rng.uniform
    x = 0.205 + COMPARTMENT.xs
    inward = x - uniform(0.16, 0.24)
    rise = 0.17 * np.tanh((uniform(0, 1.5) * inward**2 + uniform(0, 16) * inward**3) / 0.17)
    femur = TYPICAL_WIDTH_MM * (rng.normal(0, 0.03) * inward - np.where(inward < 0, uniform(0, 2.8) * inward**2, rise))
    # A gap under 1 mm shows as a fainter line and not a thinner one, which takes the most examples to learn.
    least = rng.choice([uniform(-1.5, 0), uniform(0, 1.2), uniform(1, 10)], p=[0.15, 0.45, 0.4])
    gap = np.maximum(least + uniform(-15 * max(least, 0), 160) * (x - uniform(0.1, 0.24)) ** 2, 0)
    femur += 1.5 + rng.normal(0, 0.8) - (femur + gap / 2)[len(x) // 2]
    tibia = femur + gap

    y, blur = COMPARTMENT.ys[:, None] * TYPICAL_WIDTH_MM, uniform(0.14, 0.33)

    def below(curve: np.ndarray) -> np.ndarray:
        return ((y - curve) / np.hypot(1, np.gradient(curve) / ROW_MM)).astype(np.float32)

    femoral, tibial = special.ndtr(-below(femur) / blur), special.ndtr(below(tibia) / blur)
    rim = tibia
    if rng.random() < 0.3:
        band, width = uniform(0, 1.2), np.hypot(blur, uniform(0.25, 0.45))
        tibial += band * 0.35 / width * np.exp(-0.5 * ((below(tibia) - 0.3) / width) ** 2)
        if rng.random() < 0.6:
            rim = tibia - (1.2 + 8.5 * rng.random() ** 2) * (np.tanh(12 * x) if rng.random() < 0.5 else 1)
            tibial += uniform(0.1, 0.4 + 1.5 * band) * special.ndtr(below(rim) / blur)
        # On a band, readers' margins lie halfway between its steepest rise and its crest.
        tibia = tibia + np.minimum(0.15 * min(band / 0.5, 1), gap)
    ends = uniform(-0.01, 0.045) + rng.normal(0, 0.008, (2, 1)) * (rng.random() < 0.5)
    sides = special.ndtr((x - ends) * TYPICAL_WIDTH_MM / blur)
    view = femoral * sides[0] * (np.exp(rng.normal(0, 0.25)) if rng.random() < 0.4 else 1) + tibial * sides[1]
    if rng.random() < 0.3:
        view += rng.normal(0, 0.01) * y + rng.normal(0, 0.5) * x
    view += 0.15 * rng.random() ** 3 * ndimage.gaussian_filter(rng.standard_normal(view.shape), blur / ROW_MM)
    curves = np.array([femur, tibia, rim]) / ROW_MM + (COMPARTMENT.rows - 1) / 2
    curves[:, x < ends.max() + 0.01] = np.nan
    return Compartment(view.astype(np.float32), curves, np.full(curves.shape, _TRUST), bool(rng.integers(2)))
