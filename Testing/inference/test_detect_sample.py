"""The bundled model on the synthetic sample, changed in the ways in which real films differ."""

import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from KneeLandmarksLib import InputError, Model, Reason, bundled, detect
from KneeLandmarksLib.analysis import analyse
from KneeLandmarksLib.core.geometry import Pose, resized_to_original, scaling, transform
from KneeLandmarksLib.core.sampling import sample, shrink
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference import locating
from KneeLandmarksLib.inference.locating import as_pair
from KneeLandmarksLib.inference.prepared_image import PreparedImage
from KneeLandmarksLib.inference.proposals import Proposal
from KneeLandmarksLib.inference.searching import find

PIXEL_MM = 0.3


@pytest.fixture(scope="module")
def film():
    return read_radiograph(bundled.SAMPLE)


@pytest.fixture(scope="module")
def knees(film):
    return detect(film)


@pytest.fixture(scope="module")
def right_half(film):
    return replace(film, pixels=film.pixels[:, : film.pixels.shape[1] // 2])


def moved_mm(knee, reference, back=None):
    points = knee.points_px if back is None else transform(back, knee.points_px)
    return np.linalg.norm(points - reference.points_px, axis=1).mean() * PIXEL_MM


def test_the_sample_has_a_right_and_a_left_knee_with_their_lateral_sides_outward(knees):
    assert [(knee.side, knee.status) for knee in knees] == [("right", "ok"), ("left", "ok")]
    right, left = (knee.landmarks_px for knee in knees)
    assert right["T0"][0] < right["T8"][0] < left["T8"][0] < left["T0"][0]
    for knee in knees:
        assert math.dist(*knee.points_mm[[0, 8]]) == pytest.approx(78, abs=3)
        assert knee.landmarks_px["F14"][1] < knee.landmarks_px["T7"][1]


@pytest.mark.parametrize("change", [lambda p: 4095 - p, lambda p: 1000.0 - 0.5 * p], ids=["inverted", "rescaled"])
def test_polarity_changes_neither_points_nor_widths(film, knees, change):
    for knee, reference in zip(detect(replace(film, pixels=change(film.pixels))), knees, strict=True):
        # An 8-bit network turns the last digit of its input into a step of its own rounding.
        assert moved_mm(knee, reference) < 0.05
        widths, expected = ({n: v for n, v in k.measurements.items() if n.endswith("_mm")} for k in (knee, reference))
        # The relative term is for the widths of whole bones, which such a step changes at both ends.
        assert widths == pytest.approx(expected, abs=0.05, rel=0.001)


def test_a_mirrored_knee_changes_side_and_keeps_its_points(right_half, knees):
    (knee,) = detect(right_half.pixels[:, ::-1])
    assert knee.side == "left"
    assert moved_mm(knee, knees[0], scaling(-1, 1, (right_half.pixels.shape[1] - 1, 0))) < 0.25


def test_a_file_that_is_displayed_mirrored_has_the_displayed_side(right_half):
    assert [knee.side for knee in detect(replace(right_half, mirrored=True))] == ["left"]


def test_a_volume_stored_bottom_up_but_displayed_upright_is_sure_of_its_side(right_half):
    flipped = {"pixels": right_half.pixels[::-1], "pixel_to_lps": np.diag([1.0, -1, 1, 1]), "mirrored": True}
    assert [(knee.side, knee.status) for knee in detect(replace(right_half, **flipped))] == [("right", "ok")]


def test_a_turned_film_keeps_its_points(film, knees):
    turn = Pose(560, 360, 1, math.radians(10)).unit_to_image @ scaling(1, 1, (-560, -360))
    for knee, reference in zip(detect(sample(film.pixels, turn, film.pixels.shape)), knees, strict=True):
        assert moved_mm(knee, reference, turn) < 0.3


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_film_that_is_not_upright_gets_the_right_points_but_no_sure_side(right_half, knees, quarters):
    (knee,) = detect(np.rot90(right_half.pixels, quarters))
    rows, columns = right_half.pixels.shape
    corner = {1: (columns - 1, 0), 2: (columns - 1, rows - 1), 3: (0, rows - 1)}[quarters]
    assert moved_mm(knee, knees[0], Pose(*corner, 1, quarters * math.pi / 2).unit_to_image) < 0.3
    assert (knee.side, knee.reasons) == ("right", (Reason.DOUBTFUL_SIDE,))


@pytest.mark.parametrize("factors", [(1.0, 1.5), (1.5, 1.0)])
def test_non_square_pixels_give_the_same_millimetres(film, knees, factors):
    shape = tuple(round(n * factor) for n, factor in zip(film.pixels.shape, factors, strict=True))
    back = resized_to_original(shape, film.pixels.shape)
    found = detect(shrink(film.pixels, shape), spacing_mm=(PIXEL_MM * back[0, 0], PIXEL_MM * back[1, 1]))
    for knee, reference in zip(found, knees, strict=True):
        assert moved_mm(knee, reference, back) < 0.2
        assert knee.measurements["jsw_x250_mm"] == pytest.approx(reference.measurements["jsw_x250_mm"], abs=0.15)


def test_a_tight_crop_and_a_long_film_show_the_same_knee(right_half, knees):
    left, top = (knees[0].points_px.mean(axis=0) - 165).astype(int)
    (tight,) = detect(right_half.pixels[top : top + 330, left : left + 330])
    assert moved_mm(tight, knees[0], scaling(1, 1, (left, top))) < 0.3
    (long,) = detect(np.pad(right_half.pixels, ((1500, 1300), (300, 200)), mode="edge"))
    assert moved_mm(long, knees[0], scaling(1, 1, (-300, -1500))) < 0.3


def test_two_knees_may_share_a_side(right_half):
    assert [knee.side for knee in detect(np.hstack([right_half.pixels] * 2))] == ["right", "right"]


def test_a_bright_border_and_a_burned_in_marker_change_nothing(film, knees):
    pixels = film.pixels.copy()
    pixels[:25] = pixels[:, -25:] = pixels[60:110, 500:540] = 65535
    for knee, reference in zip(detect(pixels), knees, strict=True):
        assert moved_mm(knee, reference) < 0.2


@pytest.mark.parametrize(
    "pixels",
    [
        np.zeros((400, 300), np.uint8),
        np.random.default_rng(0).normal(size=(500, 400)),
        np.tile(np.arange(300.0), (300, 1)),
        np.ones((1, 1)),
        np.full((50, 50), np.nan),
        np.random.default_rng(0).normal(size=(20, 9000)),
    ],
    ids=["blank", "noise", "ramp", "one pixel", "nan", "strip"],
)
def test_an_image_of_nothing_has_no_knee(pixels):
    assert detect(pixels) == []


class TestSide:
    def test_a_conflicting_side_is_reported_as_stated_and_needs_review(self, right_half, knees):
        for knee in (*detect(right_half, side="left"), *detect(replace(right_half, side="left"))):
            assert (knee.side, knee.reasons) == ("left", (Reason.SIDE_CONFLICT,))
            assert moved_mm(knee, knees[0]) < 0.2

    def test_the_user_overrules_the_tag(self, right_half):
        assert [knee.status for knee in detect(replace(right_half, side="left"), side="right")] == ["ok"]

    def test_a_one_sided_tag_on_a_bilateral_film_is_no_conflict(self, film):
        assert [(k.side, k.status) for k in detect(replace(film, side="left"))] == [("right", "ok"), ("left", "ok")]

    def test_only_a_sure_neighbour_has_a_say_in_the_side(self):
        knee, other = (
            Proposal(Pose(100, 100, 50, mirrored=True), 6, 1, -5, -5),
            Proposal(Pose(300, 100, 50), 6, 0, -5, -5),
        )
        assert [p.pose.mirrored for p in as_pair([knee, other], 3.0)] == [False, True]
        assert as_pair([knee, replace(other, score=0.1)], 3.0)[0] == knee


class TestReview:
    def test_an_implausible_pixel_size(self, right_half):
        assert [knee.reasons for knee in detect(right_half, spacing_mm=1.0)] == [(Reason.IMPLAUSIBLE_SIZE,)]

    def test_too_few_pixels(self, right_half):
        (knee,) = detect(shrink(right_half.pixels, (240, 187)))
        assert Reason.TOO_FEW_PIXELS in knee.reasons

    @pytest.mark.parametrize("cut", [5, 15, 40])
    def test_a_joint_cut_by_the_edge(self, right_half, knees, cut):
        (knee,) = detect(right_half.pixels[:, round(knees[0].points_px[0, 0]) + cut :])
        assert Reason.CUT_BY_EDGE in knee.reasons

    @pytest.mark.parametrize("value", [0, 4095])
    def test_a_joint_half_hidden_by_a_collimator_is_never_ok(self, right_half, knees, value):
        pixels = right_half.pixels.copy()
        pixels[:, round(knees[0].points_px[8, 0]) - 30 :] = value
        assert "ok" not in [knee.status for knee in detect(pixels)]

    @pytest.mark.parametrize("seed", range(4))
    def test_a_replaced_joint_has_no_width_and_its_neighbour_stays_ok(self, film, knees, seed):
        implants = pytest.importorskip("KneeLandmarksLib.training.transforms.metal")
        pose = Model.load().card.shapes.pose(knees[0].points_px, mirrored=False)
        painted = implants.paint_replacement(film.pixels / np.float32(4095), pose, np.random.default_rng(seed))
        replaced, natural = detect(replace(film, pixels=painted))
        assert Reason.REPLACED_JOINT in replaced.reasons
        assert not [name for name in replaced.measurements if name.startswith("jsw")]
        assert natural.status == "ok"


def test_without_a_pixel_size_there_are_no_millimetres(film):
    for knee in detect(film.pixels):
        assert knee.points_mm is None
        assert knee.measurements
        assert not [name for name in knee.measurements if name.endswith("_mm")]


def test_a_click_landmarks_that_knee_alone(film, knees):
    model = Model.load()
    (knee,) = analyse(film, model, near_px=tuple(knees[1].points_px.mean(axis=0) + 20)).knees
    assert (knee.side, knee.status) == ("left", "ok")
    assert moved_mm(knee, knees[1]) < 0.2
    assert [knee.status for knee in analyse(film, model, near_px=(280, 660)).knees] == ["review"]


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.zeros((5, 50, 50)), {}, "rows, columns"),
        (np.zeros((50, 50)), {"spacing_mm": 0}, "above zero"),
        (np.zeros((50, 50)), {"side": "L"}, "'left' or 'right'"),
        (np.zeros((50, 50)), {"model": "no/such/folder"}, "not a model folder"),
    ],
)
def test_a_wrong_argument_is_named(image, options, cause):
    with pytest.raises(InputError, match=cause):
        detect(image, **options)


def test_a_damaged_or_newer_model_is_refused(tmp_path):
    folder = shutil.copytree(bundled.MODEL, tmp_path / "model")
    (folder / "placer.onnx").write_bytes((folder / "placer.onnx").read_bytes()[:-1000])
    with pytest.raises(InputError, match="damaged"):
        Model.load(folder)
    (folder / "card.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer"):
        Model.load(folder)


def test_the_bundled_model_is_at_most_25_mb():
    assert 0 < sum(path.stat().st_size for path in bundled.MODEL.iterdir()) <= 25e6


def test_detection_imports_no_torch_and_turns_telemetry_off():
    script = (
        "import os, sys; os.environ.pop('ORT_DISABLE_TELEMETRY', None); import KneeLandmarksLib as k;"
        f"assert len(k.detect({str(bundled.SAMPLE)!r})) == 2;"
        "assert not {'torch', 'monai', 'vtk', 'matplotlib'} & set(sys.modules);"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=bundled.MODEL.parents[2])


def test_a_candidate_that_both_stages_think_nothing_of_costs_one_pass(monkeypatch):
    model, passes = Model.load(), []
    film = PreparedImage.of(read_radiograph(bundled.SAMPLE).pixels)
    knee = replace(find(film, model)[0], score=-1.0)
    shaft = replace(knee, pose=replace(knee.pose, y=knee.pose.y - 1.2 * knee.pose.width))
    run = model.run_placer
    monkeypatch.setattr(model, "run_placer", lambda *args, **more: passes.append(1) or run(*args, **more))
    monkeypatch.setattr(locating, "find", lambda *_: [shaft])
    assert not locating.locate(film, model, paired=True) and len(passes) == 1
    monkeypatch.setattr(locating, "find", lambda *_: [knee])
    assert len(locating.locate(film, model, paired=True)) == 1
