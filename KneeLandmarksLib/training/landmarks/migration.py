"""The names that version 0.2.0 gave a run's checkpoints, so that a run which it left goes on where it stopped."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

from ...core.scheme import Scheme
from .dataset import LabelledPoints
from .fold import LandmarkFold

# That version hashed the text of these fields, in this order.
_SETTINGS = (
    "validation_share fewest_held_out crop_pixels pixels_across crop_margin outline pairs mirror_share ghost "
    "heatmap_sigma_px heatmap_weight freeze_stem unlabelled_share equivariance_weight few_labels implant_share "
    "weight_decay most_unlabelled look_zoom jitter"
)
_APPEARANCE = (
    "gamma_share gamma_sd window_share shading_share shading_sd sharpening_share coarse_share noise_share noise_sd "
    "transform"
)
_PHASE = "network rate steps epochs batch_size relabel label_views keep all_labels outlined_share hard_share"


def released_labels_digest(scheme: Scheme, seed: int, examples: Sequence[LabelledPoints]) -> str:
    """Version 0.2.0's hash of the labels and of how the seed splits them."""
    digest = hashlib.sha256(repr((scheme.names, scheme.sided, seed)).encode())
    for example in examples:
        digest.update(repr((_stamp(example.image), example.mirrored, example.inverted)).encode())
        digest.update(example.points_px.round(1).tobytes())
    return digest.hexdigest()[:16]


def rename_released_checkpoints(own: LandmarkFold, checkpoints: Sequence[Path]) -> None:
    """Rename version 0.2.0's checkpoints to `checkpoints`, if they had this fold's data, settings and start."""
    fold, recipe = own.fold, own.recipe
    settings = [repr(getattr(recipe, name)) for name in _SETTINGS.split()]
    settings += [_text("Appearance", recipe.appearance, _APPEARANCE), repr(recipe.adding), repr(recipe.kneel)]
    examples = [*fold.training, *fold.held_out, *own.outlined]
    labels = released_labels_digest(own.card.scheme, fold.run.options.seed, examples)
    unlabelled = [(_stamp(item.path), item.columns.get("knees")) for item in own.unlabelled]
    key = _hash(f"([{', '.join(settings)}], {own.basis.start.name!r}, {labels!r}, {unlabelled!r})")
    for number, (phase, path) in enumerate(zip(recipe.phase, checkpoints, strict=True), 1):
        key = _hash(key + _text("Phase", phase, _PHASE))
        if (old := path.with_name(f"{number}-{phase.network}-{key[:10]}.safetensors")).exists():
            old.replace(path)


def _text(kind: str, value: object, fields: str) -> str:
    return f"{kind}({', '.join(f'{name}={getattr(value, name)!r}' for name in fields.split())})"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _stamp(image: Path) -> tuple[str, float | None]:
    return image.name, image.stat().st_mtime if image.is_file() else None
