"""The list of knees that a review steps through."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import TYPE_CHECKING, Any

from KneeLandmarksLib.frontend import JOINT_FINDINGS, LANDMARKS, Record, Verdict, questions

from .keys import NoTypeAhead
from .questions import Questions

if TYPE_CHECKING:
    from KneeLandmarksLib.cohort.review import Review

# In the order of the form's list.
EVERY, SAMPLED, EMPTY = range(3)


@dataclass(frozen=True)
class Entry:
    """A line of the queue: a knee, or an image without one. `manifest` is what a manifest says of its image."""

    film_id: int
    limb_id: int | None
    name: str
    about: str
    manifest: str = ""
    flagged: bool = False
    verdict: Verdict = ""
    edited: bool = False
    doubted: tuple[str, ...] = ()
    # Whether it still wants a verdict on anything that the study needs.
    waiting: bool = True

    def __str__(self) -> str:
        checks = "".join(f", check {name}" for name in self.doubted)
        text = f"{self.name}: {self.about}{checks}{', edited' if self.edited else ''}"
        state = self.verdict or ("done" if self.flagged and not self.waiting else "")
        return f"{text} [{state}]" if state else text

    def updated(self, asked: Questions) -> Entry:
        """The line for the knee's present state."""
        decisions = asked.limb.decisions
        doubted = tuple(name for name in asked.unanswered if name not in JOINT_FINDINGS)
        waiting = bool(asked.unanswered)
        return replace(self, verdict=decisions.verdict, edited=bool(decisions.edits), doubted=doubted, waiting=waiting)

    def matches(self, search: str) -> bool:
        """Whether each typed word is in the line or the manifest's columns, in any letter case."""
        text = f"{self} {self.manifest}".casefold().replace("_", " ")
        return all(word.replace("_", " ") in text for word in search.casefold().split())


FILTERS: dict[str, Callable[[Entry], bool]] = {
    "All": lambda entry: True,
    "No verdict": lambda entry: entry.waiting,
    "Flagged": lambda entry: entry.flagged or bool(entry.doubted),
    "Edited": lambda entry: entry.edited,
    "Accepted": lambda entry: entry.verdict == "accepted",
    "Rejected": lambda entry: entry.verdict == "rejected",
}


class ReviewQueue:
    """`entries` are those that passed the filter when it was set, so a verdict never shifts the list."""

    def __init__(self, widget: Any) -> None:
        self._widget, self._filter = widget, NoTypeAhead(widget)
        self._all: list[Entry] = []
        self.entries: list[Entry] = []
        self.position = 0

    @property
    def current(self) -> Entry | None:
        """The entry at `position`."""
        return self.entries[self.position] if self.entries else None

    @property
    def total(self) -> int:
        """How many entries there are without the filter."""
        return len(self._all)

    @property
    def film_ids(self) -> list[int]:
        """The current entry's image, and the next other one."""
        ahead = (entry.film_id for entry in islice(self.entries, self.position, None))
        return [film_id for film_id, _ in islice(groupby(ahead), 2)]

    def load(self, review: Review | None, kind: int = EVERY, sample: int = 0) -> None:
        """Read a folder's entries, or none. `narrow` lists them."""
        self._all = _entries_of(review, kind, sample) if review else []

    def narrow(self, search: str, filter_name: str) -> None:
        """List the entries that match, and move to the first without a verdict."""
        self.entries = [entry for entry in self._all if FILTERS[filter_name](entry) and entry.matches(search)]
        self._fill(next((row for row, entry in enumerate(self.entries) if entry.waiting), 0))

    def move_to(self, position: int) -> None:
        """Select a row, without reporting that as the user's click."""
        self.position = position
        self._widget.blockSignals(True)
        self._widget.setCurrentRow(position)
        self._widget.blockSignals(False)

    def update(self, film_id: int, record: Record, needed: tuple[str, ...]) -> None:
        """Show an image's present verdicts and edits. A knee that was added becomes the current entry."""
        here, limbs = self.current, {limb.id: limb for limb in record.limbs}

        def updated(entry: Entry) -> Entry:
            limb = limbs.get(entry.limb_id or 0) if entry.film_id == film_id else None
            return entry.updated(Questions(limb, needed)) if limb else entry

        self._all = [updated(entry) for entry in self._all]
        for row, entry in enumerate(self.entries):
            if entry.film_id == film_id:
                self.entries[row] = updated(entry)
                self._widget.item(row).setText(str(self.entries[row]))
        known = {entry.limb_id for entry in self._all if entry.film_id == film_id}
        added = [limb.id for limb in record.limbs if not limb.automatic and limb.id not in known]
        if added and here and here.film_id == film_id:
            here = self.entries[self.position]
            new = [updated(replace(here, limb_id=limb_id, about="added knee")) for limb_id in added]
            for entries in (self._all, self.entries):
                row = entries.index(here)
                entries[row : row + 1] = new if here.limb_id is None else [here, *new]
            self._fill(self.entries.index(new[0]))

    def _fill(self, position: int) -> None:
        self._widget.blockSignals(True)
        self._widget.clear()
        self._widget.addItems([str(entry) for entry in self.entries])
        self._widget.blockSignals(False)
        self.move_to(position)


def _entries_of(review: Review, kind: int, sample: int) -> list[Entry]:
    columns = review.manifest_columns()
    manifests = {film_id: " ".join(f"{name}={value}" for name, value in row) for film_id, row in columns.items()}
    needs_joint = questions.is_needed(LANDMARKS, review.findings)
    if kind == EMPTY:
        return [Entry(film_id, None, name, "no knee", manifests[film_id]) for film_id, name in review.empty_films()]
    return [
        Entry(
            *item.key,
            item.name,
            f"{item.number} {item.side or ''}".strip() + f", {', '.join(item.reasons).replace('_', ' ') or 'ok'}",
            manifests[item.key[0]],
            item.flagged,
            item.verdict,
            item.edited,
            item.doubted,
            bool(item.questions) or (needs_joint and not (item.verdict or item.too_coarse)),
        )
        for item in (review.items() if kind == EVERY else review.queue(sample=sample))
    ]
