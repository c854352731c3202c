from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.tracking import read_camera
from KneeLandmarksLib.tracking.cameras import triangulate
from KneeLandmarksLib.tracking.checks import check_cameras
from KneeLandmarksLib.tracking.epipolar import Epipolar, fit_epipolar
from KneeLandmarksLib.tracking.formats.mayacam import write_camera
from KneeLandmarksLib.tracking.simulation.recording import Recording

RECORDING = Recording(0, 2)
CAMERAS = RECORDING.cameras
seeds = given(st.integers(0, 10**6))
quick = settings(derandomize=True, max_examples=20, deadline=None)


def scene(seed, count, cameras=CAMERAS):
    points = np.random.default_rng(seed).uniform(-70, 70, (1, count, 3))
    return points, np.stack([camera.project(points) for camera in cameras], axis=1)


@quick
@seeds
def test_triangulation_undoes_projection(seed):
    points, pixels = scene(seed, 5)
    pixels[0, 1, 4] = np.nan
    found, errors = triangulate(CAMERAS, pixels)
    assert np.allclose(found[0, :4], points[0, :4], atol=1e-6)
    assert errors[0, :4].max() < 1e-6
    assert np.isnan(found[0, 4]).all()


@quick
@seeds
def test_the_epipolar_residual_is_a_distance_in_pixels(seed):
    (first, second), epipolar = scene(seed, 5)[1][0], Epipolar.from_cameras(*CAMERAS)
    residual, gradient, _ = epipolar.linearise(first, second)
    assert np.abs(residual).max() < 1e-6
    assert np.allclose(epipolar.linearise(first + 2 * gradient[:, :2], second + 2 * gradient[:, 2:])[0], 2, atol=0.01)


# Ten clicks now and then give a poor fit, so this holds for usual draws and not for all.
@pytest.mark.parametrize("seed", range(20))
def test_a_fit_to_one_frame_knows_how_wrong_it_is(seed):
    pixels = scene(seed, 110)[1][0]
    clicked = np.random.default_rng(seed).normal(pixels[:, :10], 1)
    residual, _, variance = fit_epipolar(*clicked, scale=1536, noise_px=1.5).linearise(*pixels[:, 10:])
    assert np.median(np.abs(residual)) < 4
    assert np.mean(np.abs(residual) < 3 * np.sqrt(variance)) > 0.9


def test_too_few_points_or_points_in_a_plane_give_no_geometry():
    points, pixels = scene(0, 12)
    assert fit_epipolar(*pixels[0, :, :5], scale=1536, noise_px=1) is None
    flat = [camera.project(points * (1, 1, 0)) for camera in CAMERAS]
    assert fit_epipolar(*flat, scale=1536, noise_px=1.5) is None


def test_a_calibration_of_something_else_is_refused():
    check_cameras(CAMERAS, RECORDING.views, RECORDING.truth_px)
    for cameras, message in (
        (CAMERAS[::-1], "do not fit"),
        (CAMERAS[:1] * 2, "same camera"),
        ([replace(camera, shape=(900, 900)) for camera in CAMERAS], "900 x 900"),
    ):
        with pytest.raises(InputError, match=message):
            check_cameras(cameras, RECORDING.views, RECORDING.truth_px)


def test_mayacam_files_round_trip_and_damage_is_named(tmp_path):
    path = tmp_path / "camera.txt"
    write_camera(path, CAMERAS[1])
    assert np.allclose(read_camera(path).projection, CAMERAS[1].projection)
    assert read_camera(path).shape == (1024, 1536)
    text = path.read_text()
    for damaged, message in ((text[:-5], "translation"), (text + "\nundistortion\n0.1\n", "distortion"), ("", "2.0")):
        path.write_text(damaged)
        with pytest.raises(InputError, match=message):
            read_camera(path)


def test_real_mayacam_files_look_at_one_place(shared_data):
    cameras = [read_camera(shared_data / "formats" / f"mayacam2_cam{number}.txt") for number in (1, 2)]
    assert cameras[0].matrix[0, 2] == pytest.approx(794.139276646)
    point, error = triangulate(cameras, np.full((1, 2, 1, 2), 880.0))
    assert np.linalg.norm(point) < 400
    assert error.max() < 100
