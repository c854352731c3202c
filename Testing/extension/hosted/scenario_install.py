"""pip really runs, but sees only a folder of made-up wheels and installs only into a scratch folder."""

import os
import shlex
import sys
import zipfile

import pytest


def write_wheel(folder, name, version, requires=""):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def wheels(panel, tmp_path, monkeypatch):
    """The project now needs one more package."""
    (tmp_path / "pyproject.toml").write_text('[project]\ndependencies = ["numpy>=999", "made_up>=1"]')
    packages = sys.modules["KneeLandmarksSlicer.packages"]
    monkeypatch.setattr(packages, "LIBRARY_PARENT", tmp_path)
    monkeypatch.setattr(panel.setup, "_missing", packages.missing())
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    settings = {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": tmp_path, "TARGET": tmp_path / "site"}
    for name, value in settings.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    monkeypatch.syspath_prepend(tmp_path / "site")
    panel.refresh()
    return tmp_path


def test_first_use_asks_once_installs_and_goes_on_to_a_result(app, panel, wheels):
    write_wheel(wheels, "made_up", "1.0")
    assert "made_up" in panel.setup.ui.neededLabel.text and "numpy" not in panel.setup.ui.neededLabel.text
    app.click(panel.detect.ui.sampleButton)
    app.wait_until(lambda: panel.record.limbs)
    assert len(app.questions) == 1 and not panel.setup.widget.visible


def test_the_second_gdcm_is_installed_where_only_children_find_it(app, panel, wheels, monkeypatch):
    packages = sys.modules["KneeLandmarksSlicer.packages"]
    monkeypatch.setattr(packages, "child_packages_folder", lambda: wheels / "private")
    (wheels / "pyproject.toml").write_text('[project]\ndependencies = ["python-gdcm>=999", "made_up>=1"]')
    write_wheel(wheels, "made_up", "1.0")
    write_wheel(wheels, "python_gdcm", "999")
    app.click(panel.setup.ui.installButton)
    app.wait_until(lambda: not panel.setup.widget.visible or panel.setup.ui.manualRow.visible)
    assert not packages.missing()
    assert [path.parent.name for path in sorted(wheels.glob("*/*.dist-info"))] == ["private", "site"]
    assert (wheels / "private" / "python_gdcm-999.dist-info").is_dir()


def test_an_install_that_would_replace_numpy_fails_with_pips_words_and_a_command(app, panel, wheels):
    ui = panel.setup.ui
    write_wheel(wheels, "made_up", "1.0", "Requires-Dist: numpy<1\n")
    write_wheel(wheels, "numpy", "0.9")
    app.click(ui.installButton)
    app.wait_until(lambda: ui.installButton.enabled)
    assert not (wheels / "site").exists()
    assert "numpy" in ui.messageLabel.text and ui.commandEdit.visible
    command = shlex.split(ui.commandEdit.toPlainText())
    assert command[:4] == [sys.executable, "-m", "pip", "install"] and command[-1] == "made_up>=1"


@pytest.mark.parametrize("build", ["gpu", "directml"])
def test_a_gpu_build_of_onnxruntime_is_never_overwritten(wheels, build):
    packages = sys.modules["KneeLandmarksSlicer.packages"]
    (info := wheels / "site" / f"onnxruntime_{build}-998.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: onnxruntime-{build}\nVersion: 998\n")
    for least, expected in ((998, []), (999, [f"onnxruntime-{build}>=999"])):
        (wheels / "pyproject.toml").write_text(f'[project]\ndependencies = ["onnxruntime>={least}"]')
        assert list(map(str, packages.missing())) == expected
