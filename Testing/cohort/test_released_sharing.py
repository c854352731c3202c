"""A released anonymous folder becomes safe to share as it is."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from cohort.support import rows
from released import unpack

from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.cohort.update import update_results
from KneeLandmarksLib.core.errors import InputError


def holding(folder, *texts):
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.name for path in files if any(text in path.read_bytes() for text in texts))


@pytest.fixture
def folder(tmp_path):
    unpack(tmp_path, "0.2.0")
    return tmp_path / "anonymous"


def test_its_key_edited_files_birth_dates_and_deleted_text_all_leave(folder):
    with closing(sqlite3.connect(folder / "results.sqlite", isolation_level=None)) as database:
        database.execute("PRAGMA secure_delete = OFF")
        for film_id, text in database.execute("SELECT id, listing FROM images").fetchall():
            listing = json.loads(text)
            listing["manifest"] = {
                side: row | {"Patient DOB_days": "-25553"} for side, row in listing["manifest"].items()
            }
            database.execute("UPDATE images SET listing = ? WHERE id = ?", (json.dumps(listing), film_id))
        database.execute("INSERT INTO settings VALUES ('deleted', ?)", ["Oxenbridge" * 2000])
        database.execute("DELETE FROM settings WHERE name = 'deleted'")
    (folder / "set_aside").mkdir()
    (folder / "set_aside" / "1_knees.csv").write_text("Oxenbridge")
    assert holding(folder, b"Oxenbridge", b"s1_v00") == ["1_knees.csv", "key.csv", "results.sqlite"]
    subjects = [row["subject"] for row in rows(folder)]
    with Review(folder) as review:
        pass
    assert any("birth dates" in notice for notice in review.take_notices())
    assert not holding(folder, b"Oxenbridge", b"s1_v00", b"DOB", b"-25553")
    assert (folder.with_name("anonymous.set_aside") / "1_knees.csv").read_text() == "Oxenbridge"
    update_results(folder, jobs=1)
    assert not holding(folder, b"DOB", b"-25553")
    assert [row["subject"] for row in rows(folder)] == subjects


def test_a_study_that_is_only_opened_loses_birth_dates_and_encounter_numbers_without_its_key(folder):
    study = folder.with_name("study")
    with closing(sqlite3.connect(study / "results.sqlite", isolation_level=None)) as database:
        design = json.loads(database.execute("SELECT value FROM settings WHERE name = 'study_entries'").fetchone()[0])
        for entry in (entry for entry in design["entries"] if entry["day"] is not None):
            number = 8804551000 + entry["day"]
            entry |= {"label": str(number), "visit": {"order": number, "scale": ""}}
            entry["columns"] = {"": {"Patient DOB_days": "-25553", "bmi": "27.5"}}
        design["day_columns"] = ["Patient DOB_days"]
        database.execute("UPDATE settings SET value = ? WHERE name = 'study_entries'", [json.dumps(design)])
    days = [(row["image"], row["days"]) for row in rows(study, "study.csv")]
    study.with_name("study.key.csv").unlink()
    Review(study).close()
    assert not holding(study, b"DOB", b"-25553", b"8804551")
    assert [(row["image"], row["days"]) for row in rows(study, "study.csv")] == days
    assert {row["bmi"] for row in rows(study)} == {"27.5"}


def test_a_key_that_was_taken_out_may_be_named_or_put_back(folder, tmp_path):
    kept = (folder / "key.csv").rename(tmp_path / "safe.csv")
    with pytest.raises(InputError, match=r"anonymous\.key\.csv is missing"):
        detect_cohort(tmp_path / "films" / "blank.png", folder, jobs=1)
    for _ in range(2):
        shutil.copyfile(kept, folder / "key.csv")
        detect_cohort(tmp_path / "films" / "blank.png", folder, jobs=1)
        assert not (folder / "key.csv").exists()
    (tmp_path / "anonymous.key.csv").unlink()
    assert detect_cohort(tmp_path / "films" / "blank.png", folder, key=kept, jobs=1).reused == 1


def test_another_folders_key_and_inputs_inside_the_folder_are_refused(sample, tmp_path):
    for name in "ab":
        detect_cohort(sample, tmp_path / name, anonymous=True, jobs=1)
    with pytest.raises(InputError, match="another folder"):
        detect_cohort(sample, tmp_path / "a", key=tmp_path / "b.key.csv", jobs=1)
    with pytest.raises(InputError, match="could not be shared"):
        detect_cohort(sample, sample.parent, anonymous=True, jobs=1)
    assert list(sample.parent.iterdir()) == [sample]
