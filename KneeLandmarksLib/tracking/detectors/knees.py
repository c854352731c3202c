"""Candidates from the knee network, for fluoroscopy that has no labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ...core.errors import InputError
from ...core.geometry import Floats
from ...core.knee import Knee
from ...core.radiograph import Radiograph
from ..frames import Frames, Progress, read_checked
from ..graph.board import Board
from .candidates import Detections, Kind

if TYPE_CHECKING:
    from ...inference.model import Model


@dataclass(frozen=True, eq=False)
class KneeCandidates:
    """Each view's detections and the knee of each row. `seeds_px` starts each track, as labels would."""

    names: tuple[str, ...]
    detections: list[list[Detections]]
    knees: list[list[Knee]]
    seeds_px: Floats
    unreadable: list[list[int]]

    def measurements(self, board: Board, labels_px: Floats, trusted: np.ndarray) -> list[dict[str, float | str]]:
        """A row for each tracked knee in each frame. Widths are measured or absent, and never interpolated.

        `trusted` is (frames, views, points): where a point is not lost.
        """
        from ...measurement.measure import remeasure

        rows = []
        for frame in range(board.count):
            for track in board.tracks:
                number = track.points[0] // len(track.points) + 1
                row: dict[str, float | str] = {"frame": frame + 1, "view": track.view + 1, "knee": number}
                if track.rows[frame] < 0 or not trusted[frame, track.view, track.points].any():
                    rows.append(row | {"status": "no_knee"})
                    continue
                knee = self.knees[track.view][track.rows[frame]]
                if np.isfinite(labels_px[frame, track.view, track.points]).any():
                    knee = remeasure(replace(knee, points_px=track.points_px[frame]))
                row |= {"status": knee.status, "side": knee.side or "", "reasons": " ".join(knee.reasons)}
                rows.append(row | dict(knee.measurements))
        return rows


def propose_knees(views: Sequence[Frames], model: Model | None, progress: Progress) -> KneeCandidates:
    """Run the network on every frame. Knees are numbered across the image, in the frame that shows them best."""
    from ...analysis import analyse
    from ...inference.model import Model

    model, count = model or Model.load(), views[0].count
    found: list[list[list[Knee]]] = [[] for _ in views]
    unreadable: list[list[int]] = [[] for _ in views]
    for number, view in enumerate(views):
        for index, frame in enumerate(read_checked(view, range(count))):
            found[number].append([] if frame is None else analyse(Radiograph(frame, view.spacing), model).knees)
            unreadable[number] += [index] * (frame is None)
            progress("Detecting", number * count + index + 1, len(views) * count)
        if len(unreadable[number]) == count:
            raise InputError(f"No frame of {view.name} can be decoded. The file is damaged, or its decoder is missing.")
    seeds = [_seed_frame(frames) for frames in found]
    most = max(len(frames[seed]) for frames, seed in zip(found, seeds, strict=True))
    if not most:
        raise InputError(
            f"No frontal knee was found in {' or '.join(view.name for view in views)}. "
            "To track anything else, label one frame (--labels)."
        )
    landmarks = model.scheme.landmarks
    size = len(landmarks)
    seeds_px, detections = np.full((count, len(views), most * size, 2), np.nan), []
    for number, (frames, seed) in enumerate(zip(found, seeds, strict=True)):
        shapes = [knee.points_px for knee in frames[seed]]
        seeds_px[seed, number, : len(shapes) * size] = np.reshape(shapes, (-1, 2))
        width = max((float(np.ptp(shape, axis=0).max()) for shape in shapes), default=1.0)
        members = tuple(tuple(range(knee * size, (knee + 1) * size)) for knee in range(len(shapes)))
        candidates = [
            (np.reshape([knee.points_px for knee in knees], (-1, size, 2)), np.array(list(map(_score, knees))))
            for knees in frames
        ]
        kind = Kind(members, 0.01 * width, 0.12 * width, 0.6 * width, clear_score=0.85)
        detections.append([Detections.gather(kind, candidates, size)])
    names = tuple(f"knee{knee + 1}_{name}" for knee in range(most) for name in landmarks)
    knees = [[knee for knees in frames for knee in knees] for frames in found]
    return KneeCandidates(names, detections, knees, seeds_px, unreadable)


def _score(knee: Knee) -> float:
    return 1 / (1 + 0.4 * knee.doubt**2)


def _seed_frame(frames: list[list[Knee]]) -> int:
    """The best frame among those with the most knees, not counting a number that only stray frames reach."""
    counts = np.array(list(map(len, frames)))
    usual = np.sort(counts)[::-1][(counts > 0).sum() // 5]
    return max(np.flatnonzero(counts == usual).tolist(), key=lambda frame: sum(map(_score, frames[frame])))
