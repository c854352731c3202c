"""Make the repository that Slicer's catalogue gets: the files of the last commit, without the history.

The catalogue refuses a repository whose whole clone passes 100 MiB, and git keeps every version of the bundled model.
"""

import argparse
import io
import os
import re
import subprocess
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CATALOGUE_LIMIT_MIB = 100


def git(folder: Path, *arguments: str, **environment: str) -> bytes:
    """What a git command prints."""
    return subprocess.check_output(["git", "-C", folder, *arguments], env=os.environ | environment)


def make_release(out: Path) -> str:
    """Write a repository of one tagged commit into the new folder `out`, and return the version."""
    with tarfile.open(fileobj=io.BytesIO(git(ROOT, "archive", "HEAD"))) as archive:
        archive.extractall(out, filter="data")
    (version,) = re.findall(r'__version__ = "(.+)"', (out / "KneeLandmarksLib" / "__init__.py").read_text("utf-8"))
    # With the author and the date of its source, the same commit always gives the same release.
    source, *author = git(ROOT, "log", "-1", "--format=%h%n%an%n%ae%n%aI").decode().splitlines()
    signature = {
        f"GIT_{role}_{field}": value
        for role in ("AUTHOR", "COMMITTER")
        for field, value in zip(("NAME", "EMAIL", "DATE"), author, strict=True)
    }
    git(out, "init", "--quiet", "--initial-branch=main")
    git(out, "add", "--all", "--force")
    git(out, "commit", "--quiet", "-m", f"KneeLandmarks {version}", "-m", f"Made from commit {source}.", **signature)
    git(out, "tag", f"v{version}")
    return version


def size_mib(folder: Path) -> float:
    """The size of all files under a folder, which for a clone includes `.git`."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder, such as ../SlicerKneeLandmarks")
    out = parser.parse_args().out
    if out.exists():
        parser.error(f"{out} exists already. Choose a new folder.")
    if git(ROOT, "status", "--porcelain", "--untracked-files=no"):
        print("Changes that are not committed are left out.")
    version, size = make_release(out), size_mib(out)
    print(f"Version {version} is in {out}. It takes {size:.0f} of the catalogue's {CATALOGUE_LIMIT_MIB} MiB.")
    if size > CATALOGUE_LIMIT_MIB:
        raise SystemExit("That is too large for the catalogue.")


if __name__ == "__main__":
    main()
