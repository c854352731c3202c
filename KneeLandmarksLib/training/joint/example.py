"""One knee that the joint network learns from, with the data's labels or a model's."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

import numpy as np
from scipy import special

from ...core.geometry import Floats, scaling, transform
from ...core.knee_scheme import KNEE_LANDMARKS
from ...core.radiograph import Radiograph
from ...core.sampling import sample, stretch
from ...examinations import examination_for
from ...examinations.checks import is_replaced
from ...examinations.knee.grade import KL_GRADE, grade_readings
from ...examinations.knee.joint_view import joint_pose
from ...inference.model import Model
from ...inference.placing import Fit
from ...inference.prepared_image import PreparedImage
from ...inference.stretching import locate_on
from ..runner.examples import Example, StoredImage
from .network import SCHEME, WINDOW

# A stored image has at most this many pixels for each of the network's, as detection's resampling leaves it.
_FINEST = 1.3
# In plateau widths: how much of a film is stored round a knee's centre.
_REACH = 1.15
# In plateau widths. A self-made label with this expected error has half the weight of a sure one.
_HALF_TRUST = 0.013

# The `frame` and `points` in an image's pixels, and the `trust`, `grades` and `natural` of a `JointExample`.
Labels = Mapping[str, np.ndarray]


class Source(StrEnum):
    """What is known of a knee. The first three are the OAI's, with its readers' grade, and the next two have no label.

    Each is a folder of the data, but for the `SPLICED` knees, which are made from halves of the first two.
    """

    LANDMARKED = "knees"
    OUTLINED = "pool"
    GRADED = "grades"
    WHOLE_FILM = "whole"
    CLINIC = "clinic"
    SPLICED = "spliced"

    @property
    def has_points(self) -> bool:
        """Whether its points come from the data, and not from a model."""
        return self in (Source.LANDMARKED, Source.OUTLINED, Source.SPLICED)

    @property
    def has_grade(self) -> bool:
        """Whether its grade is a reader's."""
        return self in (Source.LANDMARKED, Source.OUTLINED, Source.GRADED)


@dataclass(frozen=True, eq=False)
class JointExample(Example):
    """One knee on an 8-bit `stored` image with bright bone.

    `unit_to_image` lays the unit frame of the knee's true shape on that image, so it undoes any stretch. `points`
    (N, 2) follow `SCHEME` in that frame, are NaN where unknown, and count by their `trust` (N,). `grades` (5,) is the
    chance of each grade. `stretch_trust` says how sure its true shape is. It is not `natural` if it may be replaced.
    `own_errors` (N,) are those that the network expected of points that it gave itself.
    """

    source: Source
    stored: StoredImage
    unit_to_image: Floats
    points: Floats
    trust: Floats
    grades: Floats
    stretch_trust: float
    natural: bool = True
    own_errors: Floats | None = None

    @property
    def scarce(self) -> bool:
        return self.source == Source.LANDMARKED


def trust_of(errors: Floats) -> Floats:
    """The weight of self-made labels with these expected errors, in plateau widths."""
    return 1 / (1 + (errors / _HALF_TRUST) ** 4)


def labels_of(film: PreparedImage, fit: Fit, teacher: Model) -> Labels:
    """The teacher's own labels for a knee that it has fitted on a film with bright bone."""
    known = dict(zip(teacher.scheme.names, np.column_stack([fit.points, fit.errors]), strict=True))
    rows = np.array([known.get(name, np.full(3, np.nan)) for name in SCHEME.names])
    pose = joint_pose(fit.points[: len(KNEE_LANDMARKS)]) or fit.pose
    return {
        "frame": film.to_stored @ fit.pose.unit_to_image,
        "points": transform(film.to_stored, rows[:, :2]),
        "trust": np.nan_to_num(trust_of(rows[:, 2])),
        "grades": special.softmax(grade_readings(KL_GRADE, film.pixels, film.aspect, pose, teacher.networks)["grades"]),
        "natural": np.array(fit.replaced < -1),
    }


def stored_knee(
    pixels: np.ndarray, labels: Labels, source: Source, image: Path, subject: str, folder: Path
) -> JointExample:
    """Cut a knee out of its image's `pixels`, shrink it if it is finer than the network can use, and keep it."""
    frame, size = labels["frame"], np.array(pixels.shape[::-1])
    corners = transform(frame, _REACH * np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)]))
    low, high = np.clip([np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))], 0, size - 1)
    step = max(float(np.linalg.norm(frame[:2, 0])) * WINDOW.span / WINDOW.columns / _FINEST, 1.0)
    columns, rows = (math.floor(length / step) + 1 for length in high - low)
    to_image = scaling(step, step, (low[0], low[1]))
    greys = np.rint(255 * stretch(sample(pixels, to_image, (rows, columns)), 0.05)).astype(np.uint8)
    return JointExample(
        image,
        subject,
        source,
        StoredImage.keep(greys, folder),
        np.linalg.solve(to_image, frame),
        transform(np.linalg.inv(frame), labels["points"]),
        labels["trust"],
        labels["grades"],
        stretch_trust=0.0 if source == Source.CLINIC else 1.0,
        natural=bool(labels["natural"]),
    )


def natural_knees(radiograph: Radiograph, model: Model, image: Path, subject: str, folder: Path) -> list[JointExample]:
    """The knees that a model finds on a film, in their true shape and with its labels. Replaced ones are left out."""
    with_stretch, knees = examination_for(model.scheme).with_stretch, []
    film, located = locate_on(radiograph, model, paired=True, with_stretch=with_stretch)
    for fit, score in located:
        if score > 0 and not is_replaced(fit, model.card):
            pixels = radiograph.pixels.astype(np.float32) * (-1 if film.has_dark_bone(fit.inverted) else 1)
            labels = labels_of(replace(film, pixels=pixels), fit, model)
            knees.append(stored_knee(pixels, labels, Source.WHOLE_FILM, image, subject, folder))
    return knees
