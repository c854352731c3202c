"""OpenCV, which resamples and filters small images several times faster than scipy and Pillow."""

from __future__ import annotations

import os
from functools import cache
from typing import Any

_LIBRARY_PATH = "LD_LIBRARY_PATH"


@cache
def opencv() -> Any:
    """The module `cv2`. It is imported late, so that the Slicer module can offer to install it."""
    before = os.environ.get(_LIBRARY_PATH)
    import cv2

    # Version 4 leaves an empty entry there, by which child processes would load libraries from the working directory.
    if before is None:
        os.environ.pop(_LIBRARY_PATH, None)
    else:
        os.environ[_LIBRARY_PATH] = before
    return cv2
