"""Sequences follow the rules of single films, and a damaged frame is never passed on as a good one."""

import io

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageOps
from pydicom import encaps, uid
from pydicom.dataset import Dataset

from KneeLandmarksLib import bundled
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.options import ImageOptions
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.turns import Turn
from KneeLandmarksLib.measurement.calibration import with_options
from KneeLandmarksLib.tracking import Labels, open_frames, read_labels, track, write_results

av = pytest.importorskip("av")

COUNT, BEAD_PX = 30, np.array([20, 25]) + np.arange(30)[:, None] * np.array([2, 0.7])
Y, X = np.mgrid[:64, :96]
NOISE = np.random.default_rng(0).normal(170, 4, (COUNT, 64, 96))
CLIP = (NOISE - [130 * np.exp(-((X - x) ** 2 + (Y - y) ** 2) / 14) for x, y in BEAD_PX]).astype(np.uint8)
DEEP = CLIP[:3].astype(np.uint16) * 16


def encoded(container, codec, prepare=lambda stream: None):
    file = io.BytesIO()
    quality = {
        # With its macroblock tree, x264 gives other bytes from run to run on processors with AVX-512.
        "libx264": {"x264-params": "mbtree=0", "crf": "15"},
        "libx265": {"x265-params": "log-level=0:pools=1", "crf": "15"},
    }.get(codec, {"qmax": "3"})
    with av.open(file, "w", container) as output:
        stream = output.add_stream(codec, 30, options={"g": "9", "bf": "2", **quality})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = 64, 96, "yuv420p"
        prepare(stream)
        for frame in CLIP:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        output.mux(stream.encode())
    return file.getvalue()


def frames_of(view):
    return list(view.read(range(view.count)))


def like_clip(frames, clip=CLIP):
    return len(frames) == COUNT and np.abs(np.array(frames, int) - clip).max() < 45


def save_dicom(path, pixels, **tags):
    dataset = pydicom.dcmread(bundled.SAMPLE)
    dataset.set_pixel_data(pixels, "MONOCHROME2", 12 if pixels.dtype == np.uint16 else 8)
    dataset.update(tags)
    dataset.save_as(path)
    return dataset


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        *((container, "libx264") for container in ("mov", "matroska", "mpegts", "avi")),
        *(("mp4", "libx265"), ("avi", "mpeg4"), ("mpeg", "mpeg2video")),
    ],
)
def test_no_frame_that_depends_on_a_damaged_one_is_given(tmp_path, container, codec):
    data, path = encoded(container, codec), tmp_path / "video"
    path.write_bytes(data)
    intact, lost = frames_of(open_frames(path)), 0
    assert like_clip(intact)
    for share in (0.35, 0.45, 0.55):
        start = int(share * len(data))
        path.write_bytes(data[:start] + bytes(512) + data[start + 512 :])
        frames = frames_of(open_frames(path))
        assert all(frame is None or np.array_equal(frame, good) for frame, good in zip(frames, intact, strict=True))
        assert frames[-1] is not None
        lost += sum(frame is None for frame in frames)
    assert lost


@pytest.mark.parametrize(("container", "codec"), [("mov", "libx264"), ("matroska", "libx264"), ("avi", "mpeg4")])
def test_zeros_that_start_where_two_frames_meet_are_noticed(tmp_path, container, codec):
    data, path = encoded(container, codec), tmp_path / "video"
    path.write_bytes(data)
    intact = frames_of(open_frames(path))
    with av.open(io.BytesIO(data)) as source:
        starts = [packet.pos for packet in source.demux() if packet.size]
    for start in (position + offset for position in starts[11:18:2] for offset in (-4, -2, 2, 4)):
        path.write_bytes(data[:start] + bytes(512) + data[start + 512 :])
        frames = frames_of(open_frames(path))
        assert all(frame is None or np.array_equal(frame, good) for frame, good in zip(frames, intact, strict=True))


def test_a_zeroed_time_stamp_in_an_mpeg_file_shifts_no_frame(tmp_path):
    data, path = encoded("mpeg", "mpeg2video"), tmp_path / "video"
    path.write_bytes(data)
    intact = frames_of(open_frames(path))
    for start in range(3 * 2048 + 8, 8 * 2048, 2048):  # Each pack of the file starts with its time stamps.
        path.write_bytes(data[:start] + bytes(512) + data[start + 512 :])
        frames = frames_of(open_frames(path))
        assert all(frame is None or np.array_equal(frame, good) for frame, good in zip(frames, intact, strict=True))


def test_a_title_that_is_not_utf8_does_not_stop_a_video(tmp_path):
    data = encoded("avi", "mpeg4", lambda stream: stream.container.metadata.update(title="Knie Mueller"))
    assert b"Mueller" in data
    (tmp_path / "video").write_bytes(data.replace(b"Mueller", "Müller ".encode("latin-1")))
    assert like_clip(frames_of(open_frames(tmp_path / "video")))


@pytest.mark.parametrize(
    ("container", "codec", "syntax"),
    [
        *((container, "libx264", uid.MPEG4HP41) for container in ("mp4", "mpegts", "h264")),
        *(("mp4", "libx265", uid.HEVCMP51), ("mpeg2video", "mpeg2video", uid.MPEG2MPML)),
    ],
)
def test_a_video_inside_dicom_is_read_with_the_headers_pixel_size(tmp_path, container, codec, syntax):
    dataset = save_dicom(tmp_path / "cine", CLIP, ImagerPixelSpacing=[0.4, 0.3])
    dataset.PixelData = encaps.encapsulate([encoded(container, codec)], fragments_per_frame=2, has_bot=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(tmp_path / "cine")
    view = open_frames(tmp_path / "cine")
    assert like_clip(frames_of(view))
    assert (view.spacing.x_mm, view.spacing.y_mm) == (0.3, 0.4)


@pytest.mark.parametrize(
    "tags",
    [
        {"PhotometricInterpretation": "MONOCHROME1", "ImageLaterality": "L"},
        {"PresentationIntentType": "FOR PROCESSING", "PixelIntensityRelationship": "LIN"},
        {"ImagerPixelSpacing": None, "PixelAspectRatio": [6, 5], "PatientOrientation": ["R", "F"]},
        {"ImagerPixelSpacing": [0.3, 0.25]},
    ],
)
@pytest.mark.parametrize("options", [{}, {"spacing_mm": 0.2, "side": "right", "magnification": 1.1, "mirrored": False}])
def test_a_frame_is_what_the_same_picture_is_as_a_film(tmp_path, tags, options):
    (tmp_path / "folder").mkdir()
    for index, frame in enumerate(DEEP):
        save_dicom(tmp_path / "folder" / f"{index}.dcm", frame, **tags)
    dataset = save_dicom(tmp_path / "plain", DEEP, **tags)
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(tmp_path / "deflated")
    dataset.compress(uid.RLELossless)
    dataset.save_as(tmp_path / "compressed")
    film = with_options(read_radiograph(tmp_path / "folder" / "2.dcm"), ImageOptions(**options))
    for name in ("folder", "plain", "deflated", "compressed"):
        view = open_frames(tmp_path / name, **options)
        assert np.array_equal(frames_of(view)[2], film.pixels)
        for field in ("spacing", "aspect", "side", "mirrored", "orientation"):
            assert getattr(view.describe(2), field) == getattr(film, field)


def test_each_frame_of_an_enhanced_file_has_its_own_pixel_size(tmp_path):
    groups = [Dataset() for _ in DEEP]
    for group, size_mm in zip(groups, (0.3, 0.3, 0.2), strict=True):
        group.FramePixelDataPropertiesSequence = [Dataset()]
        group.FramePixelDataPropertiesSequence[0].ImagerPixelSpacing = [size_mm, size_mm]
    save_dicom(tmp_path / "zoomed", DEEP, ImagerPixelSpacing=None, PerFrameFunctionalGroupsSequence=groups)
    view = open_frames(tmp_path / "zoomed")
    assert [view.describe(index).spacing.x_mm for index in (2, 1, 0)] == [0.2, 0.3, 0.3]


@pytest.mark.parametrize(
    "layout",
    [
        {"imagej": True, "truncate": True, "byteorder": ">"},
        {"imagej": True},
        {"bigtiff": True, "compression": "zlib", "photometric": "minisblack"},
        {"photometric": "miniswhite"},
        {"photometric": "miniswhite", "compression": "zlib"},
    ],
)
def test_layouts_of_a_tiff_stack(tmp_path, layout):
    pixels = np.concatenate([DEEP, DEEP[:2]])
    tifffile.imwrite(tmp_path / "stack.tif", ~pixels if "miniswhite" in layout.values() else pixels, **layout)
    assert np.array_equal(frames_of(open_frames(tmp_path / "stack.tif")), pixels)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_turned_frames_are_upright_and_each_tools_labels_are_in_its_own_frame(tmp_path, orientation):
    (folder := tmp_path / "frames").mkdir()
    exif, pages = Image.Exif(), [Image.fromarray(frame) for frame in CLIP[:2]]
    exif[274] = orientation
    for index, page in enumerate(pages):
        page.save(folder / f"{index}.png", exif=exif)
    shown = np.array(ImageOps.exif_transpose(Image.open(folder / "1.png")))
    for compression in (None, "zlib"):
        tag = [(274, "H", 1, orientation, False)]
        tifffile.imwrite(tmp_path / "stack.tif", CLIP[:2], compression=compression, extratags=tag)
        assert np.array_equal(frames_of(open_frames(tmp_path / "stack.tif"))[1], shown)
    view = open_frames(folder)
    assert view.shape == shown.shape and np.array_equal(frames_of(view)[1], shown)
    assert not view.describe(0).mirrored

    y, x = np.unravel_index(shown.argmin(), shown.shape)
    stored_y, stored_x = np.unravel_index(CLIP[1].argmin(), CLIP[1].shape)
    (tmp_path / "xmalab.csv").write_text(f"frame,p_X,p_Y\n2,{x},{y}")
    (tmp_path / "dlc.csv").write_text(f"scorer,a,a\nbodyparts,p,p\ncoords,x,y\n1.png,{stored_x},{stored_y}")
    for name in ("xmalab.csv", "dlc.csv"):
        assert read_labels(tmp_path / name, [view]).frames[1].tolist() == [[[x, y]]]
    turn = Turn.of_exif(orientation)
    assert turn.to_stored(np.array([x, y]), view.shape).tolist() == [stored_x, stored_y]


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_video_is_turned_as_players_turn_it(tmp_path, quarters):
    def prepare(stream):
        stream.set_display_rotation(90 * quarters)
        stream.codec_context.sample_aspect_ratio = 2

    (tmp_path / "turned.mp4").write_bytes(encoded("mp4", "libx264", prepare))
    view = open_frames(tmp_path / "turned.mp4")
    assert like_clip(frames_of(view), np.rot90(CLIP, quarters, (1, 2)))
    assert view.describe(0).aspect == (2 if quarters % 2 else 0.5)


def test_labels_from_another_tool_on_a_mirrored_video_are_refused(tmp_path):
    path = tmp_path / "mirrored.mp4"
    path.write_bytes(encoded("mp4", "libx264", lambda stream: stream.set_display_rotation(0, hflip=True)))
    assert like_clip(frames_of(open_frames(path)), CLIP[..., ::-1])
    (tmp_path / "labels.csv").write_text("p_X,p_Y\n20,25")
    with pytest.raises(InputError, match="mirrored"):
        read_labels(tmp_path / "labels.csv", [open_frames(path)])


def test_errors_name_the_true_cause(tmp_path):
    tifffile.imwrite(tmp_path / "two.tif", np.stack([DEEP, DEEP], 1), imagej=True, metadata={"axes": "TCYX"})
    Image.fromarray(CLIP[0]).save(tmp_path / "clip.gif")
    (tmp_path / "empty.avi").touch()
    (tmp_path / "folder").mkdir()
    dataset = save_dicom(tmp_path / "folder" / "cine.dcm", DEEP)
    for name, cause in {"two.tif": "hyperstack", "clip.gif": "GIF", "empty.avi": "empty", "folder": "Name the"}.items():
        with pytest.raises(InputError, match=cause):
            open_frames(tmp_path / name)
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encaps.encapsulate([b"ab"] * 3), uid.JPEG2000MC
    dataset.save_as(tmp_path / "unknown.dcm")
    with pytest.raises(InputError, match="no decoder") as caught:
        track([open_frames(tmp_path / "unknown.dcm")], Labels(("p",), {0: BEAD_PX[None, :1]}))
    assert "damage" not in str(caught.value)


def test_an_edited_result_is_set_aside_by_the_next_run(tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", CLIP[:5])
    views = [open_frames(tmp_path / "stack.tif")]
    tracks = track(views, Labels(("p",), {0: BEAD_PX[None, :1]}))
    write_results(tmp_path / "out", tracks, views, overlay=False)
    (tmp_path / "out" / "tracks.csv").write_text("my corrections")
    write_results(tmp_path / "out", tracks, views, overlay=False)
    assert [file.read_text() for file in (tmp_path / "out" / "set_aside").iterdir()] == ["my corrections"]
