"""Putting all of a folder's images on one model, so that no change between visits is a change of model."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..results.folder import is_results_folder
from ..results.registering import register
from .run import StrPath, start_run
from .study_run import fill_study
from .summary import Summary

_NOT_FOUND = "Its file was not found, so it keeps its earlier result. Run detect or study on its new place first."


def update_results(folder: StrPath, *, model: StrPath | None = None, **how: Any) -> Summary:
    """Measure every image of a results folder or a study with one model, and keep people's work.

    An ordinary run leaves a reviewed knee as its readers left it. Here it gets the model's points and margins wherever
    no person has moved them. Grades, comments and rejections stay, and so does an acceptance, unless the new values
    are in doubt or differ much from the accepted ones. An image that cannot be found is among the summary's `errors`.

    Args:
        folder: The results folder. It finds its own images.
        model: A model's folder. The default is the one that the folder remembers, else the bundled model.
        **how: `key`, `forget`, `jobs`, `scheduler`, `timeout_s` and `progress`, as `run.start_run` explains them.
    """
    if not is_results_folder(Path(folder)):
        raise InputError(f"{folder} is not a results folder.")
    with start_run(folder, model=model, **how) as run, run.open_folder([]) as results:
        if results.store.setting("study"):
            summary = fill_study(run, results, [], renew=True)
        else:
            register(results, [], run.carried)
            summary = run.fill(results, {}, described=(), renew=True)
        behind = (each for each in results.store.listings() if each.origin and each.origin.software != run.software)
        lost = tuple((results.images.text(listing), _NOT_FOUND) for listing in behind if listing.current)
    return replace(summary, errors=summary.errors + lost)
