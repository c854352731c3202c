"""The label files of DeepLabCut and BoneFinder."""

from __future__ import annotations

import math
import re
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats, by_name
from ..core.knee_scheme import BONEFINDER_KNEE
from .cells import SIDE_WORDS, parse_number
from .image_search import ImageSearch
from .images import read_metadata
from .label_frames import BONEFINDER, DEEPLABCUT, ToolWindow
from .labelled import Labelled
from .limits import MAX_POINT_FILE_BYTES
from .point_names import knee_spelling, name_by_order
from .tables import Grid, column_key
from .text import read_text


def read_deeplabcut(grid: Grid, search: ImageSearch) -> list[Labelled]:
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
    structures: list[Labelled] = []
    for line, texts in rows:
        if any(texts[len(coords) :]) or not texts[0]:
            raise grid.error(line, "the row must have an image and no more cells than the header")
        texts += [""] * (len(coords) - len(texts))
        # Newer versions spread the path over three columns.
        image = search.listed("/".join(texts[: coords.index("x")]), grid.path)
        for number, (individual, indices) in enumerate(columns.items(), 1):
            points = {}
            for name, index in zip(knee_spelling(list(indices)), indices.values(), strict=True):
                x, y = (grid.number(text, line, name) for text in texts[index : index + 2])
                if math.isnan(x) != math.isnan(y):
                    raise grid.error(line, f"the point {name} needs both x and y")
                if not math.isnan(x):
                    points[name] = x, y
            side, knee = SIDE_WORDS.get(individual.lower()), number if len(columns) > 1 else None
            structures.append(Labelled(image, knee, side, points, grid.path, view=ToolWindow(DEEPLABCUT)))
    return structures


def read_bonefinder(path: Path, search: ImageSearch) -> list[Labelled]:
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
    view = ToolWindow(BONEFINDER)
    if len(points) == 2 * len(BONEFINDER_KNEE):
        halves = enumerate(np.split(points, 2), 1)
        return [Labelled(image, n, None, by_name(BONEFINDER_KNEE, half), path, view=view) for n, half in halves]
    names = BONEFINDER_KNEE if len(points) == len(BONEFINDER_KNEE) else name_by_order(points)
    return [Labelled(image, None, side, by_name(names, points), path, view=view)]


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
