"""What a moved landmark does to the rest of its knee."""

from __future__ import annotations

import numpy as np

from ..core.geometry import Floats
from ..core.knee import FEMORAL_MARGIN, RIM, TIBIAL_MARGIN, Knee
from ..core.knee_scheme import KNEE_LANDMARKS, KNEE_ROWS
from .measure import remeasure


def move_landmarks(knee: Knee, points_px: Floats, *, aspect: float | None = None) -> Knee:
    """The knee with its landmarks at `points_px`, measured again.

    A landmark takes its own bone's margin along: the nearest control point moves as far as it did, the ones beside
    it less, and those at the next landmarks not at all. The rim, and the outline that gives the epicondyles, follow
    only when most of the bone's landmarks move. A moved point loses its uncertainty, which was the model's.

    `points_px` is (N, 2), as `knee.points_px`. `aspect` is a pixel's height over its width; a knee knows its own, so
    it is needed only to state another for a knee without a pixel size.
    """
    points_px = np.array(points_px, dtype=np.float64)
    shifts = np.nan_to_num(points_px - knee.points_px)
    uncertainty_px, outline_px, curves = knee.uncertainty_px, knee.outline_px, dict(knee.main.curves)
    if uncertainty_px is not None:
        unmoved = np.isclose(points_px, knee.points_px, rtol=0, atol=1e-3).all(axis=1)
        uncertainty_px = np.where(unmoved, uncertainty_px, np.nan)
    if knee.scheme.has(KNEE_LANDMARKS):
        femoral, tibial = (knee.scheme.rows(KNEE_ROWS[bone]) for bone in ("femur", "tibia"))
        for margin, rows in ((FEMORAL_MARGIN, femoral), (TIBIAL_MARGIN, tibial)) if knee.margins else ():
            curves[margin] = _carry(curves[margin], knee.points_px[rows], shifts[rows])
        femur_shift, tibia_shift = np.median(shifts[femoral], axis=0), np.median(shifts[tibial], axis=0)
        if RIM in curves:
            curves[RIM] = curves[RIM] + tibia_shift
        if outline_px is not None:
            on_femur = np.array([name.startswith("femur") for name in knee.scheme.outline], dtype=bool)[:, None]
            outline_px = outline_px + np.where(on_femur, femur_shift, tibia_shift)
    knee = knee.with_main(points_px=points_px, uncertainty_px=uncertainty_px, outline_px=outline_px, curves=curves)
    return remeasure(knee.with_main(aspect=aspect) if aspect else knee)


def _carry(controls: Floats, landmarks: Floats, shifts: Floats) -> Floats:
    """Spread the landmarks' shifts over a margin's control points.

    The weights go by the control points' order and not by distance, so dragging a landmark back undoes the edit.
    """
    placed = np.isfinite(landmarks).all(axis=1)
    if not (placed.any() and len(controls)):
        return controls
    distances = np.linalg.norm(controls - landmarks[placed, None], axis=2)
    anchors = np.nan_to_num(distances, nan=np.inf).argmin(axis=1)
    order = np.argsort(anchors, kind="stable")
    spread = [np.interp(np.arange(len(controls)), anchors[order], shift[order]) for shift in shifts[placed].T]
    return controls + np.column_stack(spread)
