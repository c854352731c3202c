"""An output folder in which no file is lost that we did not write, or that somebody has edited since."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ..core.errors import InputError
from . import atomic
from .result_names import SET_ASIDE

# For each file that we wrote, the digests that it may have: one, or two while it is being replaced.
LEDGER_FILE = ".written.json"


class Outputs:
    """The files that a command writes into `folder`. `notices` collects what the user should be told."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.aside_folder = folder, folder / SET_ASIDE
        self.notices: list[str] = []

    def refuse_foreign(self, names: Iterable[str]) -> None:
        """Raise if one of these files exists and was never ours."""
        if taken := list(filter(self.is_foreign, names)):
            raise InputError(f"{self.folder} has a {taken[0]} of its own, which would be lost. Choose another folder.")

    def is_foreign(self, name: str) -> bool:
        """Whether a file exists and was never ours."""
        return name not in self._ledger() and (self.folder / name).exists()

    def ours(self, names: Iterable[str]) -> list[str]:
        """Those of these files that we wrote, and that are still there."""
        return [name for name in names if name in self._ledger() and (self.folder / name).exists()]

    @contextmanager
    def replacing(self, name: str) -> Iterator[Path]:
        """Yield a scratch path that becomes the file. One that is not as we left it is copied to `set_aside/` first."""
        with atomic.replacing(self.folder / name) as partial:
            yield partial
            new = file_digest(partial)
            self.record(name, [new, self._keep_if_edited(name)])
        self.record(name, [new])

    def remove(self, name: str) -> None:
        """Delete a file of an earlier run that this one does not write. A foreign file of that name stays."""
        if name in self._ledger():
            self._keep_if_edited(name)
            (self.folder / name).unlink(missing_ok=True)
            self.record(name, [])

    def record(self, name: str, digests: list[str]) -> None:
        """Note that a file is ours while it has one of these digests."""
        ledger = {key: value for key, value in sorted((self._ledger() | {name: digests}).items()) if value}
        atomic.write_text(self.folder / LEDGER_FILE, json.dumps(ledger))

    def aside(self, name: str) -> Path:
        """A free path for a person's file that cannot stay where it is."""
        self.aside_folder.mkdir(exist_ok=True)
        return next(path for n in count(1) if not (path := self.aside_folder / f"{n}_{name}").exists())

    def _keep_if_edited(self, name: str) -> str:
        """Copy a file aside if it is not as we wrote it, so that it may be replaced. Returns its digest."""
        digest = file_digest(self.folder / name)
        if digest and digest not in self._ledger().get(name, ()):
            kept = self.aside(name)
            with atomic.replacing(kept) as partial:
                shutil.copyfile(self.folder / name, partial)
            self.notices.append(f"{name} was edited, and has been written anew. The edited one is now {kept}.")
        return digest

    def _ledger(self) -> dict[str, list[str]]:
        try:
            return dict(json.loads((self.folder / LEDGER_FILE).read_bytes()))
        except (OSError, TypeError, ValueError):
            return {}


def file_digest(path: Path) -> str:
    """The SHA-256 of a file, or "" if there is none."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
