"""The two sides of a comparison, read from their files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import InputError
from ..core.radiograph import Side
from ..files.cells import absolute_path
from ..files.inputs import read_key
from ..files.labels import Labelled, read_labels
from ..files.result_names import KNEES_FILE, LANDMARKS_FILE
from ..files.tables import Record, Table, column_key, first_words, read_table
from ..measurement.columns import COLUMNS

MEASURES = tuple(column for column in COLUMNS if "uncertainty" not in column)
_FACTS = ("subject", "split", "spacing_mm", "spacing_x_mm", "spacing_y_mm")


@dataclass(frozen=True, eq=False)
class Reading:
    """One row of a table of measurements: a knees.csv, or a reader's own."""

    image: Path
    knee: int | None
    side: Side | None
    status: str
    values: Mapping[str, float]
    record: Record


@dataclass(frozen=True, eq=False)
class Source:
    """Points and measurements, either of which may be absent. `rows` holds what tables say about each image.

    `codes` are what an anonymous results folder calls its images.
    """

    path: Path
    labels: Sequence[Labelled] | None
    readings: Sequence[Reading] | None
    rows: Mapping[Path, Sequence[Record]]
    codes: Mapping[Path, str] = field(default_factory=dict)

    @property
    def images(self) -> list[Path]:
        """Every image that has points or a row of measurements."""
        images = [each.image for each in self.labels or ()] + [each.image for each in self.readings or ()]
        return list(dict.fromkeys(images))

    def fact(self, image: Path, column: str, side: Side | None = None) -> str:
        """The first text that a table gives for an image, or for one side of it."""
        rows = (row for row in self.rows.get(image, ()) if row.text(column))
        return next((row[column] for row in rows if not side or row.side() in (side, None)), "")

    def spacing_mm(self, image: Path, aspect: float) -> tuple[float, float] | None:
        """(x, y) from the first table that gives the image's pixel size. A single size is a pixel's width."""
        for row in self.rows.get(image, ()):
            width = row.number("spacing_mm")
            x, y = row.number("spacing_x_mm") or width, row.number("spacing_y_mm") or (width and width * aspect)
            if x is not None and y is not None:
                if min(x, y) <= 0:
                    raise row.error("a pixel size must be above zero")
                return x, y
        return None


def read_source(path: Path, *, columns: Sequence[str] = ()) -> Source:
    """A results folder or either of its tables, labels in any format, or a table of measurements.

    Facts about images (and `columns`) come from the source's own tables first, and then from an images.csv beside it.
    """
    path = absolute_path(path)
    folder = path if path.is_dir() else path.parent
    own = path.is_dir() or path.name.lower() in (KNEES_FILE, LANDMARKS_FILE)
    # A table of the user's that happens to have the name is no record of a run.
    is_results = own and {"image", "status"} <= first_words(folder / KNEES_FILE)
    points, measures = (folder / LANDMARKS_FILE if own and (folder / LANDMARKS_FILE).is_file() else path), None
    if is_results:
        measures = folder / KNEES_FILE
    elif path.is_file() and "x_px" not in (keys := first_words(path)) and "image" in keys:
        measures = path
        if not keys & set(MEASURES):
            raise InputError(
                f"{path} has neither points (columns image, landmark, x_px, y_px) nor measurements. "
                "Name a column of measurements as in knees.csv, such as jsw_x250_mm or jsw_min_medial_mm."
            )
    has_points = points.name == LANDMARKS_FILE if is_results else measures is None
    labels = read_labels(points, allow_empty=is_results) if has_points else None
    optional = [*_FACTS, *MEASURES, "knee", "side", "status", "review", *columns]
    rows: dict[Path, list[Record]] = {}
    for each in dict.fromkeys(filter(None, (points, measures, folder / "images.csv"))):
        if "image" in (keys := first_words(each)) and keys & {*_FACTS, *map(column_key, columns)}:
            _add_rows(rows, read_table(each, ["image"], optional))
    readings = _readings(read_table(measures, ["image"], optional)) if measures else None
    source = Source(path, labels, readings, rows)
    return _with_paths(source, read_key(folder)) if is_results else source


def _with_paths(source: Source, paths: Mapping[Path, Path]) -> Source:
    """An anonymous results folder calls its images by codes, which its key turns back into paths."""
    return Source(
        source.path,
        source.labels and [replace(each, image=paths.get(each.image, each.image)) for each in source.labels],
        source.readings and [replace(each, image=paths.get(each.image, each.image)) for each in source.readings],
        {paths.get(image, image): rows for image, rows in source.rows.items()},
        {path: code.name for code, path in paths.items()},
    )


def _add_rows(rows: dict[Path, list[Record]], table: Table) -> None:
    """One row for each image and side, since a table of points repeats its facts on every line."""
    seen = set()
    for record in table:
        if (key := (record["image"], record.text("side"))) not in seen:
            seen.add(key)
            rows.setdefault(record.path(), []).append(record)


def _readings(table: Table) -> list[Reading]:
    measures = [column for column in MEASURES if column in table.columns]
    readings = []
    for record in table:
        rejected = record.text("review").lower() == "rejected"
        values = {name: value for name in measures if not rejected and (value := record.number(name)) is not None}
        status = record.text("status").lower()
        readings.append(Reading(record.path(), record.integer("knee"), record.side(), status, values, record))
    return readings
