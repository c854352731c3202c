"""A trained model, ready to run."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .. import bundled
from ..core.errors import InputError
from ..core.geometry import Floats
from ..core.scheme import Scheme
from .card import Card, read_card
from .networks import FINDER, PLACER, Networks, graph_file


class Model:
    """A card, and the ONNX graph of each of its networks by name."""

    def __init__(self, card: Card, graphs: Mapping[str, bytes], *, threads: int | None = None) -> None:
        self.card, self.networks = card, Networks(graphs, threads)

    @classmethod
    def load(cls, folder: str | Path | None = None, *, threads: int | None = None) -> Model:
        """Load a model, and check every network against its card.

        `folder` is one that `train` wrote; the default is the bundled model. `threads` is how many threads a network
        may use; the default is one for each core.
        """
        folder = Path(folder or bundled.MODEL)
        card, graphs = read_card(folder), {}
        for name, entry in card.networks.items():
            path = graph_file(card.folder_of(name, folder), name)
            try:
                graphs[name] = path.read_bytes()
            except OSError as error:
                raise InputError(f"The model in {folder} is incomplete: {error}") from error
            if not entry.describes(graphs[name]):
                raise InputError(f"{path} is damaged, or is not the network that the model's card describes.")
        return cls(card, graphs, threads=threads)

    @property
    def scheme(self) -> Scheme:
        """The points that this model places."""
        return self.card.scheme

    @property
    def identity(self) -> str:
        """The value of the `model` column."""
        return self.card.identity

    def run_finder(self, image: np.ndarray) -> np.ndarray:
        """Stage 1 on a float32 (rows, columns) image: (channels, rows / 16, columns / 16)."""
        return self.networks.run(FINDER, {"image": image[None, None]})[0][0]

    def run_placer(self, crop: np.ndarray, *, early: bool = False) -> tuple[Floats, Floats, dict[str, Floats]]:
        """Stage 2 on a float32 crop: points (N, 2) and expected errors (N,) in its pixels, and its other readings.

        Those are by name: an `implant` logit and, from a joint network, the rest of its `Answer`. `early` asks for an
        earlier state of the network, if the model has kept one.
        """
        readings = self.networks.run_named(PLACER, {"image": crop[None, None], "early": np.array(early)})
        return readings.pop("points"), readings.pop("errors"), readings

    def run_look(self, name: str, patches: np.ndarray) -> tuple[Floats, Floats]:
        """One of the card's `looks`, as a `PatchNetwork`."""
        points, covariances = self.networks.run(name, {"image": patches})
        return points.astype(np.float64), covariances.astype(np.float64)
