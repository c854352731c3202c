"""A model folder's card: everything about the model but its weights."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .. import bundled
from ..core.errors import InputError
from ..core.geometry import Floats, Pose, Window
from ..core.scheme import Scheme
from ..core.shapes import ShapeModel
from ..files.schemes import read_scheme, scheme_fields
from .looks import AddedPoints, Look, as_complex, as_pairs

# Format 2 adds `look`, `added` and `untested`. A card without them is written as format 1, and keeps its identity.
FORMAT_VERSION = 2
CARD_FILE = "card.json"
GRADE_GRAPHS = "grade_*.onnx"
GRAPH_FILES = {"finder": "finder.onnx", "placer": "placer.onnx"}
WEIGHT_FILES = {"finder": "finder.safetensors", "placer": "placer.safetensors"}
LAST_LOOK, ADDED_LOOK = "look", "added"
_ADDED_LENGTHS = ("usual_vagueness", "usual_radii", "radius_limits")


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


class _LeadingShapes(ShapeModel):
    """The shape model of a scheme with added landmarks, which come last and have no say in a pose or a shape."""

    def pose(self, points: Floats, *, mirrored: bool) -> Pose:
        return super().pose(points[: len(self.mean)], mirrored=mirrored)

    def residual(self, points: Floats, *, mirrored: bool) -> float:
        return super().residual(points[: len(self.mean)], mirrored=mirrored)


@dataclass(frozen=True, eq=False)
class Card:
    """`digest` is the SHA-256 of the two graphs. `about` records training data, origin, metrics and terms.

    `networks_digest` stands for the further networks that refine the model's outline. It is not stored in the card.
    `look` is a last look at stage 2's landmarks, and `added` are the scheme's last landmarks, which stage 2 does not
    place. An `untested` model has placed no held-out label, so all its fits are doubtful.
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
    look: Look | None = None
    added: AddedPoints | None = None
    untested: bool = False

    @property
    def looks(self) -> dict[str, Look]:
        """The looks that the model has, by the stem of their networks' files."""
        looks = {LAST_LOOK: self.look, ADDED_LOOK: self.added.look if self.added else None}
        return {name: look for name, look in looks.items() if look}

    @property
    def core_count(self) -> int:
        """How many of the landmarks stage 2 places."""
        return len(self.shapes.mean)

    def with_added(self, added: AddedPoints | None) -> Card:
        """The card with these added points in place of any that it has."""
        landmarks = self.scheme.landmarks[: self.core_count] + (added.look.landmarks if added else ())
        shapes = (_LeadingShapes if added else ShapeModel)(self.shapes.mean, self.shapes.modes)
        return replace(self, scheme=replace(self.scheme, landmarks=landmarks), shapes=shapes, added=added)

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
        newer = {
            "look": self.look and asdict(self.look),
            "added": self.added and _added_fields(self.added),
            "untested": self.untested,
        }
        newer = {key: value for key, value in newer.items() if value}
        return {
            "format_version": FORMAT_VERSION if newer else 1,
            "name": self.name,
            "about": dict(self.about),
            "digest": self.digest,
            "calibration": asdict(self.calibration),
            "knows_implants": self.knows_implants,
            "window": asdict(self.window),
            "scheme": scheme_fields(self.scheme),
            "shapes": {"mean": self.shapes.mean.round(5).tolist(), "modes": self.shapes.modes.round(5).tolist()},
            **newer,
        }


def _added_fields(added: AddedPoints) -> dict[str, Any]:
    return {
        "look": asdict(added.look),
        "offsets": as_pairs(added.offsets).round(6).tolist(),
        "weights": as_pairs(added.weights).round(6).tolist(),
        **{name: getattr(added, name).round(5).tolist() for name in _ADDED_LENGTHS},
    }


def _read_look(fields: Mapping[str, Any]) -> Look:
    values: dict[str, Any] = {key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()}
    return Look(**values)


def _read_added(fields: Mapping[str, Any], scheme: Scheme) -> AddedPoints:
    look = _read_look(fields["look"])
    count = len(look.landmarks)
    if scheme.landmarks[-count:] != look.landmarks:
        raise ValueError("the added points are not the scheme's last")
    return AddedPoints(
        look,
        as_complex(np.array(fields["offsets"], float).reshape(count, 2)),
        as_complex(np.array(fields["weights"], float).reshape(count, len(scheme.names) - count, 2)),
        *(np.array(fields[name], float).reshape(count) for name in _ADDED_LENGTHS),
    )


def digest_of(*graphs: bytes) -> str:
    """What a card holds to recognise its own graphs."""
    digest = hashlib.sha256()
    for graph in graphs:
        digest.update(graph)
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
        if fields["format_version"] not in (1, FORMAT_VERSION):
            raise InputError(f"{path} has format {fields['format_version']}; it needs a newer KneeLandmarks.")
        scheme, window = read_scheme(fields["scheme"], path.parent), fields["window"]
        added = _read_added(fields["added"], scheme) if "added" in fields else None
        count = len(scheme.landmarks) - (len(added.offsets) if added else 0)
        mean: Floats = np.array(fields["shapes"]["mean"], float).reshape(count, 2)
        card = Card(
            fields["name"],
            scheme,
            Window(window["columns"], window["rows"], window["span"], tuple(window["centre"])),
            ShapeModel(mean, np.array(fields["shapes"]["modes"], float).reshape(-1, mean.size)),
            Calibration(**fields["calibration"]),
            fields["knows_implants"],
            fields["digest"],
            fields["about"],
            _networks_digest(path.parent) if scheme.outline or any(path.parent.glob(GRADE_GRAPHS)) else "",
            _read_look(fields["look"]) if "look" in fields else None,
            untested=bool(fields.get("untested")),
        )
        return card.with_added(added) if added else card
    except OSError as error:
        raise InputError(f"{path.parent} is not a model folder: cannot read {CARD_FILE} ({error.strerror}).") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from error
