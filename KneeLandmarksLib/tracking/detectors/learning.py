"""Which detector each labelled point gets, and the pass that runs the detectors over the views."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from ...core.errors import InputError
from ...core.geometry import Floats
from ..frames import Frames, Progress, read_checked, with_cause
from ..points import Skeleton
from .beads import Spot, bead_detectors, find_beads, find_spots
from .bones import BoneDetector
from .candidates import Candidates, Detections, Detector

# The frames that are held in memory: labelled ones and others while learning, and those read ahead while detecting.
_MOST_LABELLED_FRAMES, _BACKGROUND_FRAMES, _FRAMES_AHEAD = 24, 15, 3


def learn_detectors(
    view: Frames, names: Sequence[str], labels_px: Floats, skeleton: Skeleton, *, check: bool = True
) -> list[Detector]:
    """The detectors of one view, from its (frames, points, 2) labels.

    A declared part needs one frame with all its labelled points. Any other point is a bead if it lies on one, and
    otherwise a part of its own. With `check`, labels that seem to be of another video are refused.
    """
    known = np.isfinite(labels_px[..., 0])
    if not known.any():
        raise InputError(f"No point is labelled in {view.name}. Label the same points in each view.")
    parts = []
    for part in skeleton.parts.values():
        points = np.array([names.index(name) for name in part])
        parts.append(points[known[known[:, points].sum(axis=1).argmax(), points]].tolist())
    parts = [points for points in parts if points]
    free = [int(point) for point in np.flatnonzero(known.any(axis=0)) if not any(point in part for part in parts)]
    labelled = np.flatnonzero(known.any(axis=1))
    needed = {int(known[:, points].all(axis=1).argmax()) for points in [*parts, *([point] for point in free)]}
    indices = sorted(needed | set(labelled[:: len(labelled) // _MOST_LABELLED_FRAMES + 1].tolist()))
    frames = {}
    for index, frame in zip(indices, read_checked(view, indices), strict=True):
        if frame is None:
            raise InputError(with_cause(f"Frame {index + 1} of {view.name} is labelled, but cannot be decoded.", view))
        frames[index] = frame
    spots = find_spots({p: [(frames[t], labels_px[t, p]) for t in indices if known[t, p]][:2] for p in free})
    first = max(indices, key=lambda index: known[index].sum())
    if check:
        _check_labels_fit(view.name, frames[first], labels_px[first], free, spots)
    parts += [[point] for point in free if point not in spots]
    detectors: list[Detector] = [*bead_detectors(spots, view.shape)]
    if parts:
        spread = sorted(set(np.linspace(0, view.count - 1, _BACKGROUND_FRAMES).astype(int).tolist()) - set(indices))
        others = [frame for frame in read_checked(view, spread) if frame is not None]
        detectors.append(BoneDetector(parts, {index: labels_px[index] for index in indices}, frames, others))
    return detectors


def _check_labels_fit(name: str, frame: np.ndarray, labels_px: Floats, free: list[int], spots: dict[int, Spot]) -> None:
    """Refuse labels that lie on blank image or beside the beads, as those of another recording or camera do."""
    advice = "Are the labels for another video or frame, are the cameras in another order, or is y counted upward?"
    corners = np.maximum(np.rint(labels_px[np.isfinite(labels_px[:, 0])]).astype(int) - 8, 0)
    blank = sum(
        np.ptp(frame[y : y + 17, x : x + 17].astype(float)) <= np.ptp(frame.astype(float)) / 100 for x, y in corners
    )
    if blank > len(corners) / 3:
        raise InputError(f"In {name}, {blank} of {len(corners)} labels lie where the image is blank. {advice}")
    if 2 * len(spots) >= len(free):
        return
    beads = max(
        int((find_beads(frame, size, sign, 200)[1] > 0.75).sum()) for size in (1.3, 2.6, 5.2) for sign in (-1, 1)
    )
    if beads >= max(3, len(free) / 2):
        raise InputError(
            f"{name} shows {beads} beads, but only {len(spots)} of {len(free)} labels lie on one. {advice} "
            "If the points are no beads, list them in a bones file."
        )


def detect_all(
    views: Sequence[Frames], detectors: Sequence[Sequence[Detector]], progress: Progress
) -> tuple[list[list[Detections]], list[list[int]]]:
    """Each view's detections of each kind, and its frames that could not be decoded.

    Frames are read on this thread, a few ahead of the detectors, which have a thread for each view.
    """
    count = views[0].count
    found: list[list[list[Candidates] | None]] = [[] for _ in views]
    pending: deque[list[Future[list[Candidates] | None]]] = deque()

    def detect(view: int, index: int, frame: np.ndarray | None) -> list[Candidates] | None:
        return None if frame is None else [x for detector in detectors[view] for x in detector.detect(index, frame)]

    def collect() -> None:
        for results, future in zip(found, pending.popleft(), strict=True):
            results.append(future.result())
        progress("Detecting", len(found[0]), count)

    with ExitStack() as stack:
        workers = [stack.enter_context(ThreadPoolExecutor(1)) for _ in views]
        for index, frames in enumerate(zip(*(read_checked(view, range(count)) for view in views), strict=True)):
            # A copy, since the source may fill the same buffer with its next frame.
            copies = [None if frame is None else frame.copy() for frame in frames]
            pending.append([worker.submit(detect, view, index, copies[view]) for view, worker in enumerate(workers)])
            if len(pending) > _FRAMES_AHEAD:
                collect()
        while pending:
            collect()
    detections = [
        [
            Detections.gather(kind, [frame[number] if frame else None for frame in results], len(kind.members[0]))
            for number, kind in enumerate(kind for detector in view for kind in detector.kinds)
        ]
        for view, results in zip(detectors, found, strict=True)
    ]
    return detections, [[index for index, frame in enumerate(results) if frame is None] for results in found]
