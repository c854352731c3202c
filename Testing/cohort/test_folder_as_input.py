"""A results folder that is read by `measure`, `evaluate` or `train`, after it or its films have been moved."""

import shutil
from dataclasses import replace

import pytest
from cohort.support import LEFT, RIGHT, drag, rows
from cohort.test_moved_files import save_as
from knees import altered
from released import unpack

from KneeLandmarksLib import InputError, bundled
from KneeLandmarksLib.cohort.remeasure import measure_saved
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.evaluation.compare import evaluate
from KneeLandmarksLib.files.label_checks import check_labels
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.training.landmarks.reviewed import without_unreviewed


def readings_of(image, path):
    path.write_text(f"image,side,jsw_x250_mm\n{image},right,5\n{image},left,5\n")
    return path


@pytest.mark.parametrize("anonymous", [False, True])
@pytest.mark.parametrize("first_site_is_gone", [False, True])
def test_tables_that_were_moved_beside_another_sites_film_are_not_about_it(sample, first_site_is_gone, anonymous):
    root = sample.parents[1]
    detect_cohort(sample, root / "out", jobs=1, anonymous=anonymous)
    other = root / "second" / "films" / sample.name
    save_as(sample, other, shift_px=9)
    moved = (root / "out").rename(root / "second" / "out")
    if anonymous:
        (root / "out.key.csv").rename(root / "second" / "out.key.csv")
    if first_site_is_gone:
        shutil.rmtree(sample.parent)
    else:
        assert len(evaluate(moved, readings_of(sample, root / "first.csv")).widths) == 2
    with pytest.raises(InputError, match="no image in common"):
        evaluate(moved, readings_of(other, root / "second" / "readings.csv"))
    with pytest.raises(InputError, match="not the picture"):
        without_unreviewed(read_labels(moved))
    for source in (moved, moved / "landmarks.csv"):
        measure_saved(source, root / "measured")
        (image,) = {row["image"] for row in rows(root / "measured")}
        assert image.endswith("image_00001") if anonymous else image == "../films/sample.dcm"


@pytest.fixture(scope="module")
def flagged(tmp_path_factory):
    """The sample's two knees, at a pixel size that no adult's have."""
    root = tmp_path_factory.mktemp("flagged")
    detect_cohort(shutil.copy(bundled.SAMPLE, root), root / "results", spacing_mm=1.0, jobs=1)
    return root / "results"


def test_evaluate_knows_a_renamed_film_by_its_picture(sample, tmp_path):
    detect_cohort(sample, tmp_path / "out", jobs=1)
    renamed = sample.rename(tmp_path / "baseline.dcm")
    assert len(evaluate(tmp_path / "out", readings_of(renamed, tmp_path / "readings.csv")).widths) == 2


def test_reading_a_released_folder_leaves_it_as_it_is(tmp_path):
    unpack(tmp_path)
    results = tmp_path / "results"
    before = {path: path.read_bytes() for path in results.rglob("*") if path.is_file()}
    assert measure_saved(results, tmp_path / "measured").errors == ()
    evaluate(results, results)
    assert without_unreviewed(read_labels(results))
    assert {path: path.read_bytes() for path in results.rglob("*") if path.is_file()} == before


def test_a_node_saved_from_older_markups_gives_no_second_knee(results, tmp_path):
    file, old = results / "markups" / "knee.mrk.json", tmp_path / "open.mrk.json"
    shutil.copyfile(file, old)
    with Review(results) as review:
        review.reject((RIGHT[0], 2))
    drag(old, save_as=file.with_name("Knee 1.mrk.json"))
    measure_saved(results, tmp_path / "measured")
    found = [(row["side"], row["review"], row["edited"][:2]) for row in rows(tmp_path / "measured")]
    assert found[:2] == [("right", "", "T0"), ("left", "rejected", "")]
    assert len(found) == 3


def test_edited_markups_follow_a_later_run_in_side_and_keep_a_manifests_pixel_size(sample, tmp_path):
    out, manifest = tmp_path / "out", tmp_path / "list.csv"
    detect_cohort(sample, out, jobs=1)
    drag(out / "markups" / "sample.mrk.json")
    manifest.write_text("image,spacing_mm,mirrored\nfilms/sample.dcm,0.31,yes\n")
    detect_cohort(manifest, out, jobs=1)
    measure_saved(out / "markups" / "sample.mrk.json", tmp_path / "measured", spacing_mm=0.2)
    columns = ("side", "spacing_x_mm", "jsw_x250_mm", "edited")
    assert [[row[c] for c in columns] for row in rows(tmp_path / "measured")] == [
        [row[c] for c in columns] for row in rows(out)
    ]


def test_train_knows_that_a_run_took_its_films_for_mirrored(sample, tmp_path):
    detect_cohort(sample, tmp_path / "out", jobs=1, mirrored=True)
    assert check_labels(without_unreviewed(read_labels(tmp_path / "out"))) == []


def test_a_rejected_knee_does_not_hide_the_real_one_of_its_side(tmp_path):
    (tmp_path / "knees.csv").write_text(
        "image,knee,side,status,review,jsw_x250_mm\na.png,1,right,review,rejected,\na.png,2,right,ok,,4.5\n"
    )
    right, _ = evaluate(tmp_path / "knees.csv", readings_of("a.png", tmp_path / "readings.csv")).widths
    assert right.pair("jsw_x250_mm") == (4.5, 5)


@pytest.mark.parametrize(
    ("act", "is_label"),
    [
        (lambda review, knee: review.set_grade(RIGHT, 2), False),
        (lambda review, knee: review.accept(RIGHT, finding="kl"), False),
        (lambda review, knee: review.place_part(RIGHT, "hip", (200, 5)), False),
        (lambda review, knee: review.save(RIGHT, replace(knee, side="left")), False),
        (lambda review, knee: review.save(RIGHT, altered(knee, curves={"rim": knee.curves["rim"] + 2})), False),
        (lambda review, knee: review.save(RIGHT, altered(knee, points_px=knee.points_px + 1)), True),
        (lambda review, knee: review.accept(RIGHT), True),
    ],
)
def test_a_flagged_knee_is_a_label_only_once_its_landmarks_were_looked_at(flagged, tmp_path, act, is_label):
    results = shutil.copytree(flagged, flagged.with_name(tmp_path.name))
    with Review(results, reviewer="AB") as review:
        review.accept(LEFT)
        act(review, review.load(RIGHT).knee)
    assert len(without_unreviewed(read_labels(results))) == (2 if is_label else 0)
