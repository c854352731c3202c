"""The repository without history, which Slicer's catalogue gets."""

import csv
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from KneeLandmarksLib import __version__
from tools.make_release import ROOT, git, size_mib

COMMAND = [sys.executable, ROOT / "tools" / "make_release.py"]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """What the catalogue would download."""
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("a release is made from a git commit, and this is no clone")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run([*COMMAND, folder / "made"], check=True)
    git(folder, "clone", "--quiet", "--no-local", "made", "clone")
    return folder / "clone"


def test_a_release_has_the_last_commits_files_and_no_history(clone):
    assert git(clone, "rev-parse", "main^{tree}") == git(ROOT, "rev-parse", "HEAD^{tree}")
    assert git(clone, "log", "--all", "--format=%s").decode().splitlines() == [f"KneeLandmarks {__version__}"]
    assert git(clone, "tag").decode().split() == [f"v{__version__}"]


def test_a_clone_of_it_leaves_a_fifth_of_the_catalogues_100_mib_free(clone):
    assert size_mib(clone / ".git") < size_mib(clone) < 80


def test_an_existing_folder_is_left_alone(clone):
    refused = subprocess.run([*COMMAND, clone], capture_output=True, text=True)
    assert refused.returncode == 2 and "exists already" in refused.stderr


def test_it_installs_whole_and_runs_the_demo_without_the_checkout(clone, tmp_path):
    source, site = shutil.copytree(clone, tmp_path / "source"), tmp_path / "site"
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile"]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *offline, "--target", site, source], check=True)
    shipped = git(clone, "ls-files", "KneeLandmarksLib").decode().splitlines()
    assert [name for name in shipped if not (site / name).is_file()] == []

    # -S leaves out the path files that point at the checkout.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    subprocess.run([sys.executable, "-S", site / "bin" / "knee-landmarks", "demo"], cwd=tmp_path, env=environment)
    with (tmp_path / "knee-landmarks-demo" / "knees.csv").open(encoding="utf-8") as table:
        assert [(row["side"], row["status"]) for row in csv.DictReader(table)] == [("right", "ok"), ("left", "ok")]
