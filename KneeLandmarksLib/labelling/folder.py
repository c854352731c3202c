"""A folder of labels in the making. Its table holds only finished images, so `train` can read it at any time.

A half-labelled image is a draft: in the table, its other knee would teach the model to overlook knees.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.geometry import by_name
from ..core.knee_scheme import KNEE_LANDMARKS
from ..core.options import ImageOptions
from ..core.scheme import Scheme, name_key
from ..files import atomic
from ..files.cells import resolve_path
from ..files.image_facts import IMAGES_FILE, option_cells, read_image_facts
from ..files.inputs import Input, file_key
from ..files.label_checks import check_labels
from ..files.labels import Labelled, point_names, read_labels
from ..files.tables import read_table, write_table
from .structures import Structure

TABLE, NOTES, MANIFEST = "labels.csv", "labelling.json", IMAGES_FILE
_COLUMNS = ("image", "knee", "side", "landmark", "x_px", "y_px")
# What `train` takes from the manifest beside the labels.
_FACTS = ("subject", "split")

Images = dict[Path, list[Structure]]


class LabelFolder:
    """`finished`, `drafts` and `skipped` are as of the last read or write. Each write first takes in other writers'.

    `scheme` serves only for a folder that has no labels yet.
    """

    def __init__(self, path: Path, scheme: Scheme) -> None:
        self.path, self.scheme, self.table = path.absolute(), scheme, path.absolute() / TABLE
        self._owns_manifest = False
        self._read()

    def structures_of(self, image: Path) -> list[Structure]:
        """What has been saved of an image."""
        image = self.known_as(image)
        return list(self.drafts.get(image) or self.finished.get(image, []))

    def known_as(self, image: Path) -> Path:
        """The path under which the folder has this file, which links may give several."""
        key = file_key(image)
        return next((each for each in self.seen if file_key(each) == key), image)

    @property
    def seen(self) -> list[Path]:
        """Every image that is labelled, begun or skipped."""
        return list(dict.fromkeys([*self.finished, *self.drafts, *self.skipped]))

    def save(self, image: Path, structures: Sequence[Structure]) -> None:
        """Put all the `structures` of the file `image` into the table or, while any is unfinished, into a draft.

        They replace what was saved of that image. Guesses alone are not kept.
        """
        with self._writing():
            image = self.known_as(image)
            if structures and all(each.is_finished for each in structures):
                self._write_table(self.finished | {image: list(structures)})
                self.drafts.pop(image, None)
                self._write_notes()
                return
            self.drafts.pop(image, None)
            if any(each.settled.any() for each in structures):
                self.drafts[image] = list(structures)
            # The draft goes first, so that a crash between the two files loses nothing.
            self._write_notes()
            if image in self.finished:
                self._write_table({path: kept for path, kept in self.finished.items() if path != image})

    def skip(self, image: Path) -> None:
        """Note that an image should not be offered again."""
        with self._writing():
            self.skipped.append(self.known_as(image))
            self._write_notes()

    def keep_facts(self, inputs: Sequence[Input]) -> None:
        """Pass a manifest's subjects and options on to `train`. A user's own `images.csv` stays as it is."""
        rows: dict[str, dict[str, Any]] = {
            self._text(item.path): option_cells(item.options) | {n: item.columns.get(n) for n in _FACTS}
            for item in inputs
            if replace(item.options, side=None) != ImageOptions() or item.columns.keys() & _FACTS
        }
        if not rows:
            return
        with self._writing():
            path = self.path / MANIFEST
            if path.exists() and not self._owns_manifest:
                return
            if path.exists():
                rows = {record["image"]: dict(record) for record in read_table(path, ["image"])} | rows
            self._owns_manifest = True
            self._write_notes()
            merged = [{"image": text, **row} for text, row in rows.items()]
            write_table(path, [*dict.fromkeys(name for row in merged for name in row)], merged, decimals=8)

    def faults_of(self, image: Path) -> list[str]:
        """What `train` would refuse in a finished image, as far as that image alone shows it."""
        image = self.known_as(image)
        options = read_image_facts([self.path / IMAGES_FILE]).options(image)
        labels = [
            Labelled(image, number, each.side, by_name(self.scheme.landmarks, each.points_px), self.table, options)
            for number, each in enumerate(self.finished.get(image, []), 1)
        ]
        return [f"{fault.problem}." for fault in check_labels(labels)]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.path / ".labelling.lock", timeout=3):
                scheme = self.scheme
                self._read()
                if (stored := self.scheme) != scheme:
                    self.scheme = scheme
                    raise InputError(f"{self.path} now holds other points: {', '.join(stored.landmarks)}.")
                yield
        except Timeout as error:
            raise InputError(f"Another program is saving labels in {self.path}. Try again.") from error

    def _read(self) -> None:
        labels, path = self._read_table(), self.path / NOTES
        try:
            notes = json.loads(path.read_bytes()) if path.exists() else {}
            self.drafts: Images = {
                resolve_path(text, self.path): [_from_json(each) for each in structures]
                for text, structures in notes.get("drafts", {}).items()
            }
            self.skipped = [resolve_path(text, self.path) for text in notes.get("skipped", [])]
            self._owns_manifest = bool(notes.get("owns_manifest"))
            if notes and (labels or self.drafts):
                self.scheme = Scheme(tuple(notes["landmarks"]), sided=notes["sided"])
            elif labels:
                names = point_names(labels)
                sided = names == KNEE_LANDMARKS or any(label.side for label in labels)
                self.scheme = Scheme(names, sided=sided)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged ({type(error).__name__}: {error}).") from error
        self.finished: Images = {}
        for label in labels:
            self.finished.setdefault(label.image, []).append(self._from_label(label))

    def _read_table(self) -> list[Labelled]:
        if not self.table.exists():
            return []
        table = read_table(self.table, ["image", "landmark", "x_px", "y_px"], ["knee", "side"])
        if others := [name for name in table.positions if name not in _COLUMNS]:
            raise InputError(f"{self.table} has a column {others[0]}, which saving would lose. Choose another folder.")
        return read_labels(self.table, allow_empty=True)

    def _from_label(self, label: Labelled) -> Structure:
        keys = [name_key(name) for name in self.scheme.landmarks]
        points_px = np.full((len(keys), 2), np.nan)
        for name, point in label.points_px.items():
            if name_key(name) not in keys:
                raise InputError(f"{self.table}: {label.image.name} has a point {name}, which is not in the scheme.")
            index = self.scheme.landmarks.index(name) if name in self.scheme.landmarks else keys.index(name_key(name))
            points_px[index] = point
        return Structure.labelled(label.side, points_px)

    def _write_table(self, finished: Images) -> None:
        texts = {image: self._text(image) for image in finished}
        rows = (
            (texts[image], number, each.side, name, x, y)
            for image, structures in finished.items()
            for number, each in enumerate(structures, 1)
            for name, (x, y) in by_name(self.scheme.landmarks, each.points_px).items()
        )
        write_table(self.table, _COLUMNS, rows)
        self.finished = finished

    def _write_notes(self) -> None:
        notes = {
            "landmarks": self.scheme.landmarks,
            "sided": self.scheme.sided,
            "owns_manifest": self._owns_manifest,
            "skipped": list(dict.fromkeys(map(self._text, self.skipped))),
            "drafts": {self._text(image): list(map(_to_json, each)) for image, each in self.drafts.items()},
        }
        atomic.write_text(self.path / NOTES, json.dumps(notes) + "\n")

    def _text(self, image: Path) -> str:
        """Relative, so that a study can be moved; absolute across drives and links."""
        with suppress(ValueError):
            text = Path(os.path.relpath(image, self.path)).as_posix()
            if resolve_path(text, self.path) == image:
                return text
        return str(image)


def _to_json(structure: Structure) -> dict[str, Any]:
    points = [None if np.isnan(point[0]) else point for point in structure.points_px.tolist()]
    return {"side": structure.side, "points_px": points, "settled": structure.settled.tolist()}


def _from_json(fields: dict[str, Any]) -> Structure:
    settled = np.array(fields["settled"], bool)
    points_px = np.array([point or (np.nan, np.nan) for point in fields["points_px"]], float)
    return Structure(fields["side"], points_px.reshape(len(settled), 2), settled)
