"""One step puts both visits on one model, and keeps what people did."""

import pytest
from cohort.support import RIGHT, renamed_model, rows
from released import unpack

from KneeLandmarksLib import Model
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.cohort.update import update_results
from KneeLandmarksLib.results import overlays

PEOPLES_WORK = ("image", "side", "rejection", "comment", "edited", "edited_by")


def differing(folder):
    return [row for row in rows(folder, "change.csv") if "model_differs" in ";".join(row.values())]


@pytest.mark.parametrize("name", ["results", "anonymous", "study"])
def test_a_released_folder_is_put_on_another_model_with_its_edits(tmp_path, name):
    stored, folder = unpack(tmp_path, "0.2.0")[name]["tables"], tmp_path / name
    update_results(folder, model=renamed_model(tmp_path / "model"), jobs=1)
    after = rows(folder)
    assert {row["model"] for row in after if row["usable"] == "1"} == {Model.load(tmp_path / "model").identity}
    for row, was in zip(after, stored["knees.csv"], strict=True):
        assert [row[each] for each in (*PEOPLES_WORK, "spacing_x_mm")] == [
            was[each] for each in (*PEOPLES_WORK, "spacing_x_mm")
        ]
    moved = [row for row in stored["landmarks.csv"] if row["edited_by"]]
    assert [(row["x_px"], row["y_px"]) for row in rows(folder, "landmarks.csv") if row["edited_by"]] == [
        (row["x_px"], row["y_px"]) for row in moved
    ]
    assert not differing(folder)
    assert update_results(folder, jobs=1).reused and rows(folder) == after


def test_a_reviewed_knees_overlay_follows_its_values(study, results):
    with Review(results, reviewer="AB") as review:
        review.accept(RIGHT)
    detect_cohort(study / "films" / "a", results, magnification=1.2, jobs=1)
    with Review(results) as review:
        drawn = overlays.draw(review.radiograph(RIGHT), review.load(RIGHT).knee, anonymous=False).overlay
    assert (results / rows(results)[0]["overlay"]).read_bytes() == drawn


def test_an_image_that_is_not_found_is_named(tmp_path, capsys):
    unpack(tmp_path, "0.2.0")
    (tmp_path / "films" / "s1_v00.dcm").unlink()
    model = renamed_model(tmp_path / "model")
    assert main(["update", str(tmp_path / "results"), "--model", str(model), "--jobs", "1"]) == 1
    assert "s1_v00.dcm: Its file was not found" in capsys.readouterr().out
    assert differing(tmp_path / "results")
    assert main(["update", str(tmp_path / "films")]) == 2
