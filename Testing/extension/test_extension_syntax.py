"""What works on the test host's PySide6 and fails on Slicer's PythonQt, or freezes the application."""

import ast
import importlib
import re
from graphlib import TopologicalSorter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.examinations import examination_named

MODULE = Path(__file__).parents[2] / "KneeLandmarks"
SOURCES = sorted(MODULE.rglob("*.py"))
IN_THE_CHILD = {"child.py", "tasks.py", "tracking_tasks.py", "labelling_tasks.py", "train_elsewhere.py", "launcher.py"}
IN_THE_CHILD |= {"reading_tasks.py"}
NOT_IN_SLICER = {"threading", "concurrent", "asyncio", "PySide6", "PyQt5", "torch", "onnxruntime", "slicer_host"}
RETURNS_AN_ENUM = {"state", "exitStatus", "error", "checkState"}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def is_slot(node, methods):
    """A method of this class that takes only `*_`: PythonQt passes whatever the signal carries, and drops partials."""
    is_method = isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self" and node.attr in methods
    arguments = methods[node.attr].args if is_method else None
    return bool(arguments and arguments.vararg and len(arguments.args) == 1 and not arguments.kwonlyargs)


def is_enum(node):
    is_getter = isinstance(node, ast.Call) and getattr(node.func, "attr", "") in RETURNS_AN_ENUM
    return is_getter or ast.unparse(node).startswith("qt.")


def faults(text):
    tree = ast.parse(text)
    bases = (MODULE / "KneeLandmarksSlicer" / "panel" / name for name in ("section.py", "command.py"))
    inherited = ast.parse("".join(path.read_text(encoding="utf-8") for path in bases))
    methods = {node.name: node for node in (*ast.walk(inherited), *ast.walk(tree)) if isinstance(node, ast.FunctionDef)}
    passing_on = set(ast.walk(methods["on_path_changed"]))
    found = [f"imports {name}" for name in imports(tree) if name in NOT_IN_SLICER]
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            sides = (node.left, *node.comparators)
            if any(map(is_enum, sides)) and any(isinstance(side, ast.Constant) for side in sides):
                found.append(f"line {node.lineno}: an enum is compared with a number")
        if not isinstance(node, ast.Call) or node in passing_on:
            continue
        called, arguments = ast.unparse(node.func), node.args
        method = called.rpartition(".")[2]
        checks = {
            "keyword arguments to Qt": called.startswith(("qt.", "ctk.", "ui.", "self.ui.")) and node.keywords,
            "bytes() of a QByteArray": called == "bytes",
            "a slot that is not a method of `*_`": method in ("connect", "singleShot", "on_path_changed")
            and not is_slot(arguments[-1], methods),
            "a path field's slot that an emptied field does not reach": called.endswith("currentPathChanged.connect"),
            "text that is not a string": method == "setText"
            and isinstance(arguments[0], ast.Constant)
            and not isinstance(arguments[0].value, str),
            "item data, which PythonQt converts": method in ("setData", "setItemData")
            or (method == "addItem" and len(arguments) > 1),
            "a shortcut that a collapsed section disables": called == "qt.QShortcut"
            and ast.unparse(arguments[0]) != "module_widget",
            "a nested event loop": method == "processEvents",
            "a wait without a limit": method.startswith("waitFor") and not arguments,
        }
        found += [f"line {node.lineno}: {fault}" for fault, present in checks.items() if present]
    return found


@pytest.mark.parametrize(
    "path", [path for path in SOURCES if path.name not in IN_THE_CHILD], ids=lambda path: path.name
)
def test_the_module_avoids_what_the_host_cannot_catch(path):
    assert faults(path.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    "text",
    [
        "qt.QLabel(text='a')",
        "bytes(process.readAll())",
        "button.clicked.connect(functools.partial(f, 1))",
        "button.clicked.connect(lambda x=1: x)",
        "def slot(self, x=1, *_): button.clicked.connect(self.slot)",
        "process.exitStatus() == 1",
        "qt.Qt.Checked == 2",
        "label.setText(None)",
        "edit.currentPathChanged.connect(self.on_selector)",
        "box.addItem('a', [1])",
        "from threading import Thread",
        "slicer.app.processEvents()",
        "qt.QShortcut(ui.nextButton)",
        "process.waitForFinished()",
    ],
)
def test_each_ban_bites(text):
    assert len(faults(text)) == 1


def test_the_child_needs_no_application():
    for path in SOURCES:
        if path.name in IN_THE_CHILD:
            assert not {"slicer", "qt", "ctk", "vtk"} & set(imports(ast.parse(path.read_text(encoding="utf-8"))))


def test_sections_use_only_widgets_that_their_forms_have():
    checked = 0
    for path in SOURCES:
        nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        forms = [
            node.value.value for node in nodes if isinstance(node, ast.Assign) and ast.unparse(node)[:6] == "form ="
        ]
        for form in filter(None, forms):
            widgets = ElementTree.parse(MODULE / "Resources" / "UI" / f"{form}.ui").iter("widget")
            used = {n.attr for n in nodes if isinstance(n, ast.Attribute) and ast.unparse(n.value) in ("ui", "self.ui")}
            assert used <= {widget.get("name") for widget in widgets}
            checked += 1
    assert checked == len(list(MODULE.rglob("*.ui")))


def test_no_files_of_the_module_import_each_other_in_a_circle():
    needs = {}
    for path in SOURCES:
        needs[path] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                target = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                files = (target.with_suffix(".py"), *(target / f"{alias.name}.py" for alias in node.names))
                needs[path] |= set(files) & set(SOURCES)
    order = [path.name for path in TopologicalSorter(needs).static_order()]
    assert order.index("section.py") < order.index("detect.py") < order.index("review.py") < order.index("panel.py")


def test_the_module_uses_only_the_librarys_public_names():
    packages = [f"KneeLandmarksLib.{name}" for name in ("frontend", "labelling", "tracking", "cli")]
    public = {name: set(importlib.import_module(name).__all__) for name in packages}
    public |= {
        "KneeLandmarksLib": {"frontend", "tracking", "cli"},
        "KneeLandmarksLib.cohort.review": {"Review", "Case"},
    }
    public["KneeLandmarksLib.training"] = {"watching"}
    public["KneeLandmarksLib.cli.export"] = {"described_kinds"}
    public["KneeLandmarksLib.cohort.verdicts"] = {"take_verdicts"}
    public["KneeLandmarksLib.results.withdrawal"] = {"withdraw"}
    public["KneeLandmarksLib.cohort.reading"] = {"reading_order", "settling_order"}
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("KneeLandmarksLib"):
                assert {alias.name for alias in node.names} <= public.get(node.module, set()), (path.name, node.module)
            elif isinstance(node, ast.Import):
                assert not any(alias.name.startswith("KneeLandmarksLib.") for alias in node.names), path.name


def test_the_module_names_no_landmark_curve_or_quantity():
    knee = examination_named("knee")
    names = (*KNEE_LANDMARKS, *knee.curves, *(quantity.name for quantity in knee.quantities))
    for path in SOURCES:
        assert re.findall(rf"\b({'|'.join(names)})(?:\b|_)", path.read_text(encoding="utf-8")) == [], path.name
