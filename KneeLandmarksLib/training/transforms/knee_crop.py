"""The standard crop as a MONAI dictionary transform, for a user's own networks."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.data import MetaTensor
from monai.transforms import MapTransform

from ...cohort.opened import ResultKnee
from ...core.crop import PIXELS, SIZE_MM, Crop, check_crop_options
from ...core.errors import InputError
from ...core.knee import Knee
from ...files.images import read_radiograph


class CropKneed(MapTransform):
    """Replaces each of `keys` by a knee's crop: a float32 (1, pixels, pixels) tensor from 0 to 1.

    Its `meta["to_film"]` is the 3 x 3 matrix from its (column, row) to the film's pixels. Use this transform in place
    of `LoadImaged`, whose readers swap rows and columns and ignore a film's polarity.

    Args:
        keys: Each holds a knee of `open_results`, or else an image: a path, a radiograph or a (rows, columns) array.
        knee_key: Holds the `Knee` of such an image, as `detect` gives it.
        size_mm, pixels, bits: As for `Knee.crop`. With 16 bits, no grey is clipped.
        allow_missing_keys: Whether to pass over a key that an item lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        *,
        knee_key: Hashable = "knee",
        size_mm: float = SIZE_MM,
        pixels: int = PIXELS,
        bits: int = 8,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        check_crop_options(size_mm, pixels, bits)
        self.knee_key = knee_key
        self.options: dict[str, Any] = {"size_mm": size_mm, "pixels": pixels, "bits": bits}

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        item = dict(data)
        # A `Knee` cannot be collated into a batch.
        knee = item.pop(self.knee_key, None) if isinstance(item.get(self.knee_key), Knee) else None
        for key in self.key_iterator(item):
            crop = self._crop(item[key], knee)
            greys = crop.pixels[None] / np.float32(np.iinfo(crop.pixels.dtype).max)
            item[key] = MetaTensor(greys, meta={"to_film": crop.to_film, "pixel_mm": crop.pixel_mm})
        return item

    def _crop(self, image: Any, knee: Knee | None) -> Crop:
        if isinstance(image, ResultKnee):
            return image.crop(**self.options)
        if knee is None:
            raise InputError(f"An item needs a knee of open_results, or an image and a Knee under {self.knee_key!r}.")
        return knee.crop(read_radiograph(image) if isinstance(image, str | os.PathLike) else image, **self.options)
