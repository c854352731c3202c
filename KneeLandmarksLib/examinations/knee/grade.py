"""The Kellgren-Lawrence grade, and any other that a model has learned: reading it, and when to doubt it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ...core.doubt import Doubt
from ...core.errors import InputError
from ...core.finding import Finding
from ...core.geometry import Floats, Pose
from ...core.knee import Knee, Reason
from ...core.knee_scheme import KNEE_LANDMARKS
from ...core.quantity import Quantity
from ...core.radiograph import Radiograph
from ...inference.networks import PLACER, Networks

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


# Over all held-out knees, the chance of being two off is about 4 %. This is three times that.
_MOST_CHANCE_OF_TWO_OFF = 0.12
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
# Severe disease makes single points unsure. Up to this doubt, overlays of clinics' knees show the joint well framed.
_DOUBT_WHEN_FRAMED = 2.0
# In plateau widths: how far beyond every landmark a picture must reach to show the osteophytes.
_OSTEOPHYTES_ROOM = 0.05


def network_name(grade: str) -> str:
    """The name of the network that reads a grade, and of its file in a model folder."""
    return f"grade_{grade}"


def with_placers_grade(knee: Knee, readings: Mapping[str, Floats], networks: Networks) -> Knee:
    """The knee with the grade that stage 2 read as it placed the points, if that is also the model's grade network."""
    if knee.replaced or not networks.are_one(PLACER, network_name(KL_GRADE.name)):
        return knee
    return knee.with_findings({KL_GRADE.finding: _finding(KL_GRADE, readings, knee.model)})


def read_grades(knee: Knee, radiograph: Radiograph, networks: Networks) -> Knee:
    """The knee with each grade that it lacks and `networks` can read, and with the doubts that its grades share.

    Bone is bright in `radiograph`, and the knee's own checks must have been made. A replaced joint gets no grade.
    """
    from .joint_view import joint_pose

    pose = joint_pose(knee.main.landmarks(KNEE_LANDMARKS))
    if pose is None or knee.replaced:
        return knee
    doubts = _shared_doubts(knee, radiograph.pixels.shape)
    if pose.width / max(radiograph.aspect, 1) < _FEWEST_PIXELS_ACROSS:
        doubts.append(Reason.TOO_FEW_PIXELS)
    for grade in (KL_GRADE, *(each.quantity for each in knee.scheme.grades)):
        if network_name(grade.name) not in networks or grade.finding in knee.given_grades:
            continue
        if grade.finding not in knee.recorded:
            readings = grade_readings(grade, radiograph.pixels, radiograph.aspect, pose, networks)
            knee = knee.with_findings({grade.finding: _finding(grade, readings, knee.model)})
        knee = knee.with_doubts(grade.finding, *doubts)
    return knee


def _shared_doubts(knee: Knee, shape: tuple[int, ...]) -> list[Reason]:
    """Those of the knee's reasons that spoil a grade too."""
    points_px = knee.main.landmarks(KNEE_LANDMARKS)
    room_px = np.minimum(points_px, np.subtract(shape[::-1], 1) - points_px).min()
    harmless = {
        # A tight band cuts off the epicondyles, by which only widths are measured.
        Reason.CUT_BY_EDGE: room_px > _OSTEOPHYTES_ROOM * np.ptp(points_px, axis=0).max(),
        Reason.DOUBTFUL_FIT: knee.is_slightly_unsure(_DOUBT_WHEN_FRAMED),
        # Coarse pixels look like motion.
        Reason.BLURRED: Reason.TOO_FEW_PIXELS in knee.reasons,
    }
    return [reason for reason in knee.reasons if reason in _SPOILING and not harmless.get(reason)]


def reported_rank(probabilities: Floats, cuts: Floats | float = 0.5) -> int:
    """The place in the scale to report: how many of its steps the grade has passed with a chance over their `cuts`.

    With cuts of a half that is the median, which is far off less often than the likeliest grade.
    """
    return int(np.sum(1 - np.cumsum(probabilities)[:-1] > cuts))


def is_unsure(probabilities: Floats, rank: int) -> bool:
    """Whether a reader's grade may well be two or more from the reported one; on a scale of two or three, any other."""
    steps = np.abs(np.arange(len(probabilities)) - rank)
    if len(probabilities) <= 3:
        return bool(probabilities[steps >= 1].sum() > _MOST_CHANCE_OF_ANOTHER)
    return bool(probabilities[steps >= 2].sum() > _MOST_CHANCE_OF_TWO_OFF)


def grade_readings(
    grade: Quantity, pixels: np.ndarray, aspect: float, pose: Pose, networks: Networks
) -> Mapping[str, Floats]:
    """A grade network's outputs: logits as `grades` and, unless it is of version 0.2.0, its `grade_cuts`."""
    from ...core.sampling import stretch
    from .band import bands_of
    from .joint_view import joint_view

    name = network_name(grade.name)
    if "band" not in networks.inputs(name):
        return networks.run_named(name, {"image": stretch(joint_view(pixels, aspect, pose))[None, None]})
    logits = [networks.run(name, {"band": band[None, None]})[0][0] for band in bands_of(pixels, aspect, pose)]
    return {"grades": np.mean(logits, axis=0, dtype=np.float64)}


def _finding(grade: Quantity, readings: Mapping[str, Floats], model: str) -> Finding:
    logits = readings["grades"]
    if len(logits) != len(grade.grades):
        raise InputError(f"The model's {network_name(grade.name)}.onnx is not for the grades that its card lists.")
    odds = np.exp(logits - logits.max())
    probabilities = odds / odds.sum()
    rank = reported_rank(probabilities, readings.get("grade_cuts", 0.5))
    value, probability = (column.name for column in grade.columns)
    values = {value: float(grade.grades[rank]), probability: float(probabilities[rank])}
    values |= zip((column.name for column in grade.scale_columns), probabilities.tolist(), strict=True)
    doubts = (GradeDoubt.UNSURE_GRADE,) if is_unsure(probabilities, rank) else ()
    return Finding(values, doubts, model, is_grade=True)
