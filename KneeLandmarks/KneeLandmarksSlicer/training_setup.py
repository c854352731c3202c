"""The Python that trains: Slicer's own, which gets torch from the PyTorch extension, or another."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import slicer

from KneeLandmarksLib.frontend import InputError

from . import LAUNCHER, packages

_RELAY = LAUNCHER.parent / "background" / "train_elsewhere.py"
_ELSEWHERE = "Or give another Python that has torch; on macOS, that is the only way."


def ensure_torch() -> bool:
    """Whether Slicer's Python has torch, after offering to install it. pip alone would ignore the GPU's driver."""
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
        logic.installTorch(askConfirmation=False, torchVersionRequirement=str(wanted.specifier))
    except Exception as error:
        raise InputError(
            f"torch could not be installed: {error}\nThe Python console has the installer's output. {_ELSEWHERE}"
        ) from error
    if any(each.name == "torch" for each in packages.missing("train")):
        raise InputError(f"The PyTorch extension did not install {wanted}. {_ELSEWHERE}")
    return True


def in_other_python(python: Path, arguments: Sequence[str]) -> list[str]:
    """The arguments with which Slicer's Python hands these on. Under Slicer's PYTHONHOME, no other Python starts."""
    if not python.is_file():
        raise InputError(f"{python} is not a Python program. Choose python or python.exe, or leave the field empty.")
    # In a private file, since every user of the machine can read a command line.
    with tempfile.NamedTemporaryFile("w", suffix=".json", dir=slicer.app.temporaryPath, delete=False) as file:
        json.dump(slicer.util.startupEnvironment(), file)
    return [str(_RELAY), file.name, str(python), *arguments]
