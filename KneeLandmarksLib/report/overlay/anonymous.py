"""What an anonymous overlay shows of a film, in which a name may be burned anywhere.

No search finds all text, so the picture is made unable to carry any. It is a narrow strip through the joint, averaged
along the joint into a few columns. A margin runs along the joint and stays sharp, whereas a letter needs three columns
of its own to be read. Only letters about as tall as the strip get those, and their long, sharp strokes are easy to
find: such a film is not shown at all.

The strip and the average run straight. If they followed the curves, the film would always seem to agree with those.
"""

from __future__ import annotations

import numpy as np
from PIL import Image

from ...core.geometry import Floats
from ...core.radiograph import Radiograph
from .greys import has_dark_bone, to_greys, window
from .view import View

# Lengths are shares of the joint's width, which is about 75 mm in a knee.
# How far the strip reaches beyond the joint, and the most that it may span from top to bottom.
_REACH, _TALLEST = 0.05, 0.26
# The width of a column.
_COLUMN = 0.055
# A large letter's stroke runs at least this far across the strip.
_STROKE_LENGTH = 0.06
# Its edge changes by at least this share of the window within two pixels of the view.
_STROKE_STEP = 0.1
# Bone has a few such edges too, at its sides, the spines and spurs. Three large letters have more.
_MOST_STROKE_EDGES = 5


def paste_strip(
    picture: Image.Image, radiograph: Radiograph, view: View, points: Floats, dark_bone: bool | None = None
) -> bool:
    """Paste the strip through a joint into a grey picture, unless it may hold large letters. Says whether it did.

    `view` is upright and half the picture's size, and the joint's `points` are in its pixels. `dark_bone` is the
    polarity on record, without which it is guessed.
    """
    left, right = np.clip(np.rint([points[:, 0].min(), points[:, 0].max()]), 0, view.size[0]).astype(int).tolist()
    # The highest points lie where nothing is measured, as in a knee's notch.
    width, (upper, lower) = right - left, np.percentile(points[:, 1], [25, 100])
    bottom = round(lower + _REACH * width)
    top = round(max(upper - _REACH * width, bottom - _TALLEST * width))
    if _COLUMN * width < 2 or bottom <= top:
        return False
    pixels = view.rows(top, bottom).pixels(radiograph)
    dark_bone = has_dark_bone(pixels, points) if dark_bone is None else dark_bone
    pixels = pixels[:, left:right] * (-1 if dark_bone else 1)
    darkest, brightest = window(pixels[::2, ::3])
    if _stroke_edges(pixels / (brightest - darkest)) > _MOST_STROKE_EDGES:
        return False
    known = Image.fromarray(np.where(np.isfinite(pixels), pixels, np.float32(darkest)))
    coarse = np.asarray(known.resize((round(1 / _COLUMN), known.height), Image.Resampling.BILINEAR))
    strip = to_greys(coarse, darkest, brightest).resize((2 * known.width, 2 * known.height), Image.Resampling.BICUBIC)
    picture.paste(strip, (2 * left, 2 * top))
    return True


def _stroke_edges(pixels: np.ndarray) -> int:
    """How many sharp edges run across a strip as wide as the joint. `pixels` are in shares of the window."""
    steps, edges = pixels[:, 2:] - pixels[:, :-2], 0
    for sharp in (steps > _STROKE_STEP, steps < -_STROKE_STEP):
        # Follow each edge down a row at a time, letting it slant by a pixel to either side.
        ends = sharp
        for row in range(1, round(_STROKE_LENGTH * pixels.shape[1])):
            near = ends[:-1].copy()
            near[:, 1:] |= ends[:-1, :-1]
            near[:, :-1] |= ends[:-1, 1:]
            ends = near & sharp[row:]
        edges += int(np.count_nonzero(np.diff(ends.any(axis=0).astype(int), prepend=0) > 0))
    return edges
