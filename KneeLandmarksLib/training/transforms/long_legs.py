"""Makes a hip or an ankle of an ordinary film look as it does on a long-leg film. Views are floats of about 0 to 1."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ...core.geometry import Floats
from ...core.sampling import Pixels
from ...examinations.leg.network import PIXELS_PER_PLATEAU
from .appearance import log_uniform


def under_soft_tissue(view: Pixels, rng: np.random.Generator) -> Pixels:
    """Fade the bone toward one side, and add a belly's slope and fold, and the noise of too small a dose."""
    y, x = np.ogrid[: len(view), : view.shape[1]]
    smooth = ndimage.uniform_filter(ndimage.uniform_filter(view, 17), 17)
    detail = view - smooth
    if rng.random() < 0.5:
        detail = ndimage.gaussian_filter(detail, rng.uniform(0.3, 1.3))
    towards = rng.normal(0.6, 0.8)
    thickness = (np.sin(towards) * (x - x.mean()) - np.cos(towards) * (y - y.mean())) / len(view) + 0.5
    contrast, unit = log_uniform(rng, 0.25, 1.2), float(detail.std())
    faded = detail * contrast * np.exp(-rng.uniform(0, 1.4) * thickness.clip(0, 1))
    view = smooth * rng.uniform(0.4, 1) + faded + rng.uniform(0, 5) * unit * thickness
    for _ in range(rng.integers(3)):
        offset = x - rng.uniform(0, view.shape[1])
        fold = y - rng.uniform(0, len(view)) - rng.normal(0, 0.4) * offset + rng.uniform(0, 0.008) * offset**2
        view -= rng.uniform(0, 1.5) * unit * np.tanh(fold / log_uniform(rng, 1, 10))
    noise = ndimage.gaussian_filter(rng.standard_normal(view.shape, np.float32), rng.uniform(0, 0.9))
    return (view + noise / noise.std() * faded.std() * log_uniform(rng, 0.08, 1.0)).astype(np.float32)


def with_shield(view: Pixels, centre: Floats, medial: float, rng: np.random.Generator) -> Pixels:
    """A round gonad shield, or a calibration ball, on the `medial` side (1 or -1 in x) of a hip at `centre`."""
    y, x = np.ogrid[: len(view), : view.shape[1]]
    radius, towards = PIXELS_PER_PLATEAU * log_uniform(rng, 0.17, 1.0), rng.normal(0.1, 0.7)
    # Its edge may cover half of the head.
    reach = radius + PIXELS_PER_PLATEAU * rng.uniform(0.05, 0.8)
    distance = np.hypot(x - centre[0] - medial * reach * np.cos(towards), y - centre[1] - reach * np.sin(towards))
    cover = ((radius - distance) / rng.uniform(1, 5) + 0.5).clip(0, 1) * rng.uniform(0.8, 1)
    level = np.percentile(view[::4, ::4], 98) + view.std() * log_uniform(rng, 0.2, 5)
    return (view + cover * (level - view)).astype(np.float32)


def with_exposure_ended(view: Pixels, row: float, towards: int, rng: np.random.Generator) -> tuple[Pixels, np.ndarray]:
    """End the exposure at a row, and give the pixels that are still in the image. `towards` is 1 if it ends below.

    Beyond a collimator the film is bright, with a ghost of the limb. A shaft that runs into it looks like an ankle.
    """
    y, x = np.ogrid[: len(view), : view.shape[1]]
    beyond = towards * (y - row + rng.normal(0, 0.05) * (x - x.mean()))
    cover = (0.5 + beyond / log_uniform(rng, 1, 12)).clip(0, 1)
    ghost = ndimage.uniform_filter(view, int(rng.integers(10, 25)))
    if rng.random() < 0.2:
        outside = np.zeros_like(view)
    else:
        outside = (
            rng.uniform(0, 1) * (ghost - ghost.mean()) + np.percentile(view, 95) + rng.uniform(-0.5, 4) * view.std()
        )
    return (view + cover * (outside - view)).astype(np.float32), beyond < log_uniform(rng, 1, 150)


def with_sides_cut(view: Pixels, centre: Floats, rng: np.random.Generator) -> tuple[Pixels, np.ndarray, np.ndarray]:
    """End the film near `centre` on some sides, at times behind a black or white border.

    Gives the view, which of its pixels are in the image, and which of those are exposed.
    """
    y, x = np.ogrid[: len(view), : view.shape[1]]
    slope = rng.normal(0, 0.08)
    across, down = x - centre[0] + slope * (y - centre[1]), y - centre[1] - slope * (x - centre[0])
    inside, exposed = np.ones(view.shape, bool), np.ones(view.shape, bool)
    for distance, chance in ((across, 0.35), (-across, 0.35), (down, 0.15), (-down, 0.15)):
        if rng.random() < chance:
            edge = PIXELS_PER_PLATEAU * (rng.uniform(-0.3, 0.3) if rng.random() < 0.08 else rng.uniform(0.25, 1.3))
            exposed &= distance < edge
            inside &= distance < edge + (log_uniform(rng, 1, 150) if rng.random() < 0.6 else 0)
    return np.where(exposed, view, np.float32(rng.random() < 0.15)), inside, exposed
