"""A whole training run: from labels to a model folder."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.errors import InputError
from ..examinations.own import measurements_for
from ..inference.card import CARD_FILE, Card
from .adding import AddingRun
from .appearance import check_appearance
from .basis import choose_basis
from .both_stages import Plan, StagesRun
from .bundle import BUNDLE, write_bundle
from .dataset import read_dataset
from .distributed import process_group
from .layout import mirror_partners
from .machine import tuned_for_training
from .recipe import read_recipe
from .session import Session
from .starting_point import StartingPoint

_log = logging.getLogger(__name__)


def train(
    labels: str | Path,
    out: str | Path,
    *,
    unlabelled: Sequence[str | Path] = (),
    outlines: Sequence[str | Path] = (),
    recipe: str | Path = "default",
    pairs: Sequence[tuple[str, str]] = (),
    measurements: str | Path | None = None,
    start: str | Path | None = None,
    continued: bool = False,
    spacing_mm: float | None = None,
    minutes: float | None = None,
    folds: int = 1,
    bundle: bool = False,
    device: str | None = None,
    workers: int | None = None,
    seed: int = 0,
    progress: Callable[..., None] = lambda done, total, **extra: None,
) -> Card | None:
    """Train, and write a model folder. The same call resumes a run that was stopped.

    `pairs` are points that swap in a mirror, in place of the recipe's. `start` is `imagenet`, `scratch`, `bundled` or a
    model folder; by default the bundled model if the images show knees, else `imagenet`. A `continued` run trains the
    finished model in `out` further. With `folds`, the model is the ensemble of that many, each also in a folder of its
    own. `bundle` adds a MONAI bundle. `workers` are the processes that make batches. `progress` gets thousandths done,
    1000 and, by keyword, `fold` and `phase` (from 1), `network`, `loss` and, once memory has run out,
    `reduced_batch_size`.

    `measurements` is a table of distances, angles and ratios between the points, which the model then reports.

    If the model does not work, the card's `about` has a `failure` that says why. Under `torchrun`, all processes but
    the first return None.
    """
    deadline = math.inf if minutes is None else time.monotonic() + 60 * minutes
    out, settings = Path(out), read_recipe(recipe)
    check_appearance(settings.appearance)
    if workers is not None and workers < 0:
        raise InputError(f"workers must be 0 or more; got {workers}.")
    asked = _asked_start(start, out, continued)
    data = read_dataset(labels, outlines, unlabelled, outline_names=settings.outline, spacing_mm=spacing_mm)
    settings = replace(settings, pairs=tuple(pairs) or settings.pairs)
    mirror_partners(data.scheme, settings.pairs)
    basis = choose_basis(asked, data, settings)
    own = measurements_for(measurements, basis.scheme) if measurements else basis.inherited_measurements
    plan = None if basis.matches else Plan.of(basis, out.resolve().name, folds=folds, seed=seed)
    if basis.matches and (folds > 1 or unlabelled):
        _log.info("Added points are always cross-validated, and need neither folds nor unlabelled images.")
    with (
        tuned_for_training(),
        process_group(device, workers) as process,
        _locked(out) if process.is_main else nullcontext(),
    ):
        session = Session(out, process, seed, deadline, progress, own)
        card = StagesRun(plan, session).train() if plan else AddingRun(basis, session).train()
        if card and (bundle or (continued and (out / BUNDLE).is_dir())):
            write_bundle(out, settings)
    return card


def _asked_start(start: str | Path | None, out: Path, continued: bool) -> StartingPoint | None:
    if not (out / CARD_FILE).exists():
        if continued and not (out / "checkpoints").is_dir():
            raise InputError(f"{out} holds no run to continue.")
        return None if start is None else StartingPoint.of(start)
    if not continued:
        raise InputError(
            f"{out} already holds a model, and is left as it is. Choose another folder, or train that model further "
            "with --continue."
        )
    return StartingPoint.continuing(out)


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    (out / "checkpoints").mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(out / "checkpoints" / "lock", timeout=0):
            yield
    except Timeout as error:
        raise InputError(f"Another run is training into {out}.") from error
