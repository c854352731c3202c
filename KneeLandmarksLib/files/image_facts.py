"""What the tables around a set of labels or readings say about each image."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.options import ImageOptions
from ..core.radiograph import Side
from .tables import Record, column_key, first_words, read_table

IMAGES_FILE = "images.csv"
_OPTIONS = ("spacing_mm", "mirrored")


@dataclass(frozen=True, eq=False)
class ImageFacts:
    """The rows about each image, from the table that counts most to the one that counts least."""

    rows: Mapping[Path, Sequence[Record]]

    def text(self, image: Path, column: str, side: Side | None = None) -> str:
        """The first text that a table gives for an image, or for one side of it."""
        rows = (row for row in self.rows.get(image, ()) if row.text(column))
        return next((row[column] for row in rows if not side or row.side() in (side, None)), "")

    def options(self, image: Path) -> ImageOptions:
        """The pixel size and the mirroring that the tables give for an image."""
        options = ImageOptions()
        for row in self.rows.get(image, ()):
            options = options.before(options_in(row))
        return options


def options_in(row: Record) -> ImageOptions:
    """The pixel size and the mirroring that one row gives for its image."""
    if (spacing_mm := row.number("spacing_mm")) is not None and spacing_mm <= 0:
        raise row.error("spacing_mm must be above zero; leave the cell empty if the size is unknown")
    return ImageOptions(spacing_mm=spacing_mm, mirrored=row.flag("mirrored"))


def read_image_facts(tables: Iterable[Path], columns: Sequence[str] = ()) -> ImageFacts:
    """Read those of `tables` that exist and have `image` and an option's column, or one of `columns`."""
    rows: dict[Path, list[Record]] = {}
    wanted = (*_OPTIONS, *columns)
    for path in dict.fromkeys(tables):
        if "image" in (keys := first_words(path)) and keys & set(map(column_key, wanted)):
            table = read_table(path, ["image"], [*wanted, "side"])
            # A table of points repeats its facts on every line, or gives them on one.
            for record in {tuple(map(row.text, ("image", "side", *wanted))): row for row in table}.values():
                if record["image"]:
                    rows.setdefault(record.path(), []).append(record)
    return ImageFacts(rows)
