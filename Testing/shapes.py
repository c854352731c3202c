"""A model whose shape score was fitted to made-up knees, in which disease is a spur on the medial plateau."""

import shutil

import numpy as np

from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.core.geometry import Pose, transform
from KneeLandmarksLib.inference.card import read_card
from KneeLandmarksLib.measurement.shape import SHAPE_POINTS, bones_of, shape_points
from KneeLandmarksLib.training.shape_model import with_shape_model


def made_up(count, seed):
    """Outlines and grades. Each bone lies anyhow, and each grade moves the plateau's medial corner by 1.5 pixels."""
    mean, rng = shape_points(detect(bundled.SAMPLE)[0]), np.random.default_rng(seed)
    grades, outlines = rng.choice([0, 0, 1, 2, 3], count), []
    for grade in grades:
        points = mean + rng.normal(0, 1, mean.shape)
        points[SHAPE_POINTS.index("tibia_26"), 0] += 1.5 * grade
        mirrored = rng.random() < 0.5
        poses = (Pose(*rng.uniform(1, 3, 4), mirrored).unit_to_image for _ in range(2))
        outlines.append(np.vstack(list(map(transform, poses, bones_of(points)))))
    return outlines, grades


def model_with_shapes(folder):
    shutil.copytree(bundled.MODEL, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "card.json").write_text(with_shape_model(read_card(), *made_up(600, 0)).to_json())
    return folder
