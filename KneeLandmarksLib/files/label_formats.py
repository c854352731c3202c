"""The label files of other tools: the VGG Image Annotator, DeepLabCut and BoneFinder."""

from __future__ import annotations

import json
import math
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats
from ..core.knee_scheme import BONEFINDER_KNEE, KNEE_LANDMARKS, KNEE_OUTLINES, KNEE_ROWS
from ..core.radiograph import Side
from .cells import parse_number, parse_side, resolve_path
from .image_search import ImageSearch
from .images import read_metadata
from .limits import MAX_PIXELS, MAX_POINT_FILE_BYTES
from .point_names import knee_spelling, name_by_order
from .tables import Grid, Record, column_key, read_table
from .text import read_text

Points = dict[str, tuple[float, float]]
# The image, the structure's number and side, and its points.
Structure = tuple[Path, int | None, Side | None, Points]

_NAME_ATTRIBUTES = ("landmark", "name", "label", "point", "keypoint")


class _Region(NamedTuple):
    order: float
    point: tuple[float, float]
    attributes: dict[str, str]


def read_via(path: Path, search: ImageSearch) -> list[Structure]:
    """VIA's CSV export. Points are named by an attribute, by KNEEL's `Bone` attribute, or else by their order."""
    groups: dict[tuple[Path, Side | None], list[_Region]] = {}
    for record in read_table(path, ["filename", "region_shape_attributes"], ["region_id", "region_attributes"]):
        shape = _json_cell(record, "region_shape_attributes")
        attributes = {
            column_key(k): str(v).strip() for k, v in _json_cell(record, "region_attributes").items() if v != ""
        }
        try:
            side = parse_side(attributes.pop("side", ""))
        except ValueError as error:
            raise record.error(f"the Side attribute {error}") from None
        image = _find_image(record["filename"], path, search) if record["filename"] else record.path("filename")
        regions = [_Region(record.number("region_id") or 0, point, attributes) for point in _via_points(shape, record)]
        groups.setdefault((image, side), []).extend(regions)
    structures: list[Structure] = []
    for (image, side), regions in groups.items():
        regions.sort(key=lambda region: region.order)
        names = _via_names(regions)
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{path}: the point {repeated[0]} of {image.name} is duplicated.")
        structures.append((image, None, side, {name: each.point for name, each in zip(names, regions, strict=True)}))
    return structures


def read_deeplabcut(grid: Grid, search: ImageSearch) -> list[Structure]:
    """DeepLabCut's CollectedData table. Each of its `individuals` is a structure, with a side if it is named as one."""
    rows, header = iter(grid), {}
    for _, texts in rows:
        header[column_key(texts[0])] = texts
        if "coords" in header:
            break
    coords = [text.lower() for text in header.get("coords", [])]
    if "x" not in coords or "bodyparts" not in header:
        raise InputError(f"{grid.path} has no `coords` row of x and y below its `bodyparts` row.")
    parts, individuals = (header.get(name, []) + [""] * len(coords) for name in ("bodyparts", "individuals"))
    columns: dict[str, dict[str, int]] = {}
    for index in (index for index, text in enumerate(coords) if text == "x"):
        if coords[index + 1 : index + 2] != ["y"] or not parts[index]:
            raise InputError(f"{grid.path}: column {index + 1} must have a body part's name, and its y must follow it.")
        if columns.setdefault(individuals[index], {}).setdefault(parts[index], index) != index:
            raise InputError(f"{grid.path}: the point {parts[index]} is duplicated.")
    structures: list[Structure] = []
    for line, texts in rows:
        if any(texts[len(coords) :]) or not texts[0]:
            raise grid.error(line, "the row must have an image and no more cells than the header")
        texts += [""] * (len(coords) - len(texts))
        # Newer versions spread the path over three columns.
        image = _find_image("/".join(texts[: coords.index("x")]), grid.path, search)
        for number, (individual, indices) in enumerate(columns.items(), 1):
            points = {}
            for name, index in zip(knee_spelling(list(indices)), indices.values(), strict=True):
                x, y = (grid.number(text, line, name) for text in texts[index : index + 2])
                if math.isnan(x) != math.isnan(y):
                    raise grid.error(line, f"the point {name} needs both x and y")
                if not math.isnan(x):
                    points[name] = x, y
            side = parse_side(individual) if individual.lower() in ("left", "right", "l", "r") else None
            structures.append((image, number if len(columns) > 1 else None, side, points))
    return structures


def read_bonefinder(path: Path, search: ImageSearch) -> list[Structure]:
    """A .pts file, for the image of the same name. 74 points are a knee's outline, and 148 those of two knees."""
    points = _read_pts(path)
    image, side = search.belonging_to(path)
    if image is None:
        raise InputError(f"{path}: its image was not found. Put an image with the same name beside it.")
    try:
        metadata = read_metadata(image)
    except InputError as error:
        raise InputError(f"{image}, the image of {path.name}: {error}") from None
    if metadata.format == "DICOM" and metadata.spacing:
        # BoneFinder writes millimetres for a DICOM file. Pixels, read as such, would lie far outside the film.
        as_mm = points / (metadata.spacing.x_mm, metadata.spacing.y_mm)
        if (np.median(as_mm, axis=0) < metadata.shape[::-1]).all():
            points = as_mm
    size = len(BONEFINDER_KNEE)
    if len(points) == 2 * size:
        return [
            (image, None, _outline_side(half), _named(BONEFINDER_KNEE, half)) for half in (points[:size], points[size:])
        ]
    if len(points) == size:
        return [(image, None, side, _named(BONEFINDER_KNEE, points))]
    return [(image, None, side, _named(tuple(name_by_order(points)), points))]


def _read_pts(path: Path) -> Floats:
    text = read_text(path, MAX_POINT_FILE_BYTES)
    head, opening, rest = text.partition("{")
    body, closing, _ = rest.partition("}")
    count = re.search(r"n_points\s*:\s*(\d{1,9})", head, re.IGNORECASE | re.ASCII)
    if not (count and opening and closing):
        raise InputError(f"{path} is not a whole .pts file: it needs `n_points:` and the points between {{ and }}.")
    points = []
    for line, row in enumerate(body.splitlines(), len((head + "{").splitlines())):
        try:
            values = [parse_number(word) for word in row.split()]
        except ValueError:
            values = [math.nan]
        if len(values) not in (0, 2) or any(map(math.isnan, values)):
            raise InputError(f"{path}, line {line}: expected x and y with decimal points; got {row.strip()[:40]!r}.")
        points += values
    if len(points) != 2 * int(count[1]) or not points:
        raise InputError(f"{path} states {count[1]} points and holds {len(points) // 2}.")
    return np.reshape(points, (-1, 2))


def _outline_side(points: Floats) -> Side:
    """An outline starts on the lateral shaft, which a right knee shows on the viewer's left."""
    femur, tibia = np.split(points, [len(KNEE_OUTLINES["femur"])])
    across, down = femur[-1] - femur[0], tibia.mean(axis=0) - femur.mean(axis=0)
    return "right" if across[0] * down[1] > across[1] * down[0] else "left"


def _named(names: tuple[str, ...], points: Floats) -> Points:
    return {name: (x, y) for name, (x, y) in zip(names, points.tolist(), strict=True)}


def _find_image(text: str, table: Path, search: ImageSearch) -> Path:
    """DeepLabCut's paths start at its project folder, two above the table, and VIA's have no folder at all."""
    places = [resolve_path(text, folder) for folder in table.parents[:3]]
    found = next((place for place in places if os.path.lexists(place)), None)
    return found or search.named(places[0].name, table) or places[0]


def _json_cell(record: Record, column: str) -> dict[str, Any]:
    try:
        value = json.loads(record.text(column) or "{}")
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise record.error(f"{column} is not a JSON object")
    return value


def _via_points(shape: dict[str, Any], record: Record) -> list[tuple[float, float]]:
    kind = str(shape.get("name")).lower()
    try:
        if kind in ("polyline", "polygon"):
            pairs = list(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
        else:
            pairs = [(shape["cx"], shape["cy"])] if kind == "point" else []
        points = [(float(x), float(y)) for x, y in pairs]
        if (np.abs(points) < MAX_PIXELS).all():
            return points
    except (KeyError, TypeError, ValueError, OverflowError):
        pass
    raise record.error(f"the {kind} has no valid coordinates")


def _via_names(regions: list[_Region]) -> list[str]:
    keys = [key for key in (regions[0].attributes if regions else ()) if all(key in r.attributes for r in regions)]
    values = {key: [region.attributes[key] for region in regions] for key in keys}
    distinct = [key for key in keys if len(set(values[key])) == len(regions) and key != "bone"]
    if naming := [key for key in _NAME_ATTRIBUTES if key in keys] + distinct:
        return knee_spelling(values[naming[0]])
    if "bone" not in keys:
        return name_by_order(np.reshape([region.point for region in regions], (-1, 2)))
    letters = {word: bone[0].upper() for bone in KNEE_ROWS for word in (bone, bone[0])}
    bones = [letters.get(bone.lower(), bone) for bone in values["bone"]]
    # KNEEL counts on from the tibia's nine points through the femur's seven.
    counts = Counter({letters[bone]: KNEE_LANDMARKS.index(row[0]) for bone, row in KNEE_ROWS.items()})
    if not set(bones) <= counts.keys():
        counts.clear()
    names = []
    for bone in bones:
        names.append(f"{bone}{counts[bone]}")
        counts[bone] += 1
    return names
