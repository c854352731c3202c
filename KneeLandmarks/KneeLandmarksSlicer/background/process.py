"""One run of Slicer's Python, whose output arrives on Qt's event loop."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import qt

from . import INBOX_FILE, LEASE_VARIABLE

Event = dict[str, Any]
# Qt kills a process whose object is collected.
_running: set[Process] = set()


def command_line(arguments: Sequence[str]) -> str:
    """The same run as a line for a terminal: a POSIX shell, or Windows' Command Prompt."""
    words = [sys.executable, *arguments]
    if os.name != "nt":
        return shlex.join(words)
    # Quotes keep & < > ^ | from the Command Prompt, and list2cmdline adds them only around spaces.
    return " ".join(
        f'"{word}"' if set(word) & set("&<>^|()") and " " not in word else subprocess.list2cmdline([word])
        for word in words
    )


def await_stopped() -> None:
    """At Slicer's exit, give the children a moment to end by themselves and have their folders removed."""
    for process in list(_running):
        process.wait(2000)


class Process:
    """`on_event` gets each JSON line, and any other as `{"event": "text", "text": ...}`. `on_exit` gets the status."""

    def __init__(
        self, arguments: Sequence[str], on_event: Callable[[Event], None], on_exit: Callable[[int], None]
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="KneeLandmarks-"))
        self._on_event, self._on_exit = on_event, on_exit
        self._lines: deque[str] = deque(maxlen=12)
        self._unfinished = b""
        self._lease = self.folder / "lease"
        self._lease.touch()
        self._process = qt.QProcess()
        environment = qt.QProcessEnvironment.systemEnvironment()
        environment.insert(LEASE_VARIABLE, str(self._lease))
        environment.insert("PYTHONIOENCODING", "utf-8:backslashreplace")
        self._process.setProcessEnvironment(environment)
        self._process.setProcessChannelMode(qt.QProcess.MergedChannels)
        self._process.readyReadStandardOutput.connect(self._read)
        self._process.finished.connect(self._finished)
        self._process.start(sys.executable, list(arguments))
        if not self._process.waitForStarted(10000):
            shutil.rmtree(self.folder)
            raise OSError(f"{sys.executable} could not be started: {self._process.errorString()}")
        _running.add(self)

    @property
    def output_tail(self) -> str:
        """The end of what the child printed, apart from its events."""
        return "\n".join(self._lines)

    def send(self, text: str) -> None:
        """Leave a message for the child, which must have taken the one before."""
        draft = self.folder / "draft"
        draft.write_text(text, encoding="utf-8")
        draft.replace(self.folder / INBOX_FILE)

    def stop(self) -> None:
        """Ask a child that the launcher started to end. `on_exit` follows."""
        self._lease.unlink(missing_ok=True)

    def abandon(self) -> None:
        """Stop, and report nothing more."""
        self._on_event, self._on_exit = lambda event: None, lambda status: None
        self.stop()

    def wait(self, most_ms: int) -> None:
        """Block until the child has ended."""
        self._process.waitForFinished(most_ms)

    def _read(self, *_: object) -> None:
        output = self._process.readAllStandardOutput().data() or b""
        *lines, self._unfinished = (self._unfinished + output).split(b"\n")
        for line in filter(None, (line.decode("utf-8", "replace").rstrip() for line in lines)):
            if line.startswith('{"event": ') and line.endswith("}"):
                self._on_event(json.loads(line))
            else:
                self._lines.append(line)
                self._on_event({"event": "text", "text": line})

    def _finished(self, *_: object) -> None:
        self._read()
        self._unfinished += b"\n"
        self._read()
        shutil.rmtree(self.folder, ignore_errors=True)
        # Not here: the QProcess must outlive the signal that it is sending.
        qt.QTimer.singleShot(0, self._release)
        crashed = self._process.exitStatus() == qt.QProcess.CrashExit
        self._on_exit(-1 if crashed else self._process.exitCode())

    def _release(self, *_: object) -> None:
        _running.discard(self)
