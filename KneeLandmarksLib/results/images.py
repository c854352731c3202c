"""The images of a results folder: their names, and where their files are now."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

from ..core.errors import InputError
from ..core.radiograph import same_picture
from ..files.inputs import file_key
from ..files.result_names import MARKUPS, OVERLAYS
from . import places
from .key import Key
from .store import Listing, Store


class Images:
    """Finds a folder's images. The `key` alone holds the paths of a study or an anonymous folder."""

    def __init__(self, folder: Path, store: Store, key: Key) -> None:
        self.folder, self._key, self._store = folder, key, store
        self._pictures: dict[tuple[Path, str], str] = {}

    @property
    def anonymous(self) -> bool:
        """Whether the folder is meant for sharing, as every study is."""
        return bool(self._store.setting("anonymous"))

    def place(self, listing: Listing) -> places.Place | None:
        """Where the last run saw an image. None in an anonymous folder without its key."""
        return listing.place if listing.place[0] else self._key.places.get(listing.name)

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

    def find(self, listing: Listing) -> Path | None:
        """A file that holds an image's picture: its own or, in a study, a copy's. None if there is none."""
        copies = (each for each in self._store.listings_of(listing.picture) if each.copy_of == listing.name)
        return next((path for path in map(self.locate, (listing, *copies)) if path and os.path.lexists(path)), None)

    def locate_model(self, identity: str) -> Path | None:
        """The folder of a user's model that a run was given, if it is still there."""
        place = (self._key.notes.models if self.anonymous else self._store.setting("models", {})).get(identity)
        return next(filter(Path.is_dir, places.candidates(place, self.folder) if place else ()), None)

    def remember_model(self, identity: str, model: Path) -> None:
        """Note where a user's model lies. A path may hold a name, so an anonymous folder leaves it to its key."""
        place = places.place_finder(self.folder)(model)
        if not self.anonymous:
            self._store.set("models", {identity: place})
        elif self._key.notes.models.get(identity) != place:
            self._key.notes.models[identity] = place
            self._key.write()

    def text(self, listing: Listing, subfolder: str = "") -> str:
        """What the folder's files, or those of a subfolder, call an image."""
        path = self.locate(listing) if listing.place[0] else None
        return places.table_path(path, self.folder / subfolder) if path else listing.name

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


def free_names(folder: Path, images: Sequence[Path], listings: Sequence[Listing]) -> Iterator[str]:
    """A stem for each new image's files that no listed image has, nor any file that is already there."""
    files = [file.name.rsplit(".", 2)[0] for name in (MARKUPS, OVERLAYS) for file in (folder / name).glob("*.*.*")]
    taken = {places.folded(name) for name in (*(each.name for each in listings), *files)}
    repeats: dict[str, Iterator[int]] = defaultdict(lambda: count(2))
    for image in images:
        name = stem = places.output_name(image)
        while places.folded(name) in taken:
            name = f"{stem}_{next(repeats[stem])}"
        taken.add(places.folded(name))
        yield name


def is_unchanged(listing: Listing, path: Path) -> bool:
    """Whether a file is the one that was measured, or a copy of it, as far as can be told without decoding it."""
    if listing.origin and places.stamp(path) == listing.origin.stamp != "":
        return True
    return places.fingerprint(path) == listing.fingerprint != ""


def match_listings(
    inputs: Sequence[Path], listings: Mapping[int, Listing], paths: Mapping[int, Path | None]
) -> list[int]:
    """The id of each input's listing, or 0: the one whose file it is, else the one that has its path."""
    real_folder = cache(os.path.realpath)
    by_path = {file_key(path, real_folder): id_ for id_, path in paths.items() if path}
    by_spelling = {places.folded(text): Path(text) for text in by_path}

    def with_path(path: Path) -> int:
        text = file_key(path, real_folder)
        if text not in by_path and (other := by_spelling.get(places.folded(text))):
            text = str(other) if places.is_same_file(other, Path(text)) else text
        return by_path.get(text, 0)

    ids = [with_path(each) if by_path else 0 for each in inputs]
    left: dict[str, list[int]] = defaultdict(list)
    for id_, path in paths.items():
        if (listing := listings[id_]).fingerprint and not (path and is_unchanged(listing, path)):
            left[listing.fingerprint].append(id_)
    moved, unsettled = {}, {0, *(id_ for group in left.values() for id_ in group)}
    for index in (index for index, id_ in enumerate(ids) if left and id_ in unsettled):
        if waiting := left.get(places.fingerprint(inputs[index])):
            moved[index] = waiting.pop(0)
    taken = set(moved.values())
    return [moved.get(index, 0 if id_ in taken else id_) for index, id_ in enumerate(ids)]
