"""What users stored with version 0.1.0 opens whole."""

import json
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from KneeLandmarksLib import Model, detect
from KneeLandmarksLib.cohort.remeasure import measure_saved
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.files.markups import read_markups
from KneeLandmarksLib.labelling.folder import LabelFolder
from released import rows, unpack

# This image's markups hold an edit that was not taken in yet. Its margin now follows the moved landmark.
EDITED_OUTSIDE = "s2_v00"


@pytest.fixture
def expected(tmp_path):
    return unpack(tmp_path)


def assert_same_knee(knee, old, *, measurements=True):
    assert (knee.side, list(knee.reasons), knee.doubt) == (
        old["side"],
        old["reasons"],
        pytest.approx(old["doubt"], abs=1e-7),
    )
    assert (knee.spacing.x_mm, knee.spacing.source) == (old["spacing"]["x_mm"], old["spacing"]["source"])
    assert knee.spacing.calibrated == bool(re.search(r"\bcalibrated", knee.spacing.source))
    np.testing.assert_allclose(knee.points_px, old["points_px"], atol=1e-7)
    np.testing.assert_allclose(knee.outline_px, old["outline_px"], atol=1e-7)
    if measurements:
        assert knee.measurements == pytest.approx(old["measurements"], abs=1e-7)
        np.testing.assert_allclose(knee.margins.tibia_px, old["margins"]["tibia_px"], atol=1e-7)


@pytest.mark.parametrize("name", ["results", "anonymous"])
def test_a_results_folder_keeps_every_knee_edit_verdict_and_cell(expected, tmp_path, name):
    with Review(tmp_path / name) as review:
        assert len(review.items()) == len(expected[name]["knees"])
        for old in expected[name]["knees"]:
            limb, as_it_was = review.load(tuple(old["key"])).limb, old["name"] != EDITED_OUTSIDE
            assert_same_knee(limb.knee, old["knee"], measurements=as_it_was)
            assert (limb.decisions.verdict, limb.decisions.reviewer) == (old["verdict"], old["reviewer"])
            assert old["edits"].items() <= limb.decisions.edits.items()
            assert old["edits"] == limb.decisions.edits or not as_it_was
            if old["automatic"]:
                assert_same_knee(limb.automatic, old["automatic"])
        assert review.radiograph(tuple(old["key"])).pixels.ndim == 2
        review.write_tables()
        assert [notice[:14] for notice in review.take_notices()] == ["key.csv is now"] * (name == "anonymous")
    for table in ("knees.csv", "landmarks.csv"):
        for row, old in zip(rows(tmp_path / name / table), expected[name]["tables"][table], strict=True):
            kept = ("image", "side", "review") if EDITED_OUTSIDE in old["image"] else old
            assert {column: row[column] for column in kept} == {column: old[column] for column in kept}
    assert not (tmp_path / name / "set_aside").exists()


def test_a_run_into_it_keeps_peoples_work_and_the_manifest(expected, tmp_path):
    films = sorted((tmp_path / "films").glob("s*.dcm"))
    notices = detect_cohort(films, tmp_path / "results", jobs=1).notices
    assert [notice for notice in notices if "model_differs" not in notice] == []
    columns = ("image", "side", "subject", "visit", "review", "reviewed_by", "edited_by", "spacing_x_mm")
    old = expected["results"]["tables"]["knees.csv"]
    assert [[row[c] for c in columns] for row in rows(tmp_path / "results/knees.csv")] == [
        [row[c] for c in columns] for row in old
    ]
    assert not (tmp_path / "results" / "set_aside").exists()


def test_a_users_pixel_size_stays_until_a_run_gives_another(expected, tmp_path):
    """A manifest of only `image` and `spacing_mm` left no other trace. The film's folder is renamed as well."""
    folder = tmp_path / "results"
    with closing(sqlite3.connect(folder / "results.sqlite")) as database, database:
        (text,) = database.execute("SELECT record FROM films WHERE name = 's1_v12'").fetchone()
        film = json.loads(text) | {"spacing": {"x_mm": 0.5, "y_mm": 0.5, "source": "user"}}
        database.execute("UPDATE films SET manifest = '{}', record = ? WHERE name = 's1_v12'", [json.dumps(film)])
    image = (tmp_path / "films").rename(tmp_path / "site") / "s1_v12.dcm"
    for spacing_mm, used in ((None, "0.5"), (0.6, "0.6")):
        detect_cohort(image, folder, spacing_mm=spacing_mm, jobs=1)
        assert [row["spacing_x_mm"] for row in rows(folder / "knees.csv") if "s1_v12" in row["image"]] == [used] * 2


def test_ids_and_dates_that_an_anonymous_folder_held_go_with_its_next_run(expected, tmp_path):
    folder = tmp_path / "anonymous"
    with closing(sqlite3.connect(folder / "results.sqlite")) as database, database:
        database.execute("""UPDATE films SET manifest = '{"subject": "MRN884421", "date": "2021-03-17"}'""")
    detect_cohort(tmp_path / "films" / "blank.png", folder, jobs=1)
    files = (path for path in folder.rglob("*") if path.is_file())
    assert [path.name for path in files if re.search(b"884421|2021-03", path.read_bytes())] == []
    assert {row["subject"] for row in rows(folder / "knees.csv")} == {"subject_0001"}


@pytest.mark.parametrize("name", ["exported.mrk.json", "exported.fcsv", "nodes"])
def test_markups_give_the_same_knees(expected, tmp_path, name):
    path, old = tmp_path / "markups" / name, expected["markups"][name]
    (marked,) = read_markups(sorted(path.iterdir()) if path.is_dir() else path)
    for each, knee in zip(marked.knees, old["knees"], strict=True):
        assert_same_knee(each.knee, knee, measurements=False)
        np.testing.assert_allclose(each.knee.margins.tibia_px, knee["margins"]["tibia_px"])
    measure_saved(path, tmp_path / "measured")
    columns = ("side", "status", "spacing_source", "model", "plateau_width_mm", "femoral_width_mm", "jsw_x250_mm")
    found = rows(tmp_path / "measured" / "knees.csv")
    assert [[row[c] for c in columns] for row in found] == [
        [row[c] for c in columns] for row in old["tables"]["knees.csv"]
    ]


def test_a_label_folder_keeps_its_labels_drafts_and_skips(expected, tmp_path):
    folder = LabelFolder(tmp_path / "labels", Scheme(KNEE_LANDMARKS))
    labels = [
        [each.image.name, each.side, {n: list(p) for n, p in each.points_px.items()}]
        for each in read_labels(folder.table)
    ]
    drafts = {path.name: [list(each.states) for each in drafts] for path, drafts in folder.drafts.items()}
    assert {"labels": labels, "drafts": drafts, "skipped": [path.name for path in folder.skipped]} == expected["labels"]


def test_a_model_keeps_its_identity_and_its_points(expected, tmp_path):
    model, old = Model.load(tmp_path / "model"), expected["model"]
    assert model.identity == old["identity"]
    for knee, was in zip(detect(tmp_path / "films" / old["image"], model=model), old["knees"], strict=True):
        np.testing.assert_allclose(knee.points_px, was["points_px"], atol=1)
