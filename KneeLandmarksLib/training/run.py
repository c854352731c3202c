"""From labels to a model folder that places their points."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..examinations.own import measurements_for
from ..inference.card import CARD_FILE, Card
from .bundle import BUNDLE, write_bundle
from .folders import Folders
from .landmarks.adding import AddingTask
from .landmarks.basis import choose_basis
from .landmarks.dataset import read_dataset
from .landmarks.layout import mirror_partners
from .landmarks.recipe import LandmarkRecipe
from .landmarks.starting_point import StartingPoint
from .landmarks.task import LandmarkTask
from .runner.run import Options
from .runner.running import run_task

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
    **options: Any,
) -> Card | None:
    """Train, and write a model folder. The same call resumes a run that was stopped.

    Args:
        labels: A table of landmarks, a folder of markups, or a results folder.
        out: The model folder to write. It holds no patient's image or name, and can be shared as it is.
        unlabelled: Images without labels, as files, folders or manifests.
        outlines: Tables of machine-made labels for the points that the recipe's `outline` names.
        recipe: A shipped recipe's name, or a TOML file.
        pairs: Points that swap in a mirror, in place of the recipe's.
        measurements: A table of distances, angles and ratios between the points, which the model then reports.
        start: `imagenet`, `scratch`, `bundled` or a model folder. By default it is the bundled model if the images
            show knees, else `imagenet`.
        continued: Train the finished model in `out` further.
        spacing_mm: The pixel size of labelled images that have none in a table.
        minutes: Fit the schedule to this time. Without it, the recipe's steps are run.
        folds: Train so many models, each subject held out of one. The model is their mean.
        bundle: Also write a MONAI bundle, to `out/bundle`.
        options: `seed`, `device`, `workers`, `threads`, `private`, `pause_minutes` and `progress`, which
            `runner.run.Options` explains.

    Returns:
        The model's card. If the model does not work, its `about` has a `failure` that says why. Under `torchrun`, all
        processes but the first return None.
    """
    out, how = Path(out), Options(minutes=minutes, continued=continued, **options)
    folders, settings = Folders.of(out, how.private), LandmarkRecipe.read(recipe)
    asked = _asked_start(start, folders, continued)
    data = read_dataset(labels, outlines, unlabelled, outline_names=settings.outline, spacing_mm=spacing_mm)
    settings = replace(settings, pairs=tuple(pairs) or settings.pairs)
    mirror_partners(data.scheme, settings.pairs)
    basis = choose_basis(asked, data, settings)
    own = measurements_for(measurements, basis.scheme) if measurements else basis.inherited_measurements
    basis = replace(basis, measurements=own)
    if basis.matches and (folds > 1 or unlabelled):
        _log.info("Added points are always cross-validated, and need neither folds nor unlabelled images.")
    task = AddingTask(basis, seed=how.seed) if basis.matches else LandmarkTask(basis, folds=folds, seed=how.seed)
    card = run_task(task, out, how)
    if card and isinstance(task, LandmarkTask):
        task.keep_validated(card, folders)
    if card and (bundle or (continued and (out / BUNDLE).is_dir())):
        write_bundle(out, settings)
    return card


def _asked_start(start: str | Path | None, folders: Folders, continued: bool) -> StartingPoint | None:
    out = folders.model
    if not (out / CARD_FILE).exists():
        if continued and not (folders.checkpoints.is_dir() or (out / "checkpoints").is_dir()):
            raise InputError(f"{out} holds no run to continue.")
        return None if start is None else StartingPoint.of(start)
    if not continued:
        raise InputError(
            f"{out} already holds a model, and is left as it is. Choose another folder, or train that model further "
            "with --continue."
        )
    return StartingPoint.of(out, continued=True)
