"""Readers' comments in a folder that is meant for sharing."""

from __future__ import annotations

from dataclasses import replace

from ..record.record import Record
from ..study.identifiers import Identifiers


def has_comment(record: Record) -> bool:
    """Whether a reader has left a comment on any of its knees."""
    return any(reading.comment for limb in record.limbs for reading in limb.readings)


def redacted(record: Record, identifiers: Identifiers) -> Record:
    """The record with no name, id or date in its comments. It is the same object if they had none."""
    if not any(identifiers.found_in(reading.comment) for limb in record.limbs for reading in limb.readings):
        return record
    limbs = (
        replace(limb, readings=tuple(replace(each, comment=identifiers.redact(each.comment)) for each in limb.readings))
        for limb in record.limbs
    )
    return replace(record, limbs=tuple(limbs))
