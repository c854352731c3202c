"""The graph on made-up detections: true positions with noise, and the mistakes that detectors make."""

import numpy as np

from benchmarks.bead_phantoms import chewing_paths
from KneeLandmarksLib.tracking.detectors.candidates import Detections, Kind
from KneeLandmarksLib.tracking.epipolar import Epipolar
from KneeLandmarksLib.tracking.graph.linking import link_tracklets
from KneeLandmarksLib.tracking.graph.track_graph import TrackGraph
from KneeLandmarksLib.tracking.graph.tracklets import extract_tracklets
from KneeLandmarksLib.tracking.simulation.recording import Recording

RECORDING = Recording(1, 120)
TRUTH = RECORDING.truth_px[:, :, 7:]
BONES = [(0, 1), (1, 2), (3, 4), (4, 5)]


def tracklets(kind, frames):
    random = np.random.default_rng(0)
    found = [(random.normal(points, kind.precision_px / 3), np.full(len(points), 0.9)) for points in frames]
    return extract_tracklets(Detections.gather(kind, found, len(kind.members[0])))


def linked(views, truth, epipolar=None):
    labels = np.full(truth.shape, np.nan)
    labels[0] = truth[0]
    graph = TrackGraph(views, labels, epipolar)
    link_tracklets(graph)
    return [np.abs(t.points_px - truth[:, t.view, t.points]).max(axis=(1, 2)) for t in graph.tracks]


def leg_errors(detected, missing=()):
    """Each bone's detector finds the bone and its twin, except in the `missing` frames of the first view."""
    views = [
        [
            tracklets(
                Kind((bone,), 2, 18, 100),
                [
                    p[[bone, BONES[n - 2]],][: 0 if view == 0 and t in missing else 2]
                    for t, p in enumerate(detected[:, view])
                ],
            )
            for n, bone in enumerate(BONES)
        ]
        for view in (0, 1)
    ]
    return np.array(linked(views, TRUTH, Epipolar.from_cameras(*RECORDING.cameras)))


def test_legs_that_cross_unseen_are_not_swapped():
    assert (TRUTH[10, 0, 1, 0] - TRUTH[10, 0, 4, 0]) * (TRUTH[45, 0, 1, 0] - TRUTH[45, 0, 4, 0]) < 0
    errors = leg_errors(TRUTH, missing=range(10, 45))
    assert errors[:, 45:].max() < 4


def test_a_knee_that_slips_along_the_shaft_is_not_believed():
    slipping = TRUTH.copy()
    share = np.interp(np.arange(120), (50, 65, 75, 90), (0, 0.3, 0.3, 0))[:, None]
    slipping[:, 0, 3] += share * (TRUTH[:, 0, 4] - TRUTH[:, 0, 3])
    errors = leg_errors(slipping)
    assert np.nanmax(errors) < 30
    assert errors[:, 95:].max() < 4


def test_the_one_bead_that_comes_out_of_an_overlap_gets_its_own_name():
    frames = np.arange(60.0)[:, None]
    moving = np.array([[20.0, 50], [30, 80], [25, 20]]) + (1.5 * frames * (1, 0))[:, None]
    still = np.broadcast_to([[65.0, 50], [70, 100], [60, 5]], moving.shape)
    truth = np.concatenate([moving, still], axis=1)[:, None]
    # The moving bead 0 reaches the still bead 3 in frame 30, and only the moving one is seen again.
    seen = [[1, 2, 4, 5, *([0, 3] if frame < 28 else [3] if frame < 32 else [0])] for frame in range(60)]
    kind = Kind(tuple((bead,) for bead in range(6)), 0.4, 3, 20, beads=True)
    errors = linked([[tracklets(kind, [truth[t, 0, beads, None] for t, beads in enumerate(seen)])]], truth)
    assert errors[0][40:].max() < 1
    assert np.isnan(errors[3][40:]).all()


def test_fast_beads_are_followed():
    truth = chewing_paths(2, 40, cycle_frames=10, side=512)[:, :1]
    assert np.linalg.norm(np.diff(truth, axis=0), axis=-1).max() > 25
    kind = Kind(tuple((bead,) for bead in range(10)), 0.4, 3, 60, beads=True)
    errors = np.array(linked([[tracklets(kind, truth[:, 0, :, None])]], truth))
    assert np.mean(errors < 1) > 0.95
