"""Every Python example in the released manual still runs, word for word. Slicer's runs on the test host."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.cohort.run import detect_cohort

RELEASE = "7225709"


def examples(page):
    command = ["git", "-C", Path(__file__).parent, "show", f"{RELEASE}:{page}"]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8") if shutil.which("git") else None
    if shown is None or shown.returncode:
        pytest.skip("the released manual is in the git history, which is not here")
    found = re.findall(r"```python\n(.*?)```", shown.stdout, re.DOTALL)
    assert found
    return found


def run(page, **names):
    for example in examples(page):
        exec(example, names)
    return names


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("film.dcm", "IM_0001"):
        shutil.copyfile(bundled.SAMPLE, name)
    Path("visits.csv").write_text("image,subject,split\nfilm.dcm,S,test\n")
    return tmp_path


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_detection(page, capsys):
    run(page)
    assert "right ok" in capsys.readouterr().out


def test_reading_and_calibration():
    assert "read_radiograph" in run("docs/inputs.md")
    knee = run("docs/measurements.md", knee=detect("film.dcm")[0])["knee"]
    assert knee.measurements["plateau_width_mm"] == pytest.approx(
        knee.measurements["plateau_width_px"] * 25 / 180, 0.01
    )


def test_a_cohort_and_its_review(capsys):
    assert run("docs/cohorts.md")["summary"].counts == {"ok": 2}
    assert "1 corrected" in capsys.readouterr().out


def test_evaluation():
    detect_cohort("visits.csv", "results", jobs=1)
    points = [(knee.side, *point) for knee in detect("film.dcm") for point in knee.landmarks_px.items()]
    lines = [f"film.dcm,{side},{name},{x + 1},{y},test" for side, name, (x, y) in points]
    Path("labels.csv").write_text("\n".join(["image,side,landmark,x_px,y_px,split", *lines]))
    assert run("docs/evaluation.md")["result"].summary["landmarks"]["mean_mm"]["value"] == pytest.approx(0.3, abs=0.1)


def test_tracking(folder):
    pytest.importorskip("av")
    from KneeLandmarksLib.tracking.simulation.demo import write_clip
    from KneeLandmarksLib.tracking.simulation.recording import Recording

    recording = Recording(0, count=4, shape=(256, 384))
    for number, path in enumerate(write_clip(folder, recording), 1):
        path.rename(f"cam{number}.avi")
    Path("labels.csv").rename("first.csv")
    tracks = run("docs/tracking.md", corrected_px=np.full_like(recording.truth_px[0], np.nan))["tracks"]
    assert (len(tracks.points_px), Path("out/confidence.csv").is_file()) == (4, True)
