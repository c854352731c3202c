"""Surface meshes, through trimesh."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError
from ..points import Mesh

_FORMATS = ("stl", "ply", "obj", "off")
_MOST_BYTES = 300_000_000


def read_mesh(path: Path, points_mm: Mapping[str, Sequence[float]]) -> Mesh:
    """Read an STL, PLY, OBJ or OFF file in millimetres. `points_mm` are the labelled points' places on it."""
    import trimesh

    kind = path.suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise InputError(f"{path} is no mesh that can be read. Save it as one of: {', '.join(_FORMATS).upper()}.")
    if not path.is_file():
        raise InputError(f"The mesh {path} does not exist.")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is over the limit of {_MOST_BYTES // 10**6} MB. Decimate the mesh.")
    try:
        with path.open("rb") as file:
            surface: Any = trimesh.load(file, kind, force="mesh", process=False, skip_materials=True)
        vertices, triangles = np.array(surface.vertices, np.float64), np.array(surface.faces)
    except Exception as error:  # Its readers raise whatever a damaged file leads them to.
        raise InputError(f"{path} is damaged, or is no {kind.upper()} file.") from error
    if (
        not len(triangles)
        or not np.isfinite(vertices).all()
        or not 0 <= triangles.min() <= triangles.max() < len(vertices)
    ):
        raise InputError(f"{path} is damaged, or holds no triangles.")
    return Mesh(vertices, triangles, points_mm)
