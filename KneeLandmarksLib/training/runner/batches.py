"""Batches for the training loop, made ahead of it by worker processes that last as long as the run."""

from __future__ import annotations

import itertools
import math
import multiprocessing
import pickle
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import ModuleType

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from .devices import Process, tune_process
from .task import Batch, Objective

# The file of a pickled objective, the seed of a batch, and its size.
_Order = tuple[Path, tuple[int, ...], int]
# One buffer, and the shape of each array in it. It crosses between processes, and to the GPU, in one transfer.
_Packed = tuple[Tensor, dict[str, tuple[int, ...]]]

# Batches that each worker keeps ready. Some take several times as long as the rest, and this evens that out.
_PREFETCHED = 4


def make_batch(objective: Objective, seed: Sequence[int], size: int, device: torch.device) -> Batch:
    """One batch, made in this process."""
    return _unpacked(_packed(objective, seed, size), device)


def _packed(objective: Objective, seed: Sequence[int], size: int) -> _Packed:
    arrays = {
        name: np.asarray(each, np.float32) for name, each in objective.batch(np.random.default_rng(seed), size).items()
    }
    buffer = np.concatenate([array.ravel() for array in arrays.values()])
    return torch.from_numpy(buffer), {name: array.shape for name, array in arrays.items()}


def _unpacked(packed: _Packed, device: torch.device) -> Batch:
    buffer, shapes = packed
    parts = buffer.to(device, non_blocking=device.type == "cuda").split([math.prod(each) for each in shapes.values()])
    return {name: part.view(tuple(shape)) for (name, shape), part in zip(shapes.items(), parts, strict=True)}


class Workers:
    """Makes a process's batches. Workers start with its first phase, and read each later objective from `folder`."""

    def __init__(self, process: Process, folder: Path) -> None:
        self._process, self._folder = process, folder
        self._orders, self._loader = _Orders(), None
        if process.workers:
            self._loader = DataLoader(
                self._orders,
                batch_size=None,
                sampler=self._orders,
                num_workers=process.workers,
                persistent_workers=True,
                prefetch_factor=_PREFETCHED,
                multiprocessing_context=_clean_processes(),
                worker_init_fn=tune_process,
                pin_memory=process.device.type == "cuda",
                generator=torch.Generator(),
            )

    def batches(self, objective: Objective, seed: Sequence[int], first_step: int, size: int) -> Iterator[Batch]:
        """Endless batches on the device. Each depends on the seed and the step, and not on the number of workers."""
        device = self._process.device
        seeds = ((*seed, step, self._process.rank) for step in itertools.count(first_step))
        if self._loader is None:
            return (make_batch(objective, each, size, device) for each in seeds)
        (path := self._folder / f"{uuid.uuid4().hex}.pickle").write_bytes(pickle.dumps(objective))
        self._orders.coming = ((path, each, size) for each in seeds)
        with _without_main_module():
            return (_unpacked(packed, device) for packed in iter(self._loader))

    def close(self) -> None:
        """End the workers, which a DataLoader does once it is let go."""
        self._loader = None


class _Orders(Dataset):
    """To a DataLoader, both the sampler that gives the `coming` orders and the dataset that carries one out."""

    coming: Iterator[_Order]

    def __iter__(self) -> Iterator[_Order]:
        return self.coming

    def __reduce__(self) -> tuple[type, tuple]:
        return _Orders, ()

    def __getitem__(self, order: _Order) -> _Packed:
        path, seed, size = order
        return _packed(_objective_in(path), seed, size)


@lru_cache(1)
def _objective_in(path: Path) -> Objective:
    return pickle.loads(path.read_bytes())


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
