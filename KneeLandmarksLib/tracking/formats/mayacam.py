"""MayaCam 2.0 calibration files, as XMALab exports them."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...files import atomic
from ...files.limits import MAX_POINT_FILE_BYTES
from ...files.text import read_text
from ..cameras import Camera

_SIZES = {"image size": 2, "camera matrix": 9, "rotation": 9, "translation": 3}


def read_camera(path: str | os.PathLike[str]) -> Camera:
    """Read one camera."""
    path = Path(path)
    sections: dict[str, list[float]] = {}
    values = None
    for number, line in enumerate(read_text(path, MAX_POINT_FILE_BYTES).splitlines(), 1):
        cells = re.findall(r'[^\s,;"]+', line)
        if (title := " ".join(cells).lower()) in (*_SIZES, "undistortion"):
            values = sections[title] = []
        elif values is not None:
            try:
                values += map(float, cells)
            except ValueError:
                raise InputError(f"{path}, line {number}: {line[:40]!r} is not a row of numbers.") from None
    for title, size in _SIZES.items():
        if len(sections.get(title, ())) != size or not np.isfinite(sections[title]).all():
            raise InputError(f"{path} is no MayaCam 2.0 file: it needs `{title}` and then {size} numbers.")
    if any(sections.get("undistortion", ())):
        raise InputError(f"{path} has a lens distortion model. Calibrate on, and track, the undistorted videos.")
    matrix, rotation = (np.reshape(sections[title], (3, 3)) for title in ("camera matrix", "rotation"))
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-2) or abs(np.linalg.det(matrix)) < 1e-9:
        raise InputError(f"{path} is damaged: its rotation is no rotation, or its camera matrix has no focal length.")
    columns, rows = sections["image size"]
    return Camera(matrix, rotation, np.array(sections["translation"]), (int(rows), int(columns)))


def write_camera(path: Path, camera: Camera) -> None:
    """Write one camera."""
    blocks = ([camera.shape[::-1]], camera.matrix, camera.rotation, camera.translation[:, None])
    texts = ("\n".join(",".join(f"{value:.12g}" for value in row) for row in block) for block in blocks)
    atomic.write_text(path, "\n".join(f"{title}\n{text}\n" for title, text in zip(_SIZES, texts, strict=True)))
