"""How much planted text a reading pack covers, and how much of a clean joint it covers by mistake.

python benchmarks/burned_text.py --split train --limit 50
"""

from __future__ import annotations

import argparse
import io
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import data_parser, images_of
from matplotlib import get_data_path
from PIL import Image, ImageDraw, ImageFont

import KneeLandmarksLib as kl
from KneeLandmarksLib.export.burned_text import text_mask
from KneeLandmarksLib.files.images import read_radiograph

FONTS = [
    Path(get_data_path(), "fonts", "ttf", f"DejaVu{name}.ttf") for name in ("Sans", "Sans-Bold", "SansMono", "Serif")
]
WORDS = ("ZYXWV ANNA", "Qwerty, J.", "7700123", "04.03.1951", "ID 48151623")
INKS = (0, 64, 128, 170, 200, 225, 255)
KINDS = ("sharp", "anti-aliased", "JPEG")


def planted(pixels: np.ndarray, ink: int, kind: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """8-bit pixels with a name or a number at any place, of 3 to 7 % of their width in height; and where its ink is."""
    font = ImageFont.truetype(FONTS[rng.integers(len(FONTS))], max(rng.uniform(0.03, 0.07) * pixels.shape[1], 9))
    layer, words = Image.new("L", pixels.shape[::-1]), WORDS[rng.integers(len(WORDS))]
    draw = ImageDraw.Draw(layer)
    draw.fontmode = "1" if kind == "sharp" else "L"
    draw.text(tuple(rng.random(2) * (np.array(layer.size) - font.getbbox(words)[2:]) // 1), words, 255, font)
    share = np.asarray(layer) / 255
    image = Image.fromarray(np.rint(pixels * (1 - share) + ink * share).astype(np.uint8))
    if kind == "JPEG":
        image.save(content := io.BytesIO(), "JPEG", quality=75)
        image = Image.open(content)
    return np.asarray(image), share > 0.5


def joints(arguments: argparse.Namespace) -> Iterator[tuple[np.ndarray, tuple[float, float, np.ndarray]]]:
    """The pixels round each upright knee of the 8-bit films, and the other arguments of `text_mask`."""
    for item in (each for folder in ("knees", "whole") for each in images_of(arguments, folder)):
        film = read_radiograph(item.path).pixels
        for knee in kl.detect(item.path) if film.max() <= 255 else ():
            width, height = np.ptp(knee.points_px, axis=0)
            room = width * np.array([0.15, 0.3])
            left, top = np.maximum(knee.points_px.min(axis=0) - room, 0).astype(int)
            right, bottom = (knee.points_px.max(axis=0) + room).astype(int)
            if width > height:
                yield film[top:bottom, left:right], (float(np.ptp(film)), width, knee.points_px - (left, top))


def main() -> None:
    """A text counts as covered if at most 2 % of its ink is left."""
    rng, tried, covered, clean = np.random.default_rng(0), Counter[object](), Counter[object](), []
    for pixels, about in joints(data_parser(__doc__, model=False).parse_args()):
        clean.append(text_mask(pixels, *about).mean())
        for number, ink in enumerate(INKS):
            kind = KINDS[(number + len(clean)) % len(KINDS)]
            written, inked = planted(pixels, ink, kind, rng)
            contrast = np.median(np.abs(written[inked] - pixels[inked].astype(float)))
            groups = ("all", kind, f"grey {ink:3}", f"contrast {'under 20' if contrast < 20 else '20 or more'}")
            tried.update(groups)
            covered.update(groups * int(text_mask(written, *about)[inked].mean() >= 0.98))
    print(f"Clean joints with a patch: {np.count_nonzero(clean)} of {len(clean)}, {np.mean(clean):.1%} of all pixels")
    for group in sorted(tried, key=str):
        print(f"{group}: {covered[group]} of {tried[group]} covered")


if __name__ == "__main__":
    main()
