"""Legs drawn from numbers. Millimetres are those of a right leg: x medial, y distal, from the knee's centre."""

import math

import numpy as np
from hypothesis import strategies as st

from KneeLandmarksLib.core.geometry import Pose, scaling, transform
from KneeLandmarksLib.core.knee import Knee
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.measurement.leg.points import one_point

# Symmetric rows, lateral to medial, whose tangents are level. The notch and the middle of the spines are both at 0.
TIBIA = [(-38.5, 6), (-28, 8), (-17, 6.5), (-6, 0), (0, 3), (6, 0), (17, 6.5), (28, 8), (38.5, 6)]
FEMUR = [(-36, 1), (-24, 6), (-12, 4), (0, 0), (12, 4), (24, 6), (36, 1)]


def turned(points, laterally_deg):
    """Turned about the knee, so that what lies distally moves laterally."""
    return transform(Pose(0, 0, 1, math.radians(laterally_deg)).unit_to_image, points)


def leg_mm(hka=0.0, mldfa=88.0, mpta=87.0, fta=6.0, femur=430.0, tibia=365.0):
    """The 16 landmarks and the further points. The femur's axis is upright."""
    landmarks = np.vstack([turned(TIBIA, hka + 90 - mpta), turned(FEMUR, 90 - mldfa)])
    points = {
        "hip": np.array([0, -femur]),
        "ankle": turned([0, tibia], hka),
        "femoral_shaft": turned([0, -94], hka - fta),
        "tibial_shaft": turned([0, 106], hka),
    }
    return landmarks, points


def knee_of(landmarks, points, mm_to_px, spacing=None):
    knee = Knee.of(Scheme(KNEE_LANDMARKS), "right", transform(mm_to_px, landmarks), spacing=spacing).with_main(
        uncertainty_px=np.ones(16)
    )
    for name, point in points.items():
        knee = knee.with_part(name, one_point(name, transform(mm_to_px, point), 1.0))
    return knee


def plain_leg(**angles):
    """At 1 mm a pixel."""
    return knee_of(*leg_mm(**angles), scaling(1, 1, (150, 560)), Spacing(1, 1))


def millimetres(mm_to_px, shape):
    """The x and y of every pixel."""
    return np.moveaxis(transform(np.linalg.inv(mm_to_px), np.stack(np.mgrid[: shape[0], : shape[1]][::-1], -1)), -1, 0)


def tube(x, y, end, radius):
    """A hollow bone from the knee through `end`, as the beam sees it."""
    across = (x * end[1] - y * end[0]) / math.hypot(*end)
    outer, inner = (np.sqrt((each**2 - across**2).clip(0)) for each in (radius, 0.65 * radius))
    return (outer - inner / 2) * (x * end[0] + y * end[1] > 0)


@st.composite
def any_view(draw):
    """The matrix from millimetres to pixels of any side, turn, size and shape, and its spacing."""
    size_mm, aspect = draw(st.floats(0.1, 1.4)), draw(st.floats(0.5, 2))
    pose = Pose(500, 700, 1 / size_mm, draw(st.floats(-math.pi, math.pi)), draw(st.booleans()))
    return scaling(1, 1 / aspect) @ pose.unit_to_image, Spacing(size_mm, size_mm * aspect, calibrated=True)


def wbl_share(landmarks, points):
    """The rows are symmetric, so the tangent runs along T8 to T0, at the depth of the floor's lowest point."""
    lateral, medial = landmarks[0], landmarks[8]
    floor = (landmarks[1] + landmarks[7] - lateral - medial) / 2
    directions = np.column_stack([lateral - medial, points["hip"] - points["ankle"]])
    return np.linalg.solve(directions, points["hip"] - medial - floor)[0]
