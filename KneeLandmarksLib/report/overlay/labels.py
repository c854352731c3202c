"""Words on a picture, of which none covers another."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from itertools import chain

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Box = tuple[int, int, int, int]
LINE_HEIGHT = 24
_PADDING = 5


class Labels:
    """Writes on `picture`. `taken` are the (left, top, right, bottom) boxes that must stay clear, its own included."""

    def __init__(self, picture: Image.Image, taken: Iterable[Box] = ()) -> None:
        self._picture, self.taken = picture, list(taken)

    def below(self, text: str, colour: str, x: float, top: int) -> None:
        """Write as near to (`x`, `top`) as there is room: under `top` if possible, else above it."""
        width, (columns, rows) = _width(text), self._picture.size
        wanted = min(max(round(x - width / 2), 0), columns - width)
        if self._write(text, colour, [(wanted, top)]):
            return
        lefts = [wanted, *(left for box in self.taken for left in (box[2] + 2, box[0] - 2 - width))]
        places = [(left, y) for y in range(top, rows - LINE_HEIGHT + 1, LINE_HEIGHT) for left in lefts]
        # A label that slid far along its line would seem to belong to something else.
        places.sort(key=lambda place: abs(place[0] - wanted) + 2 * (place[1] - top))
        above = ((left, y) for y in range(top - LINE_HEIGHT, -1, -LINE_HEIGHT) for left in lefts)
        self._write(text, colour, chain(places, above))

    def at(self, text: str, colour: str, left: int, top: int) -> None:
        """Write with this upper left corner, or further left if the picture ends too soon."""
        self._write(text, colour, [(min(left, self._picture.width - _width(text)), top)])

    def beside(self, text: str, colour: str, x: float, y: float) -> None:
        """Write next to the point (x, y), or not at all if there is no room."""
        width, tops = _width(text), (round(y) - LINE_HEIGHT, round(y) + 2)
        lefts = round(x) + 5, round(x) - 5 - width, min(max(round(x - width / 2), 0), self._picture.width - width)
        if 0 <= x < self._picture.width:
            self._write(text, colour, [(left, top) for left in lefts for top in tops], boxed=False)

    def _write(self, text: str, colour: str, places: Iterable[tuple[int, int]], *, boxed: bool = True) -> bool:
        """Write at the first place that is free. Says whether there was one."""
        width = _width(text)
        boxes = ((left, top, left + width, top + LINE_HEIGHT - 2) for left, top in places)
        if box := next(filter(self._is_free, boxes), None):
            self.taken.append(box)
            if boxed:
                self._picture.paste("black", box)
            for ink, shift in ((colour, 0),) if boxed else (("black", 1), (colour, 0)):
                self._picture.paste(ink, (box[0] + _PADDING + shift, box[1] + shift), _mask(text))
        return box is not None

    def _is_free(self, box: Box) -> bool:
        left, top, right, bottom = box
        inside = left >= 0 and top >= 0 and right <= self._picture.width and bottom <= self._picture.height
        return inside and not any(left < r and x < right and top < b and y < bottom for x, y, r, b in self.taken)


def _width(text: str) -> int:
    return _mask(text).width + 2 * _PADDING


@functools.lru_cache(maxsize=64)
def _mask(text: str) -> Image.Image:
    """It is put together from words and digits, which recur. Setting each label anew would take as long as the film."""
    return Image.fromarray(np.hstack([_word_mask(word) for word in re.split(r"(\d)", text)]))


@functools.lru_cache(maxsize=512)
def _word_mask(word: str) -> np.ndarray:
    mask = Image.new("L", (round(_font().getlength(word)), LINE_HEIGHT - 2))
    ImageDraw.Draw(mask).text((0, 1), word, 255, _font())
    return np.asarray(mask)


@functools.cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(16)
