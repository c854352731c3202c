from pathlib import Path

import pytest

from KneeLandmarksLib import InputError
from KneeLandmarksLib.files import atomic
from KneeLandmarksLib.files.outputs import Outputs


def write(folder, text, name="knees.csv"):
    with Outputs(folder).replacing(name) as partial:
        partial.write_text(text)


def kept(folder):
    return [path.read_text() for path in sorted(folder.glob("set_aside/*"))]


def test_only_an_edited_file_is_set_aside(tmp_path):
    write(tmp_path, "first")
    write(tmp_path, "second")
    assert kept(tmp_path) == []
    (tmp_path / "knees.csv").write_text("typed")
    write(tmp_path, "third")
    (tmp_path / "knees.csv").write_text("typed again")
    Outputs(tmp_path).remove("knees.csv")
    assert (kept(tmp_path), (tmp_path / "knees.csv").exists()) == (["typed", "typed again"], False)


def test_a_foreign_file_is_refused_and_never_removed(tmp_path):
    (tmp_path / "change.csv").write_text("mine")
    Outputs(tmp_path).remove("change.csv")
    with pytest.raises(InputError, match=r"change\.csv"):
        Outputs(tmp_path).refuse_foreign(["knees.csv", "change.csv"])
    assert (tmp_path / "change.csv").read_text() == "mine"


def test_a_file_that_a_spreadsheet_holds_is_named_and_its_later_edits_are_kept(tmp_path, monkeypatch):
    write(tmp_path, "first")
    rename, refusals = Path.replace, []

    def held(partial, path):
        if path.name == "knees.csv" and refusals:
            raise refusals.pop()
        return rename(partial, path)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr(atomic, "_RETRY_PAUSES_S", (0, 0))
    refusals += [PermissionError()] * 2
    write(tmp_path, "second")
    refusals += [PermissionError()] * 3
    with pytest.raises(OSError, match=r"knees\.csv cannot be replaced. Close it"):
        write(tmp_path, "third")
    (tmp_path / "knees.csv").write_text("saved from the spreadsheet")
    write(tmp_path, "third")
    assert (kept(tmp_path), (tmp_path / "knees.csv").read_text()) == (["saved from the spreadsheet"], "third")
