"""Atomic writes: whatever happens, a reader finds the old file or the whole new one."""

from __future__ import annotations

import errno
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# A kill leaves such a file behind. It is hidden, so a search for inputs passes over it.
PARTIAL_PATTERN = ".*.partial"
# On Windows a virus scanner or an indexer holds a file for a moment, and a spreadsheet for as long as it is open.
_RETRY_PAUSES_S = (0.05, 0.2, 0.5, 1.0)


@contextmanager
def replacing(path: Path, *, durable: bool = True, private: bool = False) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` when the block ends without an error. Folders are made as needed.

    `durable` waits for the disk, so that a power cut cannot leave an empty file. Turn it off for what can be remade.
    A `private` file is for its owner alone, or keeps the permissions that it had, where the disk has any.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(PARTIAL_PATTERN.replace("*", secrets.token_hex(8)))
    try:
        yield partial
        if durable:
            _flush(partial)
        if private:
            with suppress(OSError):
                partial.chmod(path.stat().st_mode if path.exists() else 0o600)
        _rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace `path` with `data`."""
    with replacing(path, durable=durable) as partial:
        partial.write_bytes(data)


def write_text(path: Path, text: str, *, durable: bool = True) -> None:
    """Replace `path` with `text` in UTF-8, with the same line ends on every system."""
    write_bytes(path, text.encode("utf-8", "backslashreplace"), durable=durable)


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        try:
            os.fsync(file.fileno())
        except OSError as error:
            # Some shared disks cannot flush. Any other failure, such as a full disk, means that data is missing.
            if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP):
                raise


def _rename(partial: Path, path: Path) -> None:
    for pause_s in (0, *_RETRY_PAUSES_S):
        time.sleep(pause_s)
        with suppress(PermissionError):
            partial.replace(path)
            return
    raise PermissionError(f"{path} cannot be replaced. Close it in the program that has it open, and try again.")
