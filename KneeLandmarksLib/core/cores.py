"""How many processor cores this process may really use."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """The fewest that the process's affinity, a container's or batch job's CPU quota, and SLURM's request allow.

    `root` is where the system's `proc` and `sys` folders lie.
    """
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if (requested := os.environ.get("SLURM_CPUS_PER_TASK", "")).isdecimal():
        limits.append(int(requested))
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            for folder in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
                with suppress(OSError, ValueError):  # No such file, or no limit.
                    files = (root / "sys/fs/cgroup" / controllers / folder / name for name in names)
                    quota, period = (int(word) for file in files for word in file.read_text().split())
                    limits += [math.ceil(quota / period)] if quota > 0 else []
    return max(min(limits), 1)
