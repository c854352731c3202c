from dataclasses import replace

import numpy as np
import pytest

from KneeLandmarksLib import Model, Reason, bundled
from KneeLandmarksLib.examinations.checks import fit_reasons, is_recognised
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference.locating import locate
from KneeLandmarksLib.inference.looks import AddedPoints, Look
from KneeLandmarksLib.inference.prepared_image import PreparedImage


@pytest.mark.parametrize(
    ("x_px", "doubt", "expected"),
    [(200, 0.9, []), (200, 1.1, [Reason.DOUBTFUL_ADDED_POINT]), (-100, 0.9, [Reason.DOUBTFUL_ADDED_POINT])],
)
def test_an_added_point_that_is_vague_or_off_the_film_has_a_reason_of_its_own(x_px, doubt, expected):
    model, film = Model.load(), PreparedImage.of(read_radiograph(bundled.SAMPLE).pixels, 1.0)
    card = model.card.with_added(AddedPoints(Look(("bead",), 64, (0.4,), (0.03,)), *np.ones((5, 1))))
    fit, score = locate(film, model, paired=True)[0]
    fit = replace(fit, points=np.insert(fit.points, 16, (x_px, 200), axis=0), added_doubt=doubt)
    assert [reason for reason, raised in fit_reasons(fit, score, film, card).items() if raised] == expected


def test_a_fit_is_not_recognised_if_more_than_its_points_are_in_doubt():
    model, film = Model.load(), PreparedImage.of(read_radiograph(bundled.SAMPLE).pixels, 1.0)
    (fit, score), card = locate(film, model, paired=True)[0], model.card
    assert is_recognised(fit, score, card)
    assert not is_recognised(fit, card.calibration.sure_score - 0.1, card)
    assert not is_recognised(replace(fit, least_doubt=1.01), score, card)
