"""A model's figures are the same before and after people have reviewed its results."""

import shutil

import pytest
from cohort.test_readers import widened

from KneeLandmarksLib import bundled
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.evaluation.compare import evaluate
from KneeLandmarksLib.examinations.grades import with_grade
from KneeLandmarksLib.files.tables import write_table
from KneeLandmarksLib.measurement.edits import move_landmarks


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`before` and `out`, in which one knee was then corrected to the reference's values, and the other rejected."""
    folder = tmp_path_factory.mktemp("reviewed")
    shutil.copyfile(bundled.SAMPLE, folder / "film.dcm")
    detect_cohort(folder / "film.dcm", folder / "out", jobs=1)
    shutil.copytree(folder / "out", folder / "before")
    with Review(folder / "out", reviewer="AB") as review:
        right, left = sorted(item.key for item in review.items())
        knee = review.load(right).knee
        points_px = knee.points_px.copy()
        points_px[list(knee.landmarks_px).index("T4"), 1] += 8
        knees = [
            review.save(right, with_grade(widened(move_landmarks(knee, points_px), 1), 4)).knee,
            review.load(left).knee,
        ]
        review.accept(right)
        review.reject(left, "not_a_knee")
    points = [("film.dcm", each.side, name, *point) for each in knees for name, point in each.landmarks_px.items()]
    write_table(folder / "labels.csv", ["image", "side", "landmark", "x_px", "y_px"], points)
    rows = [("film.dcm", each.side, each.measurements["jsw_x250_mm"], 4) for each in knees]
    write_table(folder / "readings.csv", ["image", "side", "jsw_x250_mm", "kl"], rows)
    return folder


@pytest.mark.parametrize("reference", ["labels.csv", "readings.csv"])
def test_corrections_and_verdicts_are_not_scored_as_the_models(folder, reference):
    before, after = (evaluate(folder / name, folder / reference).summary for name in ("before", "out"))
    assert all(after[part] == before[part] for part in ("landmarks", "widths", "grades"))
    assert "model's own answers" in after["notes"][0]


def test_the_corrected_results_are_compared_on_request(folder, capsys):
    own, corrected = (
        evaluate(folder / "out", folder / "readings.csv", corrected=each).summary for each in (False, True)
    )
    figures = [each["widths"]["jsw_x250_mm"] for each in (own, corrected)]
    assert [(each["knees"], round(each["bias"]["value"], 1)) for each in figures] == [(2, -0.5), (1, 0)]
    assert main(["evaluate", str(folder / "out"), str(folder / "labels.csv"), "--corrected"]) == 0
    assert "not the model's" in capsys.readouterr().out


@pytest.mark.parametrize("reference", ["out", "out/landmarks.csv"])
def test_a_folders_own_corrections_are_a_reference_for_its_model(folder, reference):
    summary = evaluate(folder / "out", folder / reference).summary
    assert summary["landmarks"]["per_landmark"]["T4"]["mean_mm"]["value"] == pytest.approx(8 * 0.3, abs=0.01)
    assert summary["widths"]["jsw_x250_mm"]["bias"]["value"] == pytest.approx(-1, abs=0.05)
