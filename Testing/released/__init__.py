"""What users stored with commit 7225709, and what that commit read from it. `make.py` lists the files."""

import json
import tarfile
from pathlib import Path

ARCHIVE = Path(__file__).with_name("study.tar.xz")


def unpack(folder):
    """Put a fresh copy of the study into `folder`, and return what the release read from each of its parts."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return json.loads((Path(folder) / "expected.json").read_text(encoding="utf-8"))
