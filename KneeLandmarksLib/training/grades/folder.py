"""The folder of a run: its checkpoints while it is unfinished, and the model that it becomes."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ... import __version__
from ...core.errors import InputError
from ...core.scheme import Grading, Scheme
from ...examinations import known_columns
from ...examinations.knee.grade import network_name
from ...examinations.own import check_name
from ...files.grades import KL
from ...inference.card import CARD_FILE, Card, read_card
from ..model_folder import Exported, write_model
from .labels import GradedColumn

_CHECKPOINTS = "grade_checkpoints"
_LONGEST_NAME = 40


def check_grade_name(graded: GradedColumn, scheme: Scheme) -> None:
    """Refuse a column whose name cannot be a file's, or whose results could be taken for others."""
    if not 0 < len(graded.name) <= _LONGEST_NAME or graded.name == "grade":
        raise InputError(
            f"Rename the column {graded.title[:60]!r} after what it grades, such as kl or osteophytes, in at most "
            f"{_LONGEST_NAME} letters: the results' columns are named after it."
        )
    if graded.name != KL:
        check_name(graded.name)
        findings = {column.quantity.finding for column in known_columns().values()}
        check_name(graded.name, {*findings, *(each.name for each in scheme.measurements)})


@contextmanager
def unfinished(out: Path) -> Iterator[Path]:
    """A folder in `out` for the joints and checkpoints. It shows patients' knees, so it goes at the end."""
    work = out / _CHECKPOINTS
    if (out / CARD_FILE).exists():
        raise InputError(f"{out} already holds a model, and is left as it is. Choose another folder.")
    if out.exists() and not work.is_dir() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists already. Choose a new folder for the model.")
    work.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(work / "lock", timeout=0):
            yield work
    except Timeout as error:
        raise InputError(f"Another run is training into {out}.") from error
    except InputError:
        # Refused before its first step, a run has nothing that is worth keeping.
        if not any(work.glob("*.safetensors")):
            shutil.rmtree(work, ignore_errors=True)
            with suppress(OSError):
                out.rmdir()
        raise
    shutil.rmtree(work, ignore_errors=True)


def write_graded_model(
    network: Exported, graded: GradedColumn, about: Mapping[str, Any], model: Path, out: Path
) -> Card:
    """Make `out` a copy of `model` with this grading network."""
    card = read_card(model)
    grades = {each.name: each for each in card.scheme.grades}
    if graded.name != KL:
        grades[graded.name] = Grading(graded.name, graded.scale, graded.title)
    trained = {**card.about.get("grades", {}), graded.name: {"made_with": f"KneeLandmarks {__version__}", **about}}
    scheme = replace(card.scheme, grades=tuple(grades.values()))
    card = replace(card, name=out.resolve().name, scheme=scheme, about={**card.about, "grades": trained})
    return write_model(card, out, {network_name(graded.name): network}, base=model)
