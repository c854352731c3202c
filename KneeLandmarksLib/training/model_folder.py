"""The one writer of a model folder. A folder holds every network that its model uses, and borrows none."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .. import __version__, bundled
from ..files.atomic import write_bytes
from ..files.schemes import MEASUREMENTS_FILE, write_measurements
from ..inference.card import CARD_FILE, EARLIER, TERMS_FILE, Card, missing_knee_networks, network_files, read_card
from ..inference.networks import ADDED_LOOK, LAST_LOOK, NetworkEntry, graph_file, weights_file


@dataclass(frozen=True)
class Exported:
    """A trained network as a folder keeps it: its ONNX graph, and any safetensors to go on training from."""

    graph: bytes
    weights: bytes | None = None

    @classmethod
    def read(cls, folder: Path, name: str) -> Exported:
        """One of the networks in a model folder."""
        return cls(*(path.read_bytes() for path in network_files(folder, name)))


def write_model(
    card: Card, out: Path, trained: Mapping[str, Exported], *, base: Path | None = None, origin: str = ""
) -> Card:
    """Write a model to `out`, and give its card as detection will read it.

    The model has the `trained` networks, whose `origin` the card notes. It keeps the others of the model in `base`,
    which may be `out` itself, but for looks that `card` does not have. A knee model gets its own copy of each bundled
    network that it still lacks. A model that `out` already holds is kept in `earlier/IDENTITY`.
    """
    files: dict[str, bytes] = {}
    entries: dict[str, NetworkEntry] = {}

    def keep(name: str, entry: NetworkEntry, folder: Path) -> None:
        entries[name] = entry
        for path in (*network_files(folder, name), folder / TERMS_FILE):
            if path.is_file():
                files.setdefault(path.name, path.read_bytes())

    if base:
        parent = read_card(base)
        for name, entry in parent.networks.items():
            if name not in trained and (name in card.looks or name not in (LAST_LOOK, ADDED_LOOK)):
                keep(name, entry, parent.folder_of(name, base))
    origin = origin or f"trained for {card.name} with KneeLandmarks {__version__}"
    for name, network in trained.items():
        entries[name] = NetworkEntry.of(name, network.graph, origin)
        files[graph_file(out, name).name] = network.graph
        if network.weights:
            files[weights_file(out, name).name] = network.weights
    for name, entry in missing_knee_networks(replace(card, networks=entries)).items():
        keep(name, entry, bundled.MODEL)

    if (out / CARD_FILE).exists():
        _set_aside(out)
    for name, content in files.items():
        write_bytes(out / name, content)
    if card.scheme.measurements:
        write_measurements(out / MEASUREMENTS_FILE, card.scheme.measurements)
    # The card comes last, since it marks a finished model.
    write_bytes(out / CARD_FILE, replace(card, networks=entries).to_json().encode())
    return read_card(out)


def model_files(folder: Path) -> list[Path]:
    """The files that make up the model in a folder, its card first. They are all that is needed to share it."""
    card = read_card(folder)
    networks = [path for name in card.networks for path in network_files(card.folder_of(name, folder), name)]
    others = [folder / name for name in (TERMS_FILE, MEASUREMENTS_FILE) if (folder / name).is_file()]
    return [folder / CARD_FILE, *networks, *others]


def _set_aside(folder: Path) -> None:
    """Move a folder's model to `earlier/IDENTITY`. It is whole in one of the two places at every moment."""
    paths, earlier = model_files(folder), folder / EARLIER / read_card(folder).identity
    for path in reversed(paths):
        write_bytes(earlier / path.name, path.read_bytes())
    for path in paths:
        if path.parent == folder and path.name != TERMS_FILE:
            path.unlink()
