"""Muon for the convolutions' kernels and Adam for the rest, and a running mean of the weights."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from .devices import fastest_dtype

# The output layers start from zero and have the furthest to go.
_ADAM_FACTOR = 2.0
# Clipped there, one bad batch cannot throw the weights far off.
_LARGEST_GRADIENT_NORM = 5.0


class Optimiser:
    """Orthogonalised momentum (Jordan et al. 2024) reaches a given error in far fewer steps than Adam alone.

    `torch.optim.Muon` takes only matrices and always computes in bfloat16, which is very slow on some CPUs.
    Kernels with under `fewest_channels` inputs or outputs are the first and the last layers, and are left to Adam.
    """

    def __init__(
        self, network: nn.Module, *, weight_decay: float, adam_only: bool = False, fewest_channels: int = 32
    ) -> None:
        self.network, self.steps = network, 0
        self._weight_decay, self._adam_factor = weight_decay, 1.0 if adam_only else _ADAM_FACTOR
        parameters = [p for p in network.parameters() if p.requires_grad]
        self._kernels = [p for p in parameters if p.ndim == 4 and min(p.shape[:2]) >= fewest_channels and not adam_only]
        self._momenta = [torch.zeros_like(kernel) for kernel in self._kernels]
        kernels = set(self._kernels)
        self._adam = torch.optim.Adam([p for p in parameters if p not in kernels])
        self._weights = [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
        self._means: list[Tensor] = []

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients."""
        nn.utils.clip_grad_norm_(self.network.parameters(), _LARGEST_GRADIENT_NORM)
        # After clipping, one gradient that is not finite has spoilt them all. Asking whether it has would stall a GPU.
        for parameter in self.network.parameters():
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(0.0, 0.0, 0.0)
        self.steps += 1
        self._adam.param_groups[0]["lr"] = self._adam_factor * rate
        self._adam.step()
        for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
            if kernel.grad is None:
                continue
            momentum.lerp_(kernel.grad, 0.1)
            direction = kernel.grad.lerp(momentum, 0.9).permute(0, 2, 3, 1)
            update = _orthogonalised(direction.flatten(1).to(fastest_dtype(kernel.device)))
            kernel.mul_(1 - rate * self._weight_decay)
            kernel.sub_(
                update.reshape(direction.shape).permute(0, 3, 1, 2), alpha=rate * 0.2 * max(update.shape) ** 0.5
            )

    def average(self, steps: int) -> None:
        """Add the network as it is to an exponential mean over about the last `steps`, batch statistics included."""
        self._means = self._means or [weight.clone() for weight in self._weights]
        for mean, weight in zip(self._means, self._weights, strict=True):
            mean.lerp_(weight, 1 / min(steps, self.steps))

    def adopt_average(self) -> None:
        """Give the network the mean weights that `average` has gathered."""
        for mean, weight in zip(self._means, self._weights, strict=True):
            weight.copy_(mean)

    def state(self) -> dict[str, Tensor]:
        """All that `restore` needs, but for the network's weights."""
        state = {"steps": torch.tensor(self.steps)}
        for kind, tensors in (("momentum", self._momenta), ("mean", self._means)):
            state |= {f"{kind}.{index}": tensor for index, tensor in enumerate(tensors)}
        for index, moments in self._adam.state_dict()["state"].items():
            state |= {f"adam.{index}.{name}": tensor for name, tensor in moments.items()}
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Go on from a `state`."""
        self.steps = int(state["steps"])
        self._means = [weight.clone() for weight in self._weights if "mean.0" in state]
        for kind, tensors in (("momentum", self._momenta), ("mean", self._means)):
            for index, tensor in enumerate(tensors):
                tensor.copy_(state[f"{kind}.{index}"])
        adam = self._adam.state_dict()
        for _, number, name in (key.split(".") for key in state if key.startswith("adam.")):
            adam["state"].setdefault(int(number), {})[name] = state[f"adam.{number}.{name}"]
        self._adam.load_state_dict(adam)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Push all singular values toward one by Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
