"""Detection on many images into a results folder. The command, the panel and scripts all call `detect_cohort`.

Whatever needs numpy is imported late, so that the first worker is already loading its model by then.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError, check_positive
from ..files.result_names import MARKUPS, OVERLAYS
from .cluster import ClusterPool
from .pool import LocalPool, Setup, default_jobs

if TYPE_CHECKING:
    from ..core.radiograph import Side
    from .folder import ResultsFolder
    from .job import Job
    from .store import Listing

StrPath = str | os.PathLike[str]
TIMEOUT_S = 120.0


@dataclass(frozen=True)
class Summary:
    """What became of a run's inputs. `counts` is rows of `knees.csv` by status; `reused` images were already done."""

    folder: Path
    images: int
    reused: int
    counts: Mapping[str, int]
    errors: tuple[tuple[str, str], ...] = ()
    notices: tuple[str, ...] = ()

    @property
    def exit_status(self) -> int:
        """1 if an input failed, else 0."""
        return 1 if self.errors else 0


def detect_cohort(
    inputs: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    spacing_mm: float | None = None,
    side: Side | None = None,
    magnification: float | None = None,
    model: StrPath | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    anonymous: bool = False,
    timeout_s: float = TIMEOUT_S,
    progress: Callable[..., None] | None = None,
) -> Summary:
    """Find, landmark and measure the knees of files, folders and manifests, into the results folder `out`.

    Only images without a result for their present file, options, model and library are processed, so the same call
    finishes an interrupted one. A manifest's `spacing_mm` and `side` come before those given here. `scheduler` is
    the address of a Dask scheduler, whose workers then replace the `jobs` local ones. An image that takes longer
    than `timeout_s` gets an error row. `progress(done, total, errors=...)` is called after each image is stored,
    and once more with `stage` before the tables are written.
    """
    check_positive(spacing_mm=spacing_mm, jobs=jobs, timeout_s=timeout_s)
    if side not in (None, "left", "right"):
        raise InputError(f"side must be 'left' or 'right'; got {side!r}.")
    setup = Setup(None if model is None else Path(model).absolute(), timeout_s)
    with closing(ClusterPool(setup, scheduler) if scheduler else LocalPool(setup, jobs or default_jobs())) as pool:
        from ..detection.card import read_card
        from ..files.inputs import find_inputs
        from .folder import ResultsFolder
        from .job import Job, check_magnification, software_identity
        from .publish import publish

        check_magnification(magnification)
        identity = read_card(setup.model).identity
        given = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
        found = find_inputs(given, exclude=[Path(out, MARKUPS), Path(out, OVERLAYS)])
        if not found:
            raise InputError(f"No image was found in {', '.join(map(str, given)) or 'an empty list of inputs'}.")
        with ResultsFolder(out, create=True) as folder, folder.only_run():
            listings = folder.register(found, anonymous=anonymous)
            software = software_identity(identity)
            every_job = [
                Job(listing.id, each.path, each.spacing_mm or spacing_mm, each.side or side, magnification, software)
                for listing, each in zip(listings, found, strict=True)
            ]
            pending = _plan(folder, listings, every_job)
            to_do = [job for job in every_job if job.film_id in pending]
            done = reused = len(found) - len(pending)
            errors: dict[int, str] = {}

            def report(**extra: str) -> None:
                if progress:
                    progress(done, len(found), errors=len(errors), **extra)

            def finish() -> None:
                # The workers go first, so that their memory and the report's never add up.
                pool.close()
                report(stage="writing the tables")
                publish(folder)

            try:
                report()
                for job, outcome in pool.run(to_do):
                    listing = pending[job.film_id]
                    if outcome.film.error:
                        listing, errors[listing.id] = replace(listing, signature=""), outcome.film.error
                    folder.put_outcome(listing, replace(outcome, film=replace(outcome.film, model=identity)))
                    done += 1
                    report()
            except KeyboardInterrupt:
                finish()
                raise
            finish()
            return _summary(folder, listings, reused, errors)


def _plan(folder: ResultsFolder, listings: list[Listing], jobs: list[Job]) -> dict[int, Listing]:
    """The films to process, each as it will be listed afterwards. Until then their old results leave the tables."""
    items = folder.store.items(outdated_too=True)
    undrawn = {item.key[0] for item in items if not folder.overlay_file(item.name, item.key[1]).exists()}
    pending, changed = {}, []
    for listing, job in zip(listings, jobs, strict=True):
        signature = job.signature()
        is_valid = signature == listing.signature
        if not is_valid or listing.id in undrawn:
            pending[listing.id] = replace(listing, signature=signature, current=True)
        if is_valid != listing.current:
            changed.append(replace(listing, current=is_valid))
    with folder.store.transaction():
        folder.store.put_listings(changed)
    return pending


def _summary(folder: ResultsFolder, listings: list[Listing], reused: int, errors: Mapping[int, str]) -> Summary:
    ids = {listing.id for listing in listings}
    items = [item for item in folder.store.items() if item.key[0] in ids]
    counts = Counter(item.status for item in items)
    counts.update(error=len(errors), no_knee=len(ids - {item.key[0] for item in items} - errors.keys()))
    failed = tuple((folder.image_text(each), errors[each.id]) for each in listings if each.id in errors)
    key = ["key.csv links the codes to the paths. Take it out before you share the folder."] * folder.anonymous
    waiting = sum(not listing.current for listing in folder.store.listings())
    unfinished = [f"Not in the tables: {waiting:,} from an interrupted run. Run its command again."] * (waiting > 0)
    return Summary(folder.path, len(listings), reused, dict(+counts), failed, (*folder.notices, *unfinished, *key))
