"""Atomic writes: whatever happens, a reader finds the old file or the whole new one."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# A kill leaves such a file behind. It is hidden, so a search for inputs passes over it.
PARTIAL_PATTERN = ".*.partial"


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` when the block ends without an error. Folders are made as needed.

    `durable` waits for the disk, so that a power cut cannot leave an empty file. Turn it off for what can be remade.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(PARTIAL_PATTERN.replace("*", secrets.token_hex(8)))
    try:
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace `path` with `data`."""
    with replacing(path, durable=durable) as partial:
        partial.write_bytes(data)


def write_text(path: Path, text: str, *, durable: bool = True) -> None:
    """Replace `path` with `text` in UTF-8, with the same line ends on every system."""
    write_bytes(path, text.encode("utf-8", "backslashreplace"), durable=durable)
