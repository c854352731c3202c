"""`change.csv`, and the cells that `study.csv` shares with it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..core.finding import LANDMARKS
from ..core.quantity import Quantity
from ..files.tables import write_table
from ..study.change import Change, FilmChanges, followed_columns, message_of
from ..study.rows import Row, quantities_by_finding, quantities_in
from .readings import Cells
from .tables import finding_columns

_LEADING = (
    *("subject", "side", "baseline_visit", "visit", "years", "status", "reasons", "message"),
    *("baseline_image", "baseline_knee", "image", "knee"),
)
# What a table says of each finding's change, beside the numbers. Its two films need not be those of the row.
CHANGE_ENDINGS = ("change_status", "change_reasons", "baseline_visit", "baseline_image", "change_image", "years")


def write_change(path: Path, changes: Sequence[FilmChanges], rows: Sequence[Row]) -> None:
    """Write `change.csv` for the changes of these rows."""
    quantities = quantities_in(rows)
    decimals = change_decimals(quantities)

    def cells(of_film: FilmChanges) -> Cells:
        first, whole = next(iter(of_film.values())), of_film.get(LANDMARKS)
        found: Cells = {
            "subject": first.baseline.row.subject,
            "side": first.film.row.side,
            "message": message_of(of_film),
        }
        for prefix, film in (("baseline_", first.baseline), ("", first.film)):
            found |= {f"{prefix}visit": film.label, f"{prefix}image": film.row.image, f"{prefix}knee": film.row.number}
        if whole:
            found |= {"status": whole.status, "reasons": ";".join(whole.reasons)}
        return found | change_cells(of_film.values(), decimals)

    columns = dict.fromkeys([*_LEADING, *decimals, *finding_columns(quantities, *CHANGE_ENDINGS)])
    write_table(path, list(columns), map(cells, changes), decimals=5)


def change_decimals(quantities: tuple[Quantity, ...]) -> dict[str, int | None]:
    """The names of a change's numbers in the order of a table, each with the decimals to keep."""
    scales = {f"{quantity.name}_change_percent": 3 for quantity in quantities if quantity.over_time == "scale"}
    followed = [column for name in quantities_by_finding(quantities) for column in followed_columns(quantities, name)]
    followed.sort(key=lambda column: (column.unit != "mm", column.is_uncertainty))
    return {"years": 3} | scales | {column.named("change"): column.decimals or None for column in followed}


def change_cells(changes: Iterable[Change], decimals: Mapping[str, int | None]) -> Cells:
    """The numbers of some findings' changes, and each finding's own columns. `years` are those of the first."""
    cells: Cells = {}
    for change in changes:
        numbers = {name: round(value, decimals[name]) for name, value in change.numbers.items()}
        cells = numbers | cells
        films = change.baseline.label, change.baseline.row.image, change.film.row.image
        own = (change.status, ";".join(change.reasons), *films, numbers.get("years"))
        if change.finding != LANDMARKS:
            cells |= {f"{change.finding}_{ending}": cell for ending, cell in zip(CHANGE_ENDINGS, own, strict=True)}
    return cells
