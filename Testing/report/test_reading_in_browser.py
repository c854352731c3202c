"""The report's grid and a reading pack, from the keys that a reader presses to `knees.csv`."""

import csv
import io
import shutil

import numpy as np
import pydicom
import pytest
from cohort.support import rows
from PIL import Image, ImageDraw, ImageFont
from playwright.sync_api import expect
from report.cohort_tables import as_rows, knee_row

from KneeLandmarksLib import bundled
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.cohort.verdicts import take_verdicts
from KneeLandmarksLib.export.burned_text import text_mask
from KneeLandmarksLib.export.reading import clean_joint
from KneeLandmarksLib.report.page import write_report

SECRETS = ("Zyxwv", "7700123", "2019-03-04", "2021-05-06", "20190304", "films")


def written_on(pixels, at_px, value):
    ink = Image.new("L", pixels.shape[::-1])
    ImageDraw.Draw(ink).text(at_px, "ZYXWV 7700123", 255, ImageFont.load_default(pixels.shape[0] // 45))
    return np.where(np.asarray(ink) > 127, value, pixels).astype(pixels.dtype), np.asarray(ink) > 127


@pytest.fixture(scope="module")
def detected(tmp_path_factory):
    """One patient's two visits of both knees, all flagged for a wrong pixel size."""
    root = tmp_path_factory.mktemp("reading")
    (root / "films").mkdir()
    film, lines = pydicom.dcmread(bundled.SAMPLE), ["image,subject,date"]
    pixels = film.pixel_array
    for shift, date in enumerate(("2019-03-04", "2021-05-06")):
        Image.fromarray(np.roll(pixels, shift, 0).astype(np.uint16)).save(root / "films" / f"Zyxwv_{date}.png")
        lines.append(f"films/Zyxwv_{date}.png,7700123,{date}")
    Image.new("L", (64, 64)).save(root / "films" / "Zyxwv_blank.png")
    (root / "films.csv").write_text("\n".join([*lines, "films/Zyxwv_blank.png,7700123,"]))
    detect_cohort(root / "films.csv", root / "results", spacing_mm=1.0, jobs=1)
    assert main(["export", "reading", str(root / "results"), "--out", str(root / "pack"), "--jobs", "1"]) == 0
    return root


@pytest.fixture
def results(detected, tmp_path):
    return shutil.copytree(detected / "results", detected / tmp_path.name)


@pytest.fixture
def view(browser):
    view, faults = browser.new_page(viewport={"width": 1366, "height": 700}), []
    view.on("pageerror", faults.append)
    view.on(
        "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request.url)
    )
    yield view
    view.close()
    assert faults == []


def press(view, *keys):
    for key in keys:
        view.wait_for_function(
            "() => [...document.querySelectorAll('.joint')].every((each) => each.querySelector('.film'))"
        )
        view.keyboard.press(key)


def saved(view):
    with view.expect_download() as saving:
        view.keyboard.press("s")
    return saving.value.path()


def table(path):
    return list(csv.DictReader(io.StringIO(path.read_text(encoding="utf-8-sig"))))


def test_the_grids_work_outlives_a_reload_and_reaches_knees_csv(view, results):
    view.goto((results / "report.html").as_uri())
    view.click("#open-grid")
    press(view, "x", "m", "3", "c")
    view.keyboard.type('=1+1, "a spur"\n')
    view.reload()
    expect(view.locator(".joint b")).to_have_text(["rejected", "medial rejected, KL 3", "comment", ""])
    expect(view.locator(".doubts").first).to_contain_text("implausible size")
    view.keyboard.down("h")
    expect(view.locator(".lines").first).to_have_css("visibility", "hidden")
    view.keyboard.up("h")
    expect(view.locator(".lines").first).to_have_css("visibility", "visible")
    press(view, "Enter")
    verdicts = saved(view)
    assert str(take_verdicts(results, verdicts, reader="AB")).startswith("Rows taken in: 4.")
    knees = {(row["image"], row["knee"]): row for row in rows(results)}
    first, second, third, fourth = (knees[row["image"], row["knee"]] for row in table(verdicts))
    assert [row["review"] for row in (first, second, third, fourth)] == ["rejected", *["accepted"] * 3]
    assert (second["kl_grade"], second["medial_reasons"], second["lateral_status"]) == ("3", "rejected", "ok")
    assert (third["comment"], fourth["usable"], fourth["reviewed_by"]) == ('\'=1+1, "a spur"', "1", "AB")
    assert take_verdicts(results, verdicts, reader="AB").already == 4
    view.goto((results / "report.html").as_uri())
    expect(view.locator("#open-grid")).to_have_count(0)


def test_a_study_of_medial_widths_vouches_for_those_alone(view, results):
    assert main(["review", str(results), "--findings", "medial"]) == 0
    view.goto(f"{(results / 'report.html').as_uri()}#grid=waiting")
    assert "Lateral" not in view.text_content("main")
    press(view, "l", "Enter")
    assert table(saved(view)) == []
    press(view, "l", "Enter")
    take_verdicts(results, saved(view), reader="AB")
    assert {(row["medial_status"], row["lateral_status"]) for row in rows(results)[:4]} == {("ok", "review")}


@pytest.mark.parametrize("anonymous", [False, True])
def test_eleven_keys_accept_120_knees_but_none_that_cannot_be_judged(view, tmp_path, anonymous):
    for folder in ("overlays", "joints"):
        (tmp_path / folder).mkdir()
        Image.new("L", (720, 432)).save(tmp_path / folder / "k.jpg")
    reasons = ["readers_disagree", "hardware", *["doubtful_margin"] * 118]
    flagged = {"status": "review", "overlay": "overlays/k.jpg", "revision": "r0"}
    knees = as_rows([knee_row(image=f"k{i}", reasons=reason, **flagged) for i, reason in enumerate(reasons)])
    write_report(tmp_path / "report.html", knees, anonymous=anonymous)
    view.goto(f"{(tmp_path / 'report.html').as_uri()}#grid=waiting")
    expect(view.locator(".joint").last).to_be_in_viewport(ratio=1)
    press(view, *["Enter"] * 10)
    accepted = [row["image"] for row in table(saved(view)) if row["verdict"] == "accept"]
    assert accepted == [f"k{i}" for i in range(1 + anonymous, 120)]


def test_two_readers_of_a_pack_are_independent_and_their_difference_is_settled(view, detected, results):
    view.goto((detected / "pack" / "index.html").as_uri())
    expect(view.locator(".joint")).to_have_count(2)
    expect(view.locator(".lines").first).to_have_css("visibility", "hidden")
    picture = view.locator(".joint > svg").first
    whole = picture.get_attribute("viewBox")
    picture.hover()
    view.mouse.wheel(0, -100)
    expect(picture).not_to_have_attribute("viewBox", whole)
    picture.drag_to(picture, target_position={"x": 400, "y": 100}, steps=3)
    expect(picture).not_to_have_css("filter", "none")
    press(view, "1", "2", "l", "Enter", "0", "0", "Enter")
    assert take_verdicts(results, saved(view), reader="AB").taken == 4
    press(view, "4")
    view.fill("#reader", "CD")
    view.keyboard.press("Enter")
    assert take_verdicts(results, saved(view)).taken == 4
    assert {(row["reader"], row["independent"]) for row in rows(results, "readings.csv")} == {("AB", "1"), ("CD", "1")}
    with Review(results, reviewer="EF") as review:
        (disputed,) = review.disagreements()
        review.settle(disputed.key, "CD")
    knees = rows(results)[:4]
    assert {row["usable"] for row in knees} == {"1"}
    assert sorted(sorted(row["kl_grade"] for row in knees[side::2]) for side in (0, 1)) == [["0", "4"], ["1", "2"]]


@pytest.mark.parametrize(
    ("findings", "keys", "cells"),
    [("medial", ("2", "t", "Enter"), {"medial_verdict": "accept"}), ("kl", ("m", "2", "2"), {"kl_grade": "2"})],
)
def test_a_pack_asks_only_about_the_findings_that_matter(view, detected, results, tmp_path, findings, keys, cells):
    pack = shutil.copytree(detected / "pack", tmp_path / "pack")
    assert main(["review", str(results), "--findings", findings]) == 0
    assert main(["export", "reading", str(results), "--out", str(pack), "--jobs", "1"]) == 0
    view.goto((pack / "index.html").as_uri())
    expect(view.locator(".lines").first).to_have_css("visibility", "visible" if findings == "medial" else "hidden")
    press(view, *keys)
    expect(view.locator("#reading-progress")).to_contain_text("2 of 4 done")
    about = ("image", "side", "revision")
    given = [{name: text for name, text in row.items() if text and name not in about} for row in table(saved(view))]
    assert given == [cells, cells]
    assert take_verdicts(results, saved(view), reader="AB").taken == 2


def test_a_pack_holds_no_name_date_path_or_models_grade(detected):
    files = [path for path in (detected / "pack").rglob("*") if path.is_file()]
    content = b" ".join(bytes(path.relative_to(detected)) + path.read_bytes() for path in files).lower()
    text = b" ".join(path.read_bytes() for path in files if path.suffix != ".png").lower()
    assert sum(path.suffix == ".png" for path in files) == 4
    assert [word for word in SECRETS[:-1] if word.lower().encode() in content] == []
    assert [word for word in ("films/", "kl_grade", "kl_p", "unsure_grade") if word.encode() in text] == []


@pytest.mark.parametrize(("below", "bright"), [(0.15, True), (0.15, False), (-0.35, True)])
def test_a_packs_picture_has_the_films_own_pixels_and_none_of_its_text(detected, below, bright):
    with Review(detected / "results") as review:
        film, knee = review.radiograph((1, 1)), review.load((1, 1)).knee
    where, clean = clean_joint(film, knee)
    assert np.abs(where.to_image[:2, :2]).tolist() == [[1, 0], [0, 1]] and np.mean(np.asarray(clean) == 0) < 0.05
    at_px = knee.points_px.mean(axis=0) + np.ptp(knee.points_px[:, 0]) * np.array([-0.55, below + 0.05])
    pixels, ink = written_on(film.pixels, tuple(at_px), film.pixels.max() if bright else film.pixels.min())
    inked = where.pixels(type(film)(ink.astype(np.float32))) > 0
    shown = np.asarray(clean_joint(type(film)(pixels), knee)[1])
    rows_of_text = np.flatnonzero(inked.any(axis=1))
    assert inked.sum() > 100 and not shown[rows_of_text].any()


@pytest.mark.parametrize(
    ("contrast", "kind", "turns"), [(5, "sharp", 0), (2, "sharp", 1), (-22, "smooth", 0), (22, "JPEG", 0)]
)
def test_text_nearly_as_bright_as_the_bone_is_covered_and_the_bone_is_not(contrast, kind, turns):
    def stored(pixels):
        image = Image.fromarray(np.rint(pixels).astype(np.uint8))
        image.save(content := io.BytesIO(), "JPEG" if kind == "JPEG" else "PNG", quality=80)
        return np.asarray(Image.open(content), float)

    bone = np.random.default_rng(0).normal(180, 3, (256, 256)) + np.linspace(-6, 6, 256)
    ImageDraw.Draw(layer := Image.new("L", (256, 256))).text((70, 30), "ZYXWV 7700123", 255, ImageFont.load_default(15))
    share = np.rot90(np.asarray(layer) > 127 if kind == "sharp" else np.asarray(layer) / 255, turns)
    about = 255, 200, np.array([[130, 235]])
    assert not text_mask(stored(bone), *about).any()
    covered = text_mask(stored(bone * (1 - share) + (180 + contrast) * share), *about)
    assert covered[share > 0.5].all() and not covered[235].any()
