"""The checks of every examination: when not to trust a fit, and which side it is."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..core.geometry import is_upright
from ..core.knee import Reason
from ..core.radiograph import Radiograph, Side
from ..files.coordinates import screen_down
from ..inference.card import Card
from ..inference.placing import Fit, doubt_of
from ..inference.prepared_image import PreparedImage

# In widths of the knee. The network continues an outline reliably only a little way past the image.
_LANDMARK_CLEARANCE = 0.003
_OUTLINE_OVERHANG = 0.12
# Logits. Painted implants are all that the networks know, so a real one may convince them less.
_REPLACED = -1.0
_CLEAR_SIDE = 1.5


def is_replaced(fit: Fit, card: Card) -> bool:
    """Whether either stage sees a joint replacement."""
    return card.knows_implants and fit.replaced > _REPLACED


def is_recognised(fit: Fit, score: float, card: Card) -> bool:
    """Whether a tested model is sure that this is its structure, and was not thrown off by lines across it."""
    return bool(score >= card.calibration.sure_score and not fit.least_doubt and not card.untested)


def fit_reasons(
    fit: Fit, score: float, film: PreparedImage, card: Card, far_outline: Sequence[str] = ()
) -> dict[Reason, bool]:
    """What may be wrong with a fit whose stage-1 logit was `score`, and whether it is. `far_outline` may be cut off."""
    count = len(card.scheme.landmarks)
    depth = film.depth(fit.points) / fit.pose.width
    core, added, outline = np.split(depth, [card.core_count, count])
    outline = outline[[name not in far_outline for name in card.scheme.outline]]
    residual = card.shapes.residual(fit.points, mirrored=fit.pose.mirrored)
    return {
        Reason.REPLACED_JOINT: is_replaced(fit, card),
        Reason.CUT_BY_EDGE: bool(core.min() < _LANDMARK_CLEARANCE or (outline < -_OUTLINE_OVERHANG).any()),
        Reason.IMPLAUSIBLE_SHAPE: residual > card.calibration.shape_limit,
        Reason.DOUBTFUL_FIT: doubt_of(fit, card) > 1 or not is_recognised(fit, score, card),
        Reason.DOUBTFUL_ADDED_POINT: fit.added_doubt > 1 or bool((added < _LANDMARK_CLEARANCE).any()),
    }


def decide_side(
    fit: Fit, stated: Side | None, radiograph: Radiograph, others: Sequence[Fit] = ()
) -> tuple[Side, list[Reason]]:
    """The side to report, and any reason to doubt it: the stated side, else the anatomy's as the film should be shown.

    `others` are the film's other knees.
    """
    orientation = radiograph.orientation
    anatomy: Side = "left" if fit.pose.mirrored != radiograph.mirrored else "right"
    x, y = orientation.down or screen_down(radiograph.pixel_to_lps)
    upright = is_upright(fit.pose.angle - math.atan2(-x, y))
    against_header = orientation.anatomical and not (upright and all(_lie_as_a_pair(fit, each) for each in others))
    if against_header or stated not in (None, anatomy):
        return stated or anatomy, [Reason.SIDE_CONFLICT]
    # A film that is not upright may have been flipped rather than turned, which swaps left and right. One that is
    # upright as stored, under tags that would only turn it, has the same sides either way.
    upright = upright or (is_upright(fit.pose.angle) and not radiograph.viewers_flip)
    sure = stated or (fit.side_evidence >= _CLEAR_SIDE and upright and not orientation.doubtful)
    return anatomy, [] if sure else [Reason.DOUBTFUL_SIDE]


def _lie_as_a_pair(fit: Fit, other: Fit) -> bool:
    """Whether two knees turn their medial sides to each other, as one patient's do on any film, mirrored or not."""
    # In a knee's own frame, x grows from lateral to medial.
    return all(
        first.pose.to_unit(np.array([second.pose.x, second.pose.y]))[0] > 0
        for first, second in ((fit, other), (other, fit))
    )
