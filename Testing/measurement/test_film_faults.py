from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from benchmarks import film_alterations
from benchmarks.joint_phantoms import Phantom
from KneeLandmarksLib import Reason, bundled, detect
from KneeLandmarksLib.core.sampling import stretch
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.measurement.frame import framed_outline
from KneeLandmarksLib.measurement.seams import has_seam

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
real = pytest.mark.skipif(not DATA.is_dir(), reason="needs the real radiographs in ../shared/data")
WIDTHS = ("jsw_x250_mm", "jsw_min_medial_mm", "jsw_x800_mm")
CAUSES = {
    **dict.fromkeys(("line", "caliper", "arrow", "text"), Reason.DRAWN_ON),
    "clipped": Reason.CLIPPED,
    "motion": Reason.BLURRED,
    "seam": Reason.SEAM,
}


def widths(knee):
    return [knee.measurements[name] for name in WIDTHS]


@pytest.fixture(scope="module")
def sample():
    """The synthetic sample's right knee: its 8-bit pixels, and its result."""
    radiograph = read_radiograph(bundled.SAMPLE)
    pixels = np.rint(255 * stretch(radiograph.pixels[:, : radiograph.pixels.shape[1] // 2], 0)).astype(np.uint8)
    (knee,) = detect(pixels, spacing_mm=radiograph.spacing.x_mm)
    assert knee.status == "ok"
    return pixels, knee


@pytest.mark.parametrize("alter", film_alterations.ALTERATIONS)
def test_an_altered_film_gives_the_clean_widths_or_names_the_cause(sample, alter):
    pixels, clean = sample
    films = [alter(pixels, clean, np.random.default_rng(seed)) for seed in range(3)]
    knees = [knee for film in films for knee in detect(film, spacing_mm=clean.spacing.x_mm)]
    assert len(knees) == 3
    # A curve so steep that it wipes out the band has no reason of its own.
    cause = CAUSES.get(alter.__name__, Reason.DOUBTFUL_MARGIN)
    unnamed = [knee for knee in knees if cause not in knee.reasons]
    assert alter.__name__ in CAUSES or [knee.status for knee in unnamed].count("ok") >= 2
    for knee in unnamed:
        # The sample is a mean of many knees, so its tibial band is fainter than any real one's.
        assert widths(knee) == pytest.approx(widths(clean), abs=0.5)


@pytest.mark.parametrize(("angle_deg", "size_mm"), [(0, 0.3), (4, 0.12), (93, 0.2)])
def test_a_seam_of_a_few_percent_is_found_and_a_level_plateau_is_none(angle_deg, size_mm):
    phantom = Phantom(angle_deg=angle_deg, spacing_mm=(size_mm, size_mm), band=0.7, noise=0.01)
    pixels, frame = phantom.radiograph().pixels.astype(float), framed_outline(phantom.knee()).frame
    assert not has_seam(pixels, 1, frame)
    (pixels.T if angle_deg > 45 else pixels)[len(pixels) // 2 :] *= 1.04
    assert has_seam(pixels, 1, frame)


def test_a_screw_under_the_plateau_is_hardware(sample):
    pixels, clean = sample
    lateral, medial = (np.add(clean.landmarks_px[name], (0, 18 / clean.spacing.x_mm)) for name in ("T1", "T7"))
    image = Image.fromarray(pixels // 4 * 3)
    ImageDraw.Draw(image).line([*lateral, *medial], 255, round(5 / clean.spacing.x_mm))
    (knee,) = detect(np.asarray(image), spacing_mm=clean.spacing.x_mm)
    assert Reason.HARDWARE in knee.reasons


@real
@pytest.mark.parametrize(
    ("name", "reason"),
    [("images/fracatlas_IMG0002322.jpg", "growth_plates"), ("images/fracatlas_IMG0002567.jpg", "hardware")],
)
def test_a_real_child_and_a_real_nail_are_named(name, reason):
    assert any(reason in knee.reasons for knee in detect(DATA / "limbs" / name))


@real
@pytest.mark.parametrize(("name", "cause"), [("drawn_on.png", "drawn_on"), ("clipped.png", "clipped"), ("raw.dcm", "")])
def test_real_faults_give_the_plain_widths_or_name_the_cause(name, cause):
    plain = detect(DATA / "faults" / "plain.dcm")
    assert [knee.status for knee in plain] == ["ok", "ok"]
    for knee, expected in zip(detect(DATA / "faults" / name, spacing_mm=0.3), plain, strict=True):
        if cause not in knee.reasons:
            assert widths(knee) == pytest.approx(widths(expected), abs=0.2)
