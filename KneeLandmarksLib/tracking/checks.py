"""Checks that labels and calibrations belong to the views."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats
from .cameras import Camera, triangulate
from .frames import Frames, inside
from .points import Labels

MOST_POINTS = 200


def check_labels(labels: Labels, views: Sequence[Frames]) -> None:
    """Refuse labels that cannot be of these views."""
    if len(set(labels.names)) < len(labels.names):
        raise InputError("Two labelled points have the same name; rename one.")
    if len(labels.names) > MOST_POINTS:
        raise InputError(f"The labels have {len(labels.names):,} points; the limit is {MOST_POINTS}.")
    for frame, points in labels.frames.items():
        if np.shape(points) != (len(views), len(labels.names), 2):
            raise InputError(
                f"Labels must be (views, points, 2), here {(len(views), len(labels.names), 2)}; "
                f"frame {frame + 1} has {np.shape(points)}."
            )
        if not 0 <= frame < views[0].count:
            raise InputError(
                f"Frame {frame + 1} is labelled, but {views[0].name} has {views[0].count} frames. "
                "Are the labels for another video?"
            )
        for view, shape in zip(views, points, strict=True):
            for point in np.flatnonzero(np.isfinite(shape).all(axis=1) & ~inside(shape, view.shape, margin_px=1)):
                raise InputError(
                    f"{labels.names[point]} is labelled at ({shape[point, 0]:g}, {shape[point, 1]:g}) in frame "
                    f"{frame + 1}, outside the {view.shape[1]} x {view.shape[0]} pixels of {view.name}. "
                    "Are the labels for another video?"
                )


def check_cameras(cameras: Sequence[Camera], views: Sequence[Frames], labels_px: Floats | None) -> None:
    """Refuse a calibration that would give wrong 3D points. No cameras are fine."""
    if not cameras:
        return
    if len(cameras) != 2 or len(views) != 2:
        raise InputError(f"3D points need two views and two calibrations; got {len(views)} and {len(cameras)}.")
    for camera, view in zip(cameras, views, strict=True):
        # XMALab writes the width first, and Autoscoper's manual says the height.
        if sorted(camera.shape) != sorted(view.shape):
            raise InputError(
                f"The calibration of {view.name} is for {camera.shape[1]} x {camera.shape[0]} pixels, "
                f"and its frames have {view.shape[1]} x {view.shape[0]}."
            )
    first, second = (camera.rotation.T @ camera.translation for camera in cameras)
    if np.allclose(first, second):
        raise InputError("The two calibrations are of the same camera.")
    errors = np.zeros(0) if labels_px is None else triangulate(cameras, labels_px)[1]
    if np.isfinite(errors).any() and (typical := np.nanmedian(errors)) > _largest_reprojection_px(views):
        raise InputError(
            f"The labels do not fit the calibration: their reprojection error is {typical:.1f} px. Are the files "
            "in the order of the views, and are the videos and labels undistorted, as MayaCam files assume?"
        )


def reprojection_notes(names: Sequence[str], reprojection_px: Floats, views: Sequence[Frames]) -> list[str]:
    """A warning about the points whose two views disagree on average, given (frames, points) reprojection errors."""
    means = np.ma.masked_invalid(reprojection_px).mean(axis=0).filled(0)
    apart = [
        f"{name} ({mean:.1f} px)"
        for name, mean in zip(names, means, strict=True)
        if mean > _largest_reprojection_px(views)
    ]
    advice = "Check their labels and the calibration before you use their 3D positions."
    return [f"The two views disagree about {', '.join(apart)}. {advice}"] if apart else []


def _largest_reprojection_px(views: Sequence[Frames]) -> float:
    return max(views[0].shape) / 400
