"""Whose a file is, when it was taken and what it says it shows, without decoding its pixels.

This is the only reader that holds names, ids and dates. Nothing that it returns may be written to a results folder
or into a message.
"""

from __future__ import annotations

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import BinaryIO

from ..core.errors import InputError
from ..core.radiograph import Side
from . import dicom_tags
from .cells import FILM_YEARS
from .descriptions import Descriptions, sides_in
from .dicom import read_tags, read_usual_tags
from .dicom_values import flatten, item_texts, number, text, written
from .formats import Format, image_format, read_head, why_no_image
from .ids import Patient
from .images import decoding_errors
from .inputs import is_image
from .limits import reading_errors

# In the order in which they are trusted where they agree.
_DATES = ("AcquisitionDate", "StudyDate", "SeriesDate", "ContentDate")
ACQUISITION_DATE, STUDY_DATE, SERIES_DATE, CONTENT_DATE = _DATES
_KEYWORDS = (
    *(*dicom_tags.KEYWORDS, *_DATES, "AcquisitionDateTime", "AcquisitionTime", "StudyDescription", "Modality"),
    *("PatientID", "IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "PatientName", "PatientBirthDate"),
    *("ImageType", "StudyInstanceUID", "SOPInstanceUID", "IrradiationEventUID", "SourceImageSequence"),
)
_DATE = re.compile(r"(\d{4})[./-]?(\d\d)[./-]?(\d\d)", re.ASCII)
_SAMPLE_BYTES = 2048


@dataclass(frozen=True, slots=True)
class Header:
    """One file. `format` is None for a file that is no image, and only DICOM has the fields after `sample`.

    `sample` is a hash of a few stretches of the pixel data, which start at `pixels_at`: copies of a picture have the
    same. `descriptions` are about this one image, and `study_description` is that of its examination. `sides` are the
    knees that a laterality tag names if `sides_are_tagged`, else a description. `dates` are those that it has, by tag.
    Two files that share one of their `exposure_marks` come from one exposure, such as its raw and its processed form.
    """

    format: Format | None
    pixels_at: int = 0
    sample: bytes = b""
    sop_class: str = ""
    has_image: bool = True
    frames: int = 1
    modality: str = ""
    image_type: str = ""
    for_processing: bool = False
    descriptions: Descriptions = field(default_factory=Descriptions)
    study_description: str = ""
    view_position: str = ""
    orientation: str = ""
    sides: tuple[Side, ...] = ()
    sides_are_tagged: bool = False
    magnification: float | None = None
    patient: Patient = field(default_factory=Patient)
    study_uid: str = ""
    dates: dict[str, date] = field(default_factory=dict)
    exposure_marks: tuple[int, ...] = ()


def read_header(path: Path) -> Header:
    """Raises InputError, whose message names neither the file nor any value in it."""
    with reading_errors("The file"):
        if not path.is_file():
            raise InputError("The file does not exist, or is a link that leads nowhere.")
        kind = image_format(path)
        if kind is None:
            # An export's reports are often named as its films are.
            if is_image(path) and not read_head(path).startswith(b"%PDF"):
                raise InputError(why_no_image(path))
            return Header(None, has_image=False)
        with path.open("rb") as file:
            return _read_dicom(file) if kind == "DICOM" else Header(kind, sample=_sample(file))


def pixel_hash(path: Path, header: Header) -> bytes:
    """A hash of all the stored pixel data, to confirm what equal samples suggest. Raises OSError."""
    with path.open("rb") as file:
        file.seek(header.pixels_at)
        return hashlib.file_digest(file, "sha256").digest()


def dicom_date(value: str) -> date | None:
    """The date with which a tag's text starts, if it is a valid one."""
    with suppress(ValueError):
        return date(*map(int, match.groups())) if (match := _DATE.match(value)) else None
    return None


def _read_dicom(file: BinaryIO) -> Header:
    with decoding_errors("DICOM"):
        dataset = read_usual_tags(file, _KEYWORDS) or read_tags(file, _KEYWORDS)
        tags, pixels_at = flatten(dataset), file.tell()
        if not file.read(1):  # A deflated file is read to its end.
            pixels_at = 0
        file.seek(pixels_at)
        acquired = text(tags, "AcquisitionDateTime")
        found = (*((keyword, text(tags, keyword)) for keyword in _DATES), (ACQUISITION_DATE, acquired))
        dates = {name: day for name, value in found if (day := dicom_date(value)) and day.year in FILM_YEARS}
        dates = {name: dates[name] for name in _DATES if name in dates}
        clock = acquired[8:14] or text(tags, "AcquisitionTime")[:6]
        marks = (
            *(text(tags, "SOPInstanceUID"), text(tags, "IrradiationEventUID")),
            f"{next(iter(dates.values()), None)} {clock}" if clock.strip("0") else "",
            *item_texts(tags, "SourceImageSequence", "ReferencedSOPInstanceUID"),
        )
        issuers = item_texts(tags, "IssuerOfPatientIDQualifiersSequence", "UniversalEntityID")
        issuer = written(tags, "IssuerOfPatientID") or next(iter(issuers), "")
        descriptions, sides = dicom_tags.descriptions_of(tags), dicom_tags.tagged_sides(tags)
        return Header(
            "DICOM",
            pixels_at,
            _sample(file),
            sop_class=dicom_tags.sop_class_of(dataset),
            has_image="Rows" in tags,
            frames=int(number(tags, "NumberOfFrames", 1) or 1),
            modality=text(tags, "Modality"),
            image_type=text(tags, "ImageType"),
            for_processing=dicom_tags.is_for_processing(tags),
            descriptions=descriptions,
            study_description=written(tags, "StudyDescription"),
            view_position=text(tags, "ViewPosition"),
            orientation=text(tags, "PatientOrientation"),
            sides=sides or sides_in(descriptions),
            sides_are_tagged=bool(sides),
            magnification=number(tags, "EstimatedRadiographicMagnificationFactor", 0) or None,
            patient=Patient(
                written(tags, "PatientID"), issuer, written(tags, "PatientName"), text(tags, "PatientBirthDate")
            ),
            study_uid=text(tags, "StudyInstanceUID"),
            dates=dates,
            exposure_marks=tuple(hash(mark) for mark in marks if mark),
        )


def _sample(file: BinaryIO) -> bytes:
    """A hash of the length of what is left of the file, and of three stretches of it."""
    start = file.tell()
    length = file.seek(0, os.SEEK_END) - start
    digest = hashlib.blake2b(str(length).encode(), digest_size=12)
    for quarter in (1, 2, 3):
        file.seek(start + length * quarter // 4)
        digest.update(file.read(_SAMPLE_BYTES))
    return digest.digest()
