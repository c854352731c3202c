from functools import cache

import numpy as np
import pytest

from benchmarks.bead_phantoms import chewing_paths, render_beads
from KneeLandmarksLib import tracking
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.tracking import ArrayFrames, Labels, State, Tracker


@cache
def chewing():
    return render_beads(chewing_paths(1, 36))


def follow(clip, start=0, offset=0.0):
    labels = Labels(clip.names, {start: clip.truth_px[start] + offset})
    tracks = tracking.track(list(map(ArrayFrames, clip.pixels)), labels)
    return tracks, np.linalg.norm(tracks.points_px - offset - clip.truth_px, axis=-1)


def crossing(count=30):
    """One view of two beads whose paths meet in the middle frame, and two that stay put."""
    run = np.linspace(-30, 30, count)[:, None]
    still = np.broadcast_to([[30.0, 20.0], [95.0, 105.0]], (count, 2, 2))
    return np.concatenate([np.stack([64 + run * (1, 0.3), 64 + run * (-0.8, 0.4)], axis=1), still], axis=1)[:, None]


def test_the_real_clip_from_its_first_frame(shared_data):
    pig = shared_data / "sequences" / "pig"
    views = [tracking.open_frames(pig / f"cam{number}.avi") for number in (1, 2)]
    truth = tracking.read_labels(pig / "points.csv", views)
    tracks = tracking.track(views, Labels(truth.names, {0: truth.frames[0]}))
    errors = np.linalg.norm(tracks.points_px - truth.as_array(25, 2), axis=-1)
    assert errors.mean() < 0.4
    assert errors.max() < 1.2


@pytest.mark.parametrize("mistake", ["cameras swapped", "y upward", "shifted"])
def test_wrong_labels_for_the_real_clip_are_refused(shared_data, mistake):
    pig = shared_data / "sequences" / "pig"
    views = [tracking.open_frames(pig / f"cam{number}.avi") for number in (1, 2)]
    truth = tracking.read_labels(pig / "points.csv", views)
    first = truth.frames[0]
    wrong = {"cameras swapped": first[::-1], "y upward": first * (1, -1) + (0, 1023), "shifted": first - 17}[mistake]
    with pytest.raises(InputError, match="another video"):
        tracking.track(views, Labels(truth.names, {0: wrong}))


@pytest.mark.parametrize("start", [0, 35])
def test_beads_are_followed_in_both_directions(start):
    tracks, errors = follow(chewing(), start)
    assert errors.mean() < 0.2
    assert errors.max() < 2.5
    assert np.array_equal(tracks.points_px[start], chewing().truth_px[start])
    assert (tracks.confidence[start] == 1).all()


@pytest.mark.parametrize(("size_px", "inverted"), [(1.0, False), (4.0, False), (2.0, True)])
def test_size_and_polarity_come_from_the_labels(size_px, inverted):
    clip = render_beads(chewing_paths(0, 8, side=512)[:, :1, :5], side=512, size_px=size_px)
    if inverted:
        np.invert(clip.pixels, out=clip.pixels)
    assert follow(clip)[1].max() < 0.5 + 0.1 * size_px


def test_labels_that_count_from_one_give_tracks_that_do():
    assert follow(chewing(), offset=1.0)[1].mean() < 0.2


def test_beads_that_overlap_keep_their_identity():
    assert follow(render_beads(crossing(), side=128))[1].max() < 2.5


def test_a_bead_hidden_for_ten_frames_is_inferred_and_found_again():
    hidden = {(frame, view, 7) for frame in range(10, 20) for view in (0, 1)}
    tracks, errors = follow(render_beads(chewing_paths(0, 36), hidden=hidden))
    assert (tracks.states[10:20, :, 7] == State.INFERRED).all()
    assert (tracks.states[21:, :, 7] == State.SEEN).mean() > 0.8
    assert errors.max() < 3
    assert tracks.confidence[10:20, :, 7].max() < 0.5
    assert 10 <= tracks.least_certain_frames()[0] < 20


def test_a_bead_that_vanishes_is_lost_and_takes_no_other():
    clip = render_beads(crossing(40), side=128, hidden={(frame, 0, 0) for frame in range(8, 40)})
    tracks, errors = follow(clip)
    assert (tracks.states[8:, 0, 0] != State.SEEN).all()
    assert (tracks.states[25:, 0, 0] == State.LOST).all()
    assert np.isnan(tracks.points_px[25:, 0, 0]).all()
    assert (tracks.confidence[25:, 0, 0] == 0).all()
    assert errors[:, :, 1:].max() < 1


def test_an_unreadable_frame_is_inferred_and_noted():
    clip = chewing()
    views = [ArrayFrames([None if index == 9 else frame for index, frame in enumerate(view)]) for view in clip.pixels]
    tracks = tracking.track(views, Labels(clip.names, {0: clip.truth_px[0]}))
    assert (tracks.states[9] == State.INFERRED).all()
    assert np.abs(tracks.points_px[9:11] - clip.truth_px[9:11]).max() < 1.5
    assert "10 could not be decoded" in tracks.notes[0]


def test_a_correction_finds_a_lost_bead_without_reading_a_frame():
    paths = crossing()
    paths[15:, 0, 2] += (5, 80)
    clip = render_beads(paths, side=128)
    frames = list(clip.pixels[0])
    tracker, labels = Tracker([ArrayFrames(frames)]), Labels(clip.names, {0: paths[0]})
    assert (tracker.track(labels).states[15:, 0, 2] != State.SEEN).all()
    frames[:] = [np.zeros_like(frames[0])] * len(frames)
    correction = np.full((1, 4, 2), np.nan)
    correction[0, 2] = paths[25, 0, 2]
    tracks = tracker.track(labels.with_frame(25, correction))
    assert np.abs(tracks.points_px[17:, 0, 2] - paths[17:, 0, 2]).max() < 1
    assert 25 not in tracks.least_certain_frames()


def test_labels_outrank_the_image():
    clip = render_beads(crossing(), side=128)
    swapped = clip.truth_px[-1][:, [1, 0, 2, 3]]
    tracks = tracking.track([ArrayFrames(clip.pixels[0])], Labels(clip.names, {0: clip.truth_px[0], 29: swapped}))
    assert np.abs(tracks.points_px[:10] - clip.truth_px[:10]).max() < 1
    assert np.abs(tracks.points_px[20:] - clip.truth_px[20:, :, [1, 0, 2, 3]]).max() < 1


def test_progress_counts_up_and_can_stop_the_run():
    clip, seen = chewing(), []

    def report(stage, done, total):
        seen.append((stage, done, total))
        if done == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tracking.track(list(map(ArrayFrames, clip.pixels)), Labels(clip.names, {0: clip.truth_px[0]}), progress=report)
    assert seen[-5:] == [("Detecting", done, 36) for done in range(1, 6)]


def test_inputs_that_do_not_belong_together_are_refused():
    clip = chewing()
    views, first = list(map(ArrayFrames, clip.pixels)), clip.truth_px[0]
    with pytest.raises(InputError, match=r"differ in length.*36.*30"):
        Tracker([views[0], ArrayFrames(clip.pixels[1, :30])])
    for frames, message in (
        ({0: first + 200}, "outside"),
        ({36: first}, "has 36 frames"),
        ({0: first[:, :, ::-1]}, "another video"),
        ({0: first[:1]}, r"\(views, points, 2\)"),
        ({}, "No point is labelled"),
    ):
        with pytest.raises(InputError, match=message):
            tracking.track(views, Labels(clip.names, frames))
    with pytest.raises(InputError, match="femur"):
        tracking.track(views, Labels(clip.names, {0: first}), skeleton=tracking.Skeleton({"femur": ("bead1", "hip")}))
