"""Each compartment is doubted, and reviewed, for itself."""

from dataclasses import replace

import numpy as np
import pytest
from knees import altered

from KneeLandmarksLib import Reason, bundled, detect
from KneeLandmarksLib.core.scheme import Measurement
from KneeLandmarksLib.examinations import editing, independent
from KneeLandmarksLib.examinations.findings import findings_of, standing_doubts
from KneeLandmarksLib.examinations.own import with_measurements
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.measurement.measure import bundled_model, measuring_lines_px, read_joint, remeasure
from KneeLandmarksLib.measurement.quantities import WIDTHS
from KneeLandmarksLib.record import codec
from KneeLandmarksLib.record.record import Limb, Record

OTHER = {"medial": "lateral", "lateral": "medial"}


@pytest.fixture(scope="module")
def film():
    return read_radiograph(bundled.SAMPLE)


@pytest.fixture(scope="module")
def knee(film):
    return detect(film)[0]


def statuses(limb):
    return {name: each.status for name, each in findings_of(limb).items() if name in ("landmarks", *OTHER)}


class Unsure:
    """The bundled networks, but for the error in mm that the margins' network expects in each compartment."""

    def __init__(self, medial_mm, lateral_mm):
        self.errors_mm = medial_mm, lateral_mm

    def run(self, name, inputs):
        outputs = bundled_model().networks.run(name, inputs)
        if name == "margins":
            outputs[2][:] = np.reshape(self.errors_mm, (2, 1, 1)) / 0.3
        return outputs


@pytest.mark.parametrize("errors_mm", [(0.1, 0.33), (0.1, 0.39), (0.3, 0.1), (0.36, 0.1), (0.6, 0.6)])
def test_a_compartment_is_doubtful_from_its_own_limit_on(film, knee, errors_mm):
    read = remeasure(read_joint(knee, film, Unsure(*errors_mm)))
    medial, lateral = (read.measurements[f"{name}_uncertainty_mm"] for name in ("jsw_x250", "jsw_x800"))
    assert (medial >= 0.87, lateral >= 0.95) == (errors_mm[0] > 0.33, errors_mm[1] > 0.35)
    assert (bool(read.findings["medial"]), bool(read.findings["lateral"])) == (medial >= 0.87, lateral >= 0.95)
    assert (read.status == "ok") == (medial < 0.87 and lateral < 0.95)


@pytest.mark.parametrize(("compartment", "width"), [("medial", "jsw_x250"), ("lateral", "jsw_x800")])
def test_a_caliper_on_one_compartment_does_not_cost_the_other(film, knee, compartment, width):
    (x, top), (_, bottom) = np.rint(measuring_lines_px(knee)[width]).astype(int)
    pixels = film.pixels.copy()
    pixels[top:bottom, x : x + 2] = pixels[[top, top + 1, bottom, bottom + 1], x - 8 : x + 10] = pixels.max()
    drawn = detect(replace(film, pixels=pixels))[0]
    assert "drawn_on" in drawn.findings[compartment] and drawn.findings[OTHER[compartment]] == ()
    doubt = next(each for each in standing_doubts(Limb(1, drawn)) if each.code == "drawn_on")
    (place_px,) = doubt.places_px
    assert compartment in doubt.findings and place_px[:, 0].min() < x < place_px[:, 0].max()
    assert np.ptp(place_px[:, 0]) < knee.measurements["plateau_width_px"] / 2


def test_a_high_rim_is_the_medial_compartments_doubt(knee):
    raised = remeasure(altered(knee, curves={"rim": knee.curves["rim"] - (0, 20)}))
    assert (raised.findings["medial"], raised.findings["lateral"]) == (("beam_misses_plateau",), ())


def test_a_doubtful_added_point_costs_only_what_is_measured_from_it(knee):
    scheme = replace(knee.scheme, landmarks=(*knee.scheme.landmarks, "bead"))
    longer = knee.with_main(scheme=scheme, points_px=np.vstack([knee.points_px, (5, 5)]), uncertainty_px=None)
    longer = with_measurements(longer, [Measurement("reach", "Reach", "distance", ("T0", "bead"))])
    limb = Limb(1, longer.flagged({Reason.DOUBTFUL_ADDED_POINT: True}))
    assert statuses(limb) == {"landmarks": "review", "medial": "ok", "lateral": "ok"}
    added = findings_of(limb)["added_points"]
    assert (added.doubts, set(added.values)) == (("doubtful_added_point",), {"reach_mm", "reach_px"})
    assert [each.tolist() for each in standing_doubts(limb)[0].places_px] == [[[5, 5]]]


def test_a_doubt_about_the_landmarks_is_both_compartments_too(knee):
    limb = Limb(1, knee.flagged({Reason.SIDE_CONFLICT: True}))
    assert set(statuses(limb).values()) == {"review"}
    medial = editing.judge(limb, "accepted", "AB", finding="medial")
    assert statuses(medial) == {"landmarks": "review", "medial": "ok", "lateral": "review"} and not medial.usable
    assert set(statuses(editing.judge(limb, "accepted", "AB")).values()) == {"ok"}


def test_a_verdict_on_the_doubtful_compartment_is_enough(knee):
    limb = Limb(1, knee.flagged({Reason.DOUBTFUL_MARGIN: True}, "lateral"))
    assert statuses(limb) == {"landmarks": "review", "medial": "ok", "lateral": "review"}
    accepted = editing.judge(limb, "accepted", "AB", finding="lateral")
    assert accepted.usable and findings_of(accepted)["lateral"].reviewer == "AB"
    lateral = findings_of(editing.judge(limb, "rejected", "AB", finding="lateral"))["lateral"]
    assert (lateral.values, lateral.doubts) == ({}, ("rejected",))
    assert not any(each.values for each in findings_of(editing.judge(accepted, "rejected", "AB")).values())


def test_readers_who_differ_about_one_compartment_do_not_cost_the_other(knee):
    limb = independent.read(Limb(1, knee), "AB", lambda view: editing.judge(view, "accepted", "AB", finding="lateral"))
    limb = independent.read(limb, "CD", lambda view: editing.judge(view, "rejected", "CD", finding="lateral"))
    assert limb.decisions.disagreements == ("compartments",) and not limb.usable
    assert statuses(limb) == {"landmarks": "review", "medial": "ok", "lateral": "review"}


def test_a_doubt_in_both_compartments_has_a_place_in_each_through_storing_and_editing(knee):
    seen = tuple(map(tuple, knee.margins.tibia_px[-4:-1].round(2).tolist()))
    doubted = knee.flagged({Reason.DOUBTFUL_MARGIN: True})
    places = {"medial": {"doubtful_margin": seen}, "lateral": {}}
    doubted = doubted.with_findings({name: replace(doubted.finding(name), places_px=places[name]) for name in places})
    (limb,) = codec.decode(codec.encode(Record((Limb(1, doubted),))))[0].limbs
    moved = limb.knee.with_main(curves={name: curve + np.array([0, 1]) for name, curve in knee.main.curves.items()})
    for each in (limb, editing.edit(limb, moved, "AB")):
        (doubt,) = standing_doubts(each)
        medial, lateral = doubt.places_px
        assert medial[:3] == pytest.approx(np.array(seen)) and lateral[:, 0].max() < medial[:, 0].min()
        assert all(np.isin(medial[:, 1], curve[:, 1]).any() for curve in vars(each.knee.margins).values())
    (doubt,) = standing_doubts(editing.judge(limb, "accepted", "AB", finding="medial"))
    assert [each.tolist() for each in doubt.places_px] == [standing_doubts(limb)[0].places_px[1].tolist()]


def test_the_widths_do_not_depend_on_where_the_view_falls_between_two_rows(film, knee):
    """The outline only aims the view. Without its equivariance loss, the network moves the rim by 0.16 mm here."""
    moved = [knee.with_main(outline_px=knee.main.outline_px + np.array([0, rows])) for rows in np.linspace(-1, 1, 9)]
    found = [read_joint(each, film, bundled_model().networks).measurements for each in moved]
    for name, limit_mm in (("jsw_x250_mm", 0.05), ("jsw_x800_mm", 0.05), ("rim_distance_mm", 0.1)):
        assert np.ptp([each[name] for each in found]) < limit_mm, name


@pytest.mark.parametrize(
    ("doubt", "recognised", "medial"), [(1.2, True, "ok"), (1.6, True, "review"), (1.2, False, "review")]
)
def test_a_slight_doubt_of_the_points_alone_does_not_cost_the_medial_width(knee, doubt, recognised, medial):
    assert knee.recognised
    unsure = replace(knee, doubt=doubt, recognised=recognised).flagged({Reason.DOUBTFUL_FIT: True})
    (limb,) = codec.decode(codec.encode(Record((Limb(1, unsure),))))[0].limbs
    assert statuses(limb) == {"landmarks": "review", "medial": medial, "lateral": "review"}


def test_a_stored_knee_that_is_measured_again_keeps_every_digit(knee):
    (limb,) = codec.decode(codec.encode(Record((Limb(1, knee),))))[0].limbs
    again, widths = remeasure(limb.knee), [f"{name}_mm" for name in WIDTHS]
    assert [again.measurements[name] for name in widths] == [knee.measurements[name] for name in widths]
