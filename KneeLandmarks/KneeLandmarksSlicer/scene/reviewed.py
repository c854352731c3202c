"""One image of a results folder in the scene, with its edits passed on to the folder."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from KneeLandmarksLib.cohort.edits import changes
from KneeLandmarksLib.cohort.film import Verdict
from KneeLandmarksLib.core.radiograph import Radiograph

from . import knees, sources
from .planes import Plane

if TYPE_CHECKING:
    from KneeLandmarksLib.cohort.review import Review


class ReviewedImage:
    """`film` is what the folder held at the last save."""

    def __init__(self, review: Review, film_id: int, radiograph: Radiograph, name: str) -> None:
        self.film_id, self.film, self._review = film_id, review.film(film_id), review
        self.plane = Plane.of(sources.load_radiograph(replace(radiograph, spacing=self.film.spacing), name))
        # A knee that is added now must get the pixel size that the others were given in an earlier visit.
        if spacing := next((entry.knee.spacing for entry in self.film.entries if "spacing" in entry.edits), None):
            sources.set_options(self.plane.volume, mode="typed", spacing=spacing)
        knees.show_film(self.plane, self.film)

    def save(self) -> bool:
        """Write the scene's edits to the folder. Returns whether there were any."""
        if not self.plane.exists:
            return False
        self._review.reviewer = knees.reviewer()
        shown, saved = knees.film_of(self.plane).entries, {entry.id: entry.knee for entry in self.film.entries}
        edited = [entry for entry in shown if entry.id not in saved or changes(saved[entry.id], entry.knee)]
        for entry in edited:
            if entry.id in saved:
                self.film = self._review.save((self.film_id, entry.id), entry.knee).film
            else:
                self.film = self._review.add(self.film_id, entry.knee).film
        # A knee whose nodes were deleted comes back: only a rejection takes it out of the results.
        if edited or len(shown) < len(saved):
            knees.show_film(self.plane, self.film)
        return bool(edited)

    def judge(self, entry_id: int, verdict: Verdict) -> None:
        """Accept or reject a knee as the scene shows it."""
        self.save()
        self.film = self._review.set_verdict((self.film_id, entry_id), verdict).film
        knees.show_film(self.plane, self.film)

    def remove(self) -> None:
        """Take the image and its knees out of the scene."""
        knees.remove_volume(self.plane.volume)
