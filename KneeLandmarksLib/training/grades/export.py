"""The grading network as an 8-bit ONNX graph, and back. The graph is the only copy of its weights."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from ...core.errors import InputError
from ...core.sampling import Pixels
from ...examinations.knee.joint_view import BAND
from ..quantising import quantise
from ..weights import traced_graph
from .network import Grader


def grader_graph(network: Grader, bands: Sequence[Pixels]) -> bytes:
    """The graph from one `band` to its `logits`, with its integers scaled for `bands`."""
    graph = traced_graph(network, {"band": torch.rand(1, 1, *BAND.shape)}, ["logits"])
    # The quantiser advises its own users, through the root logger, of a step that this graph does not need.
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        return quantise(graph, [band[None, None] for band in bands])
    finally:
        logging.disable(disabled)


@torch.no_grad()
def load_graph(network: Grader, path: Path, bands: Tensor, *, with_grades: bool) -> None:
    """Give a network the weights of a `grader_graph`; its last layer too, if that is for the same grades.

    The graph has each batch norm folded into its kernel. Here the norms are set to undo the statistics of the
    (B, 1, H, W) `bands`, so that the network computes the same in training as the graph does.
    """
    graph = onnx.load(path).graph
    stored = {tensor.name: torch.from_numpy(numpy_helper.to_array(tensor).copy()) for tensor in graph.initializer}
    # The exporter names a node after its module: /encoder/layer1/layer1.0/conv1/Conv.
    nodes = {_module_name(node.name): node for node in graph.node if node.op_type == "QLinearConv"}
    modules, hooks = dict(network.named_modules()), []
    try:
        for name, module in modules.items():
            if isinstance(module, nn.Conv2d) and name != "encoder.conv1":
                _, input_scale, _, kernel, kernel_scale, _, _, _, bias = map(stored.get, nodes[name].input)
                module.weight.copy_(kernel * kernel_scale[:, None, None, None])  # type: ignore[operator,index]
                norm = modules[name.replace("conv", "bn").replace("downsample.0", "downsample.1")]
                hooks.append(_pass_through(norm, bias * input_scale * kernel_scale))  # type: ignore[operator]
        unfolded = ("encoder.conv1.", "encoder.bn1.", "compartment.", *(["grades."] if with_grades else []))
        for name, tensor in network.state_dict().items():
            if name.startswith(unfolded) and tensor.ndim:
                tensor.copy_(stored[name])
        network.eval()(bands)
    except (KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a grading network of this version, so training cannot start from it."
        ) from error
    finally:
        for hook in hooks:
            hook.remove()


def _module_name(node_name: str) -> str:
    parts = node_name.split("/")[1:-1]
    return ".".join(
        part for part, inner in zip(parts, [*parts[1:], ""], strict=True) if not inner.startswith(f"{part}.")
    )


def _pass_through(norm: nn.Module, bias: Tensor) -> torch.utils.hooks.RemovableHandle:
    """On its next input, the norm takes that input's statistics, and from then on only adds `bias`."""

    def adopt(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
        statistics = {"running_mean": mean, "running_var": variance}
        norm.load_state_dict(statistics | {"weight": (variance + norm.eps).sqrt(), "bias": mean + bias}, strict=False)

    return norm.register_forward_pre_hook(adopt)
