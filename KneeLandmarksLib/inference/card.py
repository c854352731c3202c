"""A model folder's card: everything about the model but its weights."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .. import bundled
from ..core.errors import InputError
from ..core.geometry import Floats, Window
from ..core.knee_scheme import KNEE_LANDMARKS
from ..core.scheme import Scheme
from ..core.shapes import ShapeModel
from ..files.atomic import write_bytes
from ..files.schemes import read_scheme, scheme_fields
from .looks import AddedPoints, Look, as_complex, as_pairs
from .migration import released_hash, with_networks_listed
from .networks import ADDED_LOOK, LANDMARK_NETWORKS, LAST_LOOK, NetworkEntry, graph_file, weights_file

_log = logging.getLogger(__name__)

FORMAT_VERSION = 3
CARD_FILE, TERMS_FILE = "card.json", "TERMS.md"
# A model folder's subfolder for what it used to be.
EARLIER = "earlier"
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


@dataclass(frozen=True, eq=False)
class Card:
    """All that a model is, but for its networks' weights.

    `networks` lists every network by name, and `about` records training data, origin, metrics and terms. `look` is a
    last look at stage 2's landmarks, and `added` are the scheme's last landmarks, which stage 2 does not place. An
    `untested` model has placed no held-out label, so all its fits are doubtful. Each row of `shape_modes` is one SD of
    one way in which bones differ from the mean of `scheme.shape`.

    `released_as` maps the hash of this card's settings to the hash that an earlier release gave the same model, whose
    results therefore stay its own. `unsaved` names networks that belong in its folder but could not be written there.
    """

    name: str
    scheme: Scheme
    window: Window
    shapes: ShapeModel
    calibration: Calibration = field(default_factory=Calibration)
    knows_implants: bool = False
    networks: Mapping[str, NetworkEntry] = field(default_factory=dict)
    about: Mapping[str, Any] = field(default_factory=dict)
    look: Look | None = None
    added: AddedPoints | None = None
    untested: bool = False
    released_as: Mapping[str, str] = field(default_factory=dict)
    unsaved: tuple[str, ...] = ()
    shape_modes: Floats | None = None

    @property
    def looks(self) -> dict[str, Look]:
        """The looks that the model has, by the names of their networks."""
        looks = {LAST_LOOK: self.look, ADDED_LOOK: self.added.look if self.added else None}
        return {name: look for name, look in looks.items() if look}

    @property
    def core_count(self) -> int:
        """How many of the landmarks stage 2 places."""
        return len(self.shapes.mean)

    def with_added(self, added: AddedPoints | None) -> Card:
        """The card with these added points in place of any that it has."""
        landmarks = self.scheme.landmarks[: self.core_count] + (added.look.landmarks if added else ())
        return replace(self, scheme=replace(self.scheme, landmarks=landmarks), added=added)

    def folder_of(self, network: str, folder: Path) -> Path:
        """Where the files of a network lie, given the folder that this card was read from."""
        return bundled.MODEL if network in self.unsaved else folder

    @cached_property
    def settings_hash(self) -> str:
        """A short hash of everything that affects a result."""
        settings = self._settings() | {"networks": {name: entry.sha256 for name, entry in self.networks.items()}}
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]

    @property
    def identity(self) -> str:
        """The model's name and hash: the value of the `model` column."""
        return f"{self.name}-{self.released_as.get(self.settings_hash, self.settings_hash)}"

    def to_json(self) -> str:
        """The text of card.json."""
        fields = {"format_version": FORMAT_VERSION, "name": self.name, "about": dict(self.about)}
        if self.settings_hash in self.released_as:
            fields["released_as"] = dict(self.released_as)
        fields["networks"] = {name: asdict(entry) for name, entry in self.networks.items()}
        return json.dumps(fields | self._settings(), indent=1, ensure_ascii=False) + "\n"

    def _settings(self) -> dict[str, Any]:
        optional = {
            "look": self.look and asdict(self.look),
            "added": self.added and _added_fields(self.added),
            "untested": self.untested,
            "shape_modes": self.shape_modes is not None and self.shape_modes.tolist(),
        }
        return {
            "calibration": asdict(self.calibration),
            "knows_implants": self.knows_implants,
            "window": asdict(self.window),
            "scheme": scheme_fields(self.scheme),
            "shapes": {"mean": self.shapes.mean.round(5).tolist(), "modes": self.shapes.modes.round(5).tolist()},
            **{key: value for key, value in optional.items() if value},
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


def read_card(folder: str | Path | None = None) -> Card:
    """The card of a model folder, or of the bundled model. A folder of an earlier release is brought up to date."""
    path = Path(folder or bundled.MODEL) / CARD_FILE
    try:
        fields = json.loads(path.read_bytes())
        if fields["format_version"] not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"{path} has format {fields['format_version']}; it needs a newer KneeLandmarks.")
        if fields["format_version"] == FORMAT_VERSION:
            return _parse(fields, path.parent)
        card = _parse(with_networks_listed(fields, path.parent), path.parent)
    except OSError as error:
        raise InputError(f"{path.parent} is not a model folder: cannot read {CARD_FILE} ({error.strerror}).") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from error
    if card.scheme.has(KNEE_LANDMARKS):
        return _adopt(card, missing_knee_networks(card), path.parent)
    return replace(card, released_as={card.settings_hash: released_hash(fields)})


def missing_knee_networks(card: Card) -> dict[str, NetworkEntry]:
    """The bundled networks for margins, grade and leg that a model of the knee's landmarks has no own version of."""
    if not card.scheme.has(KNEE_LANDMARKS):
        return {}
    networks = read_card().networks
    return {name: entry for name, entry in networks.items() if name not in (*LANDMARK_NETWORKS, *card.networks)}


def network_files(folder: Path, network: str) -> list[Path]:
    """Those of a network's graph and weights that a folder has."""
    return [path for path in (graph_file(folder, network), weights_file(folder, network)) if path.is_file()]


def _adopt(card: Card, borrowed: Mapping[str, NetworkEntry], folder: Path) -> Card:
    """Give a released model the bundled networks that it borrowed, as its own. Its old card is kept in `earlier/`."""
    card = replace(card, networks={**card.networks, **borrowed})
    sources = [path for name in borrowed for path in network_files(bundled.MODEL, name)]
    news = (
        f"The model in {folder} used the networks of whichever KneeLandmarks was installed for: {', '.join(borrowed)}. "
        f"With the present ones, its results have the new identity {card.identity}."
    )
    try:
        old = (folder / CARD_FILE).read_bytes()
        # Several processes may do this at once. They all write the same bytes, and the card comes last.
        if json.loads(old)["format_version"] != FORMAT_VERSION:
            write_bytes(folder / EARLIER / CARD_FILE, old)
        for path in sources if (folder / TERMS_FILE).exists() else [*sources, bundled.MODEL / TERMS_FILE]:
            write_bytes(folder / path.name, path.read_bytes())
        write_bytes(folder / CARD_FILE, card.to_json().encode())
    except OSError:
        _log.warning("%s The folder cannot be written: use a copy, or an upgrade will change its results again.", news)
        return replace(card, unsaved=tuple(borrowed))
    _log.warning("%s They are now copied into its folder, so no upgrade will change its results again.", news)
    return card


def _parse(fields: Mapping[str, Any], folder: Path) -> Card:
    scheme, window = read_scheme(fields["scheme"], folder), fields["window"]
    added = _read_added(fields["added"], scheme) if "added" in fields else None
    count = len(scheme.landmarks) - (len(added.offsets) if added else 0)
    mean: Floats = np.array(fields["shapes"]["mean"], float).reshape(count, 2)
    modes = fields.get("shape_modes")
    if any(Path(name).name != name for name in fields["networks"]):
        raise ValueError("a network's name must be that of a file in the folder")
    card = Card(
        fields["name"],
        scheme,
        Window(window["columns"], window["rows"], window["span"], tuple(window["centre"])),
        ShapeModel(mean, np.array(fields["shapes"]["modes"], float).reshape(-1, mean.size)),
        Calibration(**fields["calibration"]),
        fields["knows_implants"],
        {name: NetworkEntry(**entry) for name, entry in fields["networks"].items()},
        fields["about"],
        _read_look(fields["look"]) if "look" in fields else None,
        untested=bool(fields.get("untested")),
        released_as=dict(fields.get("released_as", {})),
        shape_modes=np.reshape(modes, (-1, len(scheme.shape.mean))) if scheme.shape and modes else None,
    )
    return card.with_added(added) if added else card
