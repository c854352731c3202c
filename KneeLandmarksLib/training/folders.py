"""A run's two folders: the model's, which can be shared as it is, and a private one for all that shows patients."""

from __future__ import annotations

import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..inference.card import CARD_FILE, EARLIER, Card, read_card
from ..inference.networks import FINDER, PLACER

_log = logging.getLogger(__name__)

PAGE, CASES_PAGE = "training.html", "cases.html"
# All that a run, or a file browser, puts in the private folder.
_PRIVATE_NAMES = re.compile(rf"checkpoints|validated|{EARLIER}|images-\d+|lock|{CASES_PAGE}|\..*|Thumbs\.db")


class Paused(Exception):
    """The run was to stop after so long, and has. The same call goes on from its checkpoint."""


@dataclass(frozen=True)
class Folders:
    """`private` has the checkpoints, the cached images, and the page with the held-out cases."""

    model: Path
    private: Path

    @classmethod
    def of(cls, model: Path, private: str | Path | None = None) -> Folders:
        """The folders of a run into `model`. Unless another is given, the private one is `MODEL.private` beside it."""
        whole = model.resolve()
        if private is None:
            return cls(model, whole.parent / f"{whole.name}.private")
        if Path(private).resolve().is_relative_to(whole):
            raise InputError(f"The private folder {private} must lie outside the model's, which is made to be shared.")
        # A run deletes `checkpoints` and `validated`, which in a folder of the user's own may be theirs.
        if others := sorted(path.name for path in Path(private).glob("*") if not _PRIVATE_NAMES.fullmatch(path.name)):
            raise InputError(f"{private} holds other files, such as {others[0]}. Give --private a folder of its own.")
        return cls(model, Path(private))

    @property
    def checkpoints(self) -> Path:
        """The folder for all that a stopped run goes on from."""
        return self.private / "checkpoints"

    @property
    def has_checkpoints(self) -> bool:
        """Whether a run has been stopped here."""
        return any(any(folder.glob("*.safetensors")) for folder in (self.checkpoints, self.model / "checkpoints"))

    def validated(self, card: Card) -> Path:
        """The folder for a finished model's landmark weights as they were before they learnt its held-out labels."""
        return self.private / "validated" / (card.networks[FINDER].sha256[:8] + card.networks[PLACER].sha256[:8])

    def forget_validated(self) -> None:
        """Delete those of every earlier model."""
        shutil.rmtree(self.private / "validated", ignore_errors=True)

    def check_free(self, *, continued: bool) -> None:
        """Refuse a model folder whose files a run must not replace."""
        if (self.model / CARD_FILE).exists():
            if not continued:
                raise InputError(f"{self.model} already holds a model, and is left as it is. Choose another folder.")
        elif self.model.is_file() or (any(self.model.glob("*.onnx")) and not self.has_checkpoints):
            raise InputError(f"{self.model} exists already. Choose a new folder for the model.")
        elif any(self.model.glob("*")) and not self.has_checkpoints:
            _log.warning("%s holds other files. Take out any that show patients before you share it.", self.model)

    @contextmanager
    def in_use(self, rank: int, *, continued: bool) -> Iterator[Path]:
        """Make and lock the folders, and give an empty one for the images of the process of this `rank`.

        The system's temporary folder will not do: it may be memory, and a killed run would leave patients there.
        """
        from filelock import FileLock, Timeout  # Late, so that the Slicer module can offer to install it.

        self.check_free(continued=continued)
        images = self.private / f"images-{rank}"
        try:
            for folder in (self.model, self.checkpoints):
                folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make {folder} ({error.strerror}). Choose another --out or --private.") from error
        try:
            with FileLock(self.private / "lock", timeout=0) if rank == 0 else nullcontext():
                shutil.rmtree(images, ignore_errors=True)
                images.mkdir()
                if rank == 0:
                    self._take_over_released()
                try:
                    yield images
                finally:
                    shutil.rmtree(images, ignore_errors=True)
        except Timeout as error:
            raise InputError(f"Another run is training into {self.model}.") from error
        except InputError:
            # Refused before its first step, a run has nothing that is worth keeping.
            if not self.has_checkpoints:
                self.forget_checkpoints()
                with suppress(OSError):
                    (self.private / "lock").unlink(missing_ok=True)
                    self.private.rmdir()
                    self.model.rmdir()
            raise

    def forget_checkpoints(self) -> None:
        """Delete what only a stopped run needs."""
        shutil.rmtree(self.checkpoints, ignore_errors=True)

    def _take_over_released(self) -> None:
        """Versions 0.1.0 and 0.2.0 kept checkpoints, cached images and the worst cases in the model's folder."""
        old = self.model / "checkpoints"
        moves = {path: self.checkpoints / path.name for path in old.glob("*.safetensors")}
        if (old / "validated").is_dir() and (self.model / CARD_FILE).exists():
            moves |= {path: self.validated(read_card(self.model)) / path.name for path in (old / "validated").iterdir()}
        for page in (*self.model.glob(PAGE), *self.model.glob(f"{EARLIER}/*/{PAGE}")):
            if re.search("<h2>(Worst cases|Missed)</h2>", page.read_text("utf-8")):
                moves[page] = self.private / EARLIER / f"{page.parent.resolve().name}.html"
        for source, target in moves.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(source, target)
        for folder in (*old.glob("images-*"), old / "validated", self.model / "grade_checkpoints"):
            shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            (old / "lock").unlink(missing_ok=True)
            old.rmdir()
