"""Exported markups against Slicer's own readers and writers, which run once, in a process of their own."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK
from files.sample_files import (
    CR,
    CT,
    DX,
    RF,
    SECONDARY,
    STORAGE,
    XA,
    full_knee,
    ramp,
    write_dicom,
    write_markups,
    write_volume,
)
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset

from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.files.coordinates import pixels_to_lps
from KneeLandmarksLib.files.images import read_metadata, read_radiograph
from KneeLandmarksLib.files.markups import read_markups
from KneeLandmarksLib.measurement.measure import remeasure

needs_slicer = pytest.mark.skipif(importlib.util.find_spec("slicer") is None, reason="slicer-core is not installed")

IMAGER, PIXEL = {"ImagerPixelSpacing": [0.2, 0.25]}, {"PixelSpacing": [0.1, 0.15]}
NOMINAL, PLACED = {"NominalScannedPixelSpacing": [0.3, 0.35]}, {"ImagePositionPatient": [5, -6, 7]}
CLASSES = {"CR": CR, "DX": DX, "XA": XA, "RF": RF, "SC": SECONDARY, "CT": CT, "word SC": STORAGE + "7.3"}
CLASSES |= {"RT": STORAGE + "481.1", "private": "1.2.392.200036.9999.1", "unstated": None}
SIZES = {"none": {}, "imager": IMAGER, "pixel": PIXEL, "nominal": NOMINAL, "all": IMAGER | PIXEL | NOMINAL | PLACED}
ODD_SIZES = [b"0,143\\0,15", b"0,143", b"0.143", b"0\\0", b"0\\0.2", b"-0.2\\0.25", b""]
COSINES = [(1, 0, 0, 0, 0, -1), (-1, 0, 0, 0, 1, 0), (0.707, 0.707, 0, 0, 0, -1), (0, 2, 0, 0, 0, -2)]
COSINES += [(0,) * 6, (1, 0, 0, 0.5, 0.8, 0), (1, 0, 0, 0.0005, 1, 0)]
OBLIQUE = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3)))[0]
# Far from the origin, where a small error of scale or direction shows.
KNEES = [full_knee("right", (700, 2600), 6), full_knee("left", (2100, 2650), 6)]


def nested(**items):
    dataset = Dataset()
    for keyword, value in items.items():
        setattr(dataset, keyword, [value] if isinstance(value, Dataset) else value)
    return dataset


DICOMS = {
    **{f"{c} {s}": {"SOPClassUID": CLASSES[c], **SIZES[s]} for c in CLASSES for s in SIZES},
    **{
        f"{c} odd {i}": {"SOPClassUID": CLASSES[c], "ImagerPixelSpacing": size, "PixelSpacing": size}
        for c in ("DX", "SC")
        for i, size in enumerate(ODD_SIZES)
    },
    **{f"cosines {i}": {**SIZES["all"], "ImageOrientationPatient": list(each)} for i, each in enumerate(COSINES)},
    "monochrome1": {**IMAGER, "PhotometricInterpretation": "MONOCHROME1"},
    "implicit": {**IMAGER, "syntax": uid.ImplicitVRLittleEndian},
    "functional groups": {
        "SOPClassUID": STORAGE + "7.3",
        "NumberOfFrames": 1,
        "SharedFunctionalGroupsSequence": [
            nested(
                PixelMeasuresSequence=nested(**PIXEL, SliceThickness=1),
                PlaneOrientationSequence=nested(ImageOrientationPatient=list(COSINES[0])),
            )
        ],
        "PerFrameFunctionalGroupsSequence": [nested(PlanePositionSequence=nested(**PLACED))],
    },
}
BARE = {f"bare {modality}": {"SOPClassUID": None, "Modality": modality, **SIZES["all"]} for modality in ("CR", "OT")}
LAYOUTS = {
    "flat": {"spacing": (0.15, 0.2), "origin": (3, -4)},
    "mirrored": {"pixels": ramp()[None], "spacing": (0.15, 0.2, 1), "direction": np.diag([-1, 1, 1])},
    "oblique": {"pixels": ramp()[None], "spacing": (0.15, 0.2, 3), "origin": (9, 8, -7), "direction": OBLIQUE},
    "coronal": {"pixels": ramp()[:, None], "spacing": (0.15, 3, 0.2), "origin": (9, 8, -7)},
}
VOLUMES = {layout + suffix: LAYOUTS[layout] for layout in LAYOUTS for suffix in (".nrrd", ".nii.gz", ".mha")}
SAVED = {"unedited": {}, "in RAS": {"ras": True}, "as fcsv": {"suffix": ".fcsv"}}
SAVED |= {"edited": {"moves": [[0, 8, [-1, 0, 0]], [0, 3, None], [1, 12, [0, 0.4, 0]]]}}
SAVED |= {"edited fcsv": {"moves": [[0, 3, None]], "suffix": ".fcsv", "ras": True}}


def export(image, path):
    film = read_radiograph(image)
    knees = [remeasure(knee) for knee in KNEES]
    write_markups(path, knees, image=str(image), pixel_to_lps=film.pixel_to_lps, verdicts=["accepted"])
    return {"image": str(image), "markups": str(path)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("slicer")


@pytest.fixture(scope="module")
def answers(folder):
    images = {name: write_dicom(folder / name / "a.dcm", **tags) for name, tags in (DICOMS | BARE).items()}
    for name in BARE:
        data = images[name].read_bytes()
        images[name].write_bytes(data[144 + int.from_bytes(data[140:144], "little") :])
    images |= {name: write_volume(folder / name, **layout) for name, layout in VOLUMES.items()}
    jobs = {name: export(image, folder / f"{name}.mrk.json") for name, image in images.items()}
    jobs["fcsv"] = export(images["cosines 2"], folder / "a.fcsv")
    for name, job in SAVED.items():
        (folder / name).mkdir()
        jobs[name] = jobs["DX imager"] | {"save_to": str(folder / name), "suffix": ".mrk.json"} | job
    (folder / "jobs.json").write_text(json.dumps(jobs))
    command = [sys.executable, Path(__file__).with_name("slicer_probe.py"), folder / "jobs.json", folder / "out.json"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads((folder / "out.json").read_text())


@needs_slicer
@pytest.mark.parametrize("name", [*DICOMS, *BARE, *VOLUMES, "fcsv"])
def test_markups_land_on_the_volume_that_slicer_reads(answers, name):
    found = np.vstack([node["ijk"] for node in answers[name]["nodes"]])
    parts = [(k.points_px,) if name == "fcsv" else (k.points_px, k.margins.femur_px, k.margins.tibia_px) for k in KNEES]
    expected = np.insert(np.vstack([each for part in parts for each in part]), 1 if "coronal" in name else 2, 0, axis=1)
    assert np.abs(found - expected).max() < 0.005


@needs_slicer
def test_each_knee_is_a_labelled_coloured_list_and_two_curves(answers):
    nodes = answers["DX imager"]["nodes"]
    assert [node["type"] for node in nodes] == ["Fiducial", "Curve", "Curve"] * 2
    assert tuple(nodes[0]["labels"]) == KNEE_LANDMARKS and nodes[3]["name"].startswith("Knee 2 left")
    np.testing.assert_allclose(
        [nodes[0]["colour"], nodes[3]["colour"]], [(0.9, 0.62, 0), (0.34, 0.71, 0.91)], atol=0.01
    )


@needs_slicer
@pytest.mark.parametrize("name", ["unedited", "in RAS", "as fcsv"])
def test_nodes_that_slicer_saved_give_the_same_measurements(answers, folder, name):
    (marked,) = read_markups(sorted((folder / name).iterdir()))
    assert marked.image == folder / "DX imager" / "a.dcm"
    assert marked.knees[0].exported.limbs[0].decisions.verdict == "accepted"
    for each, knee in zip(marked.knees, KNEES, strict=True):
        expected = remeasure(knee).measurements
        assert "jsw_x250_mm" in expected
        assert remeasure(each.knee).measurements == pytest.approx(expected, abs=0.001)
        assert (each.knee.side, each.knee.reasons, each.knee.spacing) == (knee.side, knee.reasons, knee.spacing)


@needs_slicer
@pytest.mark.parametrize("with_export", [False, True])
def test_edits_made_in_slicer_come_back(answers, folder, with_export):
    (marked,) = read_markups([*sorted((folder / "edited").iterdir()), *[folder / "DX imager.mrk.json"] * with_export])
    knee, before = marked.knees[0].knee, KNEES[0]
    np.testing.assert_allclose(knee.points_px[8] - before.points_px[8], (4, 0), atol=1e-3)
    np.testing.assert_allclose(knee.margins.femur_px[12] - before.margins.femur_px[12], (0, -2), atol=1e-3)
    assert np.flatnonzero(np.isnan(knee.points_px[:, 0])).tolist() == [3]


@needs_slicer
def test_a_point_unset_in_a_fcsv_stays_unset(answers, folder):
    (marked,) = read_markups(sorted((folder / "edited fcsv").iterdir()))
    assert np.flatnonzero(np.isnan(marked.knees[0].knee.points_px[:, 0])).tolist() == [3]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, options) for name in ("a.png", "a.jpg", "a.tif") for options in ({}, {"dpi": (150, 300)})),
        *(("a.tif", {"tiffinfo": {274: orientation}}) for orientation in range(2, 9)),
        *(("a.tif", {"resolution": 50, "resolution_unit": unit}) for unit in (1, 3)),
        ("a.tif", {"resolution": 50}),
        ("itk.png", None),
    ],
)
def test_a_picture_has_the_geometry_that_itk_gives_it(tmp_path, name, options):
    """slicer-core has no picture readers; the desktop's are ITK's."""
    pixels = ramp(8) // 2
    pixels[9, 20] = 255
    if options is None:
        write_volume(tmp_path / name, pixels, spacing=(0.15, 0.2))
    else:
        Image.fromarray(pixels).save(tmp_path / name, **options)
    image = SimpleITK.ReadImage(str(tmp_path / name))
    grey = np.atleast_3d(SimpleITK.GetArrayFromImage(image))[..., 0]
    row, column = divmod(int(grey.argmax()), image.GetWidth())
    found = pixels_to_lps((20, 9), read_metadata(tmp_path / name).pixel_to_lps)
    np.testing.assert_allclose(found, (*image.TransformIndexToPhysicalPoint((column, row)), 0), atol=1e-4)
