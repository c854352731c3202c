"""Static 8-bit quantisation of an ONNX graph: about twice as fast on a CPU, and a quarter of the size."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from ..inference.networks import import_runtime

# What may lie between two convolutions without a return to floating point.
_BETWEEN_CONVOLUTIONS = ("Relu", "Add", "MaxPool", "Resize")
# Steps each way from zero. A CPU without VNNI adds pairs of products in 16 bits, which any more would overflow.
_KERNEL_STEPS = 64


def quantise(graph: bytes, images: Sequence[np.ndarray]) -> bytes:
    """The graph with its convolutions in integers, scaled for `images`: typical values of its first input.

    Values beyond those that `images` reach are clipped, so they must include the rare cases that matter. The first
    convolution stays in floating point, to keep faint edges, and so do the heads. A graph that chooses between
    networks has each of them quantised.
    """
    model = onnx.load_from_string(graph)
    if [node.op_type for node in model.graph.node] != ["If"]:
        return _quantised(model, images).SerializeToString()
    for branch in model.graph.node[0].attribute:
        alone = helper.make_model(branch.g, opset_imports=model.opset_import, ir_version=model.ir_version)
        alone.graph.input.append(model.graph.input[0])
        alone = _quantised(alone, images)
        alone.graph.ClearField("input")
        branch.g.CopyFrom(alone.graph)
    model.ClearField("opset_import")
    model.opset_import.extend(alone.opset_import)
    return model.SerializeToString()


@torch.no_grad()
def load_from_graph(network: nn.Module, path: Path) -> None:
    """Give a network the weights in a graph that `quantise` made of one like it.

    There each batch norm is part of the convolution before it. So the network's own norms only add that one's bias,
    and its statistics must be held while it trains.
    """
    graph, modules = onnx.load(path).graph, dict(network.named_modules())
    stored = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    network.load_state_dict(stored, strict=False)
    for node in (node for node in graph.node if node.op_type == "QLinearConv"):
        # The node /encoder/layer2/layer2.0/conv1/Conv is the module encoder.layer2.0.conv1.
        name = ".".join(part for part, after in pairwise(node.name.split("/")[1:]) if not after.startswith(f"{part}."))
        input_scale, kernel, scales, bias = (stored[node.input[index]] for index in (1, 3, 4, 8))
        later = list(modules.values())[list(modules).index(name) :]
        norm = next(module for module in later if isinstance(module, nn.BatchNorm2d))
        network.get_parameter(f"{name}.weight").copy_(kernel * scales[:, None, None, None])
        norm.reset_parameters()
        norm.bias.copy_(bias * scales * input_scale)


class _Feed:
    """Inputs, as ONNX Runtime's calibration asks for them."""

    def __init__(self, name: str, images: Sequence[np.ndarray]) -> None:
        self._inputs: Iterator[dict[str, np.ndarray]] = ({name: image} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def _quantised(model: onnx.ModelProto, images: Sequence[np.ndarray]) -> onnx.ModelProto:
    import_runtime()
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

    _restore_float_kernels(model.graph)
    body = _body(model.graph)
    kernels = {node.input[1] for node in body if node.op_type == "Conv"}
    for tensor in model.graph.initializer:
        if tensor.name in kernels:
            tensor.CopyFrom(numpy_helper.from_array(_rounded(numpy_helper.to_array(tensor)), tensor.name))
    with tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "float.onnx"), Path(scratch, "integer.onnx")
        onnx.save(model, source)
        # The quantiser advises its own users, through the root logger, of a step that these graphs do not need.
        disabled = logging.root.manager.disable
        logging.disable(logging.WARNING)
        try:
            quantize_static(
                source,
                target,
                _Feed(model.graph.input[0].name, images),
                quant_format=QuantFormat.QOperator,
                nodes_to_quantize=[node.name for node in body],
                per_channel=True,
                reduce_range=True,
                activation_type=QuantType.QUInt8,
                weight_type=QuantType.QInt8,
            )
        finally:
            logging.disable(disabled)
        return onnx.load(target)


def _restore_float_kernels(graph: onnx.GraphProto) -> None:
    """Undo the storing of kernels as float16 behind casts, which hides them from the quantiser."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "Cast" and node.input[0] in stored]:
        tensor = stored[node.input[0]]
        if tensor.data_type == onnx.TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), node.output[0]))
            graph.node.remove(node)


def _rounded(kernel: np.ndarray) -> np.ndarray:
    """A kernel on the quantiser's steps, each rounding error carried over to the next weight.

    Neighbouring pixels are alike, so errors that cancel move the points half as far as those of plain rounding.
    """
    filters = kernel.reshape(len(kernel), -1).astype(np.float64)
    largest = np.abs(filters).max(axis=1, keepdims=True)
    step = np.maximum(largest, 1e-20) / _KERNEL_STEPS
    steps = np.diff(np.rint(np.cumsum(filters / step, axis=1)), prepend=0).clip(-_KERNEL_STEPS, _KERNEL_STEPS)
    return np.where(np.abs(filters) == largest, filters, steps * step).reshape(kernel.shape).astype(np.float32)


def _body(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The convolutions, but for the first, whose results feed a ReLU or a sum, and the nodes that join them."""
    inner = {name for node in graph.node if node.op_type in _BETWEEN_CONVOLUTIONS for name in node.input}
    first = next(node for node in graph.node if node.op_type == "Conv")
    nodes, integers = [], set[str]()
    for node in graph.node:
        joins = node.op_type in _BETWEEN_CONVOLUTIONS and node.input[0] in integers
        if joins or (node.op_type == "Conv" and node is not first and node.output[0] in inner):
            nodes.append(node)
            integers.update(node.output)
    return nodes
