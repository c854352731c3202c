"""The main function of a worker process. It writes no file: everything goes back to the parent through a pipe."""

from __future__ import annotations

import faulthandler
import gc
import os
import pickle
import signal
import sys
from typing import Any

from ..core.errors import InputError

_PR_SET_PDEATHSIG = 1
_GRACE_S = 5


def serve() -> None:
    """Make the processor, say so, and answer jobs until the parent closes the pipe or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # A library that prints must not write into the replies.
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def reply(message: Any) -> None:
        pickle.dump(message, replies)
        replies.flush()

    # What the imports make stays to the end, so the collector need never look at it.
    gc.disable()
    setup = pickle.load(sys.stdin.buffer)
    try:
        processor = setup.processor()
    except Exception as error:
        reply(error if isinstance(error, InputError) else InputError(f"A worker could not start: {error!r}"))
        return
    gc.freeze()
    gc.enable()
    reply(processor.software)
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        job = pickle.load(sys.stdin.buffer)
        # This watchdog needs neither the parent nor the interpreter's lock, so it ends even an orphan stuck in C.
        faulthandler.dump_traceback_later(setup.timeout_s + _GRACE_S, exit=True)
        outcome = processor.process(job)
        faulthandler.cancel_dump_traceback_later()
        reply(outcome)
