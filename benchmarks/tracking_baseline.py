"""The online baseline: subtemplate matching, after the description of Amthor et al. (2012) in the tracking paper.

A bone's patch from the labelled frame is cut into subtemplates. In each frame they vote for the shift and turn
near the last pose, and a subtemplate that matches badly, because something covers it, hardly votes.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import fft

from KneeLandmarksLib.tracking import Frames
from KneeLandmarksLib.tracking.detectors.images import Reduction, bilinear
from KneeLandmarksLib.tracking.detectors.patch import Bands

SUBTEMPLATES = 5
# In pixels of a frame reduced to 384 columns: more than the fastest foot moves from one frame to the next.
REACH = 9
TURNS = np.exp(1j * np.radians(np.arange(-6, 7, 1.5)))


class OnlineBone:
    """Follows one bone. `ends` are its two landmarks, as complex positions."""

    def __init__(self, image: np.ndarray, ends: np.ndarray) -> None:
        self.centre, self.axis = ends.mean(), ends[1] - ends[0]
        step = round(1.15 * abs(self.axis) / SUBTEMPLATES)
        y, x = np.ogrid[-6 - REACH : 7 + REACH, -REACH : step + REACH]
        self.grid = x + 1j * y + (step * (np.arange(SUBTEMPLATES) - SUBTEMPLATES / 2))[:, None, None]
        inner = self.windows(image, np.ones(1))[0, :, REACH:-REACH, REACH:-REACH]
        inner = inner / np.linalg.norm(inner, axis=(1, 2), keepdims=True)
        self.template, self.box = (fft.rfft2(k, self.grid.shape[1:]).conj() for k in (inner, np.ones_like(inner)))

    def windows(self, image: np.ndarray, turns: np.ndarray) -> np.ndarray:
        return bilinear(image, self.centre + self.grid * (turns * self.axis / abs(self.axis))[:, None, None, None])[0]

    def follow(self, image: np.ndarray) -> np.ndarray:
        windows = self.windows(image, TURNS)
        product, energy = (
            fft.irfft2(fft.rfft2(values) * kernel, windows.shape[2:])[..., : 2 * REACH + 1, : 2 * REACH + 1]
            for values, kernel in ((windows, self.template), (windows**2, self.box))
        )
        votes = np.maximum(product / np.sqrt(np.maximum(energy, 1e-9)) - 0.3, 0).sum(axis=1)
        turn, row, column = np.unravel_index(votes.argmax(), votes.shape)
        self.axis *= TURNS[turn]
        self.centre += complex(column - REACH, row - REACH) * self.axis / abs(self.axis)
        return self.centre + self.axis * np.array([-0.5, 0.5])


def track_online(view: Frames, first_px: np.ndarray, bones: Sequence[Sequence[int]]) -> np.ndarray:
    """(frames, points, 2) from the first frame's (points, 2). A joint is the mean of its bones' ends."""
    total, counts = np.zeros((view.count, *first_px.shape)), np.bincount(np.ravel(bones), minlength=len(first_px))
    for index, frame in enumerate(view.read(range(view.count))):
        if index == 0:
            reduction = Reduction.fit(frame, first_px, max(1, view.shape[1] // 384))
        image = Bands.of(reduction(frame)).sharp
        if index == 0:
            followers = [OnlineBone(image, reduction.to_small(first_px[list(bone)])) for bone in bones]
        for bone, follower in zip(bones, followers, strict=True):
            total[index, list(bone)] += reduction.to_frame(follower.follow(image))
    return total / np.where(counts, counts, np.nan)[:, None]
