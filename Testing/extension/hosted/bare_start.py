"""Opens the panel where only Slicer's own packages exist, and prints what it asks for. Usage: bare_start.py FOLDER"""

import sys
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

from slicer_host.application import Application, turn_to
from slicer_host.pythonqt import qt

SLICERS = {"numpy", "scipy", "PIL", "pydicom", "SimpleITK", "packaging", "vtk", "vtkmodules", "slicer", "qt", "ctk"}
ALLOWED = {*SLICERS, *sys.stdlib_module_names, "PySide6", "KneeLandmarks", "KneeLandmarksSlicer", "KneeLandmarksLib"}


class NothingElse:
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] not in ALLOWED and not name.startswith("_sysconfigdata"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def only_slicers(name, version=metadata.version):
    if name not in SLICERS:
        raise metadata.PackageNotFoundError(name)
    return version(name)


application = Application(sys.argv[1])
sys.meta_path.insert(0, NothingElse())
metadata.version = only_slicers
application.load_module()
assert "KneeLandmarksLib" not in sys.modules, "Slicer's start must not pay for the library."
panel = application.open_panel()
panel.logic.load_sample()
application.agree = False
application.settle()
application.click(panel.detect.ui.detectButton)
assert len(application.questions) == 1 and not panel.worker.busy
assert panel.setup.ui.installButton.visible
for area in application.window.findChildren(qt.QScrollArea):
    turn_to(area)
application.settle()
with ZipFile(workbook := Path(sys.argv[1], "measurements.xlsx"), "w") as archive:
    archive.writestr("xl/workbook.xml", "")
qt.QFileDialog.chosen = str(workbook)
application.click(panel.own_measurements.ui.openButton)
assert len(application.questions) == 2 and "openpyxl" in application.questions[1]
try:
    panel.logic.measurements = workbook
except sys.modules["KneeLandmarksLib"].InputError as error:
    print(error)
assert not {"torch", "onnxruntime"} & set(sys.modules)
print(panel.setup.ui.neededLabel.text)
application.widget.cleanup()
