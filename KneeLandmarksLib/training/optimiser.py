"""Muon for the convolutions' kernels and Adam for the rest."""

from __future__ import annotations

import torch
from torch import Tensor, nn

# The output layers start from zero and have the furthest to go.
_ADAM_FACTOR = 2.0


class Optimiser:
    """Orthogonalised momentum (Jordan et al. 2024) reaches a given error in far fewer steps than Adam alone.

    `torch.optim.Muon` takes only matrices and always computes in bfloat16, which is very slow on some CPUs.
    Kernels with under `fewest_channels` inputs or outputs are the first and the last layers, and are left to Adam.
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        weight_decay: float,
        dtype: torch.dtype,
        adam_only: bool = False,
        fewest_channels: int = 32,
    ) -> None:
        self.network, self._adam_factor = network, 1.0 if adam_only else _ADAM_FACTOR
        parameters = [p for p in network.parameters() if p.requires_grad]
        self._kernels = [p for p in parameters if p.ndim == 4 and min(p.shape[:2]) >= fewest_channels and not adam_only]
        self._momenta = [torch.zeros_like(kernel) for kernel in self._kernels]
        kernels = set(self._kernels)
        self._adam = torch.optim.Adam([p for p in parameters if p not in kernels])
        self._weight_decay, self._dtype = weight_decay, dtype

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients."""
        self._adam.param_groups[0]["lr"] = self._adam_factor * rate
        self._adam.step()
        for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
            if kernel.grad is None:
                continue
            momentum.lerp_(kernel.grad, 0.1)
            direction = kernel.grad.lerp(momentum, 0.9).permute(0, 2, 3, 1)
            update = _orthogonalised(direction.flatten(1).to(self._dtype))
            kernel.mul_(1 - rate * self._weight_decay)
            kernel.sub_(
                update.reshape(direction.shape).permute(0, 3, 1, 2), alpha=rate * 0.2 * max(update.shape) ** 0.5
            )


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Push all singular values toward one by Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
