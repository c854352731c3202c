"""The knees that the joint network learns from, gathered from the project's data folder."""

from __future__ import annotations

import io
import math
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
from scipy import special

from ...core.geometry import Floats, Pose, fit_pose, scaling, transform
from ...core.knee_scheme import KNEE_LANDMARKS
from ...core.sampling import sample, stretch
from ...examinations.knee.grade import KL_GRADE, grade_readings
from ...examinations.knee.joint_view import joint_pose
from ...files.atomic import write_bytes
from ...files.images import read_radiograph
from ...files.inputs import Input, find_inputs
from ...files.labels import read_labels
from ...inference.locating import locate
from ...inference.model import Model
from ...inference.placing import Fit, doubt_of
from ...inference.prepared_image import PreparedImage
from ..companion_tables import is_test
from ..runner.examples import Example, StoredImage
from ..runner.run import Run
from .network import GRADES, PARENTS, SCHEME, WINDOW

LANDMARK_TABLE = "knees/landmarks.csv"
# A stored image has at most this many pixels for each of the network's, as detection's resampling leaves it.
_FINEST = 1.3
# In plateau widths: how much of a film is stored round a knee's centre.
_REACH = 1.15
# A clinic's picture is tried at these multiples of its height, and the teacher's surest fit tells which is true.
_HEIGHTS = (1.0, 1.22, 1.48, 1.8)
# In plateau widths. A self-made label with this expected error has half the weight of a sure one.
_HALF_TRUST = 0.013


class Source(StrEnum):
    """What is known of a knee. The first three are the OAI's, with its readers' grade; the others have no label."""

    LANDMARKED = "knees"
    OUTLINED = "pool"
    GRADED = "grades"
    WHOLE_FILM = "whole"
    CLINIC = "clinic"

    @property
    def has_points(self) -> bool:
        """Whether its points come from the data, and not from a model."""
        return self in (Source.LANDMARKED, Source.OUTLINED)

    @property
    def has_grade(self) -> bool:
        """Whether its grade is a reader's."""
        return self not in (Source.WHOLE_FILM, Source.CLINIC)


@dataclass(frozen=True, eq=False)
class JointExample(Example):
    """One knee on an 8-bit `stored` image with bright bone.

    `unit_to_image` lays the unit frame of the knee's true shape on that image, so it undoes any stretch. `points`
    (N, 2) follow `SCHEME` in that frame, are NaN where unknown, and count by their `trust` (N,). `grades` (5,) is the
    chance of each grade. `stretch_trust` says how sure its true shape is. It is not `natural` if it may be replaced.
    """

    source: Source
    stored: StoredImage
    unit_to_image: Floats
    points: Floats
    trust: Floats
    grades: Floats
    stretch_trust: float
    natural: bool = True

    @property
    def scarce(self) -> bool:
        return self.source == Source.LANDMARKED


def trust_of(errors: Floats) -> Floats:
    """The weight of self-made labels with these expected errors, in plateau widths."""
    return 1 / (1 + (errors / _HALF_TRUST) ** 4)


def gather(data: Path, teacher: Model, run: Run) -> list[JointExample]:
    """Every knee outside the test split. The teacher finds those that have no points, and gives their first labels."""
    points: dict[Path, dict[str, tuple[float, float]]] = {}
    for table in (LANDMARK_TABLE, "knees/outlines.csv", "pool/outlines.csv"):
        for label in read_labels(data / table):
            points.setdefault(label.image, {}).update(label.points_px)
    images = [
        (source, item)
        for source in Source
        for item in find_inputs([data / source / "images.csv"])
        if not is_test(item) and item.columns.get("knees") != "0"
    ]
    examples = []
    for source, item in run.gathering(images):
        pixels = read_radiograph(item.path).pixels.astype(np.float32)
        pixels = -pixels if item.columns.get("inverted") == "1" else pixels
        if source.has_points:
            labels = [_from_points(points[item.path], item, teacher)]
        else:
            cache = run.folders.checkpoints / f"{teacher.identity}" / source / f"{item.path.name}.npz"
            labels = _from_teacher(pixels, item, source, teacher, cache)
        examples += [_example(pixels, item, source, each, run.images) for each in labels]
    return examples


def _from_points(by_name: dict[str, tuple[float, float]], item: Input, teacher: Model) -> dict[str, np.ndarray]:
    points = np.array([by_name.get(name, (np.nan, np.nan)) for name in SCHEME.names])
    landmarks = points[PARENTS[: len(KNEE_LANDMARKS)]]
    pose = fit_pose(teacher.card.shapes.mean, landmarks, mirrored=item.side == "left")
    return {"frame": pose.unit_to_image, "points": points, "trust": np.ones(len(points)), "natural": np.array(True)}


def _from_teacher(
    pixels: np.ndarray, item: Input, source: Source, teacher: Model, cache: Path
) -> list[dict[str, np.ndarray]]:
    """The teacher's labels for each knee of an image. They are slow to make, and are kept for the next stage."""
    if not cache.exists():
        heights = _HEIGHTS if source == Source.CLINIC else (1.0,)
        films = [PreparedImage.of(pixels, height) for height in heights]
        tries = [(film, [fit for fit, score in locate(film, teacher, paired=True) if score > 0]) for film in films]
        tries = [(film, [f for f in fits if not film.has_dark_bone(f.inverted)]) for film, fits in tries]
        film, fits = min(tries, key=lambda each: np.mean([doubt_of(fit, teacher.card) for fit in each[1]] or [9]))
        if str(len(fits)) != item.columns.get("knees", str(len(fits))):
            fits = []
        labels = [_taught(film, fit, teacher) for fit in fits if item.side in (None, _side_of(fit.pose))]
        np.savez(content := io.BytesIO(), **{key: [each[key] for each in labels] for key in (labels or [{}])[0]})  # type: ignore[arg-type]
        write_bytes(cache, content.getvalue(), durable=False)
    with np.load(cache) as arrays:
        return [dict(zip(arrays, values, strict=True)) for values in zip(*arrays.values(), strict=True)]


def _side_of(pose: Pose) -> str:
    return "left" if pose.mirrored else "right"


def _taught(film: PreparedImage, fit: Fit, teacher: Model) -> dict[str, np.ndarray]:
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


def _example(
    pixels: np.ndarray, item: Input, source: Source, labels: dict[str, np.ndarray], folder: Path
) -> JointExample:
    """Cut the knee out of its image, and shrink it if it is finer than the network can use."""
    frame, size = labels["frame"], np.array(pixels.shape[::-1])
    corners = transform(frame, _REACH * np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)]))
    low, high = np.clip([np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))], 0, size - 1)
    step = max(float(np.linalg.norm(frame[:2, 0])) * WINDOW.span / WINDOW.columns / _FINEST, 1.0)
    columns, rows = (math.floor(length / step) + 1 for length in high - low)
    to_image = scaling(step, step, (low[0], low[1]))
    greys = np.rint(255 * stretch(sample(pixels, to_image, (rows, columns)), 0.05)).astype(np.uint8)
    return JointExample(
        item.path,
        item.subject or f"{source} {item.columns.get('film', item.path.name)}",
        source,
        StoredImage.keep(greys, folder),
        np.linalg.solve(to_image, frame),
        transform(np.linalg.inv(frame), labels["points"]),
        labels["trust"],
        np.eye(GRADES)[int(item.columns["kl"])] if source.has_grade else labels["grades"],
        stretch_trust=0.0 if source == Source.CLINIC else 1.0,
        natural=bool(labels["natural"]),
    )
