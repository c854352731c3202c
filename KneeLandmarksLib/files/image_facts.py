"""What the tables around a set of labels or readings say about each image."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..core.options import POLARITIES, ImageOptions, PixelSize, Polarity
from ..core.radiograph import Side
from .cells import is_missing
from .tables import Record, column_key, first_words, read_table

IMAGES_FILE = "images.csv"
# The columns that `options_in` reads. `knees.csv` has its own for those that are not carried into it.
CARRIED_OPTIONS = ("mirrored", "inverted")
OPTION_COLUMNS = ("spacing_mm", "spacing_x_mm", "spacing_y_mm", "polarity", *CARRIED_OPTIONS)


@dataclass(frozen=True, eq=False)
class ImageFacts:
    """The rows about each image, from the table that counts most to the one that counts least."""

    rows: Mapping[Path, Sequence[Record]]

    def text(self, image: Path, column: str, side: Side | None = None) -> str:
        """The first text that a table gives for an image, or for one side of it."""
        rows = (row for row in self.rows.get(image, ()) if row.text(column))
        return next((row[column] for row in rows if not side or row.side() in (side, None)), "")

    def options(self, image: Path) -> ImageOptions:
        """The pixel size, the mirroring and the polarity that the tables give for an image."""
        options = ImageOptions()
        for row in self.rows.get(image, ()):
            options = options.before(options_in(row))
        return options


def options_in(row: Record) -> ImageOptions:
    """The pixel size, the mirroring and the polarity that one row states of its image.

    A pixel's sides and the polarity in our own `knees.csv` are those that were used, and so are nobody's statement.
    """
    is_result = "spacing_source" in row and "spacing_x_mm" in row
    size, polarity = (row.number("spacing_mm"), None) if is_result else (_pixel_size(row), polarity_in(row))
    if (inverted := row.flag("inverted")) is not None:
        if polarity not in (None, POLARITIES[inverted]):
            raise row.error("polarity and inverted contradict each other; inverted means that bone is dark")
        polarity = POLARITIES[inverted]
    mirrored = row.flag("mirrored")
    try:
        return ImageOptions(size, mirrored=mirrored, polarity=polarity)
    except InputError as error:
        raise row.error(str(error)) from None


def option_cells(options: ImageOptions) -> dict[str, object]:
    """The cells from which `options_in` reads these options again."""
    (width_mm, height_mm), mirrored = options.sides_mm, None if options.mirrored is None else int(options.mirrored)
    return {"spacing_mm": width_mm, "spacing_y_mm": height_mm, "mirrored": mirrored, "polarity": options.polarity}


def polarity_in(row: Record) -> Polarity | None:
    """A row's `polarity`, or None if the cell is empty."""
    text = row.text("polarity")
    polarity = next((each for each in POLARITIES if each == text.lower()), None)
    if not (polarity or is_missing(text)):
        raise row.error(f"polarity {text[:40]!r} is neither bright nor dark, as the film shows bone")
    return polarity


def read_image_facts(tables: Iterable[Path], columns: Sequence[str] = ()) -> ImageFacts:
    """Read those of `tables` that exist and have `image` and an option's column, or one of `columns`."""
    rows: dict[Path, list[Record]] = {}
    wanted = (*OPTION_COLUMNS, *columns)
    for path in dict.fromkeys(tables):
        if "image" in (keys := first_words(path)) and keys & set(map(column_key, wanted)):
            table = read_table(path, ["image"], [*wanted, "side"])
            # A table of points repeats its facts on every line, or gives them on one.
            for record in {tuple(map(row.text, ("image", "side", *wanted))): row for row in table}.values():
                if record["image"]:
                    rows.setdefault(record.path(), []).append(record)
    return ImageFacts(rows)


def _pixel_size(row: Record) -> PixelSize | None:
    columns = "spacing_mm" if "spacing_mm" in row or "spacing_x_mm" not in row else "spacing_x_mm", "spacing_y_mm"
    width_mm, height_mm = sides = [row.number(column) for column in columns]
    for column, side_mm in zip(columns, sides, strict=True):
        if side_mm is not None and side_mm <= 0:
            raise row.error(f"{column} must be above zero; leave the cell empty if the size is unknown")
    if height_mm and not width_mm:
        raise row.error(f"spacing_y_mm is a pixel's height, and needs its width in {columns[0]}")
    return (width_mm, height_mm) if width_mm and height_mm else width_mm
