"""The Python that trains: Slicer's own, which gets torch from the PyTorch extension, or another."""

from __future__ import annotations

import json
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import slicer

from KneeLandmarksLib.frontend import InputError

from . import LAUNCHER, packages

_RELAY = LAUNCHER.parent / "background" / "train_elsewhere.py"
_ELSEWHERE = "Or give another Python that has torch; on macOS, that is the only way."
# From 2.13, torch's wheels hold licence files with paths of up to about 180 characters. Under Slicer's usual folder on
# Windows they pass the limit of 259, and pip stops halfway (github.com/Slicer/light-the-torch/issues/176).
_LONGEST_WINDOWS_PATH, _LONGEST_PATH_IN_TORCH, _WITHOUT_LONG_PATHS = 259, 180, "<2.13"
# What pip unpacks from a wheel of torch, beside its dist-info.
_TORCH_FOLDERS = ("torch", "torchgen", "functorch")


def ensure_torch() -> bool:
    """Whether Slicer's Python has torch, after offering to install it. pip alone would ignore the GPU's driver."""
    if (remains := _half_installed()) and not _remove(remains):
        return False
    wanted = next((each for each in packages.missing("train") if each.name == "torch"), None)
    if wanted is None:
        return True
    if old := next(iter(metadata.distributions(name="torch")), None):
        raise InputError(
            f"Training needs {wanted}, and Slicer has {old.version}, which other extensions may rely on. "
            f"Replace it in the PyTorch Utils module. {_ELSEWHERE}"
        )
    try:
        import PyTorchUtils
    except ModuleNotFoundError:
        raise InputError(
            f"Training needs torch. Install the PyTorch extension in the Extensions Manager, and restart. {_ELSEWHERE}"
        ) from None
    question = (
        "Training needs torch. With GPU support it is a download of several gigabytes, and Slicer is busy "
        "meanwhile.\n\nLet the PyTorch extension install it now?"
    )
    if not slicer.util.confirmOkCancelDisplay(question, "Knee Landmarks"):
        return False
    try:
        logic = PyTorchUtils.PyTorchUtilsLogic()
        logic.installTorch(askConfirmation=False, torchVersionRequirement=_versions(str(wanted.specifier)))
    except Exception as error:
        raise InputError(
            f"torch could not be installed: {error}\nThe Python console has the installer's output. {_ELSEWHERE}"
        ) from error
    if any(each.name == "torch" for each in packages.missing("train")):
        raise InputError(f"The PyTorch extension did not install {wanted}. {_ELSEWHERE}")
    return True


def _site_packages() -> Path:
    return Path(sysconfig.get_path("platlib"))


def _versions(wanted: str) -> str:
    """The wanted versions of torch, without those that this Slicer could not unpack."""
    too_long = len(str(_site_packages())) + 1 + _LONGEST_PATH_IN_TORCH > _LONGEST_WINDOWS_PATH
    return f"{wanted},{_WITHOUT_LONG_PATHS}" if sys.platform == "win32" and too_long else wanted


def _half_installed() -> list[Path]:
    """What an installation of torch left when it broke off. pip writes RECORD last, and cannot uninstall without it."""
    infos = list(_site_packages().glob("torch-*.dist-info"))
    if not infos or any((info / "RECORD").exists() or (info / "INSTALLER").exists() for info in infos):
        return []
    return [*infos, *(path for name in _TORCH_FOLDERS if (path := _site_packages() / name).is_dir())]


def _remove(remains: Sequence[Path]) -> bool:
    """Whether the user agreed to delete these folders, which is then done."""
    listed = "\n".join(map(str, remains))
    question = f"An earlier installation of torch broke off, and blocks a new one. Delete what it left?\n\n{listed}"
    if not slicer.util.confirmOkCancelDisplay(question, "Knee Landmarks"):
        return False
    try:
        # The dist-info goes last, so that a second try still knows what happened. The prefix lifts the limit on paths.
        for path in reversed(remains):
            shutil.rmtree(f"\\\\?\\{path}" if path.drive.endswith(":") else path)
    except OSError as error:
        raise InputError(f"{error.filename} could not be deleted. Restart Slicer, and press Train again.") from error
    return True


def in_other_python(python: Path, arguments: Sequence[str]) -> list[str]:
    """The arguments with which Slicer's Python hands these on. Under Slicer's PYTHONHOME, no other Python starts."""
    if not python.is_file():
        raise InputError(f"{python} is not a Python program. Choose python or python.exe, or leave the field empty.")
    # In a private file, since every user of the machine can read a command line.
    with tempfile.NamedTemporaryFile("w", suffix=".json", dir=slicer.app.temporaryPath, delete=False) as file:
        json.dump(slicer.util.startupEnvironment(), file)
    return [str(_RELAY), file.name, str(python), *arguments]
