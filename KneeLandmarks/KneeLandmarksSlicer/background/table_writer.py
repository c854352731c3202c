"""Keeps the tables of results folders up to date from a worker, so that no key press waits for them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from . import tasks
from .worker import Request, Worker


class TableWriter:
    """`on_notices` gets what the user should be told after a write, and `on_failure` why one failed."""

    def __init__(self, on_notices: Callable[[list[str]], None], on_failure: Callable[[str], None]) -> None:
        self._on_notices, self._on_failure = on_notices, on_failure
        self._worker = Worker()
        self._folders: list[tuple[Path, Path | None]] = []

    @property
    def busy(self) -> bool:
        """Whether a folder is still to be written."""
        return self._worker.busy

    def write(self, folder: Path, key: Path | None = None) -> None:
        """Queue a folder. It waits at most once behind the write in progress, however large it is."""
        if (folder, key) not in self._folders[1:]:
            self._folders.append((folder, key))
            self._worker.submit(Request(tasks.write_tables, (folder, key), self._on_written, self._on_unwritten))

    def finish(self) -> None:
        """End the worker, and write what is left here and now."""
        self._worker.stop()
        folders, self._folders = set(self._folders), []
        for folder, key in folders:
            tasks.write_tables(folder, key)

    def _on_written(self, notices: list[str]) -> None:
        del self._folders[0]
        self._on_notices(notices)

    def _on_unwritten(self, message: str) -> None:
        del self._folders[0]
        self._on_failure(f"Your edits are saved, but the tables are not up to date. {message}")
