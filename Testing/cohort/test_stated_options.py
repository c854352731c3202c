"""A film's polarity and both sides of its pixels, from wherever a user states them to the tables and back."""

import numpy as np
import pytest
from cohort.support import rows
from PIL import Image
from study.exports import knee_film

import KneeLandmarksLib as kl
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.remeasure import measure_saved
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.study_run import run_study
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.options import ImageOptions
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.examinations.editing import measured
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.inputs import find_inputs
from KneeLandmarksLib.files.outputs import Outputs
from KneeLandmarksLib.measurement.calibration import calibrate_by_marker, pixel_size
from KneeLandmarksLib.record.record import Limb, Record
from KneeLandmarksLib.report.tables import write_tables
from KneeLandmarksLib.study.manifest import Manifests
from KneeLandmarksLib.study.rows import Sheet


def of_detect(path):
    return find_inputs([path])[0].options


def of_study(path):
    (manifests := Manifests()).read(path)
    return next(iter(manifests.files.values())).options


@pytest.mark.parametrize("read", [of_detect, of_study])
@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("Spacing (mm),Spacing Y (mm),POLARITY", "0.3,0.43 mm,Dark", ImageOptions((0.3, 0.43), polarity="dark")),
        ("spacing_x_mm,spacing_y_mm,Inverted", "0.3,0.43,no", ImageOptions((0.3, 0.43), polarity="bright")),
        ("spacing_mm,spacing_y_mm,polarity,inverted", "0.3,,NA,1", ImageOptions(0.3, polarity="dark")),
        ("spacing_x_mm,spacing_y_mm,spacing_source,polarity", "0.3,0.3,user,dark", ImageOptions()),
        ("spacing_x_mm,spacing_y_mm,spacing_source,spacing_mm", "0.3,0.3,user,0.2", ImageOptions(0.2)),
        ("polarity,inverted", "bright,1", "line 2: polarity and inverted contradict"),
        ("polarity", "negative", "line 2: polarity .* is neither bright nor dark"),
        ("polarity,inverted", "dark,\na.png,,0", "other values|another polarity"),
        ("spacing_y_mm", "0.4", "line 2: spacing_y_mm is a pixel's height, and needs its width"),
        ("spacing_mm,spacing_y_mm", "0.3,0", "line 2: spacing_y_mm must be above zero"),
        ("spacing_mm,spacing_y_mm", "0.3,43", "line 2: A pixel's sides differ"),
    ],
)
def test_both_kinds_of_manifest_state_the_same(tmp_path, read, heading, cells, expected):
    (path := tmp_path / "m.csv").write_text(f"image,{heading}\na.png,{cells}\n")
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read(path)
    else:
        assert read(path) == expected


@pytest.mark.parametrize("magnification", [None, 1.1])
@pytest.mark.parametrize(
    ("given", "stated", "both_sides"),
    [
        (0.3, None, False),
        (np.array([0.3, 0.3]), None, True),
        (0.3, Spacing(0.2, 0.2, "PixelSpacing"), True),
        (None, Spacing(0.2, 0.2, "PixelSpacing"), True),
        (0.3, calibrate_by_marker([(0, 0), (100, 0)], 25), False),
    ],
)
def test_both_sides_are_known_only_if_a_header_or_a_person_gave_them(given, stated, both_sides, magnification):
    assert pixel_size(ImageOptions(given, magnification=magnification), stated, 1.0).both_sides == both_sides


def test_a_folder_remembers_them_and_a_new_polarity_keeps_peoples_work(tmp_path, capsys):
    pixels, out = read_radiograph(knee_film(tmp_path / "a.dcm")).pixels, tmp_path / "out"
    Image.fromarray((pixels.max() - pixels[::2]).astype(np.uint16)).save(tmp_path / "negative.png")
    command = ["detect", str(tmp_path / "negative.png"), "--out", str(out), "--jobs", "1"]
    assert main([*command, "--spacing", "0.3X0.6", "--polarity", "Dark"]) == 0
    (row,), (upright,) = rows(out), kl.detect(pixels, spacing_mm=0.3, polarity="bright")
    assert [row[name] for name in ("spacing_x_mm", "spacing_y_mm", "stretch", "polarity")] == ["0.3", "0.6", "", "dark"]
    assert float(row["jsw_x250_mm"]) == pytest.approx(upright.measurements["jsw_x250_mm"], abs=0.3)
    assert sum(float(row[f"kl_p{grade}"]) for grade in range(5)) == pytest.approx(1, abs=0.003)
    with Review(out, reviewer="AB") as review:
        review.set_grade((1, 1), 3)
    assert main([*command, "--polarity", "bright"]) == 0
    assert "Kept from an earlier run: --spacing 0.3x0.6." in capsys.readouterr().out
    (graded,) = (each for each in rows(out) if each["edited"])
    assert (graded["polarity"], graded["kl_grade"], graded["kl_p3"]) == ("bright", "3", "")
    assert main([*command, "--forget", "polarity"]) == 0
    assert [(each["polarity"], each["kl_grade"]) for each in rows(out)] == [("dark", "3")]


def test_a_study_keeps_what_its_manifest_stated_and_carries_inverted(tmp_path):
    knee_film(tmp_path / "a.dcm")
    (tmp_path / "m.csv").write_text("image,spacing_mm,spacing_y_mm,Inverted\na.dcm,0.3,0.31,0\n")
    run_study(tmp_path / "m.csv", tmp_path / "out", polarity="dark", jobs=1)
    assert run_study(tmp_path / "a.dcm", tmp_path / "out", jobs=1).reused == 1
    (row,) = rows(tmp_path / "out")
    assert (row["spacing_y_mm"], row["polarity"], row["inverted"]) == ("0.31", "bright", "0")


@pytest.mark.parametrize(
    ("width_mm", "given", "stays"), [(0.3, None, True), (None, 0.3, True), (None, (0.3, 0.4), False)]
)
def test_a_stretch_survives_measuring_a_table_again_until_both_sides_are_given(tmp_path, width_mm, given, stays):
    knee = kl.detect(read_radiograph(knee_film(tmp_path / "a.dcm")).pixels, spacing_mm=width_mm)[0]
    knee = measured(knee.with_main(true_aspect=4 / 3))
    write_tables(Outputs(tmp_path), [Sheet("a.png", Record((Limb(1, knee),), spacing=knee.spacing))])
    measure_saved(tmp_path / "landmarks.csv", tmp_path / "again", spacing_mm=given)
    (row,) = rows(tmp_path / "again")
    assert ("stretched" in row["reasons"], row["stretch"]) == (stays, "0.75" if stays else "")
    assert row["polarity"] == "bright" and row["kl_p2"] == rows(tmp_path)[0]["kl_p2"] != ""
