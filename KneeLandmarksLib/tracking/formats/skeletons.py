"""The bones file: which points make each bone and the torso, and which bones have a mesh."""

from __future__ import annotations

import json
import os
from pathlib import Path

import msgspec
import numpy as np

from ...core.errors import InputError
from ...files import atomic
from ...files.limits import MAX_POINT_FILE_BYTES
from ...files.tables import read_grid
from ...files.text import read_text
from ..points import Mesh, Skeleton
from .meshes import read_mesh

_EXAMPLE = '{"bones": {"tibia": ["knee", "ankle"]}, "torso": ["hip", "pelvis", "neck"]}'
_MESH_EXAMPLE = '{"file": "femur.stl", "points_mm": {"tip": [15.3, 34.1, 36.7], ...}}'


class _MeshEntry(msgspec.Struct):
    file: str
    points_mm: dict[str, tuple[float, float, float]]


def read_skeleton(path: str | os.PathLike[str]) -> Skeleton:
    """Read the bones file at `path`: JSON, or a table whose rows each give a bone's name and then some of its points.

    JSON may also name meshes, whose files are looked for from the folder of the bones file.
    """
    path = Path(path)
    text = read_text(path, MAX_POINT_FILE_BYTES)
    is_json = text.lstrip().startswith(("{", "[")) or (path.suffix.lower() == ".json" and "{" in text)
    parts, meshes = _from_json(path, text) if is_json else (_from_table(path), {})
    torso = [point for name in list(parts) if name.lower() == "torso" for point in parts.pop(name)]
    if not parts and not torso:
        raise InputError(f"{path} names no bone. Write it as {_EXAMPLE}.")
    return Skeleton({name: tuple(points) for name, points in parts.items()}, tuple(torso), meshes)


def write_skeleton(path: Path, skeleton: Skeleton) -> None:
    """Write the bones and the torso as JSON."""
    content = {"bones": dict(skeleton.bones), "torso": skeleton.torso}
    atomic.write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def _from_json(path: Path, text: str) -> tuple[dict[str, list[str]], dict[str, Mesh]]:
    def once_each(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(dict(pairs)) < len(pairs):
            raise InputError(f"{path} names a bone twice.")
        return dict(pairs)

    try:
        content = json.loads(text, object_pairs_hook=once_each)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must look like {_EXAMPLE}.")
    parts: dict[str, list[str]] = {}
    meshes: dict[str, Mesh] = {}
    for name, value in content.items():
        if name.lower() == "meshes" and isinstance(value, dict):
            meshes |= {bone: _mesh(path, bone, entry) for bone, entry in value.items()}
        else:
            parts |= value if name.lower() == "bones" and isinstance(value, dict) else {name: value}
    for name, points in parts.items():
        if not isinstance(points, list) or not all(isinstance(point, str) for point in points):
            raise InputError(f"In {path}, {name!r} must be a list of point names, as in {_EXAMPLE}.")
    return {bone: list(mesh.points_mm) for bone, mesh in meshes.items() if bone not in parts} | parts, meshes


def _mesh(path: Path, bone: str, entry: object) -> Mesh:
    try:
        stated = msgspec.convert(entry, _MeshEntry, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"In {path}, the mesh of {bone!r} must look like {_MESH_EXAMPLE}: {error}.") from None
    if not np.isfinite(list(stated.points_mm.values())).all():
        raise InputError(f"In {path}, the points of {bone!r} must be finite numbers.")
    return read_mesh(path.parent / stated.file.replace("\\", "/"), stated.points_mm)


def _from_table(path: Path) -> dict[str, list[str]]:
    rows = list(read_grid(path))
    start = next((n + 1 for n, row in enumerate(rows) if row.cells[0].lower() in ("bone", "bones")), 0)
    parts: dict[str, list[str]] = {}
    for line, (name, *points) in rows[start:]:
        if not name or not any(points):
            raise InputError(f"{path}, line {line}: a row needs a bone's name and then its points: tibia,knee,ankle.")
        parts.setdefault(name, []).extend(filter(None, points))
    return parts
