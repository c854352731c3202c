"""The findings that matter to a folder's study. Its queue, its counts and its report go by them."""

from __future__ import annotations

from collections.abc import Iterable

from ..core.quantity import Quantity
from ..examinations import quantities_of
from ..examinations.questions import needed_findings
from .folder import ResultsFolder
from .options import remember_option, stored_options


def folder_quantities(folder: ResultsFolder) -> tuple[Quantity, ...]:
    """The quantities of a folder's knees, as its latest has them. Empty if it has no knee."""
    records = (folder.store.record(each.id) for each in reversed(folder.store.listings()) if each.current)
    return next((quantities_of(knee) for record in records if record for knee in record.knees), ())


def read_needed(folder: ResultsFolder) -> tuple[str, ...]:
    """The findings that matter. Empty if all do."""
    return tuple((stored_options(folder.path) or {}).get("findings", ()))


def set_needed(folder: ResultsFolder, names: str | Iterable[str]) -> None:
    """Say which findings matter, in the words of `needed_findings`. If that is new, the report is then behind."""
    if (needed := needed_findings(names, folder_quantities(folder))) != read_needed(folder):
        remember_option(folder, "findings", list(needed) or None)
        folder.store.set("published", None)
