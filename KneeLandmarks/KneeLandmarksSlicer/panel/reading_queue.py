"""The knees that a blinded reader steps through, and their pictures, which are read ahead."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from KneeLandmarksLib.frontend import Cutout, Limb

from ..background import reading_tasks
from ..background.worker import Request, Worker
from .questions import Questions
from .review_queue import FILTERS, Entry

if TYPE_CHECKING:
    from KneeLandmarksLib.cohort.review import Review

Key = tuple[int, int]
# How many knees are read ahead. Two keep up with a reader who accepts at a glance.
_AHEAD = 2
_ALL = next(iter(FILTERS))


class ReadingQueue:
    """`knees` has each knee's films. `pending` are those that still need a verdict or, for a settler, a settlement.

    `on_ready` is called when the pictures at `position` arrive.
    """

    def __init__(self, review: Review, key: Path | None, on_ready: Callable[[], None]) -> None:
        from KneeLandmarksLib.cohort.reading import reading_order, settling_order

        self._review, self._key, self._on_ready = review, key, on_ready
        order = reading_order(review) if review.independent else settling_order(review)
        items = {item.key: item for series in order for item in series.visits}
        self.knees = [[item.key for item in series.visits] for series in order]
        self._needed = review.findings
        self.pending = {
            key for key, item in items.items() if (not item.verdict if review.independent else item.disagreements)
        }
        self._entries = {
            key: Entry(
                *key,
                "",
                "",
                "",
                item.flagged,
                item.verdict,
                item.edited,
                item.doubted,
                bool(item.questions or not item.verdict),
            )
            for key, item in items.items()
        }
        # These may be finished without a verdict on the knee: by a grade, or by a verdict on a leg's alignment.
        for item in items.values():
            if item.key in self.pending and (item.too_coarse or (self._needed and item.edited)):
                self.update(item.key, review.load(item.key).limb)
        self.filter = _ALL
        self.position = self.first() or 0
        self._worker, self._asked = Worker(), 0
        self._cutouts: dict[int, dict[Key, Cutout]] = {}

    @property
    def done(self) -> int:
        """How many knees have nothing pending."""
        return sum(self.pending.isdisjoint(films) for films in self.knees)

    @property
    def cutouts(self) -> dict[Key, Cutout] | None:
        """The pictures at `position` that could be read, or None until they come."""
        return self._cutouts.get(self.position)

    @property
    def busy(self) -> bool:
        """Whether pictures are being read."""
        return self._worker.busy

    def move_to(self, position: int) -> None:
        """Go to a knee, and read its pictures and those that will probably be next."""
        self.position = position
        self._read_ahead()

    def first(self) -> int | None:
        """The first knee that passes the filter or, without one, that has something pending."""
        places = range(len(self.knees))
        return (
            next(filter(self._passes, places), None)
            if self.filter != _ALL
            else next(filter(self._has_pending, places), 0)
        )

    def neighbour(self, step: int) -> int | None:
        """The next knee (1) or the previous (-1) that has a film which passes the filter."""
        places = range(self.position + step, len(self.knees) if step > 0 else -1, step)
        return next(filter(self._passes, places), None)

    def upcoming(self, count: int = 1) -> list[int]:
        """Where verdicts lead: to the filter's next knees, or else to pending ones, skipped ones last."""
        places = [*range(self.position + 1, len(self.knees))]
        if self.filter == _ALL:
            found = filter(self._has_pending, [*places, *range(self.position)])
        else:
            found = filter(self._passes, places)
        return list(islice(found, count))

    def update(self, key: Key, limb: Limb) -> None:
        """Take note of a film's present state."""
        asked = Questions(limb, self._needed, blinded=True)
        entry = self._entries[key].updated(asked)
        self._entries[key] = replace(entry, waiting=entry.waiting or not asked.is_read)
        self.pending.discard(key)
        if not asked.is_read if self._review.independent else limb.decisions.disagreements:
            self.pending.add(key)

    def stop(self) -> None:
        """End the worker."""
        self._worker.stop()

    def _has_pending(self, position: int) -> bool:
        return not self.pending.isdisjoint(self.knees[position])

    def _passes(self, position: int) -> bool:
        return any(FILTERS[self.filter](self._entries[key]) for key in self.knees[position])

    def _read_ahead(self) -> None:
        near = (self.position, *self.upcoming(_AHEAD), self.neighbour(1), self.neighbour(-1))
        wanted = [place for place in near if place is not None]
        self._cutouts = {place: cutouts for place, cutouts in self._cutouts.items() if place in wanted}
        if not self._worker.busy and (missing := [place for place in wanted if place not in self._cutouts]):
            self._asked = missing[0]
            arguments = self._review.path, self._key, self.knees[self._asked]
            self._worker.submit(Request(reading_tasks.read_cutouts, arguments, self._on_read, self._on_failure))

    def _on_read(self, cutouts: dict[Key, Cutout]) -> None:
        self._cutouts[self._asked], awaited = cutouts, self._asked == self.position
        self._read_ahead()
        if awaited:
            self._on_ready()

    def _on_failure(self, _: str) -> None:
        """The message may name a film."""
        self._on_read({})
