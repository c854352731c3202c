"""What a results folder keeps of a study: its design, and an entry for every file. None of it identifies anyone."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from ..core.radiograph import Side
from .schedule import Schedule
from .views import Kind, View
from .visits import Visit


class Use(StrEnum):
    """Why a file was used or not: the `reason` column of `inventory.csv`."""

    USED = "used"
    REPEAT = "repeat"
    KNEE_NOT_FOUND = "knee_not_found"
    OTHER_VIEW = "other_view"
    NO_KNEE = "no_knee"
    OUTSIDE_WINDOWS = "outside_windows"
    NO_DATE = "no_date"
    DUPLICATE = "duplicate"
    NO_SUBJECT = "no_subject"
    LEFT_OUT = "left_out_by_manifest"
    OTHER_BODY_PART = "other_body_part"
    NOT_A_RADIOGRAPH = "not_a_radiograph"
    ARCHIVE = "archive"
    ERROR = "error"
    WAITING = "waiting"

    @property
    def explanation(self) -> str:
        """This reason in a sentence, for the `message` column."""
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Use.USED: "It stands for its visit in study.csv.",
    Use.REPEAT: "Another film of this visit ranks higher.",
    Use.KNEE_NOT_FOUND: "The header promises a frontal knee, and none was found. Look at the film.",
    Use.OTHER_VIEW: "The header names a view that is not frontal, and the pixels show no clear frontal knee.",
    Use.NO_KNEE: "The header names no frontal knee, and the pixels show none.",
    Use.OUTSIDE_WINDOWS: "It was taken outside every visit's window.",
    Use.NO_DATE: "It has no date that can be used. Give it a `date` or a `visit` in a manifest.",
    Use.DUPLICATE: "It holds the same picture as another file.",
    Use.NO_SUBJECT: "A picture without a header needs a manifest's row with its `subject`.",
    Use.LEFT_OUT: "The manifest's `use` says no.",
    Use.OTHER_BODY_PART: "The header names another part of the body.",
    Use.NOT_A_RADIOGRAPH: "It is no radiograph.",
    Use.ARCHIVE: "It is an archive. Unpack it if it holds films.",
    Use.ERROR: "It could not be processed.",
    Use.WAITING: "The run stopped before this film. Run the same command again.",
}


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
