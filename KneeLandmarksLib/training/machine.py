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
    """Leave the cores to torch, and keep freed memory for the next step. The second lasts as long as the process."""
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each large tensor back to the kernel, which must then clear its pages again in every step.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
    # After each small product, NumPy's threads would spin on the cores that torch needs.
    with threadpool_limits(1, user_api="blas"):
        yield
