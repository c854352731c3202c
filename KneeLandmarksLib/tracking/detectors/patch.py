"""A bone's rotation-normalised patch, and the refinement of its pose to a fraction of a pixel.

A pose is the pair of complex positions of the bone's two farthest landmarks, so it holds place, angle and
foreshortening. When a bone is foreshortened its shaft shrinks, while its width and its round ends do not.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, sparse

from ...core.sampling import Pixels
from .images import bilinear, surroundings

_MOST_SAMPLES = 2000
_RIGID_END = 0.1  # This share of a bone, at each end, keeps its size as the shaft foreshortens.
WIDE = 0.25  # A part whose width is this share of its length is a body, and no bone.


@dataclass(frozen=True, eq=False)
class Bands:
    """An attenuation image without its slow shading, sharp and blurred."""

    sharp: Pixels
    blurred: Pixels
    attenuation: Pixels

    @classmethod
    def of(cls, attenuation: Pixels) -> Bands:
        """Filter a small image of attenuation."""
        detail = attenuation - surroundings(attenuation, 5)
        sharp, blurred = (ndimage.gaussian_filter(detail, sigma, truncate=3) for sigma in (0.6, 1.7))
        return cls(sharp, blurred, attenuation)

    @cached_property
    def broad(self) -> Bands:
        """The bands for a wide part, whose fine detail shifts about as it turns."""
        broad = ndimage.gaussian_filter(self.attenuation - surroundings(self.attenuation, 13), 1.7, truncate=3)
        return Bands(broad, broad, self.attenuation)


@dataclass(frozen=True, eq=False)
class Outline:
    """The box about a bone in its own frame, where its axis runs from 0 to `length` along the real numbers."""

    length: float
    landmarks: np.ndarray
    low: complex
    high: complex
    stretch: tuple[float, float]

    @property
    def wide(self) -> bool:
        """Whether this is a body rather than a slender bone."""
        return bool(np.ptp(self.landmarks.imag) >= WIDE * self.length)

    def place(self, poses: np.ndarray, local: np.ndarray) -> np.ndarray:
        """Positions (poses, points) in the image of `local` positions, for (poses, 2) poses."""
        share = self.share(local.real)
        axis = poses[:, 1:] - poses[:, :1]
        kind = np.complex64
        rigid = (local - share * self.length).astype(kind)
        direction = axis / np.maximum(np.abs(axis), 1e-6)
        return poses[:, :1].astype(kind) + axis.astype(kind) * share.astype(np.float32) + direction.astype(kind) * rigid

    def share(self, along: np.ndarray) -> np.ndarray:
        """How much of a change in length moves a point this far along the bone."""
        return np.clip((along / self.length - _RIGID_END) / (1 - 2 * _RIGID_END), 0, 1)

    def plausibility(self, poses: np.ndarray) -> np.ndarray:
        """A factor a little under 1 for unusual lengths. Without it, clean bits of shaft outscore a covered bone."""
        return 1 - 0.12 * np.abs(np.log(np.abs(poses[:, 1] - poses[:, 0]) / self.length))

    def grid(self, coarseness: float = 1.0) -> tuple[np.ndarray, float]:
        """(rows, columns) local positions that fill the box, and their step."""
        size = self.high - self.low
        step = coarseness * max(1.0, float(np.sqrt(size.real * size.imag / _MOST_SAMPLES)))
        along, across = (
            np.arange(-(half := extent // (2 * step)), half + 1) * step for extent in (size.real, size.imag)
        )
        return (self.low + self.high) / 2 + along + 1j * across[:, None], step


class Template:
    """The look of a patch in one band: the median of (image, pose) examples."""

    def __init__(self, outline: Outline, examples: list[tuple[Pixels, np.ndarray]], coarseness: float) -> None:
        self.outline = outline
        self.local, self.step = outline.grid(coarseness)
        local = self.local.ravel()
        shifted = (local + np.array([0, 0.5, -0.5, 0.5j, -0.5j])[:, None]).ravel()
        patches = []
        for image, pose in examples:
            values, valid = bilinear(image, outline.place(pose[None], shifted))
            patches.append(np.where(valid, values, np.nan).reshape(5, -1))
        stack = np.ma.masked_invalid(patches)
        values, ahead, behind, right, left = np.ma.median(stack, axis=0).filled(0)
        across = (local.imag - local.imag.mean()) / (np.ptp(local.imag) / 2 + self.step)
        # The box's long edges hold more of whatever lies beside the bone than of the bone.
        self.weights = ((1 - across**4) * (stack[:, 0].count(axis=0) > 0)).astype(np.float32)
        self.values = values.astype(np.float32)
        along_slope, across_slope = ahead - behind, right - left
        share, lever = outline.share(local.real), local.real / outline.length
        turn = along_slope * local.imag / outline.length
        # Columns: the template itself (its gain), then each end's move along and across the bone.
        self.basis = np.column_stack(
            [
                values,
                along_slope * (1 - share),
                across_slope * (1 - lever) + turn,
                along_slope * share,
                across_slope * lever - turn,
            ]
        ).astype(np.float32)
        self._products = (self.basis[:, :, None] * self.basis[:, None, :]).reshape(len(local), 25)
        self.energy = float(self.weights @ self.values**2) + 1e-12
        self._damping = np.diag([1e-6, *[2e-4 / coarseness] * 4]) * self.energy
        self._outlier = 0.7 * np.sqrt(self.energy / (self.weights.sum() + 1e-6))

    def refine(self, image: Pixels, poses: np.ndarray, steps: int) -> np.ndarray:
        """Gauss-Newton steps on (poses, 2) poses, with robust weights against whatever crosses the bone."""
        gain = np.ones((len(poses), 1), np.float32)
        for _ in range(steps):
            values, valid = bilinear(image, self.outline.place(poses, self.local.ravel()))
            weights = self.weights * valid / (1 + ((values - gain * self.values) / np.float32(2 * self._outlier)) ** 2)
            normal = (weights @ self._products).reshape(-1, 5, 5) + self._damping
            solved = np.linalg.solve(normal, ((weights * values) @ self.basis)[..., None])[..., 0]
            gain = np.clip(solved[:, :1], 0.3, 3).astype(np.float32)
            move = np.clip(-solved[:, 1:] / gain, -2 * self.step, 2 * self.step)
            axis = poses[:, 1:] - poses[:, :1]
            poses = self._limited(poses + (move[:, ::2] + 1j * move[:, 1::2]) * axis / np.abs(axis))
        return poses

    def score(self, image: Pixels, poses: np.ndarray) -> np.ndarray:
        """Correlation with the template, less for a patch that is faint or mostly outside the image."""
        values, valid = bilinear(image, self.outline.place(poses, self.local.ravel()))
        weights = self.weights * valid
        product, expected = (weights * values) @ self.values, weights @ self.values**2
        found = (weights * values * values).sum(axis=1)
        return _match(product, found, expected, self.energy) * self.outline.plausibility(poses)

    def _limited(self, poses: np.ndarray) -> np.ndarray:
        axis = poses[:, 1] - poses[:, 0]
        length = np.maximum(np.abs(axis), 1e-6)
        allowed = np.clip(length, *(self.outline.length * np.array(self.outline.stretch)))
        return poses.mean(axis=1, keepdims=True) + (axis * allowed / length)[:, None] * (-0.5, 0.5)


class AxialSearch:
    """Tries every place and length along a pose's line: a shaft looks the same wherever one slides along it."""

    def __init__(self, template: Template) -> None:
        self._template = template
        outline, step, along = template.outline, template.step, template.local[0].real
        cells = round(outline.length / step)
        lengths = np.arange(round(outline.stretch[0] * cells), round(outline.stretch[1] * cells) + 1) * step
        centres = np.arange(-(reach := round(0.3 * cells)), reach + 1) * step
        centre, length = (values.ravel() for values in np.meshgrid(centres, lengths))
        self._ends = centre[:, None] + length[:, None] * (-0.5, 0.5)
        wanted = self._ends[:, :1] + along + outline.share(along) * (length[:, None] - outline.length)
        position = (wanted - wanted.min()) / step
        self._strip = wanted.min() + np.arange(int(position.max()) + 2) * step + 1j * template.local[:, :1].imag
        lower = position.astype(int)
        option, column = np.indices(lower.shape)
        self._sums = sparse.csr_array(
            (
                np.concatenate([1 - (position - lower), position - lower]).ravel().astype(np.float32),
                (
                    np.concatenate([option, option]).ravel(),
                    (np.concatenate([lower, lower + 1]) * len(along) + np.concatenate([column, column])).ravel(),
                ),
            ),
            shape=(len(lower), self._strip.shape[1] * len(along)),
        )

    def __call__(self, image: Pixels, poses: np.ndarray) -> np.ndarray:
        """The best pose on the line of each of (poses, 2) poses."""
        centre, axis = poses.mean(axis=1, keepdims=True), poses[:, 1:] - poses[:, :1]
        direction = axis / np.abs(axis)
        values, valid = bilinear(image, (centre[..., None] + direction[..., None] * self._strip).astype(np.complex64))
        values, valid = (values * valid).transpose(0, 2, 1), valid.transpose(0, 2, 1).astype(np.float32)
        shape = self._template.local.shape
        weights, template = self._template.weights.reshape(shape), self._template.values.reshape(shape)
        columns = np.stack([values @ (weights * template), values**2 @ weights, valid @ (weights * template**2)])
        product, found, expected = (self._sums @ columns.reshape(3 * len(poses), -1).T).T.reshape(3, len(poses), -1)
        scores = _match(product, found, expected, self._template.energy)
        best = (scores * self._template.outline.plausibility(self._ends)).argmax(axis=1)
        return centre + direction * self._ends[best]


def _match(product: np.ndarray, found: np.ndarray, expected: np.ndarray, whole: float) -> np.ndarray:
    correlation = product / np.sqrt(np.maximum(found, 0.4 * expected) * expected + 1e-20)
    return correlation * np.minimum(expected / whole, 1) ** 0.25
