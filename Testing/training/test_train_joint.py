"""The joint network: that its crops and its spliced knees carry the right answers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from KneeLandmarksLib import Model, bundled, detect
from KneeLandmarksLib.core.geometry import Pose, transform
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference.card import read_card
from KneeLandmarksLib.training.joint import crops
from KneeLandmarksLib.training.joint.distilling import spliced, with_graders_opinion
from KneeLandmarksLib.training.joint.example import JointExample, Source, stored_knee
from KneeLandmarksLib.training.joint.network import SCHEME
from KneeLandmarksLib.training.joint.recipe import JointRecipe
from KneeLandmarksLib.training.runner.examples import StoredImage
from KneeLandmarksLib.training.transforms.deformity import Deformity, JointLine

RECIPE = JointRecipe.read("default")
FRAME = Pose(150, 150, 170, 0.1).unit_to_image
# A point of the femur and two of the tibia, well inside their bones.
ROWS = [SCHEME.names.index(name) for name in ("femur_8", "tibia_8", "tibia_28")]
DOTS = np.array([(-0.3, -0.3), (-0.3, 0.25), (0.3, 0.25)])


def dotted():
    y, x = np.indices((300, 300))
    return sum(np.exp(-((x - a) ** 2 + (y - b) ** 2) / 18) for a, b in transform(FRAME, DOTS)).astype(np.float32)


def centre_near(image, point):
    y, x = np.indices(image.shape)
    return np.array(ndimage.center_of_mass(image * (np.hypot(x - point[0], y - point[1]) < 16))[::-1])


def test_a_crops_points_stretch_side_and_polarity_are_those_of_its_picture(tmp_path, monkeypatch):
    monkeypatch.setattr(crops, "_as_elsewhere", lambda image, recipe, rng: image)
    monkeypatch.setattr(crops, "_TIGHT_SHARE", 0)
    points = np.full((len(SCHEME.names), 2), np.nan)
    points[ROWS] = DOTS
    stored = StoredImage.keep((255 * dotted()).astype(np.uint8), tmp_path)
    example = JointExample(tmp_path, "A", Source.CLINIC, stored, FRAME, points, np.ones(len(points)), np.eye(5)[0], 1.0)
    recipe, rng = replace(RECIPE, jitter=replace(RECIPE.jitter, warp=0.0, shear=0.0)), np.random.default_rng(0)
    drawn = [crops.training_crop(example, recipe, rng) for _ in range(60)]
    for crop in drawn:
        image = -crop.image if crop.inverted else crop.image
        top, corner, medial = seen = np.array([centre_near(image, point) for point in crop.points[ROWS]])
        assert image.min() >= 0 and np.abs(seen - crop.points[ROWS]).max() < 0.3
        assert (medial[0] < corner[0]) == crop.mirrored
        shape = np.linalg.norm(top - corner) / np.linalg.norm(medial - corner) * 0.6 / 0.55
        assert np.log(shape) == pytest.approx(crop.log_stretch, abs=0.01)
    assert all(any(getattr(crop, name) for crop in drawn) for name in ("mirrored", "inverted"))
    assert np.ptp([crop.log_stretch for crop in drawn]) > 0.6


@pytest.mark.parametrize("seed", range(6))
def test_a_deformity_moves_points_as_it_moves_the_picture(seed):
    mean = read_card().shapes.mean
    deformity = Deformity.draw(JointLine(mean[9:], mean[:9]), np.random.default_rng(seed))
    x, y = np.moveaxis(transform(np.linalg.inv(FRAME), np.indices((300, 300))[::-1].transpose(1, 2, 0)), -1, 0)
    source = transform(FRAME, np.stack(deformity.source(x, y), axis=-1))
    image = ndimage.map_coordinates(dotted(), [source[..., 1], source[..., 0]], order=1)
    moved = transform(FRAME, deformity.move(DOTS, np.array([False, True, True])))
    assert np.abs(np.array([centre_near(image, point) for point in moved]) - moved).max() < 0.3
    assert np.abs(moved - transform(FRAME, DOTS)).max() > 3


def sample_knee(folder, lowered=0.0):
    """The sample's right knee as an example of grade 4, with its femur's midline labelled a little `lowered`."""
    knee = detect(bundled.SAMPLE)[0]
    points = np.vstack([knee.points_px, knee.outline_px])
    points[SCHEME.names.index("femur_18"), 1] += lowered * knee.pose.width
    labels = {"frame": knee.pose.unit_to_image, "points": points, "trust": np.ones(len(points))}
    labels |= {"grades": np.eye(5)[4], "natural": True}
    pixels = read_radiograph(bundled.SAMPLE).pixels.astype(np.float32)
    return stored_knee(pixels, labels, Source.OUTLINED, bundled.SAMPLE, "A", folder), knee


def test_a_spliced_knee_has_each_half_with_its_own_points(tmp_path):
    (lateral, _), (medial, _) = sample_knee(tmp_path), sample_knee(tmp_path, lowered=0.02)
    # The same knee in a frame that makes it a tenth larger.
    medial = replace(
        medial, unit_to_image=medial.unit_to_image @ np.diag([1 / 1.1, 1 / 1.1, 1]), points=1.1 * medial.points
    )
    knee = spliced(lateral, medial, tmp_path)
    ends = SCHEME.rows(["T0", "T8"])
    assert knee.points[ends, 0] == pytest.approx([lateral.points[ends[0], 0], medial.points[ends[1], 0]], abs=0.01)
    assert not knee.trust[SCHEME.rows(["T4", "F12"])].any() and knee.trust[ends].all()
    (found,) = detect(knee.stored.pixels)
    errors = np.linalg.norm(found.points_px - transform(knee.unit_to_image, knee.points[:16]), axis=1)
    assert errors.mean() < 0.012 * found.pose.width


def test_graders_soften_a_readers_grade_and_give_that_of_any_other_knee(tmp_path):
    knee, found = sample_knee(tmp_path)
    told = np.array([found.measurements[f"kl_p{grade}"] for grade in range(5)])
    read, unread = (
        with_graders_opinion(replace(knee, source=each), [Model.load()]) for each in (knee.source, Source.CLINIC)
    )
    assert unread.grades == pytest.approx(told, abs=0.15)
    assert read.grades.argmax() == 4 and read.grades[:4] == pytest.approx(0.4 * unread.grades[:4])
