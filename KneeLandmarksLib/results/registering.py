"""Listing the inputs of `detect` in a results folder, with what their manifests say of them."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from ..core.errors import InputError
from ..files.inputs import Input
from . import anonymous, places
from .folder import ResultsFolder
from .images import free_names, match_listings
from .store import Listing


def register(folder: ResultsFolder, inputs: Sequence[Input], carry: Iterable[str] = ()) -> dict[int, Input]:
    """The inputs by the ids of their listings. New images get their names here, whatever order they finish in.

    A file that has moved keeps its listing. An anonymous folder takes only the manifests' columns that are harmless or
    that `carry` names, and no image of a withdrawn patient.
    """
    store, coded = folder.store, folder.images.anonymous
    if store.setting("study"):
        raise InputError(f"{folder.path} holds a study. Add to it with the command `study`.")
    inputs = anonymous.without_withdrawn(folder, inputs) if coded else inputs
    before = {listing.id: listing for listing in store.listings()}
    paths = {id_: folder.images.locate(listing, trusting=True) for id_, listing in before.items()}
    matched = match_listings([each.path for each in inputs], before, paths)
    new = [each.path for each, id_ in zip(inputs, matched, strict=True) if not id_]
    listed = list(before.values())
    names = anonymous.image_codes(folder.key, new, listed) if coded else free_names(folder.path, new, listed)
    listings, given, new_ids = dict(before), {}, count(max(before, default=0) + 1)
    for each, id_ in zip(inputs, matched, strict=True):
        listing = before[id_] if id_ else Listing(next(new_ids), next(names))
        if each.rows:
            listing = replace(listing, manifest=each.rows, options=each.options, source=_source(each))
        listings[listing.id], paths[listing.id], given[listing.id] = listing, each.path, each
    mistyped = [listings.pop(id_) for id_ in _mistyped(before, given, paths)]
    place_of = places.place_finder(folder.path)
    where = {id_: place_of(path) for id_, path in paths.items() if path and id_ in listings}
    if coded:
        folder.key.places.update({listings[id_].name: place for id_, place in where.items()})
        listings = anonymous.with_shared_columns(folder, listings, given, carry)
        folder.key.write()
    else:
        listings |= {id_: replace(listings[id_], place=place) for id_, place in where.items()}
    with store.transaction():
        store.put_listings(listing for id_, listing in listings.items() if listing != before.get(id_))
        for listing in mistyped:
            store.remove(listing.id)
    return given


def _mistyped(before: Mapping[int, Listing], given: Mapping[int, Input], paths: Mapping[int, Path | None]) -> list[int]:
    """The images that were never read and have no file, unless the manifest that named them may still stand.

    A manifest has been replaced if this run has one of its name, or one that lists any of its images.
    """
    lost = [id_ for id_ in before.keys() - given if not before[id_].picture and not os.path.lexists(paths[id_] or "")]
    described = [id_ for id_, each in given.items() if each.rows]
    replaced = {0, *map(_source, given.values()), *(before[id_].source for id_ in described if id_ in before)}
    standing = {before[id_].source for id_ in before.keys() - lost} - replaced
    return [id_ for id_ in lost if before[id_].source in replaced or (described and before[id_].source not in standing)]


def _source(given: Input) -> int:
    """Tells one manifest from another, without its path."""
    return zlib.crc32(os.fsencode(given.manifest or ""))
