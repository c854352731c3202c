"""Records from labels, with the best pixel size that their table or their images can vouch for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.finding import JOINT_FINDINGS, LANDMARKS, REJECTED, Finding, Verdict, grade_column
from ..core.geometry import points_named
from ..core.knee import MAIN_PART, Knee, Part, Reason
from ..core.knee_scheme import KNEE_LANDMARKS
from ..core.options import ImageOptions
from ..core.quantity import columns_of
from ..core.radiograph import Spacing
from ..core.scheme import Scheme
from ..examinations import examination_for, quantities_of
from ..examinations.editing import measured
from ..files import tables
from ..files.image_facts import polarity_in
from ..files.images import read_metadata
from ..files.label_checks import knee_reasons
from ..files.labels import Labelled, placed_points, read_labels
from ..files.result_names import FURTHER_LANDMARKS_FILE, KNEES_FILE, LANDMARKS_FILE
from ..measurement.calibration import pixel_size
from ..record.migration import is_calibrated
from ..record.reading import Edit, Judgement, Reading
from ..record.record import Limb, Record


def records_from_labels(path: Path, options: ImageOptions) -> dict[Path, Record]:
    """The measured knees of any file that `read_labels` reads, by image.

    A pixel size that a person gave for one image comes before `options`. That is one in a `knees.csv` beside a
    `landmarks.csv`, whose flags and edits are kept too, else the `spacing_mm` of the table or of an `images.csv`. After
    `options` come any other size in `knees.csv`, the ratio of the `_mm` columns to the `_px` ones, and the header's.
    """
    by_image: dict[Path, list[Labelled]] = defaultdict(list)
    for label in read_labels(path):
        by_image[label.image].append(label)
    rows, implied, records = _knee_rows(path), _implied_spacings(path), {}
    further = _further_points(path)
    sided = any(label.side for labels in by_image.values() for label in labels)
    for image, labels in by_image.items():
        stated, aspect = None, 1.0
        with suppress(InputError):
            metadata = read_metadata(image)
            stated, aspect = metadata.spacing, metadata.aspect
        numbers = [label.knee or 0 for label in labels]
        if 0 in numbers or len(set(numbers)) < len(numbers):
            labels.sort(key=lambda label: min(x for x, _ in label.points_px.values()))
            numbers = list(range(1, len(labels) + 1))
        limbs = []
        for number, label in zip(numbers, labels, strict=True):
            spacing, own = implied.get(image, stated), label.options.before(options)
            if (row := rows.get((image, label.knee))) and (recorded := _recorded_spacing(row)):
                spacing, own = recorded, replace(own, spacing_mm=None) if recorded.is_users else own
            aspect = spacing.aspect if spacing else aspect
            known = {name for names in _part_landmarks(label.points_px).values() for name in names}
            others = {name: point for name, point in further.get((image, label.knee), {}).items() if name in known}
            label = replace(label, points_px={**label.points_px, **others})
            limbs.append(_limb(number, label, row, pixel_size(own, spacing, aspect), aspect, sided=sided))
        records[image] = Record(tuple(limbs), aspect=aspect)
    return records


def checked(knee: Knee, label: Labelled) -> Knee:
    """Points that no model has vouched for, sorted into their limb's parts, with the reasons to doubt them."""
    points = knee.landmarks_px
    parts = {name: some for name, some in _part_landmarks(points).items() if points.keys() & some}
    if parts:
        own = tuple(name for name in points if not any(name in some for some in parts.values()))
        own = KNEE_LANDMARKS if set(own) <= set(KNEE_LANDMARKS) else own
        others = {name: Part(Scheme(some), points_named(points, some)) for name, some in parts.items()}
        main = Part(replace(knee.scheme, landmarks=own), points_named(points, own), aspect=knee.aspect)
        knee = replace(knee, parts={MAIN_PART: main, **others})
        label = replace(label, points_px=placed_points(knee))
    return knee.flagged(dict.fromkeys(knee_reasons(label), True)) if knee.scheme.has(KNEE_LANDMARKS) else knee


def _part_landmarks(names: Collection[str]) -> Mapping[str, tuple[str, ...]]:
    """The landmarks of the limb's other parts, by part, if most of the knee's 16 are among `names`."""
    is_knee = len(set(names) & set(KNEE_LANDMARKS)) > len(KNEE_LANDMARKS) / 2
    return examination_for(Scheme(KNEE_LANDMARKS)).part_landmarks if is_knee else {}


def _limb(
    number: int, label: Labelled, row: tables.Record | None, spacing: Spacing | None, aspect: float, *, sided: bool
) -> Limb:
    names = KNEE_LANDMARKS if label.points_px.keys() <= set(KNEE_LANDMARKS) else tuple(label.points_px)
    scheme = Scheme(names, sided=sided or set(KNEE_LANDMARKS) <= set(names))
    knee = Knee.of(scheme, label.side, points_named(label.points_px, names), spacing=spacing).with_main(aspect=aspect)
    knee = checked(knee, label)
    if row is None:
        return Limb(number, None, (Reading("", "", measured(knee)),))
    edited, stretch = tuple(filter(None, row.text("edited").split(";"))), row.number("stretch")
    dark_bone = ImageOptions(polarity=polarity_in(row)).dark_bone
    knee = knee.with_main(true_aspect=aspect / stretch if stretch else None, dark_bone=dark_bone)
    knee = knee.flagged({reason: reason in row["reasons"].split(";") for reason in Reason}, LANDMARKS)
    knee = _with_findings(measured(knee), row, edited)
    readings = [Reading(row.text("edited_by"), "", knee, Edit(edited))]
    if row.text("review") == "accepted":
        readings.append(Reading(row.text("reviewed_by"), "", knee, judgement=Judgement("accepted")))
    for name in knee.findings:
        verdict: Verdict = "rejected" if row.text(f"{name}_reasons") == REJECTED else "accepted"
        if (who := row.text(f"{name}_reviewed_by")) and (verdict == "rejected" or row.text(f"{name}_status") == "ok"):
            readings.append(Reading(who, "", knee, judgement=Judgement(verdict, name)))
    return Limb(number, None, tuple(readings))


def _recorded_spacing(row: tables.Record) -> Spacing | None:
    """`knees.csv` has both sides of a pixel even where one was given, but a stretch was only looked for there."""
    if not (x_mm := row.number("spacing_x_mm")):
        return None
    y_mm, source = row.number("spacing_y_mm") or x_mm, row["spacing_source"]
    return Spacing(x_mm, y_mm, source, is_calibrated(source), both_sides=not row.number("stretch"))


def _with_findings(knee: Knee, row: tables.Record, edited: Collection[str]) -> Knee:
    """A measured knee with what only its row holds: grades, and doubts that were read off the image."""
    for quantity in quantities_of(knee):
        if (name := quantity.finding) in JOINT_FINDINGS or not row.text(f"{name}_status"):
            continue
        stated = tuple(filter(None, row.text(f"{name}_reasons").split(";")))
        if quantity.kind == "grade":
            columns = columns_of([quantity], scales=True)
            values = {column: value for column in columns if (value := row.number(column)) is not None}
            is_given = grade_column(name) in values.keys() & edited and row.text(f"{name}_status") == "ok"
            author = row.text(f"{name}_reviewed_by") if is_given else None
            knee = knee.with_findings({name: Finding(values, author=author, is_grade=True)})
        knee = knee.with_doubts(name, *stated)
    return knee


def _knee_rows(path: Path) -> dict[tuple[Path, int | None], tables.Record]:
    """The rows of our `knees.csv` beside a table. One that cannot be read is an error, or flagged knees would pass."""
    beside = path.with_name(KNEES_FILE)
    needed = ["image", "knee", "reasons", "spacing_x_mm", "spacing_y_mm", "spacing_source"]
    if path.name != LANDMARKS_FILE or not (words := tables.first_words(beside)) >= set(needed):
        return {}
    table = tables.read_table(beside, needed, sorted(words))
    return {(row.path(), row.integer("knee")): row for row in table if row["knee"]}


def _further_points(path: Path) -> dict[tuple[Path, int | None], dict[str, tuple[float, float]]]:
    """Each knee's points in the table of its limb's other parts. One that was not found is NaN."""
    beside, columns = path.with_name(FURTHER_LANDMARKS_FILE), ("image", "knee", "landmark", "x_px", "y_px")
    points: dict[tuple[Path, int | None], dict[str, tuple[float, float]]] = defaultdict(dict)
    if path.name == LANDMARKS_FILE and tables.first_words(beside) >= set(columns):
        for row in tables.read_table(beside, columns):
            x, y = row.number("x_px"), row.number("y_px")
            points[row.path(), row.integer("knee")][row["landmark"]] = (
                (np.nan, np.nan) if x is None or y is None else (x, y)
            )
    return points


def _implied_spacings(path: Path) -> dict[Path, Spacing]:
    """Only where millimetres are a plain multiple of pixels, and not merely a copy of them."""
    columns = ("x_px", "y_px", "x_mm", "y_mm")
    try:
        table = tables.read_table(path, ["image", *columns])
    except InputError:
        return {}
    values = defaultdict(list)
    for row in table:
        if None not in (numbers := [row.number(column) for column in columns]):
            values[row.path()].append(numbers)
    spacings = {}
    for image, rows in values.items():
        pixels, millimetres = np.hsplit(np.array(rows, np.float64), 2)
        # The median, since a person may have corrected a few pixel cells and left their millimetres.
        size = np.median(millimetres / np.where(pixels == 0, 1e-9, pixels), axis=0).round(6)
        fits = np.abs(pixels * size - millimetres).max(axis=1) < 0.06
        if (size > 0).all() and not (size == 1).all() and fits.mean() > 0.75:
            spacings[image] = Spacing(float(size[0]), float(size[1]), "table (calibration unknown)", both_sides=False)
    return spacings
