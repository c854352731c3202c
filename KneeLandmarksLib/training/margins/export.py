"""The joint's networks as ONNX graphs."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ...measurement.views import COMPARTMENT, SURROUNDINGS
from ..weights import traced_graph, with_half_kernels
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
    return with_half_kernels(traced_graph(network, inputs, outputs)).SerializeToString()
