"""What the user does to a knee's markups, taken into its record, and undone again.

`take_edits` compares the markups with the record, so it can run at any time and any number of times.
"""

from __future__ import annotations

import getpass
from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import slicer

from KneeLandmarksLib.frontend import (
    MAIN_PART,
    Floats,
    InputError,
    Knee,
    Record,
    changes,
    editing,
    examination_of,
    follow_edge,
    moved_points,
)

from .. import KNEE_ATTRIBUTE
from . import knees, legs, markups, reopened, sources
from .knees import Drawn
from .planes import Node, Plane
from .stored import SCENE_FORMAT

REVIEWER_SETTING = "KneeLandmarks/Reviewer"
_MOST_STEPS = 200


@dataclass(frozen=True, eq=False)
class _Step:
    """One edit of the knee whose main point list is `node`."""

    node: Node
    before: Knee
    after: Knee


@dataclass
class _Drag:
    """A mouse button is held on a point. All its moves are one edit of the knee as it was at the `start`.

    `text` is what the drag last stored: anything else means that the knee was changed in another way meanwhile.
    """

    start: Drawn
    text: str
    step: _Step | None = None

    @cached_property
    def pixels(self) -> np.ndarray:
        """The image, read once for the whole drag."""
        return sources.with_pixels(self.start.plane).pixels


_done: deque[_Step] = deque(maxlen=_MOST_STEPS)
_undone: deque[_Step] = deque(maxlen=_MOST_STEPS)
_drag: _Drag | None = None


def reviewer() -> str:
    """Whose name goes beside an edit."""
    return str(slicer.util.settingsValue(REVIEWER_SETTING, "")) or getpass.getuser()


def record_of(plane: Plane) -> Record:
    """The knees of a plane, with every edit made so far."""
    take_edits(plane)
    return knees.stored_record(plane)


def take_edits(plane: Plane | None = None) -> None:
    """Take what the user did to the markups into the records, measure again, and redraw what follows from it."""
    if plane is None or plane != dragged_plane():
        knees.remove_orphans()
        reopened.restore()
    for drawn in knees.drawn_knees(plane):
        nodes = {f"points:{MAIN_PART}": drawn.node, **knees.nodes_of(drawn.node)}
        if any(map(markups.is_being_placed, nodes.values())):
            continue
        transforms = {node.GetTransformNodeID() for node in (*nodes.values(), drawn.plane.volume)}
        if len(transforms) > 1 or not np.allclose(drawn.plane.pixel_to_lps, drawn.stored.geometry):
            # The image moved, or only its markups did. Either way they belong on the same pixels as before.
            knees.draw(drawn, drawn)
        elif changes(drawn.limb.knee, marked := _as_marked(drawn, nodes)):
            _take(drawn, marked)
        elif (cut := nodes.get(legs.CUT)) and (
            limb := legs.with_dragged_cut(drawn.limb, drawn.plane.to_pixels(markups.read_ras(cut)), reviewer())
        ):
            knees.draw(drawn.with_limb(limb), drawn)
        elif drawn.stored.scene_format < SCENE_FORMAT or _is_disturbed(drawn, nodes):
            knees.draw(drawn, drawn)


def change(plane: Plane, limb_id: int, before: Knee, after: Knee) -> None:
    """Make the changes that lead from `before` to `after` in one knee, as one step that can be undone."""
    take_edits(plane)
    drawn = next((drawn for drawn in knees.drawn_knees(plane) if drawn.limb.id == limb_id), None)
    if drawn is None:
        raise InputError("That knee is no longer in the scene.")
    if changes(drawn.limb.knee, now := _apply(drawn, before, after)):
        _remember(_Step(drawn.node, drawn.limb.knee, now), plane)


def begin_drag(node: Node) -> None:
    """The mouse has picked a point of a markups node."""
    global _drag
    _drag, owner = None, knees.owner_of(node)
    take_edits()
    for drawn in knees.drawn_knees():
        if drawn.node is owner:
            _drag = _Drag(drawn, owner.GetAttribute(KNEE_ATTRIBUTE))


def end_drag() -> None:
    """The mouse has let go."""
    global _drag
    try:
        take_edits()
    finally:
        _drag = None


def is_dragging() -> bool:
    """Whether an edit is still under way."""
    return _drag is not None and slicer.mrmlScene.IsNodePresent(_drag.start.node)


def dragged_plane() -> Plane | None:
    """The plane of the knee that the mouse holds, if it holds one."""
    return _drag.start.plane if _drag and is_dragging() else None


def can_undo(plane: Plane) -> bool:
    """Whether a knee of the plane has an edit to take back."""
    return _last(_done, plane) is not None


def can_redo(plane: Plane) -> bool:
    """Whether an edit has been taken back since the plane's last one."""
    return _last(_undone, plane) is not None


def undo(plane: Plane) -> None:
    """Take back the plane's last edit. What somebody else has changed since then stays."""
    _reverse(plane, _done, _undone)


def redo(plane: Plane) -> None:
    """Make the edit again that was taken back last."""
    _reverse(plane, _undone, _done)


def offer_redo(plane: Plane, limb_id: int, knee: Knee) -> None:
    """Let the next `redo` bring a knee into this state. Its earlier steps no longer lead to what is shown."""
    for drawn in knees.drawn_knees(plane):
        if drawn.limb.id == limb_id:
            _drop(_done, [drawn.node])
            _undone.append(_Step(drawn.node, knee, drawn.limb.knee))


def forget_steps(plane: Plane) -> None:
    """Empty the plane's history, because its knees are now others."""
    for steps in (_done, _undone):
        _drop(steps, [drawn.node for drawn in knees.drawn_knees(plane)])


def _reverse(plane: Plane, steps: deque[_Step], opposite: deque[_Step]) -> None:
    take_edits(plane)
    if last := _last(steps, plane):
        drawn, step = last
        steps.remove(step)
        opposite.append(_Step(step.node, drawn.limb.knee, _apply(drawn, step.after, step.before)))


def _last(steps: deque[_Step], plane: Plane) -> tuple[Drawn, _Step] | None:
    shown = {drawn.node: drawn for drawn in knees.drawn_knees(plane)}
    return next(((shown[step.node], step) for step in reversed(steps) if step.node in shown), None)


def _remember(step: _Step, plane: Plane) -> None:
    _drop(_done, [])
    _drop(_undone, [drawn.node for drawn in knees.drawn_knees(plane)])
    _done.append(step)


def _drop(steps: deque[_Step], nodes: list[Node]) -> None:
    """Forget the steps of these point lists, and of those that have left the scene."""
    for step in list(steps):
        if step.node in nodes or not slicer.mrmlScene.IsNodePresent(step.node):
            steps.remove(step)


def _apply(drawn: Drawn, before: Knee, after: Knee) -> Knee:
    limb = editing.edit(drawn.limb, after, reviewer(), base=before)
    knees.draw(drawn.with_limb(limb), drawn)
    return limb.knee


def _drag_of(drawn: Drawn) -> _Drag | None:
    is_ours = _drag and _drag.start.node is drawn.node and _drag.text == drawn.node.GetAttribute(KNEE_ATTRIBUTE)
    return _drag if is_ours else None


def _take(drawn: Drawn, marked: Knee) -> None:
    drag = _drag_of(drawn)
    start = drag.start if drag else drawn
    step = _Step(drawn.node, start.limb.knee, _apply(start, start.limb.knee, marked))
    if drag:
        if drag.step and drag.step in _done:
            _done.remove(drag.step)
        drag.step, drag.text = step, drawn.node.GetAttribute(KNEE_ATTRIBUTE)
    _remember(step, drawn.plane)


def _is_disturbed(drawn: Drawn, nodes: dict[str, Node]) -> bool:
    """Whether the film or landmarks were renamed, or a handle deleted. None is an edit, and drawing puts it right."""
    knee, handles = drawn.limb.knee, nodes.get(knees.HANDLES)
    if drawn.stored.film != drawn.plane.name or (handles and not np.isfinite(markups.read_ras(handles)).all()):
        return True
    lists = {f"points:{name}": list(part.scheme.landmarks) for name, part in knee.parts.items()}
    if handles:
        lists[knees.HANDLES] = list(examination_of(knee).handles(knee))
    return any(markups.labels_of(nodes[role]) != names for role, names in lists.items() if role in nodes)


def _as_marked(drawn: Drawn, nodes: dict[str, Node]) -> Knee:
    """The knee as its nodes have it, with all that the moved points take along."""
    before, plane = drawn.limb.knee, drawn.plane
    knee, examination = before, examination_of(before)
    for name, part in before.parts.items():
        points_px = _named_points(nodes.get(f"points:{name}"), plane, part.scheme.landmarks, part.points_px)
        curves = {curve: _curve(drawn, nodes.get(f"curve:{curve}"), name, curve) for curve in part.curves}
        knee = knee.with_part(name, replace(part, points_px=points_px, curves=curves))
    if moved_points(before.points_px, knee.points_px).any():
        knee = editing.followed(before, knee)
    if knees.HANDLES in nodes and (handles := examination.handles(before)):
        was_px = np.array(list(handles.values()))
        shifts_px = np.nan_to_num(_named_points(nodes[knees.HANDLES], plane, tuple(handles), was_px) - was_px)
        for name, shift_px in zip(handles, shifts_px, strict=True):
            knee = examination.move_handle(knee, name, shift_px) if shift_px.any() else knee
    return knee


def _named_points(node: Node, plane: Plane, names: tuple[str, ...], before_px: Floats) -> Floats:
    """A point list's positions in the order of `names`. A point that only a saved scene has rounded stays exact."""
    if node is None:
        return before_px
    labels = markups.labels_of(node)
    if len(labels) == len(names) and set(labels) != set(names):
        labels = list(names)
    placed = dict(zip(labels, plane.to_pixels(markups.read_ras(node)), strict=True))
    points_px = np.array([placed.get(name, (np.nan, np.nan)) for name in names])
    return np.where(moved_points(before_px, points_px)[:, None], points_px, before_px)


def _curve(drawn: Drawn, node: Node, part: str, name: str) -> Floats:
    """A curve's control points. One that the mouse holds may take a stretch of the curve along."""
    before_px = drawn.limb.knee.parts[part].curves[name]
    points_px = before_px if node is None else drawn.plane.to_pixels(markups.read_ras(node))
    points_px = points_px[np.isfinite(points_px).all(axis=1)]
    if points_px.shape != before_px.shape:
        return points_px
    moved, drag = np.flatnonzero(moved_points(before_px, points_px)).tolist(), _drag_of(drawn)
    if len(moved) == 1 and drag and knees.drag_mode(drawn.plane.volume) == "stretches":
        start, aspect = drag.start.limb.knee.parts[part], drawn.stored.record.aspect
        if start.curves[name].shape == points_px.shape:
            everything = np.vstack([start.points_px, *start.curves.values()]) * (1, aspect)
            width_px = float(np.linalg.norm(np.nanmax(everything, axis=0) - np.nanmin(everything, axis=0)))
            target = moved[0], points_px[moved[0]]
            return follow_edge(drag.pixels, start.curves[name], *target, width_px=width_px, aspect=aspect)
    return points_px if moved else before_px
