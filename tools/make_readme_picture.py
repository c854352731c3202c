"""Draw the README's picture: the synthetic sample, and the overlays that `demo` makes of its two knees."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.core.sampling import stretch
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.report.overlay import draw_overlay


def main() -> None:
    radiograph = read_radiograph(bundled.SAMPLE)
    knees = detect(radiograph)
    film = Image.fromarray((255 * stretch(radiograph.pixels, 0.01)).astype(np.uint8)).convert("RGB")
    pen = ImageDraw.Draw(film)
    for x, y in np.concatenate([knee.points_px for knee in knees]):
        pen.ellipse((x - 4, y - 4, x + 4, y + 4), "#ffb020", "black")
    overlays = [draw_overlay(radiograph, knee) for knee in knees]
    height = sum(overlay.height for overlay in overlays)
    film = film.resize((round(film.width * height / film.height), height), Image.Resampling.LANCZOS)
    picture = Image.new("RGB", (film.width + overlays[0].width, height))
    picture.paste(film)
    for row, overlay in enumerate(overlays):
        picture.paste(overlay, (film.width, row * overlay.height))
    picture.save(Path(__file__).parents[1] / "docs" / "images" / "demo.jpg", quality=88)


if __name__ == "__main__":
    main()
