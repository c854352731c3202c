"""Settings of the process that make training on a CPU nearly twice as fast."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@contextmanager
def tuned_for_training() -> Iterator[None]:
    """Limit NumPy to one thread, and make glibc keep freed memory (which lasts until the process ends)."""
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each large tensor back to the kernel, which must then clear its pages again in every step.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
    # After each small product, NumPy's threads would spin on the cores that torch needs.
    with threadpool_limits(1, user_api="blas"):
        yield
