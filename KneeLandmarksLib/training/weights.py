"""Networks on disk: safetensors to continue from, ONNX to run. Nothing is pickled."""

from __future__ import annotations

import copy
import io
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import compose, helper, numpy_helper
from safetensors.torch import load_file, save
from torch import Tensor, nn

from ..core.errors import InputError
from ..core.geometry import Window
from ..inference.looks import Look
from .networks import Finder

_OPSET = 17


def compact_weights(network: nn.Module) -> bytes:
    """A safetensors file to continue from, with each kernel as 8-bit integers and a scale for each of its filters."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
    for name, kernel in [item for item in tensors.items() if item[1].ndim == 4]:
        scale = kernel.abs().amax(dim=(1, 2, 3), keepdim=True).clamp_min(1e-12) / 127
        tensors[name], tensors[f"{name}.scale"] = (kernel / scale).round().to(torch.int8), scale
    return save(tensors)


def load_matching(network: nn.Module, path: Path, *, only_encoder: bool = False) -> None:
    """Start from another model's weights: all of them, or what does not depend on its scheme."""
    if not path.is_file():
        raise InputError(f"{path} is missing, so training cannot start from that model.")
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    stored = load_file(path)
    weights = {name: t * stored.get(f"{name}.scale", 1) for name, t in stored.items() if shapes.get(name) == t.shape}
    if only_encoder:
        weights = {name: tensor for name, tensor in weights.items() if name.startswith(("encoder.", "hourglass."))}
    if not any(tensor.ndim == 4 for tensor in weights.values()):
        raise InputError(f"{path} is another kind of network than this recipe trains.")
    network.load_state_dict(weights, strict=False)


class _Finders(nn.ModuleList):
    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([finder(images) for finder in self]).mean(dim=0)


class _Placers(nn.ModuleList):
    """The mean of several placers. Where they disagree, the expected error grows."""

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        points, errors, implant = map(torch.stack, zip(*(placer(images)[:3] for placer in self), strict=True))
        variance = (points - points.mean(dim=0)).square().sum(dim=-1).mean(dim=0)
        return points.mean(dim=0), (errors.mean(dim=0).square() + 4 * variance).sqrt(), implant.mean(dim=0)


def finder_graph(finders: Sequence[Finder]) -> bytes:
    """Stage 1 as ONNX, for one image of any size that is a multiple of its stride."""
    axes = {"image": {2: "rows", 3: "columns"}, "cells": {2: "cell_rows", 3: "cell_columns"}}
    return _graph(_Finders(finders), (1, 1, 128, 128), ["cells"], axes).SerializeToString()


def placer_graph(placers: Sequence[nn.Module], earlier: Sequence[nn.Module], window: Window) -> bytes:
    """Stage 2 as ONNX, for one crop. With `earlier` states, it has an input `early` that runs those in their place.

    Detection averages two passes anyway, so states that take turns are as good as their mean, at half its cost.
    """
    outputs = ["points", "errors", "implant"]
    shape = (1, 1, *window.shape)
    model = _graph(_Placers(placers), shape, outputs, None)
    if earlier:
        graphs = {
            "then_branch": _graph(_Placers(earlier), shape, outputs, None).graph,
            "else_branch": model.graph,
        }
        branches = {name: compose.add_prefix_graph(graph, name, rename_inputs=False) for name, graph in graphs.items()}
        for branch in branches.values():
            branch.ClearField("input")
        inputs = [*model.graph.input, helper.make_tensor_value_info("early", onnx.TensorProto.BOOL, [])]
        choice = helper.make_node("If", ["early"], outputs)
        choice.attribute.extend(helper.make_attribute(name, branch) for name, branch in branches.items())
        model.graph.CopyFrom(helper.make_graph([choice], "placer", inputs, model.graph.output))
    return model.SerializeToString()


def look_graph(sighter: nn.Module, look: Look) -> bytes:
    """A look as ONNX, for one patch of each of its landmarks."""
    shape = (len(look.landmarks), 1, *look.window.shape)
    return _graph(sighter, shape, ["points", "covariances"], None).SerializeToString()


def traced_graph(
    network: nn.Module, inputs: Mapping[str, Tensor], outputs: list[str], axes: dict | None = None
) -> bytes:
    """A network as float32 ONNX. `inputs` are examples by name, and `axes` names those that may vary."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter needs no further package, and its graphs load in ONNX Runtime 1.18.
        torch.onnx.export(
            # A copy on the CPU gives the same graph whatever trained it, and takes none of a GPU's memory.
            copy.deepcopy(network).cpu().eval(),
            tuple(inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=_OPSET,
            dynamo=False,
        )
    return buffer.getvalue()


def _graph(network: nn.Module, shape: tuple[int, ...], outputs: list[str], axes: dict | None) -> onnx.ModelProto:
    example = torch.linspace(0, 1, math.prod(shape)).reshape(shape)
    return with_half_kernels(traced_graph(network, {"image": example}, outputs, axes))


def with_half_kernels(graph: bytes) -> onnx.ModelProto:
    """Store kernels as float16 behind casts, which the runtime folds away as it loads: half the size, same speed."""
    model = onnx.load_from_string(graph)
    for initializer in model.graph.initializer:
        if len(initializer.dims) == 4 and initializer.data_type == onnx.TensorProto.FLOAT:
            name = initializer.name
            half = numpy_helper.to_array(initializer).astype(np.float16)
            initializer.CopyFrom(numpy_helper.from_array(half, f"{name}.half"))
            model.graph.node.insert(0, helper.make_node("Cast", [f"{name}.half"], [name], to=onnx.TensorProto.FLOAT))
    return model
