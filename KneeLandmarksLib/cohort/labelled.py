"""Films from a table of landmarks, with the best pixel size that the table or its images can vouch for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.knee import Knee, Reason
from ..core.knee_scheme import KNEE_LANDMARKS
from ..core.radiograph import Spacing
from ..core.scheme import Scheme
from ..files.images import read_metadata
from ..files.label_checks import knee_reasons
from ..files.labels import Labelled, read_labels
from ..files.result_names import KNEES_FILE, LANDMARKS_FILE
from ..files.tables import Record, read_table
from .film import Entry, FilmResult

_SPACING_COLUMNS = ("spacing_x_mm", "spacing_y_mm", "spacing_source")


def films_from_labels(path: Path) -> dict[Path, FilmResult]:
    """The unmeasured knees of any file that `read_labels` reads, by image.

    The pixel size is that of a `knees.csv` beside a `landmarks.csv`, whose flags are kept too; else the `spacing_mm` of
    the table or of an `images.csv` beside it; else the ratio of its `_mm` columns to its `_px` ones; else the header's.
    """
    by_image: dict[Path, list[Labelled]] = defaultdict(list)
    for label in read_labels(path):
        by_image[label.image].append(label)
    rows, widths_mm, implied = _knee_rows(path), _pixel_widths_mm(path), _implied_spacings(path)
    films = {}
    for image, labels in by_image.items():
        spacing, aspect = None, 1.0
        with suppress(InputError):
            metadata = read_metadata(image)
            spacing, aspect = metadata.spacing, metadata.aspect
        width_mm = widths_mm.get(image)
        spacing = Spacing(width_mm, width_mm * aspect) if width_mm else implied.get(image, spacing)
        numbers = [label.knee or 0 for label in labels]
        if 0 in numbers or len(set(numbers)) < len(numbers):
            labels.sort(key=lambda label: min(x for x, _ in label.points_px.values()))
            numbers = list(range(1, len(labels) + 1))
        knees = [_knee(label, rows.get((image, label.knee)), spacing) for label in labels]
        if known := knees[0].spacing:
            aspect = known.y_mm / known.x_mm
        films[image] = FilmResult(
            tuple(Entry(n, None, knee) for n, knee in zip(numbers, knees, strict=True)), aspect=aspect
        )
    return films


def _knee(label: Labelled, row: Record | None, spacing: Spacing | None) -> Knee:
    names = KNEE_LANDMARKS if label.points_px.keys() <= set(KNEE_LANDMARKS) else tuple(label.points_px)
    points_px = np.array([label.points_px.get(name, (np.nan, np.nan)) for name in names])
    codes: Sequence[str] = row["reasons"].split(";") if row else ()
    if row and (x_mm := row.number("spacing_x_mm")) and (y_mm := row.number("spacing_y_mm")):
        spacing = Spacing(x_mm, y_mm, row["spacing_source"])
    reasons = tuple(reason for reason in Reason if reason in codes)
    if not row and names == KNEE_LANDMARKS:
        reasons = knee_reasons(label)
    return Knee(Scheme(names), label.side, points_px, spacing=spacing, reasons=reasons)


def _knee_rows(path: Path) -> dict[tuple[Path, int | None], Record]:
    if path.name == LANDMARKS_FILE:
        with suppress(InputError):
            table = read_table(path.with_name(KNEES_FILE), ["image", "knee", "reasons", *_SPACING_COLUMNS])
            return {(row.path(), row.integer("knee")): row for row in table if row["knee"]}
    return {}


def _pixel_widths_mm(path: Path) -> dict[Path, float]:
    """The `spacing_mm` of each image. The table's own comes before that of an `images.csv`."""
    widths_mm = {}
    for source in ((path if path.is_dir() else path.parent) / "images.csv", path):
        try:
            table = read_table(source, ["image", "spacing_mm"])
        except InputError:
            continue
        for row in table:
            if (width_mm := row.number("spacing_mm")) is not None:
                if width_mm <= 0:
                    raise row.error("spacing_mm must be above zero")
                widths_mm[row.path()] = width_mm
    return widths_mm


def _implied_spacings(path: Path) -> dict[Path, Spacing]:
    """Only where millimetres are a plain multiple of pixels, and not merely a copy of them."""
    columns = ("x_px", "y_px", "x_mm", "y_mm")
    try:
        table = read_table(path, ["image", *columns])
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
            spacings[image] = Spacing(float(size[0]), float(size[1]), "table (calibration unknown)")
    return spacings
