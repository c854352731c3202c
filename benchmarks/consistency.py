"""How far the points move when the same image is mirrored, inverted, halved or turned.

`whole/` has no pixel size, so there the plateau is taken to be 78 mm wide.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from common import data_parser, images_of

from KneeLandmarksLib import Knee, Model, detect
from KneeLandmarksLib.core.geometry import Floats, Pose, resized_to_original, scaling, transform
from KneeLandmarksLib.core.sampling import sample, shrink
from KneeLandmarksLib.files.images import read_radiograph

PLATEAU_MM = 78.0
CHANGES = ("mirrored", "inverted", "half size", "turned 10 degrees", "on its side")


def changed(pixels: np.ndarray, change: str) -> tuple[np.ndarray, Floats]:
    """The changed image, and the matrix from its pixels to the original's."""
    rows, columns = pixels.shape
    half = (rows // 2, columns // 2)
    turn = Pose(columns / 2, rows / 2, 1.0, math.radians(10)).unit_to_image @ scaling(1, 1, (-columns / 2, -rows / 2))
    return {
        "mirrored": lambda: (pixels[:, ::-1], scaling(-1, 1, (columns - 1, 0))),
        "inverted": lambda: (pixels.max() - pixels, np.eye(3)),
        "half size": lambda: (shrink(pixels, half), resized_to_original(half, pixels.shape)),
        "turned 10 degrees": lambda: (sample(pixels, turn, (rows, columns)), turn),
        "on its side": lambda: (np.rot90(pixels), Pose(columns - 1, 0, 1.0, math.pi / 2).unit_to_image),
    }[change]()


def moves_mm(
    pixels: np.ndarray, knees: Sequence[Knee], model: Model, changes: Sequence[str], spacing_mm: float | None = None
) -> dict[str, list[Floats]]:
    """For each change and each of the image's `knees`, how far its points move. Infinite if it is lost."""
    moves: dict[str, list[Floats]] = {}
    for change in changes if knees else ():
        image, back = changed(pixels, change)
        others = [transform(back, knee.points_px) for knee in detect(image, model=model)]
        for knee in knees:
            pixel_mm = spacing_mm or PLATEAU_MM / math.dist(*knee.points_px[[0, 8]])
            distances = [np.linalg.norm(other - knee.points_px, axis=1) * pixel_mm for other in others]
            moves.setdefault(change, []).append(min(distances, key=np.mean, default=np.full(16, np.inf)))
    return moves


def main() -> None:
    arguments = data_parser(__doc__).parse_args()
    model = Model.load(arguments.model)
    for folder in ("knees", "whole"):
        moves: dict[str, list[Floats]] = {}
        for item in images_of(arguments, folder):
            pixels = read_radiograph(item.path).pixels
            for name, each in moves_mm(pixels, detect(pixels, model=model), model, CHANGES, item.spacing_mm).items():
                moves.setdefault(name, []).extend(each)
        for name, distances in moves.items():
            lost = sum(each.mean() > 10 for each in distances)
            print(f"{folder}, {name}: median {np.median(distances):.2f} mm; {lost} of {len(distances)} lost or swapped")


if __name__ == "__main__":
    main()
