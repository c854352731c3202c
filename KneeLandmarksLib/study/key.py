"""The key of a study: the one file that links its codes to paths, patients and dates. It lies outside the results."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import msgspec

from ..core.errors import InputError
from ..files import atomic
from ..files.headers import Patient
from ..files.tables import first_words, read_table, write_table
from .manifest import Statement

# Only `record` is read back by a study, because a spreadsheet that saves the key rewrites ids and dates.
_COLUMNS = ("image", "path", "absolute_path", "subject", "patient_id", "issuer", "name", "birth_date", "date", "record")


@dataclass(frozen=True, slots=True)
class Source:
    """The truth behind one file's code. `sample` tells its picture, and its subject's days count from `day_zero`.

    `statement` and `subject_columns` are what manifests last said, so that a run without them loses nothing.
    `patient` is in the one spelling by which people are matched, and `as_written` is for whoever reads the key.
    `dates` are the header's, by tag, to be held against those of later films.
    """

    code: str
    path: str
    sample: str
    subject: str = ""
    patient: Patient | None = None
    taken: date | None = None
    day_zero: date | None = None
    statement: Statement | None = None
    subject_columns: dict[str, dict[str, str]] = field(default_factory=dict)
    as_written: Patient | None = None
    dates: dict[str, date] = field(default_factory=dict)


def read_key(path: Path) -> list[Source]:
    """The sources of a key; none if there is no such file. Any other file is refused, so that it is not overwritten."""
    if not os.path.lexists(path):
        return []
    try:
        if {"image", "subject", "record"} <= first_words(path):
            return [msgspec.json.decode(row["record"], type=Source) for row in read_table(path, ["record"])]
    except (InputError, msgspec.MsgspecError):
        pass
    raise InputError(f"{path} is not a study's key, or is damaged. Name the right one, or a new file, with --key.")


def write_key(path: Path, sources: Iterable[Source], results_folder: Path) -> None:
    """Write the key, for its owner's eyes only where the system can ensure that."""
    with atomic.replacing(path) as partial:
        write_table(partial, _COLUMNS, (_row(source, results_folder) for source in sources))
        partial.chmod(path.stat().st_mode if path.exists() else 0o600)


def _row(source: Source, results_folder: Path) -> tuple[object, ...]:
    patient = source.as_written or Patient()
    try:
        relative = os.path.relpath(source.path, results_folder).replace(os.sep, "/")
    except ValueError:  # Another drive.
        relative = source.path
    # A path that is not valid Unicode cannot be JSON. Such a file is known again by its picture.
    plain = msgspec.to_builtins(source) | {"path": source.path.encode(errors="replace").decode()}
    return (
        *(source.code, relative, source.path, source.subject),
        *(patient.id, patient.issuer, patient.name, patient.birth_date, source.taken),
        msgspec.json.encode(plain).decode(),
    )
