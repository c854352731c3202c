"""Work in child processes. Python threads starve in Slicer, and a child that crashes leaves the application running.

`process` and `worker` run in Slicer. `child` and `tasks` import neither slicer nor qt.
"""

import sysconfig
from pathlib import Path

# Names a file that Slicer deletes to stop the child.
LEASE_VARIABLE = "KNEE_LANDMARKS_LEASE"
# Beside the lease: a message for the child. Not every build of PythonSlicer's launcher passes standard input on.
INBOX_FILE = "inbox"


def child_packages_folder() -> Path:
    """Where the packages go that children import and Slicer itself must never find."""
    return Path(sysconfig.get_path("purelib"), "KneeLandmarks-child-packages")
