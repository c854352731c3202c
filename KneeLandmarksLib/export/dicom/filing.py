"""What makes an archive file a new object with its film: the patient, the study, and UIDs that follow the content."""

from __future__ import annotations

import hashlib
import io
import uuid
import warnings
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import highdicom as hd
import pydicom
from pydicom.dataset import Dataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage

from ... import __version__
from ...core.errors import InputError
from ...files.descriptions import exported_series
from ...files.dicom_tags import sop_class_of
from ...files.images import decoding_errors
from ..exporter import Film

PRODUCT, RESEARCH_ONLY = "KneeLandmarks", "Research use only"
_NAMESPACE = uuid.UUID("6b1f3c52-0d7e-4a55-9a43-2f8f6c1de7b4")
_IDENTITY = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
# Every object must have these, if only empty.
_ALWAYS_PRESENT = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_DATES_AND_TIMES = (
    ("InstanceCreationDate", "InstanceCreationTime"),
    ("ContentDate", "ContentTime"),
    ("DateOfSecondaryCapture", "TimeOfSecondaryCapture"),
)


def derived_uid(*parts: object) -> str:
    """A UID that is the same whenever its parts are, and that does not give them away."""
    return f"2.25.{uuid.uuid5(_NAMESPACE, ascii(parts)).int}"


@dataclass(frozen=True, eq=False)
class SourceFilm:
    """A film's `header`, and as its `reference` only its UIDs. highdicom refuses the odd values that headers have."""

    header: Dataset
    reference: Dataset

    @classmethod
    def read(cls, film: Film) -> Self:
        """Raises `InputError` if the file no longer holds the picture, or does not say which study it belongs to."""
        film.radiograph  # noqa: B018
        with decoding_errors("DICOM"):
            header = pydicom.dcmread(str(film.path), force=True, stop_before_pixels=True)
            header.remove_private_tags()
            header.decode()
        header.SOPClassUID, reference = sop_class_of(header), Dataset()
        for keyword in _IDENTITY:
            if not header.get(keyword):
                raise InputError(f"Its DICOM header has no {keyword}, so no archive could file a result with it.")
            reference[keyword] = copy(header[keyword])
        for keyword in _ALWAYS_PRESENT:
            setattr(reference, keyword, None)
        # highdicom looks up what to copy by the class, and knows neither retired nor private ones.
        header.SOPClassUID = SecondaryCaptureImageStorage
        return cls(header, reference)

    def arguments(self, title: str, series_number: int) -> dict[str, Any]:
        """What highdicom is told of every new object. `filed` replaces the two UIDs."""
        return {
            "series_instance_uid": derived_uid(),
            "sop_instance_uid": derived_uid(),
            "series_number": series_number,
            "instance_number": 1,
            "series_description": exported_series(title),
            "manufacturer": PRODUCT,
            "manufacturer_model_name": PRODUCT,
            "software_versions": __version__,
            "content_qualification": "RESEARCH",
            "specific_character_set": "ISO_IR 192",
            "transfer_syntax_uid": ExplicitVRLittleEndian,
        }

    def filed(self, dataset: hd.SOPClass) -> bytes:
        """The file of a new object, under the film's patient and study, with UIDs that follow from its content."""
        with warnings.catch_warnings(action="ignore"):  # They would quote the header.
            dataset.copy_patient_and_study_information(self.header)
            # It names highdicom's version and the time, neither of which is part of the result.
            dataset.pop("ContributingEquipmentSequence", None)
            stamps = [pair for pair in _DATES_AND_TIMES if pair[0] in dataset]
            _stamp(dataset, stamps, datetime.min)
            content = io.BytesIO()
            Dataset(dataset).save_as(content, implicit_vr=False, little_endian=True)
            digest = hashlib.sha256(content.getvalue()).hexdigest()
            dataset.SOPInstanceUID, dataset.SeriesInstanceUID = derived_uid(digest), derived_uid(digest, "series")
            _stamp(dataset, stamps, datetime.now())
            file = io.BytesIO()
            dataset.save_as(file, enforce_file_format=True)
        return file.getvalue()


def _stamp(dataset: Dataset, keywords: list[tuple[str, str]], when: datetime) -> None:
    for date, time in keywords:
        setattr(dataset, date, when.date().isoformat().replace("-", ""))
        setattr(dataset, time, f"{when:%H%M%S}")
