"""The Python packages that the library needs and Slicer lacks, and the pip call that adds them."""

from __future__ import annotations

import importlib
import tomllib
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from . import LIBRARY_PARENT

# Slicer's own builds, some of which pip cannot see. Nothing may ever be installed over them.
_SLICERS_OWN = {"numpy", "scipy", "pillow", "pydicom", "simpleitk", "vtk"}


def missing(extra: str = "") -> list[Requirement]:
    """The requirements of pyproject.toml, with those of one extra, that are absent or too old."""
    project = tomllib.loads((LIBRARY_PARENT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = map(Requirement, project["dependencies"] + (project["optional-dependencies"][extra] if extra else []))
    importlib.invalidate_caches()
    return [each for each in wanted if canonicalize_name(each.name) not in _SLICERS_OWN and not _is_met(each)]


def pip_arguments(requirements: Sequence[Requirement], folder: Path) -> list[str]:
    """Python's arguments to install these. A file written to `folder` holds every other package at its version."""
    changing = {canonicalize_name(each.name) for each in requirements}
    names = {canonicalize_name(name) for each in metadata.distributions() if (name := each.metadata["Name"])}
    pins = [f"{name}=={version}\n" for name in sorted(names - changing) if (version := _version(name))]
    constraints = folder / "KneeLandmarks-constraints.txt"
    constraints.write_text("".join(pins), encoding="utf-8")
    # Without wheels pip would start a compiler, and five retries hide a missing network for minutes.
    options = ["--only-binary=:all:", "--retries=1", "--no-input", "--disable-pip-version-check"]
    return ["-m", "pip", "install", *options, "--constraint", str(constraints), *map(str, requirements)]


def _is_met(requirement: Requirement) -> bool:
    if requirement.marker and not requirement.marker.evaluate():
        return True
    version = _version(requirement.name)
    return version is not None and requirement.specifier.contains(version, prereleases=True)


def _version(name: str) -> Version | None:
    try:
        return Version(metadata.version(name))
    except (metadata.PackageNotFoundError, InvalidVersion):
        return None
