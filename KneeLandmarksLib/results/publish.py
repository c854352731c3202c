"""The files that describe a whole folder: the tables and the report."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..core.radiograph import Radiograph, Side, same_picture
from ..files import atomic
from ..files.result_names import BASELINE_FILE, CHANGE_FILE, JOINTS, MARKUPS, OVERLAYS, REPORT_FILE
from ..record.record import Record
from ..study.rows import Row, Sheet
from ..study.timeline import promised_knees
from . import overlays
from .folder import ResultsFolder
from .needed import read_needed
from .options import stored_options
from .released_columns import judge_released_columns
from .store import Listing
from .study import mark_copies, place_study, publish_study, read_study

if TYPE_CHECKING:
    from ..report.baseline import Baseline


def prepare_publishing() -> None:
    """Load now what `publish` will need. That takes a fifth of a second, which a run has while its workers start."""
    from ..report.page import report_template

    report_template()


def publish(folder: ResultsFolder) -> list[Row]:
    """Bring every file of the folder up to date with its database, and with edits made in its markups.

    Returns the rows of `knees.csv`, limited to the findings that matter.
    """
    from ..report.change_table import write_change
    from ..report.page import write_report
    from ..report.tables import write_tables
    from ..study.change import find_changes, model_notices

    store, outputs = folder.store, folder.outputs
    with folder.tables_lock:
        folder.look_again()
        _remove_partial_files(folder)
        for listing in store.listings():
            if listing.current:
                folder.repair(listing)
        folder.redact_comments()
        judge_released_columns(folder)
        study = read_study(store)
        if study:
            mark_copies(folder, study)
        _draw_undrawn(folder)
        placed = study and place_study(store, study)
        # Taken first: an edit that arrives while the tables are written must leave them marked as behind.
        revision = store.setting("revision", 0)
        rows = write_tables(outputs, _sheets(folder, promised_knees(study) if study else {}))
        changes, problem, section, needed = None, "", None, read_needed(folder)
        try:
            if study and placed:
                changes, section = publish_study(folder, study, *placed, rows, needed)
            else:
                changes = find_changes(rows)
        except InputError as error:
            problem = str(error)
            outputs.remove(BASELINE_FILE)
            folder.notices.append(f"{CHANGE_FILE} was not written. {problem}")
        if changes is None:
            outputs.remove(CHANGE_FILE)
        else:
            folder.notices.extend(model_notices(changes))
            with outputs.replacing(CHANGE_FILE) as path:
                write_change(path, changes, rows)
        baseline = None if problem else _publish_baseline(folder, rows, section)
        with outputs.replacing(REPORT_FILE) as path:
            write_report(
                path,
                rows,
                changes,
                problem,
                study=section,
                baseline=baseline,
                needed=needed,
                anonymous=folder.images.anonymous,
            )
        store.set("published", revision)
        return [row.limited_to(needed) for row in rows]


def _publish_baseline(folder: ResultsFolder, rows: list[Row], study: Mapping[str, Any] | None) -> Baseline:
    """Write the baseline table. People keep their own tables under its name, and such a file stays."""
    from ..report.baseline import baseline_of, write_baseline

    selection, named = study["selection"] if study else None, (stored_options(folder.path) or {}).get("group_by")
    baseline = baseline_of(rows, group_by := selection.study.group_by if selection else named, selection)
    if group_by and baseline.knees and not baseline.sizes.keys() - {""}:
        folder.notices.append(f"{BASELINE_FILE} has no groups: no manifest has a column {group_by!r}.")
    if folder.outputs.is_foreign(BASELINE_FILE):
        folder.notices.append(f"{BASELINE_FILE} was not written: the folder has one of its own. Rename that.")
    else:
        with folder.outputs.replacing(BASELINE_FILE) as path:
            write_baseline(path, baseline)
    return baseline


def is_published(folder: ResultsFolder) -> bool:
    """Whether the tables hold everything that the database does."""
    return bool(folder.store.setting("published") == folder.store.setting("revision", 0))


def read_picture(folder: ResultsFolder, listing: Listing, record: Record) -> Radiograph:
    """An image's pixels. A file that no longer holds the picture that was measured is refused."""
    from ..files.images import read_radiograph

    if folder.images.anonymous:
        folder.key.require()
    path = folder.images.locate(listing, trusting=True)
    path = path if path and os.path.lexists(path) else folder.images.find(listing) or path
    try:
        radiograph = path and read_radiograph(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not radiograph or not same_picture(record.picture, radiograph.picture):
        raise InputError(f"{path or listing.name} has changed since its knees were found. Run detect again.")
    return radiograph


def draw_missing_overlays(folder: ResultsFolder, listing: Listing, radiograph: Radiograph) -> None:
    """Draw an image's knees that have no picture, as after an edit."""
    with folder.films_lock:
        record = folder.store.record(listing.id)
        for limb in record.shown if record and same_picture(record.picture, radiograph.picture) else ():
            if not (file := overlays.path(folder.path, listing.name, limb.id)).exists():
                overlays.write(file, overlays.draw(radiograph, limb.knee, anonymous=folder.images.anonymous))


def undrawn(folder: ResultsFolder) -> set[int]:
    """The ids of the images with a knee that has no picture."""
    items = folder.store.items(outdated_too=True)
    return {item.key[0] for item in items if not overlays.path(folder.path, item.name, item.key[1]).exists()}


def _draw_undrawn(folder: ResultsFolder) -> None:
    """Workers draw only what the model has just found. An image that is out of reach goes without a picture."""
    for film_id in undrawn(folder):
        (listing,), record = folder.store.listings(film_id), folder.store.record(film_id)
        if record and listing.current:
            with suppress(InputError):
                draw_missing_overlays(folder, listing, read_picture(folder, listing, record))


def _sheets(folder: ResultsFolder, promised: Mapping[str, tuple[Side, ...]]) -> Iterator[Sheet]:
    for image, _, listing in sorted(
        (folder.images.text(each), each.id, each) for each in folder.store.listings() if each.current
    ):
        if record := folder.store.record(listing.id):
            files = {limb.id: overlays.path(folder.path, listing.name, limb.id) for limb in record.shown}
            pictures = {limb_id: f"{OVERLAYS}/{file.name}" for limb_id, file in files.items() if file.exists()}
            markups = f"{MARKUPS}/{folder.markups_file(listing).name}" if record.shown else ""
            yield Sheet(
                image, record, listing.manifest, markups, pictures, film_id=listing.id, promised=promised.get(image, ())
            )


def _remove_partial_files(folder: ResultsFolder) -> None:
    with folder.films_lock:
        for subfolder in ("", MARKUPS, OVERLAYS, JOINTS):
            for file in (folder.path / subfolder).glob(atomic.PARTIAL_PATTERN):
                file.unlink()
