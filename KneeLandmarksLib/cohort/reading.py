"""Blinded reading: a knee's visits together, in an order that tells the reader nothing.

with Review("results", reviewer="AB", independent=True) as review:
    for series in reading_order(review):
        if not series.done:
            cases = [review.load(item.key) for item in series.visits]
            ...  # Show them side by side, and save and judge each.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..record.record import reader_key
from ..results.store import Item, Listing
from .review import Review


@dataclass(frozen=True)
class Series:
    """One knee on each of its films."""

    visits: tuple[Item, ...]

    @property
    def done(self) -> bool:
        """Whether each film has a verdict."""
        return all(item.verdict for item in self.visits)


def reading_order(review: Review) -> list[Series]:
    """Every knee of an open `review` with its films, both in a random order that follows from the reviewer's name.

    So the order is the same each time the folder is opened, and new films leave that of the others as it was. A knee
    without a subject or a side stands alone. An independent reader's correction of a side does not regroup it.
    """
    store = review.folder.store
    listings = {listing.id: listing for listing in store.listings()}
    knees: dict[object, list[Item]] = defaultdict(list)
    for item in store.items():
        side = (item.seen_by("") if review.independent else item).side
        subject = _subject(listings[item.key[0]], side or "")
        knees[(subject, side) if subject and side else item.key].append(
            item.seen_by(review.reviewer) if review.independent else item
        )

    def lot(what: object) -> bytes:
        return hashlib.sha256(f"{reader_key(review.reviewer)} {what!a}".encode()).digest()

    return [Series(tuple(sorted(knees[knee], key=lambda item: lot(item.key)))) for knee in sorted(knees, key=lot)]


def settling_order(review: Review) -> list[Series]:
    """The series of `reading_order` that hold a disagreement. An independent reader gets only those they have read."""
    order = reading_order(review)
    is_reader = any(reader_key(review.reviewer) in item.views for series in order for item in series.visits)
    return [
        series
        for series in order
        if any(item.disagreements for item in series.visits)
        and not (is_reader and not all(item.seen_by(review.reviewer).verdict for item in series.visits))
    ]


def _subject(listing: Listing, side: str) -> str:
    rows: Iterable[str] = (side, "", *listing.manifest)
    return next(filter(None, (listing.manifest.get(row, {}).get("subject") for row in rows)), "")
