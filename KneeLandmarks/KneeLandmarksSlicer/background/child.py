"""What a child process runs: a command of the library, or the panel's requests one after another."""

from __future__ import annotations

import _thread
import os
import pickle
import shutil
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from KneeLandmarksLib import cli
from KneeLandmarksLib.cli import print_event
from KneeLandmarksLib.frontend import InputError

from . import INBOX_FILE, LEASE_VARIABLE, child_packages_folder

# Time for a stopped batch to write the tables of what it finished.
_GRACE_S = 20
_POLL_S, _POLLS_PER_HEARTBEAT = 0.02, 100


def main(arguments: Sequence[str]) -> int:
    """Run, and return the exit status."""
    sys.path.append(str(child_packages_folder()))
    cli.accept_interrupts()
    serving = list(arguments) == ["serve"]
    if lease := os.environ.pop(LEASE_VARIABLE, None):
        threading.Thread(target=_exit_when_deleted, args=(Path(lease), 0 if serving else _GRACE_S), daemon=True).start()
    return _serve(Path(lease).parent) if serving and lease else cli.main(arguments)


def _exit_when_deleted(lease: Path, grace_s: float) -> None:
    """End this process once Slicer deletes the lease. Killing PythonSlicer, a launcher, would leave it running."""
    while lease.exists():
        time.sleep(0.1)
    if grace_s:
        _thread.interrupt_main()
        time.sleep(grace_s)
    os._exit(130)


def _messages(folder: Path) -> Iterator[str]:
    """What Slicer sends, for as long as it lives. A crash leaves the lease behind, but breaks the output's pipe."""
    inbox = folder / INBOX_FILE
    for poll in count():
        if inbox.exists():
            text = inbox.read_text(encoding="utf-8")
            inbox.unlink()
            yield text
        elif not poll % _POLLS_PER_HEARTBEAT:
            try:
                print(flush=True)
            except OSError:
                return
        time.sleep(_POLL_S)


def _serve(folder: Path) -> int:
    """Each message names a file, in the private folder, that holds a call and then gets its answer."""
    try:
        for message in _messages(folder):
            _answer(Path(message))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    return 0


def _answer(file: Path) -> None:
    try:
        task, arguments = pickle.loads(file.read_bytes())
        file.write_bytes(pickle.dumps(task(*arguments)))
    except (InputError, OSError) as error:
        print_event("failed", message=str(error))
    except Exception as error:
        print_event("failed", message=f"{type(error).__name__}: {error}", trace=traceback.format_exc())
    else:
        print_event("answered")
