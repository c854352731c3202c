"""Checks the knees of a scene that has just been opened, before their markups are taken for a person's edits.

A knee's record is in the scene's own file, and each of its markups in a file that is named after the node. Such a file
may be gone, or hold the points of another film: scene formats 1 and 2 gave every film's knees the same names.
"""

from __future__ import annotations

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import slicer

from KneeLandmarksLib.frontend import MAIN_PART, Floats, InputError, editing, moved_points

from . import knees, markups, sources
from .knees import Drawn
from .planes import Node
from .stored import FIRST_FORMAT_WITH_OWN_FILES

_log = logging.getLogger(__name__)
# The main point lists that have been checked, or were made in this run of Slicer.
_checked: set[Node] = set()


def restore() -> None:
    """Draw each newly opened knee from its record, unless its files hold just that knee."""
    everything = knees.drawn_knees()
    opened = [drawn for drawn in everything if drawn.node not in _checked and drawn.node.GetStorageNode()]
    _checked.clear()
    _checked.update(drawn.node for drawn in everything)
    if not opened:
        return
    files = Counter(map(_file_of, slicer.util.getNodesByClass("vtkMRMLDisplayableNode")))
    shared = {name for name, number in files.items() if name and number > 1}
    for volume in {drawn.plane.volume for drawn in opened if _file_of(drawn.plane.volume) in shared}:
        with suppress(InputError, OSError):
            sources.read_origin_again(volume)
    for drawn in opened:
        if _took_another_films_points(drawn, opened):
            limb, aspect = drawn.limb, drawn.stored.record.aspect
            unedited = editing.at_pixel_size(replace(limb, readings=()), limb.knee.spacing, aspect)
            knees.draw(drawn.with_limb(unedited), None)
            _log.warning("%s held another film's points as edits, and has the model's again.", drawn.node.GetName())
        elif not _has_own_files(drawn, shared):
            knees.draw(drawn, None)


def _file_of(node: Node) -> str:
    storage = node.GetStorageNode()
    return (storage.GetFullNameFromFileName() if storage else "").casefold()


def _has_own_files(drawn: Drawn, shared: set[str]) -> bool:
    """A person who edits a scene without the module moves some points of a node, and never every one."""
    nodes = {f"points:{MAIN_PART}": drawn.node, **knees.nodes_of(drawn.node)}
    if any(_file_of(node) in shared or not node.GetNumberOfControlPoints() for node in nodes.values()):
        return False
    for name, part in drawn.limb.knee.parts.items():
        expected = {f"points:{name}": part.points_px, **{f"curve:{key}": each for key, each in part.curves.items()}}
        for role in expected.keys() & nodes.keys():
            found_px = drawn.plane.to_pixels(markups.read_ras(nodes[role]))
            if len(found_px) > 2 and not _in_common(expected[role], found_px):
                return False
    return True


def _took_another_films_points(drawn: Drawn, others: list[Drawn]) -> bool:
    """Whether an earlier release opened a scene with shared files, took what it found for edits, and saved that."""
    if drawn.stored.scene_format >= FIRST_FORMAT_WITH_OWN_FILES or not _is_wholly_moved(drawn):
        return False
    points_px = drawn.limb.knee.points_px
    return any(
        _in_common(points_px, drawn.plane.to_pixels(other.plane.to_ras(other.limb.knee.points_px))) > len(points_px) / 2
        for other in others
        if other.plane != drawn.plane
    )


def _is_wholly_moved(drawn: Drawn) -> bool:
    automatic = drawn.limb.automatic
    return automatic is not None and bool(moved_points(automatic.points_px, drawn.limb.knee.points_px).all())


def _in_common(first_px: Floats, second_px: Floats) -> int:
    """How many of the first (N, 2) points have one of the second (M, 2) at the same place."""
    return int((np.abs(first_px[:, None] - second_px[None]).max(axis=2) < markups.UNMOVED_PX).any(axis=1).sum())
