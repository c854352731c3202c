"""The processes of one run: one, or as many as `torchrun` started."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import torch
from torch import distributed, nn

from ..core.errors import InputError
from .machine import default_workers

# The others wait while the first process validates, or while one reads its unlabelled images. NCCL's own limit is ten
# minutes. A process that dies does not leave them waiting this long, since `torchrun` then ends them all.
_PATIENCE = timedelta(hours=12)


@dataclass(frozen=True)
class Process:
    """This process's device, and its rank among the `world_size` processes of a data-parallel run.

    It has `workers` to make its batches. `cpu_group` joins the same processes without going through their GPUs.
    """

    device: torch.device
    rank: int = 0
    world_size: int = 1
    workers: int = 0
    cpu_group: Any = None

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, the only process that writes files."""
        return self.rank == 0

    @property
    def alone(self) -> Process:
        """The same without workers, for a single batch."""
        return replace(self, workers=0)

    def synchronised(self, module: nn.Module) -> nn.Module:
        """A module whose backward pass gives every process the mean gradient, so that all take the same step."""
        # A static graph may leave the same parameters unused in every step, as most tasks do with some head.
        return nn.parallel.DistributedDataParallel(module, static_graph=True)

    def max_over_ranks(self, value: float) -> float:
        """The largest of every process's value, so that all decide alike."""
        if self.world_size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64)
        distributed.all_reduce(shared, distributed.ReduceOp.MAX, self.cpu_group)
        return shared.item()


@contextmanager
def process_group(device_name: str | None, workers: int | None = None) -> Iterator[Process]:
    """Take the named device, or else the fastest one present, and join `torchrun`'s process group, if any."""
    if device_name is None:
        device_name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    several = int(os.environ.get("WORLD_SIZE", "1")) > 1
    if several and device_name == "cuda":
        device_name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        device = torch.zeros(1, device=device_name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {device_name!r} cannot be used: {str(error).splitlines()[0]}") from error
    workers = default_workers(device.type) if workers is None else workers
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not several:
        yield Process(device, workers=workers)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    try:
        cpu_group = distributed.new_group(backend="gloo", timeout=_PATIENCE)
        yield Process(device, distributed.get_rank(), distributed.get_world_size(), workers, cpu_group)
    finally:
        distributed.destroy_process_group()
