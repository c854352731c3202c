"""Each knee's standard crop as a PNG, and `crops.csv`."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from ..cohort.films import with_polarity
from ..core.crop import PIXELS, SIZE_MM, Crop, check_crop_options
from ..core.errors import InputError
from ..core.finding import COMPARTMENTS
from ..core.geometry import scaling, transform
from ..core.knee import Knee, Reason
from ..core.knee_scheme import TYPICAL_PLATEAU_MM
from ..core.sampling import sample
from ..files.outputs import Outputs
from ..measurement.regions import filled
from ..report.overlay.view import placed
from ..report.readings import Cells
from .burned_text import text_mask
from .exporter import Film, ReviewedKnee
from .knee_table import KneeExporter

# film_x = x0 + x_per_column * column + x_per_row * row, and likewise film_y.
_MAP = ("x_per_column", "x_per_row", "x0", "y_per_column", "y_per_row", "y0")
_DESCRIBING = ("pixel_mm", "scale_source", "black", "white", "off_film_share", "covered_share")
# A crop is of no use once more than this share of its landmarks is covered.
_MOST_HIDDEN = 0.2
# The corners of the joint with its bones' ends, in the plateau's frame.
_JOINT_MM = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (50, 32)


@dataclass(frozen=True)
class CropExporter(KneeExporter):
    """`crops/NAME.N.png` for knee number N. The options are those of `Knee.crop`; `patches` adds each compartment's."""

    size_mm: float = SIZE_MM
    pixels: int = PIXELS
    bits: int = 8
    patches: bool = False
    kind, tables = "crops", ("crops.csv",)

    def __post_init__(self) -> None:
        check_crop_options(self.size_mm, self.pixels, self.bits)

    def file_columns(self) -> list[str]:
        return [f"{prefix}crop" for prefix in self._prefixes()]

    def own_columns(self) -> list[str]:
        return [*_DESCRIBING, *(prefix + name for prefix in self._prefixes() for name in _MAP)]

    def make_knee(self, film: Film, knee: ReviewedKnee) -> tuple[dict[str, bytes], Cells]:
        found = with_polarity(knee.limb.knee, film.radiograph)
        crop = found.crop(film.radiograph, size_mm=self.size_mm, pixels=self.pixels, bits=self.bits)
        covered = text_cover(film.radiograph.pixels, found, crop) if film.anonymous else np.zeros_like(crop.on_film)
        crop = replace(crop, pixels=crop.pixels * ~covered)
        shares = (round(float(each.mean()), 4) for each in (~crop.on_film, covered))
        described = crop.pixel_mm, crop.scale_source, round(crop.black, 4), round(crop.white, 4), *shares
        files: dict[str, bytes] = {}
        cells: Cells = dict(zip(_DESCRIBING, described, strict=True))
        for prefix, compartment in self._prefixes().items():
            picture = crop.patch(compartment) if compartment else crop
            # A folder for each kind of picture, since loaders of data sets take whole folders.
            path = f"{compartment or 'crops'}/{film.name}.{knee.number}.png"
            Image.fromarray(picture.pixels).save(content := io.BytesIO(), "PNG", compress_level=1)
            files[path], cells[f"{prefix}crop"] = content.getvalue(), path
            cells |= zip((prefix + name for name in _MAP), picture.to_film[:2].ravel().tolist(), strict=True)
        return files, cells

    def finish(self, outputs: Outputs, notes: Mapping[str, Any], films: Iterable[Film]) -> None:
        super().finish(outputs, notes, films)
        if (film := next(iter(films), None)) and film.anonymous:
            covered = sum(knee["own"]["covered_share"] > 0 for knees in notes.values() for knee in knees)
            outputs.notices.append(
                f"Crops on which something like text was covered: {covered:,}; see covered_share. "
                "Look through all crops for text before you share them."
            )

    def _prefixes(self) -> dict[str, str]:
        """The compartment of each of a knee's pictures, or "" for the whole, by what its columns start with."""
        return {"": ""} | {f"{name}_": name for name in COMPARTMENTS if self.patches}


def text_cover(film: np.ndarray, knee: Knee, crop: Crop) -> np.ndarray:
    """Which pixels of a crop may show text. It is sought among the film's own pixels, where it is sharp and level."""
    size, points_px = len(crop.pixels), placed(knee.points_px)
    # However small the crop is, the whole joint sets what counts as calm.
    around = np.vstack([crop.points_to_film([(x, y) for x in (-1, size) for y in (-1, size)]), points_px])
    (left, top), (right, bottom) = np.clip([around.min(0), around.max(0) + 1], 0, film.shape[::-1]).astype(int)
    # What is finer than both the crop and the standard crop cannot be read on either.
    px_per_mm = np.linalg.norm(knee.plateau_frame.to_film[:2, :2], axis=1).min()
    skip = max(int(px_per_mm * min(crop.pixel_mm, SIZE_MM / PIXELS)), 1)
    pixels, from_film = film[top:bottom:skip, left:right:skip], np.linalg.inv(scaling(skip, skip, (left, top)))
    joint = np.zeros(pixels.shape, bool)
    box, inside = filled(transform(from_film @ knee.plateau_frame.to_film, _JOINT_MM), pixels.shape)
    joint[box] = inside
    film_range, marks = float(film.max()) - float(film.min()), transform(from_film, points_px)
    mask = text_mask(pixels, film_range or 1.0, TYPICAL_PLATEAU_MM * px_per_mm / skip, marks, joint)
    columns, rows = np.clip(marks, 0, np.subtract(mask.shape[::-1], 1)).astype(int).T
    if mask[rows, columns].mean() > _MOST_HIDDEN or (Reason.DRAWN_ON in knee.reasons and not mask.any()):
        raise InputError("Text or metal seems to lie on the joint, and a crop that is meant for sharing shows no text.")
    return (sample(mask.astype(np.float32), from_film @ crop.to_film, (size, size)) > 0) & crop.on_film
