"""Losses. Points are (B, N, 2) in input pixels, and a NaN target is a point without a label."""

from __future__ import annotations

from monai.losses import FocalLoss
from torch import Tensor
from torch.nn import functional

from .networks import HEATMAP_STRIDE, cell_centres

# Most cells are plainly empty. The focal loss (Lin et al. 2017) leaves the gradient to those that are still wrong.
_FOCAL = FocalLoss(gamma=1.0, reduction="none")


def inside(points: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Which points lie where a heatmap of a (rows, columns) input can put them. False for NaN."""
    x, y = points.unbind(dim=-1)
    return (x >= 0) & (y >= 0) & (x <= shape[1] - HEATMAP_STRIDE) & (y <= shape[0] - HEATMAP_STRIDE)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The mean under `weights`, and zero if they are all zero."""
    return (values * weights).sum() / weights.sum().clamp_min(1e-6)


def cross_entropy_where_known(logits: Tensor, truths: Tensor) -> Tensor:
    """The mean binary cross-entropy, in which a truth that is NaN counts nothing."""
    return functional.binary_cross_entropy_with_logits(logits.float(), truths.nan_to_num(), truths.isfinite().float())


def distance(points: Tensor, targets: Tensor) -> Tensor:
    """Euclidean distance (B, N), smooth at zero."""
    return ((points - targets.nan_to_num()).square().sum(dim=-1) + 1e-2).sqrt()


def heatmap_cross_entropy(log_maps: Tensor, targets: Tensor, sigma_px: float) -> Tensor:
    """Cross-entropy (B, N) of (B, N, H, W) log heatmaps with a Gaussian on each target, at sub-pixel positions."""

    def profile(axis: int, count: int) -> Tensor:
        offsets = cell_centres(count, HEATMAP_STRIDE, targets.device) - targets.nan_to_num()[..., axis, None]
        return (-0.5 * (offsets / sigma_px).square()).softmax(dim=-1)

    along_rows = (log_maps * profile(0, log_maps.shape[3])[:, :, None]).sum(dim=-1)
    return -(along_rows * profile(1, log_maps.shape[2])).sum(dim=-1)


def wing(points: Tensor, targets: Tensor, width: float, curvature: float) -> Tensor:
    """Wing loss (B, N) (Feng et al. 2018): logarithmic in a coordinate's error up to `width`, and linear beyond."""
    errors = (points - targets.nan_to_num()).abs()
    return (width * (errors.clamp(max=width) / curvature).log1p() + (errors - width).clamp(min=0)).mean(dim=-1)


def error_likelihood(expected: Tensor, actual: Tensor) -> Tensor:
    """Negative log likelihood (B, N) of actual errors under an exponential law with the expected ones as its mean."""
    return actual.detach() / expected + expected.log()


def equivariance(points: Tensor, moved_points: Tensor, matrices: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The mean of |f(Tx) - T f(x)|, in L1 and in pixels (Niemela 2021, equation 19).

    `points` is f(x), `moved_points` f(Tx), and `matrices` (B, 3, 3) holds each T. Points that T carries out of the
    (rows, columns) frame do not count.
    """
    expected = points @ matrices[:, :2, :2].mT + matrices[:, None, :2, 2]
    return weighted_mean((moved_points - expected).abs().sum(dim=-1), inside(expected.detach(), shape).float())


def finder_loss(cells: Tensor, targets: Tensor, counted: Tensor) -> Tensor:
    """Stage 1's loss on (B, channels, H, W) outputs. `counted` (B, H, W) masks the score; NaN masks the rest."""
    present = targets[:, 0]
    plain = functional.binary_cross_entropy_with_logits(cells[:, 0], present, reduction="none")
    total = ((0.1 * plain + _FOCAL(cells[:, :1], targets[:, :1])[:, 0]) * counted).sum() / present.sum().clamp_min(
        len(cells)
    )
    known, wanted = targets.isfinite() & (present[:, None] > 0), targets.nan_to_num()
    for channels, weight in ((slice(1, 3), 1.0), (slice(3, 4), 3.0), (slice(4, 6), 2.0)):
        errors = functional.smooth_l1_loss(cells[:, channels], wanted[:, channels], reduction="none", beta=0.02)
        total = total + weight * weighted_mean(errors, known[:, channels])
    for channel, weight in ((6, 0.7), (7, 0.4), (8, 0.5)):
        errors = functional.binary_cross_entropy_with_logits(cells[:, channel], wanted[:, channel], reduction="none")
        total = total + weight * weighted_mean(errors, known[:, channel])
    return total
