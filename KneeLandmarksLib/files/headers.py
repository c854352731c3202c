"""Whose a file is, when it was taken and what it says it shows, without decoding its pixels.

This is the only reader that holds names, ids and dates. Nothing that it returns may be written to a results folder
or into a message.
"""

from __future__ import annotations

import hashlib
import io
import os
import re
import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from pydicom.charset import convert_encodings, decode_bytes
from pydicom.dataset import Dataset
from pydicom.filereader import read_dataset, read_partial
from pydicom.tag import Tag
from pydicom.values import convert_SQ

from ..core.errors import InputError
from .dicom import check_inflated_size
from .formats import Format, image_format

_DATES = ("AcquisitionDateTime", "AcquisitionDate", "StudyDate", "SeriesDate", "ContentDate")
_DESCRIPTIONS = (
    *("SeriesDescription", "ProtocolName", "AcquisitionDeviceProcessingDescription", "ImageComments"),
    "BodyPartExamined",
)
_CODED_DESCRIPTIONS = ("ViewCodeSequence", "AnatomicRegionSequence")
_TAGS = {
    keyword: Tag(keyword)
    for keyword in (
        *(*_DATES, *_DESCRIPTIONS, *_CODED_DESCRIPTIONS, "StudyDescription", "ViewPosition", "PatientOrientation"),
        *("SpecificCharacterSet", "SOPClassUID", "Modality", "ImageType", "PresentationIntentType"),
        *("Rows", "NumberOfFrames", "Laterality", "ImageLaterality", "EstimatedRadiographicMagnificationFactor"),
        *("PatientID", "IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence", "PatientName", "PatientBirthDate"),
        *("StudyInstanceUID", "SOPInstanceUID", "IrradiationEventUID", "SourceImageSequence", "AcquisitionTime"),
    )
}
_TAG_LIST: list[int] = list(_TAGS.values())
_KEYWORDS = {int(tag): keyword for keyword, tag in _TAGS.items()}
_PIXEL_GROUP, _PIXEL_DATA = 0x7FE0, b"\xe0\x7f\x10\x00"
_USUAL_HEADER_BYTES = 32_768
_META_START = b"DICM\2\0\0\0UL\4\0"
# TransferSyntaxUID: implicit or, with a group, explicit little endian, of which JPEG and RLE are forms.
_USUAL_SYNTAX = re.compile(rb"\x02\0\x10\0UI..1\.2\.840\.10008\.1\.2(\.1|\.5|\.4\.\d+)?(?![.\d])", re.DOTALL)
_DATE = re.compile(r"(\d{4})[.-]?(\d\d)[.-]?(\d\d)", re.ASCII)
# Anonymisers and forms fill in dates such as 1900-01-01. No digital film is older than this.
_EARLIEST_YEAR = 1950
_SAMPLE_BYTES = 2048
_DAMAGED = "The DICOM header is damaged or cut short."


@dataclass(frozen=True, slots=True)
class Patient:
    """A patient as one file names them. Any part may be empty."""

    id: str = ""
    issuer: str = ""
    name: str = ""
    birth_date: str = ""


@dataclass(frozen=True, slots=True)
class Header:
    """One file. `format` is None for a file that is no image, and only DICOM has the fields after `sample`.

    `sample` is a hash of a few stretches of the pixel data, which start at `pixels_at`: copies of a picture have the
    same. `description` joins what describes this one image, and `study_description` is that of its examination.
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
    description: str = ""
    study_description: str = ""
    view_position: str = ""
    orientation: str = ""
    laterality: str = ""
    magnification: float | None = None
    patient: Patient = Patient()
    study_uid: str = ""
    taken: date | None = None
    exposure_marks: tuple[int, ...] = ()


def read_header(path: Path) -> Header:
    """Raises InputError, whose message names neither the file nor any value in it."""
    try:
        if not path.is_file():
            raise InputError("The file does not exist, or is a link that leads nowhere.")
        kind = image_format(path)
        if kind is None:
            return Header(None, has_image=False)
        with path.open("rb") as file:
            return _read_dicom(file) if kind == "DICOM" else Header(kind, sample=_sample(file))
    except OSError as error:
        raise InputError(f"The file cannot be read: {error.strerror}.") from None


def pixel_hash(path: Path, header: Header) -> bytes:
    """A hash of all the stored pixel data, to confirm what equal samples suggest. Raises OSError."""
    with path.open("rb") as file:
        file.seek(header.pixels_at)
        return hashlib.file_digest(file, "sha256").digest()


def _read_dicom(file: BinaryIO) -> Header:
    # pydicom's warnings and errors quote the values that they object to.
    with warnings.catch_warnings(action="ignore"):
        try:
            return _describe(_usual_dataset(file) or _any_dataset(file), file)
        except InputError:
            raise
        except Exception:
            raise InputError(_DAMAGED) from None


def _usual_dataset(file: BinaryIO) -> Dataset | None:
    """The tags of an image with a short, standard, little-endian header, in a third of the time of `_any_dataset`."""
    head = file.read(_USUAL_HEADER_BYTES)
    start = 144 + int.from_bytes(head[140:144], "little")
    if not head.startswith(_META_START, 128) or not (syntax := _USUAL_SYNTAX.search(head, 144, start)):
        return None
    memory = io.BytesIO(head)
    memory.seek(start)
    with suppress(Exception):  # The header goes on beyond what was read.
        dataset = read_dataset(memory, not syntax[1], True, stop_when=_at_pixels, specific_tags=_TAG_LIST)
        if head.startswith(_PIXEL_DATA, memory.tell()) and _TAGS["SOPClassUID"] in dataset:
            file.seek(memory.tell())
            return dataset
    return None


def _any_dataset(file: BinaryIO) -> Dataset:
    file.seek(0)
    check_inflated_size(file)
    return read_partial(file, _at_pixels, force=True, specific_tags=_TAG_LIST)


def _at_pixels(tag: int, *_: object) -> bool:
    """As pydicom's `stop_before_pixels`, without its slow comparison of tags."""
    return tag >> 16 == _PIXEL_GROUP


def _describe(dataset: Dataset, file: BinaryIO) -> Header:
    elements = {_KEYWORDS[int(tag)]: element for tag, element in dataset.items() if int(tag) in _KEYWORDS}
    texts = _texts(dataset, elements)
    pixels_at = file.tell()
    if not file.read(1):  # A deflated file is read to its end.
        pixels_at = 0
    file.seek(pixels_at)
    coded = [text for keyword in _CODED_DESCRIPTIONS for text in _inner(elements.get(keyword), "CodeMeaning")]
    issuers = _inner(elements.get("IssuerOfPatientIDQualifiersSequence"), "UniversalEntityID")
    sources = _inner(elements.get("SourceImageSequence"), "ReferencedSOPInstanceUID")
    taken = next(filter(None, (_date(texts[keyword]) for keyword in _DATES)), None)
    clock = texts["AcquisitionDateTime"][8:14] or texts["AcquisitionTime"][:6]
    moment = f"{taken} {clock}" if clock.strip("0") else ""
    marks = (texts["SOPInstanceUID"], texts["IrradiationEventUID"], moment, *sources)
    issuer = texts["IssuerOfPatientID"] or next(filter(None, issuers), "")
    return Header(
        "DICOM",
        pixels_at,
        _sample(file),
        sop_class=texts["SOPClassUID"] or str(dataset.file_meta.get("MediaStorageSOPClassUID", "")),
        has_image="Rows" in elements,
        frames=int(_number(texts["NumberOfFrames"]) or 1),
        modality=texts["Modality"].upper(),
        image_type=texts["ImageType"].upper(),
        for_processing="PROCESSING" in texts["PresentationIntentType"].upper(),
        description=sys.intern(" | ".join(filter(None, [*(texts[keyword] for keyword in _DESCRIPTIONS), *coded]))),
        study_description=texts["StudyDescription"],
        view_position=texts["ViewPosition"].upper(),
        orientation=texts["PatientOrientation"].upper(),
        laterality=(texts["ImageLaterality"] or texts["Laterality"]).upper(),
        magnification=_number(texts["EstimatedRadiographicMagnificationFactor"]),
        patient=Patient(texts["PatientID"], issuer, texts["PatientName"], texts["PatientBirthDate"]),
        study_uid=texts["StudyInstanceUID"],
        taken=taken,
        exposure_marks=tuple(hash(mark) for mark in marks if mark),
    )


def _texts(dataset: Dataset, elements: dict[str, Any]) -> dict[str, str]:
    """Each tag's text as written, which is several times quicker than pydicom's checked values and refuses nothing."""
    texts = dict.fromkeys(_TAGS, "")
    for keyword, element in elements.items():
        if keyword == "Rows" or keyword.endswith("Sequence") or not (value := element.value):
            continue
        if isinstance(value, bytes) and (not value.isascii() or b"\x1b" in value):
            value = decode_bytes(value, convert_encodings(dataset.get("SpecificCharacterSet")), {ord("^"), ord("=")})
        texts[keyword] = sys.intern((value.decode() if isinstance(value, bytes) else str(value)).strip(" \0"))
    return texts


def _inner(sequence: Any, keyword: str) -> tuple[str, ...]:
    """One tag's text in each item of a sequence."""
    if sequence is None or not sequence.value:
        return ()
    if isinstance(sequence.value, bytes):
        return _inner_of_bytes(sequence.value, sequence.is_implicit_VR, sequence.is_little_endian, keyword)
    return tuple(str(item.get(keyword) or "") for item in sequence.value)


@lru_cache(maxsize=256)
def _inner_of_bytes(content: bytes, implicit: bool, little_endian: bool, keyword: str) -> tuple[str, ...]:
    """Parsing a sequence is slow, and an export repeats the same few."""
    return tuple(str(item.get(keyword) or "") for item in convert_SQ(content, implicit, little_endian))


def _date(text: str) -> date | None:
    try:
        day = date(*map(int, match.groups())) if (match := _DATE.match(text)) else None
    except ValueError:
        return None
    return day if day and day.year >= _EARLIEST_YEAR else None


def _number(text: str) -> float | None:
    return float(text.replace(",", ".")) if re.fullmatch(r"\+?\d{1,9}([.,]\d*)?([eE][+-]?\d)?", text, re.A) else None


def _sample(file: BinaryIO) -> bytes:
    """A hash of the length of what is left of the file, and of three stretches of it."""
    start = file.tell()
    length = file.seek(0, os.SEEK_END) - start
    digest = hashlib.blake2b(str(length).encode(), digest_size=12)
    for quarter in (1, 2, 3):
        file.seek(start + length * quarter // 4)
        digest.update(file.read(_SAMPLE_BYTES))
    return digest.digest()
