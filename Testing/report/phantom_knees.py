"""Phantoms with their true margins, for the tests of overlays."""

import numpy as np
from knees import altered

from KneeLandmarksLib.core.knee import Margins
from KneeLandmarksLib.examinations.knee import KneeExamination


def measured(phantom):
    """A phantom's radiograph and its measured knee."""
    radiograph, x = phantom.radiograph(), np.linspace(0.95, 0.05, 27)
    femur, tibia = (
        phantom.to_px(np.column_stack([x * phantom.width_mm, margin(x)]))
        for margin in (phantom.femur_mm, phantom.tibia_mm)
    )
    knee = altered(phantom.knee(), margins=Margins(femur, tibia))
    return radiograph, KneeExamination().measure(knee)
