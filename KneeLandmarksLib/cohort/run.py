"""Detection on many images into a results folder. The command, the panel and scripts all call `detect_cohort`.

Whatever needs numpy is imported late, so that the first worker is already loading its model by then.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError, check_positive
from ..core.options import ImageOptions
from ..files.result_names import MARKUPS, OVERLAYS
from .cluster import ClusterPool
from .pool import LocalPool, Setup, default_jobs
from .summary import Summary

if TYPE_CHECKING:
    from ..core.radiograph import Side
    from ..examinations.examination import Examination
    from ..examinations.own import Measurements

StrPath = str | os.PathLike[str]
TIMEOUT_S = 120.0


def detect_cohort(
    inputs: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    spacing_mm: float | None = None,
    side: Side | None = None,
    magnification: float | None = None,
    mirrored: bool | None = None,
    model: StrPath | None = None,
    examination: Examination | None = None,
    measurements: Measurements | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    anonymous: bool = False,
    timeout_s: float = TIMEOUT_S,
    progress: Callable[..., None] | None = None,
) -> Summary:
    """Find, landmark and measure the knees of files, folders and manifests, into the results folder `out`.

    Only images without a result for their present file, options, model and library are processed, so the same call
    finishes an interrupted one. A manifest's `spacing_mm`, `side` and `mirrored` come before those given here.
    `examination` replaces the model's usual one. `measurements` is a table of the user's own, in place of the model's;
    the folder keeps them for later runs. `scheduler` is the address of a Dask scheduler, whose workers then
    replace the `jobs` local ones. An image that takes longer than `timeout_s` gets an error row.
    `progress(done, total, errors=...)` is called after each image is stored, and once more with `stage` before the
    tables are written.
    """
    options = ImageOptions(spacing_mm, side, magnification, mirrored)
    with closing(open_pool(model, examination, jobs, scheduler, timeout_s)) as pool:
        from ..files.inputs import find_inputs
        from ..results.folder import ResultsFolder
        from .filling import Run

        run = Run(pool, options, progress, measurements)
        given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        found = find_inputs(given, exclude=[Path(out, MARKUPS), Path(out, OVERLAYS)])
        if not found:
            raise InputError(f"No image was found in {', '.join(map(str, given)) or 'an empty list of inputs'}.")
        with ResultsFolder(out, create=True) as folder, folder.only_run():
            return run.fill(folder, found, folder.images.register(found, anonymous=anonymous))


def open_pool(
    model: StrPath | None, examination: Examination | None, jobs: int | None, scheduler: str | None, timeout_s: float
) -> LocalPool | ClusterPool:
    """The workers for the arguments of `detect_cohort`. Close it afterwards."""
    check_positive(jobs=jobs, timeout_s=timeout_s)
    setup = Setup(None if model is None else Path(model).absolute(), timeout_s, examination)
    return ClusterPool(setup, scheduler) if scheduler else LocalPool(setup, jobs or default_jobs())
