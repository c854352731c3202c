"""The training loop: any network, any task, resumable at any step."""

from __future__ import annotations

import itertools
import logging
import math
import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ..core.errors import InputError
from .batches import BatchedTask, batches
from .distributed import Process
from .machine import is_out_of_memory
from .optimiser import Optimiser
from .weights import PhaseState, load_checkpoint, save_checkpoint

_log = logging.getLogger(__name__)

_WARM_UP_STEPS = 30
_CHECKPOINT_SECONDS = 20.0
# Reading a loss makes the CPU wait for a GPU, so the losses are read only this often.
_READING_SECONDS = 0.5
# Clipped there, one bad batch cannot throw the weights far off.
_LARGEST_GRADIENT_NORM = 5.0


class Task(Protocol):
    """Makes a random batch and scores a network on it, in the training thread. A `BatchedTask` keeps a GPU busier."""

    def loss(self, network: nn.Module, rng: np.random.Generator, batch_size: int, device: torch.device) -> Tensor: ...


@dataclass(frozen=True)
class Schedule:
    """The rate moves linearly over `steps` or, if given, over the `seconds` that are left for this phase.

    One that `ends_early` takes no more than its steps, however much time is left.
    """

    steps: int
    rate: tuple[float, float]
    batch_size: int
    seed: tuple[int, int]
    seconds: float | None = None
    ends_early: bool = False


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


def in_fastest_precision(network: nn.Module) -> nn.Module:
    """A network as the loop runs it."""
    return _MixedPrecision(network)


class _Scorer(nn.Module):
    """A step's loss as one forward pass, which DistributedDataParallel needs however often a task runs its network."""

    def __init__(self, network: nn.Module, task: Task | BatchedTask) -> None:
        super().__init__()
        self.network, self._score = _MixedPrecision(network), task.score if isinstance(task, BatchedTask) else task.loss

    def forward(self, *inputs: Any) -> Tensor:
        return self._score(self.network.train(), *inputs)


def fit(
    optimiser: Optimiser,
    task: Task | BatchedTask,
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
    fitting = _Fitting(optimiser, task, schedule, process, checkpoint, report, start)
    if process.world_size > 1:
        # A process that gave up a step would leave the others waiting, so each first tries one by itself.
        fitting.with_enough_memory(fitting.try_one_step)
        fitting.train(process.synchronised(_Scorer(network, task)))
    else:
        fitting.with_enough_memory(lambda: fitting.train(_Scorer(network, task)))
    network.eval()
    return PhaseState(fitting.done, tuple(fitting.losses))


@dataclass(eq=False)
class _Fitting:
    optimiser: Optimiser
    task: Task | BatchedTask
    schedule: Schedule
    process: Process
    checkpoint: Path
    report: Callable[..., None]
    start: PhaseState

    def __post_init__(self) -> None:
        self.done, self.losses = self.start.done, list(self.start.losses)
        self._size = max(2, math.ceil(self.schedule.batch_size / self.process.world_size))
        self._steps = len(self.losses)
        self._unread: list[tuple[float, Tensor]] = []
        self._reduced: dict[str, int] = {}
        self._started = self._saved = self._read = time.monotonic()

    def with_enough_memory(self, action: Callable[[], None]) -> None:
        """Halve the batch until `action` no longer runs out of memory."""
        while True:
            try:
                return action()
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if self._size < 4:
                    message = f"{self.process.device} has too little memory even for a batch of {self._size}."
                    raise InputError(message) from error
            self._size //= 2
            self._reduced = {"reduced_batch_size": self._size}
            _log.warning("Out of memory: the batch size is now %d.", self._size)

    def try_one_step(self) -> None:
        with closing(self._inputs(self.process.alone)) as inputs:
            _Scorer(self.optimiser.network, self.task)(*next(inputs)).backward()

    def train(self, scorer: nn.Module) -> None:
        with closing(self._inputs(self.process)) as inputs:
            while self.done < 1:
                self.optimiser.network.zero_grad()
                loss = scorer(*next(inputs))
                loss.backward()
                self._step()
                self._account(loss.detach())

    def _inputs(self, process: Process) -> Generator[tuple, None, None]:
        if isinstance(self.task, BatchedTask):
            with closing(batches(self.task, self.schedule.seed, self._steps, self._size, process)) as source:
                yield from ((batch,) for batch in source)
        for step in itertools.count(self._steps):
            yield np.random.default_rng([*self.schedule.seed, step, process.rank]), self._size, process.device

    def _step(self) -> None:
        gradients = [each.grad for each in self.optimiser.network.parameters() if each.grad is not None]
        nn.utils.clip_grad_norm_(self.optimiser.network.parameters(), _LARGEST_GRADIENT_NORM)
        # After clipping, one gradient that is not finite has spoilt them all. Asking whether it has would stall a GPU.
        for gradient in gradients:
            gradient.nan_to_num_(0.0, 0.0, 0.0)
        self._steps += 1
        # A resumed run has lost its momenta, so it warms up again.
        warm_up = min(1.0, (self._steps - len(self.start.losses)) / min(_WARM_UP_STEPS, self.schedule.steps))
        first, last = self.schedule.rate
        self.optimiser.step(warm_up * (first + self.done * (last - first)))

    def _account(self, loss: Tensor) -> None:
        now, seconds, start = time.monotonic(), self.schedule.seconds, self.start.done
        self.done = self._steps / self.schedule.steps if seconds is None or self.schedule.ends_early else 0.0
        if seconds is not None:
            by_clock = self.process.max_over_ranks(start + (1 - start) * (now - self._started) / seconds)
            self.done = max(self.done, by_clock)
        self._unread.append((min(self.done, 1.0), loss))
        if not (loss.is_cpu or self.done >= 1 or now - self._read > _READING_SECONDS):
            return
        shares, unread = zip(*self._unread, strict=True)
        self._unread, self._read = [], now
        for share, value in zip(shares, torch.stack(unread).tolist(), strict=True):
            self.losses.append(value)
            self.report(share, loss=round(value, 3), **self._reduced)
        if self.process.is_main and (self.done >= 1 or now - self._saved > _CHECKPOINT_SECONDS):
            save_checkpoint(self.optimiser.network, self.checkpoint, PhaseState(self.done, tuple(self.losses)))
            self._saved = now
