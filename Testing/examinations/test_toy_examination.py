import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cohort.support import RIGHT, drag, rows
from examinations.toy import APEX_PX, TOY
from knees import altered
from PIL import Image

import KneeLandmarksLib
from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.cohort.remeasure import measure_saved
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.examinations import examination_for
from KneeLandmarksLib.measurement.edits import move_landmarks
from KneeLandmarksLib.measurement.measure import remeasure


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("toy")
    for name in ("a", "b"):
        shutil.copyfile(bundled.SAMPLE, root / f"{name}.dcm")
    (root / "visits.csv").write_text("image,subject,visit\na.dcm,S,0\nb.dcm,S,12m\n")
    detect_cohort(root / "visits.csv", root / "results", examination=TOY, jobs=1)
    return root / "results"


@pytest.fixture
def results(finished, tmp_path):
    return shutil.copytree(finished, finished.with_name(tmp_path.name))


def test_it_reaches_the_tables_the_report_the_overlay_and_the_markups(finished):
    right, left = rows(finished)[:2]
    assert [(row["toy_grade"], row["toy_status"], row["status"]) for row in (right, left)] == [
        ("2", "ok", "ok"),
        ("3", "review", "ok"),
    ]
    assert (float(right["patellar_height_px"]), bool(right["jsw_x250_mm"])) == (APEX_PX, True)
    assert [row["landmark"] for row in rows(finished, "landmarks.csv")[15:17]] == ["F15", "T0"]
    assert [row["landmark"] for row in rows(finished, "further_landmarks.csv")] == ["apex"] * 4
    change = rows(finished, "change.csv")[0]
    assert (change["toy_change_grade"], change["patellar_height_change_mm"]) == ("0", "0.0")
    page = (finished / "report.html").read_text(encoding="utf-8")
    assert all(words in page for words in ("Toy grade", "Patellar height (mm)", "patellar edge", "patellar axis"))
    red, green, blue = np.moveaxis(np.asarray(Image.open(finished / right["overlay"]), int), 2, 0)
    assert (red - np.maximum(green, blue) > 150).any()
    names = [node["name"] for node in json.loads((finished / right["markups"]).read_bytes())["markups"]]
    assert [name.split(maxsplit=4)[-1] for name in names[8:10]] == ["patella", "patellar edge"]


def test_its_grade_outlives_a_drag_and_a_reader_can_set_it(results):
    with Review(results, reviewer="AB") as review:
        knee = review.load(RIGHT).knee
        points_px = knee.points_px.copy()
        points_px[12, 1] += 4
        knee = review.save(RIGHT, move_landmarks(knee, points_px)).knee
        assert (knee.measurements["toy_grade"], knee.measurements["patellar_height_px"]) == (
            2,
            pytest.approx(APEX_PX + 4),
        )
        review.set_grade(RIGHT, 4)
    row = rows(results)[0]
    assert (row["toy_grade"], row["auto_toy_grade"], row["edited"].split(";")[-1]) == ("4", "2", "toy_grade")


def test_its_second_part_comes_back_from_the_markups(results, tmp_path):
    drag(results / "markups" / "a.mrk.json", node=8, by_mm=(0, -3))
    for out in (tmp_path / "measured", results):
        measure_saved(results, out)
        row, untouched = rows(out)[0], rows(out)[2]
        assert (row["edited"], row["toy_grade"]) == ("apex", "2")
        assert float(row["patellar_height_mm"]) == pytest.approx(float(untouched["patellar_height_mm"]) + 3, abs=0.01)


def test_a_further_point_in_any_place_costs_no_measurement():
    knee = detect(bundled.SAMPLE)[0]
    scheme = replace(knee.scheme, landmarks=("hip", *knee.scheme.landmarks))
    longer = altered(knee, scheme=scheme, points_px=np.vstack([(0, -900), knee.points_px]), uncertainty_px=None)
    assert examination_for(scheme).name == "knee"
    assert remeasure(longer).measurements == knee.measurements


def test_only_the_knees_own_code_names_a_landmark_or_a_width():
    root = Path(KneeLandmarksLib.__file__).parents[1]
    allowed = re.compile(
        r"KneeLandmarksLib/(measurement/|examinations/(knee|leg)/|core/knee_scheme|bundled/)|.*migration"
    )
    named = re.compile(r"""jsw_|["'](T[0-8]|F(9|1[0-5])|(femur|tibia)_\d+)["']""")
    files = [path for path in root.glob("KneeLandmarks*/**/*") if path.suffix in (".py", ".html", ".js")]
    assert len(files) > 100
    others = [path for path in files if not allowed.match(path.relative_to(root).as_posix())]
    assert [path.name for path in others if named.search(path.read_text(encoding="utf-8"))] == []
