"""The quarter turns and flips that a file can ask of its viewer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats

# For EXIF's and TIFF's orientations 1 to 8, the matrix that `Turn.of_matrix` takes.
EXIF_MATRICES = {
    **{1: (1, 0, 0, 1), 2: (-1, 0, 0, 1), 3: (-1, 0, 0, -1), 4: (1, 0, 0, -1)},
    **{5: (0, 1, 1, 0), 6: (0, 1, -1, 0), 7: (0, -1, -1, 0), 8: (0, -1, 1, 0)},
}


@dataclass(frozen=True)
class Turn:
    """From a stored picture to the one shown: swap x and y if `transposed`, then reverse the axes that `flips` says."""

    transposed: bool = False
    flips: tuple[bool, bool] = (False, False)

    @classmethod
    def of_matrix(cls, a: float, b: float, c: float, d: float) -> Turn:
        """The turn nearest to a video's display matrix, which shows (x, y) at (a x + c y, b x + d y)."""
        return cls(True, (c < 0, b < 0)) if abs(b) > abs(a) else cls(False, (a < 0, d < 0))

    @classmethod
    def of_exif(cls, orientation: int) -> Turn:
        """The turn that an Orientation tag asks for. An invalid value asks for none."""
        return cls.of_matrix(*EXIF_MATRICES.get(orientation, EXIF_MATRICES[1]))

    @property
    def mirrors(self) -> bool:
        """Whether the shown picture is a mirror image of the stored one."""
        return (self.transposed + sum(self.flips)) % 2 == 1

    @property
    def down(self) -> tuple[int, int]:
        """The direction (x, y) in the stored pixels that is shown at the bottom."""
        sign = -1 if self.flips[1] else 1
        return (sign, 0) if self.transposed else (0, sign)

    def shape(self, stored: tuple[int, int]) -> tuple[int, int]:
        """The (rows, columns) of the shown picture."""
        return (stored[1], stored[0]) if self.transposed else stored

    def pixels(self, stored: np.ndarray) -> np.ndarray:
        """The picture as it is shown, from the stored one."""
        axes = tuple(axis for axis, flipped in zip((1, 0), self.flips, strict=True) if flipped)
        return np.ascontiguousarray(np.flip(stored.T if self.transposed else stored, axes))

    def stored_pixels(self, shown: np.ndarray) -> np.ndarray:
        """The inverse of `pixels`."""
        return Turn(self.transposed, (self.flips[1], self.flips[0]) if self.transposed else self.flips).pixels(shown)

    def to_shown(self, stored_px: Floats, shown_shape: tuple[int, int]) -> Floats:
        """Where (..., 2) points of the stored picture lie in the shown one."""
        return self._flipped(stored_px[..., ::-1] if self.transposed else stored_px, shown_shape)

    def to_stored(self, shown_px: Floats, shown_shape: tuple[int, int]) -> Floats:
        """The inverse of `to_shown`."""
        return self._flipped(shown_px, shown_shape)[..., :: -1 if self.transposed else 1]

    def _flipped(self, points_px: Floats, shape: tuple[int, int]) -> Floats:
        return np.where(self.flips, np.array(shape[::-1]) - 1 - points_px, points_px)
