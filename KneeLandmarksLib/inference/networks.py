"""A model's ONNX graphs: what its card says of each, and running them with ONNX Runtime."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.cores import usable_cores
from ..core.errors import InputError

# The two stages, which every model has, and the two looks, which it may have. Examinations name any others.
FINDER, PLACER, LAST_LOOK, ADDED_LOOK = "finder", "placer", "look", "added"
LANDMARK_NETWORKS = (FINDER, PLACER, LAST_LOOK, ADDED_LOOK)


def graph_file(folder: Path, network: str) -> Path:
    """Where a model folder keeps the graph that detection runs."""
    return folder / f"{network}.onnx"


def weights_file(folder: Path, network: str) -> Path:
    """Where a model folder keeps the weights that training can go on from. Detection does without them."""
    return folder / f"{network}.safetensors"


@dataclass(frozen=True)
class NetworkEntry:
    """One network on a model's card.

    `sha256` is the hash of its graph. `inputs` gives the shape of each input, with a name for an axis that may have any
    length. `origin` says in words where its weights came from.
    """

    sha256: str
    inputs: Mapping[str, list[int | str]]
    origin: str

    @classmethod
    def of(cls, name: str, graph: bytes, origin: str) -> NetworkEntry:
        """The entry for a graph, which must load."""
        inputs = {each.name: each.shape for each in _session(name, graph, 1).get_inputs()}
        return cls(hashlib.sha256(graph).hexdigest(), inputs, origin)

    def describes(self, graph: bytes) -> bool:
        """Whether this is the very graph that the entry was made for."""
        return hashlib.sha256(graph).hexdigest() == self.sha256


class Networks:
    """A model's networks by name. Each is loaded when it is first run, and uses `threads`, or else every core."""

    def __init__(self, graphs: Mapping[str, bytes], threads: int | None = None) -> None:
        distinct: dict[bytes, bytes] = {}
        self.graphs, self._threads = {name: distinct.setdefault(each, each) for name, each in graphs.items()}, threads
        self._sessions: dict[str, Any] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.graphs

    def run(self, name: str, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """One network's outputs. It takes those of `inputs` that it has a name for."""
        return self._loaded(name).run(None, {each: inputs[each] for each in self.inputs(name)})

    def run_named(self, name: str, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """As `run` on a batch of one: the outputs by name, without the batch's axis."""
        outputs = zip(self._loaded(name).get_outputs(), self.run(name, inputs), strict=True)
        return {output.name: values[0].astype(np.float64) for output, values in outputs}

    def inputs(self, name: str) -> list[str]:
        """The names of a network's inputs."""
        return [each.name for each in self._loaded(name).get_inputs()]

    def gives(self, name: str, output: str) -> bool:
        """Whether the model has this network, and the network this output."""
        return name in self and any(each.name == output for each in self._loaded(name).get_outputs())

    def are_one(self, first: str, second: str) -> bool:
        """Whether the model has one and the same network under both names."""
        return first in self and self.graphs[first] is self.graphs.get(second)

    def _loaded(self, name: str) -> Any:
        if name not in self._sessions:
            if name not in self:
                raise InputError(f"The model has no {name} network. It has: {', '.join(self.graphs)}.")
            self._sessions[name] = _session(name, self.graphs[name], self._threads)
        return self._sessions[name]


def is_quantised(graph: bytes) -> bool:
    """Whether a graph's convolutions run in 8-bit integers."""
    return b"QLinearConv" in graph


def import_runtime() -> Any:
    """ONNX Runtime, which sends telemetry unless it is told not to before it is imported, and on Windows after too."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _session(name: str, graph: bytes, threads: int | None) -> Any:
    onnxruntime = import_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or usable_cores()
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Named one by one, because the default list includes a provider that calls a cloud service. CUDA has no 8-bit
    # convolution, so such a graph would be copied to the GPU and back round every layer.
    on_gpu = () if is_quantised(graph) else ("CUDAExecutionProvider", "DmlExecutionProvider")
    providers = [each for each in (*on_gpu, "CPUExecutionProvider") if each in onnxruntime.get_available_providers()]
    try:
        return onnxruntime.InferenceSession(graph, options, providers=providers)
    except Exception as error:  # ONNX Runtime's errors have no other common base.
        raise InputError(f"The model's {name} network is damaged: {error}") from error
