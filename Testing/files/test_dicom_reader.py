import logging
import re
import subprocess
import sys
import tracemalloc
import warnings

import gdcm
import numpy as np
import pydicom
import pytest
from files.sample_files import CR, PRIVATE, SECONDARY, ramp, write_dicom
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.files import dicom
from KneeLandmarksLib.files.images import read_metadata, read_radiograph


@pytest.fixture
def path(tmp_path):
    return tmp_path / "IM_0001"


def compress(path, syntax):
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(str(syntax))))
    change.SetInput(reader.GetImage())
    if syntax == uid.JPEGExtended12Bit:
        # GDCM takes the stream's precision from the bits allocated.
        reader.GetImage().GetPixelFormat().SetBitsAllocated(12)
        codec = gdcm.JPEGCodec()
        codec.SetLossless(False)
        codec.SetQuality(98)
        change.SetUserCodec(codec)
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    assert pydicom.dcmread(path).file_meta.TransferSyntaxUID == syntax
    return path


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"ImagerPixelSpacing": [0.2, 0.2]}, (0.2, 0.2, "ImagerPixelSpacing, uncalibrated")),
        ({"PixelSpacing": [0.1, 0.1]}, (0.1, 0.1, "PixelSpacing, calibration unknown")),
        ({"PixelSpacing": [0.18, 0.18], "ImagerPixelSpacing": [0.2, 0.2]}, (0.18, 0.18, "PixelSpacing, calibrated")),
        ({"PixelSpacing": [0.2, 0.2], "ImagerPixelSpacing": [0.2, 0.2]}, (0.2, 0.2, "PixelSpacing, uncalibrated")),
        (
            {"PixelSpacing": [0.2, 0.2], "PixelSpacingCalibrationType": "FIDUCIAL"},
            (0.2, 0.2, "PixelSpacing, calibrated"),
        ),
        (
            {"SOPClassUID": SECONDARY, "NominalScannedPixelSpacing": [0.3, 0.3]},
            (0.3, 0.3, "NominalScannedPixelSpacing, uncalibrated"),
        ),
        ({"PixelSpacing": [0.1, 0.2]}, (0.2, 0.1, "PixelSpacing, calibration unknown")),
        ({"PixelSpacing": b"0,143\\0,15"}, (0.15, 0.143, "PixelSpacing, calibration unknown")),
        ({"PixelSpacing": b"0,143"}, (0.143, 0.143, "PixelSpacing, calibration unknown")),
        ({"PixelSpacing": b"0.143"}, (0.143, 0.143, "PixelSpacing, calibration unknown")),
        *(
            ({"PixelSpacing": bad, "ImagerPixelSpacing": [0.2, 0.2]}, (0.2, 0.2, "ImagerPixelSpacing, uncalibrated"))
            for bad in (b"0\\0", b"0\\0.1", b"", b"-0.1\\0.1", b"nan\\nan", b"abc", b"1\\1", b"0.1\\0.1\\0.1")
        ),
        ({"PixelSpacing": b"0\\0"}, None),
        ({"SOPClassUID": SECONDARY}, None),
    ],
)
@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_pixel_size_and_its_source(path, tags, expected, syntax):
    write_dicom(path, syntax=syntax, **tags)
    for spacing in (read_radiograph(path).spacing, read_metadata(path).spacing):
        assert (spacing and (spacing.x_mm, spacing.y_mm, spacing.source)) == expected
        assert not spacing or spacing.calibrated == (spacing.source == "PixelSpacing, calibrated")


def test_magnification_is_reported_and_not_applied(path):
    film = read_radiograph(
        write_dicom(path, ImagerPixelSpacing=[0.2, 0.2], EstimatedRadiographicMagnificationFactor=1.1)
    )
    assert (film.magnification, film.spacing.x_mm) == (1.1, 0.2)


def test_aspect_ratio_serves_without_a_size(path):
    film = read_radiograph(write_dicom(path, PixelAspectRatio=[3, 2]))
    assert (film.spacing, film.aspect) == (None, 1.5)


@pytest.mark.parametrize(
    ("tags", "side"),
    [
        ({"Laterality": "L"}, "left"),
        ({"ImageLaterality": "R", "Laterality": "L"}, "right"),
        ({"ImageLaterality": "B", "Laterality": "L"}, None),
        ({"ImageLaterality": "", "Laterality": "r"}, "right"),
        ({}, None),
    ],
)
def test_side(path, tags, side):
    assert read_radiograph(write_dicom(path, **tags)).side == side


@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize(
    ("tags", "inverted"),
    [
        ({}, False),
        ({"PhotometricInterpretation": "MONOCHROME1"}, True),
        ({"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}, True),
        ({"PresentationLUTShape": "INVERSE"}, True),
        ({"RescaleSlope": -1, "RescaleIntercept": 4095}, True),
        ({"PhotometricInterpretation": "MONOCHROME1", "RescaleSlope": -2, "RescaleIntercept": 0}, False),
        ({"WindowCenter": 100, "WindowWidth": 20, "RescaleSlope": 3, "RescaleIntercept": 7}, False),
    ],
)
def test_bone_comes_out_bright_in_stored_values(path, bits, tags, inverted):
    bright = ramp(bits)
    pixels = read_radiograph(
        write_dicom(path, 2**bits - 1 - bright if inverted else bright, BitsStored=bits, **tags)
    ).pixels
    assert pixels.dtype == bright.dtype
    np.testing.assert_array_equal(pixels, bright)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    bits=st.integers(9, 16),
    signed=st.booleans(),
    inverted=st.booleans(),
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    syntax=st.sampled_from(
        [
            uid.ImplicitVRLittleEndian,
            uid.ExplicitVRLittleEndian,
            uid.ExplicitVRBigEndian,
            uid.DeflatedExplicitVRLittleEndian,
        ]
    ),
)
def test_bits_above_the_stored_ones_are_masked(tmp_path_factory, bits, signed, inverted, shape, syntax):
    words = np.random.default_rng(bits).integers(0, 2**16, shape)
    expected = words % 2**bits
    if signed:
        expected = np.where(expected >= 2 ** (bits - 1), expected - 2**bits, expected)
    if inverted:
        expected = (-1 if signed else 2**bits - 1) - expected
    path = write_dicom(
        tmp_path_factory.getbasetemp() / "masked.dcm",
        words.astype(np.int16 if signed else np.uint16),
        syntax=syntax,
        BitsStored=bits,
        PhotometricInterpretation=f"MONOCHROME{2 - inverted}",
    )
    np.testing.assert_array_equal(read_radiograph(path).pixels, expected)


def test_values_in_the_high_bits_are_shifted_down(path):
    np.testing.assert_array_equal(
        read_radiograph(write_dicom(path, ramp() << 4, BitsStored=12, HighBit=15)).pixels, ramp()
    )


@pytest.mark.parametrize(
    "syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless], ids=lambda s: s.keyword
)
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_lossless_compression(path, syntax, photometric):
    stored = 4095 - ramp() if photometric == "MONOCHROME1" else ramp()
    compress(write_dicom(path, stored, BitsStored=12, PhotometricInterpretation=photometric), syntax)
    np.testing.assert_array_equal(read_radiograph(path).pixels, ramp())


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("bits_allocated", [12, 16])
def test_12_bit_lossy_jpeg_is_inverted_once_and_not_rescaled(path, photometric, bits_allocated):
    stored = 4095 - ramp() if photometric == "MONOCHROME1" else ramp()
    tags = {"PhotometricInterpretation": photometric, "RescaleSlope": 2, "RescaleIntercept": 50, "SOPClassUID": CR}
    compress(write_dicom(path, stored, BitsStored=12, **tags), uid.JPEGExtended12Bit)
    dataset = pydicom.dcmread(path)
    frame_header = dataset.PixelData.index(b"\xff\xc1")
    assert dataset.PixelData[frame_header + 4] == 12, "The stream's precision."
    dataset.BitsAllocated = bits_allocated
    dataset.save_as(path)
    film = read_radiograph(path)
    assert film.lossy and np.abs(film.pixels.astype(int) - ramp()).max() < 20


def test_a_missing_decoder_is_named(path):
    compress(write_dicom(path, BitsStored=12), uid.JPEGLSLossless)
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['gdcm', 'jpeg_ls', 'libjpeg', 'pylibjpeg']))\n"
        "from KneeLandmarksLib.files.images import read_radiograph; read_radiograph(sys.argv[1])"
    )
    message = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "InputError" in message and "JPEG-LS" in message and "python-gdcm" in message


def test_a_compression_that_nothing_decodes_is_named(path):
    write_dicom(path, syntax=uid.MPEG2MPML, PixelData=encapsulate([b"abcd"]))
    with pytest.raises(InputError, match=r"no decoder.*MPEG2"):
        read_radiograph(path)


def test_colour_secondary_captures_become_grey(path):
    grey = ramp(8)
    write_dicom(path, np.dstack([grey] * 3), SOPClassUID=SECONDARY)
    np.testing.assert_array_equal(read_radiograph(path).pixels, grey)
    write_dicom(
        path, np.dstack([grey, *np.full((2, *grey.shape), 128, np.uint8)]), PhotometricInterpretation="YBR_FULL"
    )
    np.testing.assert_array_equal(read_radiograph(path).pixels, grey)


def test_a_palette_is_looked_up(path):
    table = (np.arange(256)[::-1] * 256).astype("<u2").tobytes()
    tags = {f"{colour}PaletteColorLookupTableData": table for colour in ("Red", "Green", "Blue")}
    tags |= {f"{colour}PaletteColorLookupTableDescriptor": [256, 0, 16] for colour in ("Red", "Green", "Blue")}
    write_dicom(path, 255 - ramp(8), PhotometricInterpretation="PALETTE COLOR", **tags)
    np.testing.assert_array_equal(read_radiograph(path).pixels >> 8, ramp(8))


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian])
@pytest.mark.parametrize("keep_meta", [True, False])
def test_no_preamble(path, syntax, keep_meta):
    data = write_dicom(path, syntax=syntax).read_bytes()
    path.write_bytes(data[132 if keep_meta else 144 + int.from_bytes(data[140:144], "little") :])
    np.testing.assert_array_equal(read_radiograph(path).pixels, ramp())


@pytest.mark.filterwarnings("ignore:Incorrect value for Specific Character Set")
@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_header_values_reach_no_warning_log_or_console(path, syntax, caplog, capfd):
    write_dicom(path, SpecificCharacterSet="ISO_2022_IR_6", NumberOfFrames=1)
    if syntax:
        compress(path, syntax)
    caplog.clear()
    with warnings.catch_warnings(record=True) as caught, caplog.at_level(logging.DEBUG, "pydicom"):
        warnings.simplefilter("always")
        np.testing.assert_array_equal(read_radiograph(path).pixels, ramp())
    assert (caught, caplog.text, capfd.readouterr().err) == ([], "", "")


def test_a_decoder_s_error_text_is_not_passed_on(path, monkeypatch):
    def fail(*_, **__):
        raise ValueError(f"Invalid value {PRIVATE['PatientName']}")

    write_dicom(path)
    monkeypatch.setattr(dicom.pydicom, "dcmread", fail)
    with pytest.raises(InputError, match="damaged") as caught:
        read_radiograph(path)
    assert "Secretname" not in str(caught.value)
    assert caught.value.__suppress_context__ and caught.value.__cause__ is None


@pytest.mark.parametrize("syntax", [None, uid.JPEGLosslessSV1, uid.JPEG2000Lossless])
@pytest.mark.parametrize("share", [0.05, 0.3, 0.8, 0.97])
def test_a_file_cut_short_is_an_error(path, syntax, share):
    write_dicom(path, BitsStored=12)
    data = (compress(path, syntax) if syntax else path).read_bytes()
    path.write_bytes(data[: max(int(len(data) * share), 140)])
    with pytest.raises(InputError, match="cut short"):
        read_radiograph(path)


@pytest.mark.parametrize("columns", [60, 70])
def test_a_wrong_width_is_an_error_not_a_sheared_picture(path, columns):
    with pytest.raises(InputError, match="size that its header states"):
        read_radiograph(write_dicom(path, Columns=columns))


def test_a_wrong_width_is_an_error_even_if_the_picture_ends_in_black(path):
    with pytest.raises(InputError, match="size that its header states"):
        read_radiograph(write_dicom(path, np.pad(ramp(), ((0, 12), (0, 0))), Columns=60))


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian])
@pytest.mark.parametrize("zeros", [2, 96, 128, 4096, 2 * 48 * 64, 20000])
def test_zeros_after_the_pixels_are_padding(path, syntax, zeros):
    data = ramp().astype("<u2" if syntax.is_little_endian else ">u2").tobytes() + bytes(zeros)
    np.testing.assert_array_equal(read_radiograph(write_dicom(path, syntax=syntax, PixelData=data)).pixels, ramp())


@pytest.mark.parametrize("syntax", [None, uid.JPEGLosslessSV1])
@pytest.mark.parametrize("zeros", [3, 512, 4099])
def test_zeros_at_the_end_of_the_file_are_ignored(path, syntax, zeros):
    write_dicom(path, BitsStored=12)
    path.write_bytes((compress(path, syntax) if syntax else path).read_bytes() + bytes(zeros))
    np.testing.assert_array_equal(read_radiograph(path).pixels, ramp())


def test_tags_that_simple_writers_leave_out_are_not_needed(path):
    tags = dict.fromkeys(("SamplesPerPixel", "PhotometricInterpretation", "PixelRepresentation", "HighBit"))
    np.testing.assert_array_equal(read_radiograph(write_dicom(path, **tags)).pixels, ramp())


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"PixelData": None}, "no pixel data"),
        ({"PixelData": None, "Rows": None, "SOPClassUID": uid.BasicTextSRStorage}, "no image.*Basic Text SR"),
        ({"Rows": None}, "rows and columns"),
        ({"BitsAllocated": 12}, "12 bits"),
        ({"SamplesPerPixel": 4, "PhotometricInterpretation": "CMYK"}, "colour model"),
        ({"syntax": uid.MPEG4HP41, "PixelData": encapsulate([b"abcd"])}, "video"),
        ({"syntax": uid.JPEG2000MC, "PixelData": encapsulate([b"abcd"])}, "no decoder"),
    ],
)
def test_a_sound_file_that_cannot_be_used_is_not_called_damaged(path, tags, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read_radiograph(write_dicom(path, **tags))
    assert not re.search("damaged|cut short|size", str(caught.value))


@pytest.mark.parametrize(
    ("syntax", "stated", "lossy"),
    [
        (uid.ExplicitVRLittleEndian, None, False),
        (uid.ExplicitVRLittleEndian, "01", True),
        (uid.JPEGBaseline8Bit, "00", True),
        (uid.JPEG2000Lossless, None, False),
        (uid.JPEG2000, None, True),
        (uid.JPEG2000, "00", False),
    ],
)
def test_lossy_compression_is_noted(path, syntax, stated, lossy):
    write_dicom(path, syntax=syntax, LossyImageCompression=stated, PixelData=encapsulate([b"abcd"]))
    assert read_metadata(path).lossy == lossy


@pytest.mark.parametrize(
    ("tags", "bilateral"),
    [
        ({"ImageLaterality": "B"}, True),
        ({"SeriesDescription": "Knee_Bilat PA"}, True),
        ({"SeriesDescription": "Both knees standing"}, True),
        ({"SeriesDescription": "Both knees standing", "ImageLaterality": "L"}, False),
        ({"SeriesDescription": "Knee, both views"}, False),
        ({"StudyDescription": "Knees bilateral"}, False),
    ],
)
def test_a_header_may_say_that_both_knees_are_shown(path, tags, bilateral):
    assert read_radiograph(write_dicom(path, **tags)).bilateral == bilateral


def item(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return [dataset]


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
@pytest.mark.parametrize("where", ["SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"])
def test_functional_groups_are_read_like_the_header(path, where, syntax):
    groups = {
        "FramePixelDataPropertiesSequence": item(ImagerPixelSpacing=[0.2, 0.3]),
        "FrameAnatomySequence": item(FrameLaterality="L"),
        "PixelValueTransformationSequence": item(RescaleSlope=-1, RescaleIntercept=0),
        "PatientOrientationInFrameSequence": item(PatientOrientation=["R", "F"]),
    }
    tags = {"SOPClassUID": uid.EnhancedXRFImageStorage, "NumberOfFrames": 1, "BitsStored": 12, "syntax": syntax}
    film = read_radiograph(write_dicom(path, 4095 - ramp(), **tags, **{where: item(**groups)}))
    assert (film.spacing, film.side, film.mirrored) == (
        Spacing(0.3, 0.2, "ImagerPixelSpacing, uncalibrated"),
        "left",
        True,
    )
    np.testing.assert_array_equal(film.pixels, ramp())
    groups["ProjectionPixelCalibrationSequence"] = item(ObjectPixelSpacingInCenterOfBeam=[0.16, 0.24])
    spacing = read_metadata(write_dicom(path, **tags, **{where: item(**groups)})).spacing
    assert (spacing.x_mm, spacing.y_mm, spacing.calibrated) == (0.24, 0.16, True)


def test_several_frames_point_to_track(path):
    write_dicom(path, np.stack([ramp()] * 4), NumberOfFrames=4)
    with pytest.raises(InputError, match=r"4 frames.*track"):
        read_radiograph(path)
    assert read_metadata(path).frames == 4


def test_too_many_pixels_are_refused_from_the_header(path):
    with pytest.raises(InputError, match="60,000 x 50,000 pixels; the limit"):
        read_radiograph(write_dicom(path, Rows=50000, Columns=60000))


def test_a_deflated_file_is_limited_by_what_it_unpacks_to(path, monkeypatch):
    write_dicom(path, np.zeros((500, 500), np.uint16), syntax=uid.DeflatedExplicitVRLittleEndian)
    monkeypatch.setattr(dicom, "MAX_INFLATED_BYTES", 100_000)
    with pytest.raises(InputError, match="unpacks"):
        read_metadata(path)


def test_an_uncompressed_film_is_held_in_memory_only_as_bytes_and_as_pixels(path):
    write_dicom(path, np.ones((1500, 1250), np.uint16), BitsStored=12, PhotometricInterpretation="MONOCHROME1")
    read_radiograph(path)
    tracemalloc.start()
    film = read_radiograph(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # pydicom holds the file's bytes while it makes the array from them. Any third copy is ours.
    assert peak < 2.1 * film.pixels.nbytes


@pytest.mark.parametrize(
    ("name", "shape", "spacing_mm"),
    [
        ("chest_no_preamble", (440, 440), None),
        ("chest_zero_spacing.dcm", (1955, 1841), None),
        ("dental_jpeg_lossless_lut.dcm", (1576, 1976), 0.15),
        ("leg_jpeg2000_monochrome1.dcm", (1760, 1760), None),
    ],
)
def test_public_files_open(shared_data, name, shape, spacing_mm):
    film = read_radiograph(shared_data / "dicom" / name)
    assert (film.pixels.shape, film.spacing and film.spacing.x_mm) == (shape, spacing_mm)
    assert film.pixels.std() > 50
