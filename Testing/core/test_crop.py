"""The standard crop, on films whose every value is known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from KneeLandmarksLib import InputError, Knee
from KneeLandmarksLib.core.geometry import Pose, transform
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.core.scheme import Scheme

# An upright right knee with a level plateau, in mm from the mean of its landmarks.
POINTS_MM = np.array([(x, 3.5) for x in np.linspace(-38, 38, 9)] + [(x, -4.5) for x in np.linspace(-36, 36, 7)])
SPOT_MM = np.array([21.0, -13.0])


def knee_at(x_mm, y_mm, *, angle=0.0, mirrored=False, centre_mm=(100, 100)):
    """The knee on a film with such pixels, and the matrix from its mm to those."""
    to_film = np.diag([1 / x_mm, 1 / y_mm, 1]) @ Pose(*centre_mm, 1, angle, mirrored).unit_to_image
    return Knee.of(Scheme(KNEE_LANDMARKS), None, transform(to_film, POINTS_MM), spacing=Spacing(x_mm, y_mm)), to_film


def centre_of(pixels):
    weights = pixels * (pixels > pixels.max() / 10.0)
    return np.array([np.average(each, weights=weights) for each in np.indices(pixels.shape)[::-1]])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0.25, 0.8), st.floats(0.7, 1.4), st.floats(-3.2, 3.2), st.booleans(), st.booleans())
def test_a_spot_lands_where_its_millimetres_say_however_the_film_lies(x_mm, aspect, angle, mirrored, dark):
    knee, to_film = knee_at(x_mm, x_mm * aspect, angle=angle, mirrored=mirrored)
    y, x = np.ogrid[: 200 / x_mm / aspect, : 200 / x_mm]
    spot_px = transform(to_film, SPOT_MM)
    film = np.exp(-(((x - spot_px[0]) * x_mm) ** 2 + ((y - spot_px[1]) * x_mm * aspect) ** 2) / 18)
    crop = knee.with_main(dark_bone=dark).crop(-film if dark else film, bits=16)
    assert centre_of(crop.pixels) == pytest.approx(154.5 + SPOT_MM * 310 / 140, abs=0.05)
    assert crop.points_from_film(knee.points_px) == pytest.approx(154.5 + POINTS_MM * 310 / 140)
    assert (crop.black, crop.white) == pytest.approx((0, -1 if dark else 1), abs=0.04)
    patch = crop.patch("medial")
    assert patch.pixels.shape == (124, 124) and crop.patch("lateral").pixels.max() == 0
    assert patch.points_to_film(centre_of(patch.pixels)) == pytest.approx(spot_px, abs=0.1)
    assert patch.points_from_film(knee.points_px[8])[0] == pytest.approx(123.5 - 38 * 310 / 140)


def test_the_default_clips_5_and_1_percent_of_what_lies_on_the_film():
    knee, _ = knee_at(0.4, 0.4, centre_mm=(35, 100))
    crop = knee.crop(np.tile(np.arange(500, dtype=np.uint16)[:, None] + 1000, 500))
    assert (crop.pixels.shape, crop.pixels.dtype, crop.on_film.mean()) == (
        (310, 310),
        np.uint8,
        pytest.approx(0.75, abs=0.01),
    )
    assert (crop.black, crop.white) == pytest.approx((1075 + 0.05 * 350, 1075 + 0.99 * 350), abs=1)
    assert not crop.pixels[~crop.on_film].any() and crop.pixels.max() == 255


@pytest.mark.parametrize("pixel_mm", [0.1, 0.14, 0.3])
def test_lines_too_fine_for_the_crop_do_not_alias(pixel_mm):
    knee, _ = knee_at(pixel_mm, pixel_mm, angle=0.05, centre_mm=(20, 20))
    x_mm = np.arange(40 / pixel_mm) * pixel_mm

    def amplitude(cycles_per_crop_pixel):
        film = np.tile(np.sin(2 * np.pi * x_mm * cycles_per_crop_pixel / 0.45), (len(x_mm), 1))
        crop = knee.crop(film, size_mm=28.8, pixels=64, bits=16)
        return (crop.pixels[4:-4, 4:-4] / 65535 * (crop.white - crop.black)).std() * np.sqrt(2)

    assert amplitude(0.2) > 0.8
    assert max(map(amplitude, np.arange(0.7, 0.225 / pixel_mm, 0.07))) < 0.1


def test_a_stretched_picture_without_a_pixel_size_is_cut_in_true_shape():
    knee, _ = knee_at(0.3, 0.45, angle=0.2)
    knee = replace(knee, spacing=None).with_main(aspect=1.0, true_aspect=1.5)
    crop = knee.crop(np.zeros((600, 600)))
    assert crop.scale_source == "plateau_width"
    assert crop.points_from_film(knee.points_px) == pytest.approx(154.5 + POINTS_MM * 77 / 76 * 310 / 140)


def test_what_cannot_be_cut_is_refused_with_its_cause():
    (knee, _), film = knee_at(0.4, 0.4), np.zeros((500, 500))
    unplaced = knee.with_main(points_px=np.vstack([[np.nan, np.nan], knee.points_px[1:]]))
    for attempt, cause in (
        (lambda: knee.crop("film.dcm"), "read_radiograph"),
        (lambda: knee.crop(film, size_mm=float("nan")), "10 to 500 mm"),
        (lambda: knee.crop(film, pixels=100.5), "16 to 4096 pixels"),
        (lambda: knee.crop(film, bits=12), "8 or 16"),
        (lambda: knee.crop(film[:20, :20]), "outside this image"),
        (lambda: knee.crop(film + np.nan), "NaN"),
        (lambda: knee.crop(film).patch("inner"), "medial or lateral"),
        (lambda: unplaced.crop(film), "T0, T8"),
    ):
        with pytest.raises(InputError, match=cause):
            attempt()
