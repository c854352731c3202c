"""The knees of one image as Slicer markups, and back.

Each part of a limb is a point list, and each curve a node. Slicer saves every node to a file of its own and keeps only
each point's label, description and position. So every description says which node of which knee its point is, and
those of a node's first and last point also hold the limb's record as it was exported. Reading starts from that record
and lays over it whatever nodes it is given.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats, by_name, points_named
from ..core.knee import MAIN_PART, Knee, Part
from ..core.knee_scheme import KNEE_LANDMARKS
from ..core.part import DECIMALS
from ..core.radiograph import Spacing
from ..core.scheme import Scheme
from ..record import codec
from ..record.migration import CURVES_OF_VERSION_1
from ..record.record import Record
from .cells import absolute_path, resolve_path
from .coordinates import lps_to_pixels, pixels_to_lps, plane_through
from .image_search import ImageSearch, without_suffix
from .images import read_metadata
from .inputs import IMAGE_SUFFIXES
from .point_lists import PointList, fcsv_text, json_text, read_point_lists
from .point_names import name_slicer_points

SUFFIX = ".mrk.json"
# From the Okabe-Ito palette, which colour-blind readers can tell apart.
SIDE_COLOURS = {"right": "#e69f00", "left": "#56b4e9", None: "#cc79a7"}
# The knee's number, the node, and a mark of the export: 12 digits for its image, and 6 for the state of its knees.
_TAG = re.compile(r"knee (\d{1,6}) (\w+) #([0-9a-f]{12}(?:\.[0-9a-f]{6})?)(?: (\{.*\}))?", re.DOTALL)
_IMAGE_MARK = re.compile(rb"knee \d+ \w+ #([0-9a-f]{12})")
_MAIN_NODE = "landmarks"
# A point that moved less was only rounded by a file.
_UNMOVED_PX = 2e-3


@dataclass(frozen=True, eq=False)
class MarkedKnee:
    """A knee as the markups have it now. It must be measured again before its measurements mean anything.

    `exported` holds this limb alone as it was before any edit, and is None if another tool made the file. `export`
    is the same for the knees that were written together.
    """

    number: int
    knee: Knee
    exported: Record | None = None
    export: str = ""


@dataclass(frozen=True, eq=False)
class MarkedImage:
    """The knees of one image. `image` is None if it was not found; `image_text` is what the file calls it.

    The points of another tool's file without an image are in its own millimetres, as 1 mm pixels.
    """

    source: Path
    image: Path | None
    image_text: str
    knees: tuple[MarkedKnee, ...]
    pixel_to_lps: Floats
    aspect: float = 1.0


class _Node(NamedTuple):
    path: Path
    points: PointList
    record: str | None


def markups_text(
    record: Record, *, image: str, noun: str, colours: Mapping[str, str], mark: str = "", fcsv: bool = False
) -> str:
    """The text of a markups file; the same record always gives the same text. A .fcsv holds no curves.

    `image` is a path, absolute or relative to the file, or a code. `noun` is what the nodes call a structure, and
    `colours` has each curve's. Exports with one `mark` are states of the same markups; see `new_mark`.
    """
    alone = (replace(record, limbs=(limb.without_history(),)) for limb in record.limbs)
    texts = [codec.encode(each, image=image) for each in alone]
    export = f"{mark or new_mark(record, image)}.{_hash(''.join(texts))[:6]}"
    lists: list[PointList] = []
    # As it is stored. A reader would take any difference for a move of the points.
    pixel_to_lps = record.pixel_to_lps.round(DECIMALS)

    def add(kind: str, node: str, labels: Sequence[str], points_px: Floats, title: str, colour: str) -> None:
        descriptions = [f"knee {number} {node} #{export}"] * len(labels)
        if labels:
            descriptions[0] = descriptions[-1] = f"{descriptions[0]} {text}"
        # Slicer saves a node under its name, so no two images may share one.
        words = noun.capitalize(), str(number), limb.knee.side, export[:6], title.replace("_", " ")
        properties = {"name": " ".join(filter(None, words)), **_appearance(colour, labels=kind == "Fiducial")}
        lists.append(PointList(kind, labels, descriptions, pixels_to_lps(points_px, pixel_to_lps), properties))

    # Every knee comes before any further part, so that a knee's nodes have the same places with or without those.
    for main, (number, (limb, text)) in product((True, False), enumerate(zip(record.limbs, texts, strict=True), 1)):  # noqa: B007
        for part_name, part in ({MAIN_PART: limb.knee.main} if main else limb.knee.other_parts).items():
            node, title = (_MAIN_NODE, "") if part_name == MAIN_PART else (part_name, part_name)
            add("Fiducial", node, part.scheme.landmarks, part.points_px, title, SIDE_COLOURS[limb.knee.side])
            for curve, points_px in () if fcsv else part.curves.items():
                labels = [f"{curve} {n + 1}" for n in range(len(points_px))]
                add("Curve", curve, labels, points_px, curve, colours[curve])
    return fcsv_text(lists) if fcsv else json_text(lists)


def new_mark(record: Record, name: str) -> str:
    """A mark for the markups of one picture under one name."""
    return _hash(record.picture + name)[:12]


def image_mark(content: bytes) -> str:
    """What all nodes of one image's markups have in common, whichever files they were saved to; else nothing."""
    found = _IMAGE_MARK.search(content)
    return found[1].decode() if found else ""


def file_mark(path: Path) -> str:
    """The `image_mark` of a file. Why a file cannot be read is for its reader to say."""
    try:
        with path.open("rb") as file:
            return image_mark(file.read(1 << 20))
    except OSError:
        return ""


def read_markups(paths: Path | Iterable[Path]) -> list[MarkedImage]:
    """The images that some .mrk.json and .fcsv files describe, in order of first appearance.

    Nodes of one export are joined, whichever files they are in, and one that Slicer saved replaces the exported one.
    Pass a folder's files together for that reason.
    """
    search = ImageSearch()
    found: dict[str | Path, dict[tuple[int, str], _Node] | MarkedImage] = {}
    for path in dict.fromkeys(map(absolute_path, [paths] if isinstance(paths, Path) else paths)):
        lists = read_point_lists(path)
        tagged = [item for points in lists for item in _split_by_tag(points, path).items()]
        if _is_reused([part for _, part in tagged], search):
            tagged = []
        for (export, number, kind), part in tagged:
            parts = found.setdefault(export, {})
            if isinstance(parts, dict):
                parts[number, kind] = _newer(parts.get((number, kind), part), part)
        if not tagged:
            found[path] = _plain(lists, path, search)
    return [_rebuild(str(key), item, search) if isinstance(item, dict) else item for key, item in found.items()]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _appearance(colour: str, *, labels: bool) -> dict[str, Any]:
    rgb = [round(value / 255, 3) for value in bytes.fromhex(colour[1:])]
    display = {
        "color": rgb,
        "selectedColor": rgb,
        "propertiesLabelVisibility": False,
        "pointLabelsVisibility": labels,
        "textScale": 2.0,
        "glyphScale": 1.4 if labels else 0.8,
        "lineThickness": 0.6,
    }
    return {"fixedNumberOfControlPoints": labels, "display": display}


def _split_by_tag(points: PointList, path: Path) -> dict[tuple[str, int, str], _Node]:
    """The list's points by (export, knee, node). One that a user added belongs with the point before it."""
    tags = [_TAG.fullmatch(text.strip()) for text in points.descriptions]
    current = next((tag for tag in tags if tag), None)
    groups: dict[tuple[str, int, str], list[int]] = {}
    for index, tag in enumerate(tags):
        if current := tag or current:
            number, node, export, _ = current.groups()
            groups.setdefault((export, int(number), CURVES_OF_VERSION_1.get(node, node)), []).append(index)
    return {
        key: _Node(
            path,
            replace(points, labels=[points.labels[i] for i in rows], positions_lps=points.positions_lps[rows]),
            next((tag[4] for i in rows if (tag := tags[i]) and tag[4]), None),
        )
        for key, rows in groups.items()
    }


def _is_reused(parts: Sequence[_Node], search: ImageSearch) -> bool:
    """Whether an exported list served as a template: dragged onto another image, and saved under that one's name."""
    for path, points, record in parts:
        if record and not points.exported and (image := search.belonging_to(path)[0]):
            recorded = resolve_path(_decode(record, path)[1], path.parent)
            return without_suffix(image.name, IMAGE_SUFFIXES) != without_suffix(recorded.name, IMAGE_SUFFIXES)
    return False


def _newer(old: _Node, new: _Node) -> _Node:
    if old.points.exported != new.points.exported:
        winner, loser = (new, old) if old.points.exported else (old, new)
        return winner._replace(record=winner.record or loser.record)
    a, b = old.points.positions_lps, new.points.positions_lps
    if a.shape != b.shape or not np.allclose(a, b, rtol=0, atol=1e-4, equal_nan=True):
        raise InputError(f"{old.path} and {new.path} hold different versions of the same knee. Remove one.")
    return old


def _rebuild(export: str, nodes: Mapping[tuple[int, str], _Node], search: ImageSearch) -> MarkedImage:
    knees = []
    for number in sorted({number for number, _ in nodes}):
        own = {name: node for (each, name), node in nodes.items() if each == number}
        source, _, text = next((node for node in own.values() if node.record), next(iter(own.values())))
        if text is None:
            raise InputError(
                f"{source} holds only part of knee {number}. Give it together with the exported file, or with a file "
                "of that knee's landmarks whose descriptions are unchanged."
            )
        record, image_text = _decode(text, source)
        knee = record.limbs[0].knee
        for name, part in knee.parts.items():
            points = own.get(_MAIN_NODE if name == MAIN_PART else name)
            knee = knee.with_part(name, _edited(part, points, own, record.pixel_to_lps))
        knees.append(MarkedKnee(number, knee, record, export))
    # A relative path starts at the exported file; Slicer may have saved a node elsewhere.
    sources = [node.path for node in nodes.values()]
    places = [resolve_path(image_text, path.parent) for path in dict.fromkeys(sources)]
    image = next(filter(os.path.isfile, places), None) or search.named(places[0].name, sources[0])
    return MarkedImage(sources[0], image, image_text, tuple(knees), record.pixel_to_lps, record.aspect)


def _decode(text: str, path: Path) -> tuple[Record, str]:
    try:
        record, notes = codec.decode(text)
    except codec.NewerFormatError as error:
        raise InputError(f"{path}: {error}") from None
    except InputError:
        record, notes = Record(), {}
    if len(record.limbs) != 1 or "image" not in notes:
        raise InputError(f"{path}: the knee's record in a point's description is damaged. Export the knee again.")
    return record, str(notes["image"])


def _edited(part: Part, landmarks: _Node | None, nodes: Mapping[str, _Node], geometry: Floats) -> Part:
    curves = dict(part.curves)
    for name in curves.keys() & nodes.keys():
        curve = lps_to_pixels(nodes[name].points.positions_lps, geometry)
        if curve.shape != curves[name].shape or not _unmoved(curve, curves[name]).all():
            curves[name] = curve[np.isfinite(curve).all(axis=1)]
    if landmarks is None:
        return replace(part, curves=curves)
    names, labels = part.scheme.landmarks, landmarks.points.labels
    _refuse_repeats(labels, landmarks.path)
    if stranger := next((label for label in labels if label not in names), None):
        raise InputError(f"{landmarks.path}: the point {stranger[:40]!r} is no landmark. Rename it or delete it.")
    placed = dict(zip(labels, lps_to_pixels(landmarks.points.positions_lps, geometry), strict=True))
    points_px = points_named(placed, names)
    unmoved = _unmoved(points_px, part.points_px)
    return replace(part, points_px=np.where(unmoved[:, None], part.points_px, points_px), curves=curves)


def _unmoved(points_px: Floats, before_px: Floats) -> np.ndarray:
    return np.asarray(np.isclose(points_px, before_px, rtol=0, atol=_UNMOVED_PX, equal_nan=True).all(axis=1))


def _refuse_repeats(labels: Sequence[str], path: Path) -> None:
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise InputError(f"{path}: the point {repeated[0][:40]!r} is duplicated. Use one list a structure.")


def _plain(lists: Sequence[PointList], path: Path, search: ImageSearch) -> MarkedImage:
    """Another tool's file: each point list is a structure on the image of the same name."""
    lists = [points for points in lists if points.type == "Fiducial" and np.isfinite(points.positions_lps).any()]
    image, side = search.belonging_to(path)
    if not lists:
        return MarkedImage(path, image, image.name if image else "", (), np.eye(4))
    spacing: Spacing | None
    if image:
        try:
            metadata = read_metadata(image)
        except InputError as error:
            raise InputError(f"{image}, the image of {path.name}: {error}") from None
        geometry, spacing, aspect = metadata.pixel_to_lps, metadata.spacing, metadata.aspect
    else:
        positions = np.vstack([points.positions_lps for points in lists])
        geometry, aspect = plane_through(positions[np.isfinite(positions).all(axis=1)]), 1.0
        spacing = Spacing(1.0, 1.0, "markups, calibration unknown")
    knees = []
    for number, points in enumerate(lists, 1):
        points_px = lps_to_pixels(points.positions_lps, geometry)
        names = name_slicer_points(points.labels, points_px)
        _refuse_repeats(names, path)
        if set(names) <= set(KNEE_LANDMARKS) and len(names) > len(KNEE_LANDMARKS) / 2:
            names, points_px = list(KNEE_LANDMARKS), points_named(by_name(names, points_px), KNEE_LANDMARKS)
        knee = Knee.of(Scheme(tuple(names), sided=side is not None), side, points_px, spacing=spacing)
        knees.append(MarkedKnee(number, knee))
    return MarkedImage(path, image, image.name if image else "", tuple(knees), geometry, aspect)
