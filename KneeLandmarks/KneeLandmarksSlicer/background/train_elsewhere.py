"""Runs another Python without Slicer's library paths: `PythonSlicer train_elsewhere.py ENVIRONMENT PYTHON ARGUMENT...`

ENVIRONMENT is a JSON file of the variables that Slicer was started with. It is deleted once it is read.
"""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path


def main(environment_file: Path, command: list[str]) -> int:
    """Return the other Python's exit status."""
    environment = json.loads(environment_file.read_bytes())
    environment_file.unlink()
    # The lease, by which the panel stops the run, and the encoding in which it reads the output.
    ours = {name: text for name, text in os.environ.items() if name.startswith(("KNEE_LANDMARKS_", "PYTHONIOENCODING"))}
    # On Apple silicon Slicer runs under Rosetta. So would a universal Python, which then cannot load its own torch.
    if platform.system() == "Darwin" and "ARM64" in platform.version():
        command = ["/usr/bin/arch", "-arm64", "-x86_64", *command]
    try:
        return subprocess.call(
            command, env=environment | ours, stdin=subprocess.DEVNULL, stdout=sys.stdout, stderr=subprocess.STDOUT
        )
    except OSError as error:
        print(f"{command[0]} could not be started: {error.strerror}.")
        return 2


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
