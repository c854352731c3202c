"""Which unlabelled image would teach a model most: one that it gets wrong, and that stands for many others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..analysis import analyse
from ..core.errors import InputError
from ..core.knee import Knee, Reason
from ..core.sampling import shrink, stretch
from ..files.images import read_radiograph
from ..files.inputs import Input
from ..inference.model import Model
from ..inference.prepared_image import PreparedImage

_GRID = (16, 16)
# Uncertainty is in units of `Knee.doubt`. Past this, more doubt says no more: the model has failed.
_FAILED = 2.0
# Even an image that the model is sure of teaches something, so that variety decides among such.
_LEAST_UNCERTAINTY = 0.1
# Faults that labels can cure, unlike an image that is cut or coarse.
_CURABLE = (Reason.DOUBTFUL_FIT, Reason.DOUBTFUL_ADDED_POINT, Reason.IMPLAUSIBLE_SHAPE, Reason.DOUBTFUL_SIDE)


@dataclass(frozen=True, eq=False)
class ImageScore:
    """An image's score for active learning: its `features`, and the model's `uncertainty` on it, with the `reason`.

    `features` is a unit vector of its coarse appearance, or None if it cannot be labelled.
    """

    image: Path
    features: np.ndarray | None
    uncertainty: float = 1.0
    reason: str = ""


def offered(inputs: Sequence[Input]) -> list[Input]:
    """All but a `test` split, shuffled, so that the first few hundred stand for a cohort of any size."""
    kept = [item for item in inputs if item.columns.get("split", "").strip().lower() != "test"]
    return [kept[index] for index in np.random.default_rng(0).permutation(len(kept))]


def score_image(item: Input, model: Model | None) -> ImageScore:
    """Score one image. Without a model, all images are equally uncertain."""
    try:
        radiograph = read_radiograph(item.path)
    except InputError as error:
        return ImageScore(item.path, None, reason=f"{item.path.name}: {error}")
    film = PreparedImage.of(radiograph.pixels, radiograph.aspect)
    features = shrink(stretch(film.thumbnail * film.sign, 0.0), _GRID).ravel().astype(np.float64)
    if not np.ptp(features) > 0:
        return ImageScore(item.path, None, reason=f"{item.path.name}: The image is blank.")
    features = (features - features.mean()) / np.linalg.norm(features - features.mean())
    if model is None:
        return ImageScore(item.path, features)
    stated = item.columns.get("knees", "").strip()
    expected = int(stated) if stated.isdecimal() else 1
    return ImageScore(item.path, features, *uncertainty_of(analyse(radiograph, model, item.options).knees, expected))


def uncertainty_of(knees: Sequence[Knee], expected: int) -> tuple[float, str]:
    """A model's uncertainty on an image where it found these knees, and the reason in words."""
    if len(knees) < expected:
        found = f"{len(knees)} of {expected}" if knees else "nothing"
        return _FAILED, f"The model found {found} here."
    doubt = max((knee.doubt for knee in knees), default=0.0)
    reasons = [reason.explanation for reason in _CURABLE if any(reason in knee.reasons for knee in knees)]
    return float(np.clip(doubt, 1.0 if reasons else _LEAST_UNCERTAINTY, _FAILED)), " ".join(reasons)


def best_to_label(candidates: Sequence[ImageScore], seen: Sequence[ImageScore]) -> ImageScore | None:
    """The candidate to label next, given the images that a person has seen. None if none can be labelled.

    This is greedy facility location: the pick brings the uncertain images as near as it can to a labelled one. Unlike
    the farthest image, which is often a stray file, such a pick has many that look like it.
    """
    usable = [each for each in candidates if each.features is not None]
    if not usable:
        return None
    features = np.array([each.features for each in usable])
    uncertainty = np.array([each.uncertainty for each in usable])
    known = np.array([each.features for each in seen if each.features is not None]).reshape(-1, features.shape[1])
    between, gap = _distances(features, features), _distances(features, known).min(axis=1, initial=2.0)
    gain = uncertainty * (np.maximum(gap - between, 0) @ uncertainty)
    return usable[int(gain.argmax())]


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(2 - 2 * first @ second.T, 0))
