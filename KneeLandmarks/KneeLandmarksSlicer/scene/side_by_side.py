"""Slice views of their own for the films of one knee, all at one scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import qt
import slicer
import vtk

from KneeLandmarksLib.frontend import Floats, InputError

from . import knees, markups, views
from .planes import Plane

# The layout of n views has this number plus n. Slicer's own are below 100.
_LAYOUTS, _MOST_VIEWS = 56300, 100
# Room around the points, as a multiple of their extent.
_ROOM = 1.2
_CURRENT_COLOUR, _OTHER_COLOUR = "#f0a030", "#8c8c8c"
# A view group of its own keeps Slicer from linking the view with others, which would give them all one image.
_VIEW = """<item><view class="vtkMRMLSliceNode" singletontag="{name}">
<property name="orientation" action="default">Axial</property>
<property name="viewlabel" action="default">{letter}</property>
<property name="viewgroup" action="default">{group}</property>
</view></item>"""


def letter(index: int) -> str:
    """What the film in a view is called: A, B and so on."""
    return chr(ord("A") + index % 26) * (1 + index // 26)


def leave_unused_layout() -> None:
    """Go to the red view if a scene has brought one of these layouts. It saves their number, but not their films."""
    if (manager := slicer.app.layoutManager()) is None:
        return
    layouts = manager.layoutLogic().GetLayoutNode()
    layout = layouts.GetViewArrangement()
    if _LAYOUTS < layout < _LAYOUTS + _MOST_VIEWS and not SideBySide.in_use:
        manager.setLayout(layouts.SlicerLayoutOneUpRedSliceView)
        if (drawn := knees.drawn_knees()) and not views.red_logic().GetSliceCompositeNode().GetBackgroundVolumeID():
            views.show(drawn[0].plane, drawn[0].limb.knee.points_px)


class SideBySide:
    """Zooming one view zooms the others, and a change of size fits the knees anew."""

    # Whether a reader has films in these views.
    in_use = False

    def __init__(self) -> None:
        self._layout_before: int | None = None
        # Each view's slice node and its observer's tag, and the points that it must show, in the world.
        self._tags: dict[Any, int] = {}
        self._points: dict[Any, Floats] = {}
        self._sizes: list[tuple[int, ...]] = []
        self._mm_per_px, self._marked = 1.0, 0
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._keep_one_scale)

    def show(self, films: Sequence[tuple[Plane, Floats] | None]) -> None:
        """Give each axial plane a view, centred on its (N, 2) points. None leaves a view empty."""
        manager = slicer.app.layoutManager()
        if manager is None:
            raise InputError("Reading needs Slicer's main window.")
        SideBySide.in_use = True
        if self._layout_before is None:
            self._layout_before = manager.layout
        layouts, layout = manager.layoutLogic().GetLayoutNode(), _LAYOUTS + len(films)
        if not layouts.IsLayoutDescription(layout):
            layouts.AddLayoutDescription(layout, _description(len(films)))
        if manager.layout != layout:
            manager.setLayout(layout)
        # A double click enlarges one view over the others, whose new films would then be accepted unseen.
        layouts.RemoveAllMaximizedViewNodes()
        self._let_go()
        for index, film in enumerate(films):
            logic = slicer.app.applicationLogic().GetSliceLogicByLayoutName(view_name(index))
            layers, node = logic.GetSliceCompositeNode(), logic.GetSliceNode()
            layers.SetBackgroundVolumeID(film[0].volume.GetID() if film else None)
            layers.SetForegroundVolumeID(None)
            layers.SetLabelVolumeID(None)
            self._tags[node] = node.AddObserver(vtk.vtkCommand.ModifiedEvent, self._on_modified)
            if film:
                plane, points_px = film
                placed = points_px[np.isfinite(points_px).all(axis=1)]
                self._points[node] = plane.to_world(placed if len(placed) > 1 else [(0, 0), plane.shape[::-1]])
        self._fit()

    def mark(self, current: int) -> None:
        """Colour the bar of the view that the keys act on. If they move to a hidden view, all are shown again."""
        moved, self._marked = current != self._marked, current
        for index, node in enumerate(self._tags):
            layouts = slicer.app.layoutManager().layoutLogic().GetLayoutNode()
            if moved and index != current and layouts.IsMaximizedViewNode(node):
                layouts.RemoveAllMaximizedViewNodes()
            node.SetLayoutColor(*markups.rgb(_CURRENT_COLOUR if index == current else _OTHER_COLOUR))

    def close(self) -> None:
        """Go back to the layout that the user had."""
        self._timer.stop()
        self._let_go()
        SideBySide.in_use = False
        layout, self._layout_before = self._layout_before, None
        if layout is not None and (manager := slicer.app.layoutManager()) is not None:
            manager.setLayout(layout)

    def _let_go(self) -> None:
        for node, tag in self._tags.items():
            node.RemoveObserver(tag)
        self._tags, self._points = {}, {}

    def _fit(self) -> None:
        needed = [(np.ptp(points[:, :2], axis=0) / _size_px(node)).max() for node, points in self._points.items()]
        self._zoom(_ROOM * max([1e-6, *needed]))
        for node, points in self._points.items():
            with slicer.util.NodeModify(node):
                node.SetOrientation("Axial")
                node.SetXYZOrigin(0, 0, 0)
                node.JumpSliceByCentering(*((points.min(axis=0) + points.max(axis=0)) / 2).tolist())
                node.UpdateMatrices()
        self._sizes = [node.GetDimensions() for node in self._points]

    def _zoom(self, mm_per_px: float) -> None:
        self._mm_per_px = mm_per_px
        for node in self._points:
            node.SetFieldOfView(*(_size_px(node) * mm_per_px).tolist(), node.GetFieldOfView()[2])

    def _on_modified(self, *_: object) -> None:
        self._timer.start(0)

    def _keep_one_scale(self, *_: object) -> None:
        # Slicer gives the views of a new layout their sizes only later, and changes their scale when it does.
        if self._sizes != [node.GetDimensions() for node in self._points]:
            self._fit()
        scales = (node.GetFieldOfView()[0] / _size_px(node)[0] for node in self._points)
        if zoomed := next((scale for scale in scales if not math.isclose(scale, self._mm_per_px, rel_tol=1e-4)), None):
            self._zoom(zoomed)


def _size_px(node: Any) -> Floats:
    return np.maximum(node.GetDimensions()[:2], 1.0)


def view_name(index: int) -> str:
    """The layout name of the view that shows a knee's film."""
    return f"KneeFilm{letter(index)}"


def _description(count: int) -> str:
    """Rows of equal length, as far as that can be, in a grid that is about square."""
    cells = [
        _VIEW.format(name=view_name(index), letter=letter(index), group=_LAYOUTS + index) for index in range(count)
    ]
    columns = math.ceil(math.sqrt(count))
    rows = ("".join(cells[start : start + columns]) for start in range(0, count, columns))
    items = "".join(f'<item><layout type="horizontal">{row}</layout></item>' for row in rows)
    return f'<layout type="vertical">{items}</layout>'
