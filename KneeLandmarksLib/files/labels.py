"""Labels as users have them: our table, Slicer markups, VIA, DeepLabCut and BoneFinder."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from ..core.errors import InputError
from ..core.knee import Knee
from ..core.knee_scheme import KNEE_LANDMARKS
from ..core.radiograph import Side
from . import label_formats
from .cells import absolute_path
from .image_search import POINT_SUFFIXES, ImageSearch
from .inputs import walk_files
from .label_formats import Points, Structure
from .markups import read_markups
from .point_names import knee_spelling
from .result_names import LANDMARKS_FILE
from .tables import column_key, read_grid, read_table


@dataclass(frozen=True)
class Labelled:
    """The placed points of one structure, in the pixels of its image as stored, and the file that they came from."""

    image: Path
    knee: int | None
    side: Side | None
    points_px: Mapping[str, tuple[float, float]]
    source: Path


def read_labels(path: str | os.PathLike[str], *, allow_empty: bool = False) -> list[Labelled]:
    """Read a file or a folder of labels. Points that are not placed, and knees that were rejected, are left out.

    A folder is a results folder, or holds .mrk.json, .fcsv, .pts or DeepLabCut's CollectedData files at any depth.
    """
    path = absolute_path(Path(path))
    if (path / LANDMARKS_FILE).is_file():
        files = [path / LANDMARKS_FILE]
    elif path.is_dir():
        files = [file for file in walk_files(path) if _holds_labels(file.name.lower())]
    else:
        files = [path]
    search = ImageSearch()
    markups = [file for file in files if file.suffix.lower() in (".json", ".fcsv")]
    labels = list(_from_markups(markups))
    for file in files:
        if file.suffix.lower() not in (".json", ".fcsv"):
            labels += (Labelled(*structure, file) for structure in _read_file(file, search))
    labels = [label for label in labels if label.points_px]
    if not labels and not allow_empty:
        raise InputError(f"{path} holds no labelled points.")
    return labels


def point_names(labels: Iterable[Labelled]) -> tuple[str, ...]:
    """Every point's name in order of first appearance; the knee's 16 in their own order, however they were sorted."""
    orders = dict.fromkeys(tuple(label.points_px) for label in labels)
    # The fullest structure leads, so that a point missing from the first image keeps its place.
    fullest: tuple[str, ...] = max(orders, key=len, default=())
    names = tuple(dict.fromkeys(chain(fullest, *orders)))
    return KNEE_LANDMARKS if set(names) == set(KNEE_LANDMARKS) else names


def placed_points(knee: Knee) -> dict[str, tuple[float, float]]:
    """A knee's landmarks as `Labelled` holds them: without those that are not placed."""
    return {name: point for name, point in knee.landmarks_px.items() if math.isfinite(point[0])}


def _holds_labels(name: str) -> bool:
    return name.endswith(POINT_SUFFIXES) or (name.startswith("collecteddata") and name.endswith(".csv"))


def _read_file(path: Path, search: ImageSearch) -> list[Structure]:
    if path.suffix.lower() == ".pts":
        return label_formats.read_bonefinder(path, search)
    grid = read_grid(path)
    top = [[column_key(text) for text in row.cells] for row in islice(grid, 50)]
    if any(keys[0] == "bodyparts" for keys in top):
        return label_formats.read_deeplabcut(grid, search)
    if any("region_shape_attributes" in keys for keys in top):
        return label_formats.read_via(path, search)
    if top and not any({"image", "landmark", "x_px"} & set(keys) for keys in top):
        raise InputError(
            f"{path} is no table of labels that we know. Ours has the columns image, landmark, x_px and y_px; VIA's "
            "has region_shape_attributes; DeepLabCut's has rows that start with bodyparts and coords."
        )
    return _read_our_table(path)


def _read_our_table(path: Path) -> list[Structure]:
    structures: dict[tuple[Path, int | None, Side | None], Points] = {}
    by_text: dict[tuple[str, str, str], Points] = {}
    for record in read_table(path, ["image", "landmark", "x_px", "y_px"], ["knee", "side", "review"]):
        if record.text("review").lower() == "rejected":
            continue
        texts = record["image"], record.text("knee"), record.text("side")
        if texts not in by_text:
            by_text[texts] = structures.setdefault((record.path(), record.integer("knee"), record.side()), {})
        name, x, y = record["landmark"], record.number("x_px"), record.number("y_px")
        if x is None and y is None:
            continue
        if x is None or y is None or not name:
            raise record.error("a point needs a landmark name, x_px and y_px")
        if by_text[texts].setdefault(name, (x, y)) != (x, y):
            raise record.error(
                f"the point {name} of {record['image']} is duplicated. If the image shows two structures, "
                "tell them apart in the side or the knee column"
            )
    names = list(dict.fromkeys(name for points in structures.values() for name in points))
    spelling = dict(zip(names, knee_spelling(names), strict=True))
    return [(*key, {spelling[name]: point for name, point in points.items()}) for key, points in structures.items()]


def _from_markups(paths: list[Path]) -> Iterator[Labelled]:
    for marked in read_markups(paths):
        for each in marked.knees:
            if marked.image is None:
                wanted = marked.image_text or "an image with the same name"
                raise InputError(f"{marked.source}: its image was not found. Put {wanted} beside it.")
            if each.notes.get("review") != "rejected":
                yield Labelled(marked.image, each.number, each.knee.side, placed_points(each.knee), marked.source)
