"""The whole comparison: which images count, in which unit, and the figures."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.radiograph import Spacing
from ..files.images import read_metadata
from ..files.labels import point_names
from ..files.tables import column_key
from .landmarks import KneeErrors, LandmarkErrors, compare_landmarks, summarise_landmarks
from .matching import match_images
from .sources import Source, read_source
from .widths import ReadKnee, compare_widths, summarise_widths


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Each knee's comparison, and `summary`: plain values, as evaluation.json has them, with None for no figure.

    `codes` stand in for the reference's images in what is written, if either side is an anonymous results folder.
    """

    landmarks: LandmarkErrors | None
    widths: Sequence[ReadKnee]
    summary: Mapping[str, Any]
    codes: Mapping[Path, str]


def evaluate(
    predicted: Path,
    reference: Path,
    *,
    spacing_mm: float | None = None,
    split: str | None = None,
    by: str | None = None,
) -> Evaluation:
    """Compare whichever of points and measurements both sides have.

    `split` keeps the reference images with that value in their `split` column. `by` names a column, such as a grade,
    for whose values the landmark figures are also given apart; the default is `split`, if it varies.
    """
    spacing = None if spacing_mm is None else Spacing(spacing_mm, spacing_mm)
    by = by and column_key(by)
    ours, theirs = read_source(predicted), read_source(reference, columns=[by] if by else [])
    chosen = _choose_split(theirs, split)
    images, notes = _looked_at(ours, theirs, chosen)
    codes = {image: code for image, our in images.items() if (code := our and ours.codes.get(our))} | {**theirs.codes}
    landmarks = None
    if ours.labels is not None and theirs.labels:
        spacings_mm = _spacings_mm(ours, theirs, images, spacing, codes, notes)
        landmarks = compare_landmarks(ours, theirs, images, spacings_mm)
        if left_out := [name for name in point_names(theirs.labels) if name not in landmarks.names]:
            notes.append(f"Never predicted, and left out of every figure: {', '.join(left_out)}.")
    widths = compare_widths(ours, theirs, images) if ours.readings is not None else []
    if not (landmarks and landmarks.knees) and not widths:
        raise InputError(
            f"There is nothing to compare: {ours.path} and {theirs.path} must both have points, or both "
            "measurements, for the same images. A results folder has both."
        )
    summary = {
        "predicted": str(ours.path),
        "reference": str(theirs.path),
        "images": len(images),
        "images_not_given": len(chosen) - len(images),
        "landmarks": landmarks and summarise_landmarks(landmarks),
        "groups": _groups(landmarks, theirs, by, notes) if landmarks else {},
        "widths": summarise_widths(widths),
        "notes": notes,
    }
    return Evaluation(landmarks, widths, _plain(summary), codes)


def _choose_split(reference: Source, split: str | None) -> list[Path]:
    if split is None:
        return reference.images
    splits = {image: reference.fact(image, "split").lower() for image in reference.images}
    if split.lower() not in splits.values():
        known = ", ".join(sorted(set(splits.values()) - {""})) or "none"
        raise InputError(f"No reference image has the split {split!r}. The reference's splits: {known}.")
    return [image for image, name in splits.items() if name == split.lower()]


def _looked_at(ours: Source, theirs: Source, chosen: Sequence[Path]) -> tuple[dict[Path, Path | None], list[str]]:
    """The reference images that count, each with its predicted counterpart if it has one, and what to tell the user."""
    matches = match_images(theirs.images, ours.images)
    images: dict[Path, Path | None] = {image: matches[image] for image in chosen if image in matches}
    if not images:
        examples = [
            f"{source.path} has {paths[0] if paths else 'none'}"
            for source, paths in ((ours, ours.images), (theirs, chosen))
        ]
        raise InputError(
            f"The two have no image in common: {', and '.join(examples)}. Paths start at the table's folder."
        )
    notes = []
    if ours.readings is None:
        # Nothing records what was tried, so an absent image is a miss, unless its whole split is absent.
        tried = {theirs.fact(image, "split").lower() for image in images}
        absent = [image for image in chosen if image not in images and theirs.fact(image, "split").lower() in tried]
        images |= dict.fromkeys(absent)
        if absent:
            notes.append(
                f"{len(absent):,} images have no prediction. With no knees.csv to say why, they count as missed."
            )
    if len(images) < len(chosen):
        why = "are of splits without any prediction" if ours.readings is None else "were never given to detect"
        notes.append(f"{len(chosen) - len(images):,} of {len(chosen):,} reference images {why}; they are left out.")
    return images, notes


def _spacings_mm(
    ours: Source,
    theirs: Source,
    images: Mapping[Path, Path | None],
    given: Spacing | None,
    codes: Mapping[Path, str],
    notes: list[str],
) -> dict[Path, tuple[float, float]] | None:
    """The user's size, else the reference's, else the prediction's, else the image's own. None unless all have one."""
    spacings = {}
    labelled = {label.image for label in theirs.labels or ()}
    for image, counterpart in images.items():
        if image in labelled:
            own, aspect = _from_header(image)
            size = (given.x_mm, given.x_mm * aspect) if given else theirs.spacing_mm(image, aspect)
            size = size or (ours.spacing_mm(counterpart, aspect) if counterpart else None) or own
            if size is None:
                name = codes.get(image, image.name)
                notes.append(f"Errors are in pixels, because {name} has no pixel size. Give one with --spacing.")
                return None
            spacings[image] = size
    return spacings


def _from_header(image: Path) -> tuple[tuple[float, float] | None, float]:
    """The image's own pixel size, and a pixel's height over its width, which holds under a user's size too."""
    try:
        metadata = read_metadata(image)
    except InputError:
        return None, 1.0
    return (metadata.spacing.x_mm, metadata.spacing.y_mm) if metadata.spacing else None, metadata.aspect


def _groups(result: LandmarkErrors, reference: Source, by: str | None, notes: list[str]) -> dict[str, Any]:
    def grouped(column: str) -> dict[str, list[KneeErrors]]:
        groups: dict[str, list[KneeErrors]] = {}
        for knee in result.knees:
            groups.setdefault(reference.fact(knee.label.image, column, knee.label.side).lower(), []).append(knee)
        return groups

    splits = grouped("split")
    if len(splits) > 1:
        notes.append("The overall figures mix splits, and training images flatter a model. Choose one with --split.")
    groups = grouped(by) if by else splits
    if by and set(groups) == {""}:
        raise InputError(f"Neither the reference nor an images.csv beside it has values in a column {by!r}.")
    return {
        f"{by or 'split'} {name or '(empty)'}": summarise_landmarks(result.of(groups[name]), per_landmark=False)
        for name in (sorted(groups) if by or len(groups) > 1 else ())
    }


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return round(float(value), 6) if math.isfinite(value) else None
    return value
