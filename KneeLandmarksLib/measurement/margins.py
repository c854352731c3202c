"""Find the two joint margins on the image, starting from the network's outline. Everything is in Duryea's frame.

The femoral margin is the steepest fall in brightness. The tibial one is found by the shoulder of the floor's bright
band, where the rise in brightness ends, and lies a little above it: on real films halfway between the steepest rise
and the crest, where readers put it, and on a plain step at the step. Unlike the steepest rise, the shoulder is not
drawn to the rim that is projected above the floor.

Arrays begin with (femur and tibia, medial and lateral, the 72 profiles of `XS`).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.geometry import Floats
from .curves import STEPS_PER_SPAN, heights, spline
from .frame import Frame
from .profiles import MM, OFFSETS, STEP, XS, along, read_profiles, shifted
from .tracing import settle, trace

# Where the control points lie along the outline's spans. The spines are not measured, and need few.
_FEMORAL_CONTROLS = np.arange(25) / 24
_TIBIAL_CONTROLS = np.r_[0:5:0.5, 5:11, 11:16.1:0.5] / 16
_NEARBY, _LOCAL = along(1 * MM), along(4 * MM)

# Where the femur's fall and the tibia's shoulder lie, on average, below the outlines that the network learned from.
_EXPECTED = np.array([-0.12 * MM, 0.57 * MM]).reshape(2, 1, 1, 1)
# Log-odds for each millimetre of margin: of a full edge, and of leaving the expected place.
_EDGE_ODDS = np.array([1.5, 1.2]).reshape(2, 1, 1, 1)
_PLACE_ODDS = -1.8 * np.log1p(((OFFSETS - _EXPECTED) / (1.3 * MM)) ** 2)
# The floor is the brightest line of its neighbourhood; a rim has brighter bone below it.
_DARKNESS_ODDS, _NEIGHBOURHOOD_STEPS = -1.8, 41
# Edges are judged against the contrast around them, but noise is not raised to an edge where there is none.
_LEAST_CONTRAST = np.array([0.7, 0.5]).reshape(2, 1, 1)
# On real films this is halfway from the steepest rise to the crest, and coarser pixels hardly change it.
_ABOVE_BAND_SHOULDER = 0.27 * MM

# As a gap closes, its dark line stops getting thinner and gets fainter instead. For two blurred steps these are true
# gaps and the gaps that appear, both in blurs, and the steepest fall as a share of an open joint's, plus some noise.
_GAPS, _ACROSS = np.linspace(0.3, 4.5, 22), np.linspace(0, 3, 601)
_SLOPES = np.exp(-0.5 * (_ACROSS[:, None] - _GAPS / 2) ** 2) - np.exp(-0.5 * (_ACROSS[:, None] + _GAPS / 2) ** 2)
_APPARENT, _FALLS = 2 * _ACROSS[_SLOPES.argmax(axis=0)], 0.04 + _SLOPES.max(axis=0)
_RESOLVED = _GAPS > 1.6
# A fainter line is noise. There the margins overlap a little, so that their splines leave no sliver of a gap.
_NO_FALL, _OVERLAP = 0.1, 0.1 * MM


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the image says about the margins.

    `ys` is where they were found, and `spread` the SD of the places that the image would support. `strength` (the
    edge) and `noise` are shares of this knee's typical edge. `inside` tells where the profile lies in the image;
    `seen` is 1 where it does and the margin reaches it, else 0. `blur` is the profiles', which coarse pixels raise.
    """

    ys: Floats
    spread: Floats
    strength: Floats
    noise: Floats
    seen: Floats
    inside: np.ndarray
    blur: float


def find_margins(
    pixels: np.ndarray, aspect: float, frame: Frame, femur: Floats, tibia: Floats
) -> tuple[Floats, Floats, Evidence]:
    """The control points of the femoral and the tibial margin, and the evidence for them.

    `femur` and `tibia` are the outline from lateral to medial. The femur's goes one point past each corner, which
    rounds its ends as the condyles are.
    """
    curves = spline(femur)[STEPS_PER_SPAN:-STEPS_PER_SPAN], spline(tibia)
    guides, exists = map(np.array, zip(_guide(curves[0], lowest=True), _guide(curves[1], lowest=False), strict=True))
    profiles = read_profiles(pixels, aspect, frame, guides)
    seen = (exists & profiles.inside).astype(np.float64)

    responses = np.array([-profiles.slopes[0], -np.gradient(profiles.slopes[1], axis=-1) * (0.75 * MM / STEP)])
    typical, contrast = _contrast(responses, seen)
    grain = (responses - _NEARBY @ responses).std(axis=-1)
    noise = (grain * seen) @ _LOCAL.T / (seen @ _LOCAL.T + 1e-6) / typical
    responses /= contrast[..., None]
    tibial_slopes = profiles.slopes[1] / contrast[1, ..., None]
    paths, spread = _trace_both(responses, tibial_slopes, guides, seen)
    paths, strength = settle(responses, guides, paths, seen)
    strength *= contrast / typical

    ys = guides + paths
    ys[1] -= _above_shoulder(tibial_slopes, paths[1], seen[1], profiles.blur)
    ys = _closed(ys, strength, seen, profiles.blur)
    moves = ys - guides
    return (
        _controls(curves[0], _FEMORAL_CONTROLS, moves[0]),
        _controls(curves[1], _TIBIAL_CONTROLS, moves[1]),
        Evidence(ys, spread, strength, noise, seen, profiles.inside, profiles.blur),
    )


def _guide(curve: Floats, *, lowest: bool) -> tuple[Floats, np.ndarray]:
    """A curve's y at `XS`, level past its ends, and where it really is."""
    ys = heights(curve, XS.ravel(), lowest=lowest)
    exists = np.isfinite(ys)
    if not exists.any():
        return np.zeros(XS.shape), exists.reshape(XS.shape)
    order = np.argsort(XS.ravel()[exists])
    return np.interp(XS, XS.ravel()[exists][order], ys[exists][order]), exists.reshape(XS.shape)


def _contrast(responses: Floats, seen: Floats) -> tuple[Floats, Floats]:
    """The response of a good edge: in the whole of each margin, and around each profile."""
    best = ((_NEARBY @ responses) * (np.abs(OFFSETS - _EXPECTED) < 1.5 * MM)).max(axis=-1)
    ranked = [np.sort(np.append(values[where > 0], 0)) for values, where in zip(best, seen, strict=True)]
    # Above the median, since one compartment may be closed. A margin with no edge at all borrows the other's scale.
    typical = np.array([values[len(values) * 3 // 5] for values in ranked]).reshape(2, 1, 1)
    typical = np.maximum(typical, 0.2 * typical.max()) + 1e-30
    local = (best * seen) @ _LOCAL.T / (seen @ _LOCAL.T + 1e-6)
    return typical, np.maximum(local, _LEAST_CONTRAST * typical)


def _trace_both(responses: Floats, tibial_slopes: Floats, guides: Floats, seen: Floats) -> tuple[Floats, Floats]:
    """Each margin's offset from its guide, with its spread. The femur, being the clearer, goes first."""
    brightness = np.cumsum(tibial_slopes, axis=-1) * (STEP / MM)
    scores = _EDGE_ODDS * responses
    scores[1] += _DARKNESS_ODDS * (ndimage.maximum_filter1d(brightness, _NEIGHBOURHOOD_STEPS, axis=-1) - brightness)
    scores = scores * seen[..., None] + _PLACE_ODDS

    # The underside of the tibial band falls as a condyle does, and a condyle's own cortex has a shoulder.
    lowest = np.maximum(guides[1] - guides[0], 0) + 0.3 * MM
    femoral, femoral_spread = trace(scores[0] - 8 * (np.maximum(OFFSETS - lowest[..., None], 0) / MM) ** 2)
    highest = np.minimum(guides[0] + femoral + 0.3 * MM - guides[1], 0)
    tibial, tibial_spread = trace(scores[1] - 16 * (np.maximum(highest[..., None] - OFFSETS, 0) / MM) ** 2)
    return np.array([femoral, tibial]), np.array([femoral_spread, tibial_spread])


def _above_shoulder(slopes: Floats, shoulder: Floats, seen: Floats, blur: float) -> Floats:
    """How far the tibial margin lies above its shoulder.

    Where the brightness falls again below, as across a band, that is a fixed distance. Where it steps up and
    stays, the margin is the steepest rise itself, which is about one blur up.
    """
    offsets = np.array([-blur - STEP, -blur, -blur + STEP, 2 * blur])
    before, rise, after, below = np.moveaxis(_LOCAL @ (shifted(slopes, shoulder, offsets) * seen[..., None]), -1, 0)
    to_steepest = STEP * (after - before) / (2 * np.maximum(2 * rise - before - after, 0.01))
    step = blur - np.clip(to_steepest, -0.25 * blur, 0.25 * blur)
    banded = np.interp(-below / np.maximum(rise, 0.1), (0.03, 0.2), (0, 1))
    return step + banded * (_ABOVE_BAND_SHOULDER - step)


def _closed(ys: Floats, strength: Floats, seen: Floats, blur: float) -> Floats:
    """Take the blur out of a narrow gap, close it where its dark line fades away, and undo any crossing."""
    apparent, fall = ys[1] - ys[0], strength[0]
    gap = apparent - blur * np.interp(apparent / blur, _APPARENT[_RESOLVED], (_APPARENT - _GAPS)[_RESOLVED])
    by_faintness = np.interp(fall, np.append(_NO_FALL, _FALLS), np.append(-_OVERLAP, _GAPS * blur))
    unresolved = np.interp(apparent / blur, (2.2, 2.6), (1, 0))
    # With no edge to hold it, the femur's margin stays at the outline, which never quite closes a joint.
    edgeless = np.interp(fall, (_NO_FALL, 0.35), (1, 0)) * np.interp(apparent, (2 * MM, 3.2 * MM), (1, 0))
    gap += (np.minimum(by_faintness, apparent) - gap) * unresolved
    gap -= np.maximum(gap - by_faintness, 0) * edgeless
    excess = (apparent - np.maximum(gap, -_OVERLAP)) * seen.min(axis=0)
    # The weaker edge gives way.
    weights = strength[::-1] ** 2 + 0.01
    return ys + excess * weights / weights.sum(axis=0) * np.array([1, -1]).reshape(2, 1, 1)


def _controls(curve: Floats, places: Floats, moves: Floats) -> Floats:
    """Points of the outline, moved onto the margin. The moves die away toward the notch."""
    points = curve[np.rint(places * (len(curve) - 1)).astype(int)]
    xs = np.concatenate([XS[0], (0.42, 0.58), XS[1, ::-1]])
    points[:, 1] += np.interp(points[:, 0], xs, np.concatenate([moves[0], (0, 0), moves[1, ::-1]]))
    return points
