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
from ..core.knee_scheme import KNEE_LANDMARKS
from ..inference.card import CARD_FILE, Calibration, Card
from ..inference.model import Model
from .dataset import Dataset, read_dataset, split
from .distributed import Process, process_group
from .layout import fit_frame, mirror_partners
from .machine import tuned_for_training
from .page import write_page
from .polarity import infer_polarity
from .recipe import Recipe, read_recipe
from .scenes import SceneCache
from .stages import Stages, save_model
from .starting_point import StartingPoint, for_fine_tuning, with_outline
from .trainer import Trainer
from .validation import ValidationFit, calibrate, metrics_of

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
    gets thousandths done, 1000 and, by keyword, `fold` and `phase` (from 1), `network`, `loss` and, once memory has run
    out, `reduced_batch_size`. Under `torchrun`, all processes but the first return None.
    """
    deadline = math.inf if minutes is None else time.monotonic() + 60 * minutes
    out, plan, starting_point = Path(out), read_recipe(recipe), StartingPoint.of(start)
    if (out / CARD_FILE).exists():
        raise InputError(f"{out} already holds a model, and is left as it is. Choose another folder.")
    data = read_dataset(labels, outlines, unlabelled, outline_names=plan.outline, spacing_mm=spacing_mm)
    plan = replace(plan, pairs=tuple(pairs) or plan.pairs)
    mirror_partners(data.scheme, plan.pairs)
    parent = None if plan.kneel else starting_point.card_to_fine_tune(data.scheme)
    if parent:
        teacher = Model.load(starting_point.folder)
        data = replace(data, scheme=parent.scheme, training=tuple(with_outline(e, teacher) for e in data.training))
        plan = for_fine_tuning(plan)
    if folds > 1:
        plan = replace(plan, phase=tuple(replace(phase, all_labels=False) for phase in plan.phase))
    parts = split(data, folds=folds, validation_share=plan.validation_share, seed=seed)
    plan = plan.for_labels(len(parts[0].training))
    # The members of an ensemble must share one frame.
    framed = data.training if folds > 1 else parts[0].training
    shapes, window = (parent.shapes, parent.window) if parent else fit_frame(framed, data.scheme, plan)
    about = {
        "made_with": f"KneeLandmarks {__version__}",
        "started_from": starting_point.name,
        "recipe": plan.name,
        "seed": seed,
    }
    about["terms"] = "For research use only. The terms of the training data and of the starting weights apply."
    # Implants are painted in the frame of these points, which any further point would shift.
    implants = data.scheme.landmarks == KNEE_LANDMARKS and plan.implant_share > 0
    card = Card(out.resolve().name, data.scheme, window, shapes, knows_implants=implants, about=about)
    with_polarity = dict(zip(data.training, infer_polarity(data.training, card), strict=True)).__getitem__
    parts = [
        replace(
            part,
            training=tuple(map(with_polarity, part.training)),
            validation=tuple(map(with_polarity, part.validation)),
        )
        for part in parts
    ]
    with tuned_for_training(), process_group(device) as process, _locked(out) if process.is_main else nullcontext():
        return _Run(
            plan, starting_point, parent.calibration if parent else None, card, process, seed, out, progress
        ).train(parts, deadline)


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    (out / "checkpoints").mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / "checkpoints" / "lock", timeout=0):
            yield
    except Timeout as error:
        raise InputError(f"Another run is training into {out}.") from error


@contextmanager
def _scene_cache(folder: Path) -> Iterator[SceneCache]:
    """A cache in `folder`, deleted at the end.

    The system's temporary folder may be memory, and a killed run would leave patients' images there.
    """
    try:
        yield SceneCache(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class _Run:
    plan: Recipe
    starting_point: StartingPoint
    inherited: Calibration | None
    card: Card
    process: Process
    seed: int
    out: Path
    progress: Callable[..., None]

    def train(self, parts: Sequence[Dataset], deadline: float) -> Card | None:
        members, curves, found = [], [], []
        for fold, data in enumerate(parts):
            torch.manual_seed(self.seed + fold)
            stages = Stages.untrained(data.scheme, self.plan, self.process.device)
            self.starting_point.load_into(stages, data.scheme, freeze_stem=self.plan.freeze_stem)
            now = time.monotonic()
            end = now + (deadline - now) / (len(parts) - fold) - _CLOSING_SECONDS
            with _scene_cache(self.out / "checkpoints" / f"images-{self.process.rank}") as cache:
                trainer = Trainer(self.plan, data, self.card, stages, cache, self.process, self.seed + fold)
                report = partial(self._report, fold, len(parts))
                curves.append(trainer.run_phases(self.out / "checkpoints", self._fingerprint(data), end, report))
            if not self.process.is_main:
                continue
            if len(parts) > 1:
                card = replace(
                    self._finished_card([data], trainer.validation_fits), name=f"{self.card.name}-fold-{fold + 1}"
                )
                save_model([stages], card, self.out / f"fold-{fold + 1}")
            members.append(stages)
            found += trainer.validation_fits
        if not self.process.is_main:
            return None
        card = save_model(members, self._finished_card(parts, found), self.out)
        placed = {fit.example for fit in found}
        missed = [example for data in parts for example in data.validation if example not in placed]
        write_page(self.out, card, self.plan.phase, curves, found, missed)
        return card

    def _report(self, fold: int, folds: int, share: float, **fields: object) -> None:
        if self.process.is_main:
            self.progress(int(1000 * (fold + share) / folds), 1000, fold=fold + 1, **fields)

    def _finished_card(self, parts: Sequence[Dataset], found: Sequence[ValidationFit]) -> Card:
        counts = {name: len(getattr(parts[0], name)) for name in ("training", "outlined", "unlabelled")}
        metrics = metrics_of(found, sum(len(data.validation) for data in parts))
        about = {**self.card.about, "folds": len(parts), "training_data": counts, "validation": metrics}
        about["held_out_learnt_after_validation"] = self.plan.phase[-1].all_labels
        return replace(self.card, calibration=calibrate(found, self.inherited), about=about)

    def _fingerprint(self, data: Dataset) -> str:
        """A hash of the data and settings that a checkpoint depends on. The trainer adds the phases to it."""
        settings = [value for name, value in vars(self.plan).items() if name not in ("name", "phase")]
        digest = hashlib.sha256(repr((settings, data.scheme, self.starting_point.name, self.seed)).encode())
        for example in (*data.training, *data.validation, *data.outlined):
            digest.update(repr((_stamp(example.image), example.mirrored, example.inverted)).encode())
            digest.update(example.points_px.round(1).tobytes())
        digest.update(repr([(_stamp(item.path), item.columns.get("knees")) for item in data.unlabelled]).encode())
        return digest.hexdigest()


def _stamp(image: Path) -> tuple[str, float | None]:
    return image.name, image.stat().st_mtime if image.is_file() else None
