"""The outline that tables, masks and shapes go by: the model's, drawn through the knee's landmarks as they are now."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from ..core.geometry import Floats
from ..core.knee_scheme import KNEE_LANDMARKS, KNEE_LANDMARKS_ON_OUTLINE, KNEE_OUTLINES
from ..core.part import Part


def through_landmarks(part: Part) -> Part:
    """A knee's part with an outline that follows every correction of a landmark. Any other part stays as it is.

    Each landmark takes the place of the outline point that it began as, and draws the two beside that half as far.
    """
    if part.outline_px is None or not part.scheme.has(KNEE_LANDMARKS):
        return part
    landmarks, anchors, pull = _pull(part.scheme.outline)
    offsets = np.nan_to_num(part.points_px[part.scheme.rows(landmarks)] - part.outline_px[anchors])
    return replace(part, outline_px=part.outline_px + pull @ offsets)


@cache
def _pull(outline: tuple[str, ...]) -> tuple[list[str], list[int], Floats]:
    """The L landmarks that lie on an outline, their rows in it, and how far (N, L) each draws each of its points."""
    anchors = {landmark: name for landmark, name in KNEE_LANDMARKS_ON_OUTLINE.items() if name in outline}
    shares = {(name, name): 1.0 for name in outline}
    for names in KNEE_OUTLINES.values():
        shares |= dict.fromkeys([*pairwise(names), *pairwise(names[::-1])], 0.5)
    pull = np.array([[shares.get((name, anchor), 0.0) for anchor in anchors.values()] for name in outline])
    return list(anchors), list(map(outline.index, anchors.values())), pull
