"""Uses a results folder as labels: turns anonymous codes back into paths, and drops flagged, unreviewed knees."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...core.errors import InputError
from ...core.knee import Reason
from ...files.labels import Labelled
from ...files.result_names import KNEES_FILE, LANDMARKS_FILE, MARKUPS
from ...files.tables import first_words, read_table
from ...record.reading import ADDED
from ...results.key import coded_paths
from ...results.true_images import true_images

_log = logging.getLogger(__name__)


def without_unreviewed(labelled: Sequence[Labelled]) -> list[Labelled]:
    """Leave out each image with a missing knee, or a flagged one whose landmarks nobody has judged or corrected.

    The whole image goes, or stage 1 would learn that the flagged knee is none.
    """
    labelled = _as_detected(labelled)
    doubtful: set[Path] = set()
    paths: dict[Path, Path] = {}
    # A grade, a side, a margin or a hip says nothing of the landmarks.
    corrections = {ADDED, *(name for item in labelled for name in item.points_px)}
    for folder in {item.source.parent for item in labelled if item.source.name == LANDMARKS_FILE}:
        if {"image", "status"} <= first_words(folder / KNEES_FILE):
            paths |= coded_paths(folder)
            rows = read_table(folder / KNEES_FILE, ["image", "status"], ["usable", "review", "edited", "reasons"])
            doubtful |= {
                row.path()
                for row in rows
                if row["status"].lower() in ("review", "missing")
                and not (row.text("review") or row.text("usable") == "1")
                and (
                    corrections.isdisjoint(row.text("edited").split(";"))
                    or Reason.READERS_DISAGREE in row.text("reasons")
                )
            }
    if doubtful:
        _log.warning("Left out %d image(s) with a knee that is marked `review` and was not reviewed.", len(doubtful))
    return [replace(item, image=paths.get(item.image, item.image)) for item in labelled if item.image not in doubtful]


def _as_detected(labelled: Sequence[Labelled]) -> list[Labelled]:
    """A results folder's labels with their run's mirroring and polarity. A path to another picture is refused."""
    sources = {item.source for item in labelled}
    folders = {source.parent for source in sources if source.name == LANDMARKS_FILE}
    images, options = {item.image for item in labelled}, {}
    for folder in folders | {source.parent.parent for source in sources if source.parent.name == MARKUPS}:
        paths = coded_paths(folder)
        for written, true in true_images(folder).items():
            path, options[written] = paths.get(written, written), true.stated
            if written in images and path.exists() and not (true.path.exists() and path.samefile(true.path)):
                raise InputError(
                    f"{path} is not the picture that the points of {folder} belong to. Put the folder back beside its "
                    "images, or run detect into it again."
                )
    return [replace(item, options=item.options.before(options.get(item.image, item.options))) for item in labelled]
