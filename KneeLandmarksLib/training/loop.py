"""The training loop: any network, any task, resumable at any step."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ..core.errors import InputError
from .optimiser import Optimiser
from .recipe import Phase
from .weights import load_checkpoint, save_checkpoint

_WARM_UP_STEPS = 30
_CHECKPOINT_SECONDS = 60.0


class Task(Protocol):
    """Makes a random batch and scores a network on it."""

    def loss(self, network: nn.Module, rng: np.random.Generator, batch_size: int, device: torch.device) -> Tensor: ...


def choose_device(name: str | None) -> torch.device:
    """The named device, or else the fastest one present."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {name!r} cannot be used: {str(error).splitlines()[0]}") from error


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class _MixedPrecision(nn.Module):
    """Confines low precision to the network: bfloat16 cannot hold a coordinate."""

    def __init__(self, network: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self.dtype = network, dtype

    def forward(self, images: Tensor) -> Any:
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            return self.network(images)


def fit(
    network: nn.Module,
    task: Task,
    phase: Phase,
    *,
    checkpoint: Path,
    seed: tuple[int, int],
    weight_decay: float,
    seconds: float | None,
    report: Callable[[float, float], None],
) -> None:
    """Train through one phase, or through what `checkpoint` says is left of it.

    With `seconds`, the schedule is fitted to that time instead of to the phase's steps. `report` gets the share
    that is done and the latest loss.
    """
    device = next(network.parameters()).device
    dtype = fastest_dtype(device)
    step, done = load_checkpoint(network, checkpoint) if checkpoint.exists() else (0, 0.0)
    optimiser = Optimiser(network, weight_decay=weight_decay, dtype=dtype)
    runner = _MixedPrecision(network, dtype).train()
    first_step, first_done = step, done
    started = saved = time.monotonic()
    while done < 1:
        loss = task.loss(runner, np.random.default_rng([*seed, step]), phase.batch_size, device)
        network.zero_grad()
        loss.backward()
        step += 1
        if nn.utils.clip_grad_norm_(network.parameters(), 5.0).isfinite():
            # A resumed run has lost its momenta, so it warms up again.
            warmth = min(1.0, (step - first_step) / min(_WARM_UP_STEPS, phase.steps))
            optimiser.step(warmth * (phase.rate[0] + done * (phase.rate[1] - phase.rate[0])))
        now = time.monotonic()
        done = step / phase.steps if seconds is None else first_done + (1 - first_done) * (now - started) / seconds
        report(min(done, 1.0), loss.item())
        if done >= 1 or now - saved > _CHECKPOINT_SECONDS:
            save_checkpoint(network, checkpoint, step, done)
            saved = now
    network.eval()
