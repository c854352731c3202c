"""`open_results`, `export crops` and `export regions`."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK
from cohort.support import LEFT, RIGHT, outputs, rows
from PIL import Image, ImageDraw, ImageFont
from shapes import model_with_shapes

import KneeLandmarksLib as kl
from KneeLandmarksLib import bundled, cli
from KneeLandmarksLib.cohort.films import with_polarity
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.measurement.edits import move_landmarks


def export(kind, results, out, *options):
    assert cli.main(["export", kind, str(results), "--out", str(out), "--jobs", "1", *options]) == 0
    return rows(out, f"{kind}.csv")


def to_film(row, points_px, prefix=""):
    matrix = np.array([[float(row[prefix + axis + end]) for end in ("_per_column", "_per_row", "0")] for axis in "xy"])
    return points_px @ matrix[:, :2].T + matrix[:, 2]


def right_half():
    pixels = kl.read_radiograph(bundled.SAMPLE).pixels
    return pixels[:, : pixels.shape[1] // 2].astype(np.uint16)


def test_opened_results_and_crops_follow_the_review(results, tmp_path):
    with Review(results, reviewer="AB") as review:
        knee = review.load(RIGHT).knee
        review.save(RIGHT, move_landmarks(knee, knee.points_px + np.eye(16, 1) * (0, 25)))
        review.reject(LEFT)
    before, opened = outputs(results), kl.open_results(results)
    table = export("crops", results, tmp_path / "out", "--patches")
    assert outputs(results) == before and len(kl.open_results(results, rejected=True)) == 3
    assert [(row["crop"], row["scale_source"]) for row in table] == [
        ("crops/knee.1.png", "pixel_size"),
        ("crops/KNEE_2.1.png", "femoral_width"),
    ]
    assert opened[0].knee.points_px[0, 1] == pytest.approx(knee.points_px[0, 1] + 25)
    listed = [row for row in rows(results) if row["knee"] and row["review"] != "rejected"]
    for each, row, same in zip(opened, table, listed, strict=True):
        assert all(row[name] == same[name] for name in ("image", "side", "status", "usable", "reasons", "kl_status"))
        assert (each.image, each.statuses["medial"]) == (same["image"], same["medial_status"])
        for prefix, crop in (("", each.crop()), ("medial_", each.crop().patch("medial"))):
            assert np.array_equal(Image.open(tmp_path / "out" / row[f"{prefix}crop"]), crop.pixels)
            points_px = crop.points_from_film(each.knee.points_px)
            assert np.abs(to_film(row, points_px, prefix) - each.knee.points_px).max() < 0.01
            assert points_px[0, 1] == pytest.approx(points_px[8, 1])
    unsized = opened[1].crop()
    assert opened[1].measurements["femoral_width_px"] / np.linalg.norm(unsized.to_film[:2, 0]) == pytest.approx(
        86 * 310 / 140
    )

    Image.fromarray(right_half() + 1).save(opened[1].path)
    with pytest.raises(kl.InputError, match=r"KNEE\.png: Its image has changed"):
        opened[1].crop()


def test_a_turned_inverted_and_mirrored_film_gives_the_same_crop():
    plain, altered = right_half(), ~np.rot90(right_half())[::-1]
    (one,), (other,) = kl.detect(plain), kl.detect(altered)
    # As an earlier release stored it.
    guessed = with_polarity(
        other.with_main(dark_bone=None), replace(kl.read_radiograph(bundled.SAMPLE), pixels=altered)
    )
    for knee in (other, guessed):
        joints = (crop.pixels[111:199, 67:243].ravel() for crop in (one.crop(plain), knee.crop(altered)))
        assert np.corrcoef(*joints)[0, 1] > 0.98


def test_an_anonymous_folders_crops_show_and_name_nobody(tmp_path):
    film, (knee,) = Image.fromarray((right_half() // 16).astype(np.uint8)), kl.detect(right_half())
    crop, text = knee.crop(right_half()), Image.new("L", film.size)
    for place in ((90, 30), (5, 230)):
        ImageDraw.Draw(text).text(crop.points_to_film(place).tolist(), "VIRTANEN", 255, ImageFont.load_default(16))
    film.paste(255, mask=text)
    film.save(tmp_path / "Virtanen.png")
    (tmp_path / "list.csv").write_text("image,subject,crop\nVirtanen.png,P4711,2\n")
    detect_cohort(tmp_path / "list.csv", tmp_path / "results", anonymous=True, jobs=1)
    (row,) = export("crops", tmp_path / "results", tmp_path / "out")
    assert (row["crop"], row["subject"], row["manifest_crop"]) == ("crops/image_00001.1.png", "subject_0001", "2")
    assert not any(
        word in content for content in outputs(tmp_path / "out").values() for word in (b"Virtanen", b"P4711")
    )
    uncovered, written = (
        kl.open_results(tmp_path / "results")[0].crop(),
        np.array(Image.open(tmp_path / "out" / row["crop"])),
    )
    columns, lines = np.rint(uncovered.points_from_film(np.argwhere(np.array(text))[:, ::-1])).astype(int).T
    assert uncovered.pixels[lines, columns].max() == 255 and not written[lines, columns].any()
    assert np.array_equal(written[111:199], uncovered.pixels[111:199]) and 0 < float(row["covered_share"]) < 0.3

    (tmp_path / "results.key.csv").unlink()
    with pytest.raises(kl.InputError, match="key"):
        kl.open_results(tmp_path / "results")[0].radiograph()


def test_tables_keep_ids_as_text(results, monkeypatch):
    (results / "own.csv").write_text("subject,site,note,width,count,none\n12,007,NA,1.5,3,\n13,8,'=1,2e-05,,\n")
    opened = kl.open_results(results)
    assert {"knees", "outlines", "own"} <= set(opened.tables)
    with pytest.raises(kl.InputError, match="It has: "):
        opened.table("change")
    with monkeypatch.context() as patch:
        patch.setattr("KneeLandmarksLib.cohort.opened.find_spec", lambda name: None)
        assert [list(row.values()) for row in opened.table("own")] == [
            ["12", "007", "NA", 1.5, 3, None],
            ["13", "8", "=1", 2e-5, None, None],
        ]
    pytest.importorskip("pandas")
    assert opened.table().jsw_x250_mm[0] == pytest.approx(opened[0].measurements["jsw_x250_mm"], abs=0.001)


def test_regions_lie_on_their_films_and_texture_needs_fine_pixels(tmp_path):
    (films := tmp_path / "films").mkdir()
    shutil.copyfile(bundled.SAMPLE, films / "a.dcm")
    pixel_mm = kl.read_radiograph(bundled.SAMPLE).spacing.x_mm
    finer = np.array(Image.fromarray(right_half()).resize([3 * n for n in right_half().shape[::-1]]))
    volume = SimpleITK.GetImageFromArray(finer + np.random.default_rng(0).normal(0, 300, finer.shape).astype(np.int32))
    volume.SetSpacing([pixel_mm / 3] * 2)
    volume.SetOrigin((7, -20))
    SimpleITK.WriteImage(volume, films / "b.mha")
    Image.fromarray((right_half() // 16).astype(np.uint8)).save(films / "c.jpg")
    model = model_with_shapes(tmp_path / "model")
    detect_cohort(films, tmp_path / "results", model=model, jobs=1)
    table, opened = export("regions", tmp_path / "results", tmp_path / "out"), kl.open_results(tmp_path / "results")
    for row, each in zip(table, opened, strict=True):
        film = SimpleITK.ReadImage(each.path)
        for layer, labels in (("bones", [1, 2, 3, 4]), ("subchondral", [5, 6])):
            mask, shapes = (
                SimpleITK.ReadImage(tmp_path / "out" / row[f"{layer}_mask"]),
                SimpleITK.LabelShapeStatisticsImageFilter(),
            )
            assert mask.IsSameImageGeometryAs(film)
            shapes.Execute(mask)
            assert list(shapes.GetLabels()) == labels
        centre_px = np.array(film.TransformPhysicalPointToContinuousIndex(shapes.GetCentroid(5))[:2])
        assert each.knee.plateau_frame.to_mm(centre_px) == pytest.approx((22, 10), abs=4)
        assert float(row["shape_score"]) == round(each.measurements["shape_score"], 3) and row["shape_mode_5"]
    assert [(row["texture_reason"][-24:], row["lossy_compression"]) for row in table[1:]] == [
        ("e; texture needs 0.2 mm.", "0"),
        ("", "0"),
        ("image has no pixel size.", "1"),
    ]
    # White noise is as rough as a surface can be.
    assert (
        float(table[2]["fd_medial_horizontal"]) == pytest.approx(3, abs=0.05) and not table[0]["fd_medial_horizontal"]
    )
    assert (tmp_path / "out" / "shape_modes.png").exists()

    shutil.rmtree(model)
    row = export("regions", tmp_path / "results", tmp_path / "out")[0]
    assert (row["shape_score"], row["shape_mode_1"]) == (table[0]["shape_score"], "") and "at hand" in row[
        "shape_reason"
    ]
    assert not (tmp_path / "out" / "shape_modes.png").exists()


def test_the_monai_transform_crops_an_image_with_its_knee_into_a_batch():
    data = pytest.importorskip("monai.data")
    from KneeLandmarksLib.training.transforms.knee_crop import CropKneed

    knees, crop = kl.detect(bundled.SAMPLE), CropKneed("image", pixels=64)
    dataset = data.Dataset([{"image": bundled.SAMPLE, "knee": knee} for knee in knees], crop)
    images = next(iter(data.DataLoader(dataset, batch_size=2)))["image"]
    expected = knees[1].crop(kl.read_radiograph(bundled.SAMPLE), pixels=64)
    assert images[1, 0].numpy() == pytest.approx(expected.pixels / 255)
    assert images.meta["to_film"][1].numpy() == pytest.approx(expected.to_film)
    with pytest.raises(kl.InputError, match="open_results"):
        crop({"image": bundled.SAMPLE})
