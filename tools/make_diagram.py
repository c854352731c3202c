"""Draw the manual's diagram of the landmarks and the frame, from the synthetic sample's right knee."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.examinations import examination_of
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.measurement.curves import spline

_LABEL = {
    "ha": "center",
    "va": "center",
    "fontsize": 9,
    "bbox": {"facecolor": "black", "alpha": 0.6, "pad": 1.5, "lw": 0},
}


def main() -> None:
    radiograph = read_radiograph(bundled.SAMPLE)
    knee = detect(radiograph)[0]
    examination = examination_of(knee)
    (x, y), width = knee.points_px.mean(axis=0), np.ptp(knee.points_px[:, 0])
    figure = Figure(figsize=(8, 8.6), layout="constrained")
    points, frame = figure.subplots(2)
    for axes, title in ((points, "The 16 landmarks of a right knee"), (frame, "The frame, the margins and the widths")):
        axes.imshow(radiograph.pixels, cmap="gray", interpolation="bicubic")
        axes.set(xlim=(x - 0.7 * width, x + 0.7 * width), ylim=(y + 0.27 * width, y - 0.43 * width), title=title)
        axes.set_axis_off()
        for side, word in ((0.06, "lateral"), (0.94, "medial")):
            axes.text(side, 0.05, word, color="white", transform=axes.transAxes, **_LABEL)

    for name, (point_x, point_y) in knee.landmarks_px.items():
        points.plot(point_x, point_y, "o", color="#e69f00", markeredgecolor="black", markersize=6)
        points.text(point_x, point_y + (0.045 if name[0] == "T" else -0.045) * width, name, color="white", **_LABEL)

    for name, controls in knee.parts["knee"].curves.items():
        frame.plot(*spline(controls).T, color=examination.curves[name].colour, label=examination.curves[name].title)
    for line in examination.lines(knee):
        colour = line.style.colour
        frame.plot(*line.points_px.T, color=colour, linewidth=2.5 if line.main else 1, label=line.style.title)
        if line.name.endswith("epicondyle"):
            text = "x = 0" if line.name.startswith("medial") else "x = 1"
            frame.text(*(line.points_px[0] + (0, 0.03 * width)), text, color=colour, **_LABEL)
        elif line.main and line.quantity and line.quantity.short_title:
            below = (0.11 if "min" in line.name else 0.06) * width
            frame.text(*(line.points_px[-1] + (0, below)), line.quantity.short_title, color=colour, **_LABEL)
    legend = dict(zip(*reversed(frame.get_legend_handles_labels()), strict=True))
    style = {"facecolor": "#303030", "labelcolor": "white", "framealpha": 1, "fontsize": 9}
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, **style)
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "landmarks.jpg", dpi=100, pil_kwargs={"quality": 88})


if __name__ == "__main__":
    main()
