"""An 8-bit copy of a model folder, scaled for what its networks see on typical images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..inference.card import Card
from ..inference.locating import locate
from ..inference.model import Model
from ..inference.networks import LANDMARK_NETWORKS, Networks, is_quantised, weights_file
from ..inference.prepared_image import PreparedImage
from .companion_tables import CompanionTables
from .landmarks.validation import read_film
from .model_folder import Exported, write_model
from .quantising import quantise
from .transforms.metal import paint_replacement

# More images only widen the ranges, by their odd extremes.
_MOST_IMAGES = 32
# Metal drives features far past their usual range. Clipped there, they would weaken the implant logit.
_PAINTED_SHARE = 0.4


class _Recorder(Networks):
    """Networks that keep every image that they are given."""

    def __init__(self, graphs: Mapping[str, bytes]) -> None:
        super().__init__(graphs, threads=1)
        self.seen: dict[str, list[np.ndarray]] = {}

    def run(self, name: str, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        self.seen.setdefault(name, []).append(inputs["image"])
        return super().run(name, inputs)


def quantise_model(folder: Path, images: Sequence[Path], out: Path) -> Card:
    """Write the model in `folder` to the new folder `out`, with 8-bit networks. No image of a test split is used."""
    model = Model.load(folder)
    if out.exists():
        raise InputError(f"{out} exists already, and is left as it is. Choose another folder.")
    card, graphs = model.card, model.networks.graphs
    floating = [name for name in graphs if name in LANDMARK_NETWORKS and not is_quantised(graphs[name])]
    if not floating:
        raise InputError(f"The model in {folder} has 8-bit networks already.")
    model.networks = recorder = _Recorder(graphs)
    _locate_on_typical_images(model, images)
    if not set(floating) <= set(recorder.seen):
        raise InputError("The model finds nothing in these images, so they cannot scale its networks.")
    exported = {}
    for name in floating:
        weights = weights_file(folder, name)
        graph = quantise(graphs[name], recorder.seen[name])
        exported[name] = Exported(graph, weights.read_bytes() if weights.exists() else None)
    origin = f"that of {card.identity}, in 8 bits"
    return write_model(
        replace(card, about={**card.about, "quantised": True}), out, exported, base=folder, origin=origin
    )


def _locate_on_typical_images(model: Model, images: Sequence[Path]) -> None:
    rng, inputs = np.random.default_rng(0), CompanionTables(images).unlabelled(images)
    for index in rng.permutation(len(inputs))[:_MOST_IMAGES]:
        film = read_film(inputs[index].path)
        for fit, _ in locate(film, model, paired=False):
            if model.card.knows_implants and rng.random() < _PAINTED_SHARE:
                bone_bright = film.pixels.astype(np.float32) * (-1 if film.has_dark_bone(fit.inverted) else 1)
                painted = paint_replacement(bone_bright / np.ptp(bone_bright), fit.pose, rng)
                locate(PreparedImage.of(painted, film.aspect), model, paired=False)
