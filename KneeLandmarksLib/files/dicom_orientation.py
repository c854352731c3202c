"""How a DICOM header says that the patient lies in the stored pixels (PS3.3 C.7.6.1.1.1 and C.7.6.2.1.1).

FieldOfViewRotation and FieldOfViewHorizontalFlip relate the pixels to the detector, and ViewPosition relates the beam
to the patient. None of them tells whether the picture is mirrored.
"""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
from pydicom.dataset import Dataset

from ..core.geometry import Floats
from ..core.radiograph import Orientation
from .coordinates import is_mirrored, nearest_view, screen_down
from .dicom_values import numbers, text

_LETTERS_LPS = {"L": (1, 0, 0), "R": (-1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0), "H": (0, 0, 1), "F": (0, 0, -1)}
# A second and a third letter only refine the first.
_LETTER_WEIGHTS = (1.0, 0.5, 0.25)
_DIRECTIONS = re.compile(r"([LRPAHF]{1,3})(?:[\\/, ]+([LRPAHF]{1,3})?)?")


def patient_orientation(header: Dataset) -> Orientation:
    """What PatientOrientation says, else ImageOrientationPatient. One that describes a frontal view comes first."""
    stated = [_orientation(axes) for axes in (_from_letters(header), _from_cosines(header)) if axes is not None]
    frontal = [each for each in stated if each.anatomical]
    chosen = next(iter(frontal or stated), Orientation())
    contradicted = any(each.mirrored_as_shown != chosen.mirrored_as_shown for each in frontal)
    # This tag belongs in a presentation state. In an image, some viewers obey it and others do not.
    flip_asked = text(header, "ImageHorizontalFlip") == "Y"
    return replace(chosen, doubtful=True) if contradicted or flip_asked else chosen


def _orientation(axes: Floats) -> Orientation:
    """How the patient lies in a picture whose x and y grow in the LPS directions of the (3, 2) `axes`."""
    view = nearest_view(axes)
    if view == "sagittal":
        # A lateral view has no left or right, so a frontal knee under this header may lie either way.
        return Orientation(doubtful=True)
    x, y = screen_down(axes).tolist()
    # Axial directions are what converters write when they know nothing, so they name no feet.
    return Orientation((x, y), anatomical=view == "coronal", mirrored_as_shown=is_mirrored(axes))


def _from_letters(header: Dataset) -> Floats | None:
    """The axes that PatientOrientation gives a human, not an animal. Columns with no letter run to the feet."""
    match = _DIRECTIONS.fullmatch(text(header, "PatientOrientation"))
    if not match or text(header, "AnatomicalOrientationType") == "QUADRUPED":
        return None
    directions = [
        np.dot(_LETTER_WEIGHTS[: len(letters)], [_LETTERS_LPS[letter] for letter in letters])
        for letters in match.groups(default="F")
    ]
    return _axes(np.array(directions))


def _from_cosines(header: Dataset) -> Floats | None:
    cosines = numbers(header, "ImageOrientationPatient")
    return _axes(np.reshape(cosines, (2, 3))) if len(cosines) == 6 else None


def _axes(directions: Floats) -> Floats | None:
    """Two directions as columns, unless they span no plane."""
    return directions.T if np.linalg.matrix_rank(directions, tol=1e-3) == 2 else None
