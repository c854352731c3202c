"""Fits a bone's true length from its two views.

Where one end of a bone is covered, its detection may slide along the shaft, which in one view looks just like
foreshortening. Two views tell the difference, even without a calibration.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ...core.geometry import Floats
from ..epipolar import Epipolar

_FEWEST_FRAMES = 20  # In fewer, a bone turns too little to show the angle between the views.
# Perspective, which the model below leaves out, changes lengths by about this share.
_LEAST_SPREAD = 0.02


@dataclass(frozen=True, eq=False)
class Rigidity:
    """One bone's length, and how much it seems to vary, as a share. `cosine` is that of the angle between the views."""

    epipolar: Epipolar
    cosine: float
    length: float
    spread: float

    def deviation(self, first_px: Floats, second_px: Floats) -> Floats:
        """The squared deviation of the length that (..., 2 ends, 2) positions in the two views imply."""
        lengths = _lengths(_components(self.epipolar, first_px, second_px), self.cosine)
        return (np.log(lengths / self.length) / self.spread) ** 2


def fit_rigidity(epipolar: Epipolar, bones: Sequence[tuple[Floats, Floats, np.ndarray]]) -> list[Rigidity | None]:
    """Find the angle between the views under which all bones are most rigid, and each bone's length.

    A bone is its (frames, 2 ends, 2) track in each view, and which frames are labelled.
    """
    components = [_components(epipolar, first, second) for first, second, _ in bones]
    usable = [np.isfinite(values).all(axis=0).sum() >= _FEWEST_FRAMES for values in components]
    if not any(usable):
        return [None] * len(bones)

    def length_variation(cosine: float) -> float:
        logs = [np.log(_lengths(values, cosine)) for values in compress(components, usable)]
        return float(np.nanmedian(np.abs(np.concatenate([log - np.nanmedian(log) for log in logs]))))

    cosine = min(np.cos(np.radians(range(20, 161, 2))).tolist(), key=length_variation)
    spread = max(1.5 * length_variation(cosine), _LEAST_SPREAD)
    fitted: list[Rigidity | None] = []
    for values, (*_, labelled), enough in zip(components, bones, usable, strict=True):
        lengths = _lengths(values, cosine)
        # A slip may last half the sequence, so the labels say which of the tracked lengths is the right one.
        by_labels = lengths[labelled & np.isfinite(lengths)]
        alike = lengths[(np.abs(np.log(lengths[:, None] / by_labels[:20])) < 3 * spread).any(axis=1)]
        fitted.append(Rigidity(epipolar, cosine, float(np.median(alike)), spread) if enough and len(alike) else None)
    return fitted


def _components(epipolar: Epipolar, first_px: Floats, second_px: Floats) -> Floats:
    """(3, ...): a bone's extent across the epipolar lines, which both views share, and along them in each."""
    gradient = epipolar.linearise(first_px.mean(axis=-2), second_px.mean(axis=-2))[1]
    # The gradient's halves point across the lines, and their sizes undo the views' difference in magnification.
    first, second = (
        ((ends[..., 1, :] - ends[..., 0, :]) @ (1, 1j)) * (normal @ (1, -1j))
        for ends, normal in ((first_px, gradient[..., :2]), (second_px, -gradient[..., 2:]))
    )
    return np.array([(first.real + second.real) / 2, first.imag, second.imag])


def _lengths(components: Floats, cosine: float) -> Floats:
    shared, first, second = components
    return np.sqrt(shared**2 + (first**2 + second**2 - 2 * cosine * first * second) / (1 - cosine**2) + 1e-9)
