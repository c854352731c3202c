"""What a child process runs: a command of the library, or the panel's requests one after another."""

from __future__ import annotations

import _thread
import json
import os
import pickle
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

from KneeLandmarksLib import cli
from KneeLandmarksLib.cli.progress import print_event
from KneeLandmarksLib.core.errors import InputError

from . import LEASE_VARIABLE

# Time for a stopped batch to write the tables of what it finished.
_GRACE_S = 20


def main(arguments: Sequence[str]) -> int:
    """Run, and return the exit status."""
    serving = list(arguments) == ["serve"]
    if lease := os.environ.pop(LEASE_VARIABLE, None):
        threading.Thread(target=_stop_without, args=(Path(lease), 0 if serving else _GRACE_S), daemon=True).start()
    return _serve() if serving else cli.main(arguments)


def _stop_without(lease: Path, grace_s: float) -> None:
    """PythonSlicer only launches the real Python, which killing it would leave running."""
    while lease.exists():
        time.sleep(0.1)
    if grace_s:
        _thread.interrupt_main()
        time.sleep(grace_s)
    os._exit(130)


def _serve() -> int:
    """Each line of input names a file, in a private folder, that holds a call and then gets its answer."""
    for line in sys.stdin:
        file = Path(json.loads(line))
        try:
            task, arguments = pickle.loads(file.read_bytes())
            file.write_bytes(pickle.dumps(task(*arguments)))
        except (InputError, OSError) as error:
            print_event("failed", message=str(error))
        except Exception as error:
            print_event("failed", message=f"{type(error).__name__}: {error}", trace=traceback.format_exc())
        else:
            print_event("answered")
    return 0
