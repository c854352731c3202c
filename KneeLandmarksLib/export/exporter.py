"""What one kind of export is given, and what it gives back. `folder.export_folder` does all the rest."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..cohort.films import Film, ReviewedKnee
from ..files.outputs import Outputs


@dataclass(frozen=True)
class Made:
    """What was made of one film.

    `files` maps paths inside the export's folder, with `/`, to their content. `notes` is any JSON that `finish` needs,
    such as rows of a table. `left_out` has the reason for each knee, by its number, that could not be exported.
    """

    files: Mapping[str, bytes] = field(default_factory=dict)
    notes: Any = None
    left_out: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Exporter:
    """Subclass this as a frozen dataclass whose fields are the export's options."""

    kind: ClassVar[str]
    # Raise it with any change that gives a film other files. The next export into a folder then makes them again.
    version: ClassVar[int] = 1
    # Files that hold patient details are for their owner's eyes only.
    private: ClassVar[bool] = False
    # Its folder must not tell which image is which. A `Film.name` is then a hash, the films come in its order,
    # and what is left out is told only to the caller.
    blinded: ClassVar[bool] = False
    # The files that `finish` writes, so that a folder which has such files of its own is refused before any work.
    tables: ClassVar[tuple[str, ...]] = ()

    def why_not(self, film: Film, knee: ReviewedKnee) -> str:
        """Why a knee is left out, or "". It is asked before the image is read, so it must be quick."""
        return "It was rejected on review." if knee.limb.decisions.verdict == "rejected" else ""

    def make(self, film: Film) -> Made:
        """The files of a film's `knees`. It runs in a worker process, and an `InputError` costs only this film."""
        raise NotImplementedError

    def finish(self, outputs: Outputs, notes: Mapping[str, Any], films: Iterable[Film]) -> None:
        """Write the `tables`, through `outputs.replacing`.

        `notes` has those of every exported film, also from earlier runs, by its name and in the order of `knees.csv`.
        `films` are the same films, and are read from the database only as they are asked for.
        """
