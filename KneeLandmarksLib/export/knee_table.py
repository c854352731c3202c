"""What the exports of crops and of regions share: files for each knee, and one table with a row for each."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.errors import InputError
from ..core.finding import LANDMARKS
from ..core.knee_scheme import KNEE_LANDMARKS
from ..files.outputs import Outputs
from ..files.tables import write_table
from ..report.readings import Cells
from ..report.tables import carried_names
from .exporter import Exporter, Film, Made, ReviewedKnee

_LEADING = ("image", "knee", "side")
_JUDGED = ("status", "usable", "reasons", "review")


@dataclass(frozen=True)
class KneeExporter(Exporter):
    """Its first table has each knee's files, statuses and manifest's columns, and then its own cells."""

    def why_not(self, film: Film, knee: ReviewedKnee) -> str:
        is_knee = knee.limb.knee.scheme.has(KNEE_LANDMARKS)
        return super().why_not(film, knee) or ("" if is_knee else "It does not have a knee's 16 landmarks.")

    def file_columns(self) -> Sequence[str]:
        """The columns that hold the paths of a knee's files."""
        raise NotImplementedError

    def own_columns(self) -> Sequence[str]:
        """The table's last columns."""
        raise NotImplementedError

    def make_knee(self, film: Film, knee: ReviewedKnee) -> tuple[dict[str, bytes], Cells]:
        """A knee's files by their paths, and its cells. An `InputError` leaves out only this knee."""
        raise NotImplementedError

    def make(self, film: Film) -> Made:
        film.radiograph  # noqa: B018  An image that cannot be read fails as a whole, and is tried again next time.
        files: dict[str, bytes] = {}
        notes, left_out = [], {}
        for knee in film.knees:
            try:
                own, cells = self.make_knee(film, knee)
            except InputError as error:
                left_out[knee.number] = str(error)
                continue
            files |= own
            notes.append({"judged": _judged(knee), "manifest": dict(knee.row.columns), "own": cells})
        return Made(files, notes, left_out)

    def finish(self, outputs: Outputs, notes: Mapping[str, Any], films: Iterable[Film]) -> None:
        knees = [knee for of_film in notes.values() for knee in of_film]
        judged = dict.fromkeys([*_LEADING, *self.file_columns(), *_JUDGED, *_keys(each["judged"] for each in knees)])
        carried = carried_names(_keys(each["manifest"] for each in knees), [*judged, *self.own_columns()])
        rows = (
            each["judged"] | each["own"] | {carried[name]: text for name, text in each["manifest"].items()}
            for each in knees
        )
        with outputs.replacing(self.tables[0]) as path:
            write_table(path, [*judged, *carried.values(), *self.own_columns()], rows, decimals=8)


def _keys(mappings: Iterable[Mapping[str, Any]]) -> Iterable[str]:
    return dict.fromkeys(key for mapping in mappings for key in mapping)


def _judged(knee: ReviewedKnee) -> Cells:
    """As in `knees.csv`."""
    row = knee.row
    judged = row.status, int(row.usable), ";".join(row.reasons), row.decisions.verdict
    cells: Cells = dict(zip((*_LEADING, *_JUDGED), (row.image, knee.number, row.side, *judged), strict=True))
    return cells | {f"{name}_status": each.status for name, each in row.findings.items() if name != LANDMARKS}
