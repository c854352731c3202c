"""A results folder's tables as they were before anybody reviewed them."""

from __future__ import annotations

from dataclasses import replace

from .tables import Table

_AUTOMATIC = "auto_"
_BY_READERS = ("review", "rejection", "edited", "edited_by", "reviewed_by")


def as_the_model_gave(table: Table) -> Table:
    """`knees.csv` or `landmarks.csv` with each `auto_` column in place of its twin, and without readers' verdicts.

    A knee that a reader added then has empty cells. A table in which no model has answered is returned as it is.
    """
    own = {name.removeprefix(_AUTOMATIC): at for name, at in table.positions.items() if name.startswith(_AUTOMATIC)}
    witness = _AUTOMATIC + ("x_px" if "x_px" in own else "status")
    if not own or not any(row.text(witness) or row.text("edited_by") for row in table):
        return table
    kept = {name: at for name, at in table.positions.items() if not name.endswith(_BY_READERS)}
    return replace(table, positions=kept | own)
