"""A DICOM tag's value as files really write it, whether it stands at the top of the header or in a functional group."""

from __future__ import annotations

import math
import re
from collections.abc import MutableSequence
from contextlib import suppress
from functools import cache, lru_cache

from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.dataset import Dataset
from pydicom.tag import BaseTag, Tag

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
_FREE_TEXT = ("SH", "LO", "ST", "LT", "UT", "PN")
_ENCODED = re.compile(rb"[\x1b\x80-\xff]")


def flatten(header: Dataset) -> Dataset:
    """The header, or a copy that has the first frame's tags from the functional groups where it had no value."""
    if not any(_tag(name)[0] in header for name in GROUP_SEQUENCES):
        return header
    flat = Dataset({tag: header.get_item(tag) for tag in header.keys()})  # noqa: SIM118
    for keyword, group in _GROUPS.items():
        item = functional_group(header, group)
        if keyword in item and not text(header, keyword):
            flat[keyword] = item.get_item(keyword)
    return flat


def functional_group(header: Dataset, keyword: str) -> Dataset:
    """The first frame's item of a functional group, or an empty one."""
    groups = (header.get(name) for name in GROUP_SEQUENCES)
    return next((group[0].get(keyword)[0] for group in groups if group and group[0].get(keyword)), Dataset())


def written(header: Dataset, keyword: str) -> str:
    """A tag's text as the file has it. Plain ASCII is taken unchecked, since pydicom refuses values that files have."""
    tag, vr = _tag(keyword)
    value = getattr(header.get_item(tag), "value", None)
    if isinstance(value, bytes) and value and (vr in _BINARY_NUMBERS or (vr in _FREE_TEXT and _ENCODED.search(value))):
        value = header[tag].value  # pydicom decodes text by the file's SpecificCharacterSet.
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    elif isinstance(value, MutableSequence):
        value = "\\".join(map(str, value))
    return "" if value is None else str(value).strip(" \0")


def text(header: Dataset, keyword: str) -> str:
    """A tag's text in capitals, to compare with the standard's terms."""
    return written(header, keyword).upper()


def item_texts(header: Dataset, sequence: str, keyword: str) -> tuple[str, ...]:
    """One tag's text in each item of a sequence that has it."""
    element = header.get_item(_tag(sequence)[0])
    if isinstance(element, RawDataElement):
        return _texts_of_unparsed(element._replace(value_tell=0), text(header, "SpecificCharacterSet"), keyword)
    items = element.value if element and element.VR == "SQ" else ()
    return tuple(value for item in items if (value := written(item, keyword)))


@lru_cache(maxsize=256)
def _texts_of_unparsed(sequence: RawDataElement, character_set: str, keyword: str) -> tuple[str, ...]:
    """Parsing a sequence is slow, and an export repeats the same few."""
    header = Dataset({sequence.tag: sequence})
    with suppress(Exception):  # A damaged description must not cost the film.
        header.SpecificCharacterSet = character_set
        return item_texts(header, header[sequence.tag].keyword, keyword)
    return ()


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


@cache
def _tag(keyword: str) -> tuple[BaseTag, str]:
    """A keyword's tag, which is slow to look up, and its value representation."""
    return Tag(keyword), dictionary_VR(keyword)
