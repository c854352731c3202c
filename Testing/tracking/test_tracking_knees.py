import numpy as np
import pydicom
import pytest

from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.geometry import scaling
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.core.sampling import sample
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.tables import read_table
from KneeLandmarksLib.tracking import ArrayFrames, Labels, State, Tracker, track, write_results

STEP_PX = np.array([3.0, -2.0])


def test_two_knees_are_tracked_and_measured_without_labels(tmp_path):
    film = read_radiograph(bundled.SAMPLE)
    frames = [sample(film.pixels, scaling(1, 1, -frame * STEP_PX), film.pixels.shape) for frame in range(9)]
    frames[4] = np.zeros_like(frames[0])
    views = [ArrayFrames(frames, spacing=Spacing(film.spacing.x_mm, film.spacing.y_mm))]
    tracker = Tracker(views)
    tracks = tracker.track()
    assert (tracks.names[0], tracks.names[-1]) == ("knee1_T0", "knee2_F15")
    assert tracks.points_px[:, 0, :16, 0].max() < tracks.points_px[:, 0, 16:, 0].min()
    still = tracks.points_px - np.arange(9)[:, None, None, None] * STEP_PX
    assert np.abs(still - still.mean(axis=0)).mean() * film.spacing.x_mm < 0.4
    assert (tracks.states[4] == State.INFERRED).all()
    assert not tracks.labelled.any()

    write_results(tmp_path, tracks, views, overlay=False)
    rows = [row for row in read_table(tmp_path / "joint_space.csv") if row["knee"] == "1"]
    assert (rows[4]["status"], rows[4]["jsw_x250_mm"]) == ("no_knee", "")
    widths = [row.number("jsw_x250_mm") for row in rows if row["status"] != "no_knee"]
    assert len(widths) == 8
    assert np.ptp(widths) < 0.5

    frames[:] = [frames[4]] * 9
    corrected = tracks.points_px[6] + 2
    again = tracker.track(Labels(tracks.names).with_frame(6, corrected))
    assert np.array_equal(again.points_px[6], corrected)
    assert (again.states[:4] == State.SEEN).all()


def test_a_sequence_without_a_knee_asks_for_labels():
    with pytest.raises(InputError, match="--labels"):
        track([ArrayFrames(np.random.default_rng(0).normal(100, 5, (2, 128, 128)))])


def test_results_replace_an_earlier_runs_files_but_not_a_users_own(tmp_path):
    views = [ArrayFrames([read_radiograph(bundled.SAMPLE).pixels] * 2)]
    tracks = track(views)
    (tmp_path / "tracks_3d.csv").write_text("mine")
    with pytest.raises(InputError, match=r"tracks_3d\.csv of its own"):
        write_results(tmp_path, tracks, views, overlay=False)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("tracks_3d.csv", "mine")]
    first = write_results(tmp_path / "out", tracks, views, overlay=False)
    assert write_results(tmp_path / "out", tracks, views, overlay=False) == first


def test_the_command_measures_as_detect_does_and_a_correction_changes_the_widths(tmp_path):
    dataset = pydicom.dcmread(bundled.SAMPLE)
    pixels = dataset.pixel_array[:, : dataset.Columns // 2]
    # Pixels twice as high as wide, with dark bone and mirrored.
    pixels = np.ascontiguousarray(pixels.max() - pixels[::2, ::-1])
    spacing = str(dataset.ImagerPixelSpacing[0])
    dataset.update({"ImagerPixelSpacing": None, "PixelAspectRatio": [2, 1], "PatientOrientation": ["R", "F"]})
    for name, frames in (("film.dcm", pixels), ("cine.dcm", np.stack([pixels] * 2))):
        dataset.set_pixel_data(frames, "MONOCHROME1", dataset.BitsStored)
        dataset.save_as(tmp_path / name)
    (knee,) = detect(tmp_path / "film.dcm", spacing_mm=float(spacing) / 1.1)
    call = ["track", str(tmp_path / "cine.dcm"), "--spacing", spacing, "--magnification", "1.1", "--no-overlay"]

    def rows_after(*more):
        assert main([*call, "--out", str(tmp_path / "out"), *more]) == 0
        return list(read_table(tmp_path / "out" / "joint_space.csv"))

    for row in rows_after():
        assert (row["side"], row["status"], row["edited"]) == (knee.side, knee.status, "")
        assert row.number("jsw_x250_mm") == pytest.approx(knee.measurements["jsw_x250_mm"], abs=1e-4)

    names, moved = ("T6", "T7", "T8"), knee.points_px[6:9] + np.array([0, 2])
    header = ",".join(f"knee1_{name}_{axis}" for name in names for axis in "XY")
    (tmp_path / "labels.csv").write_text(f"frame,{header}\n2,{','.join(map(str, moved.flat))}")
    first, second = rows_after("--labels", str(tmp_path / "labels.csv"), "--side", "left")
    assert (first["edited"], second["edited"]) == ("", "T6 T7 T8")
    assert (second["side"], second["status"]) == ("left", "review")
    widening_mm = second.number("jsw_x250_mm") - first.number("jsw_x250_mm")
    assert widening_mm == pytest.approx(2 * knee.spacing.y_mm, rel=0.2)
