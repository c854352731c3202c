"""What a DICOM header says about pixel size, side, polarity and the image's place in Slicer."""

from __future__ import annotations

import math

import numpy as np
from pydicom.dataset import Dataset

from ..core.geometry import Floats
from ..core.radiograph import Side, Spacing
from .metadata import Metadata

KEYWORDS = (
    *("SOPClassUID", "Modality", "Laterality", "ImageLaterality", "NumberOfFrames", "Rows", "Columns"),
    *("SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
    *("PhotometricInterpretation", "PresentationLUTShape", "RescaleSlope", "RescaleIntercept"),
    *("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelSpacingCalibrationType"),
    *("PixelAspectRatio", "EstimatedRadiographicMagnificationFactor"),
    *("ImagePositionPatient", "ImageOrientationPatient"),
)

_STORAGE = "1.2.840.10008.5.1.4.1.1."
# CR, the digital X-ray family, XA and RF.
_PROJECTIONS = {_STORAGE + end for end in ("1", "1.1", "1.1.1", "1.2", "1.2.1", "1.3", "1.3.1", "12.1", "12.2", "12.3")}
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
    stated = _pair(header, "PixelSpacing")
    names = ("ImagerPixelSpacing", "NominalScannedPixelSpacing")
    raw = next((Spacing(*size, f"{name}, uncalibrated") for name in names if (size := _pair(header, name))), None)
    # Converters fill in 1\1 where they know nothing.
    if not stated or (raw and stated == (1, 1)):
        return raw
    if _text(header, "PixelSpacingCalibrationType") in ("GEOMETRY", "FIDUCIAL"):
        return Spacing(*stated, "PixelSpacing, calibrated")
    if not raw:
        return Spacing(*stated, "PixelSpacing, calibration unknown")
    same = np.allclose(stated, (raw.x_mm, raw.y_mm), rtol=5e-3, atol=0)
    return Spacing(*stated, "PixelSpacing, uncalibrated" if same else "PixelSpacing, calibrated")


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
    geometry = np.eye(4)
    name = "ImagerPixelSpacing" if _text(header, "SOPClassUID") in _PROJECTIONS else "PixelSpacing"
    spacing = _pair(header, name) or (1.0, 1.0)
    if len(cosines := _numbers(header, "ImageOrientationPatient")) == 6:
        geometry[:3, :3] = np.column_stack([cosines[:3], cosines[3:], np.cross(cosines[:3], cosines[3:])])
    if len(origin := _numbers(header, "ImagePositionPatient")) == 3:
        geometry[:3, 3] = origin
    geometry[:3, :2] *= spacing
    return geometry


def _text(header: Dataset, keyword: str) -> str:
    """A tag's text as written, since pydicom refuses some values that files do have."""
    value = getattr(header.get_item(keyword), "value", None)
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    elif value is not None and not isinstance(value, str | int | float):
        value = "\\".join(map(str, value))
    return "" if value is None else str(value).strip(" \0").upper()


def _numbers(header: Dataset, keyword: str) -> list[float]:
    """A tag's numbers, which may have decimal commas; none unless all are valid."""
    try:
        values = [float(part.replace(",", ".")) for part in _text(header, keyword).split("\\") if part.strip()]
    except ValueError:
        return []
    return values if all(map(math.isfinite, values)) else []


def _pair(header: Dataset, keyword: str) -> tuple[float, float] | None:
    """(x, y) from a tag that gives the distance between rows first, or one value for both."""
    values = _numbers(header, keyword)
    return (values[-1], values[0]) if len(values) in (1, 2) and min(values) > 0 else None
