"""Quantities: what is measured. Tables, change, the report, evaluation and the panel all go by these declarations."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .finding import LANDMARKS

# Each unit's name in words, and the decimals that a table keeps: about a micrometre of a length.
UNITS = {
    "mm": ("mm", 3),
    "x": ("x", 3),
    "deg": ("°", 2),
    "share": ("share", 5),
    "px": ("px", 2),
    "ratio": ("ratio", 4),
    "score": ("SD", 3),
    "grade": ("grade", 0),
    "class": ("class", 0),
    "probability": ("probability", 3),
}


@dataclass(frozen=True)
class Quantity:
    """Something that is measured. It has a column `<name>_<unit>` for each of its `units`, of which the first is best.

    A quantity whose `source` is the geometry follows every edit. One read from the image, such as a grade, outlives
    an edit, and a reader may set it. A `short_title` makes it one of the few that pictures and summaries show.
    `uncertain` adds `<name>_uncertainty_<unit>`. `over_time` says whether its change is a result, a check that two
    films are magnified alike, or nothing. It is judged with its `finding`; a grade is a finding of its own name, and
    `grades` are the values that it can have. A `definition` ends the sentence "<title> was ..." of a methods text.
    A class follows from other values, and has no order. Neither it nor a score has a unit in its column's name. A share
    is one of `share_of`. `followed_with` names another finding whose pairs of films give its change.
    """

    name: str
    title: str
    units: tuple[str, ...]
    kind: Literal["length", "angle", "ratio", "score", "grade", "class"] = "length"
    source: Literal["geometry", "image"] = "geometry"
    short_title: str = ""
    uncertain: bool = False
    over_time: Literal["change", "scale", ""] = "change"
    finding: str = LANDMARKS
    grades: tuple[int, ...] = ()
    definition: str = ""
    share_of: str = "femoral width"
    followed_with: str = ""

    def column(self, *, sized: bool = True) -> Column:
        """The column to show for an image with a pixel size, or for one without."""
        return Column(self, next((unit for unit in self.units if sized or unit != "mm"), self.units[0]))

    @property
    def value_columns(self) -> list[Column]:
        """The columns that hold the quantity itself, and not where it lies or how sure it is."""
        return [Column(self, unit) for unit in self.units if unit not in ("x", "probability")]

    @property
    def columns(self) -> list[Column]:
        """All the quantity's columns but its `scale_columns`."""
        uncertainties = [column.uncertainty for column in self.value_columns if self.uncertain]
        return [*(Column(self, unit) for unit in self.units), *uncertainties]

    @property
    def scale_columns(self) -> list[Column]:
        """The model's probability of each of the `grades`, such as `kl_p0`. Tables list them; they are no measures."""
        return [Column(self, "probability", of_grade=grade) for grade in self.grades if "probability" in self.units]


@dataclass(frozen=True)
class Column:
    """A quantity in one unit, or its uncertainty: a key of `Knee.measurements` and a column of `knees.csv`.

    A probability is that of the reported grade, unless `of_grade` names one.
    """

    quantity: Quantity
    unit: str
    is_uncertainty: bool = False
    of_grade: int | None = None

    @property
    def name(self) -> str:
        """Such as `plateau_width_mm`."""
        return self.named("")

    @property
    def title(self) -> str:
        """Such as "Plateau width (mm)"."""
        unit = f"share of {self.quantity.share_of}" if self.unit == "share" else UNITS[self.unit][0]
        return f"{self.quantity.title}{', uncertainty' if self.is_uncertainty else ''} ({unit})"

    @property
    def decimals(self) -> int:
        """How many decimals a table keeps."""
        return UNITS[self.unit][1]

    @property
    def shown_as(self) -> tuple[int, str]:
        """The factor and the symbol with which people are shown a value: a share is a percentage."""
        return (
            (100, "%")
            if self.unit == "share"
            else (1, "" if self.unit in ("grade", "class", "ratio") else UNITS[self.unit][0])
        )

    def text(self, value: float) -> str:
        """A value with its symbol, as short as a picture or a narrow table needs it."""
        factor, symbol = self.shown_as
        decimals = {"grade": 0, "class": 0, "ratio": 2}.get(self.unit, 1)
        return f"{factor * value:z.{decimals}f}{'' if symbol in ('', '°') else ' '}{symbol}"

    @property
    def uncertainty(self) -> Column:
        """The column of this one's uncertainty."""
        return Column(self.quantity, self.unit, is_uncertainty=True)

    def named(self, word: str) -> str:
        """The name of a column that is derived from this one: with "change", `<name>_change_<unit>`."""
        ending = self.unit * (self.unit not in ("class", "score")) if self.of_grade is None else f"p{self.of_grade}"
        words = self.quantity.name, word, "uncertainty" * self.is_uncertainty, ending
        return "_".join(filter(None, words))


def columns_of(quantities: Iterable[Quantity], *, scales: bool = False) -> dict[str, Column]:
    """The columns of some quantities by name, in the order of a table: those that need no pixel size come last.

    `scales` adds each grade's `scale_columns`.
    """
    columns = [column for each in quantities for column in (*each.columns, *(each.scale_columns if scales else ()))]
    columns.sort(key=lambda column: (column.unit == "px", column.unit == "share", column.is_uncertainty))
    return {column.name: column for column in columns}
