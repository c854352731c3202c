"""What every kind of run has: its folder, its clock, its process, and a way to report."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import __version__
from ..core.scheme import Measurement
from ..inference.card import Card
from .basis import Basis
from .dataset import Dataset
from .distributed import Process
from .model_folder import Exported, write_model
from .scenes import SceneCache

# Time kept back for exporting the networks and writing the page.
CLOSING_SECONDS = 6.0
_TERMS = "For research use only. The terms of the training data and of the starting weights apply."


@dataclass(frozen=True)
class Session:
    """`deadline` is on the monotonic clock, and infinite for a run by steps. `progress` is as for `run.train`."""

    out: Path
    process: Process
    seed: int
    deadline: float
    progress: Callable[..., None]
    measurements: tuple[Measurement, ...] = ()

    @property
    def name(self) -> str:
        """The model's."""
        return self.out.resolve().name

    @property
    def checkpoints(self) -> Path:
        """The folder for all that is needed only while the run lasts."""
        return self.out / "checkpoints"

    def report(self, share: float, **fields: object) -> None:
        """Tell what share of the whole run is done."""
        if self.process.is_main:
            self.progress(int(1000 * share), 1000, **fields)

    @contextmanager
    def scene_cache(self) -> Iterator[SceneCache]:
        """A cache among the checkpoints, deleted at the end.

        The system's temporary folder may be memory, and a killed run would leave patients' images there.
        """
        folder = self.checkpoints / f"images-{self.process.rank}"
        try:
            yield SceneCache(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def about(self, basis: Basis) -> dict[str, Any]:
        """What the card says of the model's origin."""
        start = basis.start
        before = start.card.about if start.continued and start.card else {}
        return {
            "made_with": f"KneeLandmarks {__version__}",
            "started_from": before.get("started_from", start.name),
            **({"continued_from": start.name} if start.continued else {}),
            "recipe": basis.recipe.name,
            "seed": self.seed,
            "terms": _TERMS,
        }

    def write(self, card: Card, trained: Mapping[str, Exported], basis: Basis, *, subfolder: str = "") -> Card:
        """Write the model, with its user's measurements and what it inherits."""
        card = replace(card, scheme=replace(card.scheme, measurements=self.measurements))
        return write_model(card, self.out / subfolder, trained, base=basis.start.folder if basis.parent else None)

    def labels_digest(self, data: Dataset) -> str:
        """A hash of the labels and of how the seed splits them."""
        digest = hashlib.sha256(repr((data.scheme.names, data.scheme.sided, self.seed)).encode())
        for example in (*data.training, *data.validation, *data.outlined):
            digest.update(repr((_stamp(example.image), example.mirrored, example.inverted)).encode())
            digest.update(example.points_px.round(1).tobytes())
        return digest.hexdigest()[:16]

    def fingerprint(self, basis: Basis) -> str:
        """A hash of the data and settings that a checkpoint depends on. The trainer adds the phases to it."""
        settings = [value for name, value in vars(basis.recipe).items() if name not in ("name", "phase")]
        unlabelled = [(_stamp(item.path), item.columns.get("knees")) for item in basis.data.unlabelled]
        facts = (settings, basis.start.name, self.labels_digest(basis.data), unlabelled)
        return hashlib.sha256(repr(facts).encode()).hexdigest()


def _stamp(image: Path) -> tuple[str, float | None]:
    return image.name, image.stat().st_mtime if image.is_file() else None
