"""Detection on many images into a results folder. The command, the panel and scripts all call `detect_cohort`.

Whatever needs numpy is imported late, so that the first worker is already loading its model by then.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, check_positive
from ..files.result_names import JOINTS, MARKUPS, OVERLAYS, set_aside_beside
from ..results.options import Options
from .cluster import ClusterPool
from .pool import LocalPool, Setup, default_jobs
from .summary import Summary

if TYPE_CHECKING:
    from ..core.options import PixelSize, Polarity
    from ..core.radiograph import Side
    from ..examinations.examination import Examination
    from ..examinations.own import Measurements
    from .folder_run import Run

StrPath = str | os.PathLike[str]
TIMEOUT_S = 120.0


def detect_cohort(
    inputs: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    spacing_mm: PixelSize | None = None,
    side: Side | None = None,
    magnification: float | None = None,
    mirrored: bool | None = None,
    polarity: Polarity | None = None,
    model: StrPath | None = None,
    examination: Examination | None = None,
    measurements: Measurements | None = None,
    anonymous: bool = False,
    carry: Iterable[str] | None = None,
    findings: Iterable[str] | None = None,
    group_by: str | None = None,
    **how: Any,
) -> Summary:
    """Find, landmark and measure the knees of many images, into a results folder.

    Only images without a result for their present file, options, model and library are processed, so the same call
    finishes an interrupted one. The folder remembers the options from `spacing_mm` on, and None leaves one as it was.

    Args:
        inputs: Images, folders and manifests. What a manifest says of an image comes before the options.
        out: The results folder. A run continues what is there.
        spacing_mm: A pixel's width, or (x, y), in place of the files' own.
        side: `"left"` or `"right"`, for films that show one knee.
        magnification: The factor that divides pixel sizes which are not calibrated.
        mirrored: Whether the films show the patient's right on the viewer's right.
        polarity: `"bright"` or `"dark"`, as the films show bone. Without it, the model decides for each knee.
        model: A model's folder, in place of the bundled model.
        examination: What to measure, in place of the model's usual examination.
        measurements: Your own distances, angles and ratios, as a list or a table's path.
        anonymous: Whether to make a folder that can be shared as it is, with its paths and ids in a key beside it.
        carry: The manifests' columns that an anonymous folder is to hold although they are not plainly harmless.
        findings: Those that matter, such as `["medial"]` or `"grades"`. The queue, the counts and the report follow.
        group_by: A manifest's column, for each of whose values the baseline table is also given.
        **how: `key`, `forget`, `jobs`, `scheduler`, `timeout_s` and `progress`, as `start_run` explains them.
    """
    how |= {"spacing_mm": spacing_mm, "side": side, "magnification": magnification, "mirrored": mirrored}
    how |= {"polarity": polarity, "findings": findings, "group_by": group_by}
    with start_run(out, model=model, examination=examination, measurements=measurements, carry=carry, **how) as run:
        from ..files.inputs import find_inputs
        from ..results.registering import register

        given = as_paths(inputs)
        found = find_inputs(
            given, exclude=[*(run.out / name for name in (MARKUPS, OVERLAYS, JOINTS)), set_aside_beside(run.out)]
        )
        if not found:
            raise InputError(f"No image was found in {', '.join(map(str, given)) or 'an empty list of inputs'}.")
        with run.open_folder(given, anonymous=anonymous) as folder:
            listed = register(folder, found, run.carried)
            described = {id_ for id_, each in listed.items() if each.rows}
            return run.fill(folder, {id_: each.path for id_, each in listed.items()}, described)


@contextmanager
def start_run(
    out: StrPath,
    *,
    key: StrPath | None = None,
    forget: Iterable[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout_s: float = TIMEOUT_S,
    progress: Callable[..., None] | None = None,
    **given: Any,
) -> Iterator[Run]:
    """Settle a run's options and start its workers, which end with the block. Nothing is written yet.

    Args:
        out: The results folder.
        key: The file that links the codes of a study or an anonymous folder to paths and patients. It lies outside the
            folder: by default beside it, as `OUT.key.csv`.
        forget: The options that the folder is no longer to remember, by their keywords, or `"all"`.
        jobs: How many worker processes to start. The default is one a core, and four at most.
        scheduler: The address of a Dask scheduler, whose workers then replace the local ones.
        timeout_s: An image that takes longer gets an error row.
        progress: Called as `progress(done, total, errors=...)` after each image is stored, and with a `stage` for
            other work, such as writing the tables.
        **given: The options that the folder remembers.
    """
    check_positive(jobs=jobs, timeout_s=timeout_s)
    folder, key_path = Path(os.path.realpath(out)), Path(key) if key else None
    for name in (name for name in ("carry", "findings") if given.get(name) is not None):
        given[name] = [given[name]] if isinstance(given[name], str) else list(given[name])
    options = Options.of(folder, given, forget, key_path)
    model, examination = options["model"], options["examination"]
    if isinstance(examination, str):
        from ..examinations import examination_named

        examination = examination_named(examination)
    setup = Setup(None if model is None else Path(model).absolute(), timeout_s, examination)
    with closing(ClusterPool(setup, scheduler) if scheduler else LocalPool(setup, jobs or default_jobs())) as pool:
        from .folder_run import Run

        yield Run(folder, key_path, setup, pool, options, progress)


def as_paths(inputs: StrPath | Iterable[StrPath]) -> list[Path]:
    """One path or several, as a list."""
    return [Path(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
