"""Follow an edge along the joint. Arrays end in (72 profiles, offsets from a guide); leading axes are independent."""

from __future__ import annotations

import numpy as np

from ..core.geometry import Floats
from .profiles import MM, OFFSETS, STEP, X_STEP, along, shifted

# The path is decided on every third profile, about 1.3 mm apart.
_STRIDE = 3
_BEFORE_TRACING = along(0.8 * MM)[1::_STRIDE]
_BETWEEN_NODES = along(1.3 * MM)[:, 1::_STRIDE]
_BETWEEN_NODES /= _BETWEEN_NODES.sum(axis=1, keepdims=True)
# From one node to the next, a path drifts about 0.15 mm from its guide.
_DRIFT = (1 + ((OFFSETS[:, None] - OFFSETS) / (0.15 * MM)) ** 2 / 6) ** -4.0

_ROUNDS = 3
_AVERAGE = along(1.7 * MM)
_WINDOW = np.arange(-6, 7) * STEP
_NEARNESS = np.exp(-0.5 * (_WINDOW / (0.6 * MM)) ** 2)
_FAINT = 0.25
_WEIGHT_OF_NO_EDGE = 0.05
# Whittaker's smoother on third differences, which keeps any arc and halves a ripple 10 mm long.
_THIRD_DIFFERENCES = np.diff(np.eye(len(_AVERAGE)), 3, axis=0)
_ROUGHNESS = (10 * MM / (2 * np.pi * X_STEP)) ** 6 * _THIRD_DIFFERENCES.T @ _THIRD_DIFFERENCES


def trace(scores: Floats) -> tuple[Floats, Floats]:
    """The mean and the SD of a path's offset at each profile, over all smooth paths weighted by their scores.

    `scores` are log-odds for each millimetre of path. The mean changes gradually with the image where the single best
    path would flip, and the SD tells when two edges compete. Rabiner's forward-backward algorithm.
    """
    pooled = np.moveaxis(_BEFORE_TRACING @ scores, -2, 0) * (_STRIDE * X_STEP / MM)
    odds = np.exp(np.maximum(pooled - pooled.max(axis=-1, keepdims=True), -30))
    both_ways = np.stack([odds, odds[::-1]], axis=1)
    expected = np.ones_like(both_ways)
    for node in range(1, len(odds)):
        belief = (expected[node - 1] * both_ways[node - 1]) @ _DRIFT
        expected[node] = belief / belief.sum(axis=-1, keepdims=True)
    chances = expected[:, 0] * odds * expected[::-1, 1]
    chances = np.moveaxis(chances / chances.sum(axis=-1, keepdims=True), 0, -2)
    mean = chances @ OFFSETS
    spread = np.sqrt(np.maximum(chances @ OFFSETS**2 - mean**2, 0))
    return mean @ _BETWEEN_NODES.T, spread @ _BETWEEN_NODES.T


def settle(responses: Floats, guides: Floats, path: Floats, seen: Floats) -> tuple[Floats, Floats]:
    """Move a path onto the crest of `responses`, to a fraction of a step. Returns it with the response along it.

    Profiles are averaged along the path itself, so a curved margin is not cut short. Where the response is faint
    the path moves less, and the arc of its clear part carries on.
    """
    clearness = np.maximum((_AVERAGE @ shifted(responses, path, _WINDOW[4:-4])).max(axis=-1), 0)
    weights: Floats = seen * (_WEIGHT_OF_NO_EDGE + _say(clearness)) + 1e-4
    smoother = np.linalg.inv(_ROUGHNESS + weights[..., None] * np.eye(seen.shape[-1])) * weights[..., None, :]

    def smoothed(offsets: Floats) -> Floats:
        # It is the margin that is smoothed, not its offset: the guide's own wobble must not survive.
        return np.clip((smoother @ (guides + offsets)[..., None])[..., 0] - guides, OFFSETS[0], OFFSETS[-1])

    path = smoothed(path)
    for _ in range(_ROUNDS):
        local: Floats = _AVERAGE @ (shifted(responses, path, _WINDOW) * seen[..., None])
        local /= (seen @ _AVERAGE.T)[..., None] + 1e-6
        peak = (local * _NEARNESS)[..., 1:-1].argmax(axis=-1)
        before, top, after = np.moveaxis(np.take_along_axis(local, peak[..., None] + np.arange(3), axis=-1), -1, 0)
        bend = np.maximum(2 * top - before - after, 1e-9)
        moves = _WINDOW[peak + 1] + STEP * np.clip((after - before) / (2 * bend), -1, 1)
        strength = np.maximum(top, 0)
        path = smoothed(path + moves * _say(strength))
    return path, strength


def _say(strength: Floats) -> Floats:
    """The weight of an edge: near 1 for a clear one, and half for a faint one."""
    return strength**2 / (strength**2 + _FAINT**2)
