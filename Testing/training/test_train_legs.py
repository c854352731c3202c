import numpy as np
import pytest
from PIL import Image

torch = pytest.importorskip("torch")

from KneeLandmarksLib.examinations.leg import network as legs
from KneeLandmarksLib.inference.networks import import_runtime
from KneeLandmarksLib.training.legs import fitting, samples

HIP = np.array([(150, 150), (150, 126), (105, 150), (180, 165), (118, 205)], float)
ANKLE = np.array([(134, 150), (166, 150), (175, 162), (124, 170), (150, 100)], float)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A film with one bright spot, labelled as a hip and as an ankle, on both sides."""
    path = tmp_path_factory.mktemp("legs") / "spot.png"
    Image.fromarray((255 * np.exp(-np.square(np.mgrid[-150:150, -150:150]).sum(axis=0) / 50)).astype(np.uint8)).save(
        path
    )
    hips, ankles = (
        [samples.Example(path, end, False, points), samples.Example(path, end, True, points * (-1, 1) + (300, 0))]
        for end, points in ((legs.HIP, HIP), (legs.ANKLE, ANKLE))
    )
    return fitting.LegData(hips, ankles, [path])


def test_labels_follow_the_picture_through_every_warp(data, monkeypatch):
    monkeypatch.setattr(samples, "on_long_leg_film", lambda view, *_: view)
    monkeypatch.setattr(samples, "paint_fixation", lambda view, *_: view)
    monkeypatch.setattr(samples, "network_input", lambda view, _: view)
    monkeypatch.setattr(samples.films, "cut", lambda view, *_: (view, view > -1, view > -1))
    monkeypatch.setattr(samples.films, "ended", lambda view, *_: (view, view > -1))
    rng = np.random.default_rng(0)
    drawn = [samples.sample_of(example, rng) for example in 15 * [*data.hips, *data.ankles]]
    plain = [
        each for each in drawn if each.end and not each.replaced and (abs(each.end.centre(each.points) - 64) < 52).all()
    ]
    assert len(plain) > 20
    for each in plain:
        brightest = np.unravel_index(each.view.argmax(), each.view.shape)[::-1]
        assert each.end.centre(each.points) == pytest.approx(brightest, abs=1)
        lateral = each.points[2 if each.end is legs.HIP else 3] - each.end.centre(each.points)
        assert (lateral[0] > 0) == each.mirrored


def test_a_run_resumes_and_exports(data, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_BATCH_SIZE", 2)
    torch.manual_seed(0)
    steps, checkpoint = [], tmp_path / "checkpoint.safetensors"
    for total in (2, 4):
        network = fitting.LegNetwork()
        fitting.train(network, data, total, checkpoint, lambda step, loss: steps.append((step, np.isfinite(loss))))
    assert steps == [(step, True) for step in (1, 2, 3, 4)]
    session = import_runtime().InferenceSession(fitting.leg_graph(network, data, 4), providers=["CPUExecutionProvider"])
    view = np.random.default_rng(0).random((1, 1, 128, 224), np.float32)
    assert session.run(None, {"view": view})[0] == pytest.approx(
        network(torch.from_numpy(view)).detach().numpy(), abs=0.1
    )
