"""A whole new examination in one file: the knee's, with a second part, a length that follows edits, and a grade."""

import math

import numpy as np

from KneeLandmarksLib.core.doubt import Doubt
from KneeLandmarksLib.core.finding import Finding
from KneeLandmarksLib.core.knee import Part
from KneeLandmarksLib.core.quantity import Quantity, columns_of
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.examinations import register
from KneeLandmarksLib.examinations.examination import Line, Style
from KneeLandmarksLib.examinations.knee import KneeExamination

HEIGHT = Quantity("patellar_height", "Patellar height", ("mm", "px"), short_title="patella")
GRADE = Quantity(
    "toy",
    "Toy grade",
    ("grade", "probability"),
    "grade",
    "image",
    short_title="toy grade",
    finding="toy",
    grades=(0, 1, 2, 3, 4),
)
AXIS = Style("patellar axis", "#ff0000")
# Where the toy puts the patella, above the notch.
APEX_PX = 20


class ToyDoubt(Doubt):
    FAINT = "faint", "The toy is faint.", "apex"
    NO_FOOT = "no_foot", "The foot was not found."


class ToyExamination(KneeExamination):
    name = "toy"
    quantities = (*(each for each in KneeExamination.quantities if each.kind != "grade"), HEIGHT, GRADE)
    curves = {**KneeExamination.curves, "patellar_edge": Style("patellar edge", "#0000ff")}  # noqa: RUF012
    line_styles = (*KneeExamination.line_styles, AXIS)

    def read_image(self, knee, radiograph, networks):
        knee = super().read_image(knee, radiograph, networks)
        apex = np.array([knee.landmarks_px["F12"]]) - (0, APEX_PX)
        edge = apex + np.array([(-30, -10), (0, 5), (30, -10)])
        knee = knee.with_part("patella", Part(Scheme(("apex",)), apex, curves={"patellar_edge": edge}, model="toy"))
        grade, doubts = (2.0, ()) if knee.side == "right" else (3.0, (ToyDoubt.FAINT,))
        toy = Finding({"toy_grade": grade, "toy_probability": 0.75}, doubts, knee.model, is_grade=True)
        return knee.with_findings({"kl": None, "toy": toy} | knee.given_grades)

    def measure(self, knee):
        knee = super().measure(knee)
        height_px = math.dist(*knee.main.to_square(self._axis(knee)))
        height_mm = height_px * knee.spacing.x_mm if knee.spacing else math.nan
        return knee.with_values(
            columns_of([HEIGHT]), {"patellar_height_px": height_px, "patellar_height_mm": height_mm}
        )

    def lines(self, knee):
        return [*super().lines(knee), Line("patellar_axis", self._axis(knee), AXIS, HEIGHT)]

    def _axis(self, knee):
        return np.array([knee.parts["patella"].points_px[0], knee.landmarks_px["F12"]])


LEAN = Quantity("lean", "Lean", ("deg",), "angle", short_title="lean", finding="stance")
SPLAY = Quantity("splay", "Splay", ("deg",), "angle", finding="stance")


class ToyLegExamination(ToyExamination):
    """With a finding of the geometry too, from a part that it finds below a right knee and misses below a left one."""

    name = "toy leg"
    quantities = (*ToyExamination.quantities, LEAN, SPLAY)
    further_parts = {"foot": "the heel"}  # noqa: RUF012

    def read_image(self, knee, radiograph, networks):
        knee = super().read_image(knee, radiograph, networks)
        below = np.add(knee.landmarks_px["F12"], (0, 200))
        return self.add_part(knee, "foot", below) if knee.side == "right" else knee

    def add_part(self, knee, name, at_px):
        return knee.with_part(name, Part(Scheme(("heel",)), np.array([at_px], float)))

    def measure(self, knee):
        knee = super().measure(knee)
        shins = [np.diff(line.points_px, axis=0)[0] for line in self._shin(knee)]
        values = {"lean_deg": math.degrees(math.atan2(*shins[0]))} if shins else {}
        return knee.with_findings({"stance": Finding(values, () if values else (ToyDoubt.NO_FOOT,))})

    def lines(self, knee):
        return [*super().lines(knee), *self._shin(knee)]

    def _shin(self, knee):
        ends = [np.array([knee.landmarks_px["F12"], knee.parts[name].points_px[0]]) for name in self.placed_parts(knee)]
        return [Line("shin", each, Style("shin", "#00ffff"), LEAN) for each in ends]


TOY, TOY_LEG = ToyExamination(), ToyLegExamination()
register(TOY)
register(TOY_LEG)
