"""From linked detections to a position, and its covariance, for every point in every frame.

A Kalman smoother joins the bones that meet at a point, the two views and the frames on either side of a gap.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..core.geometry import Floats
from .epipolar import Epipolar
from .graph.breaks import find_breaks
from .graph.motion import neighbour_motion
from .graph.track_graph import Track, TrackGraph
from .wide_parts import WidePart

_LABEL_PX = 0.01  # The error given to a label, so that nothing moves it.
# A detection that is less clear than this, or that the estimate contradicts, does not make its point `seen`.
LEAST_CLARITY = 0.2
# A shaft fixes a point across the bone better than along it.
_ALONG_BONE = 2.5


@dataclass(frozen=True, eq=False)
class Estimate:
    """Positions (frames, views, points, 2) and their covariances (..., 2, 2). The rest is (frames, views, points):
    where a detection or a label was used, how clear it was (0 to 1), and how sure the point's identity is."""

    points_px: Floats
    covariance: Floats
    seen: np.ndarray
    clarity: Floats
    certainty: Floats

    @property
    def spread_px(self) -> Floats:
        """The root mean square error that the covariance expects."""
        return np.sqrt(np.trace(self.covariance, axis1=-2, axis2=-1))


@dataclass(frozen=True, eq=False)
class _Evidence:
    view: int
    points: list[int]
    points_px: Floats
    information: Floats
    clarity: Floats | None = None


def smooth(graph: TrackGraph, epipolar: Epipolar | None, wide_parts: Mapping[Track, WidePart]) -> Estimate:
    """Estimate every point. A point with no track and no label in a view stays NaN there.

    `wide_parts` take the place of their tracks' detections.
    """
    labels = graph.labels_px
    count, views, points, _ = labels.shape
    labelled = np.isfinite(labels[..., 0])
    rough, certainty, bias = labels.copy(), np.zeros(labelled.shape), np.zeros(labelled.shape)
    precision, acceleration, speed = np.ones((3, views, points))
    leaps = np.zeros(labelled.shape)
    for track in graph.tracks:
        where = (track.view, track.points)
        rough[:, *where] = np.where(np.isfinite(rough[:, *where]), rough[:, *where], track.points_px)
        certainty[:, *where] = np.maximum(certainty[:, *where], _spread_over_gaps(track)[:, None])
        bias[:, *where], precision[where] = _bias_px(track), track.kind.precision_px
        acceleration[where], speed[where] = _typical_motion(track)
        for before, after in find_breaks(track):  # Smoothing across one would spoil the frames on both sides.
            leaps[before:after, *where] = np.linalg.norm(track.points_px[after] - track.points_px[before], axis=-1)
    dynamics = [np.repeat(values.swapaxes(-1, -2), 2, axis=-1) for values in (acceleration, speed, leaps)]
    found = np.isfinite(rough[..., 0])
    estimate = np.nan_to_num(np.apply_along_axis(_interpolated, 0, rough))
    evidence = [
        _fitted(track, wide_parts[track]) if track in wide_parts else _detected(track) for track in graph.tracks
    ]
    for track, part in wide_parts.items():
        spread_px = np.sqrt(np.trace(part.covariance, axis1=-2, axis2=-1))
        spread_px[np.isnan(part.points_px[..., 0])] = np.nan
        bias[:, track.view, track.points] = np.nan_to_num(np.apply_along_axis(_interpolated, 0, spread_px))
    for track in graph.tracks:
        if len(track.points) == 2:  # A bone that ends on a body fixes that point itself.
            shared = [p for p in track.points if any(b.view == track.view and p in b.points for b in wide_parts)]
            bias[:, track.view, shared] *= ~track.placed[:, None]
    evidence += [_bridged(graph, track) for track in graph.tracks if track.kind.beads]
    exact = labelled[..., None, None] * np.eye(2) / _LABEL_PX**2
    fixed = [_Evidence(view, list(range(points)), labels[:, view], exact[:, view]) for view in range(views)]
    centre, weighed = estimate.mean(axis=0), evidence
    for _ in range(2):  # The second time, evidence that the rest contradicts counts for less.
        information, target = _joined(weighed + fixed, centre, count)
        if epipolar:
            residual, gradient, extra = epipolar.linearise(estimate[:, 0], estimate[:, 1])
            variance = (precision**2).mean(axis=0) + extra + found.all(axis=1) * residual**2 / 9
            weight = found.any(axis=0).all(axis=0) / variance
            wanted = (gradient * np.concatenate(np.moveaxis(estimate - centre, 1, 0), axis=-1)).sum(axis=-1) - residual
            information += weight[..., None, None] * gradient[..., :, None] * gradient[..., None, :]
            target += (weight * wanted)[..., None] * gradient
        mean, covariance = _kalman(information, target, *dynamics)
        estimate = mean.reshape(count, points, views, 2).transpose(0, 2, 1, 3) + centre
        weighed = [replace(x, information=x.information * _agreement(x, estimate)[..., None, None]) for x in evidence]
    blocks = np.stack([covariance[..., 2 * v : 2 * v + 2, 2 * v : 2 * v + 2] for v in range(views)], axis=1)
    blocks += (~labelled * bias**2 / 2)[..., None, None] * np.eye(2)
    clarity = labelled.astype(float)
    for item in evidence:
        if item.clarity is not None:
            agreed = item.clarity * _agreement(item, estimate)
            clarity[:, item.view, item.points] = np.maximum(clarity[:, item.view, item.points], agreed)
    estimate = np.where(labelled[..., None], labels, np.where(found[..., None].any(axis=0), estimate, np.nan))
    return Estimate(estimate, blocks, clarity > LEAST_CLARITY, clarity, np.where(labelled, 1.0, certainty))


def _joined(evidence: list[_Evidence], centre: Floats, count: int) -> tuple[Floats, Floats]:
    """The evidence in information form: each point's views side by side, measured from (views, points, 2) centres."""
    views, points, _ = centre.shape
    information, target = np.zeros((count, points, 2 * views, 2 * views)), np.zeros((count, points, 2 * views))
    for item in evidence:
        own = slice(2 * item.view, 2 * item.view + 2)
        offset = np.nan_to_num(item.points_px - centre[item.view, item.points])
        information[:, item.points, own, own] += item.information
        target[:, item.points, own] += (item.information @ offset[..., None])[..., 0]
    return information, target


def _detected(track: Track) -> _Evidence:
    detections, placed = track.tracklets.detections, track.placed
    scores = np.append(detections.scores, track.typical)[track.rows]
    clarity = placed * np.clip(scores / track.typical, 0, 1)
    shape = np.broadcast_to(np.eye(2), (len(placed), 2, 2))
    if len(track.points) == 2:
        axis = np.nan_to_num(track.points_px[:, 1] - track.points_px[:, 0])
        axis /= np.maximum(np.linalg.norm(axis, axis=1, keepdims=True), 1e-9)
        shape = shape - (1 - _ALONG_BONE**-2) * axis[:, :, None] * axis[:, None, :]
    weight = clarity**4 / detections.kind.precision_px**2
    information = (shape * weight[:, None, None])[:, None]
    return _Evidence(track.view, track.points, track.points_px, information, clarity[:, None])


def _fitted(track: Track, part: WidePart) -> _Evidence:
    known = np.isfinite(part.points_px[..., 0])
    close = np.trace(part.covariance, axis1=-2, axis2=-1) < part.tolerance_px**2
    information = np.linalg.inv(part.covariance) * known[..., None, None]
    return _Evidence(track.view, track.points, part.points_px, information, close * part.matched * (part.matched > 0.5))


def _bridged(graph: TrackGraph, track: Track) -> _Evidence:
    """Predict a hidden bead from its neighbours' motion, from both ends of its gap."""
    total, weight = np.zeros((graph.count, 2)), np.zeros(graph.count)
    placed = np.flatnonzero(track.placed)
    bounds = np.concatenate([[-1], placed, [graph.count]])
    for before, after in pairwise(bounds):
        gap = np.arange(before + 1, after)
        for frame, frames in ((before, gap[:100]), (after, gap[::-1][:100])):
            if not len(gap) or not 0 <= frame < graph.count:
                continue
            if guess := neighbour_motion(graph.beads_px[:, track.view], track.points[0], frame, frames):
                # The errors of neighbouring frames are nearly the same, and must not be counted again and again.
                variance = guess[1] * (2 + np.abs(frames - frame))
                total[frames] += (track.points_px[frame] + guess[0]) / variance[:, None]
                weight[frames] += 1 / variance
    points_px = total / np.where(weight > 0, weight, np.nan)[:, None]
    return _Evidence(track.view, track.points, points_px[:, None], (weight[:, None, None] * np.eye(2))[:, None])


def _bias_px(track: Track) -> Floats:
    """(frames, points): the error that smoothing cannot average away, because neighbouring frames share it."""
    if track.bias_px is not None:
        return track.bias_px[None]
    if len(track.points) <= 2:
        return np.zeros((1, 1))
    # A wide part that looks less like its label has turned, and its landmarks have shifted within it.
    scores = np.append(track.tracklets.detections.scores, 0.5)[track.rows]
    return track.kind.same_px * 1.5 * (1 - scores[:, None])


def _typical_motion(track: Track) -> tuple[Floats, Floats]:
    """Each point's typical acceleration and speed."""
    tracklets, points = track.tracklets, track.points_px
    result = []
    for change, fallback in (
        ((points[4:] - 2 * points[2:-2] + points[:-4]) / 4, tracklets.acceleration_px),
        (points[1:] - points[:-1], tracklets.speed_px),
    ):
        sizes = np.linalg.norm(change[np.isfinite(change[:, 0, 0])], axis=-1)
        own = np.percentile(sizes, 85, axis=0) if len(sizes) >= 5 else np.full(points.shape[1], fallback)
        result.append(np.maximum(own, fallback / 3))
    # Over four frames, fast motion is missed.
    bends = np.linalg.norm(np.diff(points, 2, axis=0), axis=-1)
    bends = bends[np.isfinite(bends[:, 0])] - 4 * tracklets.detections.kind.precision_px
    fast = np.percentile(bends, 85, axis=0) if len(bends) >= 5 else tracklets.acceleration_px
    return np.maximum(1.5 * result[0], fast), result[1]


def _spread_over_gaps(track: Track) -> Floats:
    return np.nan_to_num(_interpolated(np.where(track.certainty > 0, track.certainty, np.nan)))


def _interpolated(values: Floats) -> Floats:
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(np.arange(len(values)), known, values[known]) if len(known) else values


def _agreement(item: _Evidence, estimate: Floats) -> Floats:
    """(frames, points): 1 where the evidence lies on the estimate, and a half at three deviations from it."""
    offset = np.nan_to_num(item.points_px - estimate[:, item.view, item.points])
    return 1 / (1 + ((offset[..., None, :] @ item.information @ offset[..., None])[..., 0, 0] / 9) ** 2)


def _kalman(
    information: Floats, target: Floats, acceleration: Floats, speed: Floats, leaps: Floats
) -> tuple[Floats, Floats]:
    """Rauch-Tung-Striebel smoothing of (frames, points, size) positions, given evidence in information form.

    Velocity is a random walk of `acceleration` a frame that fades, so that a lost point does not fly off for ever.
    `leaps` is how far a position may also jump after each frame.
    """
    count, points, size = target.shape
    eye, fading = np.eye(size), np.clip(1 - (acceleration / (2 * speed)) ** 2 / 2, 0.8, 0.995)
    step = np.block([[np.tile(eye, (points, 1, 1))] * 2, [np.zeros((points, size, size)), fading[..., None] * eye]])
    noise = np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], acceleration[..., None] ** 2 * eye)
    means, covariances = np.zeros((count, points, 2 * size, 1)), np.zeros((count, points, 2 * size, 2 * size))
    covariance = np.concatenate([np.full((points, size), 1e6), 4 * speed**2], 1)[..., None] * np.eye(2 * size)
    mean, back = means[0], step.transpose(0, 2, 1)

    def noise_after(frame: int) -> Floats:
        return noise + np.kron([[1, 0], [0, 0]], leaps[frame, ..., None] ** 2 * eye) if leaps[frame].any() else noise

    for frame in range(count):
        gain = covariance[..., :size] @ np.linalg.inv(eye + information[frame] @ covariance[:, :size, :size])
        means[frame] = mean + gain @ (target[frame, ..., None] - information[frame] @ mean[:, :size])
        keep = np.eye(2 * size) - np.concatenate([gain @ information[frame], np.zeros_like(gain)], axis=-1)
        # Joseph's form stays positive where a label cuts a huge variance to almost nothing.
        added = gain @ information[frame] @ gain.transpose(0, 2, 1)
        covariances[frame] = keep @ covariance @ keep.transpose(0, 2, 1) + added
        mean, covariance = step @ means[frame], step @ covariances[frame] @ back + noise_after(frame)
    for frame in reversed(range(count - 1)):
        predicted = step @ covariances[frame] @ back + noise_after(frame)
        gain = np.linalg.solve(predicted, step @ covariances[frame]).transpose(0, 2, 1)
        means[frame] += gain @ (means[frame + 1] - step @ means[frame])
        covariances[frame] += gain @ (covariances[frame + 1] - predicted) @ gain.transpose(0, 2, 1)
    return means[:, :, :size, 0], covariances[:, :, :size, :size]
