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
from .background import child_packages_folder

# Slicer's own builds, some of which pip cannot see. Nothing may ever be installed over them.
_SLICERS_OWN = {"numpy", "scipy", "pillow", "pydicom", "simpleitk", "vtk"}
# Slicer imports pydicom at every start, and pydicom imports gdcm if it can. On Linux that copy of GDCM binds to the
# symbols of Slicer's own, and the process crashes.
_CHILD_ONLY = {"python-gdcm"}
# Builds for a GPU, or with more in them. They install the same files as the plain package, which would overwrite them.
_OTHER_BUILDS = {
    "onnxruntime": ("onnxruntime-gpu", "onnxruntime-directml", "onnxruntime-openvino"),
    "opencv-python-headless": ("opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless"),
}
# Without wheels pip would start a compiler, and five retries hide a missing network for minutes.
_PIP_INSTALL = (
    "-m",
    "pip",
    "install",
    "--only-binary=:all:",
    "--retries=1",
    "--no-input",
    "--disable-pip-version-check",
)


def missing(extra: str = "") -> list[Requirement]:
    """The requirements of pyproject.toml, with those of one extra, that are absent or too old."""
    project = tomllib.loads((LIBRARY_PARENT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    texts = project["dependencies"] + (project["optional-dependencies"][extra] if extra else [])
    importlib.invalidate_caches()
    wanted = (_for_installed_build(Requirement(text)) for text in texts)
    return [each for each in wanted if canonicalize_name(each.name) not in _SLICERS_OWN and not _is_met(each)]


def pip_calls(requirements: Sequence[Requirement], folder: Path) -> list[list[str]]:
    """Python's arguments for each run of pip that it takes to install these."""
    private = [each for each in requirements if canonicalize_name(each.name) in _CHILD_ONLY]
    shared = [each for each in requirements if each not in private]
    calls = [pip_arguments(shared, folder)] if shared else []
    if private:
        target = ["--no-deps", "--upgrade", "--target", str(child_packages_folder())]
        calls.append([*_PIP_INSTALL, *target, *map(str, private)])
    return calls


def pip_arguments(requirements: Sequence[Requirement], folder: Path) -> list[str]:
    """Python's arguments to install these for Slicer. A file written to `folder` holds every other package as it is."""
    changing = {canonicalize_name(each.name) for each in requirements}
    names = {canonicalize_name(name) for each in metadata.distributions() if (name := each.metadata["Name"])}
    pins = [f"{name}=={version}\n" for name in sorted(names - changing) if (version := _version(name))]
    constraints = folder / "KneeLandmarks-constraints.txt"
    constraints.write_text("".join(pins), encoding="utf-8")
    return [*_PIP_INSTALL, "--constraint", str(constraints), *map(str, requirements)]


def _for_installed_build(requirement: Requirement) -> Requirement:
    """The requirement under the name of the build that Slicer has, so that an old one is upgraded as it is."""
    for name in _OTHER_BUILDS.get(canonicalize_name(requirement.name), ()):
        if _version(name):
            return Requirement(f"{name}{requirement.specifier}")
    return requirement


def _is_met(requirement: Requirement) -> bool:
    if requirement.marker and not requirement.marker.evaluate():
        return True
    private = metadata.distributions(name=requirement.name, path=[str(child_packages_folder())])
    versions = (_version(requirement.name), *(Version(each.version) for each in private))
    return any(version and requirement.specifier.contains(version, prereleases=True) for version in versions)


def _version(name: str) -> Version | None:
    try:
        return Version(metadata.version(name))
    except (metadata.PackageNotFoundError, InvalidVersion):
        return None
