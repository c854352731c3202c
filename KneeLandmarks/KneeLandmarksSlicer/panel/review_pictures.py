"""The images that a review shows, which a worker reads while the reviewer looks at the one before."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from KneeLandmarksLib.frontend import Radiograph

from ..background import tasks
from ..background.worker import Request, Worker


class ReviewPictures:
    """`read` has, by film id, each wanted image or why it cannot be read. `on_read` is called when it gains one."""

    def __init__(self, on_read: Callable[[], None]) -> None:
        self.read: dict[int, Radiograph | str] = {}
        self._on_read, self._worker = on_read, Worker()
        self._folder: tuple[Path, Path | None] | None = None
        self._wanted: Sequence[int] = ()
        self._asked = 0

    @property
    def busy(self) -> bool:
        """Whether an image is being read."""
        return self._worker.busy

    def want(self, folder: Path, key: Path | None, film_ids: Sequence[int]) -> None:
        """Keep these images of a results folder, and read those that are missing, in this order."""
        self._folder, self._wanted = (folder, key), film_ids
        self._read_next()

    def stop(self) -> None:
        """End the worker, and forget the folder."""
        self._worker.stop()
        self.read, self._folder = {}, None

    def _read_next(self) -> None:
        self.read = {film_id: each for film_id, each in self.read.items() if film_id in self._wanted}
        missing = [film_id for film_id in self._wanted if film_id not in self.read]
        if missing and self._folder and not self._worker.busy:
            self._asked = missing[0]
            arguments = *self._folder, self._asked
            self._worker.submit(Request(tasks.read_for_review, arguments, self._on_answer, self._on_answer))

    def _on_answer(self, answer: Radiograph | str) -> None:
        self.read[self._asked] = answer
        self._read_next()
        self._on_read()
