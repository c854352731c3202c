"""The object that the module knows as `slicer.app`, and the hands of a user."""

import importlib.util
import logging
import os
import sys
import time
import traceback
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import ModuleType, SimpleNamespace

os.environ["QT_QPA_PLATFORM"] = "offscreen"

import slicer
import vtk
from PySide6.QtCore import QObject, Signal, qInstallMessageHandler
from PySide6.QtTest import QTest

from . import save_dialog, scripted, widgets
from .layouts import LayoutManager
from .pythonqt import qt
from .slice_view import SliceView

MODULE_FOLDER = Path(__file__).resolve().parents[2] / "KneeLandmarks"
_LOGICS = ("Volumes", "Markups", "Sequences", "Tables", "Plots", "Units")


def _print_unless_noise(kind, context, text):
    if not text.startswith("This plugin does not support"):
        print(text, file=sys.stderr)


class _LaunchedProcess(qt.QProcess):
    """Like PythonSlicer at its worst: the real Python is a grandchild, which gets no input and outlives a kill.

    It also ignores SIGINT, as it does when a script starts Slicer in the background.
    """

    def start(self, program, arguments):
        super().start("/bin/sh", ["-c", 'trap "" INT; "$@" </dev/null; exit $?', "launcher", program, *arguments])


class _ConsoleStream:
    """All that PythonQt's standard output and error can do. They have no `encoding` and no `fileno`."""

    closed = False

    def __init__(self, texts):
        self.write = texts.append

    def flush(self):
        pass

    def isatty(self):
        return False


class _Signals(QObject):
    startupCompleted = Signal()


class Application:
    """`errors` collects what slots and observers raised. `questions` are the dialogs, all answered with `agree`."""

    applicationName = "Slicer"

    def __init__(self, folder, module_folder=MODULE_FOLDER):
        self.temporaryPath, self.module_folder = str(folder), module_folder
        self.errors, self.questions, self.agree = [], [], True
        logging.getLogger().setLevel(logging.DEBUG)
        qInstallMessageHandler(_print_unless_noise)
        self._qt = qt.QApplication.instance() or qt.QApplication([])
        self._qt.setStyle("Fusion")
        self._qt.setOrganizationName("host")
        qt.QSettings.setDefaultFormat(qt.QSettings.IniFormat)
        qt.QSettings.setPath(qt.QSettings.IniFormat, qt.QSettings.UserScope, str(folder))
        self._signals = _Signals()
        self.startupCompleted = self._signals.startupCompleted
        self._start_scene(Path(folder))
        self.view, self._layouts = SliceView(self._logic), LayoutManager(self._logic)

        qt.QUiLoader = widgets.Loader
        sys.modules["ctk"] = ModuleType("ctk")
        sys.modules["ctk"].ctkPathLineEdit = widgets.ctkPathLineEdit
        sys.modules["slicer.ScriptedLoadableModule"] = scripted
        slicer.util.messageBox = self._answer
        sys.excepthook = self._record
        if os.name == "posix":
            qt.QProcess = _LaunchedProcess
        self._windows = []
        self.window = self.widget = self.module = None

    def _start_scene(self, folder):
        slicer.app, slicer.mrmlScene = self, slicer.vtkMRMLScene()
        scene, logic = slicer.mrmlScene, slicer.vtkSlicerApplicationLogic()
        self._logic = logic
        logic.SetMRMLScene(scene)
        logic.SetTemporaryPath(str(folder))
        logic.SetSliceLogics(vtk.vtkCollection())
        # A scene bundle is unpacked through these two.
        cache, files = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(folder / "cache"))
        files.SetCacheManager(cache)
        scene.SetCacheManager(cache)
        scene.SetDataIOManager(files)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
        logic.GetColorLogic().SetMRMLScene(scene)
        logic.GetColorLogic().AddDefaultColorNodes()
        logic.SetModuleLogic("Colors", logic.GetColorLogic())
        self.logics = {name: getattr(slicer, f"vtkSlicer{name}Logic")() for name in _LOGICS}
        for name, module_logic in self.logics.items():
            module_logic.SetMRMLApplicationLogic(logic)
            module_logic.SetMRMLScene(scene)
            logic.SetModuleLogic(name, module_logic)
        slicer.modules = SimpleNamespace(
            sequences=SimpleNamespace(showSequenceBrowser=lambda browser: None),
            volumes=SimpleNamespace(logic=lambda: self.logics["Volumes"]),
        )
        # In the application, the Subject Hierarchy module gives every data node an item.
        scene.AddObserver(scene.NodeAddedEvent, self._add_to_hierarchy)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._remove_from_hierarchy)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _add_to_hierarchy(self, scene, event, node):
        if node.IsA("vtkMRMLDisplayableNode") and not node.GetHideFromEditors() and not scene.IsImporting():
            hierarchy = scene.GetSubjectHierarchyNode()
            hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _remove_from_hierarchy(self, scene, event, node):
        if node.IsA("vtkMRMLDisplayableNode") and not scene.IsClosing():
            hierarchy = scene.GetSubjectHierarchyNode()
            if item := hierarchy.GetItemByDataNode(node):
                hierarchy.RemoveItem(item, False, False)

    def _record(self, *error):
        self.errors.append("".join(traceback.format_exception(*error)))
        sys.__excepthook__(*error)

    def _answer(self, text, **_):
        self.questions.append(text)
        if "install" in text:
            return qt.QMessageBox.Ok if self.agree else qt.QMessageBox.Cancel
        return qt.QMessageBox.Yes if self.agree else qt.QMessageBox.No

    def applicationLogic(self):
        return self._logic

    def layoutManager(self):
        return self._layouts

    def pauseRender(self):
        """The host draws a view only when it is asked to."""

    resumeRender = pauseRender

    def testingEnabled(self):
        return False

    def processEvents(self):
        self._qt.processEvents()

    def load_module(self):
        """Import the module file as Slicer does at start-up: by path, with its folder on `sys.path`."""
        if str(self.module_folder) not in sys.path:
            sys.path.insert(0, str(self.module_folder))
        spec = importlib.util.spec_from_file_location("KneeLandmarks", self.module_folder / "KneeLandmarks.py")
        self.module = sys.modules["KneeLandmarks"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)
        self.entry = self.module.KneeLandmarks(SimpleNamespace(path=spec.origin))
        self.startupCompleted.emit()

    def open_panel(self):
        """Select the module. Returns its panel."""
        if self.module is None:
            self.load_module()
        if self.window:
            self.window.hide()
        # As after Slicer's Reload, the old widgets live on.
        self.window, contents = widgets.ModulePanel(), qt.QWidget()
        self._windows.append(self.window)
        contents.setLayout(qt.QVBoxLayout())
        contents.layout().setContentsMargins(0, widgets.HELP_PX, 0, 0)
        self.widget = self.module.KneeLandmarksWidget(contents)
        self.widget.setup()
        self.window.setWidget(contents)
        self.window.show()
        self.window.activateWindow()
        self.settle()
        return self.widget.panel

    def expand_all(self):
        for group in self.window.findChildren(widgets.ctkCollapsibleButton):
            group.collapsed = False

    def settle(self):
        """Let pending events and zero timers run."""
        for _ in range(4):
            self.processEvents()
        self.raise_errors()

    def raise_errors(self):
        errors, self.errors = self.errors, []
        assert not errors, "\n".join(errors)

    def wait_until(self, condition, timeout_s=120):
        deadline = time.monotonic() + timeout_s
        self.settle()
        while not condition():
            assert time.monotonic() < deadline, "The panel never got there."
            time.sleep(0.004)
            self.processEvents()
            self.raise_errors()
        self.settle()

    def click(self, button):
        if turn_to(button):
            self.settle()
        assert button.enabled and button.visible, f"{button.objectName} cannot be clicked."
        QTest.mouseClick(button, qt.Qt.LeftButton, pos=qt.QPoint(8, button.height // 2))
        self.settle()

    def press(self, keys, modifier=qt.Qt.NoModifier):
        """Type these keys, too fast for anything to happen between them."""
        for key in keys:
            QTest.keyClick(self.window.focusWidget() or self.window, key, modifier)
        self.settle()

    def read_volume(self, path):
        """Load a file with Slicer's own reader, and show it."""
        single_file = 4
        volume = self.logics["Volumes"].AddArchetypeVolume(str(path), Path(path).stem, single_file)
        self.show(volume)
        return volume

    def show(self, volume):
        self.view.logic.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
        self.view.logic.FitSliceToBackground()
        self.settle()

    @contextmanager
    def console(self):
        """Run code as the Python console does, and yield the list of what it prints. `SystemExit` would end Slicer."""
        texts = []
        with redirect_stdout(_ConsoleStream(texts)), redirect_stderr(_ConsoleStream(texts)):
            try:
                yield texts
            except SystemExit:
                raise AssertionError("This would have closed Slicer.") from None

    def save_scene(self, folder):
        """Ctrl+S, Save, and Yes to All. Returns the scene's file."""
        self.settle()
        return save_dialog.save(Path(folder))

    def open_scene(self, path):
        """Add a `.mrml` file's nodes to the scene."""
        slicer.mrmlScene.SetURL(str(path))
        slicer.mrmlScene.SetRootDirectory(str(path.parent))
        slicer.mrmlScene.Import()
        self.settle()

    def close_scene(self):
        slicer.mrmlScene.Clear(0)
        self.view.resize(self.view.size)
        self.settle()


def turn_to(widget):
    """Choose the tabs that a widget lies behind, as far as a user could. Returns whether there were any."""
    if (parent := widget.parentWidget()) is None:
        return False
    turned, tabs = turn_to(parent), parent.parentWidget()
    if isinstance(tabs, qt.QTabWidget) and (index := tabs.indexOf(widget)) not in (-1, tabs.currentIndex):
        assert tabs.isTabEnabled(index), f"The tab {tabs.tabText(index)} cannot be chosen."
        tabs.setCurrentIndex(index)
        return True
    return turned


def table_text(table):
    """The visible cells of a QTableWidget, once its tab has been chosen."""
    if turn_to(table):
        slicer.app.settle()
    rows = [row for row in range(table.rowCount) if table.visible and not table.isRowHidden(row)]
    columns = [column for column in range(table.columnCount) if not table.isColumnHidden(column)]
    return [[table.item(row, column).text().strip() for column in columns] for row in rows]
