"""Fitting the augmented model to a whole sequence."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ...core.geometry import Floats
from ..detectors.images import Reduction
from ..epipolar import Epipolar
from ..frames import Frames, Progress, read_checked
from ..smoothing import LEAST_CLARITY, Estimate
from . import priors
from .fitting import Fit, best_start, fit
from .model import AppearanceModel, Picture, train

# Fewer labelled frames give no modes of variation, and more only cost time.
FEWEST_FRAMES, _MOST_FRAMES = 5, 40
_SMALL_PX = 384  # Frames are reduced to about this size.


def training_frames(labels_px: Floats, points: list[int]) -> list[int]:
    """The frames in which most of `points` are labelled; none if they are too few to learn a model from."""
    if len(points) < 3:
        return []
    frames = np.flatnonzero(np.isfinite(labels_px[:, :, points, 0]).mean(axis=(1, 2)) >= 0.7)
    return frames[:: len(frames) // _MOST_FRAMES + 1].tolist() if len(frames) >= FEWEST_FRAMES else []


class AugmentedModel:
    """The model of `points`, the torso's own, and the regions. A point that a frame's labels lack is taken from
    `tracked`. Fits are remembered, so that after a correction only the frames whose tracks moved are read again."""

    def __init__(
        self,
        views: Sequence[Frames],
        frames: list[int],
        tracked: Estimate,
        points: list[int],
        torso: list[int],
        bones: Sequence[tuple[int, int]],
    ) -> None:
        self._views, self._frames, self._shapes = views, frames, tracked.points_px[frames]
        self._reductions: list[Reduction] = []
        pictures = []
        for frame, *images in zip(frames, *(read_checked(view, frames) for view in views), strict=True):
            self._reductions = self._reductions or [
                Reduction.fit(image, shape, max(1, round(max(image.shape) / _SMALL_PX)))
                for image, shape in zip(images, tracked.points_px[frame], strict=True)
                if image is not None
            ]
            pictures.append(self._pictures(images))
        self._whole = train(points, self._shapes, pictures, bones)
        torso = [point for point in torso if point in points]
        self._torso = train(torso, self._shapes, pictures, ()) if len(torso) >= 3 else None
        self._regions = priors.Regions.fit(self._shapes[:, :, points], pictures)
        self._fits: dict[int, tuple[Floats, Fit, Floats]] = {}
        self._fitted_with: frozenset[str] = frozenset()

    def improve(
        self,
        tracked: Estimate,
        labelled: np.ndarray,
        epipolar: Epipolar | None,
        use: Collection[str],
        progress: Progress,
    ) -> Estimate:
        """The estimate with this model's points fitted under the priors named in `use`. Labels stay as they are."""
        points = self._whole.points
        if self._fitted_with != frozenset(use):
            self._fits, self._fitted_with = {}, frozenset(use)
        frames = [
            frame
            for frame, shape in enumerate(tracked.points_px)
            if frame not in self._fits or np.abs(self._fits[frame][0] - shape)[:, points].max() > 1
        ]
        last = self._shapes[0]
        views = (read_checked(view, frames) for view in self._views)
        for done, (frame, *images) in enumerate(zip(frames, *views, strict=True)):
            progress("Fitting the appearance model", done, len(frames))
            if pictures := self._pictures(images):
                result = self._fit(pictures, tracked, frame, last, epipolar, use)
                agreement = self._whole.agreement(pictures, result.points_px, result.combined)
                self._fits[frame] = (tracked.points_px[frame].copy(), result, agreement)
                last = tracked.points_px[frame].copy()
                last[:, points] = np.where(labelled[frame][:, points, None], last[:, points], result.points_px)
        progress("Fitting the appearance model", len(frames), len(frames))
        return self._merged(tracked, labelled)

    def _pictures(self, images: Sequence[np.ndarray | None]) -> list[Picture]:
        """Prepare each view's frame; none unless all could be read."""
        readable = [image for image in images if image is not None]
        return list(map(Picture.of, readable, self._reductions)) if len(readable) == len(images) else []

    def _fit(
        self,
        pictures: list[Picture],
        tracked: Estimate,
        frame: int,
        last: Floats,
        epipolar: Epipolar | None,
        use: Collection[str],
    ) -> Fit:
        factor = pictures[0].reduction.factor
        # A track whose identity is in doubt may be a whole limb away.
        doubt = (factor / 3) ** 2 + (1 - tracked.certainty[frame]) ** 4 * (100 * factor) ** 2
        covariance = tracked.covariance[frame] + doubt[..., None, None] * np.eye(2)

        def fitted(model: AppearanceModel, terms: list[priors.Prior], known: Floats) -> Fit:
            shapes, before = self._shapes[:, :, model.points], last[:, model.points]
            if "epipolar" in use and epipolar:
                terms.append(priors.on_epipolar_lines(epipolar, factor / 3))
            if "tracks" in use:
                start = tracked.points_px[frame][:, model.points]
                terms.append(priors.near(start, covariance[:, model.points]))
            else:
                moved = shapes + (before - shapes).mean(axis=2, keepdims=True)
                nearest = shapes[np.abs(np.array(self._frames) - frame).argmin()]
                start = best_start(model, pictures, [before, nearest, *moved])
            return fit(
                model, pictures, np.where(np.isfinite(known[:, model.points]), known[:, model.points], start), terms
            )

        points, terms = self._whole.points, []
        torso_px, torso_covariance = np.full(last.shape, np.nan), np.zeros(covariance.shape)
        if "torso" in use and self._torso:
            torso = fitted(self._torso, [], torso_px)
            torso_px[:, self._torso.points], torso_covariance[:, self._torso.points] = torso.points_px, torso.covariance
            terms.append(priors.near(torso_px[:, points], torso_covariance[:, points] / 2))
        if "region" in use:
            terms.append(self._regions.prior(pictures))
        return fitted(self._whole, terms, torso_px)

    def _merged(self, tracked: Estimate, labelled: np.ndarray) -> Estimate:
        merged = replace(tracked, **{name: value.copy() for name, value in vars(tracked).items()})
        points, factor = self._whole.points, self._reductions[0].factor
        spread_px = tracked.spread_px
        for frame, (_, result, agreement) in self._fits.items():
            off = np.linalg.norm(result.points_px - tracked.points_px[frame][:, points], axis=-1)
            # The tracks vouch for a fit that stays with them. Elsewhere only its texture does, and not against a
            # track that is sure: a leg fits its twin's texture just as well.
            backed = off < np.minimum(3 * spread_px[frame][:, points], 8 * factor) + 2 * factor
            clarity = np.maximum(backed * tracked.clarity[frame][:, points], np.where(agreement > 0.7, agreement, 0))
            opposed = ~backed & (spread_px[frame][:, points] < 8 * factor) & (tracked.certainty[frame][:, points] > 0.9)
            by_texture = np.clip(agreement + 0.1, 0, 0.75) * ~opposed
            certainty = np.maximum(backed * tracked.certainty[frame][:, points], by_texture)
            views, columns = np.nonzero(~labelled[frame][:, points])
            for array, values in (
                (merged.points_px, result.points_px),
                (merged.covariance, result.covariance),
                (merged.seen, clarity > LEAST_CLARITY),
                (merged.clarity, clarity),
                (merged.certainty, certainty),
            ):
                array[frame, views, np.array(points)[columns]] = values[views, columns]
        return merged
