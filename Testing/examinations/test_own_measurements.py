import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
from cohort.support import RIGHT, drag, rows
from examinations.analytic_legs import plain_leg
from hypothesis import given, settings
from hypothesis import strategies as st
from knees import altered
from PIL import Image

from KneeLandmarksLib import InputError, bundled, cli, detect
from KneeLandmarksLib.cohort.remeasure import measure_saved
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.cohort.study_run import run_study
from KneeLandmarksLib.core.geometry import Pose
from KneeLandmarksLib.core.knee import Knee
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.core.scheme import Grading, Scheme
from KneeLandmarksLib.examinations import quantities_of
from KneeLandmarksLib.examinations.own import measurements_for, with_measurements
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.schemes import parse_measurement, read_measurements, write_measurements
from KneeLandmarksLib.inference.card import read_card
from KneeLandmarksLib.measurement.edits import move_landmarks

HEADER = "name,kind,point_1,point_2,point_3,point_4\n"
TABLE = f"{HEADER}Spine gap,distance,T3,T5\nNotch angle,angle,F11,F12,F13\nOverhang,ratio,T0,T8,F9,F15\n"
KNEE = Scheme(KNEE_LANDMARKS)


def table(folder, text=TABLE, name="own.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def model_copy(folder, **scheme):
    """The bundled model in a folder, with other words in its card's scheme."""
    shutil.copytree(bundled.MODEL, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    card = json.loads((folder / "card.json").read_bytes())
    (folder / "card.json").write_text(json.dumps(card | {"scheme": card["scheme"] | scheme}))
    return folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    shutil.copyfile(bundled.SAMPLE, root / "a.dcm")
    shutil.copyfile(bundled.SAMPLE, root / "b.dcm")
    (root / "visits.csv").write_text("image,subject,visit\na.dcm,S,0\nb.dcm,S,12m\n")
    command = ["detect", root / "visits.csv", "--out", root / "results", "--measurements", table(root), "--jobs", 1]
    assert cli.main([*map(str, command), "--progress", "none"]) == 0
    return root / "results"


@pytest.fixture
def results(finished, tmp_path):
    return shutil.copytree(finished, finished.with_name(tmp_path.name))


@given(st.floats(-math.pi, math.pi), st.floats(0.1, 2), st.floats(0.1, 2), st.booleans())
@settings(max_examples=40, derandomize=True, deadline=None)
def test_values_hold_for_any_turn_side_and_pixel_shape(turn, x_mm, y_mm, left):
    shape_mm = np.array([0, 30, 30 + 40j, 10j]) * np.exp(1j * turn)
    points_px = np.column_stack([shape_mm.real * (-1 if left else 1) / x_mm, shape_mm.imag / y_mm])
    knee = Knee.of(Scheme(tuple("ABCD")), "left" if left else "right", points_px, spacing=Spacing(x_mm, y_mm))
    knee = altered(knee, pose=Pose(0, 0, 30, turn, left))
    wanted = {
        ("distance", "AC"): 50,
        ("distance", "CAB"): 40,
        ("angle", "ABC"): 90,
        ("angle", "DCAB"): 45,
        ("signed_angle", "BAD"): 90,
        ("signed_angle", "DCAB"): -45,
        ("ratio", "ABBC"): 0.75,
    }
    own = [parse_measurement(f"m{n}", kind, tuple(points)) for n, (kind, points) in enumerate(wanted)]
    values = with_measurements(knee, own).measurements
    assert [values[each.quantity.column().name] for each in own] == pytest.approx(list(wanted.values()))


def signed_angle_from_a_table(folder, points_px, side, names):
    lines = "".join(f"a.png,{side},{name},{x},{y}\n" for name, (x, y) in points_px.items())
    labels = table(folder, f"image,side,landmark,x_px,y_px\n{lines}", "labels.csv")
    measure_saved(labels, folder / "out", measurements=[parse_measurement("tilt", "signed_angle", names)])
    return rows(folder / "out")[0]["tilt_deg"]


@pytest.mark.parametrize("side", ["right", "left", ""])
@pytest.mark.parametrize("flip", [(1, 1), (-1, 1), (1, -1)])
def test_a_knees_own_points_give_the_sign_whatever_its_table_calls_it(tmp_path, side, flip):
    points_px = dict(zip(KNEE_LANDMARKS, plain_leg(mldfa=88, mpta=87).points_px * flip + 900, strict=True))
    del points_px["T1"]
    assert float(signed_angle_from_a_table(tmp_path, points_px, side, ["T0", "T8", "F9", "F15"])) == pytest.approx(-1)


@pytest.mark.parametrize(
    ("names", "side", "expected"), [("ABC", "left", ""), ("ABC", "", "90.0"), (("T0", "T1", "T2"), "", "")]
)
def test_other_points_get_no_sign_that_a_mirrored_film_would_turn(tmp_path, names, side, expected):
    points_px = dict(zip(names, [(20, 10), (10, 10), (10, 20)], strict=True))
    assert signed_angle_from_a_table(tmp_path, points_px, side, list(names)) == expected


def test_a_missing_point_or_pixel_size_or_a_line_without_length_gives_no_value():
    knee = Knee.of(Scheme(tuple("ABCD")), None, np.array([(0, 0), (3, 4), (3, 4), (np.nan, np.nan)]))
    asked = [("distance", "AB"), ("distance", "AD"), ("distance", "ABC"), ("angle", "ABC"), ("ratio", "ABBC")]
    own = [parse_measurement(f"m{n}", kind, tuple(points)) for n, (kind, points) in enumerate(asked)]
    assert with_measurements(knee, own).measurements == {"m0_px": 5}


def test_a_table_is_read_as_people_type_it_and_as_it_was_written(tmp_path):
    typed = "My measures\n\nKind;Name;Point 1;point2;POINT_3;Point 4\nLength; Spine gap (mm) ;t3;T-5\n;;\n"
    typed += "ANGLE;Notch angle;F11;F12;;F13\nratio;Overhang;T0;T8;F9;F15\n"
    own = measurements_for(table(tmp_path), KNEE)
    assert measurements_for(table(tmp_path, typed), KNEE) == own
    own += (parse_measurement("=Insall, ratio", "ratio", ["T0", "T8", "F9", "F15"]),)
    write_measurements(tmp_path / "saved.csv", own)
    assert read_measurements(tmp_path / "saved.csv") == own and own[-1].quantity.column().name == "insall_ratio"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}a,area,T0,T1", "line 2: The kind of 'a' is 'area'"),
        (f"{HEADER}a,ratio,T0,T1", "line 2: The ratio 'a' needs 4 points"),
        (f"{HEADER}a,angle,T0,T1,T0", "one point twice"),
        (f"{HEADER},distance,T0,T1", "needs a name"),
        (f"{HEADER}a,distance,T0,patella", "needs the point 'patella'"),
        (f"{HEADER}a b,distance,T0,T1\nA-B,distance,T0,T2", "Two measurements are named 'a_b'"),
        (f"{HEADER}Plateau width,distance,T0,T1", "another column"),
        (f"{HEADER}spacing x,distance,T0,T1", "another column"),
        (HEADER + "".join(f"m{n},distance,T0,T1\n" for n in range(101)), "the limit is 100"),
        ("name,kind,points\na,distance,T0 T1", "must name: point_1"),
    ],
    ids=range(10),
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        measurements_for(table(tmp_path, text), KNEE)


def test_they_reach_the_tables_change_the_report_and_the_overlay(finished):
    row, points = rows(finished)[0], {each["landmark"]: each for each in rows(finished, "landmarks.csv")[:16]}
    gap_mm = math.dist(*([float(points[name][axis]) for axis in ("x_mm", "y_mm")] for name in ("T3", "T5")))
    assert float(row["spine_gap_mm"]) == pytest.approx(gap_mm, abs=2e-3) and row["jsw_x250_mm"]
    assert 90 < float(row["notch_angle_deg"]) < 180 and 0.8 < float(row["overhang_ratio"]) < 1.3
    change = rows(finished, "change.csv")[0]
    assert {change[name] for name in ("spine_gap_change_mm", "notch_angle_change_deg", "overhang_change_ratio")} == {
        "0.0"
    }
    page = (finished / "report.html").read_text(encoding="utf-8")
    assert "Histogram: Overhang" in page and "Spine gap was the distance from T3 to T5." in page
    red, green, blue = np.moveaxis(np.asarray(Image.open(finished / row["overlay"]), int), 2, 0)
    assert ((red > 200) & (green < 90) & (blue < 90)).sum() > 500


def test_they_follow_a_point_that_is_moved_in_a_review_or_in_the_markups(results, tmp_path):
    with Review(results, reviewer="AB") as review:
        knee = review.load(RIGHT).knee
        points_px = knee.points_px.copy()
        points_px[5] = points_px[3] + (20 / knee.spacing.x_mm, 0)
        review.save(RIGHT, move_landmarks(knee, points_px))
    row = rows(results)[0]
    assert (float(row["spine_gap_mm"]), row["auto_spine_gap_mm"]) == (20, rows(results)[2]["spine_gap_mm"])
    drag(results / "markups" / "a.mrk.json", point=3, by_mm=(-3, 0))
    measure_saved(shutil.copy(results / "markups" / "a.mrk.json", tmp_path), tmp_path / "out")
    assert float(rows(tmp_path / "out")[0]["spine_gap_mm"]) == pytest.approx(23, abs=0.01)


def test_a_folder_keeps_its_measurements_and_takes_others_without_losing_a_review(results, tmp_path):
    with Review(results, reviewer="AB") as review:
        review.accept(RIGHT)
    overlay = (results / rows(results)[0]["overlay"]).read_bytes()
    measure_saved(results, results, measurements=table(tmp_path, f"{HEADER}Plateau,distance,T0,T8"))
    assert detect_cohort(results.parent / "visits.csv", results, jobs=1).reused == 2
    row = rows(results)[0]
    assert (row["plateau_mm"], row["auto_plateau_mm"], row["review"]) == (*[row["plateau_width_mm"]] * 2, "accepted")
    assert "spine_gap_mm" not in row and (results / row["overlay"]).read_bytes() != overlay
    measure_saved(results / "landmarks.csv", tmp_path / "out", measurements=table(tmp_path))
    assert rows(tmp_path / "out")[0]["spine_gap_mm"]


def test_a_table_in_a_models_folder_adds_measurements_and_leaves_its_identity(tmp_path, finished):
    model = model_copy(tmp_path / "model")
    table(model, name="measurements.csv")
    assert read_card(model).identity == read_card().identity
    found = detect(bundled.SAMPLE, model=model)[0].measurements
    assert found["spine_gap_mm"] == pytest.approx(float(rows(finished)[0]["spine_gap_mm"]), abs=1e-3)


def test_a_card_keeps_a_users_own_grades(tmp_path):
    card, spurs = read_card(), Grading("spurs", (0, 1, 2), "Spurs")
    (tmp_path / "card.json").write_text(replace(card, scheme=replace(card.scheme, grades=(spurs,))).to_json())
    graded = read_card(tmp_path)
    assert graded.identity != card.identity
    assert quantities_of(Knee.of(graded.scheme, None, np.zeros((16, 2))))[-1] == spurs.quantity


def test_a_study_of_other_points_without_sides_has_their_change_and_no_empty_columns(tmp_path):
    model = model_copy(tmp_path / "model", landmarks=[f"P{n}" for n in range(16)], sided=False)
    table(model, f"{HEADER}Tilt,angle,P0,P8,P9,P15\n", "measurements.csv")

    pixels = read_radiograph(bundled.SAMPLE).pixels.astype(np.uint16)
    (export := tmp_path / "export").mkdir()
    for visit in (0, 12):
        Image.fromarray(pixels[visit:, : pixels.shape[1] // 2]).save(export / f"{visit}.png")
    (export / "films.csv").write_text("image,subject,visit\n0.png,S,0\n12.png,S,12\n")
    run_study(export / "films.csv", tmp_path / "study", visits_months=[0, 12], model=model, jobs=1)
    first, second = rows(tmp_path / "study", "study.csv")
    assert (second["side"], second["change_status"]) == ("", "ok")
    assert float(second["tilt_change_deg"]) == pytest.approx(
        float(second["tilt_deg"]) - float(first["tilt_deg"]), abs=0.011
    )
    assert rows(tmp_path / "study", "statistics.csv")[0]["measure"] == "tilt"
    for name in ("knees.csv", "study.csv", "change.csv", "readings.csv", "repeats.csv"):
        header = (tmp_path / "study" / name).read_text(encoding="utf-8").splitlines()[0].split(",")
        measured = {each for each in header if each.endswith(("_mm", "_deg", "_share", "_grade", "_reasons"))}
        assert measured <= {"spacing_x_mm", "spacing_y_mm", "tilt_deg", "tilt_change_deg"}
