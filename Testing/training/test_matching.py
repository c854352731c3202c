from dataclasses import replace

import numpy as np
import pytest

from KneeLandmarksLib.core.geometry import Pose, Window, transform
from KneeLandmarksLib.training.landmarks.matching import matched
from KneeLandmarksLib.training.landmarks.scenes import Instance, SceneCache

WINDOW = Window(96, 96, 1.2)
# Two corners of a square, and a point on blank ground.
SHAPE = np.array([(-0.2, -0.2), (0.2, 0.2), (0.45, -0.45)])


@pytest.fixture
def squares(tmp_path):
    """Squares of any turn, size, side and contrast, with their true points."""
    rng, cache, scenes = np.random.default_rng(0), SceneCache(tmp_path), []
    pixels = np.indices((160, 160))[::-1].reshape(2, -1).T
    for _ in range(43):
        pose = Pose(*rng.normal(80, 3, 2), rng.uniform(70, 90), rng.uniform(-3, 3), bool(rng.random() < 0.5))
        square = np.clip((0.2 - np.abs(pose.to_unit(pixels)).max(axis=1)) * pose.width + 0.5, 0, 1).reshape(160, 160)
        instance = Instance(pose, transform(pose.unit_to_image, SHAPE))
        scenes.append(cache.whole((square + rng.normal(0, 0.02, square.shape)).astype(np.float32), (instance,)))
    return scenes


def shifted(scenes, offsets):
    """Each scene's points moved by so many of the window's pixels."""
    poses = [scene.instances[0].pose for scene in scenes]
    return [
        replace(scene, instances=(Instance(pose, transform(pose.unit_to_image, SHAPE + offset / 80)),))
        for scene, pose, offset in zip(scenes, poses, np.broadcast_to(offsets, (len(scenes), 3, 2)), strict=True)
    ]


def errors_px(scenes):
    return 80 * np.array([each.pose.to_unit(each.points) - SHAPE for scene in scenes for each in scene.instances])


def test_scattered_points_come_closer_to_their_corners_and_one_on_blank_ground_stays(squares):
    scatter = np.random.default_rng(1).normal(0, 1, (40, 3, 2))
    after = errors_px(matched(shifted(squares[3:], scatter), squares[:3], WINDOW))
    assert np.abs(after[:, :2]).mean() < 0.6 * np.abs(scatter[:, :2]).mean()
    assert np.abs(after[:, 2] - scatter[:, 2]).mean() < 0.4


def test_an_error_that_all_share_is_drawn_toward_the_labels_even_if_some_are_missing(squares):
    squares[0].instances[0].points[0] = np.nan
    after = errors_px(matched(shifted(squares[3:], np.array([1.5, 0])), squares[:3], WINDOW))
    assert (np.abs(after[:, :2].mean(axis=0)) < 0.9).all()


def test_a_few_images_are_left_as_they_are(squares):
    assert matched(squares[3:13], squares[:3], WINDOW) == squares[3:13]
