"""Finding what was written or drawn into a picture of a joint.

Three signs give text away, whatever its font, its language or its grey. Letters are dense with sharp edges that run in
every direction, while a bone's edge runs in one. A word too faint for that is still a straight band of fine strokes,
with calmer film above and below it. And ink as bright as the bone around it has one exact value, which bone has not.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ..core.geometry import Floats
from ..core.opencv import opencv

# The reach of the structure tensor, in pixels: text is as sharp as the pixels allow, whatever its size.
_SIGMA_PX = 2.5
# A mark stands this many times above the joint's own texture, and the rest of its word by at least the second factor.
_CLEAR, _FAINT = 5.0, 2.6
# As shares of the film's range of values: what is never a mark however smooth the film, and what always is.
_LEAST, _ALWAYS = 0.035, 0.12
# On a smooth film, one sharp corner, such as a tibial spine's tip, stands out this much and over this many pixels.
_CORNER, _CORNER_PIXELS = 0.055, 150
# The heights of the bands that are tried, in pixels, and their length in heights. Larger letters are found on the
# picture at half the size, and so on for as long as the joint stays this wide.
_BAND_HEIGHTS, _BAND_LENGTH, _LEAST_WIDTH_PX = (5, 7, 11, 15), 7, 150
# The `_band_scores` of a word: level; level on a narrower joint, whose bones are as fine as letters; and on end, as it
# is on a film that lay on its side. Outlines and trabeculae run that way too.
_LEVEL_BAND, _COARSE_BAND, _BAND_ON_END = 0.8, 1.1, 1.5
# The rows and columns of the tiles in which ink is counted, and the `_ink_scores` of a word.
_INK_TILES, _INK = ((24, 72), (72, 24)), 5.0
# Beyond the joint, where compression leaves smooth tissue in patches of one value.
_INK_ELSEWHERE = 10.0
# The share of either score that a word's faded ends reach.
_WORD_END = 0.75
# How far apart in widths of the joint, down and across, marks may lie and still be covered as one word.
_WORD_GAP = (0.06, 0.18)


def text_mask(
    pixels: np.ndarray, film_range: float, width_px: float, points_px: Floats, joint: np.ndarray | None = None
) -> np.ndarray:
    """Which pixels to cover: the `text_boxes`, with their whole rows unless those would hide (N, 2) landmarks.

    A line of text may fade where it runs onto bone as bright as itself. A mark beside the `joint` keeps its box.
    """
    covered, ys = np.zeros(pixels.shape, bool), np.arange(len(pixels))
    clear_of_joint = (ys < points_px[:, 1].min() - 1) | (ys > points_px[:, 1].max() + 1)
    for rows, columns in text_boxes(pixels, film_range, width_px, joint):
        is_level = ((rows.start <= points_px[:, 1]) & (points_px[:, 1] < rows.stop)).any()
        is_beside = joint is not None and not joint[:, (columns.start + columns.stop) // 2].any()
        covered[rows, columns] = True
        if not is_beside:
            # A box that reaches the joint may hold a line of text above or below it too.
            covered[rows][clear_of_joint[rows] | ~is_level] = True
    return covered


def text_boxes(
    pixels: np.ndarray, film_range: float, width_px: float, joint: np.ndarray | None = None
) -> list[tuple[slice, slice]]:
    """The rows and columns of each patch that may hold text. Screws and staples are taken for it too.

    Args:
        pixels: The joint's part of a film, without NaN. Resampling blurs faint text, so give the film's own pixels.
        film_range: How far the whole film's brightest value lies above its darkest.
        width_px: The joint's width.
        joint: Which pixels show the joint, if the picture shows much more. Air and muscle are no measure of texture.
    """
    joint = np.ones(pixels.shape, bool) if joint is None else joint
    greys = (pixels / film_range).astype(np.float32)
    busy = _sharp_corners(greys)
    clear = np.clip(_CLEAR * np.median(busy[joint]), _LEAST, _ALWAYS)
    level = _band_scores(greys, width_px, joint) / (_LEVEL_BAND if width_px >= _LEAST_WIDTH_PX else _COARSE_BAND)
    on_end = _band_scores(greys.T, width_px, joint.T).T / _BAND_ON_END
    faint = np.max([level, on_end, _ink_scores(pixels) / np.where(joint, _INK, _INK_ELSEWHERE)], axis=0)
    sure = (busy > max(clear, _CORNER)) | (faint > 1)
    gap = [max(round(share * width_px), 9) for share in _WORD_GAP]
    words, _ = ndimage.label(ndimage.maximum_filter((busy > clear * _FAINT / _CLEAR) | (faint > _WORD_END), gap))
    boxes = ndimage.find_objects(words)
    is_long = np.bincount(words[busy > clear], minlength=1) > _CORNER_PIXELS
    return [boxes[word - 1] for word in np.union1d(np.flatnonzero(is_long), words[sure])]


def _blurred(greys: np.ndarray, sigma: float) -> np.ndarray:
    return opencv().GaussianBlur(greys, (0, 0), sigma, borderType=opencv().BORDER_REFLECT)


def _steps(greys: np.ndarray, axis: int) -> np.ndarray:
    return np.diff(greys, axis=axis, append=greys.take([-1], axis))


def _sharp_corners(greys: np.ndarray) -> np.ndarray:
    """The root of the structure tensor's lesser eigenvalue."""
    down, across = _steps(greys, 0), _steps(greys, 1)
    xx, xy, yy = (_blurred(each, _SIGMA_PX) for each in (across**2, across * down, down**2))
    return np.sqrt(np.maximum((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy), 0))


def _band_scores(greys: np.ndarray, width_px: float, joint: np.ndarray) -> np.ndarray:
    """For each pixel, how much finer detail a level band through it has than the bands above and below.

    It is the logarithm of that ratio, weighted by the band's height, since chance sways a large band less.
    """
    cv2, greys = opencv(), np.ascontiguousarray(greys)
    strokes = np.sqrt(_blurred(_steps(greys - _blurred(greys, 1), 1) ** 2, 1))
    detail, scores = np.log(strokes + 0.3 * np.median(strokes[joint]) + 4e-4), np.zeros_like(greys)
    detail -= np.median(detail[joint])
    for height in _BAND_HEIGHTS:
        band, reach = cv2.blur(detail, (_BAND_LENGTH * height + 8, height), borderType=cv2.BORDER_CONSTANT), height + 2
        beside = np.pad(band, ((reach, reach), (0, 0)), mode="reflect")
        # Film beside a blank margin must not stand out, so no ground counts as calmer than the picture's usual.
        score = (band - np.maximum((beside[: -2 * reach] + beside[2 * reach :]) / 2, 0)) * height**0.3
        scores = np.maximum(scores, cv2.dilate(score, np.ones((height, 1), np.uint8)))
    if width_px >= 2 * _LEAST_WIDTH_PX and min(greys.shape) > 1:
        halved = _band_scores(ndimage.uniform_filter(greys, 2)[::2, ::2], width_px / 2, joint[::2, ::2])
        scores = np.maximum(scores, halved.repeat(2, 0).repeat(2, 1)[: len(greys), : greys.shape[1]])
    return scores


def _ink_scores(pixels: np.ndarray) -> np.ndarray:
    """For each pixel on a stroke's edge, how far such pixels of just its value outnumber those of the next values.

    They are counted in tiles, and the score is in standard deviations of a count. Black and white are left out, since a
    film is clipped to them.
    """
    values, ranks = np.unique(pixels, return_inverse=True)
    ranks = ranks.reshape(pixels.shape)
    steps = np.abs([ranks - np.roll(ranks, shift, axis) for shift in (1, -1) for axis in (0, 1)])
    on_edge = (steps.min(axis=0) == 0) & (steps.max(axis=0) > 2) & (ranks > 0) & (ranks < len(values) - 1)
    (rows, columns), scores = np.nonzero(on_edge), np.zeros(pixels.shape)
    for down, across in _INK_TILES:
        for shift in (0, 0.5):
            tiles = (rows / down + shift).astype(int) * pixels.shape[1] + (columns / across + shift).astype(int)
            keys = tiles * (len(values) + 2) + ranks[on_edge]
            ordered = np.sort(keys)
            counts = np.diff([np.searchsorted(ordered, keys + step) for step in range(-2, 4)], axis=0)
            own, others = counts[2], np.delete(counts, 2, axis=0).max(axis=0)
            scores[on_edge] = np.maximum(scores[on_edge], (own - 2 * others) / np.sqrt(own + 2 * others))
    return scores
