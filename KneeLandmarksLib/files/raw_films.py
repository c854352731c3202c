"""Raw films, whose values are linear in the beam's intensity. Margins lie right only on their logarithm."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LinearResponse:
    """How a raw film's values follow the beam.

    `zero` is the value of no beam at all, and `sign` is 1 if values rise with the beam, else -1. `padding` is the
    lowest and the highest value that mark pixels outside the picture.
    """

    zero: float
    sign: int
    padding: tuple[float, float] | None = None

    def rescaled(self, slope: float, intercept: float) -> LinearResponse:
        """The response of the values `slope * value + intercept`."""
        ends = sorted(slope * value + intercept for value in self.padding or ())
        sign = self.sign if slope > 0 else -self.sign
        return LinearResponse(slope * self.zero + intercept, sign, (ends[0], ends[1]) if ends else None)

    def attenuation(self, values: np.ndarray) -> np.ndarray:
        """The logarithm of the strongest beam over each pixel's, as float32. Bone is bright, and padding is 0."""
        beam = np.subtract(values, self.zero, dtype=np.float32)
        beam *= self.sign
        padded = (values >= self.padding[0]) & (values <= self.padding[1]) if self.padding else np.False_
        exposed = (beam > 0) & ~padded
        if not exposed.any():
            return np.zeros_like(beam)
        weakest, strongest = beam.min(where=exposed, initial=np.inf), beam.max(where=exposed, initial=0)
        # A dead pixel has no logarithm, and becomes as bright as the brightest live one.
        np.maximum(beam, weakest, out=beam)
        np.copyto(beam, strongest, where=padded)
        return np.log(np.divide(strongest, beam, out=beam), out=beam)
