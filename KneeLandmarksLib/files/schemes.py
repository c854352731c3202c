"""A scheme as a model's folder holds it, and the table in which a user names measurements between its points."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.scheme import Grading, Measurement, Scheme, ShapeScale, spelt_for
from .limits import MAX_POINT_FILE_BYTES, check_file_size
from .tables import column_key, read_table, write_table

# In a model's folder. It is no part of the card, so that a new measurement does not make it another model.
MEASUREMENTS_FILE = "measurements.csv"
_POINT_COLUMNS = ("point_1", "point_2", "point_3", "point_4")
_KIND_SYNONYMS = {"length": "distance", "width": "distance"}
# A unit after a name, as in "Notch width (mm)". The column gets its unit anyway.
_UNIT = re.compile(r"[\s_]*[(\[](mm|px|deg|degrees|°)[)\]]$|[\s_](mm|px|deg)$", re.IGNORECASE)


def scheme_fields(scheme: Scheme) -> dict[str, Any]:
    """What a model's card says of its scheme. It is part of the model's identity."""
    fields = {"landmarks": scheme.landmarks, "outline": scheme.outline, "sided": scheme.sided}
    optional = {"grades": [asdict(each) for each in scheme.grades], "shape": scheme.shape and asdict(scheme.shape)}
    return fields | {key: value for key, value in optional.items() if value}


def read_scheme(fields: Mapping[str, Any], folder: Path) -> Scheme:
    """The scheme of the model in `folder`, from the `scheme_fields` of its card and its own measurements."""
    landmarks, table = tuple(fields["landmarks"]), folder / MEASUREMENTS_FILE
    scheme = Scheme(
        landmarks,
        tuple(fields["outline"]),
        fields["sided"],
        tuple(Grading(each["name"], tuple(each["values"]), each["title"]) for each in fields.get("grades", ())),
        shape=ShapeScale(tuple(shape["mean"]), tuple(shape["weights"])) if (shape := fields.get("shape")) else None,
    )
    return (
        replace(scheme, measurements=spelt_for(read_measurements(table), scheme.measurable))
        if table.exists()
        else scheme
    )


def parse_measurement(name: str, kind: str, points: Sequence[str]) -> Measurement:
    """A measurement as a person types it.

    Args:
        name: What to call it, such as "Notch width". Its columns are named after it.
        kind: `distance`, `angle`, `signed_angle` or `ratio`.
        points: The names of its two to four landmarks, in order.
    """
    title, kind = _UNIT.sub("", " ".join(unicodedata.normalize("NFC", name).split())), column_key(kind)
    kind = _KIND_SYNONYMS.get(kind, kind)
    # "Insall-Salvati ratio" has the column insall_salvati_ratio.
    key = column_key(title).removesuffix("_ratio" if kind == "ratio" else "")
    return Measurement(key, title, kind, tuple(points))  # type: ignore[arg-type]


def read_measurements(path: str | os.PathLike[str]) -> tuple[Measurement, ...]:
    """The rows of a table with the columns `name`, `kind` and `point_1` to `point_4`."""
    path = Path(path)
    check_file_size(path, MAX_POINT_FILE_BYTES, str(path))
    # `point1` is as good as `point_1`, which also finds `Point 1`.
    spellings = [(column, column.replace("_", "")) for column in _POINT_COLUMNS]
    table = read_table(path, ("name", "kind"), [name for pair in spellings for name in pair])
    if not all(set(pair) & set(table.columns) for pair in spellings[:2]):
        raise InputError(f"{path} has no columns of points. Its header must name: {', '.join(_POINT_COLUMNS)}.")
    measurements = []
    for row in table:
        points = [text for one, other in spellings if (text := row.text(one) or row.text(other))]
        try:
            measurements.append(parse_measurement(row["name"], row["kind"], points))
        except InputError as error:
            raise row.error(str(error)) from None
    return tuple(measurements)


def write_measurements(path: Path, measurements: Sequence[Measurement]) -> None:
    """Write the table that `read_measurements` reads."""
    rows = ((each.title, each.kind, *each.points, "", "")[: 2 + len(_POINT_COLUMNS)] for each in measurements)
    write_table(path, ("name", "kind", *_POINT_COLUMNS), rows)
