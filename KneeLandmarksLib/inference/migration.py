"""Model cards of formats 1 and 2, which knew only some of their networks and borrowed the rest from the library."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from .networks import ADDED_LOOK, FINDER, LAST_LOOK, PLACER, NetworkEntry, graph_file

# The files that took the place of a bundled network, or added a grade, without the card's knowledge.
_OWN_GRAPHS = ("margins.onnx", "surroundings.onnx", "legs.onnx", "grade_*.onnx")
# Version 0.2.0 counted this hash of its bundled networks toward the identity of any model with an outline.
_RELEASED_NETWORKS = "c6a69d08e4a45153aac073d4005f63a45ef331e3d7d9dd171c69eebd81b13f6f"


def released_hash(fields: Mapping[str, Any]) -> str:
    """The end of an old card's identity, if its model borrowed nothing."""
    settings = {key: value for key, value in fields.items() if key not in ("about", "name")}
    if fields["scheme"]["outline"]:
        settings["networks"] = _RELEASED_NETWORKS
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:10]


def with_networks_listed(fields: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """An old card's fields in the present format, with the networks that lie in its folder. It must be undamaged."""
    new = json.loads(json.dumps(fields))
    looks = {LAST_LOOK: new.get("look"), ADDED_LOOK: new.get("added", {}).get("look")}
    hashes = {(FINDER, PLACER): new.pop("digest")} | {
        (name,): look.pop("digest") for name, look in looks.items() if look
    }
    names = [name for group in hashes for name in group]
    names += sorted(path.stem for pattern in _OWN_GRAPHS for path in folder.glob(pattern))
    try:
        graphs = {name: graph_file(folder, name).read_bytes() for name in names}
    except OSError as error:
        raise InputError(f"The model in {folder} is incomplete: {error}") from error
    for group, expected in hashes.items():
        if hashlib.sha256(b"".join(graphs[name] for name in group)).hexdigest() != expected:
            raise InputError(f"The networks in {folder} are damaged, or are not the ones that its card describes.")
    origin = f"in the folder of {fields['name']}, before cards listed their networks"
    return new | {"networks": {name: asdict(NetworkEntry.of(name, graph, origin)) for name, graph in graphs.items()}}
