"""Telling whether two results are of one picture, where their digests alone cannot."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.geometry import points_named
from ..core.knee import Knee
from ..core.radiograph import sampled_digest
from ..record.record import Record
from .images import Images, is_unchanged
from .store import Listing, Store

# How far apart a knee's landmarks may lie, as a share of their extent: as two models place them on one picture, and
# as one model does before and after lossy compression. A knee that is filmed again never lands as close as that.
_TWO_MODELS, _RECOMPRESSED = 0.025, 0.004


def complete_digests(store: Store, images: Images, film_id: int, path: Path, found: Record) -> None:
    """Give results of formats 1 and 2 the whole digest of the picture that was just `found` in an image's file.

    They hold its `sampled_digest`, which another picture may share. So the result's own file decides if that is still
    there, and otherwise whether the knees lie where they lay.
    """
    sampled = sampled_digest(found.picture)
    for listing in store.listings_of(sampled):
        old = store.record(listing.id) or Record()
        own_file = path if listing.id == film_id else images.locate(listing)
        if own_file and is_unchanged(listing, own_file):
            picture = found.picture if listing.id == film_id else images.picture_in(own_file)
        elif _lie_alike(old, found) or is_unchanged(listing, path) or (listing.id == film_id and not old.limbs):
            picture = found.picture
        else:
            continue
        if sampled_digest(picture) == sampled:
            _complete(store, listing, old, picture)
    if (shelved := store.shelved(sampled)) and _lie_alike(shelved, found) and not store.shelved(found.picture):
        with store.transaction():
            store.unshelve(sampled)
            store.shelve(replace(shelved, picture=found.picture))


def is_recompressed(one: Record, other: Record) -> bool:
    """Whether two films of one patient and day are one picture, which lossy compression has changed."""
    if not (one.lossy or other.lossy) or one.picture.partition("-")[0] != other.picture.partition("-")[0]:
        return False
    offsets = _offsets(one, other)
    return bool(offsets) and max(offsets) < (_RECOMPRESSED if one.model == other.model else _TWO_MODELS)


def _complete(store: Store, listing: Listing, record: Record, picture: str) -> None:
    with store.transaction():
        store.put_listings([replace(listing, picture=picture)])
        store.put_record(listing, replace(record, picture=picture))


def _lie_alike(old: Record, new: Record) -> bool:
    return min(_offsets(old, new), default=np.inf) < _TWO_MODELS


def _offsets(one: Record, other: Record) -> list[float]:
    """For each of the model's knees in one record, how far off the nearest in the other lies."""
    ours, theirs = ([limb.automatic for limb in record.limbs if limb.automatic] for record in (one, other))
    return [min((_offset(knee, each) for each in theirs), default=np.inf) for knee in ours]


def _offset(one: Knee, other: Knee) -> float:
    if not (names := sorted(one.landmarks_px.keys() & other.landmarks_px.keys())):
        return np.inf
    first, second = (points_named(knee.landmarks_px, names) for knee in (one, other))
    return float(np.nanmean(np.linalg.norm(first - second, axis=1)) / max(np.ptp(first, axis=0).max(), 1))
