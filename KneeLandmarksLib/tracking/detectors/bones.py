"""The one-shot bone detector (Mothes and Denzler, VISAPP 2017, section 4.1), searched coarse to fine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from ...core.geometry import Floats
from ...core.sampling import Pixels
from .candidates import Candidates, Kind
from .hog import CELL, Background, RotationSearch, hog, turned
from .images import Reduction, to_complex
from .landmarks import LandmarkRefiner
from .patch import WIDE, AxialSearch, Bands, Outline, Template

ANGLES = np.radians(np.arange(0, 360, 12))
# Frames are reduced until a typical bone is about this long.
_BONE_PX = 80
# For each part and frame: the rough poses that are refined, the candidates kept, and the lowest score kept.
_PEAKS, _KEPT, _WEAKEST = 10, 7, 0.3


@dataclass(frozen=True, eq=False)
class _Part:
    points: tuple[int, ...]
    outline: Outline
    labelled: dict[int, np.ndarray]


class _Matcher:
    """Takes rough poses of one part to exact ones."""

    def __init__(self, outline: Outline, examples: Sequence[tuple[Bands, np.ndarray]]) -> None:
        self.outline = outline
        examples = [(self._bands_for_part(bands), pose) for bands, pose in examples]
        self._blurred = Template(outline, [(bands.blurred, pose) for bands, pose in examples], 2)
        self._sharp = Template(outline, [(bands.sharp, pose) for bands, pose in examples], 1)
        self._slide = AxialSearch(self._blurred)

    def __call__(self, bands: Bands, rough: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distinct poses and their scores, best first. `known` poses were right a frame ago, and do not slide."""
        bands = self._bands_for_part(bands)
        poses = self._blurred.refine(bands.blurred, np.concatenate([rough, known]), 3)
        if len(rough):
            poses[: len(rough)] = self._slide(bands.blurred, poses[: len(rough)])
            poses = self._blurred.refine(bands.blurred, poses, 2)
        poses, _ = self._distinct(poses, self._blurred.score(bands.blurred, poses), 0.03, _KEPT + 2)
        poses = self._sharp.refine(bands.sharp, poses, 3)
        return self._distinct(poses, self._sharp.score(bands.sharp, poses), 0.06, _KEPT)

    def settle(self, bands: Bands, pose: np.ndarray) -> np.ndarray:
        """The nearest pose at which the template fits."""
        return self._sharp.refine(self._bands_for_part(bands).sharp, pose[None], 5)[0]

    def _bands_for_part(self, bands: Bands) -> Bands:
        return bands.broad if self.outline.wide else bands

    def _distinct(
        self, poses: np.ndarray, scores: np.ndarray, share: float, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        apart = np.abs(poses[:, None] - poses).max(axis=-1) > share * self.outline.length
        kept: list[int] = []
        for index in np.argsort(-scores)[: (scores > _WEAKEST).sum()]:
            if len(kept) < most and apart[index, kept].all():
                kept.append(index)
        return poses[kept], scores[kept]


class BoneDetector:
    """Finds the parts of one view: bones, the torso, and single points that are no beads.

    `parts` lists each part's point indices. `labels_px` maps frames to (points, 2), and `frames` holds those frames.
    `others` are unlabelled frames from all over the sequence.
    """

    def __init__(
        self,
        parts: Sequence[Sequence[int]],
        labels_px: Mapping[int, Floats],
        frames: Mapping[int, np.ndarray],
        others: Sequence[np.ndarray],
    ) -> None:
        first = max(labels_px, key=lambda frame: np.isfinite(labels_px[frame]).sum())
        point_box_px = max(frames[first].shape) / 20
        lengths = [_extent(labels_px, points) or 2 * point_box_px for points in parts]
        # A frame is never left much above 512 pixels across: the search's cost goes with its area.
        factor = max(1, round(float(np.median(lengths)) / _BONE_PX), round(max(frames[first].shape) / 512))
        self.reduction = Reduction.fit(frames[first], labels_px[first], min(factor, min(frames[first].shape) // 32))
        small = {frame: self.reduction.to_small(points) for frame, points in labels_px.items()}
        self.parts = [_part(points, small, point_box_px / self.reduction.factor) for points in parts]
        labelled = {frame: self.bands(frames[frame]) for frame in labels_px}
        unlabelled = [self.bands(frame) for frame in others]
        self.background = Background.fit([bands.sharp for bands in [*labelled.values(), *unlabelled][-12:]])
        examples = [[(labelled[frame], pose) for frame, pose in part.labelled.items()] for part in self.parts]
        self.discriminants = [self._learn(part.outline, seen) for part, seen in zip(self.parts, examples, strict=True)]
        rows, columns = labelled[first].sharp.shape
        self._searches = [RotationSearch(w, (rows // CELL, columns // CELL), ANGLES) for w in self.discriminants]
        self._matchers = [_Matcher(part.outline, seen) for part, seen in zip(self.parts, examples, strict=True)]
        self._landmarks = [part.outline.landmarks for part in self.parts]
        self._clean_templates(examples, unlabelled)
        self._refiners = {
            number: LandmarkRefiner(
                [(labelled[t].sharp, pose, small[t][list(part.points)]) for t, pose in part.labelled.items()]
            )
            for number, part in enumerate(self.parts)
            if len(part.points) > 2
        }
        self._expected = [np.zeros((0, 2), complex)] * len(parts)
        self._previous, self._index = [(poses, np.zeros(0)) for poses in self._expected], -1
        self.kinds = [self._kind(part) for part in self.parts]

    def bands(self, frame: np.ndarray) -> Bands:
        """The frame as the detector sees it."""
        return Bands.of(self.reduction(frame))

    def detect(self, index: int, frame: np.ndarray) -> list[Candidates]:
        """The candidates for each part. The last frame's are tried too, which carries a bone through a crossing."""
        bands, found = self.bands(frame), []
        features = cache(lambda: self._features(bands))
        for number, (part, match) in enumerate(zip(self.parts, self._matchers, strict=True)):
            known, last = self._expected[number], self._previous[number]
            if index in part.labelled:
                known = np.concatenate([known, part.labelled[index][None]])
            # Every other frame is spared the search, as long as the last frame's best candidates hold up in it.
            spared = index % 2 and index == self._index + 1 and len(known)
            poses, scores = match(bands, known[:0], known) if spared else last
            if not (spared and _scores_kept(scores, last[1])):
                poses, scores = match(bands, self._rough(features(), number), known)
            self._expected[number] = _continued(last[0], poses, 0.25 * part.outline.length)
            self._previous[number] = poses, scores
            landmarks = part.outline.place(poses, self._landmarks[number])
            posed_px, matches = self.reduction.to_frame(landmarks), np.zeros(landmarks.shape)
            if refine := self._refiners.get(number):
                for best in np.flatnonzero(scores > 0.8 * scores.max(initial=0)):
                    landmarks[best], matches[best] = refine(bands.sharp, poses[best], landmarks[best])
            extra = (posed_px, matches) if self.kinds[number].wide else ()
            found.append((self.reduction.to_frame(landmarks), scores, *extra))
        self._index = index
        return found

    def _features(self, bands: Bands) -> Pixels:
        return hog(bands.sharp, self.background.floor) - np.float32(self.background.mean)

    def _rough(self, features: Pixels, number: int) -> np.ndarray:
        """The poses at which a part's discriminant peaks."""
        outline = self.parts[number].outline
        # A slender bone resembles every other ridge; a wide part resembles little.
        centres, angles = self._searches[number].peaks(features, _PEAKS // 2 if outline.wide else _PEAKS)
        ends = np.array([0, outline.length]) - (outline.low + outline.high) / 2
        return centres[:, None] + np.exp(1j * angles)[:, None] * ends

    def _learn(self, outline: Outline, examples: Sequence[tuple[Bands, np.ndarray]]) -> Pixels:
        size = (outline.high - outline.low) / CELL
        rows, columns = (max(3, round(extent)) + 2 for extent in (size.imag, size.real))
        features = []
        for bands, pose in examples:
            centre = outline.place(pose[None], np.array([(outline.low + outline.high) / 2]))[0, 0]
            window = turned(
                bands.sharp, centre, (pose[1] - pose[0]) / abs(pose[1] - pose[0]), (rows * CELL, columns * CELL)
            )
            features.append(hog(window, self.background.floor)[:, 1:-1, 1:-1])
        return self.background.discriminant(np.mean(features, axis=0))

    def _clean_templates(self, examples: list[list[tuple[Bands, np.ndarray]]], unlabelled: Sequence[Bands]) -> None:
        """Rebuild each template as a median with its best matches in other frames, which removes noise and whatever
        lay across the bone. The labels then say where the landmarks lie in the new template."""
        features = list(map(self._features, unlabelled))
        for number, (part, labelled) in enumerate(zip(self.parts, examples, strict=True)):
            if len(part.points) == 1:  # The best match of so small a patch is often another corner.
                continue
            matches = []
            for bands, cells in zip(unlabelled, features, strict=True):
                rough = self._rough(cells, number)
                poses, scores = self._matchers[number](bands, rough, rough[:0])
                matches += [(score, bands, pose) for pose, score in zip(poses[:1], scores[:1], strict=True)]
            matches.sort(key=lambda match: -match[0])
            good = [(bands, pose) for score, bands, pose in matches[: 2 * len(matches) // 3] if score > 0.55]
            if len(good) < 3:
                continue
            matcher = self._matchers[number] = _Matcher(part.outline, labelled + good)
            shifts = []
            for bands, pose in labelled:
                placed = part.outline.place(np.array([pose, matcher.settle(bands, pose)]), part.outline.landmarks)
                shifts.append((placed[0] - placed[1]) * abs(pose[1] - pose[0]) / (pose[1] - pose[0]))
            self._landmarks[number] = part.outline.landmarks + np.mean(shifts, axis=0)

    def _kind(self, part: _Part) -> Kind:
        length_px = part.outline.length * self.reduction.factor
        precision_px = max(0.5 * self.reduction.factor, 0.006 * length_px)
        same_px, wide = max(0.06 * length_px, 3 * precision_px), part.outline.wide and len(part.points) > 2
        return Kind((part.points,), precision_px, same_px, max(0.3 * length_px, 30), wide=wide)


def _scores_kept(scores: np.ndarray, before: np.ndarray) -> bool:
    best = before[:2]
    return 0 < len(best) <= len(scores) and bool((scores[: len(best)] > best - 0.03).all())


def _continued(before: np.ndarray, poses: np.ndarray, reach: float) -> np.ndarray:
    """Where each pose will be in a frame's time, if it goes on as it came from the nearest pose `before`."""
    if not len(before):
        return poses
    steps = poses - before[np.abs(poses[:, None] - before).sum(axis=-1).argmin(axis=1)]
    return poses + steps * (np.abs(steps).max(axis=1, keepdims=True) < reach)


def _extent(labels_px: Mapping[int, Floats], points: Sequence[int]) -> float:
    positions = np.array([to_complex(labelled[list(points)]) for labelled in labels_px.values()])
    return float(np.nan_to_num(np.abs(positions[:, :, None] - positions[:, None])).max())


def _part(points: Sequence[int], labels: Mapping[int, np.ndarray], point_box: float) -> _Part:
    """The box about a part, which is labelled whole in at least one frame, and its labelled poses."""
    shapes = {frame: shape[list(points)] for frame, shape in labels.items() if np.isfinite(shape[list(points)]).all()}
    first = next(iter(shapes.values()))
    distances = np.abs(first[:, None] - first)
    if distances.max() < CELL:
        length = max(point_box, 3.0 * CELL)
        outline = Outline(length, first - first[0] + length / 2, -0.5j * length, length + 0.5j * length, (0.9, 1.1))
        poses = {frame: shape[0] + np.array([-0.5, 0.5]) * length for frame, shape in shapes.items()}
        # One point does not tell its angle, so further labels cannot be laid on the first.
        return _Part(tuple(points), outline, dict(list(poses.items())[:1]))
    ends = list(np.unravel_index(distances.argmax(), distances.shape))
    poses = {frame: shape[ends] for frame, shape in shapes.items() if abs(np.diff(shape[ends])[0]) >= CELL}
    axes = {frame: pose[1] - pose[0] for frame, pose in poses.items()}
    length = float(np.mean(np.abs(list(axes.values()))))
    units = [((shapes[frame] - poses[frame][0]) / axis, abs(axis)) for frame, axis in axes.items()]
    landmarks = np.mean([unit.real * length + 1j * unit.imag * size for unit, size in units], axis=0)
    margin = max(0.08 * length, 1.5 * CELL)
    low = complex(landmarks.real.min() - margin, landmarks.imag.min() - margin)
    high = complex(landmarks.real.max() + margin, landmarks.imag.max() + margin)
    slender = np.ptp(landmarks.imag) < WIDE * length
    return _Part(tuple(points), Outline(length, landmarks, low, high, (0.5, 2.0) if slender else (0.85, 1.15)), poses)
