"""A DICOM tag's value as files really write it, whether it stands at the top of the header or in a functional group."""

from __future__ import annotations

import math
import re

from pydicom.datadict import dictionary_VR
from pydicom.dataset import Dataset

GROUP_SEQUENCES = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
# The functional group in which an enhanced image keeps each tag.
_GROUPS = {
    "PixelSpacing": "PixelMeasuresSequence",
    "ImagerPixelSpacing": "FramePixelDataPropertiesSequence",
    "ObjectPixelSpacingInCenterOfBeam": "ProjectionPixelCalibrationSequence",
    "PixelIntensityRelationship": "FramePixelDataPropertiesSequence",
    "PixelIntensityRelationshipSign": "FramePixelDataPropertiesSequence",
    "EstimatedRadiographicMagnificationFactor": "XRayGeometrySequence",
    "FrameLaterality": "FrameAnatomySequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "PatientOrientation": "PatientOrientationInFrameSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
}
_BINARY_NUMBERS = ("US", "SS", "FL", "US or SS")


def flatten(header: Dataset) -> Dataset:
    """A copy of the header that has the first frame's tags from the functional groups where it had no value."""
    flat = Dataset({tag: header.get_item(tag) for tag in header.keys()})  # noqa: SIM118
    if not any(name in header for name in GROUP_SEQUENCES):
        return flat
    for keyword, group in _GROUPS.items():
        item = functional_group(header, group)
        if keyword in item and not text(header, keyword):
            flat[keyword] = item.get_item(keyword)
    return flat


def functional_group(header: Dataset, keyword: str) -> Dataset:
    """The first frame's item of a functional group, or an empty one."""
    groups = (header.get(name) for name in GROUP_SEQUENCES)
    return next((group[0].get(keyword)[0] for group in groups if group and group[0].get(keyword)), Dataset())


def text(header: Dataset, keyword: str) -> str:
    """A tag's text in capitals, read as written, since pydicom refuses some values that files do have."""
    element = header.get_item(keyword)
    value = getattr(element, "value", None)
    if value and dictionary_VR(keyword) in _BINARY_NUMBERS:
        value = header.get(keyword)
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    elif value is not None and not isinstance(value, str | int | float):
        value = "\\".join(map(str, value))
    return "" if value is None else str(value).strip(" \0").upper()


def numbers(header: Dataset, keyword: str, separators: str = r"\\") -> list[float]:
    """A tag's numbers, which may have decimal commas; none unless all are valid."""
    parts = re.split(separators, text(header, keyword))
    try:
        values = [float(part.replace(",", ".")) for part in parts if part.strip()]
    except ValueError:
        return []
    return values if all(map(math.isfinite, values)) else []


def number(header: Dataset, keyword: str, default: float) -> float:
    """A tag's first number, or `default` if it has no valid one."""
    return next(iter(numbers(header, keyword)), default)


def pair(header: Dataset, keyword: str) -> tuple[float, float] | None:
    """(x, y) from a tag that gives the distance between rows first, or one value for both."""
    values = numbers(header, keyword)
    return (values[-1], values[0]) if len(values) in (1, 2) and min(values) > 0 else None
