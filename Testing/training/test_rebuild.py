"""The command that rebuilds the bundled model, on a tiny data folder and with two steps for each phase."""

import re

import numpy as np
import pytest
from PIL import Image

from KneeLandmarksLib import Model, bundled, detect
from KneeLandmarksLib.core.sampling import stretch
from KneeLandmarksLib.examinations.leg.network import ENDS
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.tables import write_table
from KneeLandmarksLib.inference.card import read_card
from KneeLandmarksLib.training.runner.run import Options
from tools import rebuild_model

LEG_POINTS = (150, 150, 175, 140, 105, 150, 180, 165, 140, 90)


def write_data(data):
    """Each folder has two copies of the sample's right knee, and a test row whose image is unreadable."""
    pixels, knee = read_radiograph(bundled.SAMPLE).pixels, detect(bundled.SAMPLE)[0]
    greys = (255 * stretch(pixels[:, : pixels.shape[1] // 2])).astype(np.uint8)
    points, names = dict(zip(knee.scheme.names, np.vstack([knee.points_px, knee.outline_px]), strict=True)), "ab"
    for number, source in enumerate(("knees", "pool", "grades", "whole", "clinic", "limbs")):
        (folder := data / source).mkdir(parents=True)
        for row, name in enumerate(names):
            Image.fromarray(greys[: -1 - 2 * number - row]).save(folder / f"{name}.png")
        (folder / "test.png").write_bytes(b"")
        rows = [(f"{name}.png", source + name, "right", 1, "train", 0, 1) for name in names]
        header = ("image", "subject", "side", "kl", "split", "hip", "leg")
        write_table(folder / "images.csv", header, [*rows, ("test.png", "T", "", 0, "test", 1, 0)])
        for table, wanted in (("landmarks", knee.scheme.landmarks), ("outlines", knee.scheme.outline)):
            rows = [(f"{name}.png", "right", point, *points[point]) for name in names for point in wanted]
            write_table(folder / f"{table}.csv", ("image", "side", "landmark", "x_px", "y_px"), rows)
    Image.fromarray(greys[:100, :100]).save(data / "limbs" / "hip.png")
    with (data / "limbs" / "images.csv").open("a") as table:
        table.write("hip.png,H,,,train,1,0\n")


@pytest.fixture
def build(tmp_path, monkeypatch):
    write_data(tmp_path / "data")
    (labels := tmp_path / "labels").mkdir()
    write_table(labels / "held_out.csv", ["subject"], [("kneesb",)])
    write_table(labels / "findings.csv", ["image", "hardware", "growth_plates"], [("whole/a.png", "no", "no")])
    for end in ENDS:
        header = ["image", "side", "split", *(f"{name}_{axis}" for name in end.points for axis in "xy")]
        rows = [
            (f"limbs/{name}.png", "right", name if name == "test" else "train", *LEG_POINTS)
            for name in ("a", "b", "test")
        ]
        write_table(labels / f"{end.name}s.csv", header, rows)
    for recipe in (rebuild_model.HERE / "recipes").glob("*.toml"):
        text = re.sub(
            r"(?m)^steps = .*", "steps = 2\nbatch_size = 4", re.sub(r"(?m)^batch_size.*", "", recipe.read_text())
        )
        (tmp_path / recipe.name).write_text(text)
    monkeypatch.setattr("KneeLandmarksLib.training.joint.exporting._TYPICAL_CROPS", 4)
    monkeypatch.setattr("KneeLandmarksLib.training.legs.task._TYPICAL_VIEWS", 4)
    options = Options(workers=0, device="cpu")
    return rebuild_model.Build(tmp_path / "data", bundled.MODEL, tmp_path / "work", options, labels, tmp_path)


def test_every_network_is_trained_without_a_test_row_and_the_model_still_measures_the_sample(build, tmp_path):
    for stage in rebuild_model.STAGES.values():
        stage(build)
    card, teacher = rebuild_model.gather(build, tmp_path / "knee"), read_card()
    assert card.networks.keys() == teacher.networks.keys() == card.about["training"].keys()
    assert all(entry.sha256 != teacher.networks[name].sha256 for name, entry in card.networks.items())
    facts = card.about["training"]["placer"]
    assert (facts["recipe"], facts["examples"], facts["held_out_subjects"]) == ("distilling", 9, 1)
    assert sum(path.stat().st_size for path in (tmp_path / "knee").iterdir()) < 25e6
    new, old = (detect(bundled.SAMPLE, model=Model.load(folder))[0] for folder in (tmp_path / "knee", bundled.MODEL))
    assert np.linalg.norm(new.points_px - old.points_px, axis=1).mean() < 0.05 * old.pose.width
    assert new.measurements["jsw_x250_mm"] == pytest.approx(old.measurements["jsw_x250_mm"], abs=0.3)
