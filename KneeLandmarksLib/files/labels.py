"""Labels as users have them: our table, Slicer markups, VIA, COCO, labelme, DeepLabCut and BoneFinder."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ..core.errors import InputError
from ..core.geometry import by_name, points_named
from ..core.knee import Knee
from ..core.knee_scheme import BONEFINDER_KNEE, KNEE_LANDMARKS, KNEE_OUTLINES
from ..core.radiograph import Side
from ..record.record import Decisions, Rejection
from .cells import absolute_path
from .image_facts import IMAGES_FILE, ImageFacts, read_image_facts
from .image_search import POINT_SUFFIXES, ImageSearch
from .images import read_metadata
from .inputs import walk_files
from .label_formats import read_bonefinder, read_deeplabcut
from .label_json import json_kind, read_json_labels
from .labelled import Labelled, Points
from .markups import read_markups
from .model_answers import as_the_model_gave
from .point_names import knee_spelling
from .result_names import KNEES_FILE, LANDMARKS_FILE
from .tables import Table, first_words, read_grid, read_table
from .via import read_via_table


def read_labels(path: str | os.PathLike[str], *, allow_empty: bool = False, automatic: bool = False) -> list[Labelled]:
    """Read labels in any format. Points that are not placed, and knees that were rejected, are left out.

    Args:
        path: A file of labels, a folder of such files, or a results folder.
        allow_empty: Return no labels where there are none, instead of raising InputError.
        automatic: From a results folder's table, take the model's own points, whatever readers made of them.
    """
    path = absolute_path(Path(path))
    files = label_files(path) if path.is_dir() else [path]
    search, markups = ImageSearch(), dict.fromkeys(filter(is_markups, files))
    labels = list(_from_markups(list(markups)))
    # A project and its export hold the same points.
    seen = set()
    for file in (file for file in files if file not in markups):
        read = _read_file(file, search, automatic=automatic)
        new = [_in_stored_pixels(label) for label in read if label.points_px or not label.view]
        keys = [(label.image, label.side, *label.points_px.items()) for label in new]
        labels += (label for label, key in zip(new, keys, strict=True) if key not in seen)
        seen.update(keys)
    incomplete = {label.image for label in labels if not label.points_px}
    labels = [replace(label, complete=label.image not in incomplete) for label in labels if label.points_px]
    if not labels and not allow_empty:
        raise InputError(f"{path} holds no labelled points.")
    table = path / LANDMARKS_FILE if path.is_dir() else path
    beside = (KNEES_FILE, IMAGES_FILE) if table.name == LANDMARKS_FILE else (IMAGES_FILE,)
    tables = [table, *map(table.with_name, beside)]
    return _with_facts(labels, read_image_facts(tables, [] if all(label.side for label in labels) else ["side"]))


def label_files(folder: Path) -> list[Path]:
    """A results folder's table of points, or else the files of labels at any depth. Other JSON is passed over."""
    if (folder / LANDMARKS_FILE).is_file():
        return [folder / LANDMARKS_FILE]
    return [file for file in walk_files(folder) if _holds_labels(file)]


def is_markups(path: Path) -> bool:
    """Whether a file is Slicer's markups, and not another format of labels. A plain .json tells by its content."""
    name = path.name.lower()
    with suppress(InputError):
        return name.endswith((".mrk.json", ".fcsv")) or (name.endswith(".json") and json_kind(path) == "Slicer markups")
    return False


def point_names(labels: Iterable[Labelled]) -> tuple[str, ...]:
    """Every point's name in order of first appearance; the knee's 16 in their own order, however they were sorted."""
    orders = dict.fromkeys(tuple(label.points_px) for label in labels)
    # The fullest structure leads, so that a point missing from the first image keeps its place.
    fullest: tuple[str, ...] = max(orders, key=len, default=())
    names = tuple(dict.fromkeys(chain(fullest, *orders)))
    return KNEE_LANDMARKS if set(names) == set(KNEE_LANDMARKS) else names


def placed_points(knee: Knee) -> dict[str, tuple[float, float]]:
    """A knee's landmarks as `Labelled` holds them: without those that are not placed."""
    return by_name(knee.scheme.landmarks, knee.points_px)


def _holds_labels(file: Path) -> bool:
    name = file.name.lower()
    if name.endswith(POINT_SUFFIXES) or (name.startswith("collecteddata") and name.endswith(".csv")):
        return True
    return name.endswith(".json") and json_kind(file) is not None


def _in_stored_pixels(label: Labelled) -> Labelled:
    origin = label.view.tool.first_pixel if label.view else 0
    points_px = {name: (x - origin, y - origin) for name, (x, y) in label.points_px.items()}
    return replace(label, points_px=points_px).on_image(label.image)


def _with_facts(labels: list[Labelled], facts: ImageFacts) -> list[Labelled]:
    """The labels with their images' options, and with a side for the knees whose format has no place for one."""
    counts = Counter(label.image for label in labels)
    completed = []
    for label in labels:
        label = replace(label, options=facts.options(label.image))
        if label.side is None and counts[label.image] > 1 and tuple(label.points_px) == BONEFINDER_KNEE:
            label = replace(label, side=_outline_side(label))
        elif label.side is None and counts[label.image] == 1 and label.points_px.keys() <= set(KNEE_LANDMARKS):
            with suppress(InputError):  # Sides that are coded as numbers say nothing.
                sides = {row.side() for row in facts.rows.get(label.image, ())} - {None}
                label = replace(label, side=sides.pop() if len(sides) == 1 else None)
        completed.append(label)
    return completed


def _outline_side(label: Labelled) -> Side | None:
    """The side of a BoneFinder outline. It starts on the lateral shaft, which a right knee shows on the left."""
    femur, tibia = (points_named(label.points_px, KNEE_OUTLINES[bone]) for bone in ("femur", "tibia"))
    across, down = femur[-1] - femur[0], tibia.mean(axis=0) - femur.mean(axis=0)
    looks_right = across[0] * down[1] > across[1] * down[0]
    with suppress(InputError):
        return "right" if looks_right != label.is_mirrored(read_metadata(label.image)) else "left"
    return None


def _read_file(path: Path, search: ImageSearch, *, automatic: bool) -> list[Labelled]:
    if path.suffix.lower() == ".pts":
        return read_bonefinder(path, search)
    if path.suffix.lower() == ".json":
        return read_json_labels(path, search)
    words = first_words(path)
    if "bodyparts" in words:
        return read_deeplabcut(read_grid(path), search)
    if "region_shape_attributes" in words:
        return read_via_table(path, search)
    if words and not words & {"image", "landmark", "x_px"}:
        raise InputError(
            f"{path} is no table of labels that we know. Ours has the columns image, landmark, x_px and y_px; VIA's "
            "has region_shape_attributes; DeepLabCut's has rows that start with bodyparts and coords."
        )
    table = read_table(path, ["image", "landmark", "x_px", "y_px"], ["knee", "side", "review", "rejection"])
    return _read_our_table(as_the_model_gave(table) if automatic else table)


def _read_our_table(table: Table) -> list[Labelled]:
    structures: dict[tuple[Path, int | None, Side | None], Points] = {}
    by_text: dict[tuple[str, str, str], Points] = {}
    for record in table:
        if record.text("rejection").lower() == Rejection.NOT_A_KNEE:
            continue
        texts = record["image"], record.text("knee"), record.text("side")
        if texts not in by_text:
            by_text[texts] = structures.setdefault((record.path(), record.integer("knee"), record.side()), {})
        name, x, y = record["landmark"], record.number("x_px"), record.number("y_px")
        if (x is None and y is None) or record.text("review").lower() == "rejected":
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
    respelt = ({spelling[name]: point for name, point in points.items()} for points in structures.values())
    return [Labelled(*key, points, table.path) for key, points in zip(structures, respelt, strict=True)]


def _from_markups(paths: list[Path]) -> Iterator[Labelled]:
    for marked in read_markups(paths):
        for each in marked.knees:
            if marked.image is None:
                wanted = marked.image_text or "an image with the same name"
                raise InputError(f"{marked.source}: its image was not found. Put {wanted} beside it.")
            decisions = each.exported.limbs[0].decisions if each.exported else Decisions()
            points_px = {} if decisions.verdict == "rejected" else placed_points(each.knee)
            if decisions.rejection is not Rejection.NOT_A_KNEE:
                yield Labelled(marked.image, each.number, each.knee.side, points_px, marked.source)
