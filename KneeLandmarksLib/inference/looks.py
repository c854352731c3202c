"""A closer look at single points: each is sought in a patch of its own, and weighed against where it was expected."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core.geometry import Floats, Pose, Window, transform

# A card names its looks, and a run that only stores results never needs the scipy behind an image.
if TYPE_CHECKING:
    from .prepared_image import PreparedImage

# From (N, 1, side, side) patches to each one's point (N, 2) and its heatmap's covariance (N, 2, 2), in their pixels.
PatchNetwork = Callable[[np.ndarray], tuple[Floats, Floats]]
# A look that is this many times as vague as usual has seen nothing. On real knees, 97 in 100 visible points stayed
# near twice, and hidden ones reached four times.
_BLIND = 3.0
# In spreads. The guess alone has a radius of 2.15, and a look that sees nothing drags the point about a little.
_BLIND_RADIUS = 3.0


@dataclass(frozen=True)
class Look:
    """How some landmarks are looked at. Lengths are in widths of the structure, with one for each landmark.

    A patch has `patch_px` pixels a side, and covers a landmark's span. Its spread is the standard deviation, along one
    axis, of the guess that the look starts from. `softness` scales a heatmap's covariance: the larger it is, the less
    the look moves a point.
    """

    landmarks: tuple[str, ...]
    patch_px: int
    spans: tuple[float, ...]
    spreads: tuple[float, ...]
    softness: float = 0.5
    passes: int = 1

    def __post_init__(self) -> None:
        if not len(self.landmarks) == len(self.spans) == len(self.spreads):
            raise ValueError("a look needs a span and a spread for each of its landmarks")

    @property
    def window(self) -> Window:
        """A patch, in the frame of one of `patch_poses`."""
        return Window(self.patch_px, self.patch_px, 1.0)

    def patch_poses(self, points: Floats, pose: Pose) -> list[Pose]:
        """The patches round (N, 2) points of a structure, which are turned and mirrored as it is."""
        return [
            replace(pose, x=x, y=y, width=span * pose.width)
            for (x, y), span in zip(points.tolist(), self.spans, strict=True)
        ]


class Sighting(NamedTuple):
    """Where each pass saw the points (passes, N, 2), and its covariances (passes, N, 2, 2), in the unit frame."""

    points: Floats
    covariances: Floats


def sight(
    film: PreparedImage, pose: Pose, inverted: bool, guesses: Floats, look: Look, network: PatchNetwork
) -> Sighting:
    """Look round (N, 2) guesses in the unit frame of `pose`. A further pass is centred on what the last one saw."""
    window, steps = look.window, np.array(look.spans) / look.patch_px
    passes = []
    for _ in range(look.passes):
        poses = look.patch_poses(transform(pose.unit_to_image, guesses), pose)
        points, covariances = network(np.array([film.view(window, p, inverted=inverted)[0][None] for p in poses]))
        guesses = guesses + (points - (look.patch_px - 1) / 2) * steps[:, None]
        passes.append((guesses, covariances * steps[:, None, None] ** 2))
    return Sighting(*map(np.array, zip(*passes, strict=True)))


def weigh(guesses: Floats, sighting: Sighting, look: Look) -> tuple[Floats, Floats]:
    """The likeliest points (N, 2), as by a Kalman filter, and how vague (N,) the look was, in the unit frame.

    On a smooth edge a heatmap is long and narrow, so the point moves onto the edge and keeps its place along it.
    """
    before = np.square(look.spreads)[:, None, None] * np.eye(2)
    gains = before @ np.linalg.inv(before + look.softness * sighting.covariances)
    points = guesses + (gains @ (sighting.points - guesses)[..., None])[..., 0].mean(axis=0)
    variances = np.trace(sighting.covariances, axis1=2, axis2=3) + np.square(sighting.points - points).sum(axis=2)
    return points, np.sqrt(variances.mean(axis=0))


@dataclass(frozen=True, eq=False)
class AddedPoints:
    """Landmarks that were added to a finished model. They are guessed from its own points, and then looked at.

    With points as complex numbers in the unit frame, the guesses are `offsets` (N,) plus `weights` (N, M) times the
    model's M points. Where a look has its `usual_vagueness` (N,), nine points in ten lie within `usual_radii` (N,).
    A point is doubtful where its radius passes its `radius_limits` (N,). All are in widths.
    """

    look: Look
    offsets: np.ndarray
    weights: np.ndarray
    usual_vagueness: Floats
    usual_radii: Floats
    radius_limits: Floats

    def guess(self, known: Floats) -> Floats:
        """The points (N, 2) from the model's own (M, 2), both in the unit frame."""
        return as_pairs(self.offsets + self.weights @ as_complex(known))

    def radii(self, vagueness: Floats) -> Floats:
        """The radii (N,) that hold nine points in ten, after a look that was this vague."""
        blindness = np.clip((vagueness / self.usual_vagueness - 1) / (_BLIND - 1), 0, 1)
        seen = self.usual_radii * relative_error(vagueness, self.usual_vagueness)
        return np.maximum(seen, blindness * _BLIND_RADIUS * np.array(self.look.spreads))

    def doubt(self, vagueness: Floats) -> float:
        """Over 1 if a point's radius passes its limit, or if the look did not see it."""
        return float(
            max((self.radii(vagueness) / self.radius_limits).max(), (vagueness / self.usual_vagueness).max() / _BLIND)
        )


def relative_error(vagueness: Floats, usual: Floats) -> Floats:
    """The error to expect, as a multiple of the usual one.

    Half of the usual variance is where along an edge the label was put, and a sharp heatmap knows nothing of that.
    """
    return np.sqrt((1 + np.square(vagueness / usual)) / 2)


def as_complex(points: Floats) -> np.ndarray:
    """(..., 2) points as x + iy."""
    return points[..., 0] + 1j * points[..., 1]


def as_pairs(points: np.ndarray) -> Floats:
    """The inverse of `as_complex`."""
    return np.stack([points.real, points.imag], axis=-1)
