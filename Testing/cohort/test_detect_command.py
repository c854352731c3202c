import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pydicom
import pytest
from cohort.support import ROOT, blank, outputs, rows

from KneeLandmarksLib import InputError, bundled, detect
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.quantity import columns_of
from KneeLandmarksLib.examinations import examination_named
from KneeLandmarksLib.results.folder import ResultsFolder

COLUMNS = columns_of(examination_named("knee").quantities, scales=True)


def test_a_folder_gives_a_row_for_each_knee_and_for_each_image_without_one(study):
    table = rows(study / "results")
    assert [(row["image"], row["knee"], row["side"]) for row in table] == [
        ("../films/a/knee.dcm", "1", "right"),
        ("../films/a/knee.dcm", "2", "left"),
        ("../films/b/KNEE.png", "1", "right"),
        ("../films/b/nothing.png", "", ""),
    ]
    assert table[3]["status"] == "no_knee"
    assert table[2]["jsw_x250_mm"] == table[2]["spacing_x_mm"] == ""
    assert float(table[2]["jsw_x250_share"]) > 0
    named = {row[column] for row in table[:3] for column in ("markups", "overlay")}
    assert len({name.lower() for name in named}) == 5
    joints = {row["overlay"].replace("overlays/", "joints/") for row in table[:3]}
    assert outputs(study / "results").keys() == named | joints | {
        "knees.csv",
        "landmarks.csv",
        "further_landmarks.csv",
        "outlines.csv",
        "readings.csv",
        "baseline.csv",
        "report.html",
        ".written.json",
        ".options.json",
    }


def test_the_tables_hold_what_the_python_api_gives(study):
    knee = detect(bundled.SAMPLE)[1]
    row = rows(study / "results")[1]
    assert {name: float(row[name]) for name in COLUMNS if row[name]} == pytest.approx(knee.measurements, abs=0.01)
    points = rows(study / "results", "landmarks.csv")[16:32]
    assert [point["landmark"] for point in points] == list(knee.scheme.landmarks)
    assert [[float(point["x_px"]), float(point["y_px"])] for point in points] == pytest.approx(knee.points_px, abs=0.01)
    assert [[float(point["x_mm"]), float(point["y_mm"])] for point in points] == pytest.approx(knee.points_mm, abs=0.01)


def test_a_manifest_keeps_its_columns_and_a_bad_file_costs_one_row(sample, tmp_path, capsys):
    (sample.parent / "=later.dcm").write_bytes(sample.read_bytes())
    (sample.parent / "cut.dcm").write_bytes(sample.read_bytes()[:2000])
    manifest = sample.parent / "visits.csv"
    manifest.write_text(
        "image,subject,visit,Status,manifest_status,spacing_mm\n"
        "sample.dcm,A,1,case,x,\n=later.dcm,A,2,=1+1,y,0.28\ncut.dcm,B,1,control,z,\ngone.dcm,C,1,,,\n"
    )
    arguments = ["detect", str(manifest), "--out", str(sample.parent), "--spacing", "0.31", "--jobs", "1"]
    assert main([*arguments, "--progress", "json"]) == 1
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [event.get("done") for event in events] == [0, 1, 2, 3, 4, 4, None]
    assert (events[-2]["errors"], events[-1]["counts"]["error"]) == (2, 2)
    table = {row["image"]: row for row in rows(sample.parent)}
    assert [table[name]["status"] for name in ("cut.dcm", "gone.dcm")] == ["error", "error"]
    assert "does not exist" in table["gone.dcm"]["message"]
    later = table["'=later.dcm"]
    assert (later["manifest_Status"], later["manifest_manifest_status"], later["subject"]) == ("'=1+1", "y", "A")
    assert (later["spacing_x_mm"], table["sample.dcm"]["spacing_x_mm"]) == ("0.28", "0.31")
    assert len(rows(sample.parent, "change.csv")) == 2

    manifest.write_text("image,group,spacing_mm\nsample.dcm,new,\n")
    assert main(arguments) == 0
    assert "1 already done" in capsys.readouterr().out
    assert [(row["group"], row["subject"]) for row in rows(sample.parent)][-3:] == [("", "B"), ("new", ""), ("new", "")]
    assert "gone.dcm" not in [row["image"] for row in rows(sample.parent)]


def test_magnification_is_reported_and_applied_only_on_request_and_only_once(sample, tmp_path):
    header = pydicom.dcmread(sample)
    size = float(header.ImagerPixelSpacing[0])
    header.EstimatedRadiographicMagnificationFactor = 1.2
    header.save_as(sample)
    header.PixelSpacing, header.PixelSpacingCalibrationType = [0.28, 0.28], "GEOMETRY"
    header.save_as(sample.with_name("calibrated.dcm"))
    detect_cohort(sample.parent, tmp_path / "out", magnification=1.1, jobs=1)
    calibrated, _, plain, _ = rows(tmp_path / "out")
    assert (calibrated["spacing_x_mm"], calibrated["magnification"]) == ("0.28", "1.2")
    assert float(plain["spacing_x_mm"]) == pytest.approx(size / 1.1)
    assert "magnification 1.1" in plain["spacing_source"]


def test_anonymous_results_name_a_path_in_the_key_alone(sample, tmp_path, capsys):
    secret = sample.parent.rename(tmp_path / "Doe_Jane")
    (secret / "sample.dcm").rename(secret / "Doe_knee.dcm")
    (secret / "Doe_broken.dcm").write_bytes(b"broken")
    out = tmp_path / "out"
    assert main(["detect", str(secret), "--out", str(out), "--anonymous", "--jobs", "1"]) == 1
    blank(secret / "Doe_later.png")
    assert main(["detect", str(secret), "--out", str(out), "--jobs", "1"]) == 1
    assert "Doe_" not in "".join(capsys.readouterr())
    files = [path for path in out.rglob("*") if path.is_file()]
    assert [path.name for path in files if b"Doe_" in path.read_bytes() or "Doe_" in path.name] == []
    assert [row["image"] for row in rows(out)] == ["image_00001", "image_00002", "image_00002", "image_00003"]
    assert rows(tmp_path, "out.key.csv")[1]["path"] == "../Doe_Jane/Doe_knee.dcm"
    with Review(out) as review:
        assert review.radiograph(review.items()[0].key).pixels.ndim == 2
    (tmp_path / "out.key.csv").unlink()
    with pytest.raises(InputError, match=r"key\.csv"):
        detect_cohort(secret, out)


def test_a_folder_with_paths_cannot_turn_anonymous(study, results):
    with pytest.raises(InputError, match="new folder"):
        detect_cohort(study / "films", results, anonymous=True)


@pytest.mark.parametrize(
    "extra", [["--spacing", "0"], ["--spacing", "nan"], ["--jobs", "0"], ["--magnification", "108"], ["--model", "."]]
)
def test_a_wrong_call_exits_with_2_and_writes_nothing(study, out, extra, capsys):
    assert main(["detect", str(study / "films"), "--out", str(out), *extra]) == 2
    assert capsys.readouterr().err
    assert not out.exists()


def test_inputs_without_an_image_are_a_wrong_call(tmp_path):
    assert main(["detect", str(tmp_path), "--out", str(tmp_path / "out")]) == 2


def test_a_model_with_damaged_networks_stops_the_run_and_is_not_blamed_on_the_films(study, out, tmp_path):
    for name in ("finder.onnx", "placer.onnx"):
        (tmp_path / name).write_bytes(b"damaged")
    (tmp_path / "card.json").write_bytes((bundled.MODEL / "card.json").read_bytes())
    with pytest.raises(InputError, match="damaged"):
        detect_cohort(study / "films", out, model=tmp_path, jobs=1)


def test_somebody_elses_labels_are_never_overwritten(study, tmp_path):
    (tmp_path / "landmarks.csv").write_text("a week of work")
    with pytest.raises(InputError, match=r"landmarks\.csv"):
        detect_cohort(study / "films", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["landmarks.csv"]


def test_a_second_run_on_a_folder_is_refused(study, results):
    with ResultsFolder(results) as first, first.only_run(), pytest.raises(InputError, match="Another run"):
        detect_cohort(study / "films", results)
    assert outputs(results) == outputs(study / "results")


def test_a_later_format_and_a_damaged_database_are_refused(results):
    with closing(sqlite3.connect(results / "results.sqlite")) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(InputError, match="newer"):
        Review(results)
    (results / "results.sqlite").write_bytes(b"no database" * 500)
    with pytest.raises(InputError, match="damaged"):
        Review(results)


def test_a_launcher_with_its_own_copy_of_the_library_needs_no_main_guard_and_stays_light(study, out, tmp_path):
    library = shutil.copytree(ROOT / "KneeLandmarksLib", tmp_path / "extension" / "KneeLandmarksLib")
    # A worker that imported an installed copy would now differ from its parent, and be refused.
    with (library / "__init__.py").open("a") as file:
        file.write('__version__ += "+copy"\n')
    script = tmp_path / "script.py"
    script.write_text(
        f"import sys; sys.path.insert(0, {str(library.parent)!r})\n"
        "from KneeLandmarksLib.cli import detect\n"
        "print('numpy' in sys.modules)\n"
        "detect.detect_cohort(sys.argv[1], sys.argv[2], jobs=2)\n"
        "print('onnxruntime' in sys.modules or 'scipy' in sys.modules)\n"
    )
    printed = subprocess.check_output([sys.executable, script, study / "films", out], text=True)
    assert printed.split() == ["False", "False"]
    assert rows(out) == rows(study / "results")
