"""What suits this machine: settings that make training on a CPU nearly twice as fast, and each device's habits."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
# More than this many workers make batches faster than any GPU takes them.
_MOST_WORKERS = 8
# On a CPU, making a batch is about an eighth of a step's work.
_CORES_PER_CPU_WORKER = 8


def _keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each large tensor back to the kernel, which must then clear its pages again in every step.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**30)


@contextmanager
def tuned_for_training() -> Iterator[None]:
    """Limit NumPy to one thread, and make glibc keep freed memory (which lasts until the process ends)."""
    _keep_freed_memory()
    # After each small product, NumPy's threads would spin on the cores that torch needs.
    with threadpool_limits(1, user_api="blas"):
        yield


def tune_worker(_number: int) -> None:
    """The same for the life of a process that makes batches."""
    _keep_freed_memory()
    threadpool_limits(1, user_api="blas")


def default_workers(device_type: str) -> int:
    """How many processes make batches for one that trains on this kind of device."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cores //= int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return min(cores // _CORES_PER_CPU_WORKER if device_type == "cpu" else max(cores, 1), _MOST_WORKERS)


def memory_format(device: torch.device) -> torch.memory_format:
    """The layout that convolutions are fastest with.

    On MPS, batch normalisation gets wrong gradients from it, or fails (github.com/pytorch/pytorch/issues/175189).
    """
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def is_out_of_memory(error: RuntimeError) -> bool:
    """Whether torch could not allocate a tensor. Only CUDA has an error of its own for that."""
    words = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, torch.OutOfMemoryError) or any(each in str(error) for each in words)
