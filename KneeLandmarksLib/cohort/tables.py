"""`knees.csv` and `landmarks.csv`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.knee import Knee
from ..files.result_names import (
    DATABASE_FILE,
    DESCRIBING_COLUMNS,
    KNEES_FILE,
    LANDMARKS_FILE,
    LEADING_COLUMNS,
    TRAILING_COLUMNS,
)
from ..files.tables import column_key, read_table, write_table
from ..measurement.columns import COLUMNS, decimals
from .film import Entry, FilmResult

_AUTOMATIC = ("auto_side", "auto_status", *(f"auto_{name}" for name in COLUMNS))
_OURS = {*LEADING_COLUMNS, *DESCRIBING_COLUMNS, *COLUMNS, *TRAILING_COLUMNS, *_AUTOMATIC}
LANDMARK_COLUMNS = (
    *("image", "knee", "side", "landmark", "x_px", "y_px", "x_mm", "y_mm", "uncertainty_px"),
    *("review", "reviewed_by", "edited_by", "auto_x_px", "auto_y_px"),
)


@dataclass(frozen=True, eq=False)
class Sheet:
    """One image as the tables show it. Paths are relative to the tables; `overlays` and `numbers` go by entry id."""

    image: str
    film: FilmResult
    manifest: Mapping[str, str] = field(default_factory=dict)
    markups: str = ""
    overlays: Mapping[int, str] = field(default_factory=dict)
    numbers: Mapping[int, int] = field(default_factory=dict)
    note: str = ""

    def numbered(self) -> Iterator[tuple[int, Entry]]:
        """The knees, counted across the image unless `numbers` says otherwise."""
        return ((self.numbers.get(entry.id, number), entry) for number, entry in enumerate(self.film.shown, 1))


def write_knee_tables(
    folder: str | os.PathLike[str],
    images: Mapping[str, Sequence[Knee | Entry]],
    *,
    model: str = "",
    magnification: float | None = None,
) -> None:
    """Write `knees.csv` and `landmarks.csv` into `folder` for knees held in memory, as `detect` writes them.

    `images` maps the text of the `image` column (a path, absolute or relative to `folder`) to that image's knees
    in order across it. Pass an `Entry`, made with `edits.edit` or `edits.judge`, to fill the review columns.
    """
    check_replaceable(Path(folder))
    sheets = []
    for image, knees in images.items():
        entries = tuple(knee if isinstance(knee, Entry) else Entry(n, knee) for n, knee in enumerate(knees, 1))
        sheets.append(Sheet(image, FilmResult(entries, model=model, magnification=magnification)))
    reviewed = any(entry.kept for sheet in sheets for entry in sheet.film.entries)
    write_sheets(Path(folder), lambda: sheets, reviewed=reviewed)


def check_replaceable(folder: Path) -> None:
    """Refuse a folder whose tables are a run's, or somebody's own, such as labels that have the same name."""
    if (folder / DATABASE_FILE).exists():
        raise InputError(f"{folder} holds the results of detect. Choose another folder.")
    for name, columns in (
        (KNEES_FILE, (*LEADING_COLUMNS, *DESCRIBING_COLUMNS, *COLUMNS)),
        (LANDMARKS_FILE, LANDMARK_COLUMNS),
    ):
        if (folder / name).exists():
            found = set(read_table(folder / name).columns)
            if not set(columns) <= found <= _OURS.union(LANDMARK_COLUMNS):
                raise InputError(f"{folder} has a {name} of its own, which would be lost. Choose another folder.")


def write_sheets(
    folder: Path, sheets: Callable[[], Iterable[Sheet]], *, manifest_columns: Sequence[str] = (), reviewed: bool = False
) -> None:
    """Write both tables, one image at a time. `reviewed` adds the `auto_` columns to `knees.csv`."""
    carried = _carried_names(manifest_columns)
    columns = (
        *LEADING_COLUMNS,
        *carried.values(),
        *DESCRIBING_COLUMNS,
        *COLUMNS,
        *TRAILING_COLUMNS,
        *(_AUTOMATIC if reviewed else ()),
    )
    knees = (row for sheet in sheets() for row in _knee_rows(sheet, carried))
    write_table(folder / KNEES_FILE, columns, knees, decimals=7)
    write_table(folder / LANDMARKS_FILE, LANDMARK_COLUMNS, (row for sheet in sheets() for row in _point_rows(sheet)))


def _carried_names(names: Sequence[str]) -> dict[str, str]:
    """A manifest's column gets a prefix if a reader could take it for one of ours, or for an earlier one."""
    taken, carried = set(_OURS), {}
    for name in names:
        new = name
        while column_key(new) in taken:
            new = f"manifest_{new}"
        taken.add(column_key(new))
        carried[name] = new
    return carried


def _knee_rows(sheet: Sheet, carried: Mapping[str, str]) -> Iterator[dict[str, object]]:
    film = sheet.film
    shared: dict[str, object] = {carried[name]: text for name, text in sheet.manifest.items()}
    shared |= {"image": sheet.image, "model": film.model, "markups": sheet.markups}
    if film.error:
        yield shared | {"status": "error", "message": film.error}
        return
    shared["magnification"] = film.magnification
    if not film.entries:
        yield shared | _spacing(film) | {"status": "no_knee", "message": "No frontal knee was found."}
    for number, entry in sheet.numbered():
        knee, automatic = entry.knee, entry.automatic
        row = shared | _spacing(knee)
        row |= {
            "knee": number,
            "side": knee.side,
            "status": entry.status,
            "reasons": ";".join(knee.reasons),
            "message": f"{knee.message} {sheet.note}".strip(),
            "doubt": round(knee.doubt, 3),
            "review": entry.verdict,
            "reviewed_by": entry.reviewer,
            "edited": ";".join(entry.edits),
            "edited_by": ";".join(dict.fromkeys(entry.edits.values())),
            "overlay": sheet.overlays.get(entry.id),
        }
        if entry.verdict == "rejected":
            # Its measurements are left out, so that no mean of a column takes them in.
            reasons = ";".join((*knee.reasons, "rejected"))
            row |= {"reasons": reasons, "message": f"Rejected on review. {knee.message}".strip()}
        else:
            row |= _measurements(knee)
        if automatic:
            row |= {"auto_side": automatic.side, "auto_status": automatic.status} | _measurements(automatic, "auto_")
        yield row


def _spacing(owner: Knee | FilmResult) -> dict[str, object]:
    if owner.spacing is None:
        return {}
    spacing = owner.spacing
    return {"spacing_x_mm": spacing.x_mm, "spacing_y_mm": spacing.y_mm, "spacing_source": spacing.source}


def _measurements(knee: Knee, prefix: str = "") -> dict[str, object]:
    return {prefix + name: round(value, decimals(name)) for name, value in knee.measurements.items() if name in COLUMNS}


def _point_rows(sheet: Sheet) -> Iterator[tuple[object, ...]]:
    for number, entry in sheet.numbered():
        knee = entry.knee
        unknown = np.full_like(knee.points_px, np.nan)
        points_mm = unknown if knee.points_mm is None else knee.points_mm
        uncertainty_px = unknown[:, 0] if knee.uncertainty_px is None else knee.uncertainty_px
        values = np.column_stack([knee.points_px, points_mm, uncertainty_px]).tolist()
        automatic = (entry.automatic.points_px if entry.automatic else unknown).tolist()
        for name, numbers, automatic_px in zip(knee.scheme.landmarks, values, automatic, strict=True):
            mover = entry.edits.get(name, entry.edits.get("added"))
            yield sheet.image, number, knee.side, name, *numbers, entry.verdict, entry.reviewer, mover, *automatic_px
