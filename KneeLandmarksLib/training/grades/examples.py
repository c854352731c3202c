"""A run's knees: each grade with its joint, split by subject, and the knees without a grade."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...files.inputs import Input, file_key, find_inputs
from ...inference.model import Model
from ..companion_tables import CompanionTables, is_test
from .joints import Joint, joints_of
from .labels import GradedColumn

# A tenth of the subjects is held out, or more if that leaves too few to calibrate on, but never over a quarter.
_HELD_OUT_SHARES, _ENOUGH_HELD_OUT = (0.1, 0.25), 100
_FEWEST_SUBJECTS = 8


@dataclass(frozen=True, eq=False)
class Example:
    """A joint's stored view, and its grade's place in the scale."""

    view: np.ndarray
    rank: int
    subject: str


@dataclass(frozen=True)
class Examples:
    """No subject of `held_out` is in another part. `left_out` has each image that cannot be used, and why."""

    training: tuple[Example, ...]
    held_out: tuple[Example, ...]
    ungraded: tuple[np.ndarray, ...]
    left_out: tuple[tuple[Path, str], ...]

    @property
    def digest(self) -> str:
        """Changes with anything that the network would learn from."""
        digest = hashlib.sha256(bytes(each.rank for each in self.training))
        for view in (*(each.view for each in self.training), *self.ungraded):
            digest.update(view.tobytes())
        return digest.hexdigest()


def gather(
    column: GradedColumn,
    unlabelled: Sequence[Path],
    model: Model,
    cache: Path,
    *,
    seed: int,
    report: Callable[[float], None],
) -> Examples:
    """Find every joint with `model`, keeping them in `cache`. `report` gets the share of the images that is done."""
    held = held_out_subjects(column, seed)
    graded, tables = {file_key(knee.image.path) for knee in column.knees}, CompanionTables([column.table, *unlabelled])
    others = [
        image
        for image in map(tables.complete, find_inputs(unlabelled))
        if not (is_test(image) or image.subject in held or file_key(image.path) in graded)
        and image.columns.get("knees") != "0"
    ]
    examples, left_out, ungraded, total = [], [], [], len(column.knees) + len(others)
    for done, knee in enumerate(column.knees, 1):
        try:
            joint = _graded_joint(knee.image, joints_of(knee.image, model, cache))
            examples.append(Example(joint.view, column.scale.index(knee.grade), knee.subject))
        except InputError as error:
            left_out.append((knee.image.path, str(error)))
        report(done / total)
    training, held_out = (tuple(each for each in examples if (each.subject in held) == out) for out in (False, True))
    if len(left_out) > len(examples) or not held_out or len({each.rank for each in training}) < 2:
        example = f" The first is {left_out[0][0]}: {left_out[0][1]}" if left_out else ""
        raise InputError(
            f"Too few knees, or too few of some grades, to learn from: {len(left_out):,} of the "
            f"{len(column.knees):,} graded ones cannot be used.{example}"
        )
    for done, image in enumerate(others, len(column.knees) + 1):
        try:
            ungraded += [joint.view for joint in joints_of(image, model, cache) if not joint.doubtful]
        except InputError as error:
            left_out.append((image.path, str(error)))
        report(done / total)
    return Examples(training, held_out, tuple(ungraded), tuple(left_out))


def held_out_subjects(column: GradedColumn, seed: int) -> set[str]:
    """The subjects on whom the network is calibrated and checked."""
    subjects = sorted({knee.subject for knee in column.knees})
    if len(subjects) < _FEWEST_SUBJECTS:
        raise InputError(
            f"{column.title!r} grades the knees of {len(subjects)} subject(s). Training needs {_FEWEST_SUBJECTS} at "
            "the very least, and a few hundred knees to be of use."
        )
    count = math.ceil(np.clip(_ENOUGH_HELD_OUT / len(subjects), *_HELD_OUT_SHARES) * len(subjects))
    return set(np.random.default_rng(seed).permutation(subjects)[:count].tolist())


def _graded_joint(image: Input, joints: Sequence[Joint]) -> Joint:
    """The joint that a row means. One of the other side is never taken: it may be all that was found of two."""
    meant = [joint for joint in joints if image.side in (None, joint.side)]
    if not meant:
        raise InputError(f"No {image.side or 'frontal'} knee was found.")
    if len(meant) > 1:
        raise InputError("The image shows more than one knee; say in a `side` column which was graded.")
    if meant[0].replaced:
        raise InputError("The joint looks replaced.")
    return meant[0]
