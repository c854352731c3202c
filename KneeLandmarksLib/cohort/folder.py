"""A results folder: its database, and the files of each film, kept in step through any crash.

The database is committed first and files follow, so a file may be missing or behind but is never ahead. `repair`
brings a film's files up to date, and takes in what a person changed in them.
"""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from ..core.errors import InputError
from ..files import atomic
from ..files.inputs import Input, file_key
from ..files.result_names import (
    CHANGE_FILE,
    DATABASE_FILE,
    KEY_FILE,
    KNEES_FILE,
    LANDMARKS_FILE,
    MARKUPS,
    OVERLAYS,
    REPORT_FILE,
    SET_ASIDE,
)
from ..files.tables import read_table, write_table
from . import edits, exported, places
from .film import Entry, FilmResult
from .job import Outcome
from .store import Listing, Store

_OWN_FILES = (KNEES_FILE, LANDMARKS_FILE, CHANGE_FILE, REPORT_FILE, KEY_FILE)
_KEY_COLUMNS = ("image", "path", "absolute_path")


def is_results_folder(path: Path) -> bool:
    """Whether `detect` has written here."""
    return (path / DATABASE_FILE).is_file()


class ResultsFolder:
    """An open results folder. `notices` collects what the user should be told about their own files."""

    def __init__(self, path: str | os.PathLike[str], *, create: bool = False) -> None:
        self.path = Path(os.path.realpath(path))
        if not is_results_folder(self.path):
            if not create:
                raise InputError(f"{path} is not a results folder: it has no {DATABASE_FILE}.")
            # Asked again, because a run that started a moment earlier may have made both.
            taken = [name for name in _OWN_FILES if (self.path / name).exists()]
            if taken and not is_results_folder(self.path):
                raise InputError(f"{path} has a {taken[0]} that this run would overwrite. Choose another folder.")
            try:
                self.path.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"Cannot make the folder {path}: {error.strerror}.") from None
        self.store = Store(self.path / DATABASE_FILE)
        self.notices: list[str] = []
        self.films_lock = FileLock(self.path / ".films.lock")
        self.tables_lock = FileLock(self.path / ".tables.lock")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    @contextmanager
    def only_run(self) -> Iterator[None]:
        """Keep other runs out, but not reviews. The system frees the lock however the run ends."""
        try:
            held = FileLock(self.path / ".run.lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another run is writing to {self.path}. Wait for it, or choose another folder.") from None
        with held:
            yield

    @property
    def anonymous(self) -> bool:
        """Whether paths are confined to the key file."""
        return bool(self.store.setting("anonymous"))

    def register(self, inputs: Sequence[Input], *, anonymous: bool = False) -> list[Listing]:
        """The listing of each input. New images get their names here, in order, whatever order they finish in."""
        listings = self.store.listings()
        if anonymous and listings and not self.anonymous:
            raise InputError(f"{self.path} already holds paths. Give --anonymous a new folder.")
        anonymous = anonymous or self.anonymous
        known, where = {}, {}
        for listing in listings:
            if (path := self.locate(listing)) is None:
                raise InputError(f"{self.path} is anonymous. Put its {KEY_FILE} back to run it again.")
            known[file_key(path)], where[listing.id] = listing, places.place_of(path, self.path)
        taken, ids = {_folded(listing.name) for listing in listings}, count(len(listings) + 1)
        repeats: dict[str, Iterator[int]] = {}
        result = []
        for each in inputs:
            if (found := known.get(file_key(each.path))) is None:
                film_id = next(ids)
                name = stem = f"image_{film_id:05}" if anonymous else places.output_name(each.path)
                while _folded(name) in taken:
                    name = f"{stem}_{next(repeats.setdefault(stem, count(2)))}"
                taken.add(_folded(name))
                found, where[film_id] = Listing(film_id, name, ("", ""), {}), places.place_of(each.path, self.path)
            result.append(replace(found, manifest=dict(each.columns or found.manifest)))
        everything = {listing.id: listing for listing in (*listings, *result)}
        if anonymous:
            self._key = {listing.name: where[id_] for id_, listing in everything.items()}
            with self.tables_lock:
                write_table(self.path / KEY_FILE, _KEY_COLUMNS, ((code, *place) for code, place in self._key.items()))
        else:
            everything = {id_: replace(listing, place=where[id_]) for id_, listing in everything.items()}
        before = {listing.id: listing for listing in listings}
        with self.store.transaction():
            self.store.set("anonymous", anonymous)
            self.store.put_listings(listing for id_, listing in everything.items() if listing != before.get(id_))
        return [everything[listing.id] for listing in result]

    def locate(self, listing: Listing) -> Path | None:
        """Where an image should be, or None in an anonymous folder without its key."""
        place = listing.place if listing.place[0] else self._key.get(listing.name)
        return places.find(place, self.path) if place else None

    def image_text(self, listing: Listing, subfolder: str = "") -> str:
        """What the folder's files, or those of a subfolder, call an image."""
        if not listing.place[0]:
            return listing.name
        return places.table_path(places.find(listing.place, self.path), self.path / subfolder)

    def markups_file(self, listing: Listing) -> Path:
        """Where a film's markups go."""
        return self.path / MARKUPS / f"{listing.name}{exported.SUFFIX}"

    def overlay_file(self, name: str, entry_id: int) -> Path:
        """Where a knee's picture goes."""
        return self.path / OVERLAYS / f"{name}.{entry_id}.jpg"

    def put_outcome(self, listing: Listing, outcome: Outcome) -> FilmResult:
        """Store a new result. What people did to the earlier one stays, or is set aside if the picture is another."""
        with self.films_lock:
            old, theirs = self._load(listing)
            film = outcome.film
            if old and edits.can_carry_over(old, film):
                film = edits.carry_over(old, film)
            elif theirs:
                self._set_aside_markups(listing, "its image or landmarks changed")
                theirs = False
            elif old and any(entry.kept for entry in old.entries):
                kept = self.aside(self.markups_file(listing).name)
                atomic.write_bytes(kept, exported.markups_bytes(old, self.image_text(listing, SET_ASIDE)))
                self.notices.append(f"The image or landmarks of {listing.name} changed. Its review is kept in {kept}.")
            pictures = dict(zip((entry.knee for entry in outcome.film.entries), outcome.overlays, strict=True))
            overlays = {entry.id: pictures[entry.knee] for entry in film.shown if entry.knee in pictures}
            self._write(listing, old, film, overlays, theirs=theirs)
            return film

    def change(self, film_id: int, action: Callable[[FilmResult], FilmResult]) -> FilmResult:
        """Apply an edit to a film as it is now, whatever another process has done to it."""
        with self.films_lock:
            listing, old, theirs = self._load_result(film_id)
            film = action(old)
            if film.entries != old.entries:
                if theirs:
                    self._set_aside_markups(listing, "the film was then edited here")
                self._write(listing, old, film, {}, theirs=False, put_listing=False)
            return film

    def load(self, film_id: int) -> FilmResult:
        """A film's result, with any edits made in its markups."""
        with self.films_lock:
            return self._load_result(film_id)[1]

    def repair(self, listing: Listing) -> None:
        """Take in edits made to a film's markups, or write them again if they are missing or behind."""
        with self.films_lock:
            state = self.store.markups_state(listing.id)
            if self._on_disk(listing)[1] != state.get("theirs", state.get("ours", "")):
                film, theirs = self._load(listing)
                if film and not theirs:
                    self._write(listing, film, film, {}, theirs=False, put_listing=False)

    def aside(self, name: str) -> Path:
        """A free path for a person's file that cannot stay where it is."""
        (self.path / SET_ASIDE).mkdir(exist_ok=True)
        return next(path for n in count(1) if not (path := self.path / SET_ASIDE / f"{n}_{name}").exists())

    def look_again(self) -> None:
        """Forget what was read once for speed: the key, and which files Slicer saved beside ours."""
        for name in ("_key", "_saved_nodes"):
            self.__dict__.pop(name, None)

    @cached_property
    def _key(self) -> dict[str, places.Place]:
        if not (self.path / KEY_FILE).is_file():
            return {}
        rows = read_table(self.path / KEY_FILE, _KEY_COLUMNS)
        return {row["image"]: (row["path"], row["absolute_path"]) for row in rows}

    @cached_property
    def _saved_nodes(self) -> dict[bytes, list[Path]]:
        own = {listing.name + exported.SUFFIX for listing in self.store.listings()}
        return exported.saved_nodes(self.path / MARKUPS, own)

    def _on_disk(self, listing: Listing) -> tuple[list[Path], str]:
        """The files that hold a film's markups, and their digest."""
        file = self.markups_file(listing)
        if not file.is_file():
            return [], ""
        content = file.read_bytes()
        others = [path for path in self._saved_nodes.get(exported.export_mark(content), []) if path.is_file()]
        return [file, *others], exported.digest([content, *(path.read_bytes() for path in others)])

    def _load(self, listing: Listing) -> tuple[FilmResult | None, bool]:
        """The stored film with outside edits taken in, and whether its markups are a person's and not ours."""
        film, state = self.store.film(listing.id), self.store.markups_state(listing.id)
        files, digest = self._on_disk(listing)
        if digest in ("", state.get("ours"), state.get("before")):
            return film, False
        if film and digest != state.get("theirs"):
            try:
                adopted = exported.adopt(film, files)
            except InputError as error:
                notice = f"{files[0]} was changed but is left out of the tables. {error}"
                self.notices += [] if notice in self.notices else [notice]
                return film, True
            self._remove_outdated_overlays(listing, film, adopted, {})
            with self.store.transaction():
                self.store.put_film(listing.id, adopted)
                self.store.put_markups_state(listing.id, {"theirs": digest})
            film = adopted
        return film, True

    def _load_result(self, film_id: int) -> tuple[Listing, FilmResult, bool]:
        for listing in self.store.listings(film_id):
            film, theirs = self._load(listing)
            if film and listing.current and not film.error:
                return listing, film, theirs
        raise InputError("This image has no current result. Run detect again, and reopen the folder.")

    def _write(
        self,
        listing: Listing,
        old: FilmResult | None,
        film: FilmResult,
        overlays: Mapping[int, bytes],
        *,
        theirs: bool,
        put_listing: bool = True,
    ) -> None:
        self._remove_outdated_overlays(listing, old, film, overlays)
        content = exported.markups_bytes(film, self.image_text(listing, MARKUPS)) if film.shown else b""
        with self.store.transaction():
            self.store.put_film(listing.id, film)
            if put_listing:
                self.store.put_listings([listing])
            if not theirs:
                # Until the new file is in place, the old one must not pass for a person's edit.
                state = {"ours": exported.digest([content]), "before": self._on_disk(listing)[1]}
                self.store.put_markups_state(listing.id, state)
        if not theirs and content:
            atomic.write_bytes(self.markups_file(listing), content)
        elif not theirs:
            self.markups_file(listing).unlink(missing_ok=True)
        for entry_id, jpeg in overlays.items():
            atomic.write_bytes(self.overlay_file(listing.name, entry_id), jpeg)

    def _remove_outdated_overlays(
        self, listing: Listing, old: FilmResult | None, film: FilmResult, overlays: Mapping[int, bytes]
    ) -> None:
        """Before the commit, so that a crash leaves a picture missing, which a run notices, and never a wrong one."""
        now: dict[int, Entry] = {entry.id: entry for entry in film.shown}
        for entry in old.entries if old else ():
            if entry.id not in now or entry.id in overlays or edits.changes(entry.knee, now[entry.id].knee):
                self.overlay_file(listing.name, entry.id).unlink(missing_ok=True)

    def _set_aside_markups(self, listing: Listing, why: str) -> None:
        for file in self._on_disk(listing)[0]:
            kept = file.rename(self.aside(file.name))
            self.notices.append(f"{file.name} was edited, and {why}. The file is now {kept}.")


def _folded(name: str) -> str:
    """Names that Windows or macOS would take for one file."""
    return unicodedata.normalize("NFC", name).casefold()
