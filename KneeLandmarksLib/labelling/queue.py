"""The active-learning queue: which images to score, and which to label next."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ..files.inputs import Input
from .ranking import ImageScore, best_to_label

MOST_COMPARED = 500
# A choice among fewer is hardly one.
_FEWEST_COMPARED = 12


@dataclass
class Queue:
    """`inputs` are in the order of `ranking.offered`. `seen` are the images that are labelled, begun or skipped."""

    inputs: Sequence[Input]
    scores: dict[Path, ImageScore] = field(default_factory=dict)
    # Offered, and left without a verdict.
    passed: set[Path] = field(default_factory=set)

    def candidates(self, seen: Iterable[Path]) -> list[Input]:
        """The images that compete. As they are labelled or prove unreadable, others take their place."""
        out = {*seen, *(each.image for each in self.unusable)}
        return list(islice((item for item in self.inputs if item.path not in out), MOST_COMPARED))

    @property
    def unusable(self) -> list[ImageScore]:
        """Of the files that were looked at, those that are blank or unreadable."""
        return [each for each in self.scores.values() if each.features is None]

    def to_look_at(self, seen: Sequence[Path]) -> list[Input]:
        """The images that are not scored yet, most urgent first."""
        candidates = self.candidates(seen)
        order = [*candidates[:_FEWEST_COMPARED], *map(Input, seen[-MOST_COMPARED:]), *candidates[_FEWEST_COMPARED:]]
        return [item for item in order if item.path not in self.scores]

    def is_ready(self, seen: Sequence[Path]) -> bool:
        """Whether enough has been looked at to choose."""
        return all(item.path in self.scores for item in self.candidates(seen)[:_FEWEST_COMPARED])

    def take_next(self, seen: Sequence[Path]) -> ImageScore | None:
        """The best image that has not been passed over; once all have been, they come round again."""
        known = [self.scores[item.path] for item in self.candidates(seen) if item.path in self.scores]
        if all(each.image in self.passed for each in known):
            self.passed.clear()
        fresh = [each for each in known if each.image not in self.passed]
        if best := best_to_label(fresh, [self.scores[image] for image in seen if image in self.scores]):
            self.passed.add(best.image)
        return best
