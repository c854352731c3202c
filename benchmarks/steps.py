"""Are real lower legs flagged when a seam has moved them by 10 mm, and left alone when none has?

The films of `limbs/` end below the knee, so the knee is put where each labelled ankle's shaft points.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np
from common import data_parser
from joined_legs import LABELS, shifted_below

from KneeLandmarksLib.core.geometry import Pose, transform
from KneeLandmarksLib.core.knee_scheme import TYPICAL_PLATEAU_MM
from KneeLandmarksLib.core.sampling import shrink
from KneeLandmarksLib.examinations.leg.network import ANKLE
from KneeLandmarksLib.examinations.leg.stitching import has_step
from KneeLandmarksLib.files.tables import read_table
from KneeLandmarksLib.training.legs.views import pixels_of, read_examples

# As coarse as a whole leg in 1024 rows.
PIXEL_MM = 1.35
TIBIA_IN_PLATEAUS, CLEAR_PX = 4.6, 40


def main() -> None:
    arguments, flagged, rng = (
        data_parser(__doc__, model=False).parse_args(),
        defaultdict(list),
        np.random.default_rng(0),
    )
    films = read_table(arguments.data / "limbs" / "images.csv", ["image", "hardware", "fractured"])
    sound = {row.path().name for row in films if row["hardware"] == row["fractured"] == "0"}
    for ankle in read_examples(LABELS / "ankles.csv", ANKLE, arguments.data, arguments.split)[: arguments.limit]:
        pixels, scale = pixels_of(ankle.image), TYPICAL_PLATEAU_MM / PIXEL_MM / ankle.pose.width
        pixels = np.rint(255 * shrink(pixels, tuple(round(scale * size) for size in pixels.shape)))
        end = Pose(scale * ankle.pose.x, scale * ankle.pose.y, scale * ankle.pose.width, ankle.pose.angle)
        ((x, y),) = transform(end.unit_to_image, [(0, -TIBIA_IN_PLATEAUS)])
        top, bottom = max(y, 0) + CLEAR_PX, end.y - CLEAR_PX
        if ankle.image.name in sound and abs(end.angle) < 0.5 and bottom - top > CLEAR_PX:
            for name, shift_mm, blend_mm in (("none", 0, 1), ("sharp", 10, 0.01), ("blended", 10, 10)):
                shift_px = rng.choice([-1, 1]) * shift_mm / PIXEL_MM
                film = shifted_below(pixels, rng.uniform(top, bottom), shift_px, blend_mm / PIXEL_MM)
                flagged[name].append(has_step(film, 1.0, replace(end, x=x, y=y), np.array([end.x, end.y])))
    for name, each in flagged.items():
        print(f"Seam {name}: {sum(each)} of {len(each)} flagged")


if __name__ == "__main__":
    main()
