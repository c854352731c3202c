"""The files of a model folder that a run takes over from another, and the card that completes it."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from pathlib import Path

from ..files.atomic import write_bytes
from ..inference.card import ADDED_LOOK, CARD_FILE, GRAPH_FILES, LAST_LOOK, Card, read_card
from .starting_point import StartingPoint

EARLIER = "earlier"
_NETWORK_SUFFIXES = (".onnx", ".safetensors")
_TERMS_FILE = "TERMS.md"


def copy_networks(start: StartingPoint, out: Path) -> None:
    """Copy a starting model's two stages and its last look."""
    _copy((path for path in _files(start) if path.stem in (*GRAPH_FILES, LAST_LOOK)), out)


def copy_further_files(start: StartingPoint, out: Path) -> None:
    """Copy what else a starting model has: its own networks for margins and grades, and the terms of its weights."""
    further = (path for path in _files(start) if path.stem not in (*GRAPH_FILES, LAST_LOOK, ADDED_LOOK))
    _copy((path for path in further if path.suffix in _NETWORK_SUFFIXES or path.name == _TERMS_FILE), out)


def keep_earlier(start: StartingPoint) -> None:
    """Copy a model that is about to be replaced to `earlier/IDENTITY` in its folder."""
    assert start.folder
    (folder := start.folder / EARLIER / start.name).mkdir(parents=True, exist_ok=True)
    for path in _files(start):
        shutil.copyfile(path, folder / path.name)


def write_card(card: Card, folder: Path) -> Card:
    """Complete a model folder, and give the card as detection will read it."""
    write_bytes(folder / CARD_FILE, card.to_json().encode())
    return read_card(folder)


def _files(start: StartingPoint) -> list[Path]:
    return sorted(path for path in start.folder.iterdir() if path.is_file()) if start.folder else []


def _copy(paths: Iterable[Path], out: Path) -> None:
    for path in paths:
        if not ((out / path.name).exists() and path.samefile(out / path.name)):
            write_bytes(out / path.name, path.read_bytes())
