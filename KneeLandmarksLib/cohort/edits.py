"""What people do to a film's knees, and how that outlives a new detection. Nothing here touches a file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats
from ..core.knee import Knee, Reason
from .film import Entry, FilmResult, Verdict

# Smaller moves are the rounding of a file, or of Slicer's scene.
_UNMOVED_PX = 0.01
# Two knees closer than this share of their width are the same knee.
_SAME_KNEE = 0.4


def measured(knee: Knee, aspect: float) -> Knee:
    """The knee measured again, and flagged for its size according to its points and pixel size as they are now."""
    # A run that meets no edit never needs these, nor the scipy that they load.
    from ..detection.checks import ADULT_PLATEAU_MM
    from ..measurement.measure import remeasure

    knee = remeasure(knee, aspect=aspect)
    reasons = set(knee.reasons) - {Reason.IMPLAUSIBLE_SIZE}
    least_mm, most_mm = ADULT_PLATEAU_MM
    if not least_mm <= knee.measurements.get("plateau_width_mm", least_mm) <= most_mm:
        reasons.add(Reason.IMPLAUSIBLE_SIZE)
    return replace(knee, reasons=tuple(reason for reason in Reason if reason in reasons))


def changes(before: Knee, after: Knee) -> list[str]:
    """The names of what differs: landmarks, `femoral_margin`, `tibial_margin`, `outline`, `side` and `spacing`."""
    old, new = before.margins, after.margins
    differs = {
        **dict(zip(before.scheme.landmarks, _moved(before.points_px, after.points_px), strict=True)),
        "femoral_margin": _curves_differ(old.femur_px if old else None, new.femur_px if new else None),
        "tibial_margin": _curves_differ(old.tibia_px if old else None, new.tibia_px if new else None),
        "outline": _curves_differ(before.outline_px, after.outline_px),
        "side": before.side != after.side,
        "spacing": before.spacing != after.spacing,
    }
    return [name for name, different in differs.items() if different]


def edit(entry: Entry, edited: Knee, who: str, *, aspect: float = 1.0) -> Entry:
    """The entry with the points, margins, outline, side and pixel size of `edited`, measured again.

    An acceptance was of the knee as it stood, so an edit withdraws it.
    """
    before = entry.knee
    if edited.scheme != before.scheme or edited.points_px.shape != before.points_px.shape:
        raise InputError("An edited knee must have the landmarks of the knee that it replaces.")
    changed = changes(before, edited)
    if not changed:
        return entry
    moved = _moved(before.points_px, edited.points_px)
    knee = replace(
        before,
        side=edited.side,
        spacing=edited.spacing,
        points_px=np.where(moved[:, None], edited.points_px, before.points_px),
        uncertainty_px=None if before.uncertainty_px is None else np.where(moved, np.nan, before.uncertainty_px),
        outline_px=edited.outline_px,
        margins=edited.margins,
    )
    edits = {**entry.edits, **dict.fromkeys(changed, who)}
    if entry.automatic:
        undone = set(changed) - set(changes(entry.automatic, knee))
        edits = {name: person for name, person in edits.items() if name not in undone}
    entry = replace(entry, kept=measured(knee, aspect), edits=edits)
    return judge(entry, "", who) if entry.verdict == "accepted" else entry


def judge(entry: Entry, verdict: Verdict, who: str) -> Entry:
    """The entry accepted, rejected, or with its verdict withdrawn."""
    untouched = not verdict and not entry.edits and entry.automatic is not None
    return replace(entry, kept=None if untouched else entry.knee, verdict=verdict, reviewer=who if verdict else "")


def add(film: FilmResult, knee: Knee, who: str) -> FilmResult:
    """The film with a knee that the model missed, measured at the film's pixel size. Its id is the highest."""
    if not np.isfinite(knee.points_px).any():
        raise InputError("A knee needs at least one placed point.")
    if nearest(knee, [entry for entry in film.entries if entry.verdict != "rejected"]):
        raise InputError("This image already has a knee there. Edit that one, or reject it first.")
    knee = measured(replace(knee, spacing=knee.spacing or film.spacing), film.aspect)
    entry = Entry(max((entry.id for entry in film.entries), default=0) + 1, None, knee, edits={"added": who})
    return replace(film, entries=_across([*film.entries, entry]))


def with_entry(film: FilmResult, entry: Entry) -> FilmResult:
    """The film with this entry in place of the one that has its id."""
    return replace(film, entries=tuple(entry if old.id == entry.id else old for old in film.entries))


def can_carry_over(old: FilmResult, new: FilmResult) -> bool:
    """Whether reviews of `old` still mean something for `new`: the same picture, and the same landmarks."""
    landmarks = {entry.knee.scheme.landmarks for entry in (*old.entries, *new.entries)}
    return bool(new.error) or (old.pixel_digest == new.pixel_digest and len(landmarks) <= 1)


def carry_over(old: FilmResult, new: FilmResult) -> FilmResult:
    """A new result for a picture, in which every knee that a person touched stays as they left it."""
    if new.error:
        return replace(old, error=new.error, model=new.model)
    reviewed = [entry for entry in old.entries if entry.kept]
    if not reviewed:
        return new
    unclaimed, entries = list(new.entries), []
    # A knee that replaced a rejected one has the first claim.
    for entry in sorted(reviewed, key=lambda entry: entry.verdict == "rejected"):
        match = nearest(entry.automatic or entry.knee, unclaimed)
        if match:
            unclaimed.remove(match)
        entries.append(_updated(entry, match.knee if match else None, new))
    free_ids = [n for n in range(1, len(reviewed) + len(unclaimed) + 1) if all(n != entry.id for entry in reviewed)]
    entries += [replace(entry, id=id_) for entry, id_ in zip(unclaimed, free_ids, strict=False)]
    return replace(new, entries=_across(entries))


def nearest(knee: Knee, entries: Iterable[Entry]) -> Entry | None:
    """The entry that lies where `knee` does, if any."""
    distances = {entry: float(np.linalg.norm(_centre(entry.knee) - _centre(knee))) for entry in entries}
    close = [entry for entry, distance in distances.items() if distance <= _SAME_KNEE * _width(entry.knee)]
    return min(close, key=distances.__getitem__, default=None)


def _updated(entry: Entry, automatic: Knee | None, film: FilmResult) -> Entry:
    """The person's points under the new run's pixel size, side and flags, where the person did not set those."""
    knee = entry.knee
    if "spacing" not in entry.edits:
        knee = replace(knee, spacing=film.spacing)
    # A fit that swaps medial and lateral says nothing about the person's knee.
    if automatic and (np.linalg.norm(automatic.points_px - knee.points_px, axis=1) < _width(knee) / 4).mean() > 0.5:
        side = knee.side if "side" in entry.edits else automatic.side
        knee = replace(knee, side=side, reasons=automatic.reasons, doubt=automatic.doubt)
    return replace(entry, automatic=automatic, kept=measured(knee, film.aspect))


def _moved(before: Floats, after: Floats) -> np.ndarray:
    return np.asarray(~np.isclose(before, after, rtol=0, atol=_UNMOVED_PX, equal_nan=True).all(axis=1))


def _curves_differ(before: Floats | None, after: Floats | None) -> bool:
    if before is None or after is None:
        return before is not after
    return before.shape != after.shape or bool(_moved(before, after).any())


def _placed(knee: Knee) -> Floats:
    points = knee.points_px[np.isfinite(knee.points_px).all(axis=1)]
    return points if len(points) else np.zeros((1, 2))


def _centre(knee: Knee) -> Floats:
    return _placed(knee).mean(axis=0)


def _width(knee: Knee) -> float:
    # A scheme of one point has no extent.
    return max(float(np.linalg.norm(np.ptp(_placed(knee), axis=0))), 20.0)


def _across(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    return tuple(sorted(entries, key=lambda entry: _centre(entry.knee)[0]))
