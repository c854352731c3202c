"""Worker processes that may crash or hang without taking the run along.

`concurrent.futures.ProcessPoolExecutor` will not do: one crash fails every pending task without naming the cause,
a task cannot time out, and its workers import the caller's script again. So each worker here is a plain child
process, and a thread of an ordinary executor talks to it.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ..core.cores import usable_cores
from ..core.errors import InputError

if TYPE_CHECKING:
    from ..examinations.examination import Examination
    from .job import Processor

# The child takes this process's import path, which a launcher script may have set up. -P keeps the working
# directory off the path until then.
_BOOTSTRAP = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from KneeLandmarksLib.cohort.worker import serve; serve()"
)
_ONE_THREAD = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")},
    "OPENCV_FOR_THREADS_NUM": "1",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1",
}
# Otherwise glibc hands each film's arrays back to the system, and faulting them in again takes a tenth of the time.
_REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
_MOST_DEFAULT_WORKERS = 4
# What a pipe to a dead child raises.
_DEATH = (EOFError, OSError, pickle.UnpicklingError)


def default_jobs() -> int:
    """One worker for each usable core, up to a number that keeps a run near 1 GB."""
    return min(usable_cores(), _MOST_DEFAULT_WORKERS)


class AnyJob(Protocol):
    """A piece of work that only a worker with this `software` may do."""

    @property
    def software(self) -> str: ...

    def failed(self, message: str) -> Any:
        """The outcome that stands for a crash or a time-out."""


class AnySetup(Protocol):
    """What a worker is told before its first job."""

    @property
    def timeout_s(self) -> float: ...

    def processor(self) -> Any:
        """Made in the worker: an object with `software`, and a `process(job)` that returns the job's outcome."""


SomeJob = TypeVar("SomeJob", bound=AnyJob)


@dataclass(frozen=True)
class Setup:
    """What a worker that analyses images needs before its first job."""

    model: Path | None
    timeout_s: float
    examination: Examination | None = None

    def processor(self) -> Processor:
        """Load the model."""
        from .job import Processor

        return Processor(self.model, self.examination)


class Worker:
    """A child process that runs one job at a time, and is replaced when it dies."""

    def __init__(self, setup: AnySetup) -> None:
        self.setup = setup
        self._lock = threading.Lock()
        self._closed = False
        self._start()

    def run(self, job: AnyJob) -> Any:
        """Run a job. If the child crashes or hangs on it, the outcome is an error that says so."""
        # One death may be chance, such as the system running short of memory. Two are the file's doing.
        for _ in range(2):
            if (software := self._software()) != job.software:
                raise InputError(f"A worker has {software}, but the run began with {job.software}.")
            timed_out = threading.Event()
            timer = threading.Timer(self.setup.timeout_s, self._time_out, [timed_out])
            timer.daemon = True
            timer.start()
            try:
                self._send(job)
                return self._receive()
            except _DEATH:
                status = self._restart()
            finally:
                timer.cancel()
            if timed_out.is_set():
                return job.failed(f"Reading or processing this file was stopped after {self.setup.timeout_s:g} s.")
        return job.failed(f"Reading or processing this file crashed its worker (exit status {status}).")

    def close(self) -> None:
        """End the child now. A `run` in another thread raises."""
        with self._lock:
            self._closed = True
            self._stop()

    def _start(self) -> None:
        # Decoders quote header values in their warnings, so the child's own output goes nowhere.
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**_REUSE_MEMORY, **os.environ, **_ONE_THREAD},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._greeting: str | InputError | None = None
        with contextlib.suppress(OSError):
            self._send([*sys.path, str(Path(__file__).parents[2])])
            self._send(self.setup)

    def _stop(self) -> int:
        self._process.kill()
        # Closing the pipes also ends a child that sits behind a launcher, as under Slicer.
        for pipe in (self._process.stdin.raw, self._process.stdout.raw):
            pipe.close()
        return int(self._process.wait())

    def _restart(self) -> int:
        with self._lock:
            if self._closed:
                raise RuntimeError("The worker was closed.")
            status = self._stop()
            self._start()
            return status

    def _time_out(self, timed_out: threading.Event) -> None:
        timed_out.set()
        self._process.kill()

    def _software(self) -> str:
        """Wait for the child to say what it runs. One that cannot start is no fault of a file, and stops the run."""
        for _ in range(2):
            try:
                self._greeting = self._greeting or self._receive()
            except _DEATH:
                status = self._restart()
                continue
            if isinstance(self._greeting, InputError):
                raise self._greeting
            return str(self._greeting)
        raise InputError(f"A worker process ended as it started (exit status {status}).")

    def _send(self, message: object) -> None:
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()

    def _receive(self) -> Any:
        return pickle.load(self._process.stdout)


class LocalPool:
    """Workers on this machine. The first starts at once, and loads its model while the caller looks for inputs."""

    def __init__(self, setup: AnySetup, size: int) -> None:
        self.setup, self._size = setup, size
        self._workers = [Worker(setup)]
        self._threads = ThreadPoolExecutor(size)

    def run(self, jobs: Iterable[SomeJob]) -> Iterator[tuple[SomeJob, Any]]:
        """Yield each job with its outcome, in the order in which they finish."""
        jobs = iter(jobs)
        first = list(islice(jobs, self._size))
        self._workers += [Worker(self.setup) for _ in first[len(self._workers) :]]
        idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self._workers:
            idle.put(worker)

        def on_idle_worker(job: SomeJob) -> Any:
            worker = idle.get()
            try:
                return worker.run(job)
            finally:
                idle.put(worker)

        done = as_finished(
            chain(first, jobs), lambda job: self._threads.submit(on_idle_worker, job), lambda: 2 * self._size
        )
        return ((job, future.result()) for job, future in done)

    def close(self) -> None:
        """End every worker, busy or not."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()


def as_finished(
    jobs: Iterable[SomeJob], submit: Callable[[SomeJob], Any], window: Callable[[], int]
) -> Iterator[tuple[SomeJob, Any]]:
    """Submit jobs, at most `window()` at a time so that memory stays flat. Yields each with its future, once done.

    The first are submitted at once, so the caller may do other work before it waits for them.
    """
    waiting = iter(jobs)
    finished: queue.SimpleQueue[tuple[SomeJob, Any]] = queue.SimpleQueue()
    running: list[Any] = []

    def fill_window() -> None:
        for job in islice(waiting, max(window() - len(running), 0)):
            running.append(submit(job))
            running[-1].add_done_callback(lambda future, job=job: finished.put((job, future)))

    def each_when_done() -> Iterator[tuple[SomeJob, Any]]:
        while running:
            # On Windows, Ctrl-C cannot interrupt a wait that has no timeout.
            with contextlib.suppress(queue.Empty):
                job, future = finished.get(timeout=0.5)
                running.remove(future)
                yield job, future
            fill_window()

    fill_window()
    return each_when_done()
