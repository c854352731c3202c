"""Whole radiographs from other hospitals: are the knees counted right, and is no negative `ok`?

`--sheet` draws 40 random knees, to check by eye that the points lie on the bone. Do not commit that picture.
"""

from __future__ import annotations

from collections import Counter
from pathlib import Path

import numpy as np
from common import data_parser, images_of
from PIL import Image, ImageDraw, ImageOps

from KneeLandmarksLib import Model, detect
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.report.overlay import draw_overlay

TILE = (300, 230)


def contact_sheet(tiles: list[tuple[Image.Image, str]]) -> Image.Image:
    """Captioned pictures, six to a row."""
    sheet = Image.new("RGB", (6 * TILE[0], -(-len(tiles) // 6) * TILE[1]))
    for index, (picture, caption) in enumerate(tiles):
        corner = (index % 6 * TILE[0], index // 6 * TILE[1])
        sheet.paste(ImageOps.contain(picture, TILE), corner)
        ImageDraw.Draw(sheet).text(corner, caption, fill="yellow", stroke_width=1, stroke_fill="black")
    return sheet


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--sheet", type=Path, help="a PNG file to write")
    arguments = parser.parse_args()
    model = Model.load(arguments.model)
    results = [(item, detect(item.path, model=model)) for item in images_of(arguments, "whole")]

    for item, knees in results:
        if len(knees) != int(item.columns["knees"]):
            print(f"  {item.path.name}: {item.columns['knees']} expected, found {[knee.status for knee in knees]}")
    right = [len(knees) == int(item.columns["knees"]) for item, knees in results if item.columns["knees"] != "0"]
    negatives = [knees for item, knees in results if item.columns["knees"] == "0"]
    false = Counter(knee.status for knees in negatives for knee in knees)
    found = [(item, knee) for item, knees in results if item.columns["knees"] != "0" for knee in knees]
    print(f"Right number of knees: {sum(right)} of {len(right)} images ({100 * np.mean(right):.1f} %)")
    print(f"On {len(negatives)} negatives: {false['ok']} ok and {false['review']} review knees")
    reasons = Counter(str(reason) for _, knee in found for reason in knee.reasons)
    print(f"{sum(knee.status == 'ok' for _, knee in found)} of {len(found)} knees are ok; reasons: {dict(reasons)}")

    if arguments.sheet:
        chosen = [found[i] for i in np.random.default_rng(0).permutation(len(found))[:40]]
        tiles = [
            (draw_overlay(read_radiograph(item.path), knee), "\n".join([item.path.stem, knee.side, *knee.reasons]))
            for item, knee in chosen
        ]
        contact_sheet(tiles).save(arguments.sheet)


if __name__ == "__main__":
    main()
