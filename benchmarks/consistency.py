"""How far the points move when the same image is mirrored, inverted, halved or turned.

`whole/` has no pixel size, so there the plateau is taken to be 78 mm wide.
"""

from __future__ import annotations

import math

import numpy as np
from common import data_parser, images_of

from KneeLandmarksLib import Model, detect
from KneeLandmarksLib.core.geometry import Floats, Pose, resized_to_original, scaling, transform
from KneeLandmarksLib.core.sampling import sample, shrink
from KneeLandmarksLib.files.images import read_radiograph

PLATEAU_MM = 78.0


def variants(pixels: np.ndarray) -> dict[str, tuple[np.ndarray, Floats]]:
    """Each changed image, with the matrix from its pixels to the original's."""
    rows, columns = pixels.shape
    half = (rows // 2, columns // 2)
    turn = Pose(columns / 2, rows / 2, 1.0, math.radians(10)).unit_to_image @ scaling(1, 1, (-columns / 2, -rows / 2))
    return {
        "mirrored": (pixels[:, ::-1], scaling(-1, 1, (columns - 1, 0))),
        "inverted": (pixels.max() - pixels, np.eye(3)),
        "half size": (shrink(pixels, half), resized_to_original(half, pixels.shape)),
        "turned 10 degrees": (sample(pixels, turn, (rows, columns)), turn),
        "on its side": (np.rot90(pixels), Pose(columns - 1, 0, 1.0, math.pi / 2).unit_to_image),
    }


def main() -> None:
    arguments = data_parser(__doc__).parse_args()
    model = Model.load(arguments.model)
    for folder in ("knees", "whole"):
        moves: dict[str, list[Floats]] = {}
        for item in images_of(arguments, folder):
            pixels = read_radiograph(item.path).pixels
            knees = detect(pixels, model=model)
            for name, (changed, back) in variants(pixels).items() if knees else ():
                others = [transform(back, knee.points_px) for knee in detect(changed, model=model)]
                for knee in knees:
                    pixel_mm = item.spacing_mm or PLATEAU_MM / math.dist(*knee.points_px[[0, 8]])
                    distances = [np.linalg.norm(other - knee.points_px, axis=1) * pixel_mm for other in others]
                    moves.setdefault(name, []).append(min(distances, key=np.mean, default=np.full(16, np.inf)))
        for name, distances in moves.items():
            lost = sum(each.mean() > 10 for each in distances)
            print(f"{folder}, {name}: median {np.median(distances):.2f} mm; {lost} of {len(distances)} lost or swapped")


if __name__ == "__main__":
    main()
