"""The one stored form of a record: in a results folder, in markups and in a Slicer scene.

msgspec is imported where it is used, so that the Slicer module opens, and offers to install it, without it.
"""

from __future__ import annotations

import json
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ..core.errors import InputError
from ..core.part import DECIMALS
from . import migration
from .record import Record

FORMAT_VERSION = 3
# These must equal a file's or a user's own values, or hold no number outside an array, which is rounded whole.
_LEFT_ALONE = {"spacing", "aspect", "options", "points_px", "outline_px", "curves", "scheme"}
_COMPACT = json.JSONEncoder(separators=(",", ":"), check_circular=False)
Value = TypeVar("Value")


class NewerFormatError(InputError):
    """A later release wrote this."""


def encode(record: Record, *, decimals: int | None = DECIMALS, **notes: Any) -> str:
    """A record as ASCII JSON, with its format version and any `notes` of the writer's own."""
    return to_json({"format_version": FORMAT_VERSION, **notes, "record": record}, decimals)


def decode(text: str) -> tuple[Record, dict[str, Any]]:
    """The record and the notes of what any release has encoded."""
    import msgspec

    try:
        fields = json.loads(text)
        fields = fields if "format_version" in fields else migration.from_version_1(fields)
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise NewerFormatError(f"It has format {version}, and needs a newer KneeLandmarks.")
        plain = migration.from_version_2(fields.pop("record")) if version < 3 else fields.pop("record")
        record = msgspec.convert(plain, Record, dec_hook=_to_numpy)
        axes = record.pixel_to_lps.reshape(4, 4)[:3, :2]
        if not (0 < record.aspect < np.inf and np.linalg.matrix_rank(axes) == 2):
            raise ValueError("The geometry is impossible.")
        for limb in record.limbs:
            if not 0 < limb.knee.aspect < np.inf:
                raise ValueError("The pixels' shape is impossible.")
    except NewerFormatError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError, InputError) as error:
        raise InputError("The stored record is damaged.") from error
    return record, fields


def to_json(value: Any, decimals: int | None = DECIMALS) -> str:
    """Any dataclass as JSON. Numbers are rounded to `decimals`, and NaN in an array becomes null."""
    import msgspec

    plain = msgspec.to_builtins(value, enc_hook=partial(_from_numpy, decimals))
    return _COMPACT.encode(plain if decimals is None else _rounded(plain, decimals))


def from_json(text: str, kind: type[Value]) -> Value:
    """The inverse of `to_json`, also for what holds knees of an earlier format."""
    import msgspec

    return msgspec.convert(json.loads(text, object_hook=migration.any_knee), kind, dec_hook=_to_numpy)


def _rounded(plain: Any, decimals: int) -> Any:
    if isinstance(plain, float):
        return round(plain, decimals)
    if isinstance(plain, dict):
        return {name: each if name in _LEFT_ALONE else _rounded(each, decimals) for name, each in plain.items()}
    return [_rounded(each, decimals) for each in plain] if isinstance(plain, (list, tuple)) else plain


def _from_numpy(decimals: int | None, values: Any) -> Any:
    values = values if decimals is None else values.round(decimals)
    return (np.where(missing, np.array(None), values) if (missing := np.isnan(values)).any() else values).tolist()


def _to_numpy(_: type, values: list[Any]) -> np.ndarray:
    # Only a curve can be empty.
    return np.array(values, np.float64) if values else np.empty((0, 2))
