"""The `knee-landmarks` command for Slicer's own Python: `PythonSlicer launcher.py detect INPUT --out DIR`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from KneeLandmarksSlicer.background.child import main

    sys.exit(main(sys.argv[1:]))
