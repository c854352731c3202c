"""The labelled and unlabelled images of a run: read and checked."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...core.geometry import Floats, points_named
from ...core.knee_scheme import KNEE_LANDMARKS
from ...core.options import ImageOptions
from ...core.scheme import Scheme
from ...files.images import read_metadata
from ...files.inputs import Input
from ...files.label_checks import check_labels, points_outside, with_sides
from ...files.labels import Labelled, point_names, read_labels
from ...measurement.calibration import pixel_size
from ..companion_tables import CompanionTables
from ..runner.examples import Example
from .reviewed import without_unreviewed

_log = logging.getLogger(__name__)

# Two points are the fewest that give a position, a size and an angle.
FEWEST_POINTS = 2
# As a share of the image's size. Further out, a point suggests that the labels belong to another image or scale.
_JUST_OUTSIDE = 0.1
_FAULTS_SHOWN = 30


@dataclass(frozen=True, eq=False)
class LabelledPoints(Example):
    """One labelled structure. `points_px` follow the scheme's names, NaN where there is no label.

    `inverted` says that bone is dark, and is None where no table tells. `complete` is as in `Labelled`.
    `taught_px` are the labels with a starting model's points in their gaps: learnt, but never validated on.
    """

    mirrored: bool
    points_px: Floats
    spacing_mm: float | None
    aspect: float
    inverted: bool | None
    complete: bool = True
    taught_px: Floats | None = field(default=None, compare=False)

    @property
    def to_learn_px(self) -> Floats:
        """The points that the networks are given."""
        return self.points_px if self.taught_px is None else self.taught_px

    @property
    def square_to_learn(self) -> Floats:
        """The points that the networks are given, as they would lie if the pixels were square."""
        return self.to_learn_px * (1, self.aspect)

    @property
    def square_px(self) -> Floats:
        """The labelled points, as they would lie if the pixels were square."""
        return self.points_px * (1, self.aspect)


@dataclass(frozen=True)
class Dataset:
    """A run's images, of which none is in a `test` split. The `outlined` structures have machine-made outlines only."""

    scheme: Scheme
    labelled: tuple[LabelledPoints, ...]
    outlined: tuple[LabelledPoints, ...] = ()
    unlabelled: tuple[Input, ...] = ()


def read_dataset(
    labels: str | Path,
    outlines: Sequence[str | Path] = (),
    unlabelled: Sequence[str | Path] = (),
    *,
    outline_names: tuple[str, ...] = (),
    spacing_mm: float | None = None,
) -> Dataset:
    """Gather a run's data. The labels define the scheme; `outline_names` are taken from the `outlines` tables."""
    if bool(outlines) != bool(outline_names):
        raise InputError("Outlines need both --outlines and a recipe whose `outline` names their points.")
    tables = CompanionTables([labels, *outlines])
    labelled = [item for item in without_unreviewed(read_labels(labels)) if not tables.is_test(item.image)]
    if not labelled:
        raise InputError(f"Every image of {labels} is in the test split, or has a knee that awaits review.")
    labelled = with_sides(_without_points_just_outside(labelled))
    if faults := check_labels(labelled):
        listed = "\n".join(str(fault) for fault in faults[:_FAULTS_SHOWN])
        raise InputError(f"The labels have {len(faults)} fault(s):\n{listed}")
    machine_made = [item for path in outlines for item in read_labels(path) if not tables.is_test(item.image)]
    scheme = _scheme(labelled, outline_names)

    outline_of = {(item.image, item.side): item for item in machine_made}
    examples = []
    for item in labelled:
        extra = outline_of.pop((item.image, item.side), None)
        both = replace(item, points_px={**(extra.points_px if extra else {}), **item.points_px})
        examples.append(_example(both, scheme, tables, spacing_mm))
    outlined = [_example(item, scheme, tables, None) for item in outline_of.values()]
    return Dataset(scheme, tuple(examples), tuple(outlined), tuple(tables.unlabelled(unlabelled)))


def _without_points_just_outside(labelled: Sequence[Labelled]) -> list[Labelled]:
    """Such a point counts as missing. A structure with no other is left out, and is not learnt as background."""
    kept, notes, incomplete = [], [], set()
    for item in labelled:
        outside = points_outside(item, within=_JUST_OUTSIDE)
        notes += [f"{name} of {item.image.name}" for name in outside]
        if points_px := {name: point for name, point in item.points_px.items() if name not in outside}:
            kept.append(replace(item, points_px=points_px))
        else:
            incomplete.add(item.image)
    if notes:
        listed = ", ".join(notes[:_FAULTS_SHOWN]) + (" ..." if len(notes) > _FAULTS_SHOWN else "")
        _log.warning("%d point(s) lie just outside their image, and count as missing: %s.", len(notes), listed)
    if not kept:
        raise InputError("Every labelled point lies outside its image.")
    return [replace(item, complete=False) if item.image in incomplete else item for item in kept]


def for_both_stages(data: Dataset) -> Dataset:
    """The data of a model that has only the labels to tell it where a structure lies, and which side it is.

    A structure with a single point marks one that could not be labelled: it is neither learnt nor background.
    """
    if data.scheme.landmarks == KNEE_LANDMARKS and not data.scheme.sided:
        raise InputError("Knees need a side. Give it in the labels, or in an images.csv beside them.")
    count = len(data.scheme.landmarks)
    marks = [each for each in data.labelled if np.isfinite(each.points_px[:count, 0]).sum() < FEWEST_POINTS]
    if len(marks) == len(data.labelled):
        raise InputError(f"A structure needs {FEWEST_POINTS} points or more, unless they are added to a knee.")
    if not marks:
        return data
    _log.warning("Left out %d structure(s) with a single point.", len(marks))
    images = {each.image for each in marks}
    others = [each for each in data.labelled if each not in marks]
    unplaced = np.isnan([each.points_px[:count, 0] for each in others]).all(axis=0)
    if unplaced.any():
        raise InputError(f"{data.scheme.landmarks[unplaced.argmax()]} is never labelled together with another point.")
    return replace(data, labelled=tuple(replace(e, complete=False) if e.image in images else e for e in others))


def _scheme(labelled: Sequence[Labelled], outline: tuple[str, ...]) -> Scheme:
    names = point_names(labelled)
    without_side = [item for item in labelled if item.side is None]
    if 0 < len(without_side) < len(labelled):
        raise InputError(f"{without_side[0].source}: {without_side[0].image.name} has no side, but other images do.")
    return Scheme(names, outline, sided=not without_side)


def _example(item: Labelled, scheme: Scheme, tables: CompanionTables, spacing_mm: float | None) -> LabelledPoints:
    known, metadata = tables.complete(Input(item.image)), read_metadata(item.image)
    options = item.options.before(known.options).before(ImageOptions(spacing_mm))
    spacing = pixel_size(options, metadata.spacing, metadata.aspect)
    return LabelledPoints(
        item.image,
        known.subject or str(item.image),
        item.side is not None and (item.side == "left") != item.is_mirrored(metadata),
        points_named(item.points_px, scheme.names),
        spacing.x_mm if spacing else None,
        metadata.aspect,
        options.dark_bone,
        item.complete,
    )
