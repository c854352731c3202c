"""The training loop: one network through one phase, resumable at any step."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...core.errors import InputError
from ..folders import Paused
from ..recipe import Phase
from .batches import Workers, make_batch
from .checkpoints import PhaseState, load_checkpoint, read_state, save_checkpoint
from .devices import MixedPrecision, Process, is_out_of_memory
from .optimiser import Optimiser
from .task import Batch, Objective

_log = logging.getLogger(__name__)

_WARM_UP_STEPS = 30
_CHECKPOINT_SECONDS = 20.0
# Reading a loss makes the CPU wait for a GPU, so the losses are read only this often.
_READING_SECONDS = 0.5


@dataclass(frozen=True)
class Length:
    """A phase lasts its `steps` or else, if they are finite, the `seconds` that are left for it.

    One that `ends_early` takes no more than its steps, however much time is left. At `pause_at` on the monotonic clock
    it stops, without changing its schedule.
    """

    steps: int
    seconds: float = math.inf
    ends_early: bool = False
    pause_at: float = math.inf


class _Loss(nn.Module):
    """A step's loss as one forward pass, which DistributedDataParallel needs however often it runs the network."""

    def __init__(self, network: nn.Module, objective: Objective, settling: bool) -> None:
        super().__init__()
        self.network, self._objective = MixedPrecision(network).train(), objective
        for module in network.modules():
            if settling and isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.eval()

    def forward(self, batch: Batch) -> Tensor:
        return self._objective.loss(self.network, batch)


@dataclass(eq=False)
class Loop:
    """Trains an optimiser's network through a phase, or through what the `checkpoint` says is left of it."""

    optimiser: Optimiser
    objective: Objective
    phase: Phase
    length: Length
    seed: tuple[int, ...]
    process: Process
    workers: Workers
    checkpoint: Path

    def __post_init__(self) -> None:
        state = read_state(self.checkpoint)
        self._done_before = self._done = state.done
        self._losses, self._step = list(state.losses), len(state.losses)
        self._size = max(2, math.ceil(self.phase.batch_size / self.process.world_size))
        self._unread: list[tuple[float, Tensor]] = []
        self._reduced: dict[str, int] = {}
        self._started = self._saved = self._read = time.monotonic()

    def run(self, report: Callable[..., None]) -> PhaseState:
        """`report` gets the share that is done, the `loss` and, once memory has run out, `reduced_batch_size`."""
        self._report, network = report, self.optimiser.network
        if self.checkpoint.exists():
            load_checkpoint(self.checkpoint, network, self.optimiser)
        loss: nn.Module = _Loss(network, self.objective, self.phase.settling)
        if self.process.world_size > 1:
            # A process that gave up a step would leave the others waiting, so each first tries one by itself.
            device = self.process.device
            self._with_enough_memory(lambda: loss(make_batch(self.objective, self.seed, self._size, device)).backward())
            # A static graph may leave the same parameters unused in every step, as most objectives do with some head.
            self._train(nn.parallel.DistributedDataParallel(loss, static_graph=True))
        else:
            self._with_enough_memory(lambda: self._train(loss))
        network.eval().zero_grad()
        return PhaseState(self._done, tuple(self._losses))

    def _with_enough_memory(self, action: Callable[[], None]) -> None:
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

    def _train(self, loss_of: nn.Module) -> None:
        optimiser, (first_rate, last_rate) = self.optimiser, self.phase.rate
        batches = self.workers.batches(self.objective, self.seed, self._step, self._size)
        while self._done < 1:
            # Dropout then depends on the step alone, and a run in pieces equals an unbroken one.
            torch.manual_seed(np.random.default_rng([*self.seed, self._step, self.process.rank]).integers(2**62))
            optimiser.network.zero_grad()
            (loss := loss_of(next(batches))).backward()
            warm_up = min(1.0, (optimiser.steps + 1) / min(_WARM_UP_STEPS, self.length.steps))
            optimiser.step(warm_up * (first_rate + self._done * (last_rate - first_rate)))
            self._step += 1
            self._done = self._share_done()
            if self.phase.average_steps:
                optimiser.average(self.phase.average_steps)
                if self._done == 1:
                    optimiser.adopt_average()
            self._record(loss.detach())

    def _share_done(self) -> float:
        length, before = self.length, self._done_before
        by_steps = self._step / length.steps if length.ends_early or math.isinf(length.seconds) else 0.0
        if math.isinf(length.seconds):
            return min(by_steps, 1.0)
        by_clock = before + (1 - before) * (time.monotonic() - self._started) / length.seconds
        return min(max(by_steps, self.process.max_over_ranks(by_clock)), 1.0)

    def _record(self, loss: Tensor) -> None:
        """Report a step, and now and then write a checkpoint."""
        now, pause_at = time.monotonic(), self.length.pause_at
        pausing = math.isfinite(pause_at) and self.process.max_over_ranks(now - pause_at) > 0
        stopping = pausing or self._done == 1
        self._unread.append((self._done, loss))
        if not (loss.is_cpu or stopping or now - self._read > _READING_SECONDS):
            return
        shares, unread = zip(*self._unread, strict=True)
        self._unread, self._read = [], now
        for share, value in zip(shares, torch.stack(unread).tolist(), strict=True):
            self._losses.append(value)
            self._report(share, loss=round(value, 3), **self._reduced)
        if self.process.is_main and (stopping or now - self._saved > _CHECKPOINT_SECONDS):
            save_checkpoint(self.checkpoint, self.optimiser, PhaseState(self._done, tuple(self._losses)))
            self._saved = now
        if pausing:
            raise Paused
