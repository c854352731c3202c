"""The module panel, and the CTK and qMRML widgets that the forms use, with only the members that Python sees."""

import slicer
from PySide6.QtCore import Property, QEvent, Qt, Signal
from PySide6.QtUiTools import QUiLoader
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QLineEdit, QScrollArea, QToolButton, QWidget

# What a screen of 1366 x 768 pixels leaves for the module panel.
LAPTOP_PANEL_PX = (429, 461)
# What Slicer's "Help & Acknowledgement" takes of that height.
HELP_PX = 42


def _stored(kind, name, then=None):
    def write(self, value):
        self.__dict__[f"_{name}"] = value
        if then:
            getattr(self, then)()

    return Property(kind, lambda self: getattr(self, f"_{name}"), write)


def _row(parent, *widgets):
    layout = QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(2)
    for widget in widgets:
        layout.addWidget(widget)


class ModulePanel(QScrollArea):
    """Like Slicer's, it scrolls only up and down, and takes room from the views if the module needs more width."""

    def __init__(self):
        super().__init__()
        self.setFrameShape(QScrollArea.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarAlwaysOff)
        self.setWidgetResizable(True)
        self.setFixedSize(*LAPTOP_PANEL_PX)

    def event(self, event):
        if event.type() == QEvent.LayoutRequest and self.widget():
            needed = self.widget().minimumSizeHint().width() + self.verticalScrollBar().sizeHint().width()
            self.setFixedWidth(max(LAPTOP_PANEL_PX[0], needed))
        return super().event(event)


class ctkCollapsibleButton(QWidget):
    """Like the real one, it hides its children while it is collapsed, which also disables their shortcuts."""

    _text, _collapsed = "", False
    text, collapsed = _stored(str, "text", "_update"), _stored(bool, "collapsed", "_update")
    _HEADER_PX = 24

    def __init__(self, parent=None):
        super().__init__(parent)
        self._header = QToolButton(self)
        self._header.setToolButtonStyle(Qt.ToolButtonTextBesideIcon)
        self._header.setIconSize(self._header.iconSize / 2)
        self._header.clicked.connect(self._toggle)
        self.setContentsMargins(0, self._HEADER_PX, 0, 0)

    def resizeEvent(self, event):
        self._header.setGeometry(0, 0, self.width, self._HEADER_PX)

    def showEvent(self, event):
        self._update()

    def _toggle(self):
        self.collapsed = not self._collapsed

    def _update(self):
        self._header.setText(f" {self._text}")
        self._header.setArrowType(Qt.RightArrow if self._collapsed else Qt.DownArrow)
        self.setMinimumHeight(self._HEADER_PX if self._collapsed else 0)
        self.setMaximumHeight(self._HEADER_PX if self._collapsed else 16777215)
        for child in self.children():
            if child.isWidgetType() and child is not self._header:
                child.setVisible(not self._collapsed)


class ctkPathLineEdit(QWidget):
    """Like the real one, it takes an empty field for invalid input, and does not report that as a new path."""

    Dirs, Files, Writable, DontConfirmOverwrite = 1, 2, 32, 4
    _filters, _options, _showHistoryButton = Dirs | Files, 0, True
    filters, options = _stored(int, "filters"), _stored(int, "options")
    showHistoryButton = _stored(bool, "showHistoryButton")
    currentPathChanged, validInputChanged = Signal(str), Signal(bool)
    _valid = False

    def __init__(self, parent=None):
        super().__init__(parent)
        self._edit, browse = QLineEdit(), QToolButton()
        browse.setText("...")
        self._edit.textChanged.connect(self._report)
        _row(self, self._edit, browse)

    def _report(self, text):
        was_valid, self._valid = self._valid, bool(text)
        if text:
            self.currentPathChanged.emit(text)
        if self._valid != was_valid:
            self.validInputChanged.emit(self._valid)

    def setCurrentPath(self, path):
        self._edit.setText(path)

    currentPath = Property(str, lambda self: self._edit.text, setCurrentPath)

    def browse_to(self, path):
        """Choose a path in the dialog of the "..." button. Only a `Writable` field's takes a new file."""
        if not self._filters & self.Files:
            assert path.is_dir(), "The dialog offers only folders."
        elif not self._filters & self.Writable:
            assert path.is_file(), "The dialog offers only files that exist."
        elif path.exists():
            assert self._options & self.DontConfirmOverwrite, "The dialog asks whether to replace the file."
        self.setCurrentPath(str(path))


class qMRMLNodeComboBox(QWidget):
    """Like the real one, it selects the first node that appears and a neighbour of one that goes, and it reports a
    node that code selects as activated."""

    _nodeTypes, _showChildNodeTypes, _noneEnabled, _addEnabled, _removeEnabled = (), True, False, True, True
    nodeTypes = _stored("QStringList", "nodeTypes")
    showChildNodeTypes, noneEnabled = _stored(bool, "showChildNodeTypes"), _stored(bool, "noneEnabled")
    addEnabled, removeEnabled = _stored(bool, "addEnabled"), _stored(bool, "removeEnabled")
    currentNodeID = Property(str, lambda self: self._current)
    currentNodeIDChanged, nodeActivated = Signal(str), Signal(object)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._box, self._current, self._ids = QComboBox(), "", []
        self._box.setSizeAdjustPolicy(QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._box.activated.connect(self._pick)
        _row(self, self._box)

    def setMRMLScene(self, scene):
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            scene.AddObserver(event, self._list)
        self._list()

    def currentNode(self):
        return slicer.mrmlScene.GetNodeByID(self._current) if self._current else None

    def setCurrentNode(self, node):
        self.setCurrentNodeID(node.GetID() if node else "")

    def setCurrentNodeID(self, node_id):
        if self._select(node_id) and self._current:
            self.nodeActivated.emit(self.currentNode())

    def _select(self, node_id):
        before, self._current = self._current, node_id if node_id in self._ids else ""
        self._box.setCurrentIndex(self._ids.index(self._current) if self._current in self._ids else -1)
        if self._current != before:
            self.currentNodeIDChanged.emit(self._current)
        return self._current != before

    def _pick(self, index):
        self._select(self._ids[index])
        self.nodeActivated.emit(self.currentNode())

    def _list(self, *_):
        nodes = {
            node.GetID(): node.GetName()
            for kind in self._nodeTypes
            for node in slicer.util.getNodesByClass(kind)
            if not node.GetHideFromEditors() and (self._showChildNodeTypes or node.GetClassName() == kind)
        }
        nodes = ({"": "None"} if self._noneEnabled else {}) | nodes
        row = self._ids.index(self._current) if self._current in self._ids else 0
        self._ids = list(nodes)
        self._box.clear()
        self._box.addItems(list(nodes.values()))
        neighbour = self._ids[min(row, len(nodes) - 1)] if nodes else ""
        self._select(self._current if self._current in nodes else neighbour)


class Loader(QUiLoader):
    """Knows the three widgets, and refuses a form that sets a property which its widget does not have."""

    def __init__(self):
        super().__init__()
        for kind in (ctkCollapsibleButton, ctkPathLineEdit, qMRMLNodeComboBox):
            self.registerCustomWidget(kind)

    def load(self, file):
        form = super().load(file)
        for widget in form.findChildren(QWidget):
            unknown = [name for name in widget.dynamicPropertyNames() if not name.data().startswith(b"_")]
            assert not unknown, f"{widget.objectName} has no property {unknown}"
        return form
