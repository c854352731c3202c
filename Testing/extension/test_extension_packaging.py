import csv
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from KneeLandmarksLib import bundled
from KneeLandmarksLib.inference.card import CARD_FILE, read_card

ROOT = Path(__file__).parents[2]


def files_under(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path.as_posix() for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts)}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder of modules that the extension's package would hold."""
    if not all(map(shutil.which, ("cmake", "make", "c++"))):
        pytest.skip("configuring the extension needs cmake, make and a C++ compiler")
    folder, macros = tmp_path_factory.mktemp("extension"), Path(__file__).with_name("cmake")
    # The project compiles nothing, so the compilers need not be tried.
    options = [f"-DSlicer_DIR={macros}", "-DCMAKE_C_COMPILER_FORCED=ON", "-DCMAKE_CXX_COMPILER_FORCED=ON"]
    subprocess.run(["cmake", "-S", ROOT, "-B", folder / "build", *options], check=True)
    subprocess.run(["cmake", "--install", folder / "build", "--prefix", folder], check=True)
    return folder / "modules"


def test_the_package_holds_every_file_of_the_module_and_the_library(installed):
    library = {f"KneeLandmarksLib/{name}" for name in files_under(ROOT / "KneeLandmarksLib")}
    module = files_under(ROOT / "KneeLandmarks") - {"CMakeLists.txt"}
    assert files_under(installed) == library | module | {"pyproject.toml", "LICENSE"}
    model = {
        f"KneeLandmarksLib/bundled/model/{name}"
        for name in (CARD_FILE, *(f"{name}.onnx" for name in read_card().networks))
    }
    assert model | {"Resources/Icons/KneeLandmarks.png"} <= files_under(installed)
    assert [path.name for path in installed.glob("*.py")] == ["KneeLandmarks.py"], "Slicer tries each as a module."


def test_the_packaged_launcher_works_without_the_checkout(installed, tmp_path):
    # -S leaves out the path files that point at a checkout, as PythonSlicer has none.
    environment = os.environ | {"PYTHONPATH": sysconfig.get_path("purelib"), "PYTHONDONTWRITEBYTECODE": "1"}
    launcher = installed / "KneeLandmarksSlicer" / "launcher.py"
    sample = installed / "KneeLandmarksLib" / "bundled" / bundled.SAMPLE.name
    command = [sys.executable, "-S", launcher, "detect", sample, "--out", "out", "--jobs", "1"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    with (tmp_path / "out" / "knees.csv").open(encoding="utf-8-sig") as table:
        assert [row["side"] for row in csv.DictReader(table)] == ["right", "left"]


def test_the_catalogue_entry_agrees_with_cmake_and_its_pictures_exist():
    entry = json.loads((ROOT / "Resources" / "KneeLandmarks.json").read_text(encoding="utf-8"))
    fields = dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")))
    assert "slicer-extension-catalog-entry-schema" in entry["$schema"]
    assert (entry["scm_url"], entry["category"]) == (f"{fields['HOMEPAGE']}.git", fields["CATEGORY"])
    assert entry["scm_url"].rpartition("/")[2].startswith("Slicer")
    for url in (fields["ICONURL"], *fields["SCREENSHOTURLS"].split()):
        assert url.startswith(fields["HOMEPAGE"]), "The catalogue's checker expands no variable."
        assert (ROOT / url.partition(f"/raw/{entry['scm_revision']}/")[2]).is_file()
