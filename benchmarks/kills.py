"""Kill `knee-landmarks detect` at random moments, and check that nothing is lost, doubled or half-written.

After each kill, every file must be that of an unbroken run or be absent, no worker may be left, and the next run
must reuse every film that was reported done. A job that finishes must match the unbroken run byte for byte.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from scaling import DETECT, link_films


def outputs(folder: Path, *, hidden_too: bool) -> dict[str, bytes]:
    """The files that a user reads and, with `hidden_too`, any scratch file left among them."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
        and not path.name.startswith("results.sqlite")
        and path.suffix != ".lock"
        and (hidden_too or not path.name.startswith("."))
    }


def attempt(command: list[str], seconds: float | None, *, workers_too: bool = False) -> tuple[bool, list[int], int]:
    """Run for at most `seconds`. Gives whether it was killed, the counts that it reported, and its orphans."""
    with tempfile.TemporaryFile() as log:
        run = psutil.Popen(command, stdout=log)
        workers = []
        try:
            if status := run.wait(seconds):
                sys.exit(f"detect ended with status {status}")
            killed = False
        except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
            killed, workers = True, run.children(recursive=True)
            for process in [run, *workers] if workers_too else [run]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            run.wait()
        log.seek(0)
        events = [json.loads(line) for line in log if line.endswith(b"\n")]
    deadline = time.monotonic() + 10
    while (orphans := sum(map(is_alive, workers))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return killed, [event["done"] for event in events if event["event"] == "progress"], orphans


def is_alive(process: psutil.Process) -> bool:
    """A zombie has ended, even if nobody has collected it."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--films", type=int, default=24)
    parser.add_argument("--size", choices=("full", "small"), default="full")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    faults = dict.fromkeys(("lost", "half_written", "orphans", "jobs_that_differ"), 0)
    with tempfile.TemporaryDirectory() as scratch:
        films, out = Path(scratch, "films"), Path(scratch, "results")
        link_films(films, arguments.films, arguments.size)
        command = [*DETECT, str(films), "--out", str(out), "--jobs", str(arguments.jobs), "--progress", "json"]
        start = time.perf_counter()
        attempt(command, None)
        unbroken_s, expected = time.perf_counter() - start, outputs(out, hidden_too=True)
        kills = finished = 0
        moments = dict.fromkeys(("starting", "among_films", "writing_tables"), 0)
        while kills < arguments.kills:
            shutil.rmtree(out)
            killed, reported = True, 0
            while killed:
                # The work that is left shrinks, but starting up and writing the tables take as long as ever.
                left_s = unbroken_s * (1 - 0.7 * reported / arguments.films)
                seconds = chance.uniform(0, left_s) if kills < arguments.kills else None
                killed, counts, orphans = attempt(command, seconds, workers_too=chance.random() < 0.5)
                kills += killed
                moment = (
                    "starting" if not counts else "among_films" if counts[-1] < arguments.films else "writing_tables"
                )
                moments[moment] += killed
                faults["orphans"] += orphans
                faults["lost"] += max(reported - counts[0], 0) if counts else 0
                reported = max([reported, *counts])
                left = outputs(out, hidden_too=False)
                faults["half_written"] += sum(content != expected.get(name) for name, content in left.items())
            finished += 1
            faults["jobs_that_differ"] += outputs(out, hidden_too=True) != expected
    print(json.dumps({"kills": kills, "moments": moments, "jobs_finished": finished, **faults}))
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
