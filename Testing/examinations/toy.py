"""A whole new examination in one file: the knee's, with a second part, a length that follows edits, and a grade."""

from dataclasses import replace

import numpy as np

from KneeLandmarksLib.core.knee import Part
from KneeLandmarksLib.core.quantity import Quantity
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.examinations import register
from KneeLandmarksLib.examinations.examination import Line, Style
from KneeLandmarksLib.examinations.knee import KneeExamination

HEIGHT = Quantity("patellar_height", "Patellar height", ("mm", "px"), short_title="patella")
GRADE = Quantity("toy", "Toy grade", ("grade",), "grade", "image", short_title="toy grade", finding="toy")
AXIS = Style("patellar axis", "#ff0000")
# Where the toy puts the patella, above the notch.
APEX_PX = 20


class ToyExamination(KneeExamination):
    name = "toy"
    quantities = (*KneeExamination.quantities, HEIGHT, GRADE)
    curves = {**KneeExamination.curves, "patellar_edge": Style("patellar edge", "#0000ff")}  # noqa: RUF012
    line_styles = (*KneeExamination.line_styles, AXIS)

    def read_image(self, knee, radiograph, networks):
        knee = super().read_image(knee, radiograph, networks)
        apex = np.array([knee.landmarks_px["F12"]]) - (0, APEX_PX)
        edge = apex + np.array([(-30, -10), (0, 5), (30, -10)])
        knee = knee.with_part("patella", Part(Scheme(("apex",)), apex, curves={"patellar_edge": edge}, model="toy"))
        grade, doubts = (2.0, ()) if knee.side == "right" else (3.0, ("faint",))
        return replace(knee, measurements={**knee.measurements, "toy_grade": grade}, findings={"toy": doubts})

    def measure(self, knee, aspect):
        knee = super().measure(knee, aspect)
        height_px = float(np.linalg.norm(np.diff(self._axis(knee), axis=0) * (1, aspect)))
        values = {name: value for name, value in knee.measurements.items() if not name.startswith(HEIGHT.name)}
        values |= {"patellar_height_px": height_px}
        values |= {"patellar_height_mm": height_px * knee.spacing.x_mm} if knee.spacing else {}
        return replace(knee, measurements=values)

    def lines(self, knee, aspect):
        return [*super().lines(knee, aspect), Line("patellar_axis", self._axis(knee), AXIS, HEIGHT)]

    def _axis(self, knee):
        return np.array([knee.parts["patella"].points_px[0], knee.landmarks_px["F12"]])


TOY = ToyExamination()
register(TOY)
