"""A trained model, ready to run."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .. import bundled
from ..core.errors import InputError
from ..core.geometry import Floats
from ..core.scheme import Scheme
from .card import GRAPH_FILES, Card, digest_of, network_files, read_card


def import_runtime() -> Any:
    """ONNX Runtime, which sends telemetry unless it is told not to before it is imported, and on Windows after too."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _session(graph: bytes, threads: int | None) -> Any:
    onnxruntime = import_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Named one by one, because the default list includes a provider that calls a cloud service.
    local = ("CUDAExecutionProvider", "DmlExecutionProvider", "CPUExecutionProvider")
    providers = [name for name in local if name in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(graph, options, providers=providers)


class Networks:
    """The further networks of a model folder, which examinations run by name. They are small, and use one thread."""

    def __init__(self, folder: Path) -> None:
        self._sessions = {}
        for name, path in network_files(folder).items():
            try:
                self._sessions[name] = _session(path.read_bytes(), 1)
            except Exception as error:  # ONNX Runtime's errors have no other common base.
                raise InputError(f"The network {path} is damaged: {error}") from error

    def __contains__(self, name: str) -> bool:
        return name in self._sessions

    def run(self, name: str, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """One network's outputs."""
        return self._sessions[name].run(None, inputs)


@cache
def bundled_networks() -> Networks:
    """The further networks that come with the library."""
    return Networks(bundled.NETWORKS)


class Model:
    """A card and its networks. `threads` is how many each network may use; the default is every core.

    `look_graphs` has the graph of each of the card's `looks`.
    """

    def __init__(
        self,
        card: Card,
        finder_graph: bytes,
        placer_graph: bytes,
        look_graphs: Mapping[str, bytes] | None = None,
        *,
        threads: int | None = None,
    ) -> None:
        self.card = card
        self._finder, self._placer = _session(finder_graph, threads), _session(placer_graph, threads)
        self._looks = {name: _session(graph, threads) for name, graph in (look_graphs or {}).items()}
        self.networks = bundled_networks()

    @classmethod
    def load(cls, folder: str | Path | None = None, *, threads: int | None = None) -> Model:
        """The model in a folder, or the bundled one."""
        folder = Path(folder or bundled.MODEL)
        card = read_card(folder)
        try:
            finder, placer = ((folder / name).read_bytes() for name in GRAPH_FILES.values())
            looks = {name: (folder / f"{name}.onnx").read_bytes() for name in card.looks}
        except OSError as error:
            raise InputError(f"The model in {folder} is incomplete: {error}") from error
        if digest_of(finder, placer) != card.digest or any(
            digest_of(looks[name]) != look.digest for name, look in card.looks.items()
        ):
            raise InputError(f"The networks in {folder} are damaged, or are not the ones that its card describes.")
        model = cls(card, finder, placer, looks, threads=threads)
        if network_files(folder) != network_files(bundled.NETWORKS):
            model.networks = Networks(folder)
        return model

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
        return self._finder.run(None, {"image": image[None, None]})[0][0]

    def run_placer(self, crop: np.ndarray, *, early: bool = False) -> tuple[Floats, Floats, float]:
        """Stage 2 on a float32 crop: points (N, 2) and expected errors (N,) in its pixels, and an implant logit.

        `early` asks for an earlier state of the network, if the model has kept one.
        """
        given = {"image": crop[None, None], "early": np.array(early)}
        inputs = {each.name: given[each.name] for each in self._placer.get_inputs()}
        points, errors, implant = self._placer.run(None, inputs)
        return points[0].astype(np.float64), errors[0].astype(np.float64), float(implant[0])

    def run_look(self, name: str, patches: np.ndarray) -> tuple[Floats, Floats]:
        """One of the card's `looks`, as a `PatchNetwork`."""
        points, covariances = self._looks[name].run(None, {"image": patches})
        return points.astype(np.float64), covariances.astype(np.float64)
