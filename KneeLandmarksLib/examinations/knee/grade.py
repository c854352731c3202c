"""The Kellgren-Lawrence grade, and any other that a model has learned: reading it, and when to doubt it."""

from __future__ import annotations

import numpy as np

from ...core.doubt import Doubt
from ...core.errors import InputError
from ...core.finding import Finding
from ...core.geometry import Floats
from ...core.knee import Knee, Reason
from ...core.knee_scheme import KNEE_LANDMARKS
from ...core.quantity import Quantity
from ...core.radiograph import Radiograph
from ...inference.model import Networks

KL_GRADE = Quantity(
    "kl",
    "Kellgren-Lawrence grade",
    ("grade", "probability"),
    "grade",
    "image",
    short_title="KL",
    finding="kl",
    grades=(0, 1, 2, 3, 4),
)


class GradeDoubt(Doubt):
    """The one doubt that is a grade's own. It also takes on some of its knee's reasons."""

    UNSURE_GRADE = "unsure_grade", "The model is unsure of the grade: a reader's may well be far from it."


# Over all held-out knees, the chance of being two off is about 3 %. This is three times that.
_MOST_CHANCE_OF_TWO_OFF = 0.09
# On a scale of two or three values, a neighbouring one is already another diagnosis.
_MOST_CHANCE_OF_ANOTHER = 0.3
# About 1 mm a pixel. Shrunk to that, 95 % of held-out knees keep their grade; shrunk to 65 pixels, 88 %.
_FEWEST_PIXELS_ACROSS = 80
# These misplace the band, hide osteophytes, or are unlike anything that the network was shown. An unclear margin or
# a tilted beam spoils a width, but readers grade such films. A grade of an unclear side may be the other knee's.
_SPOILING = (
    *(Reason.CUT_BY_EDGE, Reason.IMPLAUSIBLE_SHAPE, Reason.DOUBTFUL_FIT, Reason.DOUBTFUL_SIDE, Reason.SIDE_CONFLICT),
    *(Reason.DRAWN_ON, Reason.CLIPPED, Reason.BLURRED, Reason.SEAM, Reason.HARDWARE, Reason.GROWTH_PLATES),
)


def network_name(grade: str) -> str:
    """The name of the network that reads a grade, and of its file in a model folder."""
    return f"grade_{grade}"


def read_grades(knee: Knee, radiograph: Radiograph, networks: Networks) -> Knee:
    """The knee with each grade that `networks` can read off a radiograph in which bone is bright, and its doubts.

    The knee's own checks must have been made. A replaced joint gets no grade.
    """
    from .joint_view import joint_pose, joint_view, looks_at

    pose = joint_pose(knee.main.landmarks(KNEE_LANDMARKS))
    if pose is None or knee.replaced:
        return knee
    bands = looks_at(joint_view(radiograph.pixels, radiograph.aspect, pose))
    doubts = [reason for reason in knee.reasons if reason in _SPOILING]
    if pose.width / max(radiograph.aspect, 1) < _FEWEST_PIXELS_ACROSS:
        doubts.append(Reason.TOO_FEW_PIXELS)
    findings = {}
    for grade in (KL_GRADE, *(each.quantity for each in knee.scheme.grades)):
        if network_name(grade.name) in networks:
            probabilities = _probabilities(bands, grade, networks)
            rank = reported_rank(probabilities)
            value, probability = (column.name for column in grade.columns)
            values = {value: float(grade.grades[rank]), probability: float(probabilities[rank])}
            values |= zip((column.name for column in grade.scale_columns), probabilities.tolist(), strict=True)
            unsure = [GradeDoubt.UNSURE_GRADE] if is_unsure(probabilities) else []
            findings[grade.finding] = Finding(values, (*doubts, *unsure), knee.model, is_grade=True)
    return knee.with_findings(findings).with_findings(knee.given_grades)


def reported_rank(probabilities: Floats) -> int:
    """The median's place in the scale. It is far off less often than the likeliest, since grade 1 is seldom that."""
    return int(np.searchsorted(np.cumsum(probabilities), 0.5))


def is_unsure(probabilities: Floats) -> bool:
    """Whether a reader's grade may well be two or more from the reported one; on a scale of two or three, any other."""
    steps = np.abs(np.arange(len(probabilities)) - reported_rank(probabilities))
    if len(probabilities) <= 3:
        return bool(probabilities[steps >= 1].sum() > _MOST_CHANCE_OF_ANOTHER)
    return bool(probabilities[steps >= 2].sum() > _MOST_CHANCE_OF_TWO_OFF)


def _probabilities(bands: list[Floats], grade: Quantity, networks: Networks) -> Floats:
    """The chance that a reader gives each of the grade's values."""
    answers = [networks.run(network_name(grade.name), {"band": band[None, None]})[0][0] for band in bands]
    logits = np.array(answers, np.float64).mean(axis=0)
    if len(logits) != len(grade.grades):
        raise InputError(f"The model's {network_name(grade.name)}.onnx is not for the grades that its card lists.")
    odds = np.exp(logits - logits.max())
    return odds / odds.sum()
