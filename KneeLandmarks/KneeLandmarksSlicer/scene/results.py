"""What detection, calibration and the user's buttons do to the knees of a plane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from KneeLandmarksLib.frontend import (
    InputError,
    Knee,
    Limb,
    Measurement,
    Osteotomy,
    Reason,
    Record,
    Scheme,
    curve_names,
    editing,
    examination_of,
    grades,
    own,
    pixel_digest,
    same_picture,
)

from . import edits, knees, legs, sources
from .planes import OF_A_FOLDER, Node, Plane


def would_lose_edits(plane: Plane, found: Record) -> bool:
    """Whether the plane has edited knees that mean nothing beside a new result: of other pixels or landmarks."""
    old = edits.record_of(plane)
    return old.touched and not editing.can_carry_over(old, found)


def show_detection(plane: Plane, found: Record, *, discard_edits: bool = False) -> Record:
    """Show a new result. Knees that a person touched stay as they left them."""
    if not discard_edits and would_lose_edits(plane, found):
        raise InputError("The edited knees belong to other pixels or landmarks. Discard them to detect again.")
    old = edits.record_of(plane)
    if discard_edits or not old.touched:
        edits.forget_steps(plane)
    else:
        found = editing.carry_over(old, found)
    # The pixel size may have been changed while the detector ran.
    record = _at_pixel_size(found, plane)
    knees.show_record(plane, record)
    return record


def add_knee(plane: Plane, found: Record) -> Limb:
    """Add the one knee of `found` to those that the plane has."""
    old = edits.record_of(plane)
    if not found.limbs:
        raise InputError("The image is too small to hold a knee.")
    if old.limbs and not editing.can_carry_over(old, found):
        raise InputError("The other knees belong to other pixels or landmarks. Press Detect first.")
    record = editing.add(old if old.limbs else replace(found, limbs=()), found.limbs[0].knee, edits.reviewer())
    knees.show_record(plane, record)
    return max(record.limbs, key=lambda limb: limb.id)


def apply_pixel_size(volume: Node) -> None:
    """Measure the volume's knees at the pixel size that it has now."""
    for plane in {drawn.plane for drawn in knees.drawn_knees() if drawn.plane.volume is volume}:
        knees.show_record(plane, _at_pixel_size(edits.record_of(plane), plane))


def swap_side(plane: Plane, limb_id: int) -> None:
    """Call a right knee left, or a left one right. Medial and lateral stay as they are."""
    knee = edits.record_of(plane).limb(limb_id).knee
    edits.change(plane, limb_id, knee, replace(knee, side="left" if knee.side == "right" else "right"))


def set_flag(plane: Plane, limb_id: int, flag: Reason, raised: bool) -> Knee | None:
    """Raise or clear a flag that a reader may set.

    Returns the knee if the flag had kept its curves from being found, so that they must now be read off the image.
    """
    knee = edits.record_of(plane).limb(limb_id).knee
    flagged = knee.flagged({flag: raised})
    if not raised and examination_of(knee).curves and not curve_names(knee):
        return flagged
    edits.change(plane, limb_id, knee, flagged)
    return None


def set_grade(plane: Plane, limb_id: int, value: int | None, name: str | None = None) -> None:
    """Give a reader's grade or, with None, go back to the model's."""
    knee = edits.record_of(plane).limb(limb_id).knee
    edits.change(plane, limb_id, knee, grades.with_grade(knee, value, name))


def place_part(plane: Plane, limb_id: int, name: str, at_px: tuple[float, float]) -> None:
    """Put a further part of the limb at (x, y)."""
    record = edits.record_of(plane)
    if not all(-0.5 <= at < size - 0.5 for at, size in zip(at_px, plane.shape[::-1], strict=True)):
        raise InputError("That point lies outside the image.")
    knee = record.limb(limb_id).knee
    edits.change(plane, limb_id, knee, editing.with_part_at(knee, name, at_px))


def set_plan(plane: Plane, limb_id: int, plan: Osteotomy | None) -> None:
    """Plan an osteotomy on a leg or, with None, take its plan away."""
    record = edits.record_of(plane)
    knees.show_record(plane, record.with_limb(legs.with_plan(record.limb(limb_id), plan, edits.reviewer())))


def apply_measurements(scheme: Scheme, measurements: Sequence[Measurement]) -> None:
    """Give the scene's knees of a scheme these own measurements. Those of a results folder keep the folder's."""
    for plane in {drawn.plane for drawn in knees.drawn_knees() if drawn.limb.knee.scheme == scheme}:
        if not plane.volume.GetAttribute(OF_A_FOLDER):
            knees.show_record(plane, own.redefined(edits.record_of(plane), measurements))


def reset(plane: Plane, limb_id: int) -> None:
    """Go back to the model's answer."""
    limb = edits.record_of(plane).limb(limb_id)
    edits.change(plane, limb_id, limb.knee, replace(limb.automatic or limb.knee, spacing=limb.knee.spacing))


def remove(plane: Plane, limb_id: int) -> None:
    """Delete a knee."""
    record = edits.record_of(plane)
    knees.show_record(plane, replace(record, limbs=tuple(limb for limb in record.limbs if limb.id != limb_id)))


def is_outdated(plane: Plane, record: Record) -> bool:
    """Whether the volume now holds another picture than the one that was measured."""
    return bool(record.limbs) and not same_picture(
        record.picture, _digest(plane, plane.volume.GetImageData().GetMTime())
    )


def exported(plane: Plane) -> tuple[Record, str]:
    """The plane's record as files should hold it, and what they should call its image."""
    # The markups must land on the file when it is loaded afresh, whatever has been done to this volume.
    geometry = np.array(sources.facts_of(plane).pixel_to_lps or plane.pixel_to_lps)
    name = plane.name.replace("/", "_")
    return replace(edits.record_of(plane), pixel_to_lps=geometry), str(sources.image_path(plane) or name)


@lru_cache(maxsize=1)
def _digest(plane: Plane, modified_time: int) -> str:
    """Cached, because it is asked for at every step of a drag."""
    digest = pixel_digest(plane.pixels())
    return sources.facts_of(plane).raw_picture(digest) or digest


def _at_pixel_size(record: Record, plane: Plane) -> Record:
    radiograph = sources.describe(plane)
    spacing, aspect = radiograph.spacing, radiograph.aspect

    def is_current(knee: Knee) -> bool:
        # Two sizes are equal whether or not both sides were given, which decides whether a stretch counts.
        return knee.spacing == spacing and replace(knee, spacing=spacing).stretch == knee.stretch

    limbs = (limb if is_current(limb.knee) else editing.at_pixel_size(limb, spacing, aspect) for limb in record.limbs)
    return replace(record, limbs=tuple(limbs), spacing=spacing, aspect=aspect)
