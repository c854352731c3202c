"""What keeps a GPU busy and right, the ImageNet start, and MONAI's transforms."""

import http.server
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the `train` extra")

from monai.data import get_track_meta
from safetensors.torch import save_file
from training.kites import recipe

from KneeLandmarksLib import InputError
from KneeLandmarksLib.core.geometry import Pose
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.training import networks, stages
from KneeLandmarksLib.training.appearance import check_appearance, vary_appearance
from KneeLandmarksLib.training.batches import batches
from KneeLandmarksLib.training.distributed import Process
from KneeLandmarksLib.training.finder_task import FinderTask
from KneeLandmarksLib.training.machine import memory_format
from KneeLandmarksLib.training.recipe import Appearance, read_recipe
from KneeLandmarksLib.training.run import train
from KneeLandmarksLib.training.scenes import Instance, SceneCache

CPU = torch.device("cpu")
SCHEME = Scheme(("a", "b"))


def test_workers_make_the_same_batches_as_the_training_thread(tmp_path):
    scene = SceneCache(tmp_path).whole(
        np.random.default_rng(0).random((200, 200)), (Instance(Pose(99, 99, 80), np.eye(2)),)
    )
    task = FinderTask([scene], [], SCHEME, 0.0, teacher=lambda images: "cannot be pickled")
    here, elsewhere = (batches(task, (1, 2), 5, 4, Process(CPU, workers=count)) for count in (0, 2))
    for _ in range(3):
        torch.testing.assert_close(next(here), next(elsewhere), equal_nan=True)
    elsewhere.close()


def test_on_mps_no_batch_norm_sees_channels_last(monkeypatch):
    for module in (networks, stages):
        monkeypatch.setattr(module, "memory_format", lambda _: memory_format(torch.device("mps")))
    ours, theirs = (stages.Stages.untrained(SCHEME, read_recipe(name), CPU) for name in ("default", "kneel"))
    contiguous, images = [], torch.rand(2, 1, 64, 64)
    for network, more in ((ours.finder, ()), (ours.placer, ()), (theirs.placer, ()), (ours.look, [torch.arange(2)])):
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.register_forward_pre_hook(lambda _, inputs: contiguous.append(inputs[0].is_contiguous()))
        network(images, *more)
    assert len(contiguous) > 100 and all(contiguous)


def test_imagenet_weights_reach_both_stages(labels, tmp_path, monkeypatch):
    """The file is laid out as timm's, with three colours and more layers than we use."""
    weights = {
        name: torch.rand(t.shape).to(t.dtype) / 20 for name, t in networks.Encoder((2, 2, 2)).state_dict().items()
    }
    weights |= {"conv1.weight": torch.rand(64, 3, 7, 7), "fc.bias": torch.zeros(1000)}
    save_file(weights, tmp_path / "timm.safetensors")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_: tmp_path / "timm.safetensors")
    path = recipe(tmp_path, 1, 1, 1)
    path.write_text("freeze_stem = true" + path.read_text())
    assert train(labels, tmp_path / "model", recipe=path, start="imagenet").about["started_from"].startswith("imagenet")
    trained = stages.Stages.untrained(SCHEME, read_recipe("default"), CPU)
    trained.load_model(tmp_path / "model", only_encoders=True)
    grey = weights["conv1.weight"].sum(dim=1)
    torch.testing.assert_close(trained.placer.encoder.conv1.weight.sum(dim=1), grey, atol=0.02, rtol=0)
    # This one has taken a step. Random weights would be off by about 1.5.
    torch.testing.assert_close(trained.finder.encoder.conv1.weight.sum(dim=1), grey, atol=0.1, rtol=0)


def test_a_proxy_that_refuses_the_download_gets_a_message_and_no_traceback(labels, tmp_path):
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
            labels,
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
    settings, image = read_recipe(tmp_path / "mine.toml").appearance, torch.linspace(0, 1, 256).reshape(1, 1, 16, 16)
    first, again, other = (
        vary_appearance(image, np.random.default_rng(s), coarsest=2, settings=settings) for s in (0, 0, 1)
    )
    assert 2 < (first - image).min() < 3 and (first - image).std() < 1e-5
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert type(first) is torch.Tensor and get_track_meta()


@pytest.mark.parametrize(
    ("transform", "cause"),
    [({"name": "RandRotate"}, "intensity transforms"), ({"name": "RandGibbsNoise", "alfa": 1}, "alfa")],
)
def test_a_wrong_transform_is_refused_before_training(transform, cause):
    with pytest.raises(InputError, match=cause):
        check_appearance(Appearance(transform=(transform,)))
