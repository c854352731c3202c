import json
import tempfile
from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from benchmarks.bead_phantoms import chewing_paths, render_beads
from KneeLandmarksLib import bundled
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.files.tables import read_table
from KneeLandmarksLib.tracking import ArrayFrames, Skeleton, open_frames, read_labels, read_skeleton
from KneeLandmarksLib.tracking.formats.point_tables import write_deeplabcut, write_xmalab_2d
from KneeLandmarksLib.tracking.formats.video import write_video

av = pytest.importorskip("av")

# Each frame's brightness tells its number.
RAMP = (5 * np.arange(40)[:, None, None] + np.random.default_rng(0).integers(18, 23, (40, 48, 64))).astype(np.uint8)


def numbers(view, indices=None):
    frames = view.read(range(view.count) if indices is None else indices)
    return [None if frame is None else round((frame.mean() - 20) / 5) for frame in frames]


def blank(count=3, names=("a", "b")):
    return [ArrayFrames(np.zeros((count, 64, 64)), name) for name in names]


def labels_from(tmp_path, text, views):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    return read_labels(tmp_path / "labels.csv", views)


@pytest.mark.parametrize(("suffix", "codec"), [("avi", "mjpeg"), ("avi", "h264"), ("avi", "mpeg4"), ("mp4", "h264")])
def test_a_video_gives_the_frames_asked_for(tmp_path, suffix, codec):
    with av.open(str(tmp_path / f"v.{suffix}"), "w") as container:
        stream = container.add_stream(
            codec, 30, options={"g": "8", "qmax": "3", "bf": "0" if codec == "mjpeg" else "2"}
        )
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = 48, 64, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for frame in RAMP:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        container.mux(stream.encode())
    view = open_frames(tmp_path / f"v.{suffix}")
    assert view.shape == (48, 64)
    assert numbers(view) == list(range(40))
    assert numbers(view, [1, 23, 24, 39]) == [1, 23, 24, 39]


def test_a_damaged_frame_does_not_shift_the_later_ones(tmp_path):
    path = tmp_path / "v.avi"
    write_video(path, RAMP)
    with av.open(str(path)) as container:
        packets = [bytes(packet) for packet in container.demux()]
    path.write_bytes(path.read_bytes().replace(packets[17], bytes(len(packets[17]))))
    assert numbers(open_frames(path)) == [*range(17), None, *range(18, 40)]


def test_a_folder_is_read_in_natural_order_and_a_damaged_file_keeps_its_place(tmp_path):
    for number, frame in enumerate(RAMP[:12]):
        Image.fromarray(frame).save(tmp_path / f"cam1_{number}.png")
    Image.fromarray(RAMP[30]).save(tmp_path / "preview.jpg")
    (tmp_path / "notes.txt").write_text("trial 3")
    (tmp_path / "cam1_4.png").write_bytes(b"")
    assert numbers(open_frames(tmp_path)) == [0, 1, 2, 3, None, *range(5, 12)]
    for number in (1, 2):
        Image.fromarray(RAMP[0]).save(tmp_path / f"cam2_{number}.png")
    with pytest.raises(InputError, match="several series"):
        open_frames(tmp_path)


def test_a_tiff_stack_and_a_dicom_file_keep_16_bits(tmp_path):
    deep = RAMP[:5].astype(np.uint16) * 16
    pages = [Image.fromarray(frame) for frame in deep]
    pages[0].save(tmp_path / "stack.tif", save_all=True, append_images=pages[1:])
    dataset = pydicom.dcmread(bundled.SAMPLE)
    dataset.set_pixel_data(deep, "MONOCHROME2", 12)
    dataset.save_as(tmp_path / "IM_0001")
    for name in ("stack.tif", "IM_0001"):
        assert np.array_equal(list(open_frames(tmp_path / name).read([1, 4])), deep[[1, 4]])
    assert open_frames(tmp_path / "IM_0001").spacing.x_mm == pytest.approx(float(dataset.ImagerPixelSpacing[0]))


def test_the_real_angiogram_is_a_sequence(shared_data):
    view = open_frames(shared_data / "dicom" / "angiogram_96_frames.dcm")
    first, last = view.read([0, 95])
    assert (view.count, first.shape) == (96, view.shape)
    assert not np.array_equal(first, last)


def test_what_is_no_sequence_is_refused(tmp_path):
    (tmp_path / "text.avi").write_text("not a video")
    (tmp_path / "empty").mkdir()
    Image.fromarray(RAMP[0]).save(tmp_path / "one.png")
    for name, message in (("text.avi", "no video"), ("empty", "no images"), ("one.png", "folder"), ("x", "not exist")):
        with pytest.raises(InputError, match=message):
            open_frames(tmp_path / name)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 10**6), st.lists(st.sampled_from(["a", "a_X", "=b", "ü 1", "c,d"]), min_size=1, unique=True))
def test_tables_round_trip(seed, names):
    random = np.random.default_rng(seed)
    points = random.uniform(0, 63, (3, 2, len(names), 2)).round(3)
    points[1:][random.random((2, 2, len(names))) < 0.5] = np.nan
    with tempfile.TemporaryDirectory() as folder:
        xmalab, *deeplabcut = (Path(folder) / name for name in "xab")
        write_xmalab_2d(xmalab, names, points)
        for view, path in enumerate(deeplabcut):
            write_deeplabcut(path, names, points[:, view], np.ones((3, len(names))))
        for labels in (read_labels(xmalab, blank()), read_labels(deeplabcut, blank())):
            assert labels.names == tuple(names)
            assert np.array_equal(labels.as_array(3, 2), points, equal_nan=True)


@pytest.mark.parametrize(
    "text",
    [
        "p_cam1_X,p_cam1_Y\nNaN,NaN\n1.5,2\n",
        "\ufeffTrial 3;\r\n\r\nP_CAM1_x;P_CAM1_y\r\nNaN;NaN\r\n;\r\n1,5;2\r\nNaN;NaN\r\n",
        "p_cam1_X,p_cam1_Y\n,\n1.5,2\n,\n",
        "Frame,p_cam1_X,p_cam1_Y\n2,1.5,2\n",
        "scorer,,,me,me\nbodyparts,,,p,p\ncoords,,,x,y\nlabeled-data,a,img001.png,1.5,2\n",
        "scorer,n,n,n\nbodyparts,p,p,p\ncoords,x,y,likelihood\n0,9,9,0.2\n1,1.5,2,0.99\n",
    ],
)
def test_ways_to_label_the_second_frame(tmp_path, text):
    frames = labels_from(tmp_path, text, blank(names="a")).frames
    assert {frame: points.tolist() for frame, points in frames.items()} == {1: [[[1.5, 2]]]}


def test_views_named_after_cameras_get_their_own_columns(tmp_path):
    text = "p_cam1_X,p_cam1_Y,p_cam2_X,p_cam2_Y\n1,2,3,4\n"
    assert labels_from(tmp_path, text, blank(names=["t_cam2.avi"])).frames[0].tolist() == [[[3, 4]]]
    assert labels_from(tmp_path, text, blank(names=["cam2", "cam1"])).frames[0].tolist() == [[[3, 4]], [[1, 2]]]
    with pytest.raises(InputError, match="2 camera"):
        labels_from(tmp_path, text, blank(names=["side.avi"]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,2\n" + "NaN,NaN\n" * 5, "another video"),
        ("1,2\nNaN,NaN\n", "another video"),
        (",\n1,2\n", "empty row"),
        ("-,-\n1,2\n", "dashes"),
        ("1,NaN\n", "only one"),
        ("1,two\n", "line 2"),
        ("1,5,2,5\n", "4 cells"),
        ("NaN,NaN\n", "no point"),
    ],
)
def test_bad_labels_are_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        labels_from(tmp_path, "p_cam1_X,p_cam1_Y\n" + rows, blank(names="a"))


def test_real_deeplabcut_labels(shared_data):
    labels = read_labels(shared_data / "formats" / "deeplabcut_labels.csv", blank(500, "a"))
    assert labels.names[:3] == ("Hand", "Finger1", "Tongue")
    assert labels.frames[5][0, 0] == pytest.approx((185.2517, 610.3623))
    assert np.isnan(labels.frames[5][0, 2]).all()


@pytest.mark.parametrize(
    "text",
    [
        '{"bones": {"tibia": ["knee", "ankle"]}, "torso": ["a", "b", "c"]}',
        '{"tibia": ["knee", "ankle"], "Torso": ["a", "b", "c"]}',
        "tibia,knee,ankle,\ntorso,a,b,c\n",
        "bone;point\ntibia;knee\ntibia;ankle\ntorso;a\ntorso;b\ntorso;c\n",
    ],
)
def test_ways_to_write_a_bones_file(tmp_path, text):
    (tmp_path / "bones").write_text(text)
    assert read_skeleton(tmp_path / "bones") == Skeleton({"tibia": ("knee", "ankle")}, ("a", "b", "c"))


@pytest.mark.parametrize("text", ["", "{", "[]", '{"tibia": "knee"}', '{"a": ["b"], "a": ["c"]}', "tibia\n"])
def test_a_bad_bones_file_is_refused(tmp_path, text):
    (tmp_path / "bones").write_text(text)
    with pytest.raises(InputError, match="bones"):
        read_skeleton(tmp_path / "bones")


def test_the_command_writes_its_results_and_spares_its_inputs(tmp_path, capsys):
    clip, out = render_beads(chewing_paths(0, 6)), tmp_path / "résultats"
    videos = [tmp_path / "cam1.avi", tmp_path / "cam2.mp4"]
    for path, pixels in zip(videos, clip.pixels, strict=True):
        write_video(path, pixels)
    write_xmalab_2d(tmp_path / "first.csv", clip.names, clip.truth_px[:1])
    out.mkdir()
    (out / "confidence.csv").write_text("frame,view,point,x_px,y_px,state,confidence")
    (out / "tracks_3d.csv").write_text("from a calibrated run")
    call = ["track", *map(str, videos), "--out", str(out), "--progress", "json", "--labels"]
    assert main([*call, str(tmp_path / "first.csv")]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["event"] == "done"
    written = "confidence.csv deeplabcut_view1.csv deeplabcut_view2.csv overlay.mp4 tracks.csv trajectories.png"
    assert (out / "set_aside" / "1_tracks_3d.csv").read_text() == "from a calibrated run"
    assert " ".join(sorted(path.name for path in out.glob("[!.]*.*"))) == written
    tracked = read_labels(out / "tracks.csv", list(map(open_frames, videos))).as_array(6, 2)
    assert np.abs(tracked - clip.truth_px).mean() < 0.2
    row = list(read_table(out / "confidence.csv"))[3 * 20 + 10 + 2]
    assert (row["frame"], row["view"], row["point"], row["state"]) == ("4", "2", "bead3", "seen")
    assert row.number("x_px") == tracked[3, 1, 2, 0]
    before = (out / "tracks.csv").read_bytes()
    assert main([*call, str(out / "tracks.csv")]) == 2
    assert (out / "tracks.csv").read_bytes() == before
