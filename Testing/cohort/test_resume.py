import errno
import json
import os
import shutil
import signal
import sys
from dataclasses import replace
from itertools import count

import psutil
import pydicom
import pytest
from cohort.support import RIGHT, blank, has_ended, outputs, rows, start, wait_for_done, wait_until
from knees import altered

from KneeLandmarksLib import bundled
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.files import atomic
from KneeLandmarksLib.record.record import Limb
from KneeLandmarksLib.results import places
from KneeLandmarksLib.results.folder import ResultsFolder
from KneeLandmarksLib.results.overlays import Pictures, sealed
from KneeLandmarksLib.results.store import Store

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def test_a_finished_job_is_not_done_again(study, results):
    assert detect_cohort(study / "films", results).reused == 3
    assert outputs(results) == outputs(study / "results")


@pytest.mark.parametrize("how", ["kill", pytest.param("ctrl-c", marks=posix_only)])
def test_an_interrupted_job_is_finished_by_the_same_command(study, out, how):
    # As a script's `command &` starts it.
    ignoring = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)} if how == "ctrl-c" else {}
    run = start("detect", study / "films", "--out", out, "--jobs", 1, start_new_session=True, **ignoring)
    wait_for_done(run, 1)
    workers = run.children()
    if how == "kill":
        run.kill()
    else:
        os.killpg(run.pid, signal.SIGINT)
    _, errors = run.communicate()
    if how == "ctrl-c":
        assert (run.returncode, b"Traceback" in errors) == (130, False)
        assert rows(out)[:2] == rows(study / "results")[:2]
    wait_until(lambda: all(map(has_ended, workers)))
    assert detect_cohort(study / "films", out, jobs=1).reused >= 1
    assert outputs(out) == outputs(study / "results")


@posix_only
def test_a_job_that_ran_out_of_disk_is_finished_by_the_same_command(study, out):
    import resource

    run = start(
        *("detect", study / "films", "--out", out, "--jobs", 1),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
    )
    _, errors = run.communicate()
    assert (run.returncode, b"Traceback" in errors) == (1, False)
    detect_cohort(study / "films", out, jobs=1)
    assert outputs(out) == outputs(study / "results")


def test_a_failure_at_any_write_of_a_new_result_leaves_the_old_or_the_new_and_invents_no_edit(
    study, tmp_path, monkeypatch
):
    steps_left = -1

    def failing(function):
        def wrapped(*arguments):
            nonlocal steps_left
            steps_left -= 1
            if steps_left == 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return function(*arguments)

        return wrapped

    monkeypatch.setattr(atomic, "write_bytes", failing(atomic.write_bytes))
    monkeypatch.setattr(Store, "set", failing(Store.set))
    monkeypatch.setattr(Store, "put_markups_state", failing(Store.put_markups_state))
    shifts = set()
    for step in count(1):
        with ResultsFolder(shutil.copytree(study / "results", tmp_path / str(step))) as folder:
            listing, old = folder.store.listings()[0], folder.store.record(1)
            entries = tuple(Limb(e.id, altered(e.knee, points_px=e.knee.points_px + 1)) for e in old.limbs)
            steps_left = step
            try:
                folder.put_result(listing, replace(old, limbs=entries), (Pictures(sealed(b"new")),) * 2)
                break
            except OSError:
                folder.repair(listing)
            film = folder.store.record(1)
            assert [limb.readings for limb in film.limbs] == [(), ()]
            (shift,) = {
                round((a.knee.points_px - b.knee.points_px).mean()) for a, b in zip(film.limbs, old.limbs, strict=True)
            }
            assert {file.read_bytes() == sealed(b"new") for file in folder.path.glob("overlays/knee.*")} <= {
                bool(shift)
            }
            is_old = folder.markups_file(listing).read_bytes() == (study / "results/markups/knee.mrk.json").read_bytes()
            assert is_old == (shift == 0)
            shifts.add(shift)
    assert shifts == {0, 1}


def test_deleted_files_are_made_again_and_scratch_files_removed(study, results):
    shutil.rmtree(results / "markups")
    (results / rows(results)[2]["overlay"]).unlink()
    (results / "overlays" / ".0123.partial").write_text("half")
    (results / "knees.csv").unlink()
    assert detect_cohort(study / "films", results).reused == 2
    assert outputs(results) == outputs(study / "results")


def test_a_file_changed_under_its_old_size_and_date_is_done_again(sample, tmp_path):
    detect_cohort(sample, tmp_path / "out")
    before, header = sample.stat(), pydicom.dcmread(sample)
    text = str(header.ImagerPixelSpacing[0]).encode()
    sample.write_bytes(
        sample.read_bytes().replace(text + b"\\" + text, b"\\".join([b"0.9".ljust(len(text), b"0")] * 2), 1)
    )
    os.utime(sample, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert detect_cohort(sample, tmp_path / "out").reused == 0
    assert rows(tmp_path / "out")[0]["spacing_x_mm"] == "0.9"


def test_a_detached_pixel_file_counts_in_a_stamp_and_a_fingerprint(tmp_path):
    (tmp_path / "film.mhd").write_text("NDims = 2\nElementDataFile = pixels.raw\n")
    marks = set()
    for content in (b"1", b"22"):
        (tmp_path / "pixels.raw").write_bytes(content)
        marks |= {places.stamp(tmp_path / "film.mhd"), places.fingerprint(tmp_path / "film.mhd")}
    assert len(marks) == 4


@pytest.mark.parametrize("option", [{"spacing_mm": 0.2}, {"side": "left"}, {"magnification": 1.1}, {"mirrored": True}])
def test_another_option_redoes_an_image(study, results, option):
    assert detect_cohort(study / "films" / "b" / "nothing.png", results, **option).reused == 0


def test_another_model_redoes_the_inputs_and_leaves_other_rows_and_reviews(study, results, tmp_path):
    model = shutil.copytree(bundled.MODEL, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    card = json.loads((model / "card.json").read_bytes())
    (model / "card.json").write_text(json.dumps(card | {"name": "mine"}))
    with Review(results, reviewer="AB") as review:
        review.reject(RIGHT)
    assert detect_cohort(study / "films" / "a", results, model=model).reused == 0
    assert [(row["model"][:5] == "mine-", row["review"]) for row in rows(results)] == [
        (False, "rejected"),
        (True, ""),
        (False, ""),
        (False, ""),
    ]


def test_results_known_to_be_stale_leave_the_tables_until_they_are_redone_or_valid_again(study, results):
    def stop(done, total, stage=None, **_):
        if not stage:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        detect_cohort(study / "films" / "a", results, spacing_mm=0.2, progress=stop)
    assert [row["image"] for row in rows(results)] == ["../films/b/KNEE.png", "../films/b/nothing.png"]
    assert "interrupted" in detect_cohort(study / "films" / "b", results).notices[-1]
    assert detect_cohort(study / "films", results, forget=["spacing_mm"]).reused == 3
    assert outputs(results) == outputs(study / "results")


def test_a_folder_moved_with_its_images_or_alone_opens_and_resumes(sample, tmp_path):
    (tmp_path / "here").mkdir()
    detect_cohort(sample.parent.rename(tmp_path / "here" / "films"), tmp_path / "here" / "out")
    there = (tmp_path / "here").rename(tmp_path / "there")
    with Review(there / "out") as review:
        assert review.load(RIGHT).image.samefile(there / "films" / "sample.dcm")
    assert detect_cohort(there / "films", there / "out").reused == 1
    alone = (there / "out").rename(tmp_path / "alone")
    assert detect_cohort(there / "films", alone).reused == 1
    assert [row["image"] for row in rows(alone)] == ["../there/films/sample.dcm"] * 2


def test_a_decoder_that_crashes_or_hangs_costs_one_row(tmp_path, faulty_decoder, capfd):
    for name in ("1_crash", "2_chatter", "3_hang", "4_crumbles_once", "5_plain"):
        blank(tmp_path / "films" / f"{name}.png")
    summary = detect_cohort(tmp_path / "films", tmp_path / "out", jobs=1, timeout_s=4)
    table = rows(tmp_path / "out")
    assert [row["status"] for row in table] == ["error", "no_knee", "error", "no_knee", "no_knee"]
    assert "crashed" in table[0]["message"]
    assert "stopped after 4 s" in table[2]["message"]
    assert summary.exit_status == 1
    assert "Doe" not in "".join(capfd.readouterr())


def test_a_hung_worker_does_not_outlive_a_killed_parent(tmp_path, faulty_decoder):
    timeout_s = 600 if sys.platform == "linux" else 5
    run = start("detect", blank(tmp_path / "hang.png"), "--out", tmp_path / "out", "--timeout", timeout_s)
    mark = tmp_path / ".hang.png.seen"
    wait_until(lambda: mark.exists() and mark.read_text())
    worker = psutil.Process(int(mark.read_text()))
    run.kill()
    run.communicate()
    try:
        wait_until(lambda: has_ended(worker), 20)
    finally:
        if not has_ended(worker):
            worker.kill()
