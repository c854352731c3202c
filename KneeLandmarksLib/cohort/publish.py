"""The files that describe a whole folder: the tables and the report."""

from __future__ import annotations

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..core.errors import InputError
from ..core.radiograph import Radiograph
from ..files import atomic
from ..files.result_names import CHANGE_FILE, KEY_FILE, KNEES_FILE, LANDMARKS_FILE, MARKUPS, OVERLAYS
from .film import FilmResult
from .folder import ResultsFolder
from .job import overlay_jpeg, pixel_digest
from .store import Listing
from .tables import Sheet, write_sheets

_TABLES = (KNEES_FILE, LANDMARKS_FILE, CHANGE_FILE)


def publish(folder: ResultsFolder) -> None:
    """Bring every file of the folder up to date with its database, and with edits made in its markups."""
    from ..report.change import write_change
    from ..report.page import write_report

    store = folder.store
    with folder.tables_lock:
        folder.look_again()
        _remove_partial_files(folder)
        for listing in store.listings():
            if listing.current:
                folder.repair(listing)
        _draw_reviewed(folder)
        # Taken first: an edit that arrives while the tables are written must leave them marked as behind.
        revision = store.setting("revision", 0)
        _keep_edited_tables(folder)
        images = sorted((folder.image_text(each), each.id, each) for each in store.listings() if each.current)

        def sheets() -> Iterator[Sheet]:
            for image, _, listing in images:
                if film := store.film(listing.id):
                    yield _sheet(folder, listing, image, film)

        write_sheets(
            folder.path,
            sheets,
            manifest_columns=list(dict.fromkeys(name for *_, listing in images for name in listing.manifest)),
            reviewed=any(item.verdict or item.edited for item in store.items()),
        )
        try:
            write_change(folder.path)
        except InputError as error:
            folder.notices.append(f"change.csv was not written. {error}")
        store.set("tables", {name: _digest(folder.path / name) for name in _TABLES})
        write_report(folder.path)
        store.set("published", revision)


def is_published(folder: ResultsFolder) -> bool:
    """Whether the tables hold everything that the database does."""
    return bool(folder.store.setting("published") == folder.store.setting("revision", 0))


def read_picture(folder: ResultsFolder, listing: Listing, film: FilmResult) -> Radiograph:
    """A film's image. One that is no longer the picture that was measured is refused."""
    from ..files.images import read_radiograph

    path = folder.locate(listing)
    if path is None:
        raise InputError(f"This folder is anonymous, and its images cannot be found without its {KEY_FILE}.")
    try:
        radiograph = read_radiograph(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if pixel_digest(radiograph.pixels) != film.pixel_digest:
        raise InputError(f"{path} has changed since its knees were found. Run detect again.")
    return radiograph


def draw_missing_overlays(folder: ResultsFolder, listing: Listing, radiograph: Radiograph) -> None:
    """Draw a film's knees that have no picture, as after an edit."""
    with folder.films_lock:
        film = folder.store.film(listing.id)
        for entry in film.shown if film and film.pixel_digest == pixel_digest(radiograph.pixels) else ():
            if not (file := folder.overlay_file(listing.name, entry.id)).exists():
                atomic.write_bytes(file, overlay_jpeg(radiograph, entry.knee))


def _draw_reviewed(folder: ResultsFolder) -> None:
    """Workers draw only what the model found. An image that is out of reach just goes without a picture."""
    missing = defaultdict(list)
    for item in folder.store.items():
        if not folder.overlay_file(item.name, item.key[1]).exists():
            missing[item.key[0]].append(item.key[1])
    for film_id, entry_ids in missing.items():
        (listing,), film = folder.store.listings(film_id), folder.store.film(film_id)
        if film and any(entry.kept for entry in film.shown if entry.id in entry_ids):
            with suppress(InputError):
                draw_missing_overlays(folder, listing, read_picture(folder, listing, film))


def _sheet(folder: ResultsFolder, listing: Listing, image: str, film: FilmResult) -> Sheet:
    files = {entry.id: folder.overlay_file(listing.name, entry.id) for entry in film.shown}
    overlays = {entry_id: f"{OVERLAYS}/{file.name}" for entry_id, file in files.items() if file.exists()}
    markups = f"{MARKUPS}/{folder.markups_file(listing).name}" if film.shown else ""
    return Sheet(image, film, listing.manifest, markups, overlays)


def _remove_partial_files(folder: ResultsFolder) -> None:
    with folder.films_lock:
        for subfolder in ("", MARKUPS, OVERLAYS):
            for file in (folder.path / subfolder).glob(atomic.PARTIAL_PATTERN):
                file.unlink()


def _keep_edited_tables(folder: ResultsFolder) -> None:
    """People type into tables too. Their version cannot be read back, but it is not lost."""
    for name, written in folder.store.setting("tables", {}).items():
        if _digest(folder.path / name) not in ("", written):
            kept = folder.aside(name)
            with atomic.replacing(kept) as partial:
                shutil.copyfile(folder.path / name, partial)
            folder.notices.append(f"{name} was edited, and has been written anew. The edited one is now {kept}.")
    # Until the new digests are known, a crash must not make our own tables look edited.
    folder.store.set("tables", {})


def _digest(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
