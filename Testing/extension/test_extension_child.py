"""The background worker, started as Slicer starts it."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

LAUNCHER = Path(__file__).parents[2] / "KneeLandmarks" / "KneeLandmarksSlicer" / "launcher.py"


def test_the_worker_needs_no_input_finds_its_own_packages_and_ends_when_slicer_crashes(tmp_path):
    folder = tmp_path / "private"
    folder.mkdir()
    (folder / "lease").touch()
    (folder / "request").write_bytes(pickle.dumps((eval, ("__import__('sys').path",))))
    (folder / "inbox").write_text(str(folder / "request"), encoding="utf-8")
    environment = os.environ | {"KNEE_LANDMARKS_LEASE": str(folder / "lease")}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, LAUNCHER, "serve"], env=environment, **pipes)
    try:
        assert b"answered" in child.stdout.readline()
        assert pickle.loads((folder / "request").read_bytes())[-1].endswith("KneeLandmarks-child-packages")
        child.stdout.close()
        child.wait(60)
        assert not folder.exists()
    finally:
        child.kill()
