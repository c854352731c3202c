import csv
import io
from dataclasses import replace

import numpy as np
import pytest
from knees import altered
from PIL import Image, ImageDraw, ImageFont
from released import unpack
from report.phantom_knees import measured
from scipy import ndimage

from benchmarks.joint_phantoms import Phantom
from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.knee import Knee
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.report.overlay import draw_overlay
from KneeLandmarksLib.report.overlay.greys import GROUND

# The rows of an overlay that lie above the joint, and those of its joint.
FEMUR, JOINT = np.s_[20:120, 150:570], np.s_[250:300, 150:570]


def with_text(radiograph, centre_px, height_px, ink, *, style="plain", angle=0, quality=None):
    """The film as 8 bits, with a name whose capitals are `height_px` tall."""
    pixels = radiograph.pixels.astype(float)
    film = Image.fromarray((40 + 160 * (pixels - pixels.min()) / np.ptp(pixels)).astype(np.uint8))
    layer = Image.new("LA", film.size)
    pen, text = ImageDraw.Draw(layer), {"font": ImageFont.load_default(1.4 * height_px), "anchor": "mm"}
    if style == "boxed":
        pen.rectangle(pen.textbbox(centre_px, "SMITH JOHN", stroke_width=2, **text), (255 - ink, 255))
    outline = {"stroke_width": 1, "stroke_fill": (255 - ink, 255)} if style == "outlined" else {}
    pen.text(centre_px, "SMITH JOHN", (ink, 255), **text, **outline)
    layer = layer.rotate(angle, Image.Resampling.BILINEAR, center=centre_px)
    film.paste(layer.getchannel("L"), mask=layer.getchannel("A"))
    if quality:
        film.save(file := io.BytesIO(), "JPEG", quality=quality)
        film = Image.open(file)
    return replace(radiograph, pixels=np.asarray(film))


def grey(picture):
    """The film in a picture, with NaN where something is drawn over it."""
    red, green, blue = np.moveaxis(np.asarray(picture, float), 2, 0)
    drawn = (red != green) | (green != blue) | (red == 0) | (red == 255)
    return np.where(ndimage.binary_dilation(drawn, iterations=3), np.nan, red)


def sharpest_stroke(picture):
    """The largest step along a row of the joint. No letter can be read without such steps."""
    film = grey(picture)[200:330, 100:620]
    return np.nanmax(abs(film[:, 4:] - film[:, :-4]))


@pytest.mark.parametrize("seed", range(24))
def test_a_name_over_the_joint_leaves_no_stroke(seed):
    rng = np.random.default_rng(seed)
    radiograph, knee = measured(Phantom(noise=0.02))
    radiograph = with_text(
        radiograph,
        tuple((knee.points_px[rng.choice([2, 6, 10, 14])] + rng.normal(0, 4, 2)).tolist()),
        8 * 1.1**seed,
        int(rng.choice([0, 110, 255])),
        style=["plain", "outlined", "boxed"][seed % 3],
        angle=rng.choice([0, 0, 0, 25, 90, 180]),
        quality=40 if seed % 4 == 0 else None,
    )
    pixels = radiograph.pixels
    film = replace(
        radiograph, pixels=[pixels, ~pixels, 257 * pixels.astype("u2"), np.log1p(pixels, dtype="f4")][seed // 6]
    )
    assert sharpest_stroke(draw_overlay(film, knee, anonymous=True)) < 30 < sharpest_stroke(draw_overlay(film, knee))


@pytest.mark.parametrize("ink", [0, 120, 255])
def test_letters_as_tall_as_the_strip_take_the_film_away(ink):
    radiograph, knee = measured(Phantom())
    film = with_text(radiograph, tuple(knee.points_px[[2, 6, 10, 14]].mean(axis=0)), 50, ink)
    assert np.nanmax(grey(draw_overlay(film, knee, anonymous=True))[JOINT]) == GROUND


def test_nothing_away_from_the_joint_shows_not_even_in_the_small_view():
    radiograph, knee = measured(Phantom())
    (_, top), (_, bottom) = knee.points_px.min(axis=0).astype(int), knee.points_px.max(axis=0).astype(int)
    pixels = np.random.default_rng(0).permutation(radiograph.pixels.ravel()).reshape(radiograph.pixels.shape)
    pixels[top : bottom + 25] = radiograph.pixels[top : bottom + 25]
    other = draw_overlay(replace(radiograph, pixels=pixels), knee, anonymous=True)
    assert other == draw_overlay(radiograph, knee, anonymous=True)


def test_a_users_own_points_get_a_plain_ground():
    radiograph, knee = measured(Phantom())
    own = Knee.of(Scheme(("a", "b", "c"), sided=False), None, knee.points_px[[0, 8, 12]])
    blank = replace(radiograph, pixels=np.zeros_like(radiograph.pixels))
    assert draw_overlay(radiograph, own, anonymous=True) == draw_overlay(blank, own, anonymous=True)


def test_the_bones_edges_stay_sharp_across_the_joint():
    radiograph, knee = measured(Phantom())
    usual, anonymous = (grey(draw_overlay(radiograph, knee, anonymous=each))[JOINT] for each in (False, True))
    compartments = np.r_[0:40, -40:0]
    assert np.nanmean(abs(usual - anonymous)[:, compartments]) < 0.15 * (np.nanmax(usual) - np.nanmin(usual))


def test_real_films_keep_their_strip(shared_data):
    with (shared_data / "knees" / "images.csv").open() as table:
        names = [row["image"] for row in csv.DictReader(table) if row["split"] == "test"][::12]
    films = [read_radiograph(shared_data / "knees" / name) for name in names]
    pictures = [draw_overlay(film, knee, anonymous=True) for film in films for knee in detect(film)]
    assert sum(np.nanmean(grey(picture)[JOINT]) > 2 * GROUND for picture in pictures) >= len(films) - 1


def shows_femur(file):
    return np.median(np.asarray(Image.open(file).convert("L"))[FEMUR]) > GROUND + 5


def test_an_overlay_that_is_drawn_after_a_review_is_anonymous_too(tmp_path):
    detect_cohort(bundled.SAMPLE, tmp_path, anonymous=True, jobs=1)
    before = {file: file.read_bytes() for file in tmp_path.glob("overlays/*")}
    with Review(tmp_path, reviewer="AB") as review:
        key = review.items()[0].key
        knee = review.load(key).knee
        review.save(key, altered(knee, points_px=knee.points_px + 3))
    assert sum(file.read_bytes() != content for file, content in before.items()) == 1
    assert not any(map(shows_femur, before))


@pytest.mark.parametrize("film", ["s1_v00.dcm", "blank.png"])
def test_a_released_folders_overlays_are_redrawn_by_any_run(tmp_path, film):
    unpack(tmp_path)
    files = list(tmp_path.glob("anonymous/overlays/*"))
    assert files and all(map(shows_femur, files))
    detect_cohort(tmp_path / "films" / film, tmp_path / "anonymous", jobs=1)
    assert not any(map(shows_femur, files))
