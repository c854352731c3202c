"""Labels in JSON: which tool a file is from, and the readers of COCO keypoints and labelme."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ..core.errors import InputError
from ..core.knee_scheme import KNEE_LANDMARKS
from ..core.radiograph import Side
from .cells import SIDE_WORDS, parse_side
from .image_search import ImageSearch
from .label_frames import COCO, LABELME, ToolWindow
from .labelled import BONE_LETTERS, Click, Labelled, as_point, from_clicks
from .limits import MAX_LABEL_JSON_BYTES
from .tables import column_key
from .text import read_text
from .via import read_via_json, via_entries

JsonFormat = Literal["Slicer markups", "COCO", "labelme", "VIA"]

_LABEL_KEY = re.compile(r'"(markups|keypoints|shapes|regions|_via_settings)"')


def json_kind(path: Path) -> JsonFormat | None:
    """Whose labels a .json file holds; None if it holds none. A damaged file of labels is an error."""
    return _kind(_load(path))


def read_json_labels(path: Path, search: ImageSearch) -> list[Labelled]:
    """The structures of a COCO, labelme or VIA file."""
    document = _load(path)
    kind = _kind(document)
    readers = {"COCO": _read_coco, "labelme": _read_labelme, "VIA": read_via_json}
    if kind not in readers:
        raise InputError(
            f"{path} is no file of labels that we know. In JSON, those are Slicer's markups, COCO with keypoints, "
            "labelme, and the export or project of VIA 1 or 2."
        )
    try:
        return readers[kind](document, path, search)
    except KeyError as error:
        raise InputError(f"{path} is not a whole {kind} file: it lacks {str(error)[:60]}.") from None
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not laid out as a {kind} file is: {str(error)[:120]}.") from None


def _load(path: Path) -> Mapping[str, Any]:
    text = read_text(path, MAX_LABEL_JSON_BYTES)
    try:
        document = json.loads(text)
    except (RecursionError, ValueError) as error:
        if _LABEL_KEY.search(text):
            raise InputError(f"{path} is not valid JSON: {error}.") from None
        return {}
    return document if isinstance(document, dict) else {}


def _kind(document: Mapping[str, Any]) -> JsonFormat | None:
    if "markups" in document:
        return "Slicer markups"
    if "shapes" in document:
        return "labelme"
    annotations = document.get("annotations")
    if isinstance(annotations, list) and any(isinstance(each, dict) and each.get("keypoints") for each in annotations):
        return "COCO"
    return "VIA" if via_entries(document) else None


def _read_coco(document: Mapping[str, Any], path: Path, search: ImageSearch) -> list[Labelled]:
    images, categories = ({str(each["id"]): each for each in document[key]} for key in ("images", "categories"))
    if len(images) < len(document["images"]):
        raise ValueError("two images have the same id")
    # The images of annotations/person_keypoints_train.json are in train/ or images/train/.
    subset = path.stem.rpartition("_")[2]
    structures = []
    for annotation in document["annotations"]:
        if not (values := annotation.get("keypoints")):
            continue
        if str(annotation["image_id"]) not in images or str(annotation["category_id"]) not in categories:
            raise ValueError(f"annotation {annotation.get('id')} is of an image or a category that is not listed")
        entry, category = images[str(annotation["image_id"])], categories[str(annotation["category_id"])]
        names = category.get("keypoints") or [None] * (len(values) // 3)
        if len(values) != 3 * len(names):
            raise ValueError(f"annotation {annotation.get('id')} has {len(values)} numbers for {len(names)} keypoints")
        image = search.listed(entry["file_name"], path, subset)
        attributes = {column_key(key): value for key, value in (annotation.get("attributes") or {}).items()}
        stated = _side(attributes.get("side") or annotation.get("side"), image) or _side_in(category.get("name"))
        groups: dict[Side | None, list[Click]] = {}
        for name, x, y, visibility in zip(names, values[::3], values[1::3], values[2::3], strict=True):
            # 0 is not labelled, and 1 labelled though hidden.
            if float(visibility) > 0:
                side, label = _split_side(str(name))
                groups.setdefault(side or stated, []).append(Click(as_point(x, y), {"name": label} if name else {}))
            elif name is None:
                raise ValueError("its category names no keypoints, so none can be left out")
        view = ToolWindow(COCO, _size(entry.get("width"), entry.get("height")))
        structures += [from_clicks(clicks, image, side, path, view) for side, clicks in groups.items()]
    return _numbered(structures)


def _read_labelme(document: Mapping[str, Any], path: Path, search: ImageSearch) -> list[Labelled]:
    image = search.listed(document["imagePath"], path)
    if not os.path.lexists(image):  # The two were renamed together.
        image = search.belonging_to(path)[0] or image
    shapes = document["shapes"]
    # Beside points, other shapes outline something else.
    shapes = [shape for shape in shapes if len(shape["points"]) == 1] or [
        shape for shape in shapes if shape.get("shape_type") in ("linestrip", "points")
    ]
    groups: dict[tuple[object, Side | None], list[tuple[str, tuple[float, float]]]] = {}
    for shape in shapes:
        side, label = _split_side(str(shape["label"]).strip())
        side = side or _flagged_side(shape) or _side_in(shape.get("description")) or _flagged_side(document)
        groups.setdefault((shape.get("group_id"), side), []).extend((label, as_point(*xy)) for xy in shape["points"])
    view = ToolWindow(LABELME, _size(document.get("imageWidth"), document.get("imageHeight")))
    structures = []
    for (_, side), points in groups.items():
        labels = {label.lower() for label, _ in points}
        # One label for all the points, such as "knee", names none of them.
        key = "bone" if labels <= BONE_LETTERS.keys() else "name" if len(labels) > 1 or len(points) == 1 else None
        clicks = [Click(point, {key: label} if key else {}) for label, point in points]
        structures.append(from_clicks(clicks, image, side, path, view))
    return _numbered(structures)


def _split_side(label: str) -> tuple[Side | None, str]:
    """The side and the rest of a label such as `left tibia`. Outside the knee, `left_eye` is a point's own name."""
    words = column_key(label).split("_")
    for word, rest in ((words[0], "".join(words[1:])), (words[-1], "".join(words[:-1]))):
        if word in SIDE_WORDS and (rest.upper() in KNEE_LANDMARKS or rest in (*BONE_LETTERS, "knee")):
            return SIDE_WORDS[word], rest.upper() if rest.upper() in KNEE_LANDMARKS else rest
    return None, label


def _side(value: object, image: Path) -> Side | None:
    try:
        return parse_side(str(value))
    except ValueError as error:
        raise ValueError(f"{str(value)[:20]!r} of {image.name} {error}") from None


def _side_in(text: object) -> Side | None:
    """The side of a short name such as `left` or `knee_R`."""
    words = column_key(str(text)).split("_")
    sides = {SIDE_WORDS[word] for word in words if word in SIDE_WORDS}
    return sides.pop() if len(sides) == 1 and len(words) <= 2 else None


def _flagged_side(item: Mapping[str, Any]) -> Side | None:
    sides = {_side_in(flag) for flag, is_set in (item.get("flags") or {}).items() if is_set} - {None}
    return sides.pop() if len(sides) == 1 else None


def _size(width: Any, height: Any) -> tuple[int, int] | None:
    size = round(float(width or 0)), round(float(height or 0))
    return size if min(size) > 0 else None


def _numbered(structures: list[Labelled]) -> list[Labelled]:
    """The structures, numbered from 1 on each image that has several."""
    totals, counts = Counter(each.image for each in structures), Counter[Path]()
    numbered = []
    for each in structures:
        counts[each.image] += 1
        numbered.append(replace(each, knee=counts[each.image]) if totals[each.image] > 1 else each)
    return numbered
