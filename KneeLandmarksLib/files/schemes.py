"""A scheme as a model's folder holds it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..core.scheme import Scheme


def scheme_fields(scheme: Scheme) -> dict[str, Any]:
    """What a model's card says of its scheme. It is part of the model's identity."""
    return {"landmarks": scheme.landmarks, "outline": scheme.outline, "sided": scheme.sided}


def read_scheme(fields: Mapping[str, Any], folder: Path) -> Scheme:
    """The scheme of the model in `folder`, from the `scheme_fields` of its card."""
    return Scheme(tuple(fields["landmarks"]), tuple(fields["outline"]), fields["sided"])
