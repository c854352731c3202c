"""A study from a hospital's export. The command, the panel and scripts all call `run_study`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from ..core.errors import InputError, check_positive
from ..examinations.own import Measurements
from ..files.result_names import STUDY_FILES
from ..files.tables import column_key
from ..results import places
from ..results.folder import ResultsFolder
from ..results.store import Listing
from ..results.study import read_study, write_study
from ..study.entries import Study, Use
from ..study.inventory import Inventory, take_inventory
from ..study.schedule import Schedule
from ..study.source import Source
from .folder_run import Run
from .run import StrPath, as_paths, start_run
from .summary import Summary

# Reporting every header would flood a program that reads the progress.
_HEADERS_A_REPORT = 200


def run_study(
    inputs: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    visits_months: Iterable[float] | None = None,
    window_months: float | None = None,
    file_magnification: bool | None = None,
    progression_mm: float | None = None,
    group_by: str | None = None,
    measurements: Measurements | None = None,
    **options: Any,
) -> Summary:
    """Make a study of a hospital's export, in a results folder that names no patient.

    The same call finishes an interrupted run and takes in new files. The folder remembers its options, and None leaves
    one as it was.

    Args:
        inputs: Folders, files, manifests and tables of patients. The files of earlier runs stay in the study.
        out: The results folder.
        visits_months: The planned visits, in months from each subject's first knee film.
        window_months: How far a film may lie from its visit; by default a quarter of the way to the nearest other.
        file_magnification: Whether to apply each film's own factor, where its header has one.
        progression_mm: The narrowing that counts as progression; by default the smallest detectable change.
        group_by: A manifest's column, for each of whose values the statistics are also given.
        measurements: Your own distances, angles and ratios, as a list or a table's path.
        **options: The others of `detect_cohort`, such as `key`, `carry`, `forget`, `model` and `jobs`. `progress` first
            counts the headers, with a `stage`.
    """
    check_positive(progression_mm=progression_mm)
    paths = as_paths(inputs)
    options |= {"visits_months": None if visits_months is None else list(visits_months), "window_months": window_months}
    options |= {"file_magnification": file_magnification, "progression_mm": progression_mm, "group_by": group_by}
    with start_run(out, measurements=measurements, **options) as run:
        _schedule(run)  # A wrong one makes no folder.
        with run.open_folder(paths, anonymous=True) as folder:
            return fill_study(run, folder, paths)


def fill_study(run: Run, folder: ResultsFolder, inputs: list[Path], *, renew: bool = False) -> Summary:
    """Take some inputs into a folder's study and its key. With `renew`, all its files are read and measured again."""

    def report(done: int, total: int) -> None:
        if done % _HEADERS_A_REPORT == 0 or done == total:
            run.progress(done, total, stage="reading the headers")

    folder.outputs.refuse_foreign(STUDY_FILES)
    earlier, group_by = read_study(folder.store), run.options["group_by"]
    if earlier is None and folder.store.count():
        raise InputError(f"{folder.path} holds the results of detect. Give the study a new folder.")
    inventory = take_inventory(
        inputs,
        _sources(folder),
        earlier=earlier.entries if earlier else (),
        reread=renew,
        codes=folder.key.codes,
        exclude=[folder.path, folder.key.path, folder.outputs.aside_folder],
        file_magnification=bool(run.options["file_magnification"]),
        carry=run.carried,
        progress=report,
    )
    if not (inventory.entries or earlier):
        raise InputError("The inputs hold no file.")
    study = Study(_schedule(run), inventory.entries, inventory.day_columns, run.options["progression_mm"])
    study = replace(study, group_by=_column_named(study, group_by) if group_by else None)
    folder.notices.extend(inventory.notices)
    read = [entry for entry in inventory.entries if entry.code in inventory.read]
    if unlisted := sum(entry.unused is Use.NO_SUBJECT for entry in read):
        folder.notices.append(f"Pictures that were left out for want of a manifest: {unlisted:,}.")
    films = _register(folder, study, inventory)
    summary = run.fill(folder, films, described=films, renew=renew)
    unread = tuple((entry.code, entry.message) for entry in read if entry.unused is Use.ERROR)
    counts = Counter(summary.counts) + Counter(error=len(unread))
    return replace(summary, counts=dict(counts), errors=summary.errors + unread)


def _schedule(run: Run) -> Schedule:
    return Schedule.of(run.options["visits_months"], run.options["window_months"])


def _sources(folder: ResultsFolder) -> list[Source]:
    """The key's sources, with their paths as they are since any move of the folder together with its export.

    A film whose pixels could never be read has no picture to go by, so a new export of it takes its code.
    """
    unread = {each.name for each in folder.store.listings() if each.current and not each.picture}
    sources = []
    for code, source in folder.key.sources.items():
        paths = places.candidates(place, folder.path) if (place := folder.key.places.get(code)) else []
        path = paths[0] if len(paths) == 2 and paths[0].exists() else source.path
        is_unread = code in unread and Path(path).exists()
        sources.append(replace(source, path=str(path), sample="" if is_unread else source.sample))
    return sources


def _column_named(study: Study, wanted: str) -> str:
    names = dict.fromkeys(name for entry in study.entries for cells in entry.columns.values() for name in cells)
    for name in names:
        if column_key(name) == column_key(wanted):
            return name
    raise InputError(
        f"No manifest has a column {wanted!r} to group by. They have: {', '.join(names) or 'none'}. "
        "Name another with --group-by, or none with --forget group-by."
    )


def _register(folder: ResultsFolder, study: Study, inventory: Inventory) -> dict[int, Path]:
    """Write the key, and list this run's films under their codes. Returns their paths by id.

    A film that is no longer used leaves, and its review is kept.
    """
    store, key, place_of = folder.store, folder.key, places.place_finder(folder.path)
    key.sources.update({source.code: source for source in inventory.sources})
    key.places.update({code: place_of(path) for code, path in inventory.read.items()})
    key.write()
    listings = {listing.name: listing for listing in store.listings()}
    new_ids, films = count(max((listing.id for listing in listings.values()), default=0) + 1), []
    for entry in inventory.entries:
        if entry.code in inventory.films:
            listing = listings.get(entry.code) or Listing(next(new_ids), entry.code)
            films.append(replace(listing, options=inventory.films[entry.code][1]))
    for code in listings.keys() - {entry.code for entry in inventory.entries if not entry.unused}:
        folder.repair(listings[code])
        if (record := store.record(listings[code].id)) and record.touched:
            store.shelve(record)
        folder.forget(listings[code])
    with store.transaction():
        write_study(store, study)
        store.put_listings(listing for listing in films if listing != listings.get(listing.name))
    return {listing.id: inventory.films[listing.name][0] for listing in films}
