"""What users stored with each release, and what that release read from it. The `make_*.py` scripts list the files.

Tests here use only the names that the releases' manuals show, as a user's program would.
"""

import csv
import json
import re
import shutil
import subprocess
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

COMMITS = {"0.1.0": "7225709", "0.2.0": "97d825e"}


def unpack(folder, version="0.1.0"):
    """Put a fresh copy of a release's files into `folder`, and return what the release read from each of its parts."""
    with tarfile.open(Path(__file__).with_name(f"{version}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return json.loads((Path(folder) / "expected.json").read_text(encoding="utf-8"))


def unpack_with_models(folder):
    """`unpack` for 0.2.0, with the networks that its trained models had copied from its bundled model."""
    expected = unpack(folder, "0.2.0")
    for copy, original in expected["copies"].items():
        (Path(folder) / copy).write_bytes(released_file("0.2.0", original))
    return expected


@cache
def released_file(version, path):
    """The bytes of a file of the repository as it was in a release."""
    command = ["git", "-C", Path(__file__).parent, "show", f"{COMMITS[version]}:{path}"]
    shown = subprocess.run(command, capture_output=True) if shutil.which("git") else None
    if shown is None or shown.returncode:
        pytest.skip(f"{path} of version {version} is in the git history, which is not here")
    return shown.stdout


def examples(version, page, language="python"):
    """The blocks of code on a page of a release's manual."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", released_file(version, page).decode(), re.DOTALL | re.MULTILINE)
    found = [code for written_in, code in blocks if written_in == language]
    assert found
    return found


def run_examples(version, page, **names):
    """Run a page's Python examples word for word, and return their variables. `names` are those that they assume."""
    for example in examples(version, page):
        exec(example, names)
    return names


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def assert_knee_as_stored(knee, stored):
    """Every member of a knee that the manual of 0.2.0 documents is as that release gave it. There may be more."""
    assert (knee.side, list(knee.reasons)) == (stored["side"], stored["reasons"])
    assert (knee.spacing.x_mm, knee.spacing.source) == (stored["spacing"]["x_mm"], stored["spacing"]["source"])
    for name, points_px in stored["points_px"].items():
        np.testing.assert_allclose(knee.parts[name].points_px, points_px, atol=1e-6)
    for name, points_px in (stored["margins"] or {}).items():
        np.testing.assert_allclose(getattr(knee.margins, name), points_px, atol=1e-6)
    for name, points_px in stored["curves"].items():
        np.testing.assert_allclose(knee.curves[name], points_px, atol=1e-6)
    values = {name: knee.measurements.get(name) for name in stored["measurements"]}
    assert values == pytest.approx(stored["measurements"], abs=1e-6)
    assert {name: list(knee.findings[name]) for name in stored["findings"]} == stored["findings"]
    assert {name: [grade.value, grade.who] for name, grade in knee.reader_grades.items()} == stored["reader_grades"]
