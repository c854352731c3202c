import numpy as np
import pytest
import SimpleITK
from files.sample_files import STORAGE, ramp, write_dicom

from KneeLandmarksLib import bundled, detect
from KneeLandmarksLib.core.radiograph import pixel_digest
from KneeLandmarksLib.files.images import read_metadata, read_radiograph

RAW = {"PresentationIntentType": "FOR PROCESSING", "PixelIntensityRelationship": "LIN"}
ATTENUATION = 3.0 * ramp() / 4095
BEAM = np.rint(16000 * np.exp(-ATTENUATION)).astype(np.uint16)


def write_raw(path, stored=BEAM, sign=1, **tags):
    return write_dicom(path, stored, **RAW | {"PixelIntensityRelationshipSign": sign, "BitsStored": 14} | tags)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("rescale", [{}, {"RescaleSlope": 2, "RescaleIntercept": -100}])
@pytest.mark.parametrize("dtype", [np.uint16, np.int16])
def test_the_sign_alone_says_which_way_the_beam_grows(tmp_path, sign, photometric, rescale, dtype):
    highest = 2**15 - 1
    stored = (BEAM if sign > 0 else highest - BEAM).astype(dtype)
    bits = 15 if dtype is np.uint16 else 16
    path = write_raw(
        tmp_path / "a.dcm", stored, sign, PhotometricInterpretation=photometric, BitsStored=bits, **rescale
    )
    np.testing.assert_allclose(read_radiograph(path).pixels, ATTENUATION, atol=1e-3)
    as_slicer_reads_it = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))[0]
    np.testing.assert_allclose(
        read_metadata(path).raw_in_slicer.attenuation(as_slicer_reads_it), ATTENUATION, atol=1e-3
    )


@pytest.mark.parametrize(
    ("border", "tags"),
    [
        ((0, 0), {"PixelPaddingValue": 0}),
        ((16383, 16383), {"PixelPaddingValue": 16383}),
        ((1, 9), {"PixelPaddingValue": 0, "PixelPaddingRangeLimit": 10}),
        ((1, 9), {"PixelPaddingValue": 10, "PixelPaddingRangeLimit": 0}),
    ],
)
def test_padding_is_black_and_takes_no_part(tmp_path, border, tags):
    pixels = read_radiograph(write_raw(tmp_path / "a.dcm", np.pad(BEAM, 4, constant_values=border), **tags)).pixels
    np.testing.assert_allclose(pixels, np.pad(ATTENUATION, 4), atol=1e-3)


def test_a_dead_pixel_is_no_brighter_than_the_rest(tmp_path):
    stored = BEAM.copy()
    stored[20, 20] = 0
    assert read_radiograph(write_raw(tmp_path / "a.dcm", stored)).pixels.max() == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize(
    ("tags", "is_raw"),
    [
        ({"PresentationIntentType": "FOR PRESENTATION"}, False),
        ({"PresentationIntentType": None}, False),
        ({"PresentationIntentType": None, "SOPClassUID": STORAGE + "1.1.1"}, True),
        ({"PixelIntensityRelationship": "LOG"}, False),
    ],
)
def test_only_a_linear_film_for_processing_is_raw(tmp_path, tags, is_raw):
    film = read_radiograph(write_raw(tmp_path / "a.dcm", **tags))
    np.testing.assert_allclose(film.pixels, ATTENUATION if is_raw else BEAM, atol=1e-3)
    assert film.picture == pixel_digest(BEAM), "Stored reviews are tied to the digest of the file's values."


def test_a_raw_film_has_the_widths_of_the_processed_one(tmp_path):
    film = read_radiograph(bundled.SAMPLE)
    beam = np.rint(16000 * np.exp(-3 * (film.pixels / film.pixels.max()))).astype(np.uint16)
    path = write_raw(tmp_path / "a.dcm", beam, PhotometricInterpretation="MONOCHROME1", PixelSpacing=[0.3, 0.3])
    for knee, reference in zip(detect(path), detect(film), strict=True):
        # Without the logarithm, the gap is 0.13 mm too narrow. The relative term is for the widths of whole bones,
        # whose ends the 8-bit placer moves by a tenth of a pixel when the grey values are rounded otherwise.
        expected = {name: pytest.approx(value, abs=0.02, rel=0.001) for name, value in reference.measurements.items()}
        # Noise of a five-hundredth of a grey level already moves these two by 0.06.
        expected |= {name: pytest.approx(reference.measurements[name], abs=0.1) for name in ("fta_deg", "shape_score")}
        assert knee.measurements == expected
