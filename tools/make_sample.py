"""Make the demo's radiograph, which is nobody's: two averages of many knees, each warped to their mean shape.

python tools/make_sample.py ../shared/data/whole/images.csv
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import DigitalXRayImageStorageForPresentation, ExplicitVRLittleEndian, generate_uid
from scipy import ndimage
from scipy.interpolate import RBFInterpolator

from KneeLandmarksLib import bundled
from KneeLandmarksLib.core.geometry import Floats, Window, transform
from KneeLandmarksLib.files.images import read_metadata, read_radiograph
from KneeLandmarksLib.files.inputs import find_inputs
from KneeLandmarksLib.inference.locating import locate
from KneeLandmarksLib.inference.model import Model
from KneeLandmarksLib.inference.placing import Fit, doubt_of
from KneeLandmarksLib.inference.prepared_image import PreparedImage

SPACING_MM = 0.3
PLATEAU_MM = 78.0
HALF_PLATE = Window(560, 720, span=560 * SPACING_MM / PLATEAU_MM, centre=(0.0, 0.0))
COARSE = 8


def sharp_knees(manifest: Path, model: Model) -> list[tuple[PreparedImage, Fit]]:
    """The training split's knees that are large and surely landmarked."""
    knees = []
    for item in find_inputs([manifest]):
        if item.columns["split"] == "train" and min(read_metadata(item.path).shape) > 460:
            film = PreparedImage.of(read_radiograph(item.path).pixels)
            fits = [fit for fit, _ in locate(film, model, paired=True)]
            knees += [(film, f) for f in fits if f.pose.width > 150 and doubt_of(f, model.card) < 1]
    return knees


def average(knees: list[tuple[PreparedImage, Fit]], outline: slice) -> Floats:
    """The mean of the knees as right ones, after a thin-plate spline has laid each outline on the mean outline."""
    shapes = np.array([fit.pose.to_unit(fit.points[outline]) for _, fit in knees])
    anchors = np.array([(x, y) for x in (-1.2, 0, 1.2) for y in (-1.5, 1.5)])
    mean = np.concatenate([shapes.mean(axis=0), anchors])
    grid = transform(HALF_PLATE.pixel_to_unit, np.indices(HALF_PLATE.shape)[::-1].transpose(1, 2, 0))
    coarse = grid[::COARSE, ::COARSE]
    centre = np.abs(grid).max(axis=-1) < 0.6
    layers, weights = [], []
    for (film, fit), shape in zip(knees, shapes, strict=True):
        spline = RBFInterpolator(mean, np.concatenate([shape, anchors]) - mean, smoothing=1e-5)
        shifts = spline(coarse.reshape(-1, 2)).reshape(coarse.shape)
        where = np.indices(HALF_PLATE.shape) / COARSE
        shift = np.stack([ndimage.map_coordinates(shifts[..., i], where, order=1, mode="nearest") for i in (0, 1)], -1)
        source = transform(fit.pose.unit_to_image, grid + shift)
        values = ndimage.map_coordinates(film.pixels.astype(float), source.transpose(2, 0, 1)[::-1], order=1)
        values = -values if film.has_dark_bone(fit.inverted) else values
        layers.append((values - values[centre].mean()) / values[centre].std())
        weights.append(np.clip(film.depth(source) / (0.3 * fit.pose.width), 1e-6, 1))
    image = np.average(layers, axis=0, weights=weights)
    # Text that is burned into one film would show through in the mean, so fine detail is kept only at the joint.
    far = np.clip((np.linalg.norm(grid, axis=-1) - 0.72) / 0.12, 0, 1)
    image += far * (ndimage.gaussian_filter(ndimage.median_filter(image, (25, 3)), (6, 2.5)) - image)
    return image + 0.9 * (image - ndimage.gaussian_filter(image, 7))


def plate(right: Floats, left: Floats) -> np.ndarray:
    """Both limbs on one 12-bit plate, fading into its background, with a little noise."""
    fade = np.clip(np.minimum(np.arange(HALF_PLATE.columns), np.arange(HALF_PLATE.columns)[::-1]) / 60, 0, 1)
    halves = [(half - np.percentile(half, 2)).clip(0) * fade for half in (right, left[:, ::-1])]
    image = np.hstack([half / half.max() for half in halves]) ** 1.4
    return np.rint(250 + 3300 * image + np.random.default_rng(0).normal(0, 8, image.shape)).astype(np.uint16)


def write_dicom(pixels: np.ndarray, path: Path) -> None:
    """Store the plate as a DX image that says what it is."""
    header = Dataset()
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    header.SOPClassUID = DigitalXRayImageStorageForPresentation
    header.Modality, header.BodyPartExamined, header.ImageType = "DX", "KNEE", ["DERIVED", "SECONDARY"]
    header.PatientName, header.PatientID = "Synthetic^Average", "synthetic"
    header.SeriesDescription = "Synthetic average of many knees"
    header.ImagerPixelSpacing = [SPACING_MM, SPACING_MM]
    header.set_pixel_data(pixels, "MONOCHROME2", 12)
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        setattr(header, keyword, generate_uid(entropy_srcs=["KneeLandmarks sample", keyword]))
    header.save_as(path, enforce_file_format=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    model = Model.load()
    knees = sharp_knees(parser.parse_args().manifest, model)
    outline = slice(len(model.scheme.landmarks), None)
    write_dicom(plate(average(knees[::2], outline), average(knees[1::2], outline)), bundled.SAMPLE)
    print(f"Averaged {len(knees)} knees into {bundled.SAMPLE}.")


if __name__ == "__main__":
    main()
