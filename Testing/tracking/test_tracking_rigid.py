"""Bones as rigid bodies in two calibrated views, with and without meshes."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import tifffile
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from KneeLandmarksLib import cli, tracking
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.files.tables import read_table
from KneeLandmarksLib.tracking import ArrayFrames, BonePoses, Labels, Skeleton, State
from KneeLandmarksLib.tracking.formats.mayacam import write_camera
from KneeLandmarksLib.tracking.formats.point_tables import write_xmalab_2d
from KneeLandmarksLib.tracking.rigid.poses import Pose, fit_to_points
from KneeLandmarksLib.tracking.rigid.surface import Surface
from KneeLandmarksLib.tracking.simulation.knee import KneeRecording, thickness

COUNT, SHAPE = 20, (384, 384)
CAMERAS = KneeRecording(0, 2, SHAPE).cameras


@cache
def filmed(*, metal):
    knee = KneeRecording(1, COUNT, SHAPE, metal=metal, flexion_degrees=40)
    return knee, np.array([list(view.read(range(COUNT))) for view in knee.views])


def tracked(knee, pixels, skeleton, labels):
    tracks = tracking.track(list(map(ArrayFrames, pixels)), labels, skeleton=skeleton, cameras=knee.cameras)
    return tracks, np.linalg.norm(tracks.estimates_px - knee.truth_px, axis=-1)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 10**6))
def test_a_pose_is_recovered_from_its_projected_points(seed):
    random = np.random.default_rng(seed)
    shape, pose = random.normal(0, 30, (5, 3)), Pose(Rotation.random(None, seed).as_matrix(), random.normal(0, 20, 3))
    assert np.allclose(Pose.aligning(shape, pose.to_world(shape)).change_from(pose), 0, atol=1e-9)
    pixels = np.array([camera.project(pose.to_world(shape)) for camera in CAMERAS])
    pixels[1, :2] = np.nan
    found = fit_to_points(shape, pixels, CAMERAS, pose.moved(random.normal(0, 0.05, 6)), 1.0)
    assert np.allclose(found.pose.change_from(pose), 0, atol=1e-6)


@pytest.mark.parametrize("opaque", [True, False])
def test_a_ball_casts_its_thickness_and_its_circle(opaque):
    ball, camera = trimesh.creation.icosphere(4, radius=30), CAMERAS[0]
    assert thickness(np.array(ball.vertices), ball.faces, camera)[192, 192] == pytest.approx(60, abs=0.2)
    _, positions, falls = Surface(np.array(ball.vertices), ball.faces[:, ::-1]).edges(
        Pose(np.eye(3), np.zeros(3)), camera, opaque=opaque
    )
    strong = np.abs(falls) > 0.6 * np.abs(falls).max()
    outward = positions[strong] - (191.5 + 191.5j)
    assert np.abs(np.abs(outward) - 30 * camera.pixels_per_unit(np.zeros(3))).max() < 1.5
    assert np.abs(np.angle(falls[strong] / outward)).max() < 0.5


@pytest.mark.parametrize("metal", [True, False])
def test_meshes_follow_a_knee_from_one_frame(metal):
    knee, pixels = filmed(metal=metal)
    # Bone is bright in one of the two runs.
    tracks, errors = tracked(knee, pixels if metal else 255 - pixels, knee.skeleton_with_meshes, knee.labels([8], 0.5))
    assert errors.mean() < 0.8 and errors.max() < 2.5
    assert not (tracks.states == State.LOST).any()
    femur, tibia = knee.poses(COUNT - 1).values()
    true = Rotation.from_matrix(femur.rotation.T @ tibia.rotation).as_euler("XYZ", degrees=True)
    motion = tracking.relative_motion(tracks.poses, "tibia", "femur")
    assert motion.angles_deg[-1] == pytest.approx(true, abs=2)
    assert motion.translation[-1] == pytest.approx(femur.to_body(tibia.origin), abs=1)


def test_without_meshes_a_point_in_the_metals_shadow_is_inferred():
    knee, pixels = filmed(metal=True)
    tracks, errors = tracked(knee, pixels, knee.skeleton, knee.labels([0, COUNT - 1]))
    assert errors.mean() < 0.7 and not (tracks.states == State.LOST).any()
    x, y = np.moveaxis(np.rint(knee.truth_px).astype(int), -1, 0)
    frame, view, _ = np.indices(x.shape)
    deep = np.all([pixels[view, frame, y + dy, x + dx] < 55 for dx in (-8, 0, 8) for dy in (-8, 0, 8)], axis=0)
    deep &= ~tracks.labelled
    assert deep.sum() > 20 and (tracks.states[deep] == State.INFERRED).all()
    assert np.mean(tracks.states == State.SEEN) > 0.4


@pytest.mark.parametrize("meshes", [True, False])
def test_a_bone_is_lost_while_it_is_covered_and_then_found_elsewhere(meshes):
    knee = KneeRecording(1, 14, SHAPE, metal=True, flexion_degrees=4)
    pixels = np.array([list(view.read(range(14))) for view in knee.views])
    shift = np.array([0, -35.0, 0])
    moved = KneeRecording(1, 14, SHAPE, metal=True, flexion_degrees=4)
    moved.poses = lambda frame: {name: Pose(p.rotation, p.origin + shift) for name, p in knee.poses(frame).items()}
    pixels[:, 9:], pixels[:, 4:9] = [list(view.read(range(9, 14))) for view in moved.views], 40
    tracks, _ = tracked(knee, pixels, knee.skeleton_with_meshes if meshes else knee.skeleton, knee.labels([0]))
    assert (tracks.states[5:8] == State.LOST).all() and np.isnan(tracks.poses["femur"].matrices[6]).all()
    assert np.linalg.norm(tracks.estimates_px - moved.truth_px, axis=-1)[9:].max() < 2
    assert not (tracks.states[-1] == State.LOST).any()
    assert "femur is too uncertain" in tracks.notes[0]


def test_a_correction_of_one_point_is_kept_and_other_points_are_tracked_beside_the_bones():
    knee, pixels = filmed(metal=True)
    correction = np.full((2, 8, 2), np.nan)
    correction[0, 1] = knee.truth_px[5, 0, 1] + 0.5
    labels = knee.labels([0]).with_frame(5, correction)
    skeleton = Skeleton({"femur": knee.names[:4], "shin": knee.names[4:6]})
    labels = Labels(knee.names[:6], {frame: points[:, :6] for frame, points in labels.frames.items()})
    tracks = tracking.track([ArrayFrames(view[:8]) for view in pixels], labels, skeleton=skeleton, cameras=knee.cameras)
    assert list(tracks.poses) == ["femur"] and np.array_equal(tracks.points_px[5, 0, 1], correction[0, 1])
    assert np.linalg.norm(tracks.points_px - knee.truth_px[:8, :, :6], axis=-1)[:3].max() < 2


def test_a_bone_that_leaps_along_one_beam_is_followed():
    knee = KneeRecording(1, 3, SHAPE, metal=True, flexion_degrees=2)
    still, beam = knee.poses, knee.cameras[1].rotation[2]
    knee.poses = lambda frame: {
        name: Pose(p.rotation, p.origin + 22 * beam * (frame > 1)) for name, p in still(frame).items()
    }
    pixels = [list(view.read(range(3))) for view in knee.views]
    tracks, errors = tracked(knee, pixels, knee.skeleton_with_meshes, knee.labels([0]))
    assert errors.max() < 2 and not (tracks.states == State.LOST).any()


def test_a_bone_of_beads_gets_its_pose_from_them():
    shape, (y, x) = np.random.default_rng(0).normal(0, 25, (4, 3)), np.mgrid[: SHAPE[0], : SHAPE[1]]
    turns = Rotation.from_rotvec(np.arange(10)[:, None] * [0.01, 0.02, 0.03])
    truth = np.array([[camera.project(turn.apply(shape)) for camera in CAMERAS] for turn in turns])
    shadows = sum(
        np.exp(-((x - a[..., None, None]) ** 2 + (y - b[..., None, None]) ** 2) / 8)
        for a, b in truth.transpose(2, 3, 1, 0)
    )
    views = list(map(ArrayFrames, np.random.default_rng(0).normal(200 - 110 * shadows, 3)))
    tracks = tracking.track(
        views, Labels(tuple("abcd"), {0: truth[0]}), skeleton=Skeleton({"jaw": tuple("abcd")}), cameras=CAMERAS
    )
    assert np.abs(tracks.points_px - truth).max() < 0.3
    assert np.allclose(tracks.poses["jaw"].matrices[:, :3, :3], turns.as_matrix(), atol=0.01)


def test_relative_motion_is_in_the_reference_bones_axes():
    def bone(rotations, origins):
        matrices = np.tile(np.eye(4), (2, 1, 1))
        matrices[:, :3, :3], matrices[:, :3, 3] = rotations.as_matrix(), origins
        return BonePoses(matrices, 0.1, np.full(2, State.SEEN), *np.zeros((3, 2)))

    thigh = Rotation.random(2, 0)
    shin = thigh * Rotation.from_euler("XYZ", [[170, 5, -10], [200, 5, -10]], degrees=True)
    poses = {"femur": bone(thigh, 7), "tibia": bone(shin, 7 + thigh.apply([0, 1, -3]))}
    motion = tracking.relative_motion(poses, "tibia", "femur")
    assert np.allclose(motion.angles_deg, [[170, 5, -10], [200, 5, -10]]) and np.allclose(
        motion.turned_deg, [0, 30], atol=1e-4
    )
    assert np.allclose(motion.translation, [0, 10, -30]) and motion.unit == "mm"


def test_meshes_that_cannot_be_fitted_are_refused():
    knee, pixels = filmed(metal=True)
    views, labels, skeleton = list(map(ArrayFrames, pixels)), knee.labels([0]), knee.skeleton_with_meshes
    mesh = skeleton.meshes["femur"]
    for places, message in (
        ({name: (-x, y, z) for name, (x, y, z) in mesh.points_mm.items()}, "the other knee"),
        (dict(list(mesh.points_mm.items())[:2]), "needs three points"),
        ({**mesh.points_mm, "tuberosity": (0, 0, 0)}, "does not list"),
    ):
        with pytest.raises(InputError, match=message):
            changed = replace(skeleton, meshes={"femur": replace(mesh, points_mm=places)})
            tracking.track(views, labels, skeleton=changed, cameras=knee.cameras)
    with pytest.raises(InputError, match="two calibrated views"):
        tracking.track(views, labels, skeleton=skeleton)


@pytest.mark.parametrize("meshes", [True, False])
def test_labels_on_blank_frames_are_refused(meshes):
    knee, pixels = filmed(metal=True)
    with pytest.raises(InputError, match="does not show the edges of femur"):
        tracked(knee, pixels * 0, knee.skeleton_with_meshes if meshes else knee.skeleton, knee.labels([0]))


@pytest.mark.parametrize("meshes", [True, False])
def test_a_frame_that_cannot_be_decoded_is_not_seen_and_does_not_end_the_track(meshes):
    knee, pixels = filmed(metal=True)
    frames = [list(view[:7]) for view in pixels]
    frames[0][2] = frames[0][4] = frames[1][4] = None
    skeleton = knee.skeleton_with_meshes if meshes else knee.skeleton
    tracks = tracking.track(list(map(ArrayFrames, frames)), knee.labels([0]), skeleton=skeleton, cameras=knee.cameras)
    assert not (tracks.states[[2, 4], 0] == State.SEEN).any() and "3, 5 could not be decoded" in tracks.notes[0]
    assert np.nanmax(np.linalg.norm(tracks.points_px - knee.truth_px[:7], axis=-1)) < 4
    assert np.mean(tracks.states[6] == State.LOST) < 0.2


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"file": "absent.stl", "points_mm": {"a": [0, 0, 0]}}, "does not exist"),
        ({"file": "text.stl", "points_mm": {"a": [0, 0, 0]}}, "damaged"),
        ({"file": "bones.json", "points_mm": {"a": [0, 0, 0]}}, "STL, PLY"),
        ({"file": "text.stl", "points_mm": {"a": [0, 0]}}, "must look like"),
        ("femur.stl", "must look like"),
    ],
)
def test_a_bad_mesh_entry_is_named(tmp_path, entry, message):
    (tmp_path / "text.stl").write_text("no mesh")
    (tmp_path / "bones.json").write_text(json.dumps({"meshes": {"femur": entry}}))
    with pytest.raises(InputError, match=message):
        tracking.read_skeleton(tmp_path / "bones.json")


def test_the_command_writes_poses_for_a_calibration_in_centimetres(tmp_path):
    (knee, pixels), meshes = filmed(metal=True), {}
    for (bone, mesh), suffix in zip(knee.skeleton_with_meshes.meshes.items(), ("STL", "obj"), strict=True):
        trimesh.Trimesh(mesh.vertices_mm, mesh.triangles).export(tmp_path / f"{bone}.{suffix}", suffix.lower())
        meshes[bone] = {"file": f"{bone}.{suffix}", "points_mm": mesh.points_mm}
    (tmp_path / "bones.json").write_text(json.dumps({"bones": knee.skeleton.bones, "meshes": meshes}))
    write_xmalab_2d(tmp_path / "labels.csv", knee.names, knee.truth_px[:1])
    for number, camera in enumerate(knee.cameras):
        tifffile.imwrite(tmp_path / f"{number}.tif", pixels[number, :6])
        write_camera(tmp_path / f"{number}.txt", replace(camera, translation=camera.translation / 10))
    words = [
        "0.tif",
        "1.tif",
        "--labels",
        "labels.csv",
        "--bones",
        "bones.json",
        "--calibration",
        "0.txt",
        "1.txt",
        "--out",
        "out.d",
    ]
    assert cli.main(["track", *(str(tmp_path / word) if "." in word else word for word in words)]) == 0
    femur, tibia = knee.poses(5).values()
    row = list(read_table(tmp_path / "out.d" / "poses.csv"))[-1]
    assert [row.number(axis) for axis in "xyz"] == pytest.approx(tibia.origin / 10, abs=0.1)
    assert row.number("support_view1") > 0.7
    row = list(read_table(tmp_path / "out.d" / "relative_motion.csv"))[-1]
    assert [row.number(axis) for axis in "xyz"] == pytest.approx(femur.to_body(tibia.origin), abs=1)
    assert (tmp_path / "out.d" / "relative_motion.png").exists()


def test_lone_points_that_slide_along_an_edge_are_not_seen():
    # A disc with one notch spins. Its smooth rim looks the same all the while, and the notch turns with it.
    y, x = np.mgrid[:160, :160]
    turns = np.exp(0.04j * np.arange(14))
    places = 80 + 80j + 50 * turns[:, None] * np.array([0.8, -1])
    noise = np.random.default_rng(0).normal(0, 1, (14, 160, 160))
    own = ((x + 1j * y) - 80 - 80j) / turns[:, None, None]
    inside = np.minimum(50 - np.abs(own), (np.abs(own.imag) - own.real + 40) / 1.4)
    frames = 200 - 120 / (1 + np.exp(-2 * inside)) + noise
    truth = np.stack([places.real, places.imag], axis=-1)[:, None]
    tracks = tracking.track([ArrayFrames(frames)], Labels(("notch", "rim"), {0: truth[0]}))
    assert (tracks.states[:, 0, 0] == State.SEEN).all()
    assert np.nanmax(np.linalg.norm(tracks.points_px - truth, axis=-1)) < 4
    assert (tracks.states[4:, 0, 1] == State.LOST).all()


def test_the_real_knee_from_its_first_frame(shared_data):
    folder = shared_data / "sequences" / "knee"
    views = [tracking.open_frames(folder / f"cam{number}.mp4") for number in (1, 2)]
    reference = tracking.read_labels(folder / "points.csv", views)
    tracks = tracking.track(
        [ArrayFrames(list(view.read(range(0, 60, 3)))) for view in views],
        Labels(reference.names, {0: reference.frames[0]}),
        skeleton=tracking.read_skeleton(folder / "bones_with_meshes.json"),
        cameras=[tracking.read_camera(folder / f"cam{number}_mayacam.txt") for number in (1, 2)],
    )
    assert np.linalg.norm(tracks.points_px - reference.as_array(130, 2)[:60:3], axis=-1).mean() < 2
