"""The check that "Reload and Test" runs. It leaves the user's scene as it found it."""

from __future__ import annotations

import tempfile
import unittest

import numpy as np

import KneeLandmarksLib
from KneeLandmarksLib.frontend import SAMPLE, read_markups

from . import packages
from .logic import KneeLandmarksLogic
from .scene.knees import remove_volume


def check_sample(test: unittest.TestCase) -> None:
    """Detect on the sample, compare with the library, move a point and export."""
    if packages.missing():
        test.skipTest("Press Install in the Knee Landmarks module first.")
    logic = KneeLandmarksLogic()
    volume = logic.load_sample()
    try:
        found, expected = logic.detect(volume), KneeLandmarksLib.detect(SAMPLE, model=logic.model_folder)
        test.assertEqual([knee.side for knee in found], ["right", "left"])
        for knee, reference in zip(found, expected, strict=True):
            np.testing.assert_allclose(knee.points_px, reference.points_px, rtol=0, atol=0.05)

        points = logic.point_lists(volume)[0]
        right, anterior, superior = points.GetNthControlPointPosition(0)
        points.SetNthControlPointPosition(0, right + 20 * volume.GetSpacing()[0], anterior, superior)
        edited = logic.knees(volume)[0]
        np.testing.assert_allclose(edited.points_px[0], found[0].points_px[0] - (20, 0), rtol=0, atol=0.01)
        test.assertNotEqual(edited.measurements, found[0].measurements)

        with tempfile.TemporaryDirectory() as folder:
            (exported,) = read_markups(logic.export(volume, folder)[0])
        np.testing.assert_allclose(exported.knees[0].knee.points_px, edited.points_px, rtol=0, atol=0.01)
    finally:
        remove_volume(volume)
