"""What a grading network sees: a band through the joint, upright and mirrored to a right knee."""

from __future__ import annotations

import math

import numpy as np
from scipy import ndimage

from ...core.geometry import Floats, Pose, Window, scaling
from ...core.knee_scheme import COMPARTMENT_LANDMARKS, KNEE_LANDMARKS, KNEE_PEAKS
from ...core.sampling import Pixels, sample, stretch

# In plateau widths: both margins with room for osteophytes, at about 0.37 mm a pixel.
BAND = Window(256, 112, 1.23, (0.0, 0.02))
# The two looks at a joint lie this many pixels apart, along both axes.
_APART = 12
JOINT = Window(BAND.columns + _APART, BAND.rows + _APART, BAND.span * (1 + _APART / BAND.columns), BAND.centre)

_MEDIAL, _LATERAL = ([KNEE_LANDMARKS.index(name) for name in names] for names in COMPARTMENT_LANDMARKS.values())
_PEAKS = [KNEE_LANDMARKS.index(name) for names in KNEE_PEAKS.values() for name in names]
# In the mean knee, the distances of those six pairs add up to this many plateau widths.
_PAIRS_SPAN = 4.0
_LEVELS = 128
# No grey level gets more than this many times its even share of the range, or a flat background would turn to noise.
_STEEPEST = 5.0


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


def looks_at(view: Pixels) -> list[Pixels]:
    """Two equalised bands of a `JOINT` view, of which one is smoothed. Together they depend less on sharpness."""
    return [equalised(ndimage.gaussian_filter(view, 1.0)[:-_APART, :-_APART]), equalised(view[_APART:, _APART:])]


def equalised(view: Pixels) -> Pixels:
    """A view with an even histogram from 0 to 1, which is nearly the same whatever curve the film was shown with."""
    levels = stretch(view, 0.2) * np.float32(_LEVELS)
    bins = np.minimum(levels.astype(np.intp), _LEVELS - 1)
    shares = np.minimum(np.bincount(bins.ravel(), minlength=_LEVELS) / bins.size, _STEEPEST / _LEVELS)
    shares = (shares / shares.sum()).astype(np.float32)
    return (np.cumsum(shares) - shares)[bins] + (levels - bins.astype(np.float32)) * shares[bins]
