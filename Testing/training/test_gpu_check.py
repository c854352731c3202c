"""The check of a device, in its form for the CPU."""

from contextlib import nullcontext
from dataclasses import dataclass

import pytest

torch = pytest.importorskip("torch", reason="needs the `train` extra")

from training.toy import PHASE, Brightness, Toy

from benchmarks import gpu_check
from KneeLandmarksLib.training.runner.devices import MixedPrecision
from KneeLandmarksLib.training.runner.optimiser import Optimiser


def test_every_task_resumes_agrees_and_keeps_its_tensors_on_the_chosen_device(monkeypatch, capsys):
    """torch's `meta` device refuses a tensor that was left on the CPU, as a GPU does, and any value that is read."""
    check, meta = gpu_check.PhaseCheck.of, torch.device("meta")

    def on_meta_too(phase, network, objective, device):
        with monkeypatch.context() as patch:
            patch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
            assert gpu_check.loss_and_gradient(network, objective, meta)[1].device == meta
        return check(phase, network, objective, device)

    monkeypatch.setattr(gpu_check.PhaseCheck, "of", on_meta_too)
    monkeypatch.setattr("KneeLandmarksLib.training.grades.task._TYPICAL_KNEES", 2)
    monkeypatch.setattr("KneeLandmarksLib.training.legs.task._TYPICAL_VIEWS", 4)
    assert gpu_check.main(["--device", "cpu", "--quick", "--steps", "3", "--workers", "0"]) == 0
    networks = [line.split("|")[3].strip() for line in capsys.readouterr().out.splitlines()[2:-1]]
    assert " ".join(networks) == "finder placer look placer placer look grade margins margins surroundings legs"


def test_the_optimiser_reads_nothing_back_from_its_device():
    (network := Toy().networks(None)["brightness"].to("meta"))(torch.ones(2, 1, 4, 4, device="meta")).sum().backward()
    (optimiser := Optimiser(network, weight_decay=0.05)).step(1e-3)
    optimiser.average(10)
    assert {each.device.type for name, each in optimiser.state().items() if "step" not in name} == {"meta"}


@pytest.mark.parametrize("factor", [1.0, 1.2])
def test_a_loss_that_is_off_in_mixed_precision_fails_the_check(factor):
    @dataclass(frozen=True)
    class Skewed(Brightness):
        def loss(self, network, batch):
            return super().loss(network, batch) * (factor if isinstance(network, MixedPrecision) else 1)

    torch.manual_seed(0)
    network, objective = Toy().networks(None)["brightness"], Skewed(Toy().examples(None))
    assert gpu_check.PhaseCheck.of(PHASE, network, objective, gpu_check.CPU).agrees == (factor == 1)
