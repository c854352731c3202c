"""The same jobs on a Dask cluster. Its nodes need this library, and the images and model at the same paths."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from ..core.errors import InputError
from .pool import Setup, Worker, as_finished

if TYPE_CHECKING:
    from .job import Job, Outcome

_this_thread = threading.local()


class ClusterPool:
    """Workers behind a Dask scheduler. They may come and go during the run."""

    def __init__(self, setup: Setup, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask: install the package with its `cluster` extra.") from None
        try:
            self._client = Client(address, set_as_default=False, timeout="15s")
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach the Dask scheduler at {address}: {error}") from None
        self.setup = setup

    def run(self, jobs: list[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Yield each job with its outcome, in the order in which they finish."""
        from distributed import KilledWorker

        submit = partial(self._client.submit, _run_on_node, self.setup, pure=False)
        for job, future in as_finished(jobs, submit, self._window):
            try:
                outcome = future.result()
            except KilledWorker:
                outcome = job.failed("Several workers of the cluster died while they held this file.")
            yield job, outcome

    def close(self) -> None:
        """Leave the cluster, which drops the jobs that have not run."""
        self._client.close()

    def _window(self) -> int:
        # The spare jobs make an adaptive cluster grow.
        return 2 * sum(self._client.nthreads().values()) + 32


def _run_on_node(setup: Setup, job: Job) -> Outcome:
    """Each Dask thread keeps a child process, so a bad file costs the cluster no worker."""
    worker = getattr(_this_thread, "worker", None)
    if worker is None or (worker.setup, _this_thread.software) != (setup, job.software):
        if worker is not None:
            worker.close()
        worker = _this_thread.worker = Worker(setup)
        _this_thread.software = job.software
    try:
        return worker.run(job)
    except InputError:
        worker.close()
        _this_thread.worker = None
        raise
