"""From pixels to the leg's points. A stand-in for the network finds dots, so that the geometry round it is exact."""

from dataclasses import replace

import numpy as np
import pytest
from examinations.analytic_legs import knee_of, leg_mm, millimetres, tube
from knees import altered
from scipy import ndimage

from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.analysis import analyse
from KneeLandmarksLib.core.geometry import Pose, scaling
from KneeLandmarksLib.core.knee import Reason
from KneeLandmarksLib.core.radiograph import Radiograph, Spacing
from KneeLandmarksLib.examinations.editing import measured
from KneeLandmarksLib.examinations.leg import network
from KneeLandmarksLib.examinations.leg.reading import read_leg
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference.model import Model


class DotFinder:
    """Answers as the network would if the largest bright spot of a view were a hip and an ankle."""

    def __init__(self, mirrored=-5.0, replaced=-5.0, error=0.1):
        self.logits = mirrored, replaced, np.log(error)

    def run(self, name, inputs):
        view = inputs["view"][0, 0]
        positions = network.cell_positions((len(view) // network.STRIDE, view.shape[1] // network.STRIDE))
        cells = np.zeros((2, *positions.shape[:2], network.CHANNELS), np.float32)
        spots, _ = ndimage.label(view > 0.9)
        sizes = np.bincount(spots.ravel())[1:]
        cells[..., network.PRESENT] = -9
        if len(sizes) and sizes.max() > 80:
            centre = np.array(ndimage.center_of_mass(spots == sizes.argmax() + 1))[::-1]
            cells[..., network.PRESENT] = 7 - np.linalg.norm(positions - centre, axis=-1) / 4
            cells[..., 1:4] = self.logits
            for own, first_two in zip(cells, ([(0, 0), (0, -17)], [(-12, 0), (12, 0)]), strict=True):
                own[..., 4:8] = ((centre + first_two - positions[:, :, None]) / network.STRIDE).reshape(
                    *own.shape[:2], 4
                )
        return [np.moveaxis(cells, -1, 1).reshape(1, -1, *positions.shape[:2])]


def film(reach_mm=(-520, 450), dots=("hip", "ankle"), left=False, aspect=1.0, turn=0.0, step=1.0, **angles):
    """A knee without further parts, and a film of its shafts in noise, with a cone at each of `dots`."""
    landmarks, points = leg_mm(**angles)
    mm_to_px = scaling(1, 1 / aspect) @ Pose(200 / step, -reach_mm[0] / step, 1 / step, turn, left).unit_to_image
    x, y = millimetres(mm_to_px, (int(np.ptp(reach_mm) / aspect / step), int(400 / step)))
    pixels = np.random.default_rng(0).normal(0, 0.2, x.shape)
    pixels += (tube(x, y, points["femoral_shaft"], 19) + tube(x, y, points["tibial_shaft"], 14)) * (np.abs(y) < 150)
    for name in dots:
        pixels += (40 - np.hypot(x - points[name][0], y - points[name][1])).clip(0)
    spacing = Spacing(step, step * aspect)
    return knee_of(landmarks, {}, mm_to_px, spacing), Radiograph(pixels.astype(np.float32), spacing=spacing)


def read(knee, radiograph, **answers):
    return measured(read_leg(knee, radiograph, DotFinder(**answers)))


@pytest.mark.parametrize(("left", "aspect", "turn", "hka"), [(False, 1.0, 0.0, -12), (True, 1.3, 0.1, 9)])
def test_the_ends_and_shafts_are_found_where_the_knee_leads(left, aspect, turn, hka):
    knee = read(*film(left=left, aspect=aspect, turn=turn, hka=hka, fta=hka + 6))
    assert knee.measurements["hka_deg"] == pytest.approx(hka, abs=0.1)
    assert knee.measurements["fta_deg"] == pytest.approx(hka + 6, abs=0.3)
    assert knee.measurements["femur_length_mm"] == pytest.approx(430, abs=1)
    assert knee.findings["alignment"] == ()


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ({"replaced": 3}, ("replaced_hip", "replaced_ankle")),
        ({"mirrored": 1}, ("hip_of_other_side", "ankle_of_other_side")),
        ({"error": 0.6}, ("doubtful_hip", "doubtful_ankle")),
    ],
)
def test_a_doubted_end_keeps_its_angle_for_review(answers, expected):
    knee = read(*film(), **answers)
    assert knee.findings["alignment"] == expected
    assert "hka_deg" in knee.measurements


def test_hip_and_ankle_settle_an_unclear_side_only_on_an_upright_film():
    knee, radiograph = film()
    knee = knee.flagged({Reason.DOUBTFUL_SIDE: True})
    assert read(knee, radiograph).findings["alignment"] == ()
    assert read(knee, radiograph, mirrored=-1).findings["alignment"] == ("unclear_side",)
    upside_down = altered(knee, points_px=knee.points_px * (1, -1) + (0, len(radiograph.pixels) - 1))
    flipped = read(upside_down, replace(radiograph, pixels=radiograph.pixels[::-1]))
    assert (flipped.findings["alignment"], "hka_deg" in flipped.measurements) == (("unclear_side",), True)


def test_a_whole_leg_without_its_hip_says_so():
    assert read(*film(dots=("ankle",))).findings["alignment"] == ("hip_not_found",)
    assert read(*film((-300, 450))).findings["alignment"] == ("hip_not_found",)
    assert "hip_cut_off" in read(*film((-434, 450))).findings["alignment"]


def test_a_film_of_the_tibia_has_its_angle_and_no_hip():
    knee = read(*film((-60, 450)))
    assert (set(knee.other_parts), knee.findings["alignment"]) == ({"ankle", "plafond"}, ())
    assert knee.measurements["mpta_deg"] == pytest.approx(87, abs=0.1)
    assert not read(*film((-60, 450)), error=0.6).other_parts


@pytest.mark.parametrize(("reach_mm", "seen"), [((-115, 125), True), ((-85, 125), False), ((-115, 95), False)])
def test_a_knee_film_has_an_fta_only_if_both_shafts_are_seen_for_10_cm(reach_mm, seen):
    knee, radiograph = film(reach_mm, step=0.3, fta=4)
    # The same field, once ended by the image's edge and once by a collimator.
    for pixels in (radiograph.pixels, np.pad(radiograph.pixels, ((0, 200), (0, 0)))):
        found = read(knee, replace(radiograph, pixels=pixels))
        assert set(found.other_parts) == ({"femoral_shaft", "tibial_shaft"} if seen else set())
        assert found.measurements.get("fta_deg") == (pytest.approx(4, abs=0.2) if seen else None)


def test_metal_at_the_knee_puts_the_shafts_in_doubt_but_not_a_whole_leg():
    for reach_mm, expected in (((-130, 130), ("doubtful_shaft",)), ((-520, 450), ())):
        knee, radiograph = film(reach_mm)
        found = read(knee.flagged({Reason.HARDWARE: True}), radiograph)
        assert (found.findings["alignment"], "fta_deg" in found.measurements) == (expected, bool(expected))


@pytest.mark.parametrize(("medial_end", "total"), [(-33, True), (8, False)])
def test_a_total_replacement_gives_the_knees_centres(medial_end, total):
    knee, radiograph = film(mldfa=90, mpta=90)
    x, y = millimetres(scaling(1, 1, (200.0, 520.0)), radiograph.pixels.shape)
    metal = (x > medial_end) & (x < 39) & (((y > -40) & (y < 3)) | ((y > 11) & (y < 17)))
    radiograph = replace(radiograph, pixels=np.where(metal, 60, radiograph.pixels).astype(np.float32))
    found = read(knee.flagged({Reason.REPLACED_JOINT: True}), radiograph)
    assert found.findings["alignment"] == ("replaced_knee",)
    assert found.measurements["hka_deg"] == pytest.approx(np.degrees(3 / 432 + 3 / 354) * total, abs=0.2)


def test_the_bundled_network_makes_up_no_hip_on_a_long_blank_film():
    sample = read_radiograph(bundled.SAMPLE)
    reach = round(600 / sample.spacing.y_mm)
    pixels = np.pad(sample.pixels, ((reach, reach), (0, 0)), mode="edge")
    knees = analyse(replace(sample, pixels=pixels), Model.load()).knees
    assert [knee.findings["alignment"] for knee in knees] == [("hip_not_found", "ankle_not_found")] * 2
    assert not any(knee.other_parts.keys() & {"hip", "ankle"} for knee in detect(bundled.SAMPLE))


def test_joined_legs_of_real_parts(shared_data):
    pytest.importorskip("torch")
    from benchmarks.joined_legs import Parts, as_strip, both_legs

    parts, rng, model = Parts.read(shared_data, "train"), np.random.default_rng(1), Model.load()
    pair, _ = both_legs(parts.leg(-14, rng), parts.leg(8, rng))
    knees = [
        *analyse(Radiograph(-pair), model).knees,
        *analyse(Radiograph(as_strip(parts.leg(-5, rng), rng).pixels), model).knees,
    ]
    assert [knee.measurements["hka_deg"] for knee in knees] == pytest.approx([-14, 8, -5], abs=0.9)
    assert [knee.findings["alignment"] for knee in knees] == [()] * 3
