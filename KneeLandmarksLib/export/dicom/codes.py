"""The codes of a measurement report. Standard ones come from pydicom's copy of the standard's own tables.

No standard scheme has a joint-space width, a Kellgren-Lawrence grade or a hip-knee-ankle angle. Their codes are
private, and each is the name of its column in `knees.csv`.
"""

from __future__ import annotations

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from ...core.quantity import Column

SCHEME = "99KNEELM"
_LONGEST_MEANING = 64


def private(value: str, meaning: str) -> Code:
    """A code of our own scheme."""
    return Code(value, SCHEME, meaning.encode()[:_LONGEST_MEANING].decode(errors="ignore"))


PROCEDURE, KNEE, COMMENT = codes.SCT.ImagingProcedure, codes.SCT.Knee, codes.DCM.Comment
PERSON, DEVICE, LINE = codes.DCM.Person, codes.DCM.Device, codes.DCM.SourceOfMeasurement
SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}
_UNITS = {
    "mm": codes.UCUM.Millimeter,
    "deg": codes.UCUM.Degree,
    "share": codes.UCUM.Ratio,
    "ratio": codes.UCUM.Ratio,
    "px": Code("{pixels}", "UCUM", "pixels"),
}

STATUS, DOUBT = private("status", "Status"), private("doubt", "Reason for doubt")
STATUSES = {"ok": private("ok", "Not in doubt"), "review": private("review", "In doubt: needs review")}


def code_of(column: Column) -> Code:
    """What a value is."""
    return private(column.name, column.title)


def unit_of(column: Column) -> Code:
    """Its unit. A grade, a class and a probability have none."""
    return _UNITS.get(column.unit, codes.UCUM.NoUnits)
