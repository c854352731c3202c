"""Anatomical landmarks and joint-space widths from knee radiographs.

The public names are imported on first use, so that importing the package needs nothing but Python.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import detect
    from .cohort.opened import open_results
    from .core.errors import InputError
    from .core.knee import Knee, Reason
    from .core.osteotomy import Osteotomy
    from .files.images import read_radiograph
    from .inference.model import Model
    from .measurement.leg.osteotomy import plan_osteotomy

__version__ = "0.3.0"
__all__ = [
    "InputError",
    "Knee",
    "Model",
    "Osteotomy",
    "Reason",
    "detect",
    "open_results",
    "plan_osteotomy",
    "read_radiograph",
]

_HOMES = {
    "detect": "api",
    "open_results": "cohort.opened",
    "read_radiograph": "files.images",
    "InputError": "core.errors",
    "Knee": "core.knee",
    "Reason": "core.knee",
    "Osteotomy": "core.osteotomy",
    "plan_osteotomy": "measurement.leg.osteotomy",
    "Model": "inference.model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
