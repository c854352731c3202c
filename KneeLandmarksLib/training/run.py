"""A whole training run: from labels to a model folder."""

from __future__ import annotations

import hashlib
import math
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from .. import __version__
from ..core.errors import InputError
from ..detection.card import CARD_FILE, Card
from .course import Course
from .dataset import Dataset, read_dataset
from .layout import fit_frame, parents_of
from .loop import choose_device
from .networks import Finder, Placer
from .recipe import Recipe, read_recipe
from .scenes import Shelf
from .stages import Stages
from .validation import validate


def train(
    labels: str | Path,
    out: str | Path,
    *,
    unlabelled: Sequence[str | Path] = (),
    outlines: Sequence[str | Path] = (),
    recipe: str | Path = "default",
    start: str | Path = "imagenet",
    spacing_mm: float | None = None,
    minutes: float | None = None,
    device: str | None = None,
    seed: int = 0,
    progress: Callable[..., None] = lambda done, total, **extra: None,
) -> Card:
    """Train both stages and write a model folder. The same call continues a run that was stopped.

    `start` is `imagenet`, `scratch`, `bundled` or a model folder. `progress` gets thousandths done, 1000, and the
    latest `loss`.
    """
    deadline = time.monotonic() + 60 * minutes if minutes else math.inf
    out, plan = Path(out), read_recipe(recipe)
    if (out / CARD_FILE).exists():
        raise InputError(f"{out} already holds a model, and is left as it is. Choose another folder.")
    data = read_dataset(
        Path(labels),
        [Path(path) for path in outlines],
        [Path(path) for path in unlabelled],
        outline_names=plan.outline,
        spacing_mm=spacing_mm,
        validation_share=plan.validation_share,
        seed=seed,
    )
    shapes, window = fit_frame(data.training, data.scheme, plan.crop_pixels, plan.crop_margin)
    implants = data.scheme.is_knee and plan.implant_share > 0
    card = Card(out.resolve().name, data.scheme, window, shapes, knows_implants=implants)
    torch.manual_seed(seed)
    stages = Stages(Finder(), Placer(parents_of(data.scheme)))
    origin = stages.start_from(start, card)
    stages.to(choose_device(device))

    checkpoints = out / "checkpoints"
    checkpoints.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(checkpoints / "lock", timeout=0), tempfile.TemporaryDirectory(prefix="knee-landmarks-") as cache:
            course = Course(plan, data, card, stages, Shelf(Path(cache)), seed)
            course.follow(checkpoints, _fingerprint(data, plan, origin, seed), deadline, progress)
            calibration, metrics = validate(data.validation, stages.model(card))
            about = {
                "made_with": f"KneeLandmarks {__version__}",
                "started_from": origin,
                "recipe": plan.name,
                "seed": seed,
                "training_data": {part: len(getattr(data, part)) for part in ("training", "outlined", "unlabelled")},
                "validation": metrics,
                "terms": "For research use only. The terms of the training data and of the starting weights apply.",
            }
            return stages.save(replace(card, calibration=calibration, about=about), out)
    except Timeout as error:
        raise InputError(f"Another run is training into {out}.") from error


def _fingerprint(data: Dataset, plan: Recipe, origin: str, seed: int) -> str:
    """Changes with anything that makes an earlier run's checkpoints useless, but for the phases themselves."""
    digest = hashlib.sha256(repr((replace(plan, name="", phases=()), data.scheme, origin, seed)).encode())
    for example in (*data.training, *data.outlined):
        digest.update(repr((example.image.name, example.mirrored, example.inverted)).encode())
        digest.update(example.points_px.tobytes())
    digest.update(repr([item.path.name for item in data.unlabelled]).encode())
    return digest.hexdigest()
