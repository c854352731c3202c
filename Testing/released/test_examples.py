"""A program that follows a released manual still runs. The examples for Slicer's console run on its test host."""

import inspect
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import KneeLandmarksLib as kl
from KneeLandmarksLib import cli
from KneeLandmarksLib.bundled import SAMPLE
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.cohort.study_run import run_study
from released import COMMITS, examples, released_file, rows, run_examples, unpack

both_releases = pytest.mark.parametrize("version", COMMITS)

# What the manual of 0.2.0 names outside its examples, with the arguments that it shows.
FUNCTIONS = {
    "detect": "image spacing_mm side mirrored model measurements",
    "Model.load": "",
    "cohort.run.detect_cohort": "magnification measurements",
    "cohort.study_run.run_study": "visits_months group_by",
    "cohort.remeasure.measure_saved": "measurements",
    "cohort.review.Review.reject": "compartment finding comment",
    "cohort.review.Review.accept": "compartment finding comment",
    "cohort.review.Review.set_flag": "model",
    "cohort.review.Review.add": "",
    "evaluation.compare.evaluate": "split",
    "files.label_checks.check_labels": "",
    "training.run.train": "labels out unlabelled start continued minutes",
    "tracking.track": "",
    "tracking.ArrayFrames": "",
    "tracking.Labels": "",
    "tracking.open_frames": "spacing_mm side magnification mirrored",
    "tracking.Tracker.track": "progress relearn",
    **{f"evaluation.statistics.{name}": "" for name in ("mean_error", "median_error", "percent_within", "is_outlier")},
    **{f"evaluation.statistics.{name}": "" for name in ("agreement", "icc", "bootstrap_intervals", "corner_score")},
    **{f"study.grade_statistics.{name}": "" for name in ("weighted_kappa", "confusion", "calibration_error")},
}
# The pages whose tables list the options of these commands.
PAGES_OF_COMMANDS = {
    "cohorts": ("detect",),
    "study": ("study",),
    "evaluation": ("evaluate",),
    "training": ("train", "train-margins"),
    "grades": ("train",),
    "tracking": ("track",),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("film.dcm", "IM_0001"):
        shutil.copyfile(SAMPLE, name)
    Path("visits.csv").write_text("image,subject,split\nfilm.dcm,S,test\n")
    return tmp_path


@pytest.fixture(scope="module")
def knees():
    return kl.detect(SAMPLE)


@both_releases
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_detection(version, page, capsys):
    run_examples(version, page)
    assert "right ok" in capsys.readouterr().out


@both_releases
def test_reading_and_calibration(version, knees):
    metadata = run_examples(version, "docs/inputs.md")["read_metadata"]("IM_0001")
    assert all(hasattr(metadata, name) for name in ("shape", "frames", "side", "magnification", "pixel_to_lps"))
    values = run_examples(version, "docs/measurements.md", knee=knees[0])["knee"].measurements
    assert values["plateau_width_mm"] == pytest.approx(values["plateau_width_px"] * 25 / 180, 0.01)


@both_releases
def test_a_cohort_and_its_review(version, capsys):
    names = run_examples(version, "docs/cohorts.md")
    assert (names["summary"].counts, len(names["summary"].errors)) == ({"ok": 2}, 0)
    assert "1 corrected" in capsys.readouterr().out
    with Review("results") as review:
        assert len(review.load(names["item"].key).limb.readings) == 2
    assert list(names["item"].doubted) == []


@both_releases
def test_evaluation(version, knees):
    detect_cohort("visits.csv", "results", jobs=1)
    points = [(knee.side, *point) for knee in knees for point in knee.landmarks_px.items()]
    lines = [f"film.dcm,{side},{name},{x + 1},{y},test" for side, name, (x, y) in points]
    Path("labels.csv").write_text("\n".join(["image,side,landmark,x_px,y_px,split", *lines]))
    summary = run_examples(version, "docs/evaluation.md")["result"].summary
    assert summary["landmarks"]["mean_mm"]["value"] == pytest.approx(0.3, abs=0.01)


def test_tracking(folder):
    pytest.importorskip("av")
    from KneeLandmarksLib.tracking.simulation.demo import write_clip
    from KneeLandmarksLib.tracking.simulation.recording import Recording

    assert examples("0.1.0", "docs/tracking.md") == examples("0.2.0", "docs/tracking.md")
    recording = Recording(0, count=4, shape=(256, 384))
    for number, path in enumerate(write_clip(folder, recording), 1):
        path.rename(f"cam{number}.avi")
    Path("labels.csv").rename("first.csv")
    corrected_px = np.full_like(recording.truth_px[0], np.nan)
    tracks = run_examples("0.2.0", "docs/tracking.md", corrected_px=corrected_px)["tracks"]
    assert (len(tracks.points_px), Path("out/confidence.csv").is_file()) == (4, True)


def test_a_study_and_its_readers(folder, capsys):
    (folder / "stored").mkdir()
    unpack(folder / "stored", "0.2.0")
    for name in ("export", "patients.csv"):
        shutil.move(folder / "stored" / name, name)
    run_examples("0.2.0", "docs/study.md")
    assert {row["arm"] for row in rows(folder / "trial" / "study.csv")} == {"drug", "placebo"}

    for name in ("study", "study.key.csv"):
        shutil.move(folder / "stored" / name, name)
    run_examples("0.2.0", "docs/reading.md")
    assert "jsw_x250" in capsys.readouterr().out
    assert not any("readers_disagree" in row["reasons"] for row in rows(folder / "study" / "knees.csv"))
    run_examples("0.2.0", "docs/study-tutorial.md")
    assert [row["rejection"] for row in rows(folder / "study" / "knees.csv")].count("bad_film") == 1


def test_own_measurements(knees, capsys):
    points_mm = dict(zip(knees[0].scheme.landmarks, knees[0].points_mm, strict=True))
    gap_mm = np.linalg.norm(points_mm["T3"] - points_mm["T5"])
    run_examples("0.2.0", "docs/own-measurements.md")
    assert float(capsys.readouterr().out) == pytest.approx(gap_mm)

    Path("own.csv").write_text(examples("0.2.0", "docs/own-measurements.md", "csv")[0])
    assert cli.main(shlex.split("detect film.dcm --out results --measurements own.csv --jobs 1")) == 0
    row = rows(Path("results/knees.csv"))[0]
    assert all(row[name] for name in ("spine_gap_mm", "spine_gap_px", "notch_angle_deg", "overhang_ratio"))
    run_study("film.dcm", "study", measurements="own.csv", jobs=1)
    assert rows(Path("study/knees.csv"))[0]["spine_gap_mm"] == row["spine_gap_mm"]


def test_writing_labels():
    """The page's other example loads a MONAI bundle, which the tests of training do."""
    Image.new("L", (800, 800)).save("pelvis.png")
    exec(examples("0.2.0", "docs/training.md")[0], {})
    assert [(row["landmark"], float(row["x_px"])) for row in rows(Path("labels/labels.csv"))] == [
        ("head", 223),
        ("trochanter", 149),
    ]


def test_a_knees_members(knees):
    table = released_file("0.2.0", "docs/python.md").decode().partition("| Member |")[2].partition("## ")[0]
    members = [name for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE) for name in re.findall(r"\w+", cell)]
    assert len(members) == 16 and [name for name in members if not hasattr(knees[0], name)] == []
    knee = knees[0]
    assert (knee.status, knee.reasons, knee.message, knee.findings["kl"]) == ("ok", (), "", ())
    assert knee.points_px.shape == knee.points_mm.shape == knee.parts["knee"].points_px.shape == (16, 2)
    assert knee.uncertainty_px.shape == (16,) and knee.spacing.x_mm == knee.spacing.y_mm
    assert {each.shape[1] for each in (knee.margins.femur_px, knee.margins.tibia_px, knee.curves["rim"])} == {2}
    with pytest.raises(kl.InputError):
        kl.detect("absent.dcm")


def test_the_functions_that_edit_and_measure_a_knee(knees):
    from KneeLandmarksLib.files.images import read_radiograph
    from KneeLandmarksLib.measurement import edits, measure

    knee = knees[0]
    width_mm = knee.measurements["jsw_x250_mm"]
    again = measure.measure_knee(knee, read_radiograph(SAMPLE))
    assert again.measurements["jsw_x250_mm"] == pytest.approx(width_mm, abs=0.01)
    points_px = knee.points_px.copy()
    points_px[7, 1] += 3
    assert edits.move_landmarks(knee, points_px).measurements["jsw_x250_mm"] > width_mm + 0.3
    assert len(measure.measuring_lines_px(knee)) > 10 and len(measure.margin_curves_px(knee.margins)) == 2


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_documented_function_is_where_it_was_and_takes_its_arguments(name):
    if name.startswith("training"):
        pytest.importorskip("torch")
    function = pkgutil.resolve_name(f"KneeLandmarksLib.{name}")
    assert set(FUNCTIONS[name].split()) <= set(inspect.signature(function).parameters)


@pytest.mark.parametrize("page", PAGES_OF_COMMANDS)
def test_a_command_has_its_documented_options(page, capsys):
    for command in PAGES_OF_COMMANDS[page]:
        assert cli.main([command, "--help"]) == 0
    cells = re.findall(r"^\| (`--.*?) \|", released_file("0.2.0", f"docs/{page}.md").decode(), re.MULTILINE)
    documented = set(re.findall(r"--[a-z-]+", " ".join(cells)))
    assert documented and documented <= set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
