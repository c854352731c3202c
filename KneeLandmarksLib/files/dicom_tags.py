"""What a DICOM header says about pixel size, side, polarity and the image's place in Slicer."""

from __future__ import annotations

import math
import re

import numpy as np
from pydicom.dataset import Dataset

from ..core.geometry import Floats
from ..core.radiograph import Side, Spacing
from .metadata import Metadata

KEYWORDS = (
    *("SOPClassUID", "Laterality", "ImageLaterality", "NumberOfFrames", "Rows", "Columns"),
    *("SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
    *("PhotometricInterpretation", "PresentationLUTShape", "RescaleSlope"),
    *("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelSpacingCalibrationType"),
    *("PixelAspectRatio", "EstimatedRadiographicMagnificationFactor"),
    *("ImagePositionPatient", "ImageOrientationPatient", "ImagePlanePixelSpacing"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
)

_STORAGE = "1.2.840.10008.5.1.4.1.1."
# Where Slicer looks for the spacing, by the end of the SOP class. Other standard classes use PixelSpacing.
_SPACING_TAGS = {
    # CR, the digital X-ray family, XA and RF.
    **dict.fromkeys(("1", "1.1", "1.1.1", "1.2", "1.2.1", "1.3", "1.3.1", "12.1", "12.2"), ("ImagerPixelSpacing",)),
    "7": ("PixelSpacing", "NominalScannedPixelSpacing"),
    "481.1": ("ImagePlanePixelSpacing",),
}
_TAGS_OF_UNKNOWN_CLASSES = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")
# Multi-frame secondary capture, and enhanced CT and MR.
_WITH_FUNCTIONAL_GROUPS = ("7.2", "7.3", "7.4", "2.1", "4.1")
_SIDES: dict[str, Side] = {"L": "left", "LEFT": "left", "R": "right", "RIGHT": "right"}


def describe(header: Dataset) -> Metadata:
    """The metadata of a header that has at least Rows and Columns."""
    ratio = _pair(header, "PixelAspectRatio")
    magnification = _numbers(header, "EstimatedRadiographicMagnificationFactor")
    return Metadata(
        "DICOM",
        (int(header.Rows), int(header.Columns)),
        frames=max(int((_numbers(header, "NumberOfFrames") or [1])[0]), 1),
        spacing=true_spacing(header),
        side=_side(header),
        magnification=magnification[0] if magnification and magnification[0] > 0 else None,
        pixel_aspect=ratio[1] / ratio[0] if ratio else 1.0,
        pixel_to_lps=_slicer_geometry(header),
    )


def true_spacing(header: Dataset) -> Spacing | None:
    """PixelSpacing, else ImagerPixelSpacing, else NominalScannedPixelSpacing. Calibration follows PS3.3 10.7.1.1."""
    stated = _pair(header, "PixelSpacing") or _pair(_functional_group(header, "PixelMeasuresSequence"), "PixelSpacing")
    names = ("ImagerPixelSpacing", "NominalScannedPixelSpacing")
    raw = next((Spacing(*size, f"{name}, uncalibrated") for name in names if (size := _pair(header, name))), None)
    # Converters fill in 1\1 where they know nothing.
    if not stated or (raw and stated == (1, 1)):
        return raw
    if _text(header, "PixelSpacingCalibrationType") in ("GEOMETRY", "FIDUCIAL"):
        return Spacing(*stated, "PixelSpacing, calibrated", calibrated=True)
    if not raw:
        return Spacing(*stated, "PixelSpacing, calibration unknown")
    same = np.allclose(stated, (raw.x_mm, raw.y_mm), rtol=5e-3, atol=0)
    return Spacing(*stated, "PixelSpacing, uncalibrated" if same else "PixelSpacing, calibrated", not same)


def is_inverted(header: Dataset) -> bool:
    """Whether low stored values are shown bright. MONOCHROME1 and the INVERSE shape state the same one inversion."""
    shown_inverted = (
        _text(header, "PhotometricInterpretation") == "MONOCHROME1"
        or _text(header, "PresentationLUTShape") == "INVERSE"
    )
    return shown_inverted != ((_numbers(header, "RescaleSlope") or [1])[0] < 0)


def _side(header: Dataset) -> Side | None:
    # The image's own tag outranks that of its series, even when it says "both".
    return _SIDES.get(_text(header, "ImageLaterality") or _text(header, "Laterality"))


def _slicer_geometry(header: Dataset) -> Floats:
    """What ITK's GDCM reader makes of the header, quirks included. The tests hold each rule against Slicer."""
    sop_class = _text(header, "SOPClassUID") or str(header.file_meta.get("MediaStorageSOPClassUID", ""))
    kind = sop_class.removeprefix(_STORAGE)
    sizes = positions = orientations = header
    if kind in _WITH_FUNCTIONAL_GROUPS:
        sizes = _functional_group(header, "PixelMeasuresSequence")
        positions = _functional_group(header, "PlanePositionSequence")
        orientations = _functional_group(header, "PlaneOrientationSequence") or header
    elif not sop_class:
        positions = orientations = Dataset()
    geometry = np.eye(4)
    if len(origin := _numbers(positions, "ImagePositionPatient")) == 3:
        geometry[:3, 3] = origin
    cosines = np.array(_numbers(orientations, "ImageOrientationPatient"))
    if len(cosines) == 6 and (np.linalg.norm(cosines.reshape(2, 3), axis=1) > 1e-6).all():
        right, down = (axis / np.linalg.norm(axis) for axis in cosines.reshape(2, 3))
        if abs(right @ down) < 1e-3:
            normal = np.cross(right, down) / np.linalg.norm(np.cross(right, down))
            geometry[:3, :3] = np.column_stack([np.cross(down, normal), down, normal])
    known = sop_class.startswith(_STORAGE)
    tags = _SPACING_TAGS.get(kind, ("PixelSpacing",) if known or not sop_class else _TAGS_OF_UNKNOWN_CLASSES)
    tag = next((tag for tag in tags if _text(sizes, tag)), tags[0])
    # GDCM takes a decimal comma for a separator and a zero for 1, so that 0,143\0,143 is 1 by 143.
    count = 2 if "\\" in _text(sizes, tag) else 1
    values = [value or 1.0 for value in _numbers(sizes, tag, separators=r"[\\,]")[:count]] or [1.0]
    geometry[:3, :2] *= (values[-1], values[0]) if known else (values[0], values[-1])
    return geometry


def _functional_group(header: Dataset, keyword: str) -> Dataset:
    """The first frame's item of a functional group, or an empty one."""
    groups = (header.get(name) for name in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"))
    return next((group[0].get(keyword)[0] for group in groups if group and group[0].get(keyword)), Dataset())


def _text(header: Dataset, keyword: str) -> str:
    """A tag's text as written, since pydicom refuses some values that files do have."""
    value = getattr(header.get_item(keyword), "value", None)
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    elif value is not None and not isinstance(value, str | int | float):
        value = "\\".join(map(str, value))
    return "" if value is None else str(value).strip(" \0").upper()


def _numbers(header: Dataset, keyword: str, separators: str = r"\\") -> list[float]:
    """A tag's numbers, which may have decimal commas; none unless all are valid."""
    parts = re.split(separators, _text(header, keyword))
    try:
        values = [float(part.replace(",", ".")) for part in parts if part.strip()]
    except ValueError:
        return []
    return values if all(map(math.isfinite, values)) else []


def _pair(header: Dataset, keyword: str) -> tuple[float, float] | None:
    """(x, y) from a tag that gives the distance between rows first, or one value for both."""
    values = _numbers(header, keyword)
    return (values[-1], values[0]) if len(values) in (1, 2) and min(values) > 0 else None
