"""Faults in labels that would spoil a training run or a measurement."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from pathlib import Path
from typing import Literal

import numpy as np

from ..core.errors import InputError
from ..core.knee import Reason
from ..core.knee_scheme import KNEE_LANDMARKS, KNEE_PEAKS, KNEE_ROWS
from .images import read_metadata
from .labelled import Labelled
from .labels import point_names
from .point_names import knee_rows

FaultKind = Literal["unreadable", "outside", "duplicated", "reversed"]
_Problem = tuple[FaultKind, tuple[str, ...], str]

# Shares of the structure's size.
_SAME_STRUCTURE = 0.1
_STEP_BACK = 0.03
_UNUSUAL_MISFIT = 0.05
_SHAPES_COMPARED = 15
# Fewer knees of one side than this could be a few slips among labels that all start on the same side of the screen.
_LEAST_SIDE_SHARE = 0.2


@dataclass(frozen=True)
class Fault:
    """One fault: its kind, the structure that has it, the points concerned, and the problem in words."""

    kind: FaultKind
    label: Labelled
    points: tuple[str, ...]
    problem: str

    def __str__(self) -> str:
        side = f" ({self.label.side})" if self.label.side else ""
        return f"{self.label.source}: {self.label.image.name}{side}: {self.problem}."


def check_labels(labels: Sequence[Labelled]) -> list[Fault]:
    """Every fault of `labels`, as `read_labels` gives them, in their order. Images are opened for their size only.

    The knee's 16 points have a known order. Any other scheme is compared with the typical shape of its own labels.
    """
    names = point_names(labels)
    shapes = np.array([_shape(label, names) for label in labels])
    is_knee = names == KNEE_LANDMARKS
    disorder = {} if is_knee or not labels else _compare_with_typical(labels, shapes, names)
    faults = []
    earlier: dict[Path, list[int]] = {}
    for index, (label, shape) in enumerate(zip(labels, shapes, strict=True)):
        problems = list(_coincident(label, is_knee=is_knee))
        of_image, mirrored = _against_image(label)
        problems += of_image
        for other in earlier.setdefault(label.image, []):
            both = np.isfinite(shape - shapes[other])
            if both.any() and np.median(np.abs(shape - shapes[other])[both]) <= _SAME_STRUCTURE * _size(shape):
                elsewhere = labels[other].source.name
                problems.append(("duplicated", (), f"the same structure is labelled in {elsewhere} too"))
                break
        earlier[label.image].append(index)
        problems += _knee_order(label, shape, mirrored=mirrored) if is_knee else disorder.get(index, [])
        faults += [Fault(kind, label, points, problem) for kind, points, problem in problems]
    return faults


def points_outside(label: Labelled, *, within: float) -> list[str]:
    """The points that lie outside their image by at most the share `within` of its size; none if it cannot be read."""
    try:
        rows, columns = read_metadata(label.image).shape
    except InputError:
        return []
    size = np.array([columns, rows])
    outside = [names[0] for _, names, _ in _outside(label, rows, columns)]
    return [name for name in outside if (np.abs(label.points_px[name] - size / 2) <= (0.5 + within) * size).all()]


def knee_reasons(label: Labelled) -> tuple[Reason, ...]:
    """Why a knee's points, which no model has vouched for, need review. Its image need not exist."""
    problems, mirrored = _against_image(label)
    found = {Reason.CUT_BY_EDGE for kind, _, _ in problems if kind == "outside"}
    shape = _shape(label, KNEE_LANDMARKS)
    if any(_coincident(label, is_knee=True)) or any(_knee_order(replace(label, side=None), shape, mirrored=mirrored)):
        found.add(Reason.IMPLAUSIBLE_SHAPE)
    elif any(_knee_order(label, shape, mirrored=mirrored)):
        # Either the side is wrong or the points run from medial to lateral, which turns the angle's sign.
        found.add(Reason.SIDE_CONFLICT)
    return tuple(reason for reason in Reason if reason in found)


def with_sides(labels: Sequence[Labelled]) -> list[Labelled]:
    """Give knees that were all labelled without a side the side that their points' order shows.

    Only if both sides then occur: a labeller who always starts on the left of the screen makes every knee a right one.
    """
    if any(label.side for label in labels) or point_names(labels) != KNEE_LANDMARKS:
        return list(labels)
    sided = []
    for label in labels:
        left, right = replace(label, side="left"), replace(label, side="right")
        fits_left, fits_right = (Reason.SIDE_CONFLICT not in knee_reasons(each) for each in (left, right))
        sided.append(label if fits_left == fits_right else left if fits_left else right)
    fewest = min(sum(label.side == side for label in sided) for side in ("left", "right"))
    return sided if fewest >= _LEAST_SIDE_SHARE * len(labels) else list(labels)


def _shape(label: Labelled, names: tuple[str, ...]) -> np.ndarray:
    """The points as x + iy, NaN where there is none."""
    return np.array([complex(*label.points_px.get(name, (np.nan,) * 2)) for name in names])


def _against_image(label: Labelled) -> tuple[list[_Problem], bool]:
    """The points outside the label's image, or why that cannot be read; and whether it is mirrored."""
    try:
        metadata = read_metadata(label.image)
    except InputError as error:
        return [("unreadable", (), str(error)[0].lower() + str(error)[1:].rstrip("."))], bool(label.options.mirrored)
    return list(_outside(label, *metadata.shape)), label.is_mirrored(metadata)


def _outside(label: Labelled, rows: int, columns: int) -> Iterator[_Problem]:
    for name, (x, y) in label.points_px.items():
        if not (-0.5 <= x <= columns and -0.5 <= y <= rows):
            yield "outside", (name,), f"{name} at ({x:.1f}, {y:.1f}) is outside the image of {columns} x {rows} pixels"


def _coincident(label: Labelled, *, is_knee: bool) -> Iterator[_Problem]:
    first: dict[tuple[object, ...], str] = {}
    for name, point in label.points_px.items():
        # Where bone meets bone, a femoral and a tibial point may coincide.
        other = first.setdefault((*point, is_knee and name in KNEE_ROWS["femur"]), name)
        if other != name:
            yield "duplicated", (other, name), f"{name} is duplicated: it has the same position as {other}"


def _knee_order(label: Labelled, shape: np.ndarray, *, mirrored: bool) -> Iterator[_Problem]:
    if not (rows := knee_rows(shape)):
        return
    forward = {bone: (row[-1] - row[0]).real > 0 for bone, row in rows.items()}
    rises = []
    for bone, row in rows.items():
        placed = {name: point for name, point in zip(KNEE_ROWS[bone], row, strict=True) if np.isfinite(point)}
        for before, after in pairwise(placed):
            if (placed[after] - placed[before]).real * (1 if forward[bone] else -1) < -_STEP_BACK:
                yield "reversed", (before, after), f"{before} and {after} are in reversed order"
        rises += [(placed[name] - (row[0] + row[-1]) / 2).imag for name in KNEE_PEAKS[bone] if name in placed]
    # With the tibia's row running from lateral to medial, a right knee has its hip on the negative imaginary side.
    knows_side = bool(label.side and rises)
    tibia_forward = not knows_side or (sum(rises) < 0) == ((label.side == "right") != mirrored)
    against = f"for a {label.side} knee" if knows_side else "against the tibia's"
    for bone, names in KNEE_ROWS.items():
        if forward[bone] != tibia_forward:
            problem = f"{names[0]} to {names[-1]} are in reversed order {against}"
            yield "reversed", names, f"{problem}; they must run from lateral to medial"


def _compare_with_typical(
    labels: Sequence[Labelled], shapes: np.ndarray, names: tuple[str, ...]
) -> dict[int, list[_Problem]]:
    """Look for an odd shape that becomes usual once a run of its points is reversed, or two are swapped."""
    complete = np.flatnonzero(np.isfinite(shapes).all(axis=1))
    if len(complete) < 3 or len(names) < 4:
        return {}
    # Left structures are mirrored onto right ones. One without a side may be either.
    shapes = np.array([s.conj() if label.side == "left" else s for s, label in zip(shapes, labels, strict=True)])
    sample = shapes[complete[:: max(len(complete) // _SHAPES_COMPARED, 1)]]
    either = not all(label.side for label in labels)
    typical = min(sample, key=lambda shape: np.median(_misfit(sample, shape, either=either)))
    usual = float(np.median(_misfit(shapes[complete], typical, either=either)))
    found: dict[int, list[_Problem]] = {}
    for index, shape in enumerate(shapes):
        placed = np.flatnonzero(np.isfinite(shape))
        shape, target = shape[placed], typical[placed]
        if len(placed) < 4 or (misfit := _misfit(shape, target, either=either)) < max(3 * usual, _UNUSUAL_MISFIT):
            continue
        best, first, last, whole_run = _best_reordering(shape, target, either=either)
        a, b = names[placed[first]], names[placed[last]]
        if _misfit(shape.conj(), target, either=False) < min(best, misfit / 2):
            problem = f"the points are in reversed order for a {labels[index].side} structure, or its side is wrong"
            found[index] = [("reversed", tuple(names[i] for i in placed), problem)]
        elif best < misfit / 2:
            points = tuple(names[i] for i in placed[first : last + 1]) if whole_run else (a, b)
            found[index] = [("reversed", points, f"{a} {'to' if len(points) > 2 else 'and'} {b} are in reversed order")]
    return found


def _best_reordering(shape: np.ndarray, typical: np.ndarray, *, either: bool) -> tuple[float, int, int, bool]:
    """The least misfit, the two ends that give it, and whether the points between them turn round too."""
    candidates = []
    for first, last in combinations(range(len(shape)), 2):
        swapped, turned = shape.copy(), shape.copy()
        swapped[[first, last]] = shape[[last, first]]
        turned[first : last + 1] = shape[first : last + 1][::-1]
        misfits = _misfit(np.array([swapped, turned]), typical, either=either)
        candidates.append((float(misfits.min()), first, last, bool(misfits.argmin())))
    return min(candidates)


def _misfit(shapes: np.ndarray, typical: np.ndarray, *, either: bool) -> np.ndarray:
    """The Procrustes distance, 0 to 1, from each of (..., N) complex shapes to `typical`, or to its mirror image."""
    shapes, typical = (each - each.mean(axis=-1, keepdims=True) for each in (shapes, typical))
    overlap = np.abs(shapes @ typical.conj())
    if either:
        overlap = np.maximum(overlap, np.abs(shapes @ typical))
    sizes = np.maximum(np.linalg.norm(shapes, axis=-1) * np.linalg.norm(typical), 1e-12)
    return np.sqrt(np.maximum(1 - (overlap / sizes) ** 2, 0))


def _size(shape: np.ndarray) -> float:
    placed = shape[np.isfinite(shape)]
    return 2 * float(np.abs(placed - placed.mean()).max())
