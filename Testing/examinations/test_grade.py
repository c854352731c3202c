from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from KneeLandmarksLib import Reason, bundled, detect
from KneeLandmarksLib.analysis import read_again
from KneeLandmarksLib.core.geometry import Pose, transform
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.sampling import shrink
from KneeLandmarksLib.examinations import editing
from KneeLandmarksLib.examinations.knee.band import equalised
from KneeLandmarksLib.examinations.knee.grade import read_grades
from KneeLandmarksLib.examinations.knee.joint_view import joint_pose, joint_view
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.inputs import find_inputs
from KneeLandmarksLib.inference.card import read_card
from KneeLandmarksLib.record.record import Limb


class Answering(dict):
    """Stands in for a model's networks, with the probabilities that each gives."""

    cuts = 0.5

    def inputs(self, name):
        return ["image"]

    def run_named(self, name, inputs):
        return {"grades": np.log(self[name]), "grade_cuts": self.cuts}


@pytest.fixture(scope="module")
def film():
    return read_radiograph(bundled.SAMPLE)


@pytest.fixture(scope="module")
def knee(film):
    return detect(film)[0]


@pytest.fixture(scope="module")
def shape():
    card = read_card()
    return card.shapes.mean[card.scheme.rows(KNEE_LANDMARKS)]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.builds(Pose, st.floats(0, 3e3), st.floats(0, 3e3), st.floats(20, 900), st.floats(-3.1, 3.1), st.booleans()))
def test_the_joint_is_aligned_however_the_knee_lies(shape, pose):
    expected = pose.unit_to_image @ joint_pose(shape).unit_to_image
    assert joint_pose(transform(pose.unit_to_image, shape)).unit_to_image == pytest.approx(expected, abs=1e-6)
    assert joint_pose(shape).unit_to_image == pytest.approx(np.eye(3), abs=0.025)


def test_collapsed_or_unplaced_points_give_no_joint(shape):
    assert joint_pose(0 * shape) is None and joint_pose(np.vstack([100 * shape[1:], (np.nan, np.nan)])) is None


def test_the_band_is_the_same_under_another_curve_and_pixel_shape(film, knee):
    pose, grey = joint_pose(knee.points_px), film.pixels / film.pixels.max()
    band = equalised(joint_view(grey, 1, pose))
    assert np.abs(equalised(joint_view(grey**2, 1, pose)) - band).mean() < 0.02
    assert np.abs(equalised(joint_view(grey[::2], 2, pose)) - band).mean() < 0.02
    assert np.isfinite(equalised(0 * band)).all()


@pytest.mark.parametrize(
    ("probabilities", "grade", "doubts"),
    [
        ((0.01, 0.02, 0.1, 0.8, 0.07), 3, ()),
        ((0.4, 0.3, 0.28, 0.01, 0.01), 1, ()),
        ((0.2, 0.05, 0.6, 0.14, 0.01), 2, ("unsure_grade",)),
    ],
)
def test_the_probability_is_the_reported_grades_and_review_means_two_off(film, knee, probabilities, grade, doubts):
    graded = read_grades(knee.with_models_grades(), film, Answering(grade_kl=probabilities))
    assert (graded.measurements["kl_grade"], graded.findings["kl"]) == (grade, doubts)
    assert graded.measurements["kl_probability"] == pytest.approx(probabilities[grade])
    assert [graded.measurements[f"kl_p{value}"] for value in range(5)] == pytest.approx(probabilities)


def test_a_networks_own_cuts_decide_the_grade_and_leave_the_probabilities(film, knee):
    networks = Answering(grade_kl=(0.25, 0.3, 0.4, 0.04, 0.01))
    networks.cuts = np.array([0.5, 0.4, 0.5, 0.5])
    values = read_grades(knee.with_models_grades(), film, networks).measurements
    assert (values["kl_grade"], values["kl_probability"], values["kl_p1"]) == pytest.approx((2, 0.4, 0.3))


@pytest.mark.parametrize(
    ("reason", "spoils"),
    [
        (Reason.DOUBTFUL_FIT, True),
        (Reason.GROWTH_PLATES, True),
        (Reason.HARDWARE, True),
        (Reason.DRAWN_ON, True),
        (Reason.DOUBTFUL_MARGIN, False),
        (Reason.TOO_FEW_PIXELS, False),
        (Reason.DOUBTFUL_SIDE, True),
        (Reason.SIDE_CONFLICT, True),
    ],
)
def test_the_grade_is_judged_apart_from_the_widths(film, knee, reason, spoils):
    ungraded = knee.with_models_grades().flagged({reason: True})
    graded = read_grades(ungraded, film, Answering(grade_kl=(0.9, 0.07, 0.01, 0.01, 0.01)))
    assert graded.findings["kl"] == ((reason.value,) if spoils else ())


@pytest.mark.parametrize(("doubt", "doubts"), [(1.5, ()), (2.5, ("doubtful_fit",))])
def test_only_a_fit_that_may_misplace_the_joint_spoils_the_grade(film, knee, doubt, doubts):
    ungraded = replace(knee, doubt=doubt).with_models_grades().flagged({Reason.DOUBTFUL_FIT: True})
    assert read_grades(ungraded, film, Answering(grade_kl=(0.9, 0.07, 0.01, 0.01, 0.01))).findings["kl"] == doubts


@pytest.mark.parametrize(("rows_below", "doubts"), [(30, ()), (2, ("cut_by_edge",))])
def test_only_an_edge_at_the_joint_spoils_the_grade(film, knee, rows_below, doubts):
    cut = replace(film, pixels=film.pixels[: round(knee.points_px[:, 1].max()) + rows_below])
    ungraded = knee.with_models_grades().flagged({Reason.CUT_BY_EDGE: True})
    assert read_grades(ungraded, cut, Answering(grade_kl=(0.9, 0.07, 0.01, 0.01, 0.01))).findings["kl"] == doubts


def test_a_coarse_film_has_a_grade_before_it_has_none_to_trust(film):
    for factor, doubts in ((2.5, ()), (4, ("too_few_pixels",))):
        knee = detect(shrink(film.pixels, tuple(round(size / factor) for size in film.pixels.shape)))[0]
        assert knee.reasons == (Reason.TOO_FEW_PIXELS,) and "kl_grade" in knee.measurements
        assert tuple(doubt for doubt in knee.findings["kl"] if doubt != "unsure_grade") == doubts


def test_the_flag_of_a_replaced_joint_takes_the_grade_away_and_gives_it_back(film, knee):
    limb = editing.edit(Limb(1, knee), knee.flagged({Reason.REPLACED_JOINT: True}), "AB")
    assert "kl_grade" not in limb.knee.measurements and "kl" not in limb.knee.findings
    # As if the model had set the flag, and so had never graded the knee.
    limb = Limb(1, read_again(limb.knee, film))
    assert "kl_grade" not in limb.knee.measurements
    limb = editing.edit(limb, read_again(limb.knee.flagged({Reason.REPLACED_JOINT: False}), film), "AB")
    # The grade is now read on a crop that the knee's points align, where at first the finder had aligned it.
    assert limb.knee.measurements["kl_probability"] == pytest.approx(knee.measurements["kl_probability"], abs=0.06)
    assert limb.knee.findings["kl"] == knee.findings["kl"] and not limb.knee.reader_grades


def test_real_knees_of_grades_0_and_4_are_told_apart(shared_data):
    images = [each for each in find_inputs([shared_data / "knees/images.csv"]) if each.columns["split"] == "test"]
    for grade in (0, 4):
        chosen = [each for each in images if each.columns["kl"] == str(grade)][:8]
        assert abs(np.mean([detect(each.path)[0].measurements["kl_grade"] for each in chosen]) - grade) <= 0.75


def test_a_replaced_joint_is_not_graded(film, knee):
    replaced = replace(knee, recorded={}).flagged({Reason.REPLACED_JOINT: True})
    graded = read_grades(replaced, film, Answering(grade_kl=(0.2,) * 5))
    assert not graded.measurements and not graded.findings
