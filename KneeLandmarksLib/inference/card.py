"""A model folder's card: everything about the model but its weights."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .. import bundled
from ..core.errors import InputError
from ..core.geometry import Floats, Window
from ..core.scheme import Scheme
from ..core.shapes import ShapeModel
from ..files.schemes import read_scheme, scheme_fields

FORMAT_VERSION = 1
CARD_FILE = "card.json"
GRADE_GRAPHS = "grade_*.onnx"
GRAPH_FILES = {"finder": "finder.onnx", "placer": "placer.onnx"}
WEIGHT_FILES = {"finder": "finder.safetensors", "placer": "placer.safetensors"}


@dataclass(frozen=True)
class Calibration:
    """What held-out images say about the model's own error estimates. Lengths are in widths of the structure.

    `radius_factor` turns an estimated error into a radius that holds nine points in ten. A fit is doubtful when
    its worst estimated error passes `error_limit`, and implausible when its shape residual passes `shape_limit`.
    Stage 1 is sure of a structure whose logit reaches `sure_score`.
    """

    radius_factor: float = 2.0
    error_limit: float = 0.05
    shape_limit: float = 0.05
    sure_score: float = 1.0


@dataclass(frozen=True, eq=False)
class Card:
    """`digest` is the SHA-256 of the two graphs. `about` records training data, origin, metrics and terms.

    `networks_digest` stands for the further networks that refine the model's outline. It is not stored in the card.
    """

    name: str
    scheme: Scheme
    window: Window
    shapes: ShapeModel
    calibration: Calibration = field(default_factory=Calibration)
    knows_implants: bool = False
    digest: str = ""
    about: Mapping[str, Any] = field(default_factory=dict)
    networks_digest: str = ""

    @cached_property
    def identity(self) -> str:
        """The name and a short hash of everything that affects a result."""
        settings = {key: value for key, value in self._fields().items() if key not in ("about", "name")}
        if self.networks_digest:
            settings["networks"] = self.networks_digest
        return f"{self.name}-{hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]}"

    def to_json(self) -> str:
        """The text of card.json."""
        return json.dumps(self._fields(), indent=1, ensure_ascii=False) + "\n"

    def _fields(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "about": dict(self.about),
            "digest": self.digest,
            "calibration": asdict(self.calibration),
            "knows_implants": self.knows_implants,
            "window": asdict(self.window),
            "scheme": scheme_fields(self.scheme),
            "shapes": {"mean": self.shapes.mean.round(5).tolist(), "modes": self.shapes.modes.round(5).tolist()},
        }


def digest_of(finder_graph: bytes, placer_graph: bytes) -> str:
    """What a card holds to recognise its own graphs."""
    digest = hashlib.sha256(finder_graph)
    digest.update(placer_graph)
    return digest.hexdigest()


def network_files(folder: Path) -> dict[str, Path]:
    """The graph of each further network by its name: the model folder's own if it has one, else the bundled one."""
    files = {
        path.stem: own if (own := folder / path.name).exists() else path
        for path in sorted(bundled.NETWORKS.glob("*.onnx"))
    }
    return files | {path.stem: path for path in sorted(folder.glob(GRADE_GRAPHS))}


def _networks_digest(folder: Path) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in network_files(folder).values())).hexdigest()


def read_card(folder: str | Path | None = None) -> Card:
    """The card of a model folder, or of the bundled model."""
    path = Path(folder or bundled.MODEL) / CARD_FILE
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] != FORMAT_VERSION:
            raise InputError(f"{path} has format {fields['format_version']}; it needs a newer KneeLandmarks.")
        scheme, window = fields["scheme"], fields["window"]
        mean: Floats = np.array(fields["shapes"]["mean"], float).reshape(len(scheme["landmarks"]), 2)
        return Card(
            fields["name"],
            read_scheme(scheme, path.parent),
            Window(window["columns"], window["rows"], window["span"], tuple(window["centre"])),
            ShapeModel(mean, np.array(fields["shapes"]["modes"], float).reshape(-1, mean.size)),
            Calibration(**fields["calibration"]),
            fields["knows_implants"],
            fields["digest"],
            fields["about"],
            _networks_digest(path.parent) if scheme["outline"] or any(path.parent.glob(GRADE_GRAPHS)) else "",
        )
    except OSError as error:
        raise InputError(f"{path.parent} is not a model folder: cannot read {CARD_FILE} ({error.strerror}).") from error
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from error
