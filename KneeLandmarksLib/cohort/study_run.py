"""A study from a hospital's export. The command, the panel and scripts all call `run_study`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import InputError, check_positive
from ..core.options import ImageOptions
from ..files.inputs import Input
from ..files.result_names import STUDY_FILES, default_study_key
from ..files.tables import column_key
from ..results.folder import ResultsFolder
from ..results.places import lies_in
from ..results.store import Listing
from ..results.study import read_study, write_study
from ..study.entries import Study, Use
from ..study.inventory import Inventory, take_inventory
from ..study.key import Source, read_key, write_key
from ..study.schedule import Schedule
from .filling import Run
from .run import TIMEOUT_S, StrPath, open_pool
from .summary import Summary

if TYPE_CHECKING:
    from ..core.radiograph import Side
    from ..examinations.examination import Examination
    from ..examinations.own import Measurements

# Reporting every header would flood a program that reads the progress.
_HEADERS_A_REPORT = 200


def run_study(
    inputs: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    visits_months: Iterable[float] | None = None,
    window_months: float | None = None,
    key: StrPath | None = None,
    file_magnification: bool = False,
    progression_mm: float | None = None,
    group_by: str | None = None,
    spacing_mm: float | None = None,
    side: Side | None = None,
    magnification: float | None = None,
    mirrored: bool | None = None,
    model: StrPath | None = None,
    examination: Examination | None = None,
    measurements: Measurements | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout_s: float = TIMEOUT_S,
    progress: Callable[..., None] | None = None,
) -> Summary:
    """Make a study of the folders, files and manifests in `inputs`, in a results folder that names no patient.

    `visits_months` are the planned visits, from each subject's first knee film, and `window_months` how far a film may
    lie from one. `key` is the file that links codes to patients; it lies outside `out`, by default beside it.
    `file_magnification` applies each film's own factor where its header has one. A knee has progressed if it narrows
    by more than `progression_mm`, or by default the smallest detectable change. `group_by` names a manifest's column
    for whose values the statistics are also given. The other arguments are those of `detect_cohort`, and as there, the
    same call finishes an interrupted run and takes in new files. `progress` first counts the headers, with a `stage`.
    """
    options, schedule = (
        ImageOptions(spacing_mm, side, magnification, mirrored),
        Schedule.of(visits_months, window_months),
    )
    check_positive(progression_mm=progression_mm)
    out = Path(os.path.realpath(out))
    key_path = Path(os.path.realpath(key)) if key else default_study_key(out)
    if lies_in(key_path, out):
        raise InputError("The key must lie outside the results folder, or that could not be shared.")
    paths = [Path(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if any(lies_in(path, out) for path in paths):
        raise InputError("The results folder must hold neither the export nor a manifest, or it could not be shared.")

    def report(done: int, total: int) -> None:
        if progress and (done % _HEADERS_A_REPORT == 0 or done == total):
            progress(done, total, stage="reading the headers")

    with closing(open_pool(model, examination, jobs, scheduler, timeout_s)) as pool:
        run = Run(pool, options, progress, measurements)
        with ResultsFolder(out, create=True, key=key_path) as folder, folder.only_run():
            sources, earlier = read_key(key_path), read_study(folder.store)
            _check_folder(folder, earlier, sources)
            inventory = take_inventory(
                paths, sources, exclude=[out, key_path], file_magnification=file_magnification, progress=report
            )
            if not inventory.entries:
                raise InputError("The inputs hold no file.")
            study = _grown(Study(schedule, inventory.entries, inventory.day_columns, progression_mm), earlier)
            study = replace(study, group_by=group_by and _column_named(study, group_by))
            write_key(key_path, inventory.sources, out)
            folder.look_again()
            summary = run.fill(folder, *_register(folder, study, inventory))
    unread = tuple((entry.code, entry.message) for entry in inventory.entries if entry.unused is Use.ERROR)
    counts = Counter(summary.counts) + Counter(error=len(unread))
    uses = Counter(entry.unused for entry in inventory.entries)
    if uses[Use.NO_SUBJECT]:
        inventory.notices.append(f"Pictures that were left out for want of a manifest: {uses[Use.NO_SUBJECT]:,}.")
    notices = (
        *summary.notices,
        *inventory.notices,
        f"The key is {key_path}. Keep it, and never share it with the results.",
    )
    return replace(summary, counts=dict(counts), errors=summary.errors + unread, notices=notices)


def _check_folder(folder: ResultsFolder, earlier: Study | None, sources: Sequence[Source]) -> None:
    folder.outputs.refuse_foreign(STUDY_FILES)
    if earlier is None:
        if folder.store.count():
            raise InputError(f"{folder.path} holds the results of detect. Give the study a new folder.")
        return
    samples = {source.code: source.sample for source in sources}
    if any(entry.code not in samples or entry.sample not in ("", samples[entry.code]) for entry in earlier.entries):
        problem = "belongs to another study, or is out of date" if sources else "is missing"
        raise InputError(f"The key {folder.images.key} {problem}. Name this study's key with --key.")


def _grown(study: Study, earlier: Study | None) -> Study:
    """Files of earlier runs stay in the study, whether or not this run was given them."""
    entries = {entry.code: entry for entry in (*(earlier.entries if earlier else ()), *study.entries)}
    given = {name for entry in study.entries for cells in entry.columns.values() for name in cells}
    day_columns = [
        *study.day_columns,
        *(name for name in (earlier.day_columns if earlier else ()) if name not in given),
    ]
    return replace(
        study, entries=sorted(entries.values(), key=lambda entry: entry.code), day_columns=tuple(day_columns)
    )


def _column_named(study: Study, wanted: str) -> str:
    names = dict.fromkeys(name for entry in study.entries for cells in entry.columns.values() for name in cells)
    for name in names:
        if column_key(name) == column_key(wanted):
            return name
    raise InputError(f"No manifest has a column {wanted!r} to group by. They have: {', '.join(names) or 'none'}.")


def _register(folder: ResultsFolder, study: Study, inventory: Inventory) -> tuple[list[Input], list[Listing]]:
    """List this run's films under their codes. A film that is no longer used leaves, and its review is kept."""
    store = folder.store
    listings = {listing.name: listing for listing in store.listings()}
    last_id = max((listing.id for listing in listings.values()), default=0)
    films, inputs = [], []
    for entry in inventory.entries:
        if entry.code in inventory.films:
            path, options = inventory.films[entry.code]
            if entry.code not in listings:
                last_id += 1
            listing = listings.get(entry.code) or Listing(
                last_id, entry.code, manifest={"": {"subject": entry.subject}}
            )
            films.append(replace(listing, options=options))
            inputs.append(Input(path, rows=listing.manifest))
        elif entry.code in listings:
            folder.repair(listings[entry.code])
            if (record := store.record(listings[entry.code].id)) and record.touched:
                store.shelve(record)
            folder.forget(listings[entry.code])
    with store.transaction():
        store.set("anonymous", True)
        write_study(store, study)
        store.put_listings(listing for listing in films if listing != listings.get(listing.name))
    return inputs, films
