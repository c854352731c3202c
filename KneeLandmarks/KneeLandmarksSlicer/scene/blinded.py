"""One film of a knee in the scene under nothing but a letter, with its edits passed on to the results folder."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import slicer

from KneeLandmarksLib.frontend import Cutout, Floats, InputError, Limb, Verdict, changes, editing, examination_of

from . import edits, knees, markups, sources, visibility
from .planes import Node, Plane, fill_volume
from .side_by_side import letter

if TYPE_CHECKING:
    from KneeLandmarksLib.cohort.review import Case, Review

# Every knee has this id in the scene, so that the next one takes over its nodes. Making them anew is slow.
_LIMB_ID = 1
# Each film lies this far above the last, so that no view shows another's markups.
_APART_MM = 1000.0
# For each reader's lines: unlike the margins and the widths, and legible as text on either of Slicer's themes.
_READER_COLOURS = ("#e8590c", "#9b6bff", "#1c9fd6", "#d6336c")


class BlindedFilm:
    """The `index`th view's volume and markups, which show one knee after another. `case` is as last saved."""

    def __init__(self, review: Review, index: int, case: Case, cutout: Cutout, pixel_mm: float) -> None:
        self._review, self._index = review, index
        self._volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", f"Film {letter(index)}")
        self._volume.CreateDefaultDisplayNodes()
        knees.keep_in_folder(self._volume)
        self._volume.GetDisplayNode().SetAutoWindowLevel(0)
        self._readers_lines: list[Node] = []
        self._noticed = case.knee
        self.show(case, cutout, pixel_mm)

    @property
    def limb(self) -> Limb:
        """The knee as it is stored, with all the readings that this reviewer may see."""
        return self.case.limb

    @property
    def reader_colours(self) -> dict[str, str]:
        """The colour of each opinion's lines, while they disagree."""
        disputed = self.limb.opinions if self.limb.decisions.disagreements else ()
        return dict(zip(disputed, cycle(_READER_COLOURS)))

    @property
    def points_px(self) -> Floats:
        """What the view must show: the landmarks and the handles."""
        knee = self.case.knee
        return np.vstack([knee.points_px, *examination_of(knee).handles(knee).values()])

    def show(self, case: Case, cutout: Cutout, pixel_mm: float) -> None:
        """Put another knee here, at this size of a pixel."""
        radiograph = cutout.in_place(pixel_mm, _APART_MM * (self._index + 1))
        fill_volume(self._volume, radiograph)
        sources.remember(self._volume, radiograph)
        self._volume.GetDisplayNode().SetWindowLevelMinMax(*cutout.window)
        self.plane = Plane.of(self._volume)
        edits.forget_steps(self.plane)
        self._draw(case)

    def was_edited(self) -> bool:
        """Whether the scene's knee has changed since this was last asked."""
        before, self._noticed = self._noticed, next(iter(knees.stored_record(self.plane).knees), self._noticed)
        return bool(changes(before, self._noticed))

    def save(self) -> bool:
        """Write the scene's edit to the folder. Returns whether there was one. Call it before any verdict."""
        if not self.plane.exists:
            return False
        shown = edits.record_of(self.plane).limbs
        if not shown:
            # Its nodes were deleted, and only a rejection takes a knee out of the results.
            self._draw(self.case)
        elif changes(self.case.knee, shown[0].knee):
            with self._changing():
                self._draw(self._review.save(self.case.key, shown[0].knee, base=self.case.knee))
            if changes(shown[0].knee, self.case.knee):
                raise editing.CollisionError("Your edit is saved, and so is somebody else's. Look at the knee again.")
            return True
        return False

    def judge(self, verdict: Verdict, reason: str | None = None, *, finding: str = "", comment: str = "") -> None:
        """Accept or reject the knee as it was last saved, or one of its findings."""
        with self._changing():
            key = self.case.key
            self._draw(self._review.set_verdict(key, verdict, reason, finding=finding, comment=comment))

    def take(self, reader: str, comment: str) -> None:
        """Settle a disagreement with one reader's knee and verdict."""
        with self._changing():
            self._draw(self._review.settle(self.case.key, reader, comment=comment))
        edits.forget_steps(self.plane)

    def comment(self, text: str) -> None:
        """Keep a remark, without a verdict."""
        with self._changing():
            self._draw(self._review.comment(self.case.key, text))

    def remove(self) -> None:
        """Take the film and its markups out of the scene."""
        self._remove_readers_lines()
        knees.remove_volume(self._volume)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        try:
            yield
        except editing.CollisionError:
            self._draw(self._review.load(self.case.key))
            raise
        except OSError as error:
            # Its text would name the film's markups.
            raise InputError(
                f"Nothing was saved: the results folder cannot be written. {error.strerror or ''}"
            ) from None

    def _draw(self, case: Case) -> None:
        self.case, self._noticed = case, case.knee
        knees.show_record(self.plane, replace(case.film, limbs=(replace(case.limb, id=_LIMB_ID),)))
        for drawn in knees.drawn_knees(self.plane):
            # In views as small as these, the landmarks' names would cover the margins.
            drawn.node.GetDisplayNode().SetPointLabelsVisibility(False)
        self._remove_readers_lines()
        for reader, colour in self.reader_colours.items():
            view = self.limb.opinions[reader]
            for part in view.knee.parts.values() if view.decisions.verdict != "rejected" else ():
                for kind, points_px in (("Fiducial", part.points_px), *(("Curve", c) for c in part.curves.values())):
                    name = f"Film {letter(self._index)}, {reader or 'review'}"
                    self._readers_lines.append(node := markups.add_markups(kind, name, markups.rgb(colour)))
                    markups.write_points(node, self.plane.to_ras(points_px))
                    node.SetLocked(True)
                    markups.leave_out_of_saves(node)
                    visibility.tie(node, self._volume)
                    if kind == "Curve":
                        markups.style_line(node, as_mark=False, faint=False)
                    else:
                        node.GetDisplayNode().SetGlyphType(slicer.vtkMRMLMarkupsDisplayNode.Cross2D)

    def _remove_readers_lines(self) -> None:
        while self._readers_lines:
            if slicer.mrmlScene.IsNodePresent(node := self._readers_lines.pop()):
                slicer.mrmlScene.RemoveNode(node)
