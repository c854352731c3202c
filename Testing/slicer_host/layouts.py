"""`slicer.app.layoutManager()`: Slicer's own layout logic, and a real slice view for each of a custom layout's."""

from xml.etree import ElementTree

import slicer

from .pythonqt import qt
from .slice_view import SliceView

# What a screen of 1366 x 768 pixels leaves for the views, and the height of the bar above each.
LAPTOP_VIEWS_PX, BAR_PX = (920, 620), 20


class LayoutManager:
    """`rows` are the views of a custom layout. As in Slicer, they get their sizes only once the event loop runs."""

    def __init__(self, application_logic):
        self.rows, self._application_logic, self._views = [], application_logic, {}
        self._logic = slicer.vtkMRMLLayoutLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)

    @property
    def layout(self):
        """A saved scene brings this number with it, and not the description of a custom layout."""
        return self._logic.GetLayoutNode().GetViewArrangement()

    @property
    def shows_views(self):
        """False for a layout that Slicer has no description of, which leaves the window empty."""
        return self._logic.GetLayoutNode().IsLayoutDescription(self.layout)

    def restart(self):
        """Forget the custom layouts, as a new start of Slicer does."""
        self.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutInitialView)
        node = self._logic.GetLayoutNode()
        self._logic.SetMRMLScene(None)
        slicer.mrmlScene.RemoveNode(node)
        self._logic.SetMRMLScene(slicer.mrmlScene)

    @property
    def views(self):
        return [view for row in self.rows for view in row]

    def layoutLogic(self):
        return self._logic

    def setLayout(self, layout):
        self.rows, node = [], self._logic.GetLayoutNode()
        node.SetViewArrangement(layout)
        if layout >= slicer.vtkMRMLLayoutNode.SlicerLayoutUserView:
            rows = ElementTree.fromstring(node.GetCurrentLayoutDescription()).findall("item/layout")
            self.rows = [[self._view(view.get("singletontag")) for view in row.iter("view")] for row in rows]
            qt.QTimer.singleShot(0, self._resize)

    def _view(self, name):
        if name not in self._views:
            node = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")
            self._views[name] = SliceView(self._application_logic, (100, 30), node)
        return self._views[name]

    def _resize(self):
        for row in self.rows:
            for view in row:
                view.resize((LAPTOP_VIEWS_PX[0] // len(row), LAPTOP_VIEWS_PX[1] // len(self.rows) - BAR_PX))
