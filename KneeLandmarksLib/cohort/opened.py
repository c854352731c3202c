"""A results folder or a study in Python: its knees as reviewed, their pixels on demand, and its tables."""

from __future__ import annotations

import csv
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..core.crop import PIXELS, SIZE_MM, Crop
from ..core.errors import InputError
from ..core.knee import Knee
from ..core.radiograph import Radiograph, Side
from ..files.cells import unguard_text
from ..results.folder import ResultsFolder
from ..results.publish import is_published
from ..study.pseudonyms import is_person_id
from .films import Film, named_listings, with_polarity
from .run import StrPath

_log = logging.getLogger(__name__)

# What a float holds exactly, and prints as it was written. So `007` stays text.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+(e[+-]\d+)?|e-\d+)?", re.ASCII)
_TEXT_COLUMN = re.compile(r"subject|comment|reader|.*(image|_by)")


@dataclass(frozen=True, eq=False)
class ResultKnee:
    """One knee of a results folder. `image` and `number` are the `image` and `knee` of its rows in the tables.

    `knee` has its points with every correction. `usable`, `verdict`, `statuses` (each finding's) and `measurements`
    follow the readers' verdicts, as `knees.csv` does. `columns` are the manifest's, as text.
    """

    image: str
    number: int
    side: Side | None
    usable: bool
    verdict: str
    statuses: Mapping[str, str] = field(repr=False)
    measurements: dict[str, float] = field(repr=False)
    columns: dict[str, str] = field(repr=False)
    knee: Knee = field(repr=False)
    _film: Film = field(repr=False)

    @property
    def path(self) -> Path | None:
        """Its image's file. None if that was not found, as in a study without its key."""
        return self._film.path

    def radiograph(self) -> Radiograph:
        """Read its whole image, with the pixel size that the run used. One that is gone or changed is refused."""
        try:
            return self._film.read()
        except InputError as error:
            raise InputError(f"{self.image}: {error}") from None

    def crop(self, *, size_mm: float = SIZE_MM, pixels: int = PIXELS, bits: int = 8) -> Crop:
        """Read its image, and cut out the knee as `Knee.crop` does. Text that is burned into the image stays."""
        radiograph = self.radiograph()
        return with_polarity(self.knee, radiograph).crop(radiograph, size_mm=size_mm, pixels=pixels, bits=bits)


@dataclass(frozen=True, eq=False)
class Results:
    """What `open_results` gives. Iterating over it gives its `knees`, in the order of `knees.csv`."""

    folder: Path
    knees: list[ResultKnee] = field(repr=False)

    def __iter__(self) -> Iterator[ResultKnee]:
        return iter(self.knees)

    def __len__(self) -> int:
        return len(self.knees)

    def __getitem__(self, index: int) -> ResultKnee:
        return self.knees[index]

    @property
    def tables(self) -> list[str]:
        """The names of the folder's tables, such as `knees`, `outlines` and `change`."""
        return sorted(path.stem for path in self.folder.glob("*.csv"))

    def table(self, name: str = "knees") -> Any:
        """One of the `tables`, as a pandas DataFrame or, without pandas, as a list of dictionaries.

        A column of numbers comes as numbers, and an empty cell as missing. Names and ids always stay text.
        """
        if (stem := name.removesuffix(".csv")) not in self.tables:
            raise InputError(f"{self.folder} has no table {name!r}. It has: {', '.join(self.tables)}.")
        with (self.folder / f"{stem}.csv").open(encoding="utf-8-sig", errors="replace", newline="") as file:
            cells = zip(*csv.reader(file), strict=False)
            columns = {unguard_text(heading): _typed(heading, texts) for heading, *texts in cells}
        if find_spec("pandas") is None:
            return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        import pandas

        empty = {heading: float for heading, values in columns.items() if set(values) == {None}}
        return pandas.DataFrame(columns).astype(empty)


def open_results(folder: StrPath, *, key: StrPath | None = None, rejected: bool = False) -> Results:
    """The knees of a results folder or a study as their readers left them. No image is read, and nothing is changed.

    Args:
        folder: What `detect` or `study` wrote.
        key: The key of a study or an anonymous folder, if it does not lie beside it. Only the pixels need it.
        rejected: Whether to include the knees that were rejected on review.
    """
    with ResultsFolder(folder, key=Path(key) if key else None, read_only=True) as opened:
        if not is_published(opened):
            _log.warning("The tables of %s are behind its knees. `knee-landmarks update` writes them anew.", folder)
        films = (Film.of(opened, listing, image) for image, listing in named_listings(opened))
        knees = [knee for film in films for knee in _knees_of(film) if rejected or knee.verdict != "rejected"]
        return Results(opened.path, knees)


def _knees_of(film: Film) -> Iterator[ResultKnee]:
    for number, limb, row in film.knees:
        judged = row.usable, row.decisions.verdict, {name: each.status for name, each in row.findings.items()}
        yield ResultKnee(row.image, number, row.side, *judged, row.measurements, dict(row.columns), limb.knee, film)


def _typed(heading: str, texts: Sequence[str]) -> list[Any]:
    if _TEXT_COLUMN.fullmatch(heading) or is_person_id(heading) or not all(map(_NUMBER.fullmatch, filter(None, texts))):
        return [unguard_text(text) or None for text in texts]
    kind = int if all(text.lstrip("-").isdigit() for text in texts if text) else float
    return [kind(text) if text else None for text in texts]
