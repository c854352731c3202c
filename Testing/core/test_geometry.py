import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from KneeLandmarksLib.core import filters
from KneeLandmarksLib.core.geometry import Pose, Window, fit_pose, resized_to_original, scaling, transform
from KneeLandmarksLib.core.sampling import (
    block_means,
    inside_image,
    percentiles,
    sample,
    sample_evenly,
    shrink,
    stretch,
)
from KneeLandmarksLib.core.shapes import fit_shape_model

quick = settings(derandomize=True, deadline=None, max_examples=40)
poses = st.builds(Pose, st.floats(-500, 500), st.floats(-500, 500), st.floats(5, 900), st.floats(-3, 3), st.booleans())
SHAPE = np.array([(-0.5, 0.1), (-0.1, -0.2), (0.2, -0.1), (0.5, 0.2), (-0.1, 0.0)])


def blob(shape, centre, sigma):
    rows, columns = np.indices(shape)
    return np.exp(-((columns - centre[0]) ** 2 + (rows - centre[1]) ** 2) / (2 * sigma**2))


def centroid(image):
    rows, columns = np.indices(image.shape)
    return np.array([(image * columns).sum(), (image * rows).sum()]) / image.sum()


@quick
@given(poses, st.integers(0, 4))
def test_a_pose_is_recovered_from_its_points_with_one_missing(pose, missing):
    points = transform(pose.unit_to_image, SHAPE)
    points[missing] = np.nan
    assert fit_pose(SHAPE, points, mirrored=pose.mirrored).unit_to_image == pytest.approx(pose.unit_to_image, abs=1e-6)


@quick
@given(poses, poses)
def test_a_moved_pose_follows_its_points(pose, move):
    expected = transform(move.unit_to_image, transform(pose.unit_to_image, SHAPE))
    assert transform(pose.moved(move.unit_to_image).unit_to_image, SHAPE) == pytest.approx(expected, abs=1e-4)


def test_a_window_is_centred_and_spans_its_width_edge_to_edge():
    corners = transform(Window(200, 100, 2.0, (0.1, -0.2)).pixel_to_unit, [(-0.5, -0.5), (199.5, 99.5)])
    assert corners == pytest.approx(np.array([(-0.9, -0.7), (1.1, 0.3)]))


@quick
@given(st.floats(0.5, 7), st.floats(-3, 3), st.booleans(), st.floats(0.7, 1.4), st.floats(-1, 1))
def test_sampling_keeps_a_blob_where_the_matrix_says(step, angle, mirrored, aspect, offset):
    centre = (300.3 + offset, 290.6 - offset)
    matrix = scaling(1, 1 / aspect) @ Pose(300, 290 * aspect, step, angle, mirrored).unit_to_image
    matrix = matrix @ scaling(1, 1, (-32, -30))
    seen = sample(blob((600, 620), centre, 2 + 2 * step), matrix, (60, 64))
    assert centroid(seen) == pytest.approx(transform(np.linalg.inv(matrix), centre), abs=0.03)


def test_sampling_damps_a_fine_grid_pattern_tenfold():
    stripes = np.tile([0, 1000], (400, 200)).astype(np.uint16)
    assert np.ptp(sample(stripes, scaling(4.3, 4.3, (20, 20)), (60, 60))) < 100


@pytest.mark.parametrize("step", [1.6, 2.2, 2.8, 3.0, 4.3, 7.7])
def test_sampling_aliases_no_more_than_a_triangular_filter_and_keeps_nearly_as_much_detail(step):
    """The networks were trained on whole blocks that such a filter had reduced further."""
    noise, reduced = np.random.default_rng(0).normal(size=(700, 700)), (round(700 * 1.45 / step),) * 2
    too_fine = np.maximum(abs(np.fft.fftfreq(700)[:, None]), np.fft.rfftfreq(700)) > 0.5 / step
    fine = np.fft.irfft2(np.fft.rfft2(noise) * too_fine)
    matrix = Pose(350, 350, step, 0.06).unit_to_image @ scaling(1, 1, (-32, -32))
    to_reduced = np.linalg.solve(resized_to_original(reduced, noise.shape), matrix)

    def against_the_filter(image):
        filtered = ndimage.affine_transform(
            shrink(block_means(image, int(step / 1.45)), reduced),
            to_reduced[1::-1, 1::-1],
            to_reduced[1::-1, 2],
            (64, 64),
            order=1,
        )
        return sample(image, matrix, (64, 64)).std() / filtered.std()

    assert against_the_filter(fine) < 1.05
    assert against_the_filter(noise - fine) > 0.92


@quick
@given(st.floats(-20, 60), st.floats(0.3, 1.2), st.floats(-3, 3), st.booleans())
def test_even_sampling_is_the_quadratic_spline_and_knows_what_is_inside(x, step, angle, mirrored):
    image = np.random.default_rng(0).random((40, 50))
    matrix = Pose(x, 17.31, step, angle, mirrored).unit_to_image
    columns, rows = np.moveaxis(transform(matrix, np.moveaxis(np.indices((30, 20))[::-1], 0, -1)), -1, 0)
    expected = ndimage.map_coordinates(image, [rows, columns], order=2, mode="nearest", prefilter=False)
    # OpenCV 4 rounds a point to 1/32 of a pixel.
    assert sample_evenly(image, matrix, (30, 20)) == pytest.approx(expected, abs=0.02)
    depth = np.minimum(25 - abs(columns - 24.5), 20 - abs(rows - 19.5))
    assert (inside_image(image.shape, matrix, (30, 20)) == (depth > 0))[abs(depth) > 1e-9].all()


@quick
@given(st.integers(1, 5), st.integers(1, 5), st.sampled_from(["u1", "u2", "i2", "i4", "f4", "f8"]))
def test_block_means_are_means_and_leave_the_image_alone(width, height, dtype):
    image = np.random.default_rng(0).integers(0, 250, (23, 17)).astype(dtype)[::-1].T
    before, (rows, columns) = image.copy(), (17 // height, 23 // width)
    blocks = image[: rows * height, : columns * width].reshape(rows, height, columns, width)
    assert block_means(image, width, height) == pytest.approx(blocks.mean(axis=(1, 3)), rel=1e-6)
    assert (image == before).all()


@quick
@given(st.integers(1, 200), st.floats(0, 100))
def test_percentiles_are_numpys(count, percent):
    values, percents = np.random.default_rng(count).normal(size=count), [0, percent, 100]
    assert percentiles(values, percents) == pytest.approx(np.percentile(values, percents), abs=1e-6)


def test_the_filters_are_scipys():
    image = np.random.default_rng(0).random((30, 40), np.float32)
    assert filters.blurred(image, 1.6) == pytest.approx(ndimage.gaussian_filter(image, 1.6), abs=1e-6)
    assert filters.slopes_along_rows(image) == pytest.approx(ndimage.gaussian_filter1d(image, 1, order=1), abs=1e-6)
    assert (filters.local_minima(image, 1, 5) == ndimage.minimum_filter1d(image, 5)).all()
    assert (filters.without_thin_lines(image, 7) == ndimage.grey_opening(image, 7)).all()


def test_sampling_far_outside_continues_the_edge():
    assert sample(np.arange(12.0).reshape(3, 4), scaling(1, 1, (100, 100)), (2, 2)) == pytest.approx(11)


@pytest.mark.parametrize("shape", [(100, 133), (41, 57)])
def test_points_of_a_shrunk_image_map_back(shape):
    image = blob((301, 400), (170.4, 120.2), 15)
    back = transform(resized_to_original(shape, image.shape), centroid(shrink(image, shape)))
    assert back == pytest.approx((170.4, 120.2), abs=0.05)


def test_a_small_bright_marker_does_not_use_up_the_range():
    image = np.tile(np.linspace(0, 4000, 200), (200, 1))
    image[:6, :6] = 65535
    assert stretch(image)[100, 100] == pytest.approx(0.5, abs=0.02)


def test_the_shape_model_accepts_usual_shapes_and_not_a_stray_point():
    rng = np.random.default_rng(0)
    sides = rng.random(40) < 0.5
    shapes = [
        transform(
            Pose(*rng.uniform(50, 300, 3), rng.normal(0, 0.1), side).unit_to_image, SHAPE * (1, rng.normal(1, 0.1))
        )
        for side in sides
    ]
    model = fit_shape_model(shapes, sides)
    assert math.dist(model.mean[0], model.mean[3]) == pytest.approx(1.0, abs=0.02)
    assert model.residual(SHAPE * (-100, 115), mirrored=True) < 0.005
    stray = SHAPE * 100
    stray[4, 0] += 20
    assert model.residual(stray, mirrored=False) > 0.1
