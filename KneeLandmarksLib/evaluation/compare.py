"""`evaluate`: which images are compared, in which unit, and the summary of the figures."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.options import ImageOptions
from ..core.radiograph import Spacing
from ..files.images import read_metadata
from ..files.labels import point_names
from ..files.result_names import KNEES_FILE
from ..files.tables import column_key, first_words
from ..measurement.calibration import pixel_size
from ..record.record import reader_key
from .agreement import summarise_grades, summarise_widths
from .landmarks import KneeErrors, LandmarkErrors, compare_landmarks, summarise_landmarks
from .matching import match_images
from .oai import is_oai_table, read_oai
from .pairs import KneePair, pair_grades, pair_rows, without_unclear_rows
from .readers import read_by_both, read_reader
from .readings import Measures
from .sources import Annotations, Counterparts, read_source, results_folder_of

_MODELS_OWN = "These are the model's own answers. Give --corrected to compare the results as their readers left them."
_CORRECTED = "The predictions include readers' corrections, so these figures are not the model's."


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Each knee's comparison, and `summary`: plain values, as evaluation.json has them, with None for no figure.

    `codes` stand in for the reference's images in what is written, if either side is an anonymous results folder.
    """

    landmarks: LandmarkErrors | None
    widths: Sequence[KneePair]
    summary: Mapping[str, Any]
    codes: Mapping[Path, str]
    grades: Sequence[KneePair]
    measures: Measures


def evaluate(
    predicted: Path,
    reference: Path,
    *,
    spacing_mm: float | None = None,
    split: str | None = None,
    by: str | None = None,
    readers: tuple[str, str] | None = None,
    corrected: bool = False,
) -> Evaluation:
    """Compare whichever of points, measurements and grades both sides have.

    Args:
        predicted: A results folder, or a table of points or measurements. Of results that people have reviewed, the
            model's own answers count, unless the reference is another results folder.
        reference: Labels in any format, a table of measurements or grades, the OAI's table, or a results folder.
        spacing_mm: A pixel's width, for the images that have none in a table.
        split: Keep only the reference images with this value in their `split` column.
        by: A column, such as a grade, for whose values the landmark figures are also given. By default `split`.
        readers: An independent reader in each results folder, which may be the same folder. The two are compared on
            the knees that both have read.
        corrected: Compare `predicted` as its readers left it, with their corrections and without what they rejected.
    """
    options = ImageOptions(spacing_mm=spacing_mm)
    by = by and column_key(by)
    columns = [by] if by else []
    if readers:
        if reader_key(readers[0]) == reader_key(readers[1]) and predicted.resolve() == reference.resolve():
            raise InputError("Name two different readers.")
        ours, theirs = read_reader(predicted, readers[0]), read_reader(reference, readers[1], columns=columns)
    else:
        # Two folders are two readers' work, but a folder's own corrections are a reference for its model.
        automatic = not corrected and results_folder_of(reference) in (None, results_folder_of(predicted))
        ours = read_source(predicted, automatic=automatic)
        is_oai = is_oai_table(reference)
        theirs = read_oai(reference, ours) if is_oai else read_source(reference, columns=columns, like=ours)
    chosen = _choose_split(theirs, split)
    images, notes = _shared_images(ours, theirs, chosen)
    theirs, unclear = without_unclear_rows(ours, theirs, images)
    if not readers and "auto_status" in first_words(ours.folder / KNEES_FILE) and ours.is_results:
        notes.append(_MODELS_OWN if automatic else _CORRECTED)
    grades = pair_grades(ours, theirs, images, are_readers=bool(readers)) if ours.readings is not None else []
    ours, theirs, counts = read_by_both(ours, theirs, images, are_readers=bool(readers))
    if counts and not (counts["read_by_both"] or grades):
        raise InputError("No knee has been read by both, so there is nothing to compare.")
    notes += [*ours.notes, *theirs.notes]
    codes = {image: code for image, our in images.items() if (code := our and ours.codes.get(our))} | {**theirs.codes}
    landmarks = None
    if ours.labels is not None and theirs.labels:
        ours = _turned_as_copies(ours, {our: image for image, our in images.items() if our})
        theirs = _turned_as_copies(theirs, images)
        spacings_mm = _spacings_mm(ours, theirs, images, options, codes, notes)
        landmarks = compare_landmarks(ours, theirs, images, spacings_mm)
        if left_out := [name for name in point_names(theirs.labels or ()) if name not in landmarks.names]:
            notes.append(f"Never predicted, and left out of every figure: {', '.join(left_out)}.")
    widths = pair_rows(ours, theirs, images, grades=False) if ours.readings is not None else []
    if not (landmarks and landmarks.knees) and not (widths or grades or counts):
        raise InputError(
            f"There is nothing to compare: {ours.path} and {theirs.path} must both have points, or both "
            f"measurements, for the same images. A results folder has both. {' '.join(notes)}".rstrip()
        )
    scored = {each.reference.image for each in grades}
    scored |= {each.label.image for each in (landmarks.knees if landmarks else ())}
    if len({theirs.facts.text(image, "split").lower() for image in scored}) > 1:
        notes.append("The overall figures mix splits, and training images flatter a model. Choose one with --split.")
    summary = {
        "predicted": str(ours.path),
        "reference": str(theirs.path),
        "images": len(images),
        "images_not_given": len(chosen) - len(images),
        "images_with_a_second_knee": unclear,
        "readers": counts,
        "landmarks": landmarks and summarise_landmarks(landmarks),
        "groups": _groups(landmarks, theirs, by) if landmarks else {},
        "widths": summarise_widths(widths, theirs.measures),
        "grades": summarise_grades(grades, theirs.measures),
        "notes": notes,
    }
    return Evaluation(landmarks, widths, _for_json(summary), codes, grades, theirs.measures)


def _choose_split(reference: Annotations, split: str | None) -> list[Path]:
    if split is None:
        return reference.images
    splits = {image: reference.facts.text(image, "split").lower() for image in reference.images}
    if split.lower() not in splits.values():
        known = ", ".join(sorted(set(splits.values()) - {""})) or "none"
        raise InputError(f"No reference image has the split {split!r}. The reference's splits: {known}.")
    return [image for image, name in splits.items() if name == split.lower()]


def _shared_images(
    ours: Annotations, theirs: Annotations, chosen: Sequence[Path]
) -> tuple[dict[Path, Path | None], list[str]]:
    """The reference images that count, each with its predicted counterpart if it has one, and what to tell the user."""
    matches = match_images(theirs.images, ours.images, theirs.folder, ours.folder, {**theirs.pictures, **ours.pictures})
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
        tried = {theirs.facts.text(image, "split").lower() for image in images}
        absent = [
            image for image in chosen if image not in images and theirs.facts.text(image, "split").lower() in tried
        ]
        images |= dict.fromkeys(absent)
        if absent:
            notes.append(
                f"{len(absent):,} images have no prediction. With no knees.csv to say why, they count as missed."
            )
    if len(images) < len(chosen):
        why = "are of splits without any prediction" if ours.readings is None else "were never given to detect"
        notes.append(f"{len(chosen) - len(images):,} of {len(chosen):,} reference images {why}; they are left out.")
    return images, notes


def _turned_as_copies(source: Annotations, copies: Counterparts) -> Annotations:
    """Labels whose own image was not found learn from its copy on the other side whether it was shown turned."""
    labels = [label.on_image(copies.get(label.image) or label.image) for label in source.labels or ()]
    return replace(source, labels=labels)


def _spacings_mm(
    ours: Annotations,
    theirs: Annotations,
    images: Counterparts,
    options: ImageOptions,
    codes: Mapping[Path, str],
    notes: list[str],
) -> dict[Path, tuple[float, float]] | None:
    """Each labelled image's pixel size as (x, y). None unless all have one."""
    spacings = {}
    labelled = {label.image for label in theirs.labels or ()}
    for image, counterpart in images.items():
        if image in labelled:
            size = _spacing([(theirs, image), (ours, counterpart or image)], options)
            if size is None:
                name = codes.get(image, image.name)
                notes.append(f"Errors are in pixels, because {name} has no pixel size. Give one with --spacing.")
                return None
            spacings[image] = size.x_mm, size.y_mm
    if options.spacing_mm and (others := sum(x_mm != options.spacing_mm for x_mm, _ in spacings.values())):
        notes.append(f"{others:,} images have another pixel size in a table, which comes before --spacing.")
    return spacings


def _spacing(sides: Sequence[tuple[Annotations, Path]], options: ImageOptions) -> Spacing | None:
    """A table's size for this image, the reference's first; else the option's; else the size that the file states."""
    stated, aspect = None, 1.0
    for _, image in sides:
        with suppress(InputError):
            metadata = read_metadata(image)
            stated, aspect = metadata.spacing, metadata.aspect
            break
    from_files = []
    for source, image in sides:
        own, recorded = source.facts.options(image), source.recorded_spacing(image)
        if own.spacing_mm:
            return pixel_size(own.before(options), stated, aspect)
        # A results folder records the size that a person gave, and also the one that a header gave.
        if recorded and recorded.is_users:
            return recorded
        from_files += [recorded] if recorded else []
    if from_files:
        stated, aspect = from_files[0], from_files[0].aspect
    return pixel_size(options, stated, aspect)


def _groups(result: LandmarkErrors, reference: Annotations, by: str | None) -> dict[str, Any]:
    """The landmark figures for each value of the column `by` or, without one, for each of several splits."""
    column = by or "split"
    groups: dict[str, list[KneeErrors]] = {}
    for knee in result.knees:
        groups.setdefault(reference.facts.text(knee.label.image, column, knee.label.side).lower(), []).append(knee)
    if by and set(groups) == {""}:
        raise InputError(f"Neither the reference nor an images.csv beside it has values in a column {by!r}.")
    return {
        f"{column} {name or '(empty)'}": summarise_landmarks(result.restricted_to(groups[name]), per_landmark=False)
        for name in (sorted(groups) if by or len(groups) > 1 else ())
    }


def _for_json(value: Any) -> Any:
    """`value` as JSON can hold it: rounded, and with None for NaN and infinity."""
    if isinstance(value, dict):
        return {key: _for_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(each) for each in value]
    if isinstance(value, float):
        return round(float(value), 6) if math.isfinite(value) else None
    return value
