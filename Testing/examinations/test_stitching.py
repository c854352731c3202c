import math

import numpy as np
import pytest
from examinations.analytic_legs import millimetres, plain_leg, tube

from KneeLandmarksLib.core.geometry import Pose, scaling, transform
from KneeLandmarksLib.examinations.editing import measured, with_part_at
from KneeLandmarksLib.examinations.leg.stitching import has_step


@pytest.mark.parametrize(
    ("turn", "mirrored", "aspect"), [(0.06, False, 1), (math.pi / 2, True, 1), (math.pi, True, 1.5)]
)
@pytest.mark.parametrize(("end", "shaft"), [((10, 360), (10, 360)), ((0, -430), (-40, -430))])
def test_a_step_in_a_shaft_is_found_and_a_mere_change_of_brightness_is_not(turn, mirrored, aspect, end, shaft):
    mm_to_square = Pose(450, 450, 1, turn, mirrored).unit_to_image
    x, y = millimetres(scaling(1, 1 / aspect) @ mm_to_square, (round(900 / aspect), 900))
    noise, beyond = np.random.default_rng(0).normal(0, 0.3, x.shape), abs(y) > 170

    def found(shift_mm):
        pixels = (tube(x - shift_mm * beyond, y, shaft, 14) + 5 + noise) * (1 + 0.3 * beyond) + 3 * (
            abs(abs(y) - 170) < 1
        )
        bone = Pose(450, 450, 77, turn, mirrored)
        return has_step(pixels.astype(np.float32), aspect, bone, transform(mm_to_square, end))

    assert [found(shift_mm) for shift_mm in (0, 2, -7, 10, 20)] == [False, False, True, True, True]


def test_no_moved_point_mends_a_step():
    knee = with_part_at(plain_leg().with_doubts("alignment", "step_in_tibia", "doubtful_ankle"), "ankle", (150, 920))
    assert measured(knee).findings["alignment"] == ("step_in_tibia",)
