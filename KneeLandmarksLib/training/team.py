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
class Team:
    """This process's place among the others, and its device. Only the leader writes files."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this process writes the results."""
        return self.rank == 0

    def average_gradients(self, network: nn.Module) -> None:
        """Give every process the mean gradient, so that all take the same step."""
        if self.size == 1:
            return
        parameters = list(network.parameters())
        flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).reshape(-1) for p in parameters])
        distributed.all_reduce(flat)
        for parameter, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
            parameter.grad = (part / self.size).view(parameter.shape)

    def largest(self, value: float) -> float:
        """The largest of every process's value, so that all decide alike."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.all_reduce(shared, distributed.ReduceOp.MAX)
        return shared.item()


@contextmanager
def join(device_name: str | None) -> Iterator[Team]:
    """Take the named device, or else the fastest one present, and meet the other processes if there are any."""
    if device_name is None:
        device_name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    together = int(os.environ.get("WORLD_SIZE", "1")) > 1
    if together and device_name == "cuda":
        device_name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        device = torch.zeros(1, device=device_name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {device_name!r} cannot be used: {str(error).splitlines()[0]}") from error
    if not together:
        yield Team(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
