"""Examples, the one way to hold some of them out, and the images that they keep on disk."""

from __future__ import annotations

import hashlib
import math
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...core.errors import InputError
from ...core.geometry import Floats

# Enough for the images of a small run, which are drawn again and again, and at most 80 MB.
_IMAGES_IN_MEMORY = 128


@dataclass(frozen=True, eq=False)
class Example:
    """One thing to learn from, on an `image` of a `subject`. Each task adds its labels in a subclass."""

    image: Path
    subject: str

    @property
    def scarce(self) -> bool:
        """Whether it is of a rare kind, whose subjects must get their own share of those held out."""
        return False


AnyExample = TypeVar("AnyExample", bound=Example)
_Item = TypeVar("_Item")


def held_out_subjects(
    examples: Sequence[Example], share: float, seed: int, fewest: int = 1, folds: int = 1
) -> list[set[str]]:
    """Hold out a `share` of the subjects or, with several `folds`, each subject in one of them.

    At least `fewest` are held out, as far as that is at most a third. A single subject is not held out.
    """
    rng, scarce = np.random.default_rng(seed), {each.subject for each in examples if each.scarce}
    kinds = [rng.permutation(sorted(kind)).tolist() for kind in ({e.subject for e in examples} - scarce, scarce)]
    subjects = kinds[0] + kinds[1]
    if not 1 <= folds <= len(subjects):
        raise InputError(f"The labels cover {len(subjects)} subject(s), which cannot be split for {folds} fold(s).")
    if folds > 1:
        return [set(group.tolist()) for group in np.array_split(subjects, folds)]
    counts = [min(max(math.ceil(share * n), min(fewest, n // 3)), n - 1) for n in map(len, kinds)]
    return [{subject for kind, count in zip(kinds, counts, strict=True) for subject in kind[:count]}]


def pick(items: Sequence[_Item], count: int, rng: np.random.Generator, chances: Floats | None = None) -> list[_Item]:
    """Random items, each as likely as the next or as its chance says. There are none if there are none to pick from."""
    return [items[index] for index in rng.choice(len(items), count, p=chances)] if items else []


def pick_one(items: Sequence[_Item], rng: np.random.Generator) -> _Item:
    """A random item."""
    return items[int(rng.integers(len(items)))]


def digest(*values: object) -> str:
    """A hash of examples, settings and sequences of them, which is the same in another run and another folder.

    A file counts by its name and size. A dataclass's field does not count if it has `compare=False`.
    """
    result = hashlib.sha256()
    for part in _parts(values):
        result.update(part)
    return result.hexdigest()


def _parts(value: object) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, Path):
        yield repr((value.name, value.is_file() and value.stat().st_size)).encode()
    elif is_dataclass(value):
        yield from _parts([getattr(value, each.name) for each in fields(value) if each.compare])
    elif isinstance(value, list | tuple):
        yield from (part for item in value for part in _parts(item))
    else:
        yield f"{value!r},".encode()


@dataclass(frozen=True, eq=False)
class StoredImage:
    """An array on disk, so that memory grows neither with the number of examples nor with that of the workers."""

    path: Path = field(compare=False)

    @classmethod
    def keep(cls, pixels: np.ndarray, folder: Path) -> StoredImage:
        """Write an array to a new file in `folder`, which is usually `Run.images`. Threads may share the folder."""
        np.save(path := folder / f"{uuid.uuid4().hex}.npy", pixels)
        return cls(path)

    @property
    def pixels(self) -> np.ndarray:
        """The array as it was kept. It is shared, and must not be changed."""
        return _load(self.path)

    @property
    def greys(self) -> np.ndarray:
        """An 8-bit array as float32 from 0 to 1."""
        return self.pixels * np.float32(1 / 255)


_load = lru_cache(_IMAGES_IN_MEMORY)(np.load)
