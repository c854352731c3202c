"""Locks between the processes that use one folder, also on a shared disk that has none of its own."""

from __future__ import annotations

import errno
import sys
import tempfile
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLock

# The system cannot free a lock that is only a file. If a killed process left one, waiting ends with the file's name.
_LONGEST_WAIT_S = 600


def lock(path: Path) -> BaseFileLock:
    """A lock under this name, which one thread may take several times over."""
    return FileLock(path) if has_locks(path.parent) else SoftFileLock(path, timeout=_LONGEST_WAIT_S)


@cache
def has_locks(folder: Path) -> bool:
    """Whether the folder's file system locks files. Lustre, NFS and mounted buckets are often set up without."""
    if sys.platform != "win32":
        import fcntl

        try:
            with tempfile.TemporaryFile(dir=folder, prefix=".") as file:
                for take in (fcntl.lockf, fcntl.flock):  # SQLite's kind of lock, and filelock's.
                    take(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    take(file, fcntl.LOCK_UN)
        except OSError as error:
            return error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL)
    return True
