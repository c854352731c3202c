"""The Slicer side of KneeLandmarks: `scene` keeps knees in MRML nodes, `panel` shows them, `background` computes."""

import sys
from pathlib import Path

MODULE_FOLDER = Path(__file__).resolve().parents[1]
# The library lies beside the module once installed, and one folder up in a checkout.
LIBRARY_PARENT = MODULE_FOLDER if (MODULE_FOLDER / "KneeLandmarksLib").is_dir() else MODULE_FOLDER.parent
LAUNCHER = Path(__file__).resolve().with_name("launcher.py")
# The node attribute that makes a point list a knee.
KNEE_ATTRIBUTE = "KneeLandmarks.Knee"

if str(LIBRARY_PARENT) not in sys.path:
    sys.path.insert(0, str(LIBRARY_PARENT))
