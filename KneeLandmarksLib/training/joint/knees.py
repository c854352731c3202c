"""The knees that the joint network learns from, gathered from the project's data folder."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np

from ...core.geometry import Pose, fit_pose
from ...core.knee_scheme import KNEE_LANDMARKS
from ...files.atomic import write_bytes
from ...files.images import read_radiograph
from ...files.inputs import Input, find_inputs
from ...files.labels import read_labels
from ...inference.locating import locate
from ...inference.model import Model
from ...inference.placing import doubt_of
from ...inference.prepared_image import PreparedImage
from ..companion_tables import is_test
from ..runner.run import Run
from .example import JointExample, Source, labels_of, stored_knee
from .network import GRADES, PARENTS, SCHEME

LANDMARK_TABLE = "knees/landmarks.csv"
# A clinic's picture is tried at these multiples of its height, and the teacher's surest fit tells which is true.
_HEIGHTS = (1.0, 1.22, 1.48, 1.8)


def gather(data: Path, teacher: Model, run: Run) -> list[JointExample]:
    """Every knee outside the test split. The teacher finds those that have no points, and gives their first labels."""
    points: dict[Path, dict[str, tuple[float, float]]] = {}
    for table in (LANDMARK_TABLE, "knees/outlines.csv", "pool/outlines.csv"):
        for label in read_labels(data / table):
            points.setdefault(label.image, {}).update(label.points_px)
    images = [
        (source, item)
        for source in Source
        if source != Source.SPLICED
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
        read = {"grades": np.eye(GRADES)[int(item.columns["kl"])]} if source.has_grade else {}
        subject = item.subject or f"{source} {item.columns.get('film', item.path.name)}"
        examples += [stored_knee(pixels, each | read, source, item.path, subject, run.images) for each in labels]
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
        labels = [labels_of(film, fit, teacher) for fit in fits if item.side in (None, _side_of(fit.pose))]
        np.savez(content := io.BytesIO(), **{key: [each[key] for each in labels] for key in (labels or [{}])[0]})  # type: ignore[arg-type]
        write_bytes(cache, content.getvalue(), durable=False)
    with np.load(cache) as arrays:
        return [dict(zip(arrays, values, strict=True)) for values in zip(*arrays.values(), strict=True)]


def _side_of(pose: Pose) -> str:
    return "left" if pose.mirrored else "right"
