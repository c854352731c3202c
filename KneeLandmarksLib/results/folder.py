"""A results folder: its database, and the files of each image, kept in step through any crash.

The database is committed first and files follow, so a file may be missing or behind but is never ahead. `repair`
brings an image's files up to date, and takes in what a person changed in them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from filelock import Timeout

from ..core.errors import InputError
from ..core.knee import Knee
from ..examinations import editing
from ..examinations.differences import changes
from ..files import atomic
from ..files.markups import SUFFIX, file_mark, image_mark, new_mark, read_markups
from ..files.outputs import Outputs
from ..files.result_names import (
    CHANGE_FILE,
    DATABASE_FILE,
    KEY_FILE,
    KNEES_FILE,
    LANDMARKS_FILE,
    MARKUPS,
    REPORT_FILE,
    SET_ASIDE,
    default_key,
    set_aside_beside,
)
from ..record import codec
from ..record.record import Record
from ..study.identifiers import REMOVED, Identifiers
from . import markups, overlays
from .comments import has_comment, redacted
from .images import Images
from .key import Key
from .locks import has_locks, lock
from .migration import migrate, move_out_edited_files, move_out_key
from .store import FORMAT_VERSION, Listing, Store

_OWN_FILES = (KNEES_FILE, LANDMARKS_FILE, CHANGE_FILE, REPORT_FILE, KEY_FILE)


def is_results_folder(path: Path) -> bool:
    """Whether `detect` has written here."""
    return (path / DATABASE_FILE).is_file()


def _looks_different(was: Knee, now: Knee) -> bool:
    """Whether a knee's overlay would change: it shows values and doubts as well as points."""
    values = [{name: round(value, 5) for name, value in knee.measurements.items()} for knee in (was, now)]
    return (
        bool(changes(was, now)) or values[0] != values[1] or (was.reasons, was.findings) != (now.reasons, now.findings)
    )


class ResultsFolder:
    """An open results folder. `notices` collects what the user should be told about their own files.

    `key` is where the key of a study or an anonymous folder is, if not beside it. A command that takes the
    folder as its input opens it `read_only`, which leaves one of an earlier format unconverted, and only reads `store`
    and `images`.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, create: bool = False, key: Path | None = None, read_only: bool = False
    ) -> None:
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
        self.store, self.outputs = Store(self.path / DATABASE_FILE, read_only=read_only), Outputs(self.path)
        if self.store.version < FORMAT_VERSION:
            migrate(self.store, None if read_only else self.outputs)
        self.notices = self.outputs.notices
        key = Path(os.path.realpath(key)) if key else default_key(self.path)
        if self.store.setting("anonymous"):
            self.outputs.aside_folder = set_aside_beside(self.path)
            key = move_out_key(self.store, self.outputs, key, read_only=read_only)
            if not read_only:
                move_out_edited_files(self.outputs)
        self.key = Key(key, self.path)
        self.images = Images(self.path, self.store, self.key)
        self.films_lock = lock(self.path / ".films.lock")
        self.tables_lock = lock(self.path / ".tables.lock")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    @contextmanager
    def only_run(self) -> Iterator[None]:
        """Keep other runs out, but not reviews. The system frees the lock however the run ends."""
        try:
            held = lock(self.path / ".run.lock").acquire(timeout=0)
        except Timeout as error:
            stale = "" if has_locks(self.path) else f" If that run was killed, delete {error.lock_file}."
            raise InputError(
                f"Another run is writing to {self.path}. Wait for it, or choose another folder.{stale}"
            ) from None
        with held:
            yield

    def set_anonymous(self, anonymous: bool) -> None:
        """Say whether paths and identifiers are confined to the key. That is settled once it has an image."""
        if anonymous and not self.images.anonymous and self.store.count():
            raise InputError(f"{self.path} already holds results with paths. Give a study or --anonymous a new folder.")
        self.store.set("anonymous", anonymous)
        self.outputs.aside_folder = set_aside_beside(self.path) if anonymous else self.path / SET_ASIDE

    def markups_file(self, listing: Listing) -> Path:
        """Where an image's markups go."""
        return self.path / MARKUPS / f"{listing.name}{SUFFIX}"

    def put_result(
        self, listing: Listing, found: Record, jpegs: Sequence[overlays.Pictures], *, moved_from: Listing | None = None
    ) -> Record:
        """Store what the model `found`, with an overlay for each limb. What people did to the picture stays.

        `moved_from` is the listing that this one replaces, whose readings come before those of any other copy.
        """
        with self.films_lock:
            (old, theirs), record = self._load(listing), found
            if old and record.picture in ("", old.picture) and editing.can_carry_over(old, record):
                record = editing.carry_over(old, record)
                if theirs and record.limbs and old.landmarks != record.landmarks:
                    self._set_aside_markups(listing, "the model now places other landmarks")
                    theirs = False
            else:
                if old:
                    self._put_away(listing, old, theirs=theirs)
                    theirs = False
                earlier = self.store.record(moved_from.id) if moved_from else self.store.readings_of(record.picture)
                if earlier and editing.can_carry_over(earlier, record):
                    record = editing.carry_over(earlier, record)
            self._notify_of_other_landmarks(record)
            drawn = dict(zip((limb.knee for limb in found.limbs), jpegs, strict=True))
            pictures = {limb.id: drawn[limb.knee] for limb in record.shown if limb.knee in drawn}
            self._write(listing, old, record, pictures, theirs=theirs, put_listing=True)
            return record

    def forget(self, listing: Listing) -> None:
        """Take out an image whose picture has been listed anew, with its files."""
        with self.films_lock:
            old, theirs = self._load(listing)
            if theirs:
                self._set_aside_markups(listing, "its image has moved")
            self._remove_outdated_overlays(listing, old, Record(), {})
            self.markups_file(listing).unlink(missing_ok=True)
            self.store.remove(listing.id)

    def change(self, film_id: int, action: Callable[[Record], Record]) -> Record:
        """Apply an edit to an image's record as it is now, whatever another process has done to it."""
        with self.films_lock:
            listing, old, theirs = self._load_result(film_id)
            record = action(old)
            if record.limbs != old.limbs:
                record = self._redacted(record)
                if theirs:
                    self._set_aside_markups(listing, "the film was then edited here")
                self._write(listing, old, record, {}, theirs=False)
                self._notify_of_lapsed_verdicts(listing, old, record)
            return record

    def restate(self, listing: Listing, action: Callable[[Record], Record]) -> Record | None:
        """Apply to an image's record what is no edit, so that markups which a person has edited can stay."""
        with self.films_lock:
            old, theirs = self._load(listing)
            if old is None or not old.limbs:
                return None
            self._write(listing, old, action(old), {}, theirs=theirs)
            return old

    def mark_copy(self, listing: Listing, original: str) -> None:
        """Take a film with the picture of `original` out of the tables and the review, or with "" put it back."""
        with self.films_lock:
            record, theirs = self._load(listing)
            if theirs:
                self._set_aside_markups(listing, f"its picture is that of {original}")
            if record:
                marked = replace(listing, copy_of=original, current=not original)
                self._write(marked, record, record, {}, theirs=False, put_listing=True)

    def redact_comments(self) -> None:
        """In an anonymous folder, take out of every comment what the key now knows to be a name or an id."""
        with self.films_lock:
            listings, shelved = self.store.commented() if self.images.anonymous else ((), ())
            changed = False
            for listing in listings:
                old, theirs = self._load(listing)
                if old and (record := self._redacted(old)) is not old:
                    if theirs:
                        self._set_aside_markups(listing, "a comment in it may identify someone")
                    self._write(listing, old, record, {}, theirs=False)
                    changed = True
            for old in shelved:
                if (record := self._redacted(old)) is not old:
                    self.store.shelve(record)
                    changed = True
            if changed:
                self.store.erase_deleted()

    def load(self, film_id: int) -> Record:
        """An image's record, with any edits made in its markups."""
        with self.films_lock:
            return self._load_result(film_id)[1]

    def repair(self, listing: Listing) -> None:
        """Take in edits made to an image's markups, or write them again if they are missing or behind."""
        with self.films_lock:
            state = self.store.markups_state(listing.id)
            if self._on_disk(listing)[1] != (state.theirs or next(iter(state.ours), "")):
                record, theirs = self._load(listing)
                if record and not theirs:
                    self._write(listing, record, record, {}, theirs=False)

    def look_again(self) -> None:
        """Forget what was read once for speed: the key, and which files Slicer saved beside ours."""
        self.key.look_again()
        for name in ("_saved_nodes", "identifiers"):
            self.__dict__.pop(name, None)

    @cached_property
    def identifiers(self) -> Identifiers:
        """The names and ids in the key, which no comment may hold."""
        return self.key.identifiers()

    def _redacted(self, record: Record) -> Record:
        """For an anonymous folder, the record with no name, id or date in a comment. Itself if it has none."""
        if not (has_comment(record) and self.images.anonymous):
            return record
        if not self.key.path.is_file():
            self._tell_once("Without the key, comments are not checked for names. They will be once it is at hand.")
        if (safe := redacted(record, self.identifiers)) is not record:
            self._tell_once(f"What may identify someone in a comment was replaced by {REMOVED}.")
        return safe

    def _tell_once(self, notice: str) -> None:
        self.notices += [] if notice in self.notices else [notice]

    @cached_property
    def _saved_nodes(self) -> dict[str, list[Path]]:
        return markups.saved_nodes(self.path / MARKUPS, {each.name + SUFFIX for each in self.store.listings()})

    def _on_disk(self, listing: Listing) -> tuple[list[Path], str]:
        """The files that hold an image's markups, and their digest."""
        file = self.markups_file(listing)
        if not file.is_file():
            return [], ""
        content = file.read_bytes()
        others = [path for path in self._saved_nodes.get(image_mark(content), []) if path.is_file()]
        return [file, *others], markups.digest([content, *(path.read_bytes() for path in others)])

    def _load(self, listing: Listing) -> tuple[Record | None, bool]:
        """The stored record with outside edits taken in, and whether its markups are a person's and not ours."""
        record, state = self.store.record(listing.id), self.store.markups_state(listing.id)
        files, digest = self._on_disk(listing)
        if digest in ("", *state.ours):
            return record, False
        if record is None or digest == state.theirs:
            return record, True
        try:
            adoption = markups.adopt(record, read_markups(files), state.taken)
        except InputError as error:
            self._tell_once(f"{files[0]} was changed but is left out of the tables. {error}")
            return record, True
        self._remove_outdated_overlays(listing, record, adoption.record, {})
        self._notify_of_lapsed_verdicts(listing, record, adoption.record)
        with self.store.transaction():
            self.store.put_record(listing, adoption.record)
            self.store.put_markups_state(listing.id, replace(state, ours=(), theirs=digest, taken=adoption.taken))
        self.notices += [f"{listing.name}: {refusal}" for refusal in adoption.refusals]
        if adoption.behind:
            self._set_aside_markups(listing, "its knees were also changed elsewhere")
            self._write(listing, adoption.record, adoption.record, {}, theirs=False)
        return adoption.record, not adoption.behind

    def _load_result(self, film_id: int) -> tuple[Listing, Record, bool]:
        for listing in self.store.listings(film_id):
            record, theirs = self._load(listing)
            if record and listing.current and not record.error:
                return listing, record, theirs
        raise InputError("This image has no current result. Run detect again, and reopen the folder.")

    def _write(
        self,
        listing: Listing,
        old: Record | None,
        record: Record,
        pictures: Mapping[int, overlays.Pictures],
        *,
        theirs: bool,
        put_listing: bool = False,
    ) -> None:
        self._remove_outdated_overlays(listing, old, Record() if listing.copy_of else record, pictures)
        # As it will be stored, so that markups that are made again later are the same to the byte.
        encoded = codec.encode(record)
        record, image = codec.decode(encoded)[0], self.images.text(listing, MARKUPS)
        # Nodes that are still open in Slicer must be recognised when they are saved.
        mark = file_mark(self.markups_file(listing)) if old and old.picture == record.picture else ""
        content = (
            markups.markups_bytes(record, image, mark=mark or new_mark(record, listing.name))
            if record.shown and not listing.copy_of
            else b""
        )
        with self.store.transaction():
            self.store.put_record(listing, record, encoded)
            self.store.put_listings([listing] if put_listing else [])
            if not theirs:
                # Until the new file is in place, the old one must not pass for a person's edit.
                ours = markups.digest([content]), self._on_disk(listing)[1]
                self.store.put_markups_state(
                    listing.id, replace(self.store.markups_state(listing.id), ours=ours, theirs="")
                )
        if not theirs and content:
            atomic.write_bytes(self.markups_file(listing), content)
        elif not theirs:
            self.markups_file(listing).unlink(missing_ok=True)
        for limb_id, drawn in pictures.items():
            overlays.write(overlays.path(self.path, listing.name, limb_id), drawn)

    def _remove_outdated_overlays(
        self, listing: Listing, old: Record | None, record: Record, pictures: Mapping[int, overlays.Pictures]
    ) -> None:
        """Before the commit, so that a crash leaves a picture missing, which a run notices, and never a wrong one."""
        was, now = ({limb.id: limb.knee for limb in limbs} for limbs in (old.limbs if old else (), record.shown))
        for id_ in was.keys() | now.keys():
            file = overlays.path(self.path, listing.name, id_)
            outdated = id_ in pictures or id_ not in was or id_ not in now or _looks_different(was[id_], now[id_])
            if outdated:
                overlays.remove_joint(file)
            if outdated and file.is_file() and overlays.is_sealed(file.read_bytes()):
                file.unlink()
            elif outdated and file.is_file():
                self.notices.append(
                    f"{file.name} is not as it was drawn, and is now {file.rename(self.outputs.aside(file.name))}."
                )

    def _notify_of_lapsed_verdicts(self, listing: Listing, old: Record, record: Record) -> None:
        for limb in (limb for limb in old.limbs if limb.decisions.verdict == "accepted"):
            last, reviewer = record.limb(limb.id).readings[-1], limb.decisions.reviewer
            if last.edit.changed and not last.independent and last.who != reviewer:
                self.notices.append(
                    f"{reviewer} had accepted a knee of {listing.name} before this edit. It needs a new verdict."
                )

    def _notify_of_other_landmarks(self, record: Record) -> None:
        """Once for a run, since a new model may concern every image."""
        notices = []
        for limb in record.shown:
            if not limb.decisions.verdict and any(each.lapsed for each in limb.readings):
                notices.append(
                    "Some accepted knees have new points that are in doubt, and that their readers never saw. "
                    "They keep their edits and grades, and are back in the review's queue for a new verdict."
                )
            notices += [
                f"This model does not place {name}, which readers have corrected. Their points are kept, and return "
                "to the tables with a model that places it."
                for each in limb.readings
                for name in each.shelved_edits
            ]
        self.notices += [notice for notice in dict.fromkeys(notices) if notice not in self.notices]

    def _put_away(self, listing: Listing, old: Record, *, theirs: bool) -> None:
        """Keep people's work on a picture that the file no longer holds."""
        if theirs:
            self._set_aside_markups(listing, "its image or landmarks changed")
        if old.touched:
            self.store.shelve(old)
            kept = self.outputs.aside(self.markups_file(listing).name)
            atomic.write_bytes(kept, markups.markups_bytes(old, self.images.text(listing, SET_ASIDE)))
            self.notices.append(f"The image or landmarks of {listing.name} changed. Its review is kept in {kept}.")

    def _set_aside_markups(self, listing: Listing, why: str) -> None:
        for file in self._on_disk(listing)[0]:
            kept = file.rename(self.outputs.aside(file.name))
            self.notices.append(f"{file.name} was edited, and {why}. The file is now {kept}.")
