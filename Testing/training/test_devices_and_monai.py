"""What keeps a GPU busy and right, the ImageNet start, and MONAI's transforms."""

import http.server
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the `train` extra")

from monai.data import get_track_meta
from safetensors.torch import save_file

from KneeLandmarksLib import InputError
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.training import networks
from KneeLandmarksLib.training.landmarks.finder import FinderObjective
from KneeLandmarksLib.training.landmarks.recipe import LandmarkRecipe
from KneeLandmarksLib.training.landmarks.stages import Stages
from KneeLandmarksLib.training.margins import network as margins
from KneeLandmarksLib.training.margins import surroundings
from KneeLandmarksLib.training.recipe import Appearance
from KneeLandmarksLib.training.run import train
from KneeLandmarksLib.training.runner.devices import memory_format
from KneeLandmarksLib.training.transforms.appearance import check_appearance, vary_appearance
from KneeLandmarksLib.training.weights import load_matching

CPU = torch.device("cpu")
SCHEME = Scheme(("a", "b"))


def test_a_finders_objective_reaches_workers_without_its_teacher():
    objective = FinderObjective([], [], SCHEME, 0.0, teacher=lambda images: "cannot be pickled")
    assert pickle.loads(pickle.dumps(objective)).teacher is None


def test_on_mps_no_batch_norm_sees_channels_last(monkeypatch):
    for module in (networks, margins, surroundings):
        monkeypatch.setattr(module, "memory_format", lambda _: memory_format(torch.device("mps")))
    ours, theirs = (Stages.untrained(SCHEME, LandmarkRecipe.read(name)) for name in ("default", "kneel"))
    contiguous, images = [], torch.rand(2, 1, 64, 64)
    for network, inputs in {
        **dict.fromkeys((ours.finder, ours.placer, theirs.placer), (images,)),
        ours.look: (images, torch.arange(2)),
        margins.MarginNetwork(): (torch.rand(2, 1, 80, 112), torch.ones(2)),
        surroundings.SurroundingsNetwork(): (torch.rand(2, 1, 96, 112),),
    }.items():
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.register_forward_pre_hook(lambda _, inputs: contiguous.append(inputs[0].is_contiguous()))
        network(*inputs)
    assert len(contiguous) > 100 and all(contiguous)


def test_imagenet_weights_reach_both_stages(few_labels, tmp_path, monkeypatch):
    """The file is laid out as timm's, with three colours and more layers than we use."""
    weights = {
        name: torch.rand(t.shape).to(t.dtype) / 20 for name, t in networks.Encoder((2, 2, 2)).state_dict().items()
    }
    weights |= {"conv1.weight": torch.rand(64, 3, 7, 7), "fc.bias": torch.zeros(1000)}
    save_file(weights, tmp_path / "timm.safetensors")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: tmp_path / "timm.safetensors")
    (path := tmp_path / "still.toml").write_text(
        "[[phase]]\nnetwork = 'finder'\nsteps = 1\nbatch_size = 2\nrate = [0, 0]"
    )
    assert (
        train(few_labels, tmp_path / "model", recipe=path, start="imagenet")
        .about["started_from"]
        .startswith("imagenet")
    )
    for name, network in (("finder", networks.Finder()), ("placer", networks.ResNetPlacer(range(4)))):
        load_matching(network, tmp_path / "model" / f"{name}.safetensors")
        # Each of the two channels' weights is under 1.5, and is stored in 127 steps.
        stored, grey = network.encoder.conv1.weight.sum(dim=1), weights["conv1.weight"].sum(dim=1)
        torch.testing.assert_close(stored, grey, atol=1.5 / 127, rtol=0)


def test_a_proxy_that_refuses_the_download_gets_a_message_and_no_traceback(few_labels, tmp_path):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.send_error(403)

    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        environment = {
            name: text for name, text in os.environ.items() if "PROXY" not in name.upper() and "HF_" not in name
        }
        address = f"127.0.0.1:{proxy.server_port}"
        environment |= {
            "HTTPS_PROXY": f"http://{address}",
            "HF_ENDPOINT": f"https://{address}",
            "HF_HOME": str(tmp_path),
        }
        call = [
            sys.executable,
            "-m",
            "KneeLandmarksLib",
            "train",
            few_labels,
            "--out",
            tmp_path / "m",
            "--from",
            "imagenet",
        ]
        run = subprocess.run(call, env=environment, capture_output=True, text=True)
        proxy.shutdown()
    assert run.returncode == 2 and "Cannot get the ImageNet weights" in run.stderr and "Traceback" not in run.stderr


def test_a_recipe_sets_the_intensity_transforms_and_names_more_of_monais(tmp_path):
    off = "\n".join(f"{name} = 0" for name in vars(Appearance()) if name.endswith("_share"))
    text = f"[appearance]\n{off}\n[[appearance.transform]]\nname = 'RandShiftIntensity'\noffsets = [2, 3]\nprob = 1\n"
    (tmp_path / "mine.toml").write_text(f"{text}[[phase]]\nnetwork = 'finder'\nsteps = 1\nrate = [1, 0]")
    settings, image = (
        LandmarkRecipe.read(tmp_path / "mine.toml").appearance,
        np.linspace(0, 1, 256, dtype=np.float32).reshape(16, 16),
    )
    first, again, other = (vary_appearance(image, np.random.default_rng(s), settings, coarsest=2) for s in (0, 0, 1))
    assert 2 < (first - image).min() < 3 and (first - image).std() < 1e-5
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert get_track_meta()


@pytest.mark.parametrize(
    ("transform", "cause"),
    [({"name": "RandRotate"}, "intensity transforms"), ({"name": "RandGibbsNoise", "alfa": 1}, "alfa")],
)
def test_a_wrong_transform_is_refused_before_training(transform, cause):
    with pytest.raises(InputError, match=cause):
        check_appearance(Appearance(transform=(transform,)))
