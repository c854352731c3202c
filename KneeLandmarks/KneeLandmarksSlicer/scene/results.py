"""What detection, calibration and the user's buttons do to the knees of a plane."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from KneeLandmarksLib.cohort import edits
from KneeLandmarksLib.cohort.film import Entry, FilmResult
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.knee import Knee
from KneeLandmarksLib.core.radiograph import Radiograph, pixel_digest

from ..background.tasks import Question
from . import knees, sources
from .planes import Node, Plane


def question(plane: Plane, model_folder: Path | None, near_px: tuple[float, float] | None = None) -> Question:
    """What to ask the detector."""
    radiograph = sources.with_pixels(plane)
    return Question(radiograph, sources.options_of(plane.volume).side, model_folder, near_px)


def would_lose_edits(plane: Plane, found: FilmResult) -> bool:
    """Whether the plane has edited knees that mean nothing beside a new result: of other pixels or landmarks."""
    old = knees.film_of(plane)
    return any(entry.kept for entry in old.entries) and not edits.can_carry_over(old, found)


def show_detection(plane: Plane, found: FilmResult, *, discard_edits: bool = False) -> FilmResult:
    """Show a new result. Knees that a person touched stay as they left them."""
    if not discard_edits:
        if would_lose_edits(plane, found):
            raise InputError("The edited knees belong to other pixels or landmarks. Discard them to detect again.")
        found = edits.carry_over(knees.film_of(plane), found)
    # The pixel size may have been changed while the detector ran.
    film = _at_pixel_size(found, sources.describe(plane))
    knees.show_film(plane, film)
    return film


def add_knee(plane: Plane, found: FilmResult) -> Entry:
    """Add the one knee of `found` to those that the plane has."""
    old = knees.film_of(plane)
    if not found.entries:
        raise InputError("The image is too small to hold a knee.")
    if old.entries and not edits.can_carry_over(old, found):
        raise InputError("The other knees belong to other pixels or landmarks. Press Detect first.")
    film = edits.add(old if old.entries else replace(found, entries=()), found.entries[0].knee, knees.reviewer())
    knees.show_film(plane, film)
    return max(film.entries, key=lambda entry: entry.id)


def apply_pixel_size(volume: Node) -> None:
    """Measure the volume's knees at the pixel size that it has now."""
    for plane in {drawn.plane for drawn in knees.drawn_knees() if drawn.plane.volume is volume}:
        knees.show_film(plane, _at_pixel_size(knees.film_of(plane), sources.describe(plane)))


def swap_side(plane: Plane, entry_id: int) -> None:
    """Call a right knee left, or a left one right. Medial and lateral stay as they are."""
    film, entry = _find(plane, entry_id)
    knee = replace(entry.knee, side="left" if entry.knee.side == "right" else "right")
    knees.show_film(plane, edits.with_entry(film, edits.edit(entry, knee, knees.reviewer(), aspect=film.aspect)))


def reset(plane: Plane, entry_id: int) -> None:
    """Go back to the model's answer."""
    film, entry = _find(plane, entry_id)
    knees.show_film(plane, edits.with_entry(film, Entry(entry.id, entry.automatic or entry.knee)))


def remove(plane: Plane, entry_id: int) -> None:
    """Delete a knee."""
    film, entry = _find(plane, entry_id)
    knees.show_film(plane, replace(film, entries=tuple(each for each in film.entries if each is not entry)))


def is_outdated(plane: Plane, film: FilmResult) -> bool:
    """Whether the volume now holds another picture than the one that was measured."""
    return bool(film.entries) and film.pixel_digest != _digest(plane, plane.volume.GetImageData().GetMTime())


@lru_cache(maxsize=1)
def _digest(plane: Plane, modified_time: int) -> str:
    """Kept, because it is asked for at every step of a drag."""
    digest = pixel_digest(plane.pixels())
    return sources.facts_of(plane).raw_pictures.get(digest, digest)


def _find(plane: Plane, entry_id: int) -> tuple[FilmResult, Entry]:
    film = knees.film_of(plane)
    for entry in film.entries:
        if entry.id == entry_id:
            return film, entry
    raise InputError("That knee is no longer in the scene.")


def _at_pixel_size(film: FilmResult, radiograph: Radiograph) -> FilmResult:
    def measured(knee: Knee | None) -> Knee | None:
        if knee is None or knee.spacing == radiograph.spacing:
            return knee
        return edits.measured(replace(knee, spacing=radiograph.spacing), radiograph.aspect)

    entries = tuple(
        replace(each, automatic=measured(each.automatic), kept=measured(each.kept)) for each in film.entries
    )
    return replace(film, entries=entries, spacing=radiograph.spacing, aspect=radiograph.aspect)
