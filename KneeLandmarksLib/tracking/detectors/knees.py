"""Candidates from the knee network, for fluoroscopy that has no labels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...core.errors import InputError
from ...core.geometry import Floats
from ...core.knee import Knee
from ..frames import Frames, Progress, radiograph_of, read_checked, with_cause
from ..graph.track_graph import TrackGraph
from ..points import Labels
from .candidates import Detections, Kind

if TYPE_CHECKING:
    from ...inference.model import Model

_POINT_NAME = re.compile(r"knee\d+_(.+)")
# In widths of the knee: a detection's precision, how near two are the same knee, and the longest step between frames.
_PRECISION, _SAME_KNEE, _LONGEST_STEP = 0.01, 0.12, 0.6
# A knee at the threshold of `doubtful_fit` scores 1 / (1 + this) = 0.71, and a usual one about `_CLEAR_SCORE`.
_DOUBT_WEIGHT, _CLEAR_SCORE = 0.4, 0.85
# A number of knees that fewer than this share of the frames reach is taken for a false detection.
_STRAY_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class KneeCandidates:
    """Each view's detections and the knee of each row. `seeds_px` starts each track, as labels would."""

    names: tuple[str, ...]
    detections: list[list[Detections]]
    knees: list[list[Knee]]
    seeds_px: Floats
    unreadable: list[list[int]]

    def with_all_points(self, labels: Labels) -> Labels:
        """Corrections to some of the knees' points, as labels of all of them."""
        if unknown := [name for name in labels.names if name not in self.names]:
            raise InputError(f"The labels correct {unknown[0]}, but that knee was not found.")
        columns = [labels.names.index(name) if name in labels.names else -1 for name in self.names]
        unlabelled = (np.array(columns) < 0)[:, None]
        return Labels(self.names, {t: np.where(unlabelled, np.nan, px[:, columns]) for t, px in labels.frames.items()})

    def measurements(
        self, graph: TrackGraph, views: Sequence[Frames], trusted: np.ndarray
    ) -> list[dict[str, float | str]]:
        """A row for each tracked knee in each frame. Widths are measured or absent, and never interpolated.

        `trusted` is (frames, views, points): where a point is not lost. A label moves its landmark as it does in a
        review, and the margin with it.
        """
        from ...examinations import examination_of

        rows = []
        for frame in range(graph.count):
            for track in graph.tracks:
                number = track.points[0] // len(track.points) + 1
                row: dict[str, float | str] = {"frame": frame + 1, "view": track.view + 1, "knee": number}
                if track.rows[frame] < 0 or not trusted[frame, track.view, track.points].any():
                    rows.append(row | {"status": "no_knee"})
                    continue
                knee = self.knees[track.view][track.rows[frame]]
                labelled = np.isfinite(graph.labels_px[frame, track.view, track.points, 0])
                if labelled.any():
                    examination = examination_of(knee)
                    knee = examination.measure(examination.move_landmarks(knee, track.points_px[frame]))
                    row["edited"] = " ".join(np.array(knee.scheme.landmarks)[labelled])
                row |= {"status": knee.status, "side": knee.side or "", "reasons": " ".join(knee.reasons)}
                rows.append(row | dict(knee.measurements))
        return rows


def are_corrections(names: Sequence[str], model: Model | None) -> bool:
    """Whether labels of these names correct the model's knees: all are named as `propose_knees` names its points."""
    landmarks = [match[1] for name in names if (match := _POINT_NAME.fullmatch(name))]
    if not names or len(landmarks) < len(names):
        return False
    from ...inference.model import Model

    return set(landmarks) <= set((model or Model.load()).scheme.landmarks)


def propose_knees(views: Sequence[Frames], model: Model | None, progress: Progress) -> KneeCandidates:
    """Run the network on every frame. Knees are numbered across the image, in the frame that shows them best."""
    from ...analysis import analyse
    from ...inference.model import Model

    model, count = model or Model.load(), views[0].count
    found: list[list[list[Knee]]] = [[] for _ in views]
    unreadable: list[list[int]] = [[] for _ in views]
    for number, view in enumerate(views):
        for index, frame in enumerate(read_checked(view, range(count))):
            found[number].append([] if frame is None else analyse(radiograph_of(view, index, frame), model).knees)
            if frame is None:
                unreadable[number].append(index)
            progress("Detecting", number * count + index + 1, len(views) * count)
        if len(unreadable[number]) == count:
            raise InputError(with_cause(f"No frame of {view.name} can be decoded.", view))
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
        kind = Kind(members, _PRECISION * width, _SAME_KNEE * width, _LONGEST_STEP * width, clear_score=_CLEAR_SCORE)
        detections.append([Detections.gather(kind, candidates, size)])
    names = tuple(f"knee{knee + 1}_{name}" for knee in range(most) for name in landmarks)
    knees = [[knee for knees in frames for knee in knees] for frames in found]
    return KneeCandidates(names, detections, knees, seeds_px, unreadable)


def _score(knee: Knee) -> float:
    return 1 / (1 + _DOUBT_WEIGHT * knee.doubt**2)


def _seed_frame(frames: list[list[Knee]]) -> int:
    """The best frame among those with the most knees, not counting a number that only stray frames reach."""
    counts = np.array(list(map(len, frames)))
    usual = np.sort(counts)[::-1][int(_STRAY_SHARE * (counts > 0).sum())]
    return max(np.flatnonzero(counts == usual).tolist(), key=lambda frame: sum(map(_score, frames[frame])))
