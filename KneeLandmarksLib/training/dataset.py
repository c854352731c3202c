"""The labelled and unlabelled images of a run: read, checked, and split by subject."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats
from ..core.scheme import KNEE_LANDMARKS, Scheme
from ..files.cells import absolute_path
from ..files.images import read_metadata
from ..files.inputs import Input, find_inputs, read_manifest
from ..files.label_checks import check_labels
from ..files.labels import Labelled, point_names, read_labels

# A table of this name beside the labels gives each image's subject, split, pixel size and polarity.
_COMPANIONS = ("images.csv", "knees.csv")
_FEWEST_POINTS = 2
_FAULTS_SHOWN = 30


@dataclass(frozen=True, eq=False)
class Example:
    """One labelled structure. `points_px` follow the scheme's names, NaN where there is no label."""

    image: Path
    subject: str
    mirrored: bool
    points_px: Floats
    spacing_mm: float | None
    inverted: bool


@dataclass(frozen=True)
class Dataset:
    """No subject of `validation` appears in any other part, and no image of a `test` split appears at all."""

    scheme: Scheme
    training: tuple[Example, ...]
    validation: tuple[Example, ...]
    outlined: tuple[Example, ...]
    unlabelled: tuple[Input, ...]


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
    facts = _facts(map(Path, [labels, *outlines]))
    labelled = [item for item in read_labels(labels) if not _is_test(facts.get(item.image))]
    if faults := check_labels(labelled):
        listed = "\n".join(str(fault) for fault in faults[:_FAULTS_SHOWN])
        raise InputError(f"The labels have {len(faults)} fault(s):\n{listed}")
    machine_made = [item for path in outlines for item in read_labels(path) if not _is_test(facts.get(item.image))]
    scheme = _scheme(labelled, outline_names)

    outline_of = {(item.image, item.side): item for item in machine_made}
    examples = []
    for item in labelled:
        extra = outline_of.pop((item.image, item.side), None)
        both = replace(item, points_px={**(extra.points_px if extra else {}), **item.points_px})
        examples.append(_example(both, scheme, facts.get(item.image), spacing_mm))
    outlined = [_example(item, scheme, facts.get(item.image), None) for item in outline_of.values()]

    inputs = [item for item in find_inputs(unlabelled) if not (_is_test(item) or _is_test(facts.get(item.path)))]
    return Dataset(scheme, tuple(examples), (), tuple(outlined), tuple(inputs))


def split(data: Dataset, *, folds: int, validation_share: float, seed: int) -> list[Dataset]:
    """Hold out a share of the subjects or, with several folds, each subject in one of them."""
    subjects = np.random.default_rng(seed).permutation(sorted({example.subject for example in data.training}))
    if folds < 1 or len(subjects) < max(2, folds):
        raise InputError(f"The labels cover {len(subjects)} subject(s), which cannot be split for {folds} fold(s).")
    count = min(len(subjects) - 1, math.ceil(validation_share * len(subjects)))
    groups = np.array_split(subjects, folds) if folds > 1 else [subjects[:count]]
    return [_without(data, set(group.tolist())) for group in groups]


def _without(data: Dataset, held_out: set[str]) -> Dataset:
    validation = tuple(example for example in data.training if example.subject in held_out)
    images = {example.image for example in validation}
    return Dataset(
        data.scheme,
        tuple(example for example in data.training if example.subject not in held_out),
        validation,
        tuple(example for example in data.outlined if example.subject not in held_out),
        tuple(item for item in data.unlabelled if item.path not in images and item.subject not in held_out),
    )


def _facts(tables: Iterable[Path]) -> dict[Path, Input]:
    folders = sorted({table if table.is_dir() else table.parent for table in tables})
    companions = [folder / name for folder in folders for name in _COMPANIONS if (folder / name).is_file()]
    return {item.path: item for companion in companions for item in read_manifest(absolute_path(companion))}


def _is_test(item: Input | None) -> bool:
    return item is not None and item.columns.get("split", "").strip().lower() == "test"


def _scheme(labelled: Sequence[Labelled], outline: tuple[str, ...]) -> Scheme:
    names = point_names(labelled)
    without_side = [item for item in labelled if item.side is None]
    if 0 < len(without_side) < len(labelled):
        raise InputError(f"{without_side[0].source}: {without_side[0].image.name} has no side, but other images do.")
    for item in labelled:
        if len(item.points_px) < _FEWEST_POINTS:
            raise InputError(f"{item.source}: {item.image.name} has fewer than {_FEWEST_POINTS} points.")
    if names == KNEE_LANDMARKS and without_side:
        raise InputError(f"{without_side[0].source}: knees need a side, left or right.")
    return Scheme(names, outline, sided=not without_side)


def _example(item: Labelled, scheme: Scheme, facts: Input | None, spacing_mm: float | None) -> Example:
    return Example(
        item.image,
        (facts and facts.subject) or str(item.image),
        item.side is not None and (item.side == "left") != read_metadata(item.image).mirrored,
        np.array([item.points_px.get(name, (np.nan, np.nan)) for name in scheme.names]),
        spacing_mm or (facts.spacing_mm if facts else None),
        facts is not None and facts.columns.get("inverted", "").strip().lower() in ("1", "true", "yes"),
    )
