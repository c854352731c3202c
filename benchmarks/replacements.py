"""Are painted joint replacements flagged? The painter is the training's own, so this is no test on real implants."""

from __future__ import annotations

from collections import Counter

import numpy as np
from common import data_parser, images_of

from KneeLandmarksLib import Model, Reason, detect
from KneeLandmarksLib.core.sampling import stretch
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.training.transforms.metal import paint_replacement


def main() -> None:
    arguments = data_parser(__doc__).parse_args()
    model, rng = Model.load(arguments.model), np.random.default_rng(0)
    for folder in ("knees", "whole"):
        outcomes: Counter[str] = Counter()
        for item in images_of(arguments, folder):
            pixels = stretch(read_radiograph(item.path).pixels)
            natural = detect(pixels, model=model)
            if not natural or item.columns.get("inverted") == "1":
                continue
            pose = model.card.shapes.pose(natural[0].points_px, mirrored=natural[0].side == "left")
            knees = detect(paint_replacement(pixels, pose, rng), model=model)
            painted = [knee for knee in knees if np.abs(pose.to_unit(knee.points_px.mean(axis=0))).max() < 0.6]
            flagged = any(Reason.REPLACED_JOINT in knee.reasons for knee in painted)
            outcomes["flagged" if flagged else f"unflagged, {painted[0].status}" if painted else "not found"] += 1
            outcomes["neighbour flagged"] += sum(Reason.REPLACED_JOINT in k.reasons for k in knees if k not in painted)
        print(f"{folder}: {dict(outcomes)}")


if __name__ == "__main__":
    main()
