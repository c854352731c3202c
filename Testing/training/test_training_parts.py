from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the `train` extra")

from KneeLandmarksLib import InputError
from KneeLandmarksLib.core.geometry import Pose, Window, transform
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.inference.proposals import decode
from KneeLandmarksLib.training import losses
from KneeLandmarksLib.training.landmarks.finder import FinderObjective
from KneeLandmarksLib.training.landmarks.hourglass import Hourglass, HourglassPlacer
from KneeLandmarksLib.training.landmarks.kneel import KneelObjective, regularise, transformed
from KneeLandmarksLib.training.landmarks.layout import mirror_partners
from KneeLandmarksLib.training.landmarks.placer import PlacerObjective
from KneeLandmarksLib.training.landmarks.recipe import Kneel, LandmarkRecipe, Regulariser
from KneeLandmarksLib.training.landmarks.scenes import Instance, SceneCache
from KneeLandmarksLib.training.landmarks.symmetry import FlipAveraged, Symmetry
from KneeLandmarksLib.training.networks import Placed, ResNetPlacer, soft_argmax
from KneeLandmarksLib.training.recipe import Jitter
from KneeLandmarksLib.training.runner.batches import make_batch
from KneeLandmarksLib.training.transforms.crops import Crop, Warp, misplace, render, sample_quickly
from KneeLandmarksLib.training.transforms.metal import paint_replacement

CPU = torch.device("cpu")
PHASE = "[[phase]]\nnetwork = 'placer'\nsteps = 3\nrate = [1, 0]\n"


def blob(shape, centre, sigma):
    rows, columns = np.indices(shape)
    return np.exp(-((columns - centre[0]) ** 2 + (rows - centre[1]) ** 2) / (2 * sigma**2)).astype(np.float32)


def centroid(image):
    rows, columns = np.indices(image.shape)
    return np.array([(image * columns).sum(), (image * rows).sum()]) / image.sum()


def test_soft_argmax_finds_a_point_between_cells():
    heatmap = blob((20, 30), (11.3, 7.6), 1.0)
    points, _ = soft_argmax(torch.from_numpy(heatmap / heatmap.sum())[None, None], stride=4)
    assert points[0, 0].tolist() == pytest.approx([45.2, 30.4], abs=0.01)


class TestEquivariance:
    points = torch.tensor([[[10.0, 20.0], [40.0, 30.0]]])
    matrix = Pose(3, -2, 1.05, 0.1).unit_to_image
    moved = torch.tensor(transform(matrix, points.numpy()), dtype=torch.float32)
    matrices = torch.tensor(matrix[None], dtype=torch.float32)

    def test_is_zero_for_an_equivariant_predictor(self):
        assert losses.equivariance(self.points, self.moved, self.matrices, (64, 64)) == pytest.approx(0, abs=1e-5)

    def test_is_the_l1_gap_otherwise(self):
        off = self.moved + torch.tensor([1.0, -2.0])
        assert losses.equivariance(self.points, off, self.matrices, (64, 64)) == pytest.approx(3, abs=1e-4)

    def test_ignores_points_that_leave_the_frame(self):
        off = self.moved + torch.tensor([[0.0, 0.0], [50.0, 50.0]])
        assert losses.equivariance(self.points, off, self.matrices, (64, 32)) == pytest.approx(0, abs=1e-5)


def test_the_regulariser_transforms_images_and_points_alike():
    images = np.array([blob((64, 96), (30 + 9 * i, 25 + 4 * i), 2) for i in range(4)])[:, None]
    ranges, rng = Regulariser(1.0, (-20, 20), (0.9, 1.2), (0, 0.1), (0, 0.1)), np.random.default_rng(0)

    def centroids(batch):
        return soft_argmax(batch / batch.sum(dim=(2, 3), keepdim=True), stride=1)

    twins = [torch.tensor(np.array(each, np.float32)) for each in (images, *transformed(images, ranges, rng))]
    assert regularise(centroids, *twins) < 0.02
    assert regularise(lambda batch: [torch.full((len(batch), 1, 2), 20.0)], *twins) > 2


def test_the_regulariser_does_not_punish_dropout():
    torch.manual_seed(0)
    network, images = HourglassPlacer(range(3), 8, 1), torch.rand(2, 1, 32, 32)
    task = KneelObjective(Window(32, 32, 1.0), Kneel(regulariser=Regulariser(1.0)), [], [], 0.0, False)
    batch = {"images": images, "targets": torch.full((2, 3, 2), 16.0), "share": torch.ones(1)}

    def loss(**twins):
        torch.manual_seed(0)
        return task.loss(network, batch | twins).item()

    plain, unmoved = loss(), torch.eye(3).expand(2, 3, 3)
    assert loss(moved=images, matrices=unmoved) == pytest.approx(plain, abs=1e-3)
    assert loss(moved=images.flip(3), matrices=unmoved) > plain + 0.1
    assert loss() == plain


def test_wing_loss_is_logarithmic_then_linear():
    errors = torch.tensor([0.0, 3.0, 15.0, 25.0])[None, :, None].expand(1, 4, 2)
    expected = [0, 15 * np.log(2), 15 * np.log(6), 15 * np.log(6) + 10]
    assert losses.wing(errors, torch.zeros(1, 4, 2), 15, 3)[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(8))
def test_labels_follow_the_pixels_through_jitter_and_warp(seed):
    rng = np.random.default_rng(seed)
    point, pose = rng.uniform(120, 180, 2), Pose(150, 150, 200, 0.2, seed % 2 == 1)
    view = Crop(Window(224, 144, 1.35), Warp.draw(rng, 0.007), pose.unit_to_image @ misplace(Jitter(), rng))
    crop = render([view, view], [blob((300, 300), point, 3), np.ones((420, 50))])[0, 0]
    assert centroid(crop) == pytest.approx(view.locate(point), abs=0.05)


def test_a_batchs_small_image_is_continued_by_its_own_edge():
    view = Crop(Window(32, 32, 1.0), Warp.draw(np.random.default_rng(0), 0.0), Pose(20, 20, 60).unit_to_image)
    assert render([view, view], [np.full((9, 7), 0.5), np.ones((80, 80))])[0] == pytest.approx(0.5)


@pytest.mark.parametrize("step", [0.6, 1.2, 2.3, 4.6])
def test_quick_sampling_keeps_a_points_place(step):
    point, matrix = np.array([148.3, 157.9]), Pose(150, 150, step, 0.3).unit_to_image @ Pose(-30, -20, 1).unit_to_image
    window = sample_quickly(blob((301, 299), point, 2.5 * step), matrix, (48, 64))
    assert centroid(window) == pytest.approx(transform(np.linalg.inv(matrix), point), abs=0.05)


def test_labels_follow_the_pixels_into_the_cache(tmp_path):
    point = np.array([[410.3, 377.8]])
    image, instance = blob((900, 800), point[0], 30), Instance(Pose(400, 400, 500), point)
    cache = SceneCache(tmp_path)
    for scene in (cache.around(image, instance, width_px=200, reach=0.7), cache.whole(image, (instance,))):
        assert centroid(scene.image.greys) == pytest.approx(scene.instances[0].points[0], abs=0.05)


def test_the_finders_targets_decode_to_what_its_window_shows(tmp_path, monkeypatch):
    monkeypatch.setattr("KneeLandmarksLib.training.landmarks.finder.vary_appearance", lambda image, *_, **__: image)
    monkeypatch.setattr("KneeLandmarksLib.training.landmarks.finder._CLUTTER", ())
    pose, mark = Pose(100, 100, 100), (-0.2, 0.1)
    scene = SceneCache(tmp_path).whole(
        blob((200, 200), transform(pose.unit_to_image, mark), 5), (Instance(pose, np.eye(2)),)
    )
    task, rng, hits = (
        FinderObjective([scene], [scene], Scheme(("a", "b"), sided=True), 0.0),
        np.random.default_rng(0),
        [],
    )
    for _ in range(60):
        image, targets, *_ = task.draw(rng)
        targets = np.nan_to_num(targets)
        targets[[0, 6, 7]] = 20 * targets[[0, 6, 7]] - 10
        for proposal in decode(targets, np.eye(3)):
            x, y = np.rint(transform(proposal.pose.unit_to_image, mark)).astype(int)
            if min(x, y) >= 0 and max(x, y) < 128:
                hits.append(image[0, y, x].item() * (-1 if proposal.inverted > 0 else 1))
    assert len(hits) > 30
    assert min(hits) > 0.4


def test_unlabelled_crops_are_held_to_their_self_made_labels_and_not_to_the_network(tmp_path):
    point = np.array([[104.0, 96.0]])
    scene = SceneCache(tmp_path).around(
        blob((200, 200), point[0], 3), Instance(Pose(100, 100, 80), point), width_px=80, reach=2
    )

    def loss(offset_px):
        """Of a perfectly equivariant network that is right on the labelled half of its batch only."""

        def network(images):
            peaks = (images / images.amax(dim=(2, 3), keepdim=True)).clamp(0) ** 20
            points = soft_argmax(peaks / peaks.sum(dim=(2, 3), keepdim=True), stride=1)[0]
            points[4:] += offset_px
            return Placed(points, torch.ones(8, 1), torch.zeros(8), torch.zeros(8), torch.zeros(8, 1, 16, 16))

        recipe = replace(LandmarkRecipe.read("default"), unlabelled_share=1.0, equivariance_weight=1.0, ghost=0.0)
        task = PlacerObjective(Window(64, 64, 1.0), recipe, np.ones(1), [scene], unlabelled=[scene])
        return task.loss(network, make_batch(task, [0], 4, CPU)).item()

    # The distance counts once itself, and once in the likelihood of an expected error of 1.
    assert loss(10.0) - loss(0.0) == pytest.approx(2 * np.hypot(10, 10), abs=3)


def outermost_blobs(images):
    """A perfect network for two blobs, one in each half of the crop."""
    halves = [images * (torch.arange(64) < 32), images * (torch.arange(64) >= 32)]
    peaks = torch.cat([(half / half.amax(dim=(2, 3), keepdim=True)).clamp(0) ** 20 for half in halves], dim=1)
    points, count = soft_argmax(peaks / peaks.sum(dim=(2, 3), keepdim=True), stride=1)[0], len(images)
    return Placed(points, torch.ones(count, 2), torch.zeros(count), torch.zeros(count), torch.zeros(count, 2, 16, 16))


def test_mirrored_crops_get_their_partners_labels(tmp_path, monkeypatch):
    monkeypatch.setattr("KneeLandmarksLib.training.landmarks.placer.vary_appearance", lambda image, *_, **__: image)
    points = np.array([(82.0, 88.0), (122.0, 110.0)])
    image = blob((200, 200), points[0], 4) + blob((200, 200), points[1], 4)
    scene = SceneCache(tmp_path).around(image, Instance(Pose(100, 100, 80), points), width_px=80, reach=2)
    recipe = replace(LandmarkRecipe.read("default"), ghost=0.0, mirror_share=0.5)

    def loss(symmetry):
        task = PlacerObjective(Window(64, 64, 1.0), recipe, np.ones(2), [scene], unlabelled=[scene], symmetry=symmetry)
        return task.loss(outermost_blobs, make_batch(task, [1], 8, CPU)).item()

    assert loss(Symmetry([1, 0], sided=False)) == pytest.approx(loss(None), abs=0.05)
    assert loss(Symmetry([0, 1], sided=False)) > loss(None) + 10


def test_looking_both_ways_gives_mirrored_points_and_more_doubt_on_one_side():
    torch.manual_seed(0)
    placer, crop = ResNetPlacer([0, 1, 2]).eval(), torch.rand(1, 1, 32, 64)
    torch.nn.init.normal_(placer.heatmaps)
    torch.nn.init.normal_(placer.mirrored.weight)
    symmetry = Symmetry([2, 1, 0], sided=True)
    with torch.no_grad():
        plain, other = (FlipAveraged(placer, symmetry)(each) for each in (crop, crop.flip(3)))
    assert torch.allclose(symmetry.mirror(other.points, 64), plain.points, atol=1e-4)
    assert ((other.errors.flip(1) - plain.errors) * other.mirrored > 0).all()


def test_a_knees_points_pair_up_across_the_joint():
    partners = [KNEE_LANDMARKS[index] for index in mirror_partners(Scheme(KNEE_LANDMARKS), ())]
    assert partners[:5] + partners[9:13] == ["T8", "T7", "T6", "T5", "T4", "F15", "F14", "F13", "F12"]


def test_painted_metal_is_flat_and_the_densest_thing_in_the_limb():
    rng = np.random.default_rng(0)
    bone = rng.normal(0.5, 0.05, (300, 300)).astype(np.float32)
    for _ in range(5):
        painted = paint_replacement(bone, Pose(150, 150, 200), rng)
        metal = painted > bone.mean() + 0.09
        assert metal.mean() > 0.06
        assert np.array_equal(painted[:, :20], bone[:, :20])


def test_the_hourglass_has_kneels_size():
    assert sum(p.numel() for p in Hourglass().parameters()) == pytest.approx(4.25e6, rel=0.002)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stepz = 3", "stepz"),
        ("[[phase]]\nnetwork = 'unet'\nsteps = 3\nrate = [1, 0]", "network out of"),
        ("[[phase]]\nnetwork = 'finder'\nsteps = 3", "rate"),
        ("[[phase]]\nnetwork = 'finder'\nsteps = '3'\nrate = [1, 0]", "steps cannot be '3'"),
        ("[[phase]]\nnetwork = 'placer'\nsteps = 3\nrate = [1, 0]\nall_labels = true\n" + PHASE, "only the last"),
        (f"[appearance]\nnoise_share = 2\n{PHASE}", "noise_share must lie"),
        ("[[phase", "not valid"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        LandmarkRecipe.read(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("name", "count", "share"), [("default", 8, 1.5), ("default", 120, 0.375), ("bundled", 200, 0.2)]
)
def test_unlabelled_crops_give_way_to_many_labels(name, count, share):
    assert LandmarkRecipe.read(name).for_labels(count).unlabelled_share == share


def test_an_unknown_recipe_lists_the_known_ones():
    with pytest.raises(InputError, match="bundled, default"):
        LandmarkRecipe.read("best")
