"""The processes of one run: one, or as many as `torchrun` started."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from ..core.errors import InputError


@dataclass(frozen=True)
class Process:
    """This process's device, and its rank among the `world_size` processes of a data-parallel run."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, the only process that writes files."""
        return self.rank == 0

    def average_gradients(self, network: nn.Module) -> None:
        """Give every process the mean gradient, so that all take the same step."""
        if self.world_size == 1:
            return
        parameters = list(network.parameters())
        flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).reshape(-1) for p in parameters])
        distributed.all_reduce(flat)
        for parameter, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
            parameter.grad = (part / self.world_size).view(parameter.shape)

    def max_over_ranks(self, value: float) -> float:
        """The largest of every process's value, so that all decide alike."""
        if self.world_size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.all_reduce(shared, distributed.ReduceOp.MAX)
        return shared.item()


@contextmanager
def process_group(device_name: str | None) -> Iterator[Process]:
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
    if not several:
        yield Process(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Process(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
