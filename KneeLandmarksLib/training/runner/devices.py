"""Where a run trains: its device, the processes that `torchrun` started, and the settings that suit each."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from threadpoolctl import threadpool_limits
from torch import distributed, nn

from ...core.cores import usable_cores
from ...core.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
# More than this many workers make batches faster than any GPU takes them.
_MOST_WORKERS = 8
# On a CPU, making a batch is about an eighth of a step's work.
_CORES_PER_CPU_WORKER = 8
# The others wait while the first process validates, or while one reads its unlabelled images. NCCL's own limit is ten
# minutes. A process that dies does not leave them waiting this long, since `torchrun` then ends them all.
_PATIENCE = timedelta(hours=12)


@dataclass(frozen=True)
class Process:
    """This process's device, and its rank among the `world_size` processes of a data-parallel run.

    It has `workers` to make its batches. `cpu_group` joins the same processes without going through their GPUs.
    """

    device: torch.device
    workers: int = 0
    rank: int = 0
    world_size: int = 1
    cpu_group: Any = None

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, the only process that writes checkpoints and the model."""
        return self.rank == 0

    def max_over_ranks(self, value: float) -> float:
        """The largest of every process's value, so that all decide alike."""
        if self.world_size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64)
        distributed.all_reduce(shared, distributed.ReduceOp.MAX, self.cpu_group)
        return shared.item()

    def wait_for_all(self) -> None:
        """Return once every process has come this far."""
        self.max_over_ranks(0)


@contextmanager
def training_process(device_name: str | None, workers: int | None, threads: int | None = None) -> Iterator[Process]:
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
    if workers < 0:
        raise InputError(f"workers must be 0 or more; got {workers}.")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    with ExitStack() as stack:
        stack.enter_context(tune_process())
        if threads:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        if not several:
            yield Process(device, workers)
            return
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
        stack.callback(distributed.destroy_process_group)
        cpu_group = distributed.new_group(backend="gloo", timeout=_PATIENCE)
        yield Process(device, workers, distributed.get_rank(), distributed.get_world_size(), cpu_group)


def tune_process(_worker: int = 0) -> threadpool_limits:
    """Make training on a CPU nearly twice as fast. As a context, the result gives NumPy its threads back."""
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each large tensor back to the kernel, which must then clear its pages again in every step.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
    # After each small product, NumPy's threads would spin on the cores that torch needs.
    return threadpool_limits(1, user_api="blas")


def default_workers(device_type: str) -> int:
    """How many processes make batches for one that trains on this kind of device."""
    cores = usable_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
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


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class MixedPrecision(nn.Module):
    """A network as objectives get it. Low precision is confined to it, since bfloat16 cannot hold a coordinate."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Any, **options: Any) -> Any:
        device = inputs[0].device
        with torch.autocast(device.type, torch.bfloat16, enabled=fastest_dtype(device) == torch.bfloat16):
            return self.network(*inputs, **options)
