"""Severe knees and altered films for stage 1."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="needs the `train` extra")

from KneeLandmarksLib.core.geometry import Pose, scaling, transform
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.training.landmarks.finder import FinderObjective, _truths
from KneeLandmarksLib.training.landmarks.scenes import Instance, Scene
from KneeLandmarksLib.training.transforms.clutter import harshly_toned, in_band
from KneeLandmarksLib.training.transforms.deformity import Deformity, JointLine

KNEE = Scheme(KNEE_LANDMARKS, sided=True)
POSE = Pose(64, 64, 80)


def flat_knee(gap):
    rows = [[(x, y) for x in np.linspace(-0.5, 0.5, count)] for count, y in ((9, gap / 2), (7, -gap / 2))]
    return Instance(POSE, transform(POSE.unit_to_image, np.concatenate(rows)))


def test_deforming_closes_a_compartment_and_more_often_the_medial():
    pixels = np.ones((128, 128), np.float32)
    pixels[61:68] = 0
    joint, rng = JointLine.of(flat_knee(7 / 80).unit_points, KNEE), np.random.default_rng(0)
    windows = [Deformity.draw(joint, rng).sample(pixels, np.eye(3), POSE.unit_to_image, 128, rng) for _ in range(40)]
    lateral, medial = np.array([(window[:, [38, 90]] < 0.5).sum(axis=0) for window in windows]).T
    assert np.minimum(lateral, medial).max() <= 3
    assert 0 < (lateral < medial).sum() < (medial < lateral).sum()


def test_only_a_knee_with_points_has_a_joint_line():
    assert JointLine.of(np.eye(2), Scheme(("a", "b"))) is None
    assert JointLine.of(np.full((16, 2), np.nan), KNEE) is None


def test_the_narrowest_joints_count_as_severe():
    scenes = [Scene(f"{gap}.npy", (flat_knee(gap),)) for gap in np.random.default_rng(0).permutation(40) / 400]
    assert [scene.image for scene in FinderObjective(scenes, [], KNEE, 0.0)._severe] == ["0.0.npy", "0.0025.npy"]


def test_a_stretched_structure_keeps_its_width():
    (truth,) = _truths(Scene("", (flat_knee(0.05),)), scaling(1, 2), POSE, False)
    assert (truth.pose.x, truth.pose.y, truth.pose.width) == pytest.approx((64, 32, 80))


def test_a_band_keeps_every_structure_and_is_cut_from_empty_films_too():
    rng, poses = np.random.default_rng(0), [Pose(35, 55, 30), Pose(95, 70, 30)]
    pixels = rng.random((128, 128), np.float32)
    for _ in range(30):
        assert np.array_equal(in_band(pixels, rng, poses)[51:75, 22:108], pixels[51:75, 22:108])
    assert sum(not np.array_equal(in_band(pixels, rng, []), pixels) for _ in range(30)) > 25


def test_harsh_tones_leave_detail_in_a_small_bright_structure():
    rng = np.random.default_rng(0)
    pixels = 0.1 * rng.random((128, 128), np.float32)
    pixels[54:74, 54:74] += 0.9
    for _ in range(30):
        assert len(np.unique(harshly_toned(pixels, rng, [Pose(64, 64, 20)])[54:74, 54:74])) > 50
