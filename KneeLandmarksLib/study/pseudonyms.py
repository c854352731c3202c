"""The codes that stand for patients and files in a folder that is meant for sharing."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping

from ..files.tables import column_key

SUBJECT = "subject"

_PERSON = "patient|patienten|pat|pt|subject|subj|participant|person"
_NUMBER = "id|identifier|no|nr|num|number|nummer|code"
_PERSON_ID = re.compile(rf"(?:{_PERSON})(?:{_NUMBER})?|(?:hospital|nhs|chi|medicalrecord)(?:no|nr|num|number)|mrn|p?id")


class Codes:
    """Gives out codes such as `subject_0001` and `file_00001`, none of them twice.

    Each kind goes on from the highest of the `used` codes, or of its `last_numbers` if codes have been deleted since.
    """

    def __init__(self, used: Iterable[str] = (), last_numbers: Mapping[str, int] | None = None) -> None:
        self.last_numbers = dict(last_numbers or {})
        for kind, _, number in (code.rpartition("_") for code in used):
            if number.isdecimal():
                self.last_numbers[kind] = max(self.last_numbers.get(kind, 0), int(number))

    def new(self, kind: str) -> str:
        """The next code of a kind: `subject`, a study's `file`, or an anonymous folder's `image`."""
        self.last_numbers[kind] = self.last_numbers.get(kind, 0) + 1
        return f"{kind}_{self.last_numbers[kind]:0{4 if kind == SUBJECT else 5}}"

    def has_given(self, code: str) -> bool:
        """Whether a code was given out, even if it has been deleted since."""
        kind, _, number = code.rpartition("_")
        return number.isdecimal() and int(number) <= self.last_numbers.get(kind, 0)


def fold(identifier: str) -> str:
    """The same text for an identifier however it was typed."""
    return unicodedata.normalize("NFKC", identifier).strip().casefold()


def is_person_id(column: str) -> bool:
    """Whether a column's name says that it numbers people."""
    return bool(_PERSON_ID.fullmatch(column_key(column).replace("_", "")))
