"""An 8-bit copy of a model folder, scaled for what its networks see on typical images."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats
from ..files.atomic import write_bytes
from ..files.images import read_radiograph
from ..files.inputs import find_inputs
from ..inference.card import CARD_FILE, GRAPH_FILES, WEIGHT_FILES, Card, digest_of, read_card
from ..inference.locating import locate
from ..inference.model import Model
from ..inference.prepared_image import PreparedImage
from .companion_tables import is_test
from .implants import paint_replacement
from .quantising import quantise

# More images only widen the ranges, by their odd extremes.
_MOST_IMAGES = 32
# Metal drives features far past their usual range. Clipped there, they would weaken the implant logit.
_PAINTED_SHARE = 0.4


class _Recorder(Model):
    """A model that keeps every input of its two networks."""

    def __init__(self, card: Card, finder_graph: bytes, placer_graph: bytes) -> None:
        super().__init__(card, finder_graph, placer_graph, threads=1)
        self.seen: dict[str, list[np.ndarray]] = {stage: [] for stage in GRAPH_FILES}

    def run_finder(self, image: np.ndarray) -> np.ndarray:
        self.seen["finder"].append(image[None, None])
        return super().run_finder(image)

    def run_placer(self, crop: np.ndarray, *, early: bool = False) -> tuple[Floats, Floats, float]:
        self.seen["placer"].append(crop[None, None])
        return super().run_placer(crop, early=early)


def quantise_model(folder: Path, images: Sequence[Path], out: Path) -> Card:
    """Write the model in `folder` to the new folder `out`, with 8-bit networks. No image of a test split is used."""
    card = Model.load(folder).card
    if out.exists():
        raise InputError(f"{out} exists already, and is left as it is. Choose another folder.")
    if card.about.get("quantised"):
        raise InputError(f"The model in {folder} has 8-bit networks already.")
    graphs = {stage: (folder / name).read_bytes() for stage, name in GRAPH_FILES.items()}
    seen = _typical_inputs(_Recorder(card, *graphs.values()), images)
    if not seen["placer"]:
        raise InputError("The model finds nothing in these images, so they cannot scale its networks.")
    graphs = {stage: quantise(graph, seen[stage]) for stage, graph in graphs.items()}
    for stage, graph in graphs.items():
        write_bytes(out / GRAPH_FILES[stage], graph)
        shutil.copyfile(folder / WEIGHT_FILES[stage], out / WEIGHT_FILES[stage])
    card = replace(card, digest=digest_of(*graphs.values()), about={**card.about, "quantised": True})
    write_bytes(out / CARD_FILE, card.to_json().encode())
    return read_card(out)


def _typical_inputs(model: _Recorder, images: Sequence[Path]) -> dict[str, list[np.ndarray]]:
    rng, inputs = np.random.default_rng(0), [item for item in find_inputs(images) if not is_test(item)]
    for index in rng.permutation(len(inputs))[:_MOST_IMAGES]:
        radiograph = read_radiograph(inputs[index].path)
        film = PreparedImage.of(radiograph.pixels, radiograph.aspect)
        for fit, _ in locate(film, model, paired=False):
            if model.card.knows_implants and rng.random() < _PAINTED_SHARE:
                bone_bright = film.pixels.astype(np.float32) * (-1 if film.has_dark_bone(fit.inverted) else 1)
                painted = paint_replacement(bone_bright / np.ptp(bone_bright), fit.pose, rng)
                locate(PreparedImage.of(painted, film.aspect), model, paired=False)
    return model.seen
