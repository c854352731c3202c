"""8-bit graphs give what their float originals give."""

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the `train` extra")

import onnx
from released import unpack

from KneeLandmarksLib import InputError, Model, detect
from KneeLandmarksLib.core.geometry import Window
from KneeLandmarksLib.inference.networks import import_runtime
from KneeLandmarksLib.training.networks import ResNetPlacer
from KneeLandmarksLib.training.quantised_model import quantise_model
from KneeLandmarksLib.training.quantising import quantise
from KneeLandmarksLib.training.weights import placer_graph


def test_both_states_of_a_placer_keep_their_points_with_kernels_that_cannot_overflow():
    torch.manual_seed(0)
    final, early = ResNetPlacer([0, 1]), ResNetPlacer([0, 1])
    for placer in (final, early):
        torch.nn.init.normal_(placer.heatmaps, std=2)
        for layer in placer.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                torch.nn.init.normal_(layer.bias, std=0.1)
    crops = list(np.random.default_rng(0).random((4, 1, 1, 64, 64), np.float32))
    graph = placer_graph([final], [early], Window(64, 64, 1.0))
    small = quantise(graph, crops)

    def points(graph, early):
        session = import_runtime().InferenceSession(graph)
        return session.run(["points"], {"image": crops[0], "early": np.array(early)})[0]

    assert np.abs(points(graph, True) - points(graph, False)).max() > 2
    for state in (True, False):
        # An untrained placer's heatmaps are nearly flat, so their centres move further than a trained one's: the
        # worst by 0.3 pixels, which is a twentieth of what tells the two states apart.
        moved = np.abs(points(small, state) - points(graph, state))
        assert moved.mean() < 0.3 and moved.max() < 0.4
    assert len(small) < 0.55 * len(graph)
    stored = [t for branch in onnx.load_from_string(small).graph.node[0].attribute for t in branch.g.initializer]
    kernels = [onnx.numpy_helper.to_array(t) for t in stored if t.data_type == onnx.TensorProto.INT8]
    assert max(np.abs(kernel.astype(int)).max() for kernel in kernels) == 64


def test_a_quantised_model_folder_finds_what_its_original_finds(tmp_path):
    expected = unpack(tmp_path)["model"]
    image, original = tmp_path / "films" / expected["image"], tmp_path / "model"
    quantise_model(original, [image], tmp_path / "small")
    before, after = (detect(image, model=Model.load(folder)) for folder in (original, tmp_path / "small"))
    assert len(before) == 2
    for knee, reference in zip(after, before, strict=True):
        assert np.linalg.norm(knee.points_px - reference.points_px, axis=1).mean() < 0.01 * reference.pose.width
    with pytest.raises(InputError, match="exists already"):
        quantise_model(original, [image], tmp_path / "small")
    with pytest.raises(InputError, match="8-bit networks already"):
        quantise_model(tmp_path / "small", [image], tmp_path / "smaller")
    (image.parent / "images.csv").write_text(f"image,split\n{image.name},test\n")
    with pytest.raises(InputError, match="finds nothing"):
        quantise_model(original, [image], tmp_path / "of-a-test-image")
