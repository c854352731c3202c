import numpy as np
import pytest
from PIL import Image

torch = pytest.importorskip("torch")

from KneeLandmarksLib import Model, bundled
from KneeLandmarksLib.examinations.leg import network as legs
from KneeLandmarksLib.training.folders import Paused
from KneeLandmarksLib.training.legs import task, views
from KneeLandmarksLib.training.quantising import load_from_graph
from KneeLandmarksLib.training.recipe import Phase
from KneeLandmarksLib.training.runner.run import Options
from KneeLandmarksLib.training.runner.running import run_task
from KneeLandmarksLib.training.weights import load_matching

HIP = np.array([(150, 150), (150, 126), (105, 150), (180, 165), (118, 205)], float)
ANKLE = np.array([(134, 150), (166, 150), (175, 162), (124, 170), (150, 100)], float)


@pytest.fixture(scope="module")
def joints(tmp_path_factory):
    """A film with one bright spot, labelled as a hip and as an ankle, on both sides."""
    path = tmp_path_factory.mktemp("legs") / "spot.png"
    Image.fromarray((255 * np.exp(-np.square(np.mgrid[-150:150, -150:150]).sum(axis=0) / 50)).astype(np.uint8)).save(
        path
    )
    return [
        views.LabelledEnd(path, f"{end.name} {left}", end, left, points * (-1, 1) + (300, 0) if left else points)
        for end, points in ((legs.HIP, HIP), (legs.ANKLE, ANKLE))
        for left in (False, True)
    ]


def test_labels_follow_the_picture_through_every_warp(joints, monkeypatch):
    monkeypatch.setattr(views, "on_long_leg_film", lambda view, *_: view)
    monkeypatch.setattr(views, "paint_leg_end", lambda view, *_, **__: view)
    monkeypatch.setattr(views, "network_input", lambda view, _: view)
    monkeypatch.setattr(views.long_legs, "with_sides_cut", lambda view, *_: (view, view > -1, view > -1))
    monkeypatch.setattr(views.long_legs, "with_exposure_ended", lambda view, *_: (view, view > -1))
    rng = np.random.default_rng(0)
    drawn = [views.view_of(example, rng, None) for example in 15 * joints]
    plain = [
        each for each in drawn if each.end and not each.replaced and (abs(each.end.centre(each.points) - 64) < 52).all()
    ]
    assert len(plain) > 20
    for each in plain:
        brightest = np.unravel_index(each.view.argmax(), each.view.shape)[::-1]
        assert each.end.centre(each.points) == pytest.approx(brightest, abs=1)
        lateral = each.points[2 if each.end is legs.HIP else 3] - each.end.centre(each.points)
        assert (lateral[0] > 0) == each.mirrored


def test_a_run_resumes_and_its_graph_gives_what_its_network_gives(joints, tmp_path, monkeypatch):
    monkeypatch.setattr(task.Encoder, "load_imagenet", lambda _: None)
    recipe = task.LegRecipe("legs", (Phase("legs", (3e-3, 0.0), 4, batch_size=2),), anew=True)
    monkeypatch.setattr(task, "_TYPICAL_VIEWS", 4)
    losses, legs_task = [], task.LegTask(joints, [joints[0].image], recipe, bundled.MODEL)
    options = {"progress": lambda done, total, loss, **_: losses.append(loss), "workers": 0}
    with pytest.raises(Paused):
        run_task(legs_task, tmp_path / "model", Options(pause_minutes=0, **options))
    run_task(legs_task, tmp_path / "model", Options(**options))
    assert len(losses) == 4 and np.isfinite(losses).all()
    load_matching(network := task.LegNetwork().eval(), tmp_path / "model" / "legs.safetensors")
    view = np.random.default_rng(0).random((1, 1, 128, 224), np.float32)
    (cells,) = Model.load(tmp_path / "model").networks.run("legs", {"view": view})
    expected = network(torch.from_numpy(view)).detach().numpy()
    assert np.abs(cells - expected).max() < 0.25 * expected.std()


def test_the_weights_that_are_read_from_the_bundled_graph_give_its_answers(joints):
    load_from_graph(network := task.LegNetwork().eval(), bundled.MODEL / "legs.onnx")
    view = views.view_of(joints[0], np.random.default_rng(0), task.LegRecipe.appearance).view[None, None]
    (cells,) = Model.load().networks.run("legs", {"view": view})
    assert np.abs(cells - network(torch.from_numpy(view)).detach().numpy()).mean() < 0.03 * cells.std()
