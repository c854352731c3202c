"""What a DICOM header says about pixel size, side, polarity and the image's place in Slicer."""

from __future__ import annotations

import numpy as np
from pydicom.dataset import Dataset

from ..core.geometry import Floats
from ..core.radiograph import SIDES, Side, Spacing
from .descriptions import Descriptions, sides_in
from .dicom_orientation import patient_orientation
from .dicom_values import GROUP_SEQUENCES, flatten, functional_group, item_texts, number, numbers, pair, text, written
from .formats import STORAGE
from .metadata import Metadata
from .raw_films import LinearResponse

# Those of this image or its series. A study called "both knees" often has a film for each.
_DESCRIPTIONS = (
    *("SeriesDescription", "BodyPartExamined", "ProtocolName"),
    *("AcquisitionDeviceProcessingDescription", "ImageComments"),
)
_CODED_DESCRIPTIONS = ("ViewCodeSequence", "AnatomicRegionSequence")
KEYWORDS = (
    *(*_DESCRIPTIONS, *_CODED_DESCRIPTIONS, "ViewPosition", "SpecificCharacterSet"),
    *("SOPClassUID", "Laterality", "ImageLaterality", "NumberOfFrames", "Rows", "Columns"),
    *("SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"),
    *("PhotometricInterpretation", "PresentationLUTShape", "RescaleSlope", "RescaleIntercept", "LossyImageCompression"),
    *("PresentationIntentType", "PixelIntensityRelationship", "PixelIntensityRelationshipSign"),
    *("PixelPaddingValue", "PixelPaddingRangeLimit"),
    *("PatientOrientation", "AnatomicalOrientationType", "ImageHorizontalFlip"),
    *("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelSpacingCalibrationType"),
    *("PixelAspectRatio", "EstimatedRadiographicMagnificationFactor"),
    *("ImagePositionPatient", "ImageOrientationPatient", "ImagePlanePixelSpacing"),
    *GROUP_SEQUENCES,
)
# The start of the transfer syntaxes of the JPEG family and of video, and the ends of some.
COMPRESSED = "1.2.840.10008.1.2.4."
VIDEO_SYNTAXES = tuple(map(str, range(100, 109)))
_LOSSY_SYNTAXES = ("50", "51", *VIDEO_SYNTAXES)
# JPEG-LS, JPEG 2000 and JPEG XL, in the forms that allow loss and do not demand it.
_PERHAPS_LOSSY_SYNTAXES = ("81", "91", "93", "112", "203")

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
# Digital X-ray, mammography and intra-oral X-ray, for processing.
_FOR_PROCESSING = ("1.1.1", "1.2.1", "1.3.1")
# Two sizes this close are one size, rounded in two ways.
_SAME_SPACING = 0.005
_SIDES: dict[str, tuple[Side, ...]] = {
    **{"L": ("left",), "LEFT": ("left",), "R": ("right",), "RIGHT": ("right",)},
    **{"B": SIDES, "BOTH": SIDES},
}


def describe(header: Dataset) -> Metadata:
    """The metadata of a header that has at least Rows and Columns."""
    tags = flatten(header)
    ratio = pair(tags, "PixelAspectRatio")
    magnification = number(tags, "EstimatedRadiographicMagnificationFactor", 0)
    orientation, sides = patient_orientation(tags), tagged_sides(tags)
    return Metadata(
        "DICOM",
        (int(header.Rows), int(header.Columns)),
        frames=max(int(number(tags, "NumberOfFrames", 1)), 1),
        spacing=_true_spacing(tags),
        side=sides[0] if len(sides) == 1 else None,
        magnification=magnification if magnification > 0 else None,
        pixel_aspect=ratio[1] / ratio[0] if ratio else 1.0,
        pixel_to_lps=_slicer_geometry(header),
        mirrored=orientation.mirrored_as_shown,
        orientation=orientation,
        lossy=is_lossy(header),
        bilateral=(sides or sides_in(descriptions_of(tags))) == SIDES,
        raw_in_slicer=_raw_in_slicer(tags),
    )


def sop_class_of(header: Dataset) -> str:
    """The UID of the file's storage class; empty if it states none."""
    return text(header, "SOPClassUID") or str(header.file_meta.get("MediaStorageSOPClassUID", ""))


def descriptions_of(tags: Dataset) -> Descriptions:
    """The header's texts about this image."""
    series, *others = (written(tags, keyword) for keyword in _DESCRIPTIONS)
    coded = [meaning for name in _CODED_DESCRIPTIONS for meaning in item_texts(tags, name, "CodeMeaning")]
    return Descriptions(series, ", ".join(coded), *others)


def tagged_sides(tags: Dataset) -> tuple[Side, ...]:
    """The knees that a laterality tag names. The image's own tag outranks its series', even when it says "both"."""
    return _SIDES.get(text(tags, "FrameLaterality") or text(tags, "ImageLaterality") or text(tags, "Laterality"), ())


def is_for_processing(tags: Dataset) -> bool:
    """Whether this is the detector's own image, and not the one that was made of it for viewing."""
    intent = text(tags, "PresentationIntentType").replace("_", " ")
    return intent == "FOR PROCESSING" if intent else text(tags, "SOPClassUID").removeprefix(STORAGE) in _FOR_PROCESSING


def is_inverted(tags: Dataset) -> bool:
    """Whether low stored values are shown bright. MONOCHROME1 and the INVERSE shape state the same one inversion."""
    shown_inverted = (
        text(tags, "PhotometricInterpretation") == "MONOCHROME1" or text(tags, "PresentationLUTShape") == "INVERSE"
    )
    return shown_inverted != (number(tags, "RescaleSlope", 1) < 0)


def linear_response(tags: Dataset) -> LinearResponse | None:
    """How the stored values of a raw film follow the beam (PS3.3 C.8.11.3.1.2). None for any other image.

    LIN alone does not tell, since many devices leave it in the header of a processed film.
    """
    if text(tags, "PixelIntensityRelationship") != "LIN" or not is_for_processing(tags):
        return None
    rises = (number(tags, "PixelIntensityRelationshipSign", 0) or (1 if is_inverted(tags) else -1)) > 0
    lowest, highest = _stored_range(tags)
    # Writers mix up the signed and the unsigned 16-bit form of these two tags.
    first = -(2**15) if lowest else 0
    ends = [
        (value - first) % 2**16 + first
        for value in numbers(tags, "PixelPaddingValue") + numbers(tags, "PixelPaddingRangeLimit")
    ]
    return LinearResponse(0 if rises else highest, 1 if rises else -1, (min(ends), max(ends)) if ends else None)


def _stored_range(tags: Dataset) -> tuple[int, int]:
    """The lowest and the highest value that a pixel can have."""
    count = 2 ** int(number(tags, "BitsStored", 0) or number(tags, "BitsAllocated", 16))
    return (-count // 2, count // 2 - 1) if number(tags, "PixelRepresentation", 0) else (0, count - 1)


def _raw_in_slicer(tags: Dataset) -> LinearResponse | None:
    """A raw film's response in the values that Slicer reads, which turns MONOCHROME1 over and then rescales."""
    response = linear_response(tags)
    if response and text(tags, "PhotometricInterpretation") == "MONOCHROME1":
        response = response.rescaled(-1, sum(_stored_range(tags)))
    return response and response.rescaled(number(tags, "RescaleSlope", 1) or 1, number(tags, "RescaleIntercept", 0))


def _true_spacing(tags: Dataset) -> Spacing | None:
    """The size at the patient if the header has one, else that at the detector. Calibration follows PS3.3 10.7.1.1."""
    if at_object := pair(tags, "ObjectPixelSpacingInCenterOfBeam"):
        # Seven digits undo the tag's float32.
        x_mm, y_mm = (float(f"{value:.7g}") for value in at_object)
        return Spacing(x_mm, y_mm, "ObjectPixelSpacingInCenterOfBeam, calibrated", calibrated=True)
    stated = pair(tags, "PixelSpacing")
    names = ("ImagerPixelSpacing", "NominalScannedPixelSpacing")
    raw = next((Spacing(*size, f"{name}, uncalibrated") for name in names if (size := pair(tags, name))), None)
    # Converters fill in 1\1 where they know nothing.
    if not stated or (raw and stated == (1, 1)):
        return raw
    differs = raw and not np.allclose(stated, (raw.x_mm, raw.y_mm), rtol=_SAME_SPACING, atol=0)
    if differs or text(tags, "PixelSpacingCalibrationType") in ("GEOMETRY", "FIDUCIAL"):
        return Spacing(*stated, "PixelSpacing, calibrated", calibrated=True)
    return Spacing(*stated, "PixelSpacing, uncalibrated" if raw else "PixelSpacing, calibration unknown")


def is_lossy(header: Dataset) -> bool:
    """Whether this file's compression, or an earlier one that the header remembers, has changed the pixels."""
    syntax = str(header.file_meta.get("TransferSyntaxUID", "")).removeprefix(COMPRESSED).partition(".")[0]
    stated = number(header, "LossyImageCompression", -1)
    return stated > 0 or syntax in _LOSSY_SYNTAXES or (syntax in _PERHAPS_LOSSY_SYNTAXES and stated != 0)


def _slicer_geometry(header: Dataset) -> Floats:
    """What ITK's GDCM reader makes of the header, quirks included. The tests hold each rule against Slicer."""
    sop_class = sop_class_of(header)
    kind = sop_class.removeprefix(STORAGE)
    sizes = positions = orientations = header
    if kind in _WITH_FUNCTIONAL_GROUPS:
        sizes = functional_group(header, "PixelMeasuresSequence")
        positions = functional_group(header, "PlanePositionSequence")
        orientations = functional_group(header, "PlaneOrientationSequence") or header
    elif not sop_class:
        positions = orientations = Dataset()
    geometry = np.eye(4)
    if len(origin := numbers(positions, "ImagePositionPatient")) == 3:
        geometry[:3, 3] = origin
    cosines = np.array(numbers(orientations, "ImageOrientationPatient"))
    if len(cosines) == 6 and (np.linalg.norm(cosines.reshape(2, 3), axis=1) > 1e-6).all():
        right, down = (axis / np.linalg.norm(axis) for axis in cosines.reshape(2, 3))
        if abs(right @ down) < 1e-3:
            normal = np.cross(right, down) / np.linalg.norm(np.cross(right, down))
            geometry[:3, :3] = np.column_stack([np.cross(down, normal), down, normal])
    known = sop_class.startswith(STORAGE)
    tags = _SPACING_TAGS.get(kind, ("PixelSpacing",) if known or not sop_class else _TAGS_OF_UNKNOWN_CLASSES)
    tag = next((tag for tag in tags if text(sizes, tag)), tags[0])
    # GDCM takes a decimal comma for a separator and a zero for 1, so that 0,143\0,143 is 1 by 143.
    count = 2 if "\\" in text(sizes, tag) else 1
    values = [value or 1.0 for value in numbers(sizes, tag, separators=r"[\\,]")[:count]] or [1.0]
    geometry[:3, :2] *= (values[-1], values[0]) if known else (values[0], values[-1])
    return geometry
