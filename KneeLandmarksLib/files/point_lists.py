"""Slicer's two markups formats, .mrk.json and .fcsv, as lists of labelled LPS points. Knees are in `markups`."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats
from .cells import UNITS_MM, guard_text
from .coordinates import swap_ras_lps
from .limits import MAX_POINT_FILE_BYTES, check_file_size
from .tables import column_key, read_grid
from .text import read_text

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_TYPES = {name.lower(): name for name in ("Fiducial", "Curve", "ClosedCurve", "Line", "Angle", "Plane", "ROI")}
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
_FCSV_SYSTEMS = {"0": "RAS", "1": "LPS", "2": "IJK"}
_FCSV_DEFINED = 2
_FARTHEST_MM = 1e9
# Slicer drops keys that it does not know, so this one marks a file that Slicer has not saved since we wrote it.
_WRITER = {"writtenBy": "KneeLandmarks"}


@dataclass(frozen=True, eq=False)
class PointList:
    """One markups node. `positions_lps` is (N, 3) in millimetres, and NaN where a point is not placed.

    `properties` is written into a .mrk.json as it is. `exported` marks a list that is still in the file that we wrote.
    """

    type: str
    labels: Sequence[str]
    descriptions: Sequence[str]
    positions_lps: Floats
    properties: Mapping[str, Any] = field(default_factory=dict)
    exported: bool = False


def read_point_lists(path: Path) -> list[PointList]:
    """Every node of a .mrk.json, or the one of a .fcsv."""
    return [_read_fcsv(path)] if path.suffix.lower() == ".fcsv" else _read_json(path)


def json_text(point_lists: Sequence[PointList]) -> str:
    """The text of a .mrk.json."""
    nodes = [
        {
            "type": points.type,
            "coordinateSystem": "LPS",
            "coordinateUnits": "mm",
            **points.properties,
            "controlPoints": [
                {"id": str(index), "label": label, "description": description}
                | ({"position": position} if position else {"position": "", "positionStatus": "undefined"})
                for index, (label, description, position) in enumerate(_rows(points), 1)
            ],
        }
        for points in point_lists
    ]
    return json.dumps({"@schema": SCHEMA, **_WRITER, "markups": nodes}, allow_nan=False) + "\n"


def fcsv_text(point_lists: Sequence[PointList]) -> str:
    """The text of a .fcsv, which joins all the points into one list."""
    text = io.StringIO()
    text.write(f"# Markups fiducial file version = 5.0\n# CoordinateSystem = LPS\n# columns = {_FCSV_COLUMNS}\n")
    writer = csv.writer(text, lineterminator="\n")
    for index, (label, description, position) in enumerate((row for each in point_lists for row in _rows(each)), 1):
        status = _FCSV_DEFINED if position else 0
        writer.writerow(
            [index, *(position or (0, 0, 0)), 0, 0, 0, 1, 1, 1, 0, guard_text(label), description, "", status, 0]
        )
    return text.getvalue()


def _rows(points: PointList) -> list[tuple[str, str, list[float] | None]]:
    positions = [row if all(map(math.isfinite, row)) else None for row in (points.positions_lps.round(7) + 0).tolist()]
    return list(zip(points.labels, points.descriptions, positions, strict=True))


def _read_json(path: Path) -> list[PointList]:
    try:
        document = json.loads(read_text(path, MAX_POINT_FILE_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} is not valid JSON.") from None
    nodes = document.get("markups") if isinstance(document, dict) else None
    if not isinstance(nodes, list) or not all(isinstance(node, dict) for node in nodes):
        raise InputError(f"{path} is not a Slicer markups file: it has no list of `markups`.")
    return [_json_node(node, path, exported=_WRITER.items() <= document.items()) for node in nodes]


def _json_node(node: Mapping[str, Any], path: Path, *, exported: bool) -> PointList:
    points = node.get("controlPoints") or []
    if not isinstance(points, list) or not all(isinstance(point, dict) for point in points):
        raise InputError(f"{path}: `controlPoints` is not a list of points.")
    unit = node.get("coordinateUnits") or "mm"
    # The coded form is [value, scheme, meaning].
    unit = str(unit[0] if isinstance(unit, list) else unit).strip().lower()
    if unit not in UNITS_MM:
        raise InputError(f"{path}: the unit {unit[:20]!r} is not known; use mm, um, cm or m.")
    labels = [str(point.get("label") or "").strip() for point in points]
    positions = np.full((len(points), 3), np.nan)
    for index, point in enumerate(points):
        status, position = str(point.get("positionStatus") or "defined").strip().lower(), point.get("position")
        if status not in ("defined", "undefined", "preview", "missing"):
            raise InputError(f"{path}: point {index + 1} has the unknown positionStatus {status[:20]!r}.")
        if status == "defined" and position not in (None, ""):
            try:
                x, y, z = map(float, position if isinstance(position, list) else ())
            except (TypeError, ValueError, OverflowError):
                raise InputError(f"{path}: the position of point {index + 1} is not three numbers.") from None
            positions[index] = [value * UNITS_MM[unit] for value in (x, y, z)]
    descriptions = [str(point.get("description") or "") for point in points]
    positions = _to_lps(positions, str(node.get("coordinateSystem") or "LPS"), path)
    kind = _TYPES.get(str(node.get("type")).strip().lower())
    if kind is None:
        raise InputError(
            f"{path}: the markups type {str(node.get('type'))[:20]!r} is not known; points are a Fiducial."
        )
    return PointList(kind, labels, descriptions, positions, exported=exported)


def _read_fcsv(path: Path) -> PointList:
    check_file_size(path, MAX_POINT_FILE_BYTES, str(path))
    grid = read_grid(path)
    # Files without the line are from before Slicer 4.11, which wrote RAS.
    system, columns = "RAS", [column_key(name) for name in _FCSV_COLUMNS.split(",")]
    labels, descriptions, positions = [], [], []
    rows = list(grid)
    if not rows:
        raise InputError(f"{path} is empty.")
    header = next((index for index, row in enumerate(rows) if column_key(row.cells[0]).startswith("markups_fid")), 0)
    for line, texts in rows[header:]:
        if texts[0].startswith("#"):
            name, _, value = ",".join(texts).strip("#, ").partition("=")
            if column_key(name) == "coordinatesystem":
                system = _FCSV_SYSTEMS.get(value.strip(), value)
            elif column_key(name) == "columns":
                columns = [column_key(name) for name in re.split("[,|]", value)]
            continue
        row = dict(zip(columns, texts, strict=False))
        if not {"x", "y", "z"} <= row.keys():
            raise grid.error(line, "the row has no x, y and z")
        if not any(texts[1:]):
            continue  # A note, not a point.
        position = [grid.number(row[axis], line, axis) for axis in "xyz"]
        # Slicer 5 appends the status without naming it in the header.
        if len(texts) > len(columns) and re.fullmatch(r"[013](\.0*)?", texts[len(columns)]):
            position = [math.nan] * 3
        labels.append(row.get("label", ""))
        descriptions.append(row.get("desc", ""))
        positions.append(position)
    return PointList("Fiducial", labels, descriptions, _to_lps(np.reshape(positions, (-1, 3)), system, path))


def _to_lps(positions: Floats, system: str, path: Path) -> Floats:
    system = system.strip().upper()
    if system not in ("LPS", "RAS"):
        raise InputError(f"{path}: the coordinate system {system[:20]!r} is not known; use LPS or RAS.")
    if (np.abs(positions) > _FARTHEST_MM).any():
        raise InputError(f"{path}: a position is too large to be in an image.")
    positions[np.isnan(positions).any(axis=1)] = np.nan
    return swap_ras_lps(positions) if system == "RAS" else positions
