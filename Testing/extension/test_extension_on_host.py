"""Runs the scenarios of hosted/ in one process of their own, and reports each as a test here.

To work on one: `python -m pytest Testing/extension/hosted/scenario_detect.py -k drag`.
"""

import ast
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import pytest

HERE = Path(__file__).parent
FILES = sorted((HERE / "hosted").glob("scenario_*.py"))
SCENARIOS = [
    node.name
    for file in FILES
    for node in ast.parse(file.read_text(encoding="utf-8")).body
    if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(HERE.parent), "OMP_NUM_THREADS": "1", "LP_NUM_THREADS": "0"}

pytestmark = pytest.mark.skipif(
    not (find_spec("slicer_core") and find_spec("PySide6")),
    reason="the Slicer test host needs the packages slicer-core and PySide6-Essentials",
)


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    options = {"capture_output": True, "text": True, "errors": "replace", "timeout": 1800}
    return subprocess.run(command, env=ENVIRONMENT, check=False, **options)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    options = ("-p", "no:cacheprovider", f"--basetemp={folder / 'tmp'}", f"--junitxml={folder / 'report.xml'}")
    run = python("-m", "pytest", *FILES, *options)
    assert (folder / "report.xml").exists(), f"The host crashed.\n{run.stdout[-3000:]}\n{run.stderr[-3000:]}"
    return list(ElementTree.parse(folder / "report.xml").iter("testcase"))


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, outcomes):
    cases = [case for case in outcomes if case.get("name").partition("[")[0] == name]
    assert cases, [problem.text for case in outcomes for problem in case.iter("error")]
    if problems := [f"{case.get('name')}\n{each.text}" for case in cases for each in case if each.tag != "skipped"]:
        pytest.fail("\n".join(problems), pytrace=False)
    if skipped := [each.get("message") for case in cases for each in case]:
        pytest.skip(skipped[0])


def test_the_module_opens_with_nothing_but_slicers_own_packages(tmp_path):
    run = python(HERE / "hosted" / "bare_start.py", tmp_path)
    assert run.returncode == 0, run.stderr[-3000:]
    assert "onnxruntime" in run.stdout and "press Install" in run.stdout
