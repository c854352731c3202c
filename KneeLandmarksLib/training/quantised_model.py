"""An 8-bit copy of a model folder, scaled for what its networks see on typical images."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.geometry import Floats
from ..files.atomic import write_bytes
from ..files.images import read_radiograph
from ..files.inputs import find_inputs
from ..inference.card import ADDED_LOOK, CARD_FILE, GRAPH_FILES, LAST_LOOK, Card, digest_of
from ..inference.locating import locate
from ..inference.model import Model
from ..inference.prepared_image import PreparedImage
from .companion_tables import is_test
from .implants import paint_replacement
from .model_folder import write_card
from .quantising import quantise

# More images only widen the ranges, by their odd extremes.
_MOST_IMAGES = 32
# Metal drives features far past their usual range. Clipped there, they would weaken the implant logit.
_PAINTED_SHARE = 0.4


class _Recorder(Model):
    """A model that keeps every input of its networks."""

    def __init__(self, card: Card, graphs: Mapping[str, bytes]) -> None:
        looks = {name: graphs[name] for name in card.looks}
        super().__init__(card, graphs["finder"], graphs["placer"], looks, threads=1)
        self.seen: dict[str, list[np.ndarray]] = {name: [] for name in graphs}

    def run_finder(self, image: np.ndarray) -> np.ndarray:
        self.seen["finder"].append(image[None, None])
        return super().run_finder(image)

    def run_placer(self, crop: np.ndarray, *, early: bool = False) -> tuple[Floats, Floats, float]:
        self.seen["placer"].append(crop[None, None])
        return super().run_placer(crop, early=early)

    def run_look(self, name: str, patches: np.ndarray) -> tuple[Floats, Floats]:
        self.seen[name].append(patches)
        return super().run_look(name, patches)


def quantise_model(folder: Path, images: Sequence[Path], out: Path) -> Card:
    """Write the model in `folder` to the new folder `out`, with 8-bit networks. No image of a test split is used."""
    card = Model.load(folder).card
    if out.exists():
        raise InputError(f"{out} exists already, and is left as it is. Choose another folder.")
    graphs = {name: (folder / f"{name}.onnx").read_bytes() for name in (*GRAPH_FILES, *card.looks)}
    floating = [name for name, graph in graphs.items() if b"QLinearConv" not in graph]
    if not floating:
        raise InputError(f"The model in {folder} has 8-bit networks already.")
    seen = _typical_inputs(_Recorder(card, graphs), images)
    if not seen["placer"]:
        raise InputError("The model finds nothing in these images, so they cannot scale its networks.")
    graphs |= {name: quantise(graphs[name], seen[name]) for name in floating}
    for path in folder.iterdir():
        if path.is_file() and path.name != CARD_FILE and path.suffix != ".html":
            write_bytes(out / path.name, graphs.get(path.name.removesuffix(".onnx")) or path.read_bytes())
    looks = {name: replace(look, digest=digest_of(graphs[name])) for name, look in card.looks.items()}
    card = replace(
        card,
        digest=digest_of(graphs["finder"], graphs["placer"]),
        look=looks.get(LAST_LOOK),
        added=card.added and replace(card.added, look=looks[ADDED_LOOK]),
        about={**card.about, "quantised": True},
    )
    return write_card(card, out)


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
