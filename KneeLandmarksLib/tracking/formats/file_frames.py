"""What the readers of all kinds of sequence have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from ...core.errors import InputError
from ...core.options import ImageOptions
from ...core.radiograph import Radiograph, Spacing
from ...files.turns import Turn
from ...measurement.calibration import with_options
from ..frames import NO_PIXELS


class FileFrames(ABC):
    """`Frames` from a file or a folder: upright as a viewer shows them, and with bone bright as far as the file tells.

    `turn` is the one that the file asked for. `failure` says why the last frame that could not be decoded could not.
    """

    name: str
    count: int
    shape: tuple[int, int]
    turn = Turn()
    options = ImageOptions()
    failure = ""

    @property
    def spacing(self) -> Spacing | None:
        """The first frame's pixel size, under the user's options."""
        return self.describe(0).spacing

    def describe(self, index: int) -> Radiograph:
        """One frame's pixel size, side and mirroring, under the user's options, as a radiograph without pixels."""
        return with_options(self.stated(index), self.options)

    def stated(self, index: int) -> Radiograph:
        """What the file itself says about one frame."""
        return Radiograph(NO_PIXELS)

    def read(self, indices: Iterable[int]) -> Iterator[np.ndarray | None]:
        """Yield the frames at these rising indices; None for one that cannot be decoded."""
        for index in indices:
            try:
                yield self.decode(index)
            except InputError as error:
                self.failure = str(error)
                yield None

    @abstractmethod
    def decode(self, index: int) -> np.ndarray:
        """One frame. Raises an InputError that names the cause, if it cannot be decoded."""
