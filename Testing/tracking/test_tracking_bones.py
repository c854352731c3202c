import numpy as np
import pytest
from scipy import ndimage

from KneeLandmarksLib import tracking
from KneeLandmarksLib.files.tables import read_table
from KneeLandmarksLib.tracking import ArrayFrames, Labels, Skeleton, State, Tracker
from KneeLandmarksLib.tracking.detectors.bones import BoneDetector
from KneeLandmarksLib.tracking.frames import inside
from KneeLandmarksLib.tracking.simulation.animal import NAMES, SKELETON
from KneeLandmarksLib.tracking.simulation.demo import demo_recording, run_demo
from KneeLandmarksLib.tracking.simulation.recording import Recording

TORSO, LIMBS = slice(7), slice(7, None)
SMALL = (256, 384)


def errors_px(points_px, recording):
    errors = np.linalg.norm(points_px - recording.truth_px, axis=-1)
    return np.where(inside(recording.truth_px, recording.shape), errors, np.nan)


def test_the_demo_follows_both_legs_through_their_crossing(tmp_path):
    tracks, recording = run_demo(tmp_path), demo_recording()
    ankles = recording.truth_px[:, 0, [NAMES.index("left_ankle"), NAMES.index("right_ankle")], 0]
    assert len(set(np.sign(np.diff(ankles)).ravel())) == 2
    errors = errors_px(tracks.points_px, recording)[:, :, LIMBS]
    assert np.nanmean(errors) < 1.5
    assert np.nanmax(errors) < 12  # a shaft is that wide
    assert np.nanmax(errors_px(tracks.points_px, recording)[:, :, TORSO]) < 7.5
    lost = tracks.states == State.LOST
    assert lost[:, :, LIMBS].mean() < 0.1  # a foot leaves the field
    assert lost[:, :, TORSO].mean() < 0.1
    assert np.nanmean(np.linalg.norm(tracks.points_3d - recording.truth_3d, axis=-1)[:, LIMBS]) < 0.7
    rows = list(read_table(tmp_path / "tracks_3d.csv"))
    assert rows[5].number("left_knee_Z") == pytest.approx(tracks.points_3d[5, 7, 2], abs=1e-3)
    assert tracking.open_frames(tmp_path / "overlay.mp4").count == recording.count


@pytest.mark.parametrize(("views", "most_lost"), [([0, 1], 0.1), ([0], 0.35)])
def test_a_torso_point_is_in_its_place_or_lost(views, most_lost):
    # The hips lie on each other in the side view and then part, and the legs sweep over the keel.
    recording = Recording(3, 36, SMALL, stride_frames=40)
    truth = recording.truth_px[:, views]
    tracks = tracking.track([recording.views[v] for v in views], Labels(NAMES, {0: truth[0]}), skeleton=SKELETON)
    errors = np.linalg.norm(tracks.points_px - truth, axis=-1)[:, :, TORSO]
    assert np.nanmax(errors) < 4  # 16 px in a frame of full size
    assert np.isnan(errors).mean() < most_lost
    assert np.mean(tracks.states[:, 0, :4] == State.SEEN) > 0.95
    assert tracks.confidence[1:, 0, NAMES.index("left_hip")].max() <= 0.5


def test_a_simulation_depends_only_on_its_seed():
    first, again, other = (Recording(seed, 3, SMALL).render(2, 1) for seed in (4, 4, 5))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_bone_is_found_at_any_angle_to_a_fraction_of_a_pixel():
    recording = Recording(1, 1, SMALL)
    frame, points = recording.render(0, 0), recording.truth_px[0, 0]
    detector, centre = BoneDetector([(11, 12)], {0: points}, {0: frame}, []), np.array([191.5, 127.5])
    for degrees in (-171, -17, 6, 155):
        turned = ndimage.rotate(frame, degrees, reshape=False, mode="nearest")
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        expected = (points[11:] - centre) @ np.array([[cos, -sin], [sin, cos]]) + centre
        ((found, _),) = detector.detect(1, turned)
        assert np.abs(found - expected).max(axis=(1, 2)).min() < 0.5


def test_twin_bones_never_share_a_detection():
    recording = Recording(1, 12, SMALL)
    # A third leg is declared that lies on the right one in the labelled frame: the image has only one bone for both.
    names, first = (*NAMES[11:], "a", "b"), recording.truth_px[0, :1][:, [11, 12, 11, 12]]
    tracks = tracking.track(
        recording.views[:1], Labels(names, {0: first}), skeleton=Skeleton({"one": names[:2], "two": names[2:]})
    )
    seen = tracks.states[1:, 0] == State.SEEN
    together = np.abs(tracks.estimates_px[1:, 0, :2] - tracks.estimates_px[1:, 0, 2:]).max(axis=(1, 2)) < 3
    assert not (seen.all(axis=1) & together).any()
    assert seen.any(axis=1).all()


def test_a_point_that_is_no_bead_needs_no_bone():
    recording = Recording(1, 12, SMALL)
    points = [NAMES.index("furcula"), NAMES.index("neck_base")]
    tracks = tracking.track(recording.views[:1], Labels(("a", "b"), {0: recording.truth_px[0, :1][:, points]}))
    assert np.abs(tracks.points_px[:, 0] - recording.truth_px[:, 0, points]).max() < 1.5


def test_several_labelled_frames_fit_the_appearance_model():
    recording = Recording(2, 36, SMALL, stride_frames=100)
    pixels = [list(view.read(range(36))) for view in recording.views]
    labels, stages = recording.labels(range(0, 36, 7)), []
    tracker = Tracker(list(map(ArrayFrames, pixels)), skeleton=SKELETON)
    tracks = tracker.track(labels)
    assert np.array_equal(tracks.points_px[7], labels.frames[7])
    full = np.nanmean(errors_px(tracks.estimates_px, recording))
    assert full < 0.5

    corrected = labels.with_frame(10, recording.truth_px[10])
    tracker.track(corrected, progress=lambda *step: stages.append(step))
    assert {stage for stage, _, _ in stages} == {"Linking", "Fitting the appearance model"}
    assert stages[-1][2] < 18

    tracker.priors = ()
    unaided = tracker.track(labels)
    plain = unaided.estimates_px
    assert np.nanmax(errors_px(unaided.points_px, recording)) < 10
    assert np.nanmean(errors_px(plain, recording)) > full
    for prior in tracking.PRIORS:
        tracker.priors = (prior,)
        assert not np.allclose(tracker.track(labels).estimates_px, plain, rtol=0, atol=1e-3)
