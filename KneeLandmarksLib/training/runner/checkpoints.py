"""A phase of training on disk, from which it goes on exactly where it was."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import nn

from ...files.atomic import write_bytes
from .optimiser import Optimiser

_OPTIMISER = "optimiser/"


@dataclass(frozen=True)
class PhaseState:
    """The share of a phase that is done, and the loss of each step so far."""

    done: float = 0.0
    losses: Sequence[float] = ()


def save_checkpoint(path: Path, optimiser: Optimiser, state: PhaseState) -> None:
    """Store an optimiser's network in full precision and, until the phase is done, the optimiser's own state."""
    moments = {_OPTIMISER + name: tensor for name, tensor in optimiser.state().items() if state.done < 1}
    tensors = {
        name: each.detach().cpu().contiguous() for name, each in (optimiser.network.state_dict() | moments).items()
    }
    write_bytes(path, save(tensors, {"position": json.dumps(asdict(state))}))


def read_state(path: Path) -> PhaseState:
    """How far a checkpoint's phase had come. One that does not exist is at the start."""
    if not path.exists():
        return PhaseState()
    with safe_open(path, "pt") as file:
        return PhaseState(**json.loads(file.metadata()["position"]))


def load_checkpoint(path: Path, network: nn.Module, optimiser: Optimiser | None = None) -> None:
    """Restore a network, and its optimiser if one is given."""
    stored = load_file(path)
    moments = {name.removeprefix(_OPTIMISER): stored.pop(name) for name in list(stored) if name.startswith(_OPTIMISER)}
    network.load_state_dict(stored)
    if optimiser and moments:
        optimiser.restore(moments)
