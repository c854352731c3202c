"""Networks on disk: safetensors to continue from, ONNX to run. Nothing is pickled."""

from __future__ import annotations

import io
import json
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from ..core.errors import InputError
from ..core.geometry import Window
from ..files.atomic import write_bytes
from .networks import Finder, Placer

_OPSET = 17


@dataclass(frozen=True)
class Position:
    """The share of a phase that is done, and the loss of each step so far."""

    done: float = 0.0
    losses: Sequence[float] = ()


def _tensors(network: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}


def save_checkpoint(network: nn.Module, path: Path, position: Position) -> None:
    """Store a network in full precision, with how far its phase has come."""
    write_bytes(path, save(_tensors(network), {"position": json.dumps(asdict(position))}))


def load_checkpoint(network: nn.Module, path: Path) -> Position:
    """Restore a network, and say how far its phase had come."""
    network.load_state_dict(load_file(path))
    with safe_open(path, "pt") as file:
        return Position(**json.loads(file.metadata()["position"]))


def compact_weights(network: nn.Module) -> bytes:
    """A safetensors file with the convolutions' kernels in float16."""
    return save({name: tensor.half() if tensor.ndim == 4 else tensor for name, tensor in _tensors(network).items()})


def load_matching(network: nn.Module, path: Path, *, only_encoder: bool) -> None:
    """Start from another model's weights: all of them, or what does not depend on its scheme."""
    if not path.is_file():
        raise InputError(f"{path} is missing, so training cannot start from that model.")
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    weights = {name: tensor for name, tensor in load_file(path).items() if shapes.get(name) == tensor.shape}
    body = {name: tensor for name, tensor in weights.items() if name.startswith(("encoder.", "hourglass."))}
    if not any(tensor.ndim == 4 for tensor in body.values()):
        raise InputError(f"{path} is another kind of network than this recipe trains.")
    network.load_state_dict(body if only_encoder else weights, strict=False)


class _Mean(nn.Module):
    """The mean of several networks' first `count` outputs."""

    def __init__(self, members: Sequence[nn.Module], count: int) -> None:
        super().__init__()
        self.members, self.count = nn.ModuleList(members), count

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        outputs = [member(images) for member in self.members]
        columns = [outputs] if self.count == 1 else list(zip(*outputs, strict=True))[: self.count]
        return tuple(torch.stack(list(column)).mean(dim=0) for column in columns)


def finder_graph(finders: Sequence[Finder]) -> bytes:
    """Stage 1 as ONNX, for one image of any size that is a multiple of its stride."""
    axes = {"image": {2: "rows", 3: "columns"}, "cells": {2: "cell_rows", 3: "cell_columns"}}
    return _graph(_Mean(finders, 1), (128, 128), ["cells"], axes)


def placer_graph(placers: Sequence[Placer], window: Window) -> bytes:
    """Stage 2 as ONNX, for one crop."""
    return _graph(_Mean(placers, 3), window.shape, ["points", "errors", "implant"], None)


def _graph(network: nn.Module, shape: tuple[int, int], outputs: list[str], axes: dict | None) -> bytes:
    example = torch.rand(1, 1, *shape, device=next(network.parameters()).device)
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter needs no further package, and its graphs load in ONNX Runtime 1.18.
        torch.onnx.export(
            network.eval(),
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=_OPSET,
            dynamo=False,
        )
    return _with_half_kernels(onnx.load_from_string(buffer.getvalue())).SerializeToString()


def _with_half_kernels(model: onnx.ModelProto) -> onnx.ModelProto:
    """Store kernels as float16 behind casts, which the runtime folds away as it loads: half the size, same speed."""
    for initializer in model.graph.initializer:
        if len(initializer.dims) == 4 and initializer.data_type == onnx.TensorProto.FLOAT:
            name = initializer.name
            half = numpy_helper.to_array(initializer).astype(np.float16)
            initializer.CopyFrom(numpy_helper.from_array(half, f"{name}.half"))
            model.graph.node.insert(0, helper.make_node("Cast", [f"{name}.half"], [name], to=onnx.TensorProto.FLOAT))
    return model
