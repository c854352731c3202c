"""The landmarks of a wide part, such as the torso, each with an uncertainty of its own.

A part's pose places them only roughly, and the window about one may match a crossing limb, the next vertebra or its
twin. So the pose is the prior of a nearly rigid body that turns, and a match counts as far as it is likely right.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats
from .epipolar import Epipolar
from .graph.track_graph import Track, TrackGraph

# In units of the part's precision: the largest expected error of a landmark that is not lost, how far one strays from
# a rigid body, how far the pose is off for each unit of score that it lacks, and how far a window is searched for.
_TOLERANCE = 2.5
_FLEX = 0.7
_SHIFT = 7.0
_SEARCHED = 8.0
# For each unit of score that a part lacks: how far its outline shears, and how far it has turned, in radians.
_SHEAR = 0.3
_TURN = 1.5
# One view shows no depth. A landmark is then taken to lie this share of the part's length off its plane.
_DEPTH = 0.09
_MOST_VALUES = 1_000_000  # In the covariances of the frames that are fitted at once.


@dataclass(frozen=True, eq=False)
class Observations:
    """Where the pose put the landmarks and where their windows matched, (frames, views, points, 2), how well they
    matched, (frames, views, points), and the part's score, (frames, views). All are NaN where it was not detected."""

    posed_px: Floats
    matched_px: Floats
    matches: Floats
    scores: Floats


@dataclass(frozen=True, eq=False)
class WidePart:
    """One view of a wide part: positions (frames, points, 2), NaN where it was not detected, their covariances
    (frames, points, 2, 2), the chance that each one's match is right, and the largest expected error allowed."""

    points_px: Floats
    covariance: Floats
    matched: Floats
    tolerance_px: float


def fit_wide_parts(graph: TrackGraph, epipolar: Epipolar | None) -> dict[Track, WidePart]:
    """Fit every tracked wide part. Its two views are fitted together if one frame has all its labels in both."""
    groups: dict[tuple[int, ...], list[Track]] = {}
    for track in graph.tracks:
        if track.kind.wide:
            groups.setdefault(tuple(track.points), []).append(track)
    wide_parts = {}
    for points, group in groups.items():
        labels = graph.labels_px[:, :, points]
        whole = np.asarray(np.isfinite(labels).all(axis=(2, 3)))
        for tracks in [group] if whole.all(axis=1).any() else [[track] for track in group]:
            views = [track.view for track in tracks]
            observations = Observations(*(np.stack(both, axis=1) for both in zip(*map(_observed, tracks), strict=True)))
            precision_px = np.array([track.kind.precision_px for track in tracks])
            shape_px = labels[whole[:, views].all(axis=1).argmax(), views]
            points_px, covariance, right = fit_part(observations, shape_px, precision_px, epipolar)
            for n, track in enumerate(tracks):
                wide_parts[track] = WidePart(
                    points_px[:, n], covariance[:, n], right[:, n], _TOLERANCE * precision_px[n]
                )
    return wide_parts


def _observed(track: Track) -> list[Floats]:
    found = track.tracklets.detections
    columns = (
        values for values in (found.posed_px, found.points_px, found.matches, found.scores) if values is not None
    )
    return [np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[track.rows] for values in columns]


def fit_part(
    observations: Observations, shape_px: Floats, precision_px: Floats, epipolar: Epipolar | None
) -> tuple[Floats, Floats, Floats]:
    """Positions (frames, views, points, 2), their covariances (..., 2, 2), and the chance that each match is right.

    `shape_px` is a labelled frame, (views, points, 2), and `precision_px` is (views,).
    """
    step, runs = max(1, _MOST_VALUES // shape_px.size**2), []
    for start in range(0, len(observations.scores), step):
        run = Observations(*(values[start : start + step] for values in vars(observations).values()))
        runs.append(_fit(run, shape_px, precision_px, epipolar))
    points_px, covariance, right = map(np.concatenate, zip(*runs, strict=True))
    return np.where(np.isfinite(observations.posed_px), points_px, np.nan), covariance, right


def _fit(
    observations: Observations, shape_px: Floats, precision_px: Floats, epipolar: Epipolar | None
) -> tuple[Floats, Floats, Floats]:
    count, views, points = layout = observations.matches.shape
    posed = np.nan_to_num(observations.posed_px)
    mean = posed.reshape(count, -1).copy()
    covariance = _prior(shape_px, precision_px, 1 - np.nan_to_num(observations.scores))
    if epipolar and views == 2:
        both = np.isfinite(observations.scores).all(axis=1)
        residual, gradient, extra = epipolar.linearise(posed[:, 0], posed[:, 1])
        slopes = np.einsum("t,tpvc,pq->tpvqc", both, gradient.reshape(count, points, 2, 2), np.eye(points))
        slopes = slopes.reshape(count, points, -1)
        shared = slopes @ covariance
        noise = (extra + (precision_px**2).mean() / 4)[..., None] * np.eye(points)
        gain = np.linalg.solve(shared @ slopes.swapaxes(1, 2) + noise, shared).swapaxes(1, 2)
        mean -= (gain @ residual[..., None])[..., 0]
        covariance -= gain @ shared
    matches, matched = np.nan_to_num(observations.matches).reshape(count, -1), np.nan_to_num(observations.matched_px)
    frames, right = np.arange(count), np.zeros(matches.shape)
    # The best matches go first, and so the doubtful ones meet a firm expectation.
    for which in np.argsort(-matches, axis=1).T:
        rows = frames[:, None], 2 * which[:, None] + (0, 1)
        match, precision = matches[frames, which], precision_px[which // points]
        shared, offset = covariance[rows], (matched.reshape(count, -1)[rows] - mean[rows])[..., None]
        noise = (precision * (0.3 + 3 * (1 - match))) ** 2
        inverse = np.linalg.inv(np.take_along_axis(shared, rows[1][:, None], 2) + noise[:, None, None] * np.eye(2))
        # A wrong match lies anywhere in the area searched. A right one does too, if the expectation is vague.
        sharpness = 1 + np.sqrt(np.linalg.det(inverse)) * (2 * _SEARCHED * precision) ** 2 / (2 * np.pi)
        # The tails are heavy, so that a clear match outweighs a body that is less rigid than expected.
        fits = sharpness / (1 + (offset.swapaxes(1, 2) @ inverse @ offset)[:, 0, 0] / 4) ** 3
        odds = fits * (np.maximum(match - 0.5, 0) / (1.01 - match)) ** 2
        chance = right[frames, which] = odds / (1 + odds)
        gain = shared.swapaxes(1, 2) @ inverse
        move, weight = gain @ offset, chance[:, None, None]
        mean += (weight * move)[..., 0]
        # Where a match may as well be wrong as right, the distance between the two answers adds to the doubt.
        covariance += (weight * (1 - weight) * move) @ move.swapaxes(1, 2) - (weight * gain) @ shared
    blocks = np.einsum("tiaib->tiab", covariance.reshape(count, -1, 2, matches.shape[1], 2))
    return mean.reshape(*layout, 2), blocks.reshape(*layout, 2, 2).copy(), right.reshape(layout)


def _prior(shape_px: Floats, precision_px: Floats, unlike: Floats) -> Floats:
    """The covariance of the landmarks about the pose. The less a part is like its label, the more it has turned."""
    views, points, _ = shape_px.shape
    centred = shape_px - shape_px.mean(axis=1, keepdims=True)
    covariance = np.zeros((len(unlike), shape_px.size, shape_px.size))
    for view, (flat, precision) in enumerate(zip(centred, precision_px, strict=True)):
        if views == 2:  # What this view's layout does not explain of the other's is depth.
            depth = centred[1 - view] - flat @ np.linalg.lstsq(flat, centred[1 - view], rcond=None)[0]
        else:
            depth = _DEPTH * np.linalg.norm(flat[:, None] - flat, axis=-1).max() * np.eye(points)
        turning = (_SHIFT * precision) ** 2 + _SHEAR**2 * flat @ flat.T + _TURN**2 * depth @ depth.T
        each = (unlike[:, view, None, None] + 0.02) ** 2 * turning + (_FLEX * precision) ** 2 * np.eye(points)
        own = slice(2 * points * view, 2 * points * (view + 1))
        covariance[:, own, own] = np.kron(each, np.eye(2))
    return covariance
