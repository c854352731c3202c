"""Stepping through a results folder, and correcting it.

    with Review("results", reviewer="AB") as review:
        for item in review.queue(sample=20):
            case = review.load(item.key)
            ...  # Show case.knee on review.radiograph(item.key).
            review.save(item.key, move_landmarks(case.knee, points_px, aspect=case.film.aspect))
            review.accept(item.key)

Every edit is on the disk, in the database and the film's markups, when its call returns, at a cost that does not
grow with the folder. The tables and the report follow at `write_tables` or `close`.
"""

from __future__ import annotations

import getpass
import hashlib
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from ..core.errors import InputError
from ..core.knee import Knee
from ..core.radiograph import Radiograph
from . import edits, publish
from .film import Entry, FilmResult, Verdict
from .folder import ResultsFolder
from .store import Item

Key = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Case:
    """One knee, ready to show. `film` has the image's other knees; `image` is None without an anonymous key."""

    key: Key
    name: str
    number: int
    image: Path | None
    entry: Entry
    film: FilmResult

    @property
    def knee(self) -> Knee:
        """The knee with its edits. `entry.automatic` is the model's."""
        return self.entry.knee


@dataclass(frozen=True)
class Quality:
    """How a random sample of the model's `ok` knees fared. `correct` ones were accepted without an edit."""

    sampled: int
    correct: int
    corrected: int
    rejected: int

    @property
    def reviewed(self) -> int:
        """How many of the sample have a verdict."""
        return self.correct + self.corrected + self.rejected

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95 % interval for the share of `ok` knees that are correct."""
        n, z = self.reviewed, 1.959964
        if not n:
            return 0.0, 1.0
        centre, half = self.correct + z * z / 2, z * math.sqrt(self.correct * (n - self.correct) / n + z * z / 4)
        return max((centre - half) / (n + z * z), 0.0), min((centre + half) / (n + z * z), 1.0)

    def __str__(self) -> str:
        if not self.reviewed:
            return f"None of the {self.sampled} sampled knees has been reviewed."
        low, high = self.interval
        return (
            f"{self.correct} of {self.reviewed} sampled knees needed no edit ({self.correct / self.reviewed:.0%}; "
            f"95% interval {low:.0%} to {high:.0%}); {self.corrected} corrected, {self.rejected} rejected, "
            f"{self.sampled - self.reviewed} to go."
        )


class Review:
    """An open results folder. A run may be filling it meanwhile. `reviewer` defaults to the login name."""

    def __init__(self, folder: str | os.PathLike[str], *, reviewer: str | None = None) -> None:
        self.reviewer = reviewer or getpass.getuser()
        self._folder = ResultsFolder(folder)
        self._picture: tuple[int, str, Radiograph] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path:
        """The folder."""
        return self._folder.path

    @property
    def tables_are_current(self) -> bool:
        """False from an edit, or a crash, until `write_tables`."""
        return publish.is_published(self._folder)

    def take_notices(self) -> list[str]:
        """What the user should be told since the last call, such as that an edited file was set aside."""
        notices, self._folder.notices = self._folder.notices, []
        return notices

    def items(self) -> list[Item]:
        """Every knee, least trustworthy first: flagged ones before `ok` ones, each by falling doubt."""
        return sorted(self._folder.store.items(), key=lambda item: (item.status == "ok", -item.doubt, item.key))

    def sample(self, size: int, *, seed: int = 0) -> list[Item]:
        """A random sample of the knees that the model called `ok`. No review changes it, and more extends it."""
        passed = [item for item in self._folder.store.items() if item.automatic_status == "ok"]
        return sorted(passed, key=lambda item: hashlib.sha256(f"{seed} {item.key}".encode()).digest())[: max(size, 0)]

    def queue(self, *, sample: int = 0, seed: int = 0) -> list[Item]:
        """The flagged knees, least trustworthy first, and then the sample. Those with a verdict stay in it."""
        flagged = [item for item in self.items() if item.status != "ok"]
        return list(dict.fromkeys(flagged + self.sample(sample, seed=seed)))

    def quality(self, sample: int, *, seed: int = 0) -> Quality:
        """The verdicts so far on that sample."""
        items = self.sample(sample, seed=seed)
        edited = [item.edited for item in items if item.verdict == "accepted"]
        rejected = sum(item.verdict == "rejected" for item in items)
        return Quality(len(items), edited.count(False), edited.count(True), rejected)

    def empty_films(self) -> list[tuple[int, str]]:
        """The (film id, name) of each image that was read and has no knee, in case one was missed."""
        with_knees = {item.key[0] for item in self._folder.store.items()}
        listings = self._folder.store.listings()
        return [
            (each.id, each.name) for each in listings if each.current and each.signature and each.id not in with_knees
        ]

    def load(self, key: Key) -> Case:
        """A knee as it is now, with any edit made in its markups file. The image is not read."""
        return self._case(key, self._folder.load(key[0]))

    def film(self, film_id: int) -> FilmResult:
        """All that is known of an image. A key is (film id, entry id)."""
        return self._folder.load(film_id)

    def radiograph(self, key: Key | int) -> Radiograph:
        """The image of a knee or a film id, at the run's pixel size. One that is gone or changed is refused."""
        film_id = key if isinstance(key, int) else key[0]
        film = self._folder.load(film_id)
        if self._picture is None or self._picture[:2] != (film_id, film.pixel_digest):
            (listing,) = self._folder.store.listings(film_id)
            self._picture = film_id, film.pixel_digest, publish.read_picture(self._folder, listing, film)
        return replace(self._picture[2], spacing=film.spacing)

    def save(self, key: Key, knee: Knee) -> Case:
        """Keep the points, margins, outline, side and pixel size of `knee`, and measure it again.

        It is taken as it stands: use `measurement.edits.move_landmarks` for margins that follow a landmark. Saving
        an unchanged knee does nothing. A real edit withdraws an acceptance.
        """
        return self._change(key, lambda entry, film: edits.edit(entry, knee, self.reviewer, aspect=film.aspect))

    def accept(self, key: Key) -> Case:
        """Vouch for the knee as it stands."""
        return self.set_verdict(key, "accepted")

    def reject(self, key: Key) -> Case:
        """Take the knee's measurements out of the tables, and its points out of the training set."""
        return self.set_verdict(key, "rejected")

    def set_verdict(self, key: Key, verdict: Verdict) -> Case:
        """Accept, reject or, with "", withdraw either."""
        if verdict not in ("", "accepted", "rejected"):
            raise InputError(f"A verdict is 'accepted', 'rejected' or ''; got {verdict!r}.")
        return self._change(key, lambda entry, _: edits.judge(entry, verdict, self.reviewer))

    def add(self, key: Key | int, knee: Knee) -> Case:
        """Add a missed knee, as from `detect_knees(..., near_px=...)`, to the image of a knee or a film id."""
        film_id = key if isinstance(key, int) else key[0]
        film = self._folder.change(film_id, lambda film: edits.add(film, knee, self.reviewer))
        return self._drawn(self._case((film_id, max(entry.id for entry in film.entries)), film))

    def write_tables(self) -> None:
        """Rewrite the tables and the report: a millisecond or two a knee.

        `knee-landmarks measure DIR --out DIR` does the same in a process of its own, while the review goes on.
        """
        publish.publish(self._folder)

    def close(self, *, write_tables: bool = True) -> None:
        """Release the folder, after writing the tables if they are behind."""
        with self._folder:
            if write_tables and not self.tables_are_current:
                self.write_tables()

    def _change(self, key: Key, action: Callable[[Entry, FilmResult], Entry]) -> Case:
        film = self._folder.change(key[0], lambda film: edits.with_entry(film, action(_entry(film, key), film)))
        return self._drawn(self._case(key, film))

    def _case(self, key: Key, film: FilmResult) -> Case:
        entry, (listing,) = _entry(film, key), self._folder.store.listings(key[0])
        return Case(key, listing.name, film.entries.index(entry) + 1, self._folder.locate(listing), entry, film)

    def _drawn(self, case: Case) -> Case:
        """Redraw now if the image is at hand; otherwise `write_tables` has to read it."""
        if self._picture and self._picture[0] == case.key[0]:
            (listing,) = self._folder.store.listings(case.key[0])
            publish.draw_missing_overlays(self._folder, listing, self._picture[2])
        return case


def _entry(film: FilmResult, key: Key) -> Entry:
    for entry in film.entries:
        if entry.id == key[1]:
            return entry
    raise InputError("This knee is no longer among the results. Reopen the folder.")
