"""Each knee's regions as label maps, and `regions.csv` with its texture and its shape."""

from __future__ import annotations

import io
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.finding import COMPARTMENTS
from ..core.geometry import Floats
from ..core.knee import Knee
from ..core.radiograph import Radiograph
from ..files.formats import image_format
from ..files.outputs import Outputs
from ..inference.card import Card, read_card
from ..measurement.regions import LAYERS, label_map, region_polygons
from ..measurement.shape import MODES, bones_of, mode_amounts
from ..measurement.texture import COARSEST_PIXEL_MM, DIRECTIONS, SCALES_MM, fractal_signature
from ..report.readings import Cells
from .exporter import Film, ReviewedKnee
from .knee_table import KneeExporter

MODES_PICTURE = "shape_modes.png"
_MODE_COLUMNS = tuple(f"shape_mode_{number}" for number in range(1, MODES + 1))
# The picture shows each mode this many SDs to either side of the mean.
_SHOWN_SDS = 3


@dataclass(frozen=True)
class RegionExporter(KneeExporter):
    """`regions/NAME.N.LAYER-label.nrrd` for knee number N. Slicer takes a file with that ending for a label map."""

    kind, tables = "regions", ("regions.csv", MODES_PICTURE)

    def why_not(self, film: Film, knee: ReviewedKnee) -> str:
        return super().why_not(film, knee) or "The joint has been replaced." * knee.row.replaced

    def file_columns(self) -> list[str]:
        return [f"{layer}_mask" for layer in LAYERS]

    def own_columns(self) -> list[str]:
        texture = (name for each in COMPARTMENTS for way in DIRECTIONS for name in _texture_columns(each, way))
        described = ("model", "scale_source", "lossy_compression")
        return [*described, "shape_score", *_MODE_COLUMNS, "shape_reason", *texture, "texture_reason"]

    def make_knee(self, film: Film, knee: ReviewedKnee) -> tuple[dict[str, bytes], Cells]:
        found, radiograph = knee.limb.knee, film.radiograph
        polygons, files = region_polygons(found), {}
        cells: Cells = {"model": found.model, "scale_source": found.plateau_frame.scale_source}
        cells["lossy_compression"] = int(radiograph.lossy)
        for layer in LAYERS:
            cells[f"{layer}_mask"] = path = f"regions/{film.name}.{knee.number}.{layer}-label.nrrd"
            files[path] = _nrrd(label_map(polygons, layer, radiograph.pixels.shape), film)
        return files, cells | _shape_cells(found, film) | _texture_cells(found, polygons, radiograph)

    def finish(self, outputs: Outputs, notes: Mapping[str, Any], films: Iterable[Film]) -> None:
        super().finish(outputs, notes, films)
        models = {knee["own"]["model"] for knees in notes.values() for knee in knees if _MODE_COLUMNS[0] in knee["own"]}
        cards: dict[str, Card] = {}
        for film in films if models else ():
            cards |= {card.identity: card for card in _cards(film.model) if card.identity in models}
            if len(cards) == len(models):
                break
        if cards:
            with outputs.replacing(MODES_PICTURE) as path:
                path.write_bytes(_modes_picture(list(cards.values())))
        else:
            outputs.remove(MODES_PICTURE)


def _nrrd(labels: np.ndarray, film: Film) -> bytes:
    """A label map with the geometry of the film's file. PyRadiomics also wants as many axes as ITK reads from that."""
    import SimpleITK

    from ..files.volumes import itk_axes

    axes = itk_axes(film.path, kind) if film.path and (kind := image_format(film.path)) else 2
    geometry = film.sheet.record.pixel_to_lps
    steps = geometry[:axes, :axes]
    image, sizes = SimpleITK.GetImageFromArray(labels[None] if axes == 3 else labels), np.linalg.norm(steps, axis=0)
    image.SetSpacing(sizes.tolist())
    image.SetDirection((steps / sizes).ravel().tolist())
    image.SetOrigin(geometry[:axes, 3].tolist())
    with tempfile.TemporaryDirectory() as folder:
        SimpleITK.WriteImage(image, path := Path(folder, "labels.nrrd"), useCompression=True, compressionLevel=1)
        return path.read_bytes()


def _texture_columns(compartment: str, direction: str) -> list[str]:
    """The mean over the scales, and then each scale's."""
    name = f"fd_{compartment}_{direction}"
    return [name, *(f"{name}_{round(1000 * scale)}um" for scale in SCALES_MM)]


def _texture_cells(knee: Knee, polygons: Mapping[str, Floats], radiograph: Radiograph) -> Cells:
    if not knee.spacing:
        return {"texture_reason": "The image has no pixel size."}
    if (size_mm := round(max(knee.spacing.x_mm, knee.spacing.y_mm), 4)) > COARSEST_PIXEL_MM:
        return {"texture_reason": f"Pixels of {size_mm:g} mm are too coarse; texture needs {COARSEST_PIXEL_MM:g} mm."}
    if knee.stretch != 1:
        return {"texture_reason": "The picture was resized out of shape, which changes its texture."}
    cells: Cells = {}
    reasons, last_px = [], np.subtract(radiograph.pixels.shape[::-1], 1)
    for compartment in COMPARTMENTS:
        polygon_px = polygons.get(f"{compartment}_subchondral")
        if polygon_px is None or (polygon_px < 0).any() or (polygon_px > last_px).any():
            reasons.append(f"The {compartment} region is not whole on the image.")
            continue
        signature = fractal_signature(radiograph.pixels, polygon_px, knee.plateau_frame)
        if not np.isfinite(list(signature.values())).all():
            reasons.append(f"The {compartment} region is flat, as where the image's window clips it.")
            continue
        for direction, values in signature.items():
            rounded = np.round([values.mean(), *values], 3).tolist()
            cells |= zip(_texture_columns(compartment, direction), rounded, strict=True)
    return cells | {"texture_reason": " ".join(reasons)}


@cache
def _card(folder: Path | None) -> Card:
    return read_card(folder)


def _cards(own: Path | None) -> Iterator[Card]:
    """The cards that are at hand: that of the user's model, and the bundled one."""
    for folder in dict.fromkeys((own, None)):
        with suppress(InputError):
            yield _card(folder)


def _shape_cells(knee: Knee, film: Film) -> Cells:
    if (score := knee.measurements.get("shape_score")) is None:
        return {"shape_reason": "The model that read this knee has no shape model."}
    modes = next((card.shape_modes for card in _cards(film.model) if card.identity == knee.model), None)
    if modes is None or (amounts := mode_amounts(knee, modes)) is None:
        reason = f"The modes are those of the model {knee.model}, which is not at hand. Run update."
        return {"shape_score": round(score, 3), "shape_reason": reason}
    return {"shape_score": round(score, 3), **dict(zip(_MODE_COLUMNS, amounts.round(3).tolist(), strict=False))}


def _modes_picture(cards: list[Card]) -> bytes:
    """A row of modes for each model."""
    from matplotlib.figure import Figure

    from ..measurement.curves import spline

    figure = Figure(figsize=(3.4 * MODES, 3.4 * len(cards)), layout="constrained")
    for card, row in zip(cards, figure.subfigures(len(cards), squeeze=False)[:, 0], strict=True):
        assert card.scheme.shape and card.shape_modes is not None
        mean = np.array(card.scheme.shape.mean)
        row.suptitle(f"The shape modes of {card.identity}, on a right knee: lateral is at the left")
        for name, mode, axes in zip(_MODE_COLUMNS, card.shape_modes, row.subplots(1, MODES), strict=False):
            for sds, colour in ((0, "#999999"), (-_SHOWN_SDS, "#0072b2"), (_SHOWN_SDS, "#d55e00")):
                femur, tibia = map(spline, bones_of((mean + sds * mode).reshape(-1, 2)))
                axes.plot(*femur.T, color=colour, label=f"{sds:+} SD" if sds else "mean of grade 0")
                # Apart, since the gap is no part of a mode.
                axes.plot(*(tibia + np.array([0, 0.06])).T, color=colour)
            axes.set(title=name, aspect="equal", ylim=(0.4, -0.5), xlim=(-0.6, 0.6))
            axes.set_axis_off()
        row.legend(*axes.get_legend_handles_labels(), loc="lower center", ncols=3, frameon=False)
    figure.savefig(content := io.BytesIO(), format="png", dpi=110)
    return content.getvalue()
