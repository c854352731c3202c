"""The images of a results folder: their names, where their files are now, and what a manifest said about them."""

from __future__ import annotations

import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import count
from pathlib import Path

from ..core.errors import InputError
from ..core.radiograph import same_picture
from ..files.inputs import Input, file_key
from ..files.result_names import KEY_FILE, MARKUPS, OVERLAYS
from ..files.tables import read_table, write_table
from ..study.pseudonyms import anonymise_columns
from . import places
from .store import Listing, Store

# An image's row has its paths. Any other row has the `kind` and the true `value` of the code in `image`.
_KEY_COLUMNS = ("image", "path", "absolute_path", "kind", "value")


class Images:
    """`key` is the file that alone holds an anonymous folder's paths and identifiers. `notices` is the folder's."""

    def __init__(self, folder: Path, store: Store, key: Path | None, notices: list[str]) -> None:
        self.folder, self.key, self._store, self._notices = folder, key or folder / KEY_FILE, store, notices
        self._pictures: dict[tuple[Path, str], str] = {}

    @property
    def anonymous(self) -> bool:
        """Whether paths are confined to the key."""
        return bool(self._store.setting("anonymous"))

    @cached_property
    def codes(self) -> dict[tuple[str, str], str]:
        """The code of each (kind, true value) in the key. `register` writes additions back."""
        return {(row["kind"], row["value"]): row["image"] for row in self._key_rows() if row.get("kind")}

    def register(self, inputs: Sequence[Input], *, anonymous: bool = False, coded: bool = False) -> list[Listing]:
        """The listing of each input. New images get their names here, in order, whatever order they finish in.

        A file that has moved keeps its listing. `coded` says that the inputs' columns are fit to share as they are.
        """
        if self._store.setting("study"):
            raise InputError(f"{self.folder} holds a study. Add to it with the command `study`.")
        before = {listing.id: listing for listing in self._store.listings()}
        if anonymous and before and not self.anonymous:
            raise InputError(f"{self.folder} already holds paths. Give --anonymous a new folder.")
        anonymous = anonymous or self.anonymous
        if not all(map(self.place, before.values())):
            raise InputError(f"{self.folder} is anonymous. Put its {self.key.name} back to run it again.")
        paths = {id_: self.locate(listing, trusting=True) for id_, listing in before.items()}
        matched = _match(inputs, before, paths)
        names = self._free_names(
            [each for each, id_ in zip(inputs, matched, strict=True) if not id_], before, anonymous
        )
        listings, ids, new_ids = dict(before), [], count(max(before, default=0) + 1)
        for each, id_ in zip(inputs, matched, strict=True):
            listing = before[id_] if id_ else Listing(next(new_ids), next(names))
            if each.rows:
                source = zlib.crc32(os.fsencode(each.manifest or ""))
                listing = replace(listing, manifest=each.rows, options=each.options, source=source, kept_mm=None)
            listings[listing.id], paths[listing.id] = listing, each.path
            ids.append(listing.id)
        place_of = places.place_finder(self.folder)
        where = {id_: place_of(path) if path else before[id_].place for id_, path in paths.items()}
        if anonymous:
            if not coded:
                listings |= self._coded(listings, {id_ for id_, each in zip(ids, inputs, strict=True) if each.rows})
            self._write_key({listings[id_].name: place for id_, place in where.items()})
        else:
            listings = {id_: replace(listing, place=where[id_]) for id_, listing in listings.items()}
        held_ids = anonymous and bool(before) and not self._store.setting("coded")
        with self._store.transaction():
            self._store.set("anonymous", anonymous)
            self._store.set("coded", anonymous)
            self._store.put_listings(listing for id_, listing in listings.items() if listing != before.get(id_))
        if held_ids:  # Format 1 left deleted text in the file's free pages.
            self._store.run("VACUUM")
        return [listings[id_] for id_ in ids]

    def place(self, listing: Listing) -> places.Place | None:
        """Where the last run saw an image. None in an anonymous folder without its key."""
        return listing.place if listing.place[0] else self._places.get(listing.name)

    def locate(self, listing: Listing, *, trusting: bool = False) -> Path | None:
        """Where an image is or, if it is gone, would be. None without the key, or if another picture has its place.

        `trusting` takes the file on trust unless the folder has been moved, for a run that looks at it anyway.
        """
        paths = places.candidates(place, self.folder) if (place := self.place(listing)) else []
        if len(paths) == 1 and (trusting or not listing.fingerprint):
            return paths[0]
        absent = [path for path in paths if not os.path.exists(path)]  # noqa: PTH110
        there = (path for path in paths if path not in absent and self._holds(listing, path))
        # A missing image is still named for where it would be, if its folder came along.
        beside = (path for path in absent if os.path.exists(path.parent))  # noqa: PTH110
        return next(there, None) or next(beside, absent[-1] if absent else None)

    def text(self, listing: Listing, subfolder: str = "") -> str:
        """What the folder's files, or those of a subfolder, call an image."""
        path = self.locate(listing) if listing.place[0] else None
        return places.table_path(path, self.folder / subfolder) if path else listing.name

    def look_again(self) -> None:
        """Forget the key, which was read once for speed."""
        for name in ("_places", "codes"):
            self.__dict__.pop(name, None)

    def picture_in(self, path: Path) -> str:
        """The identity of the picture that a file holds; empty if it cannot be read."""
        from ..files.images import read_radiograph

        if (file := (path, places.stamp(path))) not in self._pictures:
            self._pictures[file] = ""
            with suppress(InputError):
                self._pictures[file] = read_radiograph(path).picture
        return self._pictures[file]

    def _holds(self, listing: Listing, path: Path) -> bool:
        """Whether a file is not known to hold another picture than the one that was measured."""
        if not listing.origin or is_unchanged(listing, path):
            return True
        return not (picture := self.picture_in(path)) or same_picture(listing.picture, picture)

    def _free_names(self, inputs: list[Input], listings: Mapping[int, Listing], anonymous: bool) -> Iterator[str]:
        """A stem for each new image's files that no image has, nor any file that is already there."""
        files = [file.name for name in (MARKUPS, OVERLAYS) for file in (self.folder / name).glob("*.*.*")]
        taken = {
            places.folded(name)
            for name in (*(each.name for each in listings.values()), *(f.rsplit(".", 2)[0] for f in files))
        }
        repeats: dict[str, Iterator[int]] = defaultdict(lambda: count(2))
        for film_id, each in enumerate(inputs, max(listings, default=0) + 1):
            name = stem = f"image_{film_id:05}" if anonymous else places.output_name(each.path)
            while places.folded(name) in taken:
                name = f"{stem}_{next(repeats[stem])}"
            taken.add(places.folded(name))
            yield name

    def _coded(self, listings: Mapping[int, Listing], given: set[int]) -> dict[int, Listing]:
        """The listings that this run's manifests have changed, with nothing in their columns that names a person."""
        sources = {listings[id_].source for id_ in given}
        # Format 1 stored a manifest's columns as they were.
        raw = [each for each in listings.values() if each.id in given or not self._store.setting("coded")]
        result = anonymise_columns([row for each in raw for row in each.manifest.values()], self.codes)
        self.codes |= result.codes
        self._notices += result.notices
        rows = iter(result.rows)
        changed = {each.id: replace(each, manifest={side: next(rows) for side in each.manifest}) for each in raw}
        # A column that was taken out of a manifest goes from the images that it no longer lists, too.
        kept = {name for row in result.rows for name in row}
        for each in (each for each in listings.values() if each.source in sources and each.id not in changed):
            manifest = {side: {name: row[name] for name in row if name in kept} for side, row in each.manifest.items()}
            changed[each.id] = replace(each, manifest=manifest)
        return changed

    @cached_property
    def _places(self) -> dict[str, places.Place]:
        return {row["image"]: (row["path"], row["absolute_path"]) for row in self._key_rows() if not row.get("kind")}

    def _key_rows(self) -> list[Mapping[str, str]]:
        return list(read_table(self.key, _KEY_COLUMNS[:3], _KEY_COLUMNS)) if self.key.is_file() else []

    def _write_key(self, where: dict[str, places.Place]) -> None:
        rows = [(name, *place, "", "") for name, place in where.items()]
        write_table(self.key, _KEY_COLUMNS, rows + [(code, "", "", *what) for what, code in self.codes.items()])
        self._places = where


def is_unchanged(listing: Listing, path: Path) -> bool:
    """Whether a file is the one that was measured, or a copy of it, as far as can be told without decoding it."""
    if listing.origin and places.stamp(path) == listing.origin.stamp != "":
        return True
    return places.fingerprint(path) == listing.fingerprint != ""


def _match(inputs: Sequence[Input], listings: Mapping[int, Listing], paths: Mapping[int, Path | None]) -> list[int]:
    """The id of each input's listing, or 0: the one whose file it is, else the one that has its path."""
    real_folder = cache(os.path.realpath)
    by_path = {file_key(path, real_folder): id_ for id_, path in paths.items() if path}
    by_spelling = {places.folded(text): Path(text) for text in by_path}

    def with_path(path: Path) -> int:
        text = file_key(path, real_folder)
        if text not in by_path and (other := by_spelling.get(places.folded(text))):
            text = str(other) if places.is_same_file(other, Path(text)) else text
        return by_path.get(text, 0)

    ids = [with_path(each.path) if by_path else 0 for each in inputs]
    left: dict[str, list[int]] = defaultdict(list)
    for id_, path in paths.items():
        if (listing := listings[id_]).fingerprint and not (path and is_unchanged(listing, path)):
            left[listing.fingerprint].append(id_)
    moved, unsettled = {}, {0, *(id_ for group in left.values() for id_ in group)}
    for index in (index for index, id_ in enumerate(ids) if left and id_ in unsettled):
        if waiting := left.get(places.fingerprint(inputs[index].path)):
            moved[index] = waiting.pop(0)
    taken = set(moved.values())
    return [moved.get(index, 0 if id_ in taken else id_) for index, id_ in enumerate(ids)]
