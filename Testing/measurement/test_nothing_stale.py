"""The manual's recipes measure the whole limb again, and `detect` names the argument that it cannot use."""

import dataclasses
import math

import numpy as np
import pytest
from examinations.analytic_legs import plain_leg

import KneeLandmarksLib as kl
from KneeLandmarksLib.bundled import SAMPLE
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.files.schemes import parse_measurement
from KneeLandmarksLib.measurement.edits import move_landmarks
from KneeLandmarksLib.measurement.measure import remeasure

GAP = parse_measurement("Spine gap", "distance", ["T3", "T5"])


@pytest.fixture(scope="module")
def knee():
    return kl.detect(SAMPLE, measurements=[GAP])[0]


def test_a_new_pixel_size_gives_what_detect_gives_at_that_size(knee):
    again = remeasure(dataclasses.replace(knee, spacing=Spacing(1.0, 1.0)))
    detected = kl.detect(SAMPLE, spacing_mm=1.0, measurements=[GAP])[0]
    assert again.measurements["plateau_width_mm"] > 250 and again.reasons == (kl.Reason.IMPLAUSIBLE_SIZE,)
    assert again.measurements["spine_gap_mm"] == pytest.approx(knee.measurements["spine_gap_px"])
    assert again.findings["medial"] == again.findings["lateral"] == ("implausible_size",)
    lengths = [name for name in detected.measurements if name.endswith("_mm")]
    assert [again.measurements[name] for name in lengths] == pytest.approx([detected.measurements[n] for n in lengths])
    back = remeasure(dataclasses.replace(again, spacing=knee.spacing))
    assert back.status == "ok" and back.measurements == pytest.approx(knee.measurements)


def test_without_a_pixel_size_no_millimetre_is_left(knee):
    for each in (knee, remeasure(plain_leg())):
        assert not [name for name in remeasure(dataclasses.replace(each, spacing=None)).measurements if "_mm" in name]


@pytest.mark.parametrize("aspect", [None, 1.5])
def test_own_measurements_follow_a_moved_landmark_in_the_knees_own_frame(knee, aspect):
    points_px = knee.points_px.copy()
    points_px[3] = points_px[5] - (30, 20)
    moved = move_landmarks(dataclasses.replace(knee, spacing=None), points_px, aspect=aspect)
    assert moved.measurements["spine_gap_px"] == pytest.approx(math.hypot(30, 20 * (aspect or 1)))
    assert remeasure(moved).measurements == moved.measurements


def test_the_alignment_follows_a_pixel_size_and_a_moved_landmark():
    leg = remeasure(plain_leg(hka=-5))
    larger = remeasure(dataclasses.replace(leg, spacing=Spacing(1.1, 1.1)))
    for name in ("mad_mm", "femur_length_mm", "tibia_length_mm"):
        assert larger.measurements[name] == pytest.approx(1.1 * leg.measurements[name])
    moved = move_landmarks(leg, np.add(leg.points_px, (10, 0)))
    assert abs(moved.measurements["hka_deg"] - leg.measurements["hka_deg"]) > 2


class Tensor:
    def __array__(self, *_, **__):
        return np.zeros((1, 64, 64))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("image", each) for each in ([[0, 1], [2, 3]], [SAMPLE], Tensor(), None, b"DICM", 3)),
        *(("spacing_mm", each) for each in ("0.3", (0.3, None), [], (0.3, 0.3, 1.0))),
        *(("model", 3), ("mirrored", "no"), ("side", "R"), ("measurements", ["T3"]), ("measurements", GAP)),
    ],
)
def test_detect_names_an_argument_of_the_wrong_kind(name, value):
    with pytest.raises(kl.InputError, match=f"^{name} must be"):
        kl.detect(**{"image": np.zeros((20, 20))} | {name: value})
