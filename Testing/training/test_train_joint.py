"""The joint network: that its crops carry the right answers, and that a run ends in a model."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from KneeLandmarksLib import Model, bundled, detect
from KneeLandmarksLib.core.geometry import Pose, transform
from KneeLandmarksLib.core.sampling import stretch
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.tables import write_table
from KneeLandmarksLib.inference.card import read_card
from KneeLandmarksLib.training.joint import crops
from KneeLandmarksLib.training.joint.knees import JointExample, Source
from KneeLandmarksLib.training.joint.network import SCHEME
from KneeLandmarksLib.training.joint.recipe import JointPhase, JointRecipe
from KneeLandmarksLib.training.joint.task import JointTask
from KneeLandmarksLib.training.runner.examples import StoredImage
from KneeLandmarksLib.training.runner.run import Options
from KneeLandmarksLib.training.runner.running import run_task
from KneeLandmarksLib.training.transforms.deformity import Deformity, JointLine

RECIPE = JointRecipe.read("bundled")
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


@pytest.fixture
def data(tmp_path):
    """The project's data folder in small, made of the sample's right knee. Each test row's image is unreadable."""
    pixels, knee = read_radiograph(bundled.SAMPLE).pixels, detect(bundled.SAMPLE)[0]
    picture = Image.fromarray((255 * stretch(pixels[:, : pixels.shape[1] // 2])).astype(np.uint8))
    points = dict(zip(knee.scheme.names, np.vstack([knee.points_px, knee.outline_px]), strict=True))
    for source in Source:
        (folder := tmp_path / "data" / source).mkdir(parents=True)
        names = ["a.png", "b.png"]
        for name in names:
            picture.save(folder / name)
        (folder / "test.png").write_bytes(b"")
        rows = [(name, f"{source}{name}", "right", 1, "train") for name in names] + [("test.png", "T", "", 0, "test")]
        write_table(folder / "images.csv", ("image", "subject", "side", "kl", "split"), rows)
        for table, wanted in (("landmarks", knee.scheme.landmarks), ("outlines", knee.scheme.outline)):
            rows = [(name, "right", point, *points[point]) for name in names for point in wanted]
            write_table(folder / f"{table}.csv", ("image", "side", "landmark", "x_px", "y_px"), rows)
    return tmp_path / "data"


def test_a_run_reads_no_test_row_and_ends_in_a_model_with_the_whole_outline(data, tmp_path, monkeypatch):
    phase = JointPhase("placer", (1e-3, 0.0), steps=2, batch_size=4)
    task = JointTask(data, bundled.MODEL, replace(RECIPE, phase=(phase, replace(phase, relabel=True))), {"kneesb.png"})
    monkeypatch.setattr("KneeLandmarksLib.training.joint.task._TYPICAL_CROPS", 2)
    card = run_task(task, tmp_path / "model", Options(workers=0, device="cpu"))
    facts, teacher = card.about["training"]["placer"], read_card()
    assert (facts["steps"], facts["examples"] + facts["held_out_subjects"]) == (4, 10)
    # It went on from the bundled weights, so it is as good as they are on the sample.
    assert 0 < facts["validation"][0]["landmark_error"] < 0.05
    assert [name for name, entry in card.networks.items() if entry != teacher.networks[name]] == ["placer", "grade_kl"]
    points, errors, _ = Model.load(tmp_path / "model").run_placer(np.eye(224, dtype=np.float32))
    assert points.shape == (len(SCHEME.names), 2) and np.isfinite(errors).all()
