"""The knees of one image as Slicer markups, and back.

Each knee is a point list and two margin curves. Slicer saves every node to a file of its own and keeps only each
point's label, description and position. So every description says which part of which knee its point is, and those
of a list's first and last point also hold the whole knee as it was exported. Reading starts from that record and
lays over it whatever nodes it is given.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats
from ..core.knee import Knee, Margins
from ..core.knee_scheme import KNEE_LANDMARKS
from ..core.radiograph import Spacing
from ..core.scheme import Scheme
from . import atomic
from .cells import absolute_path, resolve_path
from .coordinates import lps_to_pixels, pixels_to_lps, plane_through
from .image_search import ImageSearch, without_suffix
from .images import read_metadata
from .inputs import IMAGE_SUFFIXES
from .knee_records import knee_from_record, knee_to_record
from .point_lists import PointList, fcsv_text, json_text, read_point_lists
from .point_names import name_slicer_points

# RGB from 0 to 1, from the Okabe-Ito palette, which colour-blind readers can tell apart.
COLOURS = {
    "right": (0.90, 0.62, 0.0),
    "left": (0.34, 0.71, 0.91),
    None: (0.80, 0.47, 0.65),
    "femur": (0.94, 0.89, 0.26),
    "tibia": (0.0, 0.62, 0.45),
}
_TAG = re.compile(r"knee (\d{1,6}) (landmarks|femur|tibia) #([0-9a-f]{12})(?: (\{.*\}))?", re.DOTALL)
# A point that moved less was only rounded by a file.
_UNMOVED_PX = 2e-3


@dataclass(frozen=True, eq=False)
class MarkedKnee:
    """A knee as the markups have it now. It needs `remeasure` before its measurements mean anything.

    `exported` is the same knee before any edit, or None if another tool made the file. `notes` are the writer's.
    """

    number: int
    knee: Knee
    exported: Knee | None = None
    notes: Mapping[str, str] = field(default_factory=dict)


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


class _Part(NamedTuple):
    path: Path
    points: PointList
    record: str | None


def write_markups(path: Path, knees: Sequence[Knee], **details: Any) -> None:
    """Write a .mrk.json, or a .fcsv if `path` says so, atomically. `details` are those of `markups_text`."""
    atomic.write_text(path, markups_text(knees, fcsv=path.suffix.lower() == ".fcsv", **details))


def markups_text(
    knees: Sequence[Knee],
    *,
    image: str,
    pixel_to_lps: Floats,
    aspect: float = 1.0,
    numbers: Sequence[int] | None = None,
    notes: Sequence[Mapping[str, str]] | None = None,
    fcsv: bool = False,
) -> str:
    """The text of a markups file; the same knees always give the same text.

    `image` is a path, absolute or relative to the file, or a code. `numbers` default to 1, 2 and so on. `notes`, one
    mapping a knee (such as its `review` and `model`), come back on reading. A .fcsv holds no margins.
    """
    shared = {"image": image, "pixel_to_lps": np.asarray(pixel_to_lps)[:3].tolist(), "aspect": float(aspect)}
    records = [
        json.dumps(shared | {"notes": dict(note), "knee": knee_to_record(_compact(knee))}, separators=(",", ":"))
        for knee, note in zip(knees, notes or [{}] * len(knees), strict=True)
    ]
    export = hashlib.sha256("".join(records).encode()).hexdigest()[:12]
    lists = []
    for number, knee, record in zip(numbers or range(1, len(knees) + 1), knees, records, strict=True):
        # Slicer saves a node under its name, so no two images may share one.
        words = "Knee" if knee.scheme.is_knee else "Structure", str(number), knee.side, export[:6]
        title = " ".join(filter(None, words))
        names = knee.scheme.landmarks
        descriptions = [f"knee {number} landmarks #{export}"] * len(names)
        descriptions[0] = descriptions[-1] = f"{descriptions[0]} {record}"
        properties = {"name": title, "fixedNumberOfControlPoints": True, "display": _display(knee.side, labels=True)}
        lists.append(
            PointList("Fiducial", names, descriptions, pixels_to_lps(knee.points_px, pixel_to_lps), properties)
        )
        if knee.margins and not fcsv:
            for bone, points_px in (("femur", knee.margins.femur_px), ("tibia", knee.margins.tibia_px)):
                labels = [f"{bone} {index + 1}" for index in range(len(points_px))]
                tags = [f"knee {number} {bone} #{export}"] * len(labels)
                properties = {"name": f"{title} {bone} margin", "display": _display(bone, labels=False)}
                lists.append(PointList("Curve", labels, tags, pixels_to_lps(points_px, pixel_to_lps), properties))
    return fcsv_text(lists) if fcsv else json_text(lists)


def read_markups(paths: Path | Iterable[Path]) -> list[MarkedImage]:
    """The images that some .mrk.json and .fcsv files describe, in order of first appearance.

    Nodes of one export are joined, whichever files they are in, and one that Slicer saved replaces the exported one.
    Pass a folder's files together for that reason.
    """
    search = ImageSearch()
    found: dict[str | Path, dict[tuple[int, str], _Part] | MarkedImage] = {}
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
    return [_rebuild(item, search) if isinstance(item, dict) else item for item in found.values()]


def _compact(knee: Knee) -> Knee:
    """Rounded, and with only the measurements that points cannot give back: the uncertainties and their widths."""
    known = knee.measurements
    kept = {name for name in known if "_uncertainty_share" in name}
    kept |= {name.replace("_uncertainty", "") for name in kept}
    return replace(
        knee,
        points_px=knee.points_px.round(4),
        uncertainty_px=None if knee.uncertainty_px is None else knee.uncertainty_px.round(4),
        outline_px=None if knee.outline_px is None else knee.outline_px.round(4),
        margins=knee.margins and Margins(knee.margins.femur_px.round(4), knee.margins.tibia_px.round(4)),
        measurements={name: value for name, value in known.items() if name in kept},
    )


def _display(colour: str | None, *, labels: bool) -> dict[str, Any]:
    return {
        "color": COLOURS[colour],
        "selectedColor": COLOURS[colour],
        "propertiesLabelVisibility": False,
        "pointLabelsVisibility": labels,
        "textScale": 2.0,
        "glyphScale": 1.4 if labels else 0.8,
        "lineThickness": 0.4,
    }


def _split_by_tag(points: PointList, path: Path) -> dict[tuple[str, int, str], _Part]:
    """The list's points by (export, knee, part). One that a user added belongs with the point before it."""
    tags = [_TAG.fullmatch(text.strip()) for text in points.descriptions]
    current = next((tag for tag in tags if tag), None)
    groups: dict[tuple[str, int, str], list[int]] = {}
    for index, tag in enumerate(tags):
        if current := tag or current:
            groups.setdefault((current[3], int(current[1]), current[2]), []).append(index)
    return {
        key: _Part(
            path,
            replace(points, labels=[points.labels[i] for i in rows], positions_lps=points.positions_lps[rows]),
            next((tag[4] for i in rows if (tag := tags[i]) and tag[4]), None),
        )
        for key, rows in groups.items()
    }


def _is_reused(parts: Sequence[_Part], search: ImageSearch) -> bool:
    """Whether an exported list served as a template: dragged onto another image, and saved under that one's name."""
    for path, points, record in parts:
        if record and not points.exported and (image := search.belonging_to(path)[0]):
            recorded = resolve_path(_parse_record(record, path)[3], path.parent)
            return without_suffix(image.name, IMAGE_SUFFIXES) != without_suffix(recorded.name, IMAGE_SUFFIXES)
    return False


def _newer(old: _Part, new: _Part) -> _Part:
    if old.points.exported != new.points.exported:
        winner, loser = (new, old) if old.points.exported else (old, new)
        return winner._replace(record=winner.record or loser.record)
    a, b = old.points.positions_lps, new.points.positions_lps
    if a.shape != b.shape or not np.allclose(a, b, rtol=0, atol=1e-4, equal_nan=True):
        raise InputError(f"{old.path} and {new.path} hold different versions of the same knee. Remove one.")
    return old


def _rebuild(parts: Mapping[tuple[int, str], _Part], search: ImageSearch) -> MarkedImage:
    knees, sources = [], []
    for number in sorted({number for number, _ in parts}):
        landmarks = parts.get((number, "landmarks"))
        if landmarks is None or landmarks.record is None:
            path = next(part.path for (each, _), part in parts.items() if each == number)
            raise InputError(
                f"{path} holds only part of knee {number}. Give it together with the exported file, or with a file "
                "of that knee's landmarks whose descriptions are unchanged."
            )
        exported, geometry, aspect, image_text, notes = _parse_record(landmarks.record, landmarks.path)
        margins = {bone: parts[number, bone] for bone in ("femur", "tibia") if (number, bone) in parts}
        knees.append(MarkedKnee(number, _edited(exported, landmarks, margins, geometry), exported, notes))
        sources.append(landmarks.path)
    # A relative path starts at the exported file; Slicer may have saved a node elsewhere.
    places = [resolve_path(image_text, part.path.parent) for part in parts.values()]
    image = next((path for path in dict.fromkeys(places) if _exists(path)), None)
    image = image or search.named(places[0].name, sources[0])
    return MarkedImage(sources[0], image, image_text, tuple(knees), geometry, aspect)


def _exists(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False


def _parse_record(text: str, path: Path) -> tuple[Knee, Floats, float, str, dict[str, str]]:
    try:
        record = json.loads(text)
        knee = knee_from_record(record["knee"])
        geometry = np.vstack([np.array(record["pixel_to_lps"], np.float64).reshape(3, 4), (0, 0, 0, 1)])
        count, aspect = len(knee.scheme.landmarks), float(record["aspect"])
        if (
            len(knee.points_px) == count
            and (knee.uncertainty_px is None or knee.uncertainty_px.shape == (count,))
            and (knee.outline_px is None or len(knee.outline_px) == len(knee.scheme.outline))
            and knee.side in ("left", "right", None)
            and 0 < aspect < np.inf
            and np.isfinite(geometry).all()
            and np.linalg.matrix_rank(geometry[:3, :2]) == 2
        ):
            return knee, geometry, aspect, str(record["image"]), dict(record["notes"])
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError, InputError):
        pass
    raise InputError(f"{path}: the knee's record in a point's description is damaged. Export the knee again.")


def _edited(exported: Knee, landmarks: _Part, margins: Mapping[str, _Part], geometry: Floats) -> Knee:
    names = exported.scheme.landmarks
    _refuse_repeats(landmarks.points.labels, landmarks.path)
    if stranger := next((label for label in landmarks.points.labels if label not in names), None):
        raise InputError(f"{landmarks.path}: the point {stranger[:40]!r} is no landmark. Rename it or delete it.")
    placed = dict(zip(landmarks.points.labels, lps_to_pixels(landmarks.points.positions_lps, geometry), strict=True))
    points_px = np.array([placed.get(name, (np.nan, np.nan)) for name in names]).reshape(-1, 2)
    unmoved = _unmoved(points_px, exported.points_px)
    knee = replace(exported, points_px=np.where(unmoved[:, None], exported.points_px, points_px))
    if exported.uncertainty_px is not None:
        knee = replace(knee, uncertainty_px=np.where(unmoved, exported.uncertainty_px, np.nan))
    if exported.margins:
        curves = {"femur": exported.margins.femur_px, "tibia": exported.margins.tibia_px}
        for bone, part in margins.items():
            curve = lps_to_pixels(part.points.positions_lps, geometry)
            if curve.shape != curves[bone].shape or not _unmoved(curve, curves[bone]).all():
                curves[bone] = curve[np.isfinite(curve).all(axis=1)]
        knee = replace(knee, margins=Margins(curves["femur"], curves["tibia"]))
    return knee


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
            placed = dict(zip(names, points_px, strict=True))
            names, points_px = list(KNEE_LANDMARKS), np.array([placed.get(n, (np.nan,) * 2) for n in KNEE_LANDMARKS])
        knee = Knee(Scheme(tuple(names), sided=side is not None), side, points_px, spacing=spacing)
        knees.append(MarkedKnee(number, knee))
    return MarkedImage(path, image, image.name if image else "", tuple(knees), geometry, aspect)
