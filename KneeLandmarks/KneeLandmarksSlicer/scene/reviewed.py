"""One image of a results folder in the scene, with its edits passed on to the folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import slicer

from KneeLandmarksLib.frontend import Knee, Radiograph, Verdict, changes, editing, merge

from . import edits, knees, sources
from .planes import Node, Plane, fill_volume

if TYPE_CHECKING:
    from KneeLandmarksLib.cohort.review import Review


class ReviewedImage:
    """`record` is what the folder held at the last save.

    When an edit collides with another reader's, `prefers_own` is given the message, and says whose is to count.
    It takes over the `volume` of the image before, and with it the markups, since making nodes anew is slow.
    """

    def __init__(
        self,
        review: Review,
        film_id: int,
        radiograph: Radiograph,
        name: str,
        prefers_own: Callable[[str], bool],
        volume: Node = None,
    ) -> None:
        self.film_id, self._review, self._prefers_own = film_id, review, prefers_own
        self._saving = False
        # Read first: a failure must not leave the last image's knees on this one.
        self.record = review.film(film_id)
        if volume:
            edits.forget_steps(Plane.of(volume))
            # Slicer finds a window for the new pixels only when this is switched on again.
            volume.GetDisplayNode().SetAutoWindowLevel(0)
            with slicer.util.NodeModify(volume):
                volume.SetName(name)
                fill_volume(volume, radiograph)
                sources.remember(volume, radiograph)
            volume.GetDisplayNode().SetAutoWindowLevel(1)
        else:
            volume = sources.load_radiograph(radiograph, name)
            knees.keep_in_folder(volume)
        self.plane = Plane.of(volume)
        knees.show_record(self.plane, self.record)
        # A knee that is added now must get the pixel size that the others were given in an earlier visit.
        typed = (limb.knee.spacing for limb in self.record.limbs if "spacing" in limb.decisions.edits)
        if spacing := next(typed, None):
            sources.set_options(self.plane.volume, mode="typed", spacing=spacing)

    @property
    def can_pass_on(self) -> bool:
        """Whether the next image can have the volume: it has no drag, option, transform, line or segmentation."""
        volume, kinds = self.plane.volume, ("vtkMRMLMarkupsLineNode", "vtkMRMLSegmentationNode")
        if not self.plane.exists or edits.is_dragging() or volume.GetParentTransformNode():
            return False
        nodes = (node for kind in kinds for node in slicer.util.getNodesByClass(kind))
        has_own = any(node.GetNodeReference(knees.VOLUME_REFERENCE) is volume for node in nodes)
        return not has_own and sources.options_of(volume) == sources.Options()

    def save(self) -> bool:
        """Write the scene's edits to the folder. Returns whether there were any."""
        # Timers go on while a collision's question is open.
        if self._saving or not self.plane.exists:
            return False
        self._saving = True
        try:
            return self._save()
        finally:
            self._saving = False

    def judge(self, limb_id: int, verdict: Verdict, reason: str | None, findings: Sequence[str], comment: str) -> None:
        """Judge findings of a knee as the scene shows it. If the folder has it otherwise, show that and raise."""
        seen = edits.record_of(self.plane).limb(limb_id)
        self.save()
        now = self._review.film(self.film_id).limb(limb_id)
        if changed := changes(seen.knee, now.knee) or (["the readings"] if seen.readers != now.readers else []):
            self._show_saved()
            raise editing.CollisionError(
                f"No verdict was given: {', '.join(changed)} of this knee changed meanwhile. Look at it again."
            )
        try:
            for finding in findings:
                self._review.set_verdict((self.film_id, limb_id), verdict, reason, finding=finding, comment=comment)
                comment = ""
        finally:
            self._show_saved()

    def comment(self, limb_id: int, text: str) -> None:
        """Keep a remark on a knee, without a verdict."""
        self._review.reviewer = edits.reviewer()
        self._review.comment((self.film_id, limb_id), text)

    def remove(self) -> None:
        """Take the image and its knees out of the scene."""
        knees.remove_volume(self.plane.volume)

    def _save(self) -> bool:
        self._review.reviewer = edits.reviewer()
        shown, saved = edits.record_of(self.plane).limbs, {limb.id: limb.knee for limb in self.record.limbs}
        edited = [limb for limb in shown if limb.id not in saved or changes(saved[limb.id], limb.knee)]
        given_up = {}
        for limb in edited:
            if limb.id not in saved:
                self._review.add(self.film_id, limb.knee)
            elif own := self._save_knee(limb.id, saved[limb.id], limb.knee):
                given_up[limb.id] = own
        plans = {limb.id: limb.plan for limb in self.record.limbs}
        for limb in (limb for limb in shown if limb.plan != plans.get(limb.id, limb.plan)):
            self._review.save_plan((self.film_id, limb.id), limb.plan)
            edited.append(limb)
        # A knee whose nodes were deleted comes back: only a rejection takes it out of the results.
        if edited or len(shown) < len(saved):
            self._show_saved()
        for limb_id, own in given_up.items():
            edits.offer_redo(self.plane, limb_id, own)
        return bool(edited)

    def _save_knee(self, limb_id: int, base: Knee, knee: Knee) -> Knee | None:
        """Returns the reader's own version if it gave way to another's."""
        key = self.film_id, limb_id
        while True:
            try:
                self._review.save(key, knee, base=base)
            except editing.CollisionError as error:
                theirs = self._review.load(key).knee
                base, knee = theirs, merge(base, knee, theirs)[0]
                if not self._prefers_own(str(error)):
                    return knee
            else:
                return None

    def _show_saved(self) -> None:
        self.record = self._review.film(self.film_id)
        knees.show_record(self.plane, self.record)
