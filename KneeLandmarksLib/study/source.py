"""What a key holds of one file: the truth behind its code."""

from __future__ import annotations

import hashlib
import re
from dataclasses import astuple, dataclass, field
from datetime import date

from ..files.ids import Patient
from .manifest import Statement
from .pseudonyms import is_person_id

_NAME_COLUMN = re.compile(
    r"(?i)(?!visit|site|cent|arm|group|drug|file)(.*(name|naam).*|nom|pr[eé]nom|nombre|apellidos?)"
)


@dataclass(frozen=True, slots=True)
class Source:
    """The truth behind one file's code. `sample` tells its picture, and its subject's days count from `day_zero`.

    `statement` and `subject_columns` are what manifests last said, so that a run without them loses nothing.
    `patient` is in the one spelling by which people are matched, and `as_written` is for whoever reads the key.
    `dates` are the header's, by tag, to be held against those of later films.
    Of a `withdrawn` patient, only the codes, the `sample` and a `masked` patient are left, to keep their files out.
    """

    code: str
    path: str = ""
    sample: str = ""
    subject: str = ""
    patient: Patient | None = None
    taken: date | None = None
    day_zero: date | None = None
    statement: Statement | None = None
    subject_columns: dict[str, dict[str, str]] = field(default_factory=dict)
    as_written: Patient | None = None
    dates: dict[str, date] = field(default_factory=dict)
    withdrawn: bool = False

    @property
    def identifiers(self) -> list[str]:
        """The names and ids that its header and the manifests give."""
        people = [each for each in (self.patient, self.as_written) if each and not self.withdrawn]
        rows = [*self.subject_columns.values(), *(self.statement.columns.values() if self.statement else ())]
        typed = [
            text
            for row in rows
            for column, text in row.items()
            if _NAME_COLUMN.fullmatch(column) or is_person_id(column)
        ]
        return [text for person in people for text in (person.id, person.name)] + typed


def masked(patient: Patient) -> Patient:
    """A patient with a hash for each word, which matches the same person's as the words would."""
    parts = (
        " ".join(hashlib.sha256(word.encode(errors="replace")).hexdigest()[:16] for word in part.split())
        for part in astuple(patient)
    )
    return Patient(*parts)
