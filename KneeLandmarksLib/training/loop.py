"""The training loop: any network, any task, resumable at any step."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ..core.errors import InputError
from .distributed import Process
from .optimiser import Optimiser
from .weights import PhaseState, load_checkpoint, save_checkpoint

_log = logging.getLogger(__name__)

_WARM_UP_STEPS = 30
_CHECKPOINT_SECONDS = 20.0
# Clipped there, one bad batch cannot throw the weights far off.
_LARGEST_GRADIENT_NORM = 5.0


class Task(Protocol):
    """Makes a random batch and scores a network on it."""

    def loss(self, network: nn.Module, rng: np.random.Generator, batch_size: int, device: torch.device) -> Tensor: ...


@dataclass(frozen=True)
class Schedule:
    """The rate moves linearly over `steps` or, if given, over the `seconds` that are left for this phase."""

    steps: int
    rate: tuple[float, float]
    batch_size: int
    seed: tuple[int, int]
    seconds: float | None = None


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class _MixedPrecision(nn.Module):
    """Confines low precision to the network: bfloat16 cannot hold a coordinate."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, *more: Tensor) -> Any:
        low = fastest_dtype(images.device) == torch.bfloat16
        with torch.autocast(images.device.type, torch.bfloat16, enabled=low):
            return self.network(images, *more)


def fit(
    optimiser: Optimiser,
    task: Task,
    schedule: Schedule,
    process: Process,
    checkpoint: Path,
    report: Callable[..., None],
) -> PhaseState:
    """Train the optimiser's network through a phase, or through what `checkpoint` says is left of it.

    `report` gets the share that is done, the latest `loss` and, once memory has run out, the `reduced_batch_size`.
    """
    network = optimiser.network
    start = load_checkpoint(network, checkpoint) if checkpoint.exists() else PhaseState()
    done, losses = start.done, list(start.losses)
    runner, batch_size = _MixedPrecision(network), max(2, math.ceil(schedule.batch_size / process.world_size))
    reduced: dict[str, int] = {}
    started = saved = time.monotonic()
    while done < 1:
        rng = np.random.default_rng([*schedule.seed, len(losses), process.rank])
        network.zero_grad()
        try:
            loss = task.loss(runner.train(), rng, batch_size, process.device)
            loss.backward()
        except torch.OutOfMemoryError as error:
            if batch_size < 4:
                raise InputError(f"{process.device} has too little memory even for a batch of {batch_size}.") from error
            batch_size //= 2
            reduced = {"reduced_batch_size": batch_size}
            _log.warning("Out of memory: the batch size is now %d.", batch_size)
            continue
        process.average_gradients(network)
        losses.append(loss.item())
        if nn.utils.clip_grad_norm_(network.parameters(), _LARGEST_GRADIENT_NORM).isfinite():
            # A resumed run has lost its momenta, so it warms up again.
            warm_up = min(1.0, (len(losses) - len(start.losses)) / min(_WARM_UP_STEPS, schedule.steps))
            optimiser.step(warm_up * (schedule.rate[0] + done * (schedule.rate[1] - schedule.rate[0])))
        now = time.monotonic()
        if schedule.seconds is None:
            done = len(losses) / schedule.steps
        else:
            done = process.max_over_ranks(start.done + (1 - start.done) * (now - started) / schedule.seconds)
        report(min(done, 1.0), loss=round(losses[-1], 3), **reduced)
        if process.is_main and (done >= 1 or now - saved > _CHECKPOINT_SECONDS):
            save_checkpoint(network, checkpoint, PhaseState(done, tuple(losses)))
            saved = now
    network.eval()
    return PhaseState(done, tuple(losses))
