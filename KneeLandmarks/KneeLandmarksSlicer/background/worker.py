"""A child process that is kept running, so that its imports and its model are ready for the next request."""

from __future__ import annotations

import logging
import pickle
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import LAUNCHER
from .process import Event, Process


@dataclass(frozen=True)
class Request:
    """`task`, a function of a module that the child can import, is called there with `arguments`."""

    task: Callable[..., Any]
    arguments: tuple[Any, ...]
    on_answer: Callable[[Any], None]
    on_failure: Callable[[str], None]
    on_progress: Callable[[Event], None] | None = None


class Worker:
    """Answers requests in order. The child starts with the first one, and again after a crash or `stop`."""

    def __init__(self) -> None:
        self._process: Process | None = None
        self._requests: deque[Request] = deque()
        self._file = Path()

    @property
    def busy(self) -> bool:
        """Whether an answer is outstanding."""
        return bool(self._requests)

    def submit(self, request: Request) -> None:
        """Queue a request. Exactly one of its `on_answer` and `on_failure` follows, unless `stop` comes first."""
        self._requests.append(request)
        if len(self._requests) == 1:
            self._send()

    def stop(self) -> None:
        """End the child and drop every request."""
        if self._process:
            self._process.abandon()
        self._process = None
        self._requests.clear()

    def _send(self) -> None:
        request = self._requests[0]
        try:
            self._process = self._process or Process([str(LAUNCHER), "serve"], self._on_event, self._on_exit)
            self._file = self._process.folder / "request"
            self._file.write_bytes(pickle.dumps((request.task, request.arguments)))
            self._process.send(str(self._file))
        except (OSError, MemoryError) as error:
            self._next().on_failure(str(error) or "There is not enough memory.")

    def _next(self) -> Request:
        """Take the finished request off the queue, and start the one behind it."""
        request = self._requests.popleft()
        if self._requests:
            self._send()
        return request

    def _on_event(self, event: Event) -> None:
        if event["event"] == "progress" and (on_progress := self._requests[0].on_progress):
            on_progress(event)
        elif event["event"] == "answered":
            answer = pickle.loads(self._file.read_bytes())
            self._file.unlink()
            self._next().on_answer(answer)
        elif event["event"] == "failed":
            self._file.unlink()
            if "trace" in event:
                logging.error(event["trace"])
            self._next().on_failure(event["message"])

    def _on_exit(self, status: int) -> None:
        process, self._process = self._process, None
        if process and self._requests:
            self._next().on_failure(f"The background process ended unexpectedly ({status}).\n{process.output_tail}")
