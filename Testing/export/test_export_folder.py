import shutil

import pytest
from cohort.support import LEFT, RIGHT, blank, outputs, rows
from export.toy_export import ToyExporter

from KneeLandmarksLib import InputError
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.export.folder import export_folder


def names(out):
    return sorted(path.name for path in (out / "knees").iterdir())


def test_an_export_follows_the_review_and_redoes_only_what_changed(results, tmp_path):
    out, before, seen = tmp_path / "out", outputs(results), []
    summary = export_folder(ToyExporter(), results, out, jobs=2, progress=lambda *step: seen.append(step))
    assert (summary.images, summary.knees, summary.reused, seen) == (2, 3, 0, [(1, 3), (2, 3), (3, 3)])
    assert outputs(results) == before
    assert [(row["image"], row["knee"]) for row in rows(out, "toy.csv")] == [
        (row["image"], row["knee"]) for row in rows(results) if row["knee"]
    ]
    assert export_folder(ToyExporter(), results, out).reused == 2

    with Review(results, reviewer="AB") as review:
        review.accept(RIGHT)
        review.reject(LEFT)
    summary = export_folder(ToyExporter(), results, out)
    assert (summary.knees, summary.reused, names(out)) == (2, 1, ["KNEE_2.1.txt", "knee.1.txt"])
    assert rows(out, "toy.csv")[0]["state"] == "accepted"
    assert [list(row.values()) for row in rows(out, "toy_left_out.csv")] == [
        ["../films/a/knee.dcm", "2", "left", "It was rejected on review."],
        ["../films/b/nothing.png", "", "", "No knee was found on it."],
    ]

    (out / "knees" / "knee.1.txt").write_text("mine")
    summary = export_folder(ToyExporter("mm"), results, out, jobs=1)
    assert (summary.images, summary.reused, names(out)) == (1, 0, ["knee.1.txt"])
    assert "It has no pixel size." in [each.reason for each in summary.left_out]
    assert (out / "set_aside" / "1_knee.1.txt").read_text() == "mine"


def test_an_interrupted_export_goes_on_where_it_stopped(results, tmp_path):
    def stop(done, total):
        if (tmp_path / "out" / "knees").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export_folder(ToyExporter(), results, tmp_path / "out", jobs=1, progress=stop)
    summary = export_folder(ToyExporter(), results, tmp_path / "out", jobs=1)
    assert (summary.reused, len(rows(tmp_path / "out", "toy.csv"))) == (1, 3)


def test_a_crash_or_a_foreign_file_costs_only_its_film(results, tmp_path):
    def failures(summary):
        return {each.image.rpartition("/")[2]: each.reason for each in summary.left_out if each.failed}

    summary = export_folder(ToyExporter(crashes_on="knee"), results, tmp_path / "a", jobs=1)
    assert summary.knees == 1 and "crashed" in failures(summary)["knee.dcm"]

    foreign = blank(tmp_path / "b" / "knees" / "x.png").rename(tmp_path / "b" / "knees" / "knee.2.txt")
    content = foreign.read_bytes()
    summary = export_folder(ToyExporter(), results, tmp_path / "b", jobs=1)
    assert "would be lost" in failures(summary)["knee.dcm"]
    assert foreign.read_bytes() == content and "knee.1.txt" not in names(tmp_path / "b")


def test_no_export_goes_into_a_results_folder_and_an_anonymous_one_needs_its_key(detected, results, tmp_path):
    for out in (results, results / "deep" / "er"):
        with pytest.raises(InputError, match="is a results folder"):
            export_folder(ToyExporter(), detected / "results", out)
    assert not (results / "deep").exists()

    detect_cohort(detected / "films" / "a", tmp_path / "shared", anonymous=True, jobs=1)
    key = (tmp_path / "shared.key.csv").rename(tmp_path / "elsewhere.csv")
    with pytest.raises(InputError, match="without its key"):
        export_folder(ToyExporter(), tmp_path / "shared", tmp_path / "out")
    assert export_folder(ToyExporter(), tmp_path / "shared", tmp_path / "out", key=key).knees == 2
    assert not any(b"knee.dcm" in content for content in outputs(tmp_path / "out").values())


def test_a_changed_image_is_not_exported_under_its_old_result(detected, tmp_path):
    film = shutil.copyfile(detected / "films" / "b" / "KNEE.png", tmp_path / "film.png")
    detect_cohort(film, tmp_path / "results", jobs=1)
    assert export_folder(ToyExporter(), tmp_path / "results", tmp_path / "out").knees == 1
    blank(film)
    (left_out,) = export_folder(ToyExporter(), tmp_path / "results", tmp_path / "out").left_out
    assert left_out.failed and "has changed" in left_out.reason and not names(tmp_path / "out")
