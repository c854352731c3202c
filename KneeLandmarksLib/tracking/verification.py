"""Checks points that no rigid body holds against their look in the labelled frames.

A point's patch matches nearly as well after it has slid along a smooth edge, or after its bone has turned and taken the
point elsewhere. So its expected error is the shift that could hide behind what is left of the match: small at a corner
that looks as it did, and large on an edge or after any change of look.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..core.geometry import Floats
from ..core.sampling import Pixels
from .detectors.images import Reduction, bilinear, to_complex
from .epipolar import Epipolar
from .frames import Frames, Progress, read_checked
from .points import State, Tracks
from .rigid.edges import edge_image

# Frames are reduced to about this size, and the lengths below are in their pixels.
_SMALL_PX = 512
_DISC = np.array([complex(x, y) for x in range(-8, 9) for y in range(-8, 9) if x * x + y * y <= 72], np.complex64)
_WEIGHTS = np.exp(-(np.abs(_DISC) ** 2) / 50)
_WEIGHTS /= _WEIGHTS.sum()
_TURNS = np.exp(2j * np.pi * np.arange(24) / 24).astype(np.complex64)
# The largest expected error of a seen point, and how far a match may move a point.
_SEEN_ERROR, _LARGEST_MOVE = 1.0, 3.0
# How far apart two views, or the matches of two labels, may put a point, and the gain if the labels agree.
_AGREEMENT, _AGREED_GAIN = 1.5, 1.7
# The share of a patch's variance that even a perfect match is taken to leave.
_UNSEEN_CHANGE = 0.003
# How widely the directions to a point's companions must differ: 2 for two at a right angle, and 0 for a line.
_LEAST_SPREAD = 0.8
# After this many frames without a match, only the other view can tell that the next one is of the same point.
_LONGEST_GAP = 5


def verify(
    tracks: Tracks,
    alone: np.ndarray,
    in_plane: np.ndarray,
    views: Sequence[Frames],
    epipolar: Epipolar | None,
    progress: Progress,
) -> Tracks:
    """The tracks with the states that their looks earn. `alone` and `in_plane` flag (views, points).

    A point that is `alone` moves to its best match nearby, and without a good one is lost unless others vouch for it.
    One that moves with a bone `in_plane` stays where the bone puts it, and is only inferred without a good match.
    """
    count, factor = views[0].count, max(1, round(max(views[0].shape) / _SMALL_PX))
    estimates_px, errors = tracks.estimates_px.copy(), np.zeros(tracks.states.shape)
    for number, view in enumerate(views):
        if len(points := np.flatnonzero((alone | in_plane)[number])):
            own = np.s_[:, number, points]

            def report(done: int, before: int = number * count) -> None:
                progress("Checking", before + done, len(views) * count)

            estimates_px[own], errors[own] = _matched(view, estimates_px[own], tracks.labelled[own], factor, report)
    held = (errors <= _SEEN_ERROR) & np.isfinite(estimates_px[..., 0])
    confirmed = np.zeros(held.shape, bool)
    if epipolar:
        apart, _, doubt = epipolar.linearise(estimates_px[:, 0], estimates_px[:, 1])
        both, agree = held.all(axis=1), apart**2 < (_AGREEMENT * factor) ** 2 + 4 * doubt
        held &= (agree | ~both)[:, None]
        confirmed |= (both & agree & (doubt < factor**2))[:, None]
    held &= _reached(held, tracks.labelled | confirmed)
    # A point that vanishes for a frame or two between matches is as sure as the smoother says.
    bridged = np.maximum(_since(held), _until(held)) <= 2
    states = np.where(held, State.SEEN, bridged & (tracks.states == State.INFERRED))
    confidence = np.array([0, 0.5, 1])[states] / (1 + (np.minimum(errors, _SEEN_ERROR) / _SEEN_ERROR) ** 2)
    accompanied = (states == State.LOST) & _keeps_its_distances(tracks, states == State.SEEN, factor)
    states, confidence = np.where(accompanied, State.INFERRED, states), np.where(accompanied, 0.25, confidence)
    moves = np.linalg.norm(estimates_px - tracks.estimates_px, axis=-1) / factor
    moved = moves > _AGREEMENT
    unconfirmed = in_plane & ~tracks.labelled & (tracks.states == State.SEEN) & ((states != State.SEEN) | moved)
    judged = alone & ~tracks.labelled
    return replace(
        tracks,
        estimates_px=np.where((judged & held & (moves > 0.5))[..., None], estimates_px, tracks.estimates_px),
        states=np.select([judged, unconfirmed], [states, State.INFERRED], tracks.states).astype(np.uint8),
        confidence=np.select([judged, unconfirmed], [confidence, tracks.confidence / 2], tracks.confidence),
    )


def _keeps_its_distances(tracks: Tracks, seen: np.ndarray, factor: int) -> np.ndarray:
    """Which points lie as far from several `seen` ones as in the nearest labelled frame, as on one bone in a plane.

    Those must lie in different directions, or the point could still slide round them.
    """
    positions, kept = to_complex(tracks.points_px), np.zeros(seen.shape, bool)
    with_labels = np.flatnonzero(tracks.labelled.any(axis=(1, 2)))
    for frame, now in enumerate(positions):
        then = positions[with_labels[np.abs(with_labels - frame).argmin()]]
        offsets, before = (points[:, None] - points[..., None] for points in (now, then))
        alike = (np.abs(np.abs(offsets) - np.abs(before)) < _SEEN_ERROR * factor) & seen[frame][:, None]
        doubled = np.where(alike, np.exp(2j * np.angle(offsets)), 0).sum(axis=-1)
        kept[frame] = alike.sum(axis=-1) - np.abs(doubled) > _LEAST_SPREAD
    return kept


def _since(marks: np.ndarray) -> np.ndarray:
    """For each frame, along the first axis, the number of frames since the last marked one."""
    frames = np.arange(len(marks)).reshape(-1, *[1] * (marks.ndim - 1))
    return frames - np.maximum.accumulate(np.where(marks, frames, -np.inf))


def _until(marks: np.ndarray) -> np.ndarray:
    """For each frame, along the first axis, the number of frames until the next marked one."""
    return _since(marks[::-1])[::-1]


def _reached(held: np.ndarray, certain: np.ndarray) -> np.ndarray:
    """Which frames are joined to a `certain` one, before or after them, by `held` ones with no long gap between."""
    forward, backward = (frames(certain) < frames(frames(held | certain) > _LONGEST_GAP) for frames in (_since, _until))
    return forward | backward


def _matched(
    view: Frames, points_px: Floats, labelled: np.ndarray, factor: int, report: Callable[[int], None]
) -> tuple[Floats, Floats]:
    """One view's (frames, points, 2) points after matching, and their expected errors in reduced pixels."""
    count, each = len(points_px), np.arange(points_px.shape[1])
    with_labels = np.flatnonzero(labelled.any(axis=1)).tolist()
    reduction, looks = None, {}
    for index, frame in zip(with_labels, read_checked(view, with_labels), strict=True):
        if frame is not None:
            reduction = reduction or Reduction.fit(frame, points_px[index], factor)
            positions = reduction.to_small(np.nan_to_num(points_px[index]))
            looks[index] = _patches(edge_image(reduction(frame)), positions, np.ones(len(each)))
    assert reduction
    # Each point is held against its nearest label before the frame, and its nearest after.
    before, after = _since(labelled), _until(labelled)
    frames = np.arange(count)[:, None]
    nearest = np.stack(
        [
            np.where(np.isfinite(before), frames - before, frames + after),
            np.where(np.isfinite(after), frames + after, frames - before),
        ]
    ).astype(int)
    found, (left, slack) = np.stack([points_px] * 2), np.full((2, 2, *labelled.shape), np.inf)
    for index, frame in enumerate(read_checked(view, range(count))):
        report(index + 1)
        if frame is not None:
            image, start = edge_image(reduction(frame)), reduction.to_small(np.nan_to_num(points_px[index]))
            for side, sources in enumerate(nearest[:, index]):
                look = np.stack(
                    [
                        looks[source][:, point] if source in looks else np.zeros((3, len(_DISC)))
                        for point, source in enumerate(sources)
                    ],
                    axis=1,
                )
                positions, left[side, index], slack[side, index] = _aligned(image, start, look)
                found[side, index] = reduction.to_frame(positions)
    # What is left beside a labelled frame is noise, which hides little.
    noise = np.where((np.minimum(before, after) <= 2) & ~labelled, left.min(axis=0), np.inf).min(axis=0)
    noise = np.where(np.isfinite(noise), noise, 0)
    errors = np.sqrt((np.maximum(left - noise, 0) + 0.2 * noise + _UNSEEN_CHANGE) * slack)
    agreed = (nearest[0] != nearest[1]) & (np.linalg.norm(found[0] - found[1], axis=-1) < _AGREEMENT * factor)
    errors[:, agreed & np.isfinite(errors).all(axis=0)] /= _AGREED_GAIN
    best = errors.argmin(axis=0), frames, each
    return found[best], np.where(labelled, 0, errors[best])


def _patches(image: Pixels, positions: np.ndarray, turns: np.ndarray) -> Floats:
    """(3, points, samples): the discs about complex positions less their means, and their slopes along x and y."""
    offsets = (_DISC + np.array([0, 0.5, -0.5, 0.5j, -0.5j])[:, None])[:, None]
    values = bilinear(image, positions[:, None] + turns[:, None] * offsets)[0]
    patches = np.stack([values[0], values[1] - values[2], values[3] - values[4]])
    return patches - (patches @ _WEIGHTS)[..., None]


def _aligned(image: Pixels, start: np.ndarray, look: Floats) -> tuple[np.ndarray, Floats, Floats]:
    """Shift and turn each point's `look` onto the image. Returns the positions, the share of each patch's variance
    that is left, and the squared shift that would leave all of it, in the direction in which it shows least."""

    def unit(patches: Floats) -> Floats:
        return patches / np.sqrt(patches[0] ** 2 @ _WEIGHTS + 1e-12)[:, None]

    def slopes(patches: Floats) -> Floats:
        return np.stack([patches[1], patches[2], patches[2] * _DISC.real - patches[1] * _DISC.imag], axis=1)

    look, turned = unit(look), bilinear(image, start[:, None, None] + _TURNS[:, None] * _DISC)[0]
    turned -= (turned @ _WEIGHTS)[..., None]
    correlations = (turned @ (look[0] * _WEIGHTS)[..., None])[..., 0] / np.sqrt(turned**2 @ _WEIGHTS + 1e-12)
    positions, turns = start, _TURNS[correlations.argmax(axis=1)]
    weighted = slopes(look) * _WEIGHTS
    solve = np.linalg.inv(weighted @ slopes(look).transpose(0, 2, 1) + np.diag([1e-3, 1e-3, 1e-2])) @ weighted
    for _ in range(5):
        patches = unit(_patches(image, positions, turns))
        x, y, angle = np.clip((solve @ (look[0] - patches[0])[..., None])[..., 0].T, -1, 1)
        positions, turns = positions + turns * (x + 1j * y), turns * np.exp(1j * angle)
    # Noise looks like texture in one patch, but two patches do not share it.
    shared = weighted @ slopes(patches).transpose(0, 2, 1)
    shared = (shared + shared.transpose(0, 2, 1)) / 2
    # An arc slides along itself if it also turns.
    shifts = shared[:, :2, :2] - shared[:, :2, 2:] * shared[:, 2:, :2] / (np.abs(shared[:, 2:, 2:]) + 0.002)
    slack = 1 / np.maximum(np.linalg.eigvalsh(shifts)[:, 0], 1e-9)
    return (
        positions,
        (look[0] - patches[0]) ** 2 @ _WEIGHTS,
        np.where(np.abs(positions - start) < _LARGEST_MOVE, slack, np.inf),
    )
