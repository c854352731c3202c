"""Made-up radiographs: the bundled sample's knee, bent into many people's, with any joint space."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from ... import bundled
from ...core.geometry import Floats
from ...core.radiograph import Side
from ...files.images import read_radiograph

SPACING_MM = 0.3
KNEE_SHAPE = (384, 416)

# In the sample's pixels: the centre of its right knee, and the line that runs between that knee's bones.
_CENTRE_PX = (282.0, 355.0)
_JOINT_LINE_PX = np.array(
    [
        (140, 364),
        (185, 369),
        (215, 365),
        (240, 353),
        (260, 343),
        (282, 341),
        (302, 340),
        (325, 361),
        (350, 370),
        (420, 366),
    ]
)
# Bends of this size and wavelength set made-up people almost as far apart as real ones, and leave their shape normal.
_PERSON_PX, _SIDE_PX, _WAVELENGTH_PX = 3.2, 2.0, 330.0
_WAVES = 6


@dataclass(frozen=True, eq=False)
class Anatomy:
    """One knee's build. A row of `waves` is a bend: its reach along x and y, its frequency along each, its phase."""

    size: float
    waves: Floats


def make_person(rng: np.random.Generator) -> dict[Side, Anatomy]:
    """Two knees that resemble each other more than anyone else's."""
    size, common = rng.uniform(0.9, 1.04), _waves(rng, _PERSON_PX)
    return {side: Anatomy(size, np.vstack([common, _waves(rng, _SIDE_PX)])) for side in ("right", "left")}


def frontal(anatomy: Anatomy, side: Side, narrowing_mm: float, rng: np.random.Generator) -> Floats:
    """One knee, placed anew each time, whose whole joint space is `narrowing_mm` less than the sample's."""
    rows, columns = np.indices(KNEE_SHAPE) - (np.array(KNEE_SHAPE) / 2 + rng.uniform(-6, 6, 2))[:, None, None]
    turned = (columns + 1j * rows) * np.exp(1j * np.radians(rng.uniform(-3, 3))) / anatomy.size
    x, y = turned.real + _CENTRE_PX[0], turned.imag + _CENTRE_PX[1]
    bends = [
        (reach, np.sin(along_x * x + along_y * y + phase)) for *reach, along_x, along_y, phase in anatomy.waves.tolist()
    ]
    x, y = (start + sum(reach[axis] * bend for reach, bend in bends) for axis, start in enumerate((x, y)))
    # The tibia rises, and what it covers is taken out of the middle of the joint space.
    rise = narrowing_mm / (SPACING_MM * anatomy.size)
    y += rise * np.clip((y + rise / 2 - np.interp(x, *_JOINT_LINE_PX.T)) / 4 + 0.5, 0, 1)
    pixels = ndimage.map_coordinates(_sample(), [y, x], order=3, prefilter=False, mode="nearest")
    return pixels if side == "right" else pixels[:, ::-1]


def side_view(rng: np.random.Generator) -> Floats:
    """A rough drawing of a knee from the side, which shows no frontal joint."""
    y, x = np.indices(KNEE_SHAPE) + rng.uniform(-10, 10, (2, 1, 1))
    ellipses = ((160, 30, 45, 150), (200, 160, 85, 62), (95, 135, 24, 55), (205, 262, 78, 36), (180, 380, 45, 140))
    bones = np.max([1 - np.hypot((x - at_x) / wide, (y - at_y) / high) for at_x, at_y, wide, high in ellipses], axis=0)
    return 400 + 900 * np.exp(-(((x - 190) / 130) ** 4)) + 1300 * np.clip(bones * 8, 0, 1)


def exposed(picture: Floats, rng: np.random.Generator) -> np.ndarray:
    """Twelve-bit pixels, with an exposure and noise of their own."""
    return np.rint(picture * rng.uniform(0.9, 1.1) + rng.normal(0, 12, picture.shape)).clip(0, 4095).astype(np.uint16)


def _waves(rng: np.random.Generator, reach_px: float) -> Floats:
    """Half move points sideways. The others move whole columns up or down, which changes no vertical distance."""
    sideways = np.arange(_WAVES) % 2 == 0
    frequency = 2 * np.pi / _WAVELENGTH_PX * rng.uniform(0.7, 1.3, _WAVES)
    heading = np.where(sideways, rng.uniform(0, np.pi, _WAVES), 0)
    return np.column_stack(
        [
            *(reach_px * sideways, reach_px * 0.7 * ~sideways),
            *(frequency * np.cos(heading), frequency * np.sin(heading), rng.uniform(0, 2 * np.pi, _WAVES)),
        ]
    )


@cache
def _sample() -> Floats:
    return ndimage.spline_filter(read_radiograph(bundled.SAMPLE).pixels.astype(float), mode="nearest")
