"""Batches for the training loop, made ahead of it by worker processes."""

from __future__ import annotations

import itertools
import math
import multiprocessing
import sys
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from .distributed import Process
from .machine import tune_worker

Batch = dict[str, Tensor]
# One buffer, and the shape of each tensor in it. It crosses between processes, and to the GPU, in one transfer.
_Packed = tuple[Tensor, dict[str, tuple[int, ...]]]

# Batches that each worker keeps ready. Some take several times as long as the rest, and this evens that out.
_PREFETCHED = 4


class BatchedTask(ABC):
    """A task whose batches need no network, so that other processes can make them. It must be picklable."""

    @abstractmethod
    def batch(self, rng: np.random.Generator, size: int) -> Batch:
        """A random batch, as float32 tensors on the CPU."""

    @abstractmethod
    def score(self, network: nn.Module, batch: Batch) -> Tensor:
        """The loss on a batch. It must move no value between the CPU and the device, which would stall a GPU."""


def as_tensor(values: object) -> Tensor:
    """Arrays, or lists of them, as a batch holds them."""
    return torch.from_numpy(np.array(values, np.float32))


@dataclass(frozen=True)
class _Steps(Dataset):
    """Each step's batch depends only on the seed and the step, and so not on the number of workers."""

    task: BatchedTask
    seed: tuple[int, ...]
    rank: int
    size: int

    def __getitem__(self, step: int) -> _Packed:
        batch = self.task.batch(np.random.default_rng([*self.seed, step, self.rank]), self.size)
        shapes = {name: tuple(tensor.shape) for name, tensor in batch.items()}
        return torch.cat([tensor.flatten() for tensor in batch.values()]), shapes


def batches(
    task: BatchedTask, seed: tuple[int, ...], first_step: int, size: int, process: Process
) -> Generator[Batch, None, None]:
    """Endless batches on the process's device. Closing the generator ends its workers."""
    pinned = process.device.type == "cuda"
    loader = DataLoader(
        _Steps(task, seed, process.rank, size),
        batch_size=None,
        sampler=itertools.count(first_step),
        num_workers=process.workers,
        prefetch_factor=_PREFETCHED if process.workers else None,
        multiprocessing_context=_clean_processes() if process.workers else None,
        worker_init_fn=tune_worker,
        pin_memory=pinned,
        generator=torch.Generator(),
    )
    with _without_main_module():
        steps = iter(loader)
    for buffer, shapes in steps:
        parts = buffer.to(process.device, non_blocking=pinned).split([math.prod(each) for each in shapes.values()])
        yield {name: part.view(*shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


def _clean_processes() -> multiprocessing.context.BaseContext:
    """Workers that inherit none of this process's threads. On Linux, all of them share one import of torch."""
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["monai", __name__])
    return context


@contextmanager
def _without_main_module() -> Iterator[None]:
    """A new worker would import the user's script, and one without a `__main__` guard would start training again."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main
