"""What shared disks and cluster nodes lack must change no result."""

import errno
import os
import sys
from pathlib import Path

import pytest
from cohort.support import RIGHT, blank, rows

from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.cohort.study_run import run_study
from KneeLandmarksLib.core.cores import usable_cores
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.files import atomic
from KneeLandmarksLib.results import places

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="imitates POSIX file systems")


def refusing(code):
    def call(*_, **__):
        raise OSError(code, os.strerror(code))

    return call


def test_a_study_runs_and_is_reviewed_without_chmod_links_flushes_locks_or_a_home(sample, tmp_path, monkeypatch):
    refusals = {"os.chmod": errno.EPERM, "os.fchmod": errno.EPERM, "os.link": errno.EPERM, "os.fsync": errno.EINVAL}
    for name, code in (refusals | {"fcntl.flock": errno.ENOLCK, "fcntl.lockf": errno.ENOLCK}).items():
        monkeypatch.setattr(name, refusing(code))
    monkeypatch.setenv("HOME", str(sample / "no_folder"))
    out = tmp_path / "out"

    def second_run(*_, **__):
        with pytest.raises(InputError, match=r"Another run .* delete .*\.run\.lock"):
            run_study(sample, out, jobs=1)

    assert run_study(sample, out, jobs=1).counts == {"ok": 2}
    assert run_study(sample, out, jobs=1, progress=second_run).reused == 1
    with Review(out, reviewer="AB") as one, Review(out, reviewer="CD") as other:
        one.accept(RIGHT)
        assert other.load(RIGHT).limb.decisions.reviewer == "AB"
    assert rows(out, "study.csv")[0]["reviewed_by"] == "AB"
    assert not list(out.glob(".*.lock"))


def test_a_full_disk_that_shows_only_at_the_flush_keeps_the_old_file(tmp_path, monkeypatch):
    atomic.write_text(tmp_path / "key.csv", "old")
    monkeypatch.setattr("os.fsync", refusing(errno.EDQUOT))
    with pytest.raises(OSError, match="quota"):
        atomic.write_text(tmp_path / "key.csv", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_folder_is_as_writable_for_a_group_as_the_umask_says(tmp_path):
    before = os.umask(0o002)
    try:
        detect_cohort(blank(tmp_path / "a.png"), tmp_path / "out", jobs=1)
    finally:
        os.umask(before)
    assert not [path.name for path in (tmp_path / "out").rglob("*") if not path.stat().st_mode & 0o020]


def test_a_file_replaced_within_one_tick_of_a_coarse_clock_has_another_stamp(tmp_path, monkeypatch):
    real, stamps = Path.stat, set()

    def coarse(path, **options):
        return os.stat_result(real(path, **options), {"st_mtime_ns": 4 * 10**18, "st_ctime_ns": 4 * 10**18})

    monkeypatch.setattr(Path, "stat", coarse)
    for content in (b"one", b"two", b"one"):
        (tmp_path / "film").write_bytes(content)
        stamps.add(places.stamp(tmp_path / "film"))
    assert len(stamps) == 2


def test_a_name_in_another_letter_case_is_one_image_only_if_it_is_one_file(tmp_path):
    film = blank(tmp_path / "knee.png")
    if (tmp_path / "KNEE.PNG").exists():
        pytest.skip("needs a disk that tells letter cases apart")
    detect_cohort(film, tmp_path / "out", jobs=1)
    (tmp_path / "KNEE.PNG").hardlink_to(film)  # As a disk that ignores case shows it.
    assert main(["detect", str(tmp_path / "KNEE.PNG"), "--out", str(tmp_path / "out"), "--jobs", "1"]) == 0
    assert len(rows(tmp_path / "out")) == 1
    detect_cohort(blank(tmp_path / "Knee.png"), tmp_path / "out", jobs=1)
    assert len(rows(tmp_path / "out")) == 2


@pytest.mark.parametrize(
    ("group", "files", "slurm", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, "", 64),
        ("0::/", {"cpu.max": "150000 100000"}, "", 2),
        ("0::/job/step", {"job/cpu.max": "300000 100000", "job/step/cpu.max": "max 100000"}, "", 3),
        ("4:cpu:/docker/abc", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, "", 1),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, "6", 6),
    ],
)
def test_a_cpu_quota_limits_the_cores(tmp_path, monkeypatch, group, files, slurm, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", slurm)
    for name, text in (
        {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": group}
    ).items():
        atomic.write_text(tmp_path / name, text)
    assert usable_cores(tmp_path) == cores
