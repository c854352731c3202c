import json
import shutil
import subprocess
import sys

import psutil
import pytest
from cohort.support import blank, has_ended, outputs, rows, start, wait_until

from KneeLandmarksLib import InputError
from KneeLandmarksLib.cohort.job import Job
from KneeLandmarksLib.cohort.pool import Setup, Worker
from KneeLandmarksLib.core.options import ImageOptions


@pytest.fixture
def cluster(tmp_path, faulty_decoder):
    """A real scheduler and two workers on loopback."""
    pytest.importorskip("distributed")
    processes = []

    def dask(program, *arguments):
        common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *common, *arguments]
        processes.append(psutil.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))

    file = tmp_path / "scheduler.json"
    try:
        dask("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        for _ in range(2):
            dask("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path)
        yield address, processes[1:]
    finally:
        for process in processes:
            if process.poll() is None:
                process.kill()
            process.wait()


def test_a_cluster_gives_the_same_files_although_a_worker_is_killed_mid_film(study, tmp_path, cluster):
    address, workers = cluster
    films, out = shutil.copytree(study / "films", tmp_path / "films"), tmp_path / "results"
    blank(films / "z_stalls_once.png")
    blank(films / "z_crash.png")
    run = start("detect", films, "--out", out, "--scheduler", address)
    mark = films / ".z_stalls_once.png.seen"
    try:
        wait_until(lambda: mark.exists() and mark.read_text())
        child = psutil.Process(int(mark.read_text()))
        (busy,) = [worker for worker in workers if worker.pid in {parent.pid for parent in child.parents()}]
        busy.kill()
        assert run.wait(300) == 1, run.stderr.read()
    finally:
        if run.poll() is None:
            run.kill()
        run.communicate()
    wait_until(lambda: has_ended(child), 180)
    assert [row["status"] for row in rows(out)[4:]] == ["error", "no_knee"]
    assert rows(out)[:4] == rows(study / "results")
    files, expected = outputs(out), outputs(study / "results")
    assert {name for name in files.keys() | expected if files[name] != expected[name]} == {
        "knees.csv",
        "report.html",
        ".written.json",
    }


def test_a_worker_with_other_software_stops_the_run(tmp_path):
    worker = Worker(Setup(None, 60))
    try:
        with pytest.raises(InputError, match="the run began with another model"):
            worker.run(Job(1, blank(tmp_path / "film.png"), ImageOptions(), "another model"))
    finally:
        worker.close()
