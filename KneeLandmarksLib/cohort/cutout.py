"""A knee without the rest of its film, where a name or a date may be burned in, and turned as its other visits are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.geometry import Floats
from ..core.knee import Knee
from ..core.radiograph import Radiograph
from ..examinations import examination_of

# How much is kept beside the landmarks, above and below them, and round a handle, as shares of the landmarks' width.
_AROUND, _AROUND_HANDLES = (0.2, 0.4), 0.1
# Round a point of another part: enough for a femoral head.
_AROUND_PARTS = 0.5
# A single point, or a tight cluster, has no width to go by, and gets this share of the image's.
_LEAST_WIDTH = 0.08
# How far black and white lie beyond the joint's greys, as shares of their range, so that the bones' edges show.
_WINDOW_ROOM = (0.25, 0.1)


@dataclass(frozen=True, eq=False)
class Cutout:
    """`radiograph` has only the pixels from `corner_px` (x, y) on. `window` is their range from black to white.

    `axes` are the screen's right and down, as rows, in the image's square pixels. `width_px` is the landmarks' extent.
    """

    radiograph: Radiograph
    corner_px: tuple[int, int]
    window: tuple[float, float]
    axes: Floats
    width_px: float

    def in_place(self, pixel_mm: float, height_mm: float) -> Radiograph:
        """The pixels where they lay in the image, on black, upright in an axial slice at `height_mm`."""
        (x, y), kept = self.corner_px, self.radiograph.pixels
        pixels = np.full((y + kept.shape[0], x + kept.shape[1]), kept.min(), kept.dtype)
        pixels[y:, x:] = kept
        geometry = np.eye(4)
        geometry[:2, :2] = self.axes * (pixel_mm, pixel_mm * self.radiograph.aspect)
        geometry[2, 2:] = np.linalg.det(self.axes), height_mm
        return replace(self.radiograph, pixels=pixels, pixel_to_lps=geometry)


def cut_out(radiograph: Radiograph, knee: Knee) -> Cutout:
    """The surroundings of a knee and of its further parts, on black. It is turned by quarters, never mirrored."""
    pixel, size = np.array([1, radiograph.aspect]), np.array(radiograph.pixels.shape[::-1])
    upright = examination_of(knee).upright_axes(knee)
    down = np.array([0.0, 1.0]) if upright is None else upright[1]
    down = np.sign(down) * (np.arange(2) == np.abs(down).argmax())
    axes = np.array([np.array([down[1], -down[0]]) * (-1 if radiograph.mirrored else 1), down])
    own = _placed([knee.points_px], size)
    width_px = max(float(np.ptp(own * pixel @ axes[0])), _LEAST_WIDTH * float(size.min()))
    around = width_px * (_AROUND @ np.abs(axes)) / pixel
    handles = _placed([own, *examination_of(knee).handles(knee).values()], size)
    near = _AROUND_HANDLES * width_px / pixel
    boxes = [_box(np.vstack([own - around, own + around, handles - near, handles + near]), size)]
    for name in examination_of(knee).placed_parts(knee):
        points, room = _placed([knee.parts[name].points_px], size), _AROUND_PARTS * width_px / pixel
        boxes.append(_box(np.vstack([points - room, points + room]), size))
    # The joint alone sets the window, so that the air beside the knee does not flatten the bone.
    dark, bright = np.percentile(
        radiograph.pixels[_box(np.vstack([own - near / 2, own + near / 2]), size)], [5, 99.8]
    ).tolist()
    black = max(dark - _WINDOW_ROOM[0] * (bright - dark), float(radiograph.pixels[boxes[0]].min()))
    window = black, bright + _WINDOW_ROOM[1] * (bright - dark)
    corner_px, pixels = _only(radiograph.pixels, boxes, (black, bright))
    return Cutout(replace(radiograph, pixels=pixels, raw_picture=radiograph.picture), corner_px, window, axes, width_px)


def pixel_sizes_mm(cutouts: Sequence[Cutout]) -> list[float]:
    """Pixel widths that show a knee's films at one scale. Without a true one, a knee is made as wide as the others."""
    spacings = [cutout.radiograph.spacing for cutout in cutouts]
    widths = [cutout.width_px * spacing.x_mm for cutout, spacing in zip(cutouts, spacings, strict=True) if spacing]
    width = float(np.median(widths or [cutout.width_px for cutout in cutouts] or 1))
    return [size.x_mm if size else width / cutout.width_px for cutout, size in zip(cutouts, spacings, strict=True)]


def _only(
    pixels: np.ndarray, boxes: Sequence[tuple[slice, slice]], greys: tuple[float, float]
) -> tuple[tuple[int, int], np.ndarray]:
    """The corner (x, y) and the pixels of the box round all boxes, darkest outside them.

    The first keeps its values. The others are stretched to its `greys`: a hip lies under far more tissue than a knee.
    """
    top, left = (min(box[axis].start for box in boxes) for axis in (0, 1))
    bottom, right = (max(box[axis].stop for box in boxes) for axis in (0, 1))
    kept = np.full((bottom - top, right - left), pixels[boxes[0]].min())
    for rows, columns in boxes[::-1]:
        part = pixels[rows, columns]
        if (rows, columns) != boxes[0]:
            part = np.interp(part, np.percentile(part, [1, 99.8]), greys)
        kept[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left] = part
    return (left, top), kept


def _box(points_px: Floats, size: Floats) -> tuple[slice, slice]:
    """The rows and columns round some points: at least one of each, and inside an image of `size` (x, y)."""
    low = np.clip(points_px.min(axis=0), 0, size - 1).astype(int)
    high = np.clip(points_px.max(axis=0), low + 1, size).astype(int)
    return slice(int(low[1]), int(high[1])), slice(int(low[0]), int(high[0]))


def _placed(points_px: list[Floats], size: Floats) -> Floats:
    """The points that are placed or, if none is, the image's middle."""
    points = np.vstack(points_px)
    placed = points[np.isfinite(points).all(axis=1)]
    return placed if len(placed) else size[None] / 2
