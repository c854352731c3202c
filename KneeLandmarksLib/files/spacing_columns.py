"""The names that people give a table's column of pixel sizes, which the readers call `spacing_mm`."""

from __future__ import annotations

import re
from collections.abc import Collection

from .cells import UNITS_MM

SPACING = "spacing_mm"
_UNIT, _PIXEL = "|".join(unit for unit in UNITS_MM if unit != "m"), "(?:pixel|pix|px)"
# The patterns are for a `column_key` without its underscores. PixelSpacing is DICOM's name, and is in millimetres.
_CLEAR = re.compile(
    rf"(?:{_PIXEL}(?:spacing|size|pitch|width)|spacing|resolution)(?:in)?({_UNIT})(?:(?:per)?{_PIXEL})?"
    rf"|({_UNIT})(?:per)?{_PIXEL}|pixelspacing"
)
# No unit, one axis, the detector's size in place of the image's, or the inverse.
_UNCLEAR = re.compile(
    rf".*{_PIXEL}(?:spacing|size|pitch)(?!.*(?:source|type|description|method|note)).*"
    rf"|(?:x|y|row|col|column)?spacing(?:x|y|row|col|column)?(?:{_UNIT})?|{_PIXEL}s?(?:per)?(?:{_UNIT})"
)


def is_about_spacing(key: str) -> bool:
    """Whether a column with this `column_key` claims to give a pixel size, clearly or not."""
    return any(pattern.fullmatch(key.replace("_", "")) for pattern in (_CLEAR, _UNCLEAR))


def find_spacing_column(keys: Collection[str], known: Collection[str]) -> tuple[str, float] | None:
    """The key that stands for `spacing_mm` in a header, and its unit in millimetres. Raises ValueError if unclear.

    A table that has `spacing_mm` itself needs none, nor does one of our results, which has `spacing_source`.
    The `known` keys are those that the caller reads for itself.
    """
    if SPACING in keys or "spacing_source" in keys:
        return None
    keys = [key for key in keys if key not in known]
    clear = {key: match for key in keys if (match := _CLEAR.fullmatch(key.replace("_", "")))}
    if len(clear) > 1:
        raise ValueError(f"{' and '.join(clear)} could each be the pixel size; name the one to use {SPACING}")
    for key, match in clear.items():
        return key, UNITS_MM[match[1] or match[2] or "mm"]
    if unclear := next(filter(is_about_spacing, keys), None):
        raise ValueError(
            f"the unit or the meaning of the column {unclear} is unclear. If it is a pixel's width in millimetres, "
            f"name it {SPACING}; if it should not be used, add an empty column {SPACING}"
        )
    return None
