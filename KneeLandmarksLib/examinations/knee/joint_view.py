"""What a grading network sees: the joint, upright and mirrored to a right knee."""

from __future__ import annotations

import math

import numpy as np

from ...core.geometry import Floats, Pose, Window, scaling
from ...core.knee_scheme import COMPARTMENT_LANDMARKS, KNEE_LANDMARKS, KNEE_PEAKS
from ...core.sampling import Pixels, sample

# In plateau widths, at about 0.48 mm a pixel. The joint network places its points in the same window.
JOINT = Window(224, 224, 1.38, (0.017, -0.08))

_MEDIAL, _LATERAL = ([KNEE_LANDMARKS.index(name) for name in names] for names in COMPARTMENT_LANDMARKS.values())
_PEAKS = [KNEE_LANDMARKS.index(name) for names in KNEE_PEAKS.values() for name in names]
# In the mean knee, the distances of those six pairs add up to this many plateau widths.
_PAIRS_SPAN = 4.0


def joint_pose(points: Floats) -> Pose | None:
    """Where the joint lies, from KNEEL's (16, 2) landmarks in square pixels. None if they are missing or collapsed."""
    medial = (points[_MEDIAL] - points[_LATERAL]).sum(axis=0) / _PAIRS_SPAN
    centre, width = points.mean(axis=0), float(np.linalg.norm(medial))
    if not (np.isfinite(centre).all() and width > 1):
        return None
    # The spines and the notch lie toward the hip even where bone is on bone.
    distal = centre - points[_PEAKS].mean(axis=0)
    mirrored = bool(medial[0] * distal[1] - medial[1] * distal[0] < 0)
    x, y = -medial if mirrored else medial
    return Pose(float(centre[0]), float(centre[1]), width, math.atan2(y, x), mirrored)


def joint_view(pixels: np.ndarray, aspect: float, pose: Pose, window: Window = JOINT) -> Pixels:
    """The image's grey values in a window on the joint, with the lateral side on the left."""
    return sample(pixels, scaling(1, 1 / aspect) @ pose.unit_to_image @ window.pixel_to_unit, window.shape)
