"""A whole training run: from labels to a model folder."""

from __future__ import annotations

import hashlib
import math
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from .. import __version__
from ..core.errors import InputError
from ..detection.card import CARD_FILE, Calibration, Card
from ..detection.model import Model
from .course import Course
from .dataset import Dataset, read_dataset, split
from .layout import fit_frame, partners_of
from .machine import tuned_for_training
from .origin import Origin, gentler, with_outline
from .page import write_page
from .polarity import settle_polarity
from .recipe import Recipe, read_recipe
from .scenes import Shelf
from .stages import Stages, save_model
from .team import Team, join
from .validation import Found, calibrate, metrics_of

# Time kept back for exporting the networks and writing the page.
_CLOSING_SECONDS = 6.0


def train(
    labels: str | Path,
    out: str | Path,
    *,
    unlabelled: Sequence[str | Path] = (),
    outlines: Sequence[str | Path] = (),
    recipe: str | Path = "default",
    pairs: Sequence[tuple[str, str]] = (),
    start: str | Path = "imagenet",
    spacing_mm: float | None = None,
    minutes: float | None = None,
    folds: int = 1,
    device: str | None = None,
    seed: int = 0,
    progress: Callable[..., None] = lambda done, total, **extra: None,
) -> Card | None:
    """Train both stages and write a model folder. The same call continues a run that was stopped.

    `pairs` are points that swap in a mirror, in place of the recipe's. `start` is `imagenet`, `scratch`, `bundled` or a
    model folder. With `folds`, the model is the ensemble of that many, each also in a folder of its own. `progress`
    gets thousandths done, 1000, and the latest `loss`. Under `torchrun`, all processes but the first return None.
    """
    deadline = math.inf if minutes is None else time.monotonic() + 60 * minutes
    out, plan, origin = Path(out), read_recipe(recipe), Origin.of(start)
    if (out / CARD_FILE).exists():
        raise InputError(f"{out} already holds a model, and is left as it is. Choose another folder.")
    data = read_dataset(labels, outlines, unlabelled, outline_names=plan.outline, spacing_mm=spacing_mm)
    plan = replace(plan, pairs=tuple(pairs) or plan.pairs)
    partners_of(data.scheme, plan.pairs)
    parent = None if plan.kneel else origin.continued_by(data.scheme)
    if parent:
        teacher = Model.load(origin.folder)
        data = replace(data, scheme=parent.scheme, training=tuple(with_outline(e, teacher) for e in data.training))
        plan = gentler(plan)
    if folds > 1:
        plan = replace(plan, phase=tuple(replace(phase, all_labels=False) for phase in plan.phase))
    parts = split(data, folds=folds, validation_share=plan.validation_share, seed=seed)
    plan = plan.for_labels(len(parts[0].training))
    # The members of an ensemble must share one frame.
    framed = data.training if folds > 1 else parts[0].training
    shapes, window = (parent.shapes, parent.window) if parent else fit_frame(framed, data.scheme, plan)
    about = {
        "made_with": f"KneeLandmarks {__version__}",
        "started_from": origin.name,
        "recipe": plan.name,
        "seed": seed,
    }
    about["terms"] = "For research use only. The terms of the training data and of the starting weights apply."
    implants = data.scheme.is_knee and plan.implant_share > 0
    card = Card(out.resolve().name, data.scheme, window, shapes, knows_implants=implants, about=about)
    settled = dict(zip(data.training, settle_polarity(data.training, card), strict=True)).__getitem__
    parts = [
        replace(part, training=tuple(map(settled, part.training)), validation=tuple(map(settled, part.validation)))
        for part in parts
    ]
    with tuned_for_training(), join(device) as team, _claim(out) if team.leads else nullcontext():
        return _Run(plan, origin, parent.calibration if parent else None, card, team, seed, out, progress).train(
            parts, deadline
        )


@contextmanager
def _claim(out: Path) -> Iterator[None]:
    (out / "checkpoints").mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / "checkpoints" / "lock", timeout=0):
            yield
    except Timeout as error:
        raise InputError(f"Another run is training into {out}.") from error


@contextmanager
def _shelf(folder: Path) -> Iterator[Shelf]:
    """Not in the system's temporary folder, which may be memory, and where a kill would strand patients' images."""
    try:
        yield Shelf(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class _Run:
    plan: Recipe
    origin: Origin
    inherited: Calibration | None
    card: Card
    team: Team
    seed: int
    out: Path
    progress: Callable[..., None]

    def train(self, parts: Sequence[Dataset], deadline: float) -> Card | None:
        members, curves, found = [], [], []
        for fold, data in enumerate(parts):
            torch.manual_seed(self.seed + fold)
            stages = Stages.untrained(data.scheme, self.plan, self.team.device)
            self.origin.load_into(stages, data.scheme, freeze_stem=self.plan.freeze_stem)
            now = time.monotonic()
            end = now + (deadline - now) / (len(parts) - fold) - _CLOSING_SECONDS
            with _shelf(self.out / "checkpoints" / f"images-{self.team.rank}") as shelf:
                course = Course(self.plan, data, self.card, stages, shelf, self.team, self.seed + fold)
                report = partial(self._report, fold, len(parts))
                curves.append(course.follow(self.out / "checkpoints", self._fingerprint(data), end, report))
            if not self.team.leads:
                continue
            if len(parts) > 1:
                card = replace(self._finished_card([data], course.found), name=f"{self.card.name}-fold-{fold + 1}")
                save_model([stages], card, self.out / f"fold-{fold + 1}")
            members.append(stages)
            found += course.found
        if not self.team.leads:
            return None
        card = save_model(members, self._finished_card(parts, found), self.out)
        placed = {fit.example for fit in found}
        missed = [example for data in parts for example in data.validation if example not in placed]
        write_page(self.out, card, self.plan.phase, curves, found, missed)
        return card

    def _report(self, fold: int, folds: int, share: float, loss: float) -> None:
        if self.team.leads:
            self.progress(int(1000 * (fold + share) / folds), 1000, loss=round(loss, 3))

    def _finished_card(self, parts: Sequence[Dataset], found: Sequence[Found]) -> Card:
        counts = {name: len(getattr(parts[0], name)) for name in ("training", "outlined", "unlabelled")}
        metrics = metrics_of(found, sum(len(data.validation) for data in parts))
        about = {**self.card.about, "folds": len(parts), "training_data": counts, "validation": metrics}
        about["held_out_learnt_after_validation"] = self.plan.phase[-1].all_labels
        return replace(self.card, calibration=calibrate(found, self.inherited), about=about)

    def _fingerprint(self, data: Dataset) -> str:
        """Changes with anything that makes an earlier run's checkpoints useless, but for the phases themselves."""
        settings = [value for name, value in vars(self.plan).items() if name not in ("name", "phase")]
        digest = hashlib.sha256(repr((settings, data.scheme, self.origin.name, self.seed)).encode())
        for example in (*data.training, *data.validation, *data.outlined):
            digest.update(repr((_stamp(example.image), example.mirrored, example.inverted)).encode())
            digest.update(example.points_px.round(1).tobytes())
        digest.update(repr([(_stamp(item.path), item.columns.get("knees")) for item in data.unlabelled]).encode())
        return digest.hexdigest()


def _stamp(image: Path) -> tuple[str, float | None]:
    return image.name, image.stat().st_mtime if image.is_file() else None
