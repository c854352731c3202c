"""What a results folder keeps of a study: its design, and an entry for every file. None of it identifies anyone."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..core.doubt import Explained
from ..core.radiograph import Side
from .schedule import Schedule
from .views import Kind, View
from .visits import Visit


class Use(Explained):
    """Why a file was used or not: the `reason` column of `inventory.csv`."""

    USED = "used", "It stands for its visit in study.csv."
    REPEAT = "repeat", "Another film of this visit ranks higher."
    KNEE_NOT_FOUND = "knee_not_found", "The header promises a frontal knee, and none was found. Look at the film."
    OTHER_VIEW = "other_view", "The header names a view that is not frontal, and the pixels show no clear frontal knee."
    NO_KNEE = "no_knee", "The header names no frontal knee, and the pixels show none."
    OUTSIDE_WINDOWS = "outside_windows", "It was taken outside every visit's window."
    NO_DATE = "no_date", "It has no date that can be used. Give it a `date` or a `visit` in a manifest."
    DUPLICATE = "duplicate", "It holds the same picture as another file."
    NO_SUBJECT = "no_subject", "A picture without a header needs a manifest's row with its `subject`."
    LEFT_OUT = "left_out_by_manifest", "The manifest's `use` says no."
    OTHER_BODY_PART = "other_body_part", "The header names another part of the body."
    NOT_A_RADIOGRAPH = "not_a_radiograph", "It is no radiograph."
    ARCHIVE = "archive", "It is an archive. Unpack it if it holds films."
    ERROR = "error", "It could not be processed."
    WAITING = "waiting", "The run stopped before this film. Run the same command again."


@dataclass(frozen=True, slots=True)
class Entry:
    """One file of the export, by its code. `unused` is None for a film whose pixels are looked at.

    `day` counts from a date that only the key holds. `visit` and `label` are a manifest's. `sides` are the knees that
    the header or a manifest promises. Films of one exposure, such as its raw and its processed form, share `exposure`.
    `columns` are the user's own, for the knee of each side, or under "" for the whole film.
    """

    code: str
    sample: str
    kind: Kind
    subject: str = ""
    unused: Use | None = None
    message: str = ""
    duplicate_of: str = ""
    modality: str = ""
    view: View = View.UNKNOWN
    sides: tuple[Side, ...] = ()
    day: int | None = None
    visit: Visit | None = None
    label: str = ""
    exposure: str = ""
    for_processing: bool = False
    confirmed: bool = False
    columns: dict[str, dict[str, str]] = field(default_factory=dict)

    def columns_for(self, side: Side | None) -> dict[str, str]:
        """The user's columns for one knee."""
        return self.columns.get("", {}) | {
            name: text for name, text in self.columns.get(side or "", {}).items() if text
        }


@dataclass(frozen=True)
class Study:
    """A study's design, and an entry for each of its files.

    `day_columns` are those of the user's columns that were dates, and now count as an entry's `day` does.
    A knee has progressed if it narrows by more than `progression_mm`; None means the smallest detectable change.
    The statistics are also given for each value of the column `group_by`.
    """

    schedule: Schedule
    entries: list[Entry]
    day_columns: tuple[str, ...] = ()
    progression_mm: float | None = None
    group_by: str | None = None
