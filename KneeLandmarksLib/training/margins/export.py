"""The joint's networks as ONNX graphs."""

from __future__ import annotations

import io
import warnings

import onnx
import torch
from torch import Tensor, nn

from ...measurement.views import COMPARTMENT, SURROUNDINGS
from ..weights import _OPSET, _with_half_kernels
from .network import MarginNetwork
from .surroundings import SurroundingsNetwork


class _Answers(nn.Module):
    def __init__(self, network: MarginNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, views: Tensor, lateral: Tensor) -> tuple[Tensor, ...]:
        return self.network(views, lateral)[:-2]


def margin_graph(network: MarginNetwork) -> bytes:
    """The margin network, for the two compartments of one knee."""
    inputs = {"views": torch.rand(2, 1, COMPARTMENT.rows, COMPARTMENT.columns), "lateral": torch.tensor([0.0, 1.0])}
    return _graph(_Answers(network), inputs, ["rows", "spreads", "errors", "faults"])


def surroundings_graph(network: SurroundingsNetwork) -> bytes:
    """The surroundings' network, for one knee."""
    return _graph(network, {"views": torch.rand(1, 1, SURROUNDINGS.rows, SURROUNDINGS.columns)}, ["findings"])


def _graph(network: nn.Module, inputs: dict[str, Tensor], outputs: list[str]) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            opset_version=_OPSET,
            dynamo=False,
        )
    return _with_half_kernels(onnx.load_from_string(buffer.getvalue())).SerializeToString()
