"""Write a made-up export as a PACS would, and say what a study of it must find."""

from __future__ import annotations

import io
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, timedelta
from itertools import count
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
from pydicom import dcmwrite, uid
from pydicom.dataset import Dataset, FileMetaDataset

from ...core.radiograph import Side
from ...files.atomic import write_bytes
from ..dates import DAYS_A_YEAR
from . import pictures
from .pictures import Anatomy

NOTICE_FILE, NOTICE = "README.TXT", b"Every person and picture in this export is made up.\n"
VISITS_MONTHS = (0, 12, 24)
# The population's loss of joint space in mm a year: its mean, and its SD between people and between a person's knees.
RATE, _RATE_SD_PEOPLE, _RATE_SD_KNEES = -0.2, 0.15, 0.1
# What positioning adds to each film's joint space, in mm.
POSITIONING_SD = 0.1

_SURNAMES = ("Quillfeather", "Oxenbrück", "Marrowgate", "Thistlewick", "Vandersloop", "Ashgrovely", "Pennywhistle")
_FIRST_NAMES = ("Wilhelmina", "Barnabus", "Ottoline", "Fitzwilliam", "Zenobia")
_FRONTAL = ("Knee AP standing", "Knie bds. a.p. im Stand", "GENOUX FACE", "")
_OTHER_VIEWS = ("Knee LAT", "Knie re seitl.", "Genou profil", "Patella tangential", "Rodilla axial")
# The first patients each have one mishap. Later ones have the common ones in turn.
_MISHAPS = (
    "",
    "recall",
    "missed_visit",
    "mirrored",
    "swapped",
    "file_a_knee",
    "late_visit",
    "blank",
    "copy",
    "same_id",
    "dropout",
    "other_part_only",
)
_COMMON_MISHAPS = ("", "recall", "", "missed_visit", "file_a_knee", "", "recall", "", "", "dropout")
_SIDES: tuple[Side, ...] = ("right", "left")


@dataclass(frozen=True)
class PlantedRow:
    """What `study.csv` must say of one knee at one visit.

    `narrowing_mm` is by how much each of the visit's films is narrower than the sample, by its path in the export.
    """

    issuer: str
    patient_id: str
    side: Side
    visit: int
    exclusion: str
    narrowing_mm: dict[str, float]


@dataclass
class Planted:
    """What a study of the export must find.

    `files` is each file's `kind` for the inventory; `secrets` are the names, ids, dates and UIDs.
    """

    rows: list[PlantedRow] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set)


def write_export(
    folder: Path, patients: int = 12, *, seed: int = 0, progress: Callable[[int, int], None] | None = None
) -> Planted:
    """Write `patients` people's films at 0, 12 and 24 months, among all else that an export holds."""
    planted = Planted()
    write_bytes(folder / NOTICE_FILE, NOTICE, durable=False)
    for number in range(patients):
        mishap = _MISHAPS[number] if number < len(_MISHAPS) else _COMMON_MISHAPS[number % len(_COMMON_MISHAPS)]
        _Patient(folder, planted, number, mishap, np.random.default_rng([seed, number])).write()
        if progress:
            progress(number + 1, patients)
    index = Dataset()
    index.FileSetID, index.DirectoryRecordSequence = "MADE_UP", []
    _write_dicom(folder / "DICOMDIR", index, uid.MediaStorageDirectoryStorage, uid.generate_uid(entropy_srcs=["index"]))
    planted.files |= {"DICOMDIR": "dicomdir", NOTICE_FILE: "other_file"}
    return planted


def change_distribution(years: float) -> NormalDist:
    """The population's change in joint space between two films, in mm."""
    rate_sd = math.hypot(_RATE_SD_PEOPLE, _RATE_SD_KNEES)
    return NormalDist(RATE * years, math.hypot(rate_sd * years, POSITIONING_SD, POSITIONING_SD))


class _Patient:
    def __init__(self, folder: Path, planted: Planted, number: int, mishap: str, rng: np.random.Generator) -> None:
        self.folder, self.planted, self.number, self.mishap, self.rng = folder, planted, number, mishap, rng
        self.surname, self.first_name = _SURNAMES[number % len(_SURNAMES)], _FIRST_NAMES[number % len(_FIRST_NAMES)]
        # Another hospital has given the first patient's number to someone else.
        self.issuer, serial = ("SOUTHMOOR", 0) if mishap == "same_id" else ("NORTHFELL", number)
        self.id = f"HX{7340021 + 137 * serial}"
        self.born = date(1945, 1, 1) + timedelta(int(rng.integers(8000)))
        self.first_day = date(2018, 1, 1) + timedelta(int(rng.integers(700)))
        self.knees = pictures.make_person(rng)
        rate = rng.normal(RATE, _RATE_SD_PEOPLE)
        self.rates = {side: rng.normal(rate, _RATE_SD_KNEES) for side in _SIDES}
        self.start_mm = {side: rng.uniform(0.7, 1.2) for side in _SIDES}
        self.serials = count(1)
        planted.secrets |= {self.surname, self.first_name, self.id, self.issuer, *_spellings(self.born)}

    def write(self) -> None:
        if self.mishap == "other_part_only":
            return self._other_file(3)
        for month in VISITS_MONTHS:
            mishap = self.mishap if month == VISITS_MONTHS[1] or self.mishap == "file_a_knee" else ""
            mishap = "missed_visit" if month and self.mishap == "dropout" else mishap
            day = round(month * DAYS_A_YEAR / 12) + (int(self.rng.integers(-30, 31)) if month else 0)
            exclusion, films = self._visit(day, mishap)
            self.planted.rows += [
                PlantedRow(self.issuer, self.id, side, month, exclusion, films[side]) for side in _SIDES
            ]
        view = pictures.exposed(pictures.side_view(self.rng), self.rng)
        self._radiograph(0, view, SeriesDescription=_OTHER_VIEWS[self.number % len(_OTHER_VIEWS)])
        return self._other_file(self.number % 4)

    def _visit(self, day: int, mishap: str) -> tuple[str, dict[Side, dict[str, float]]]:
        films: dict[Side, dict[str, float]] = {side: {} for side in _SIDES}
        if mishap == "missed_visit":
            return "no_film", films
        if mishap == "late_visit":
            self._frontal(round(1.5 * DAYS_A_YEAR), _SIDES)
            return "no_film", films
        if mishap == "blank":
            blank = pictures.exposed(np.full(pictures.KNEE_SHAPE, 300.0), self.rng)
            name = self._radiograph(day, blank, SeriesDescription=_FRONTAL[0], ViewPosition="AP", ImageLaterality="B")
            return "not_found", {side: {name: np.nan} for side in _SIDES}
        takes = [(day, _SIDES)]
        if mishap == "recall":
            takes.append((day + 2, _SIDES))
        elif mishap == "file_a_knee":
            takes = [(day, (side,)) for side in _SIDES]
        for when, sides in takes:
            name, narrowing = self._frontal(when, sides, mishap)
            for side in sides:
                films[side][name] = narrowing[side]
        return {"mirrored": "other_side", "swapped": "other_person"}.get(mishap, ""), films

    def _frontal(self, day: int, sides: tuple[Side, ...], mishap: str = "") -> tuple[str, dict[Side, float]]:
        narrowing = {
            side: self.start_mm[side] - self.rates[side] * day / DAYS_A_YEAR + self.rng.normal(0, POSITIONING_SD)
            for side in sides
        }
        knees = self.knees
        if mishap == "swapped":  # A stranger, whose bones bend the other way.
            knees = {side: Anatomy(knee.size, knee.waves * (-1, -1, 1, 1, 1)) for side, knee in knees.items()}
        picture = np.hstack([pictures.frontal(knees[side], side, narrowing[side], self.rng) for side in sides])
        pixels = pictures.exposed(picture[:, ::-1] if mishap == "mirrored" else picture, self.rng)
        tags = {"SeriesDescription": _FRONTAL[self.number % len(_FRONTAL)]}
        if len(sides) == 1:
            tags = {"SeriesDescription": "Knee AP", "ImageLaterality": sides[0][0].upper()}
        name = self._radiograph(day, pixels, **tags)
        if mishap == "copy":
            self._radiograph(day, pixels, **tags)
        return name, narrowing

    def _other_file(self, choice: int) -> None:
        """Something that is no knee radiograph, from long before the baseline."""
        kind, sop_class, modality, description, part = (
            ("document", uid.BasicTextSRStorage, "SR", f"Report on {self.first_name} {self.surname}", ""),
            ("dose_sheet", uid.SecondaryCaptureImageStorage, "OT", "Dose Report", "KNEE"),
            ("other_modality", uid.MRImageStorage, "MR", "Knee cor PD", "KNEE"),
            ("other_body_part", uid.ComputedRadiographyImageStorage, "CR", "Thorax p.a.", "CHEST"),
        )[choice]
        pixels = None if kind == "document" else self.rng.integers(4096, size=(32, 32), dtype=np.uint16)
        self._file(
            kind, sop_class, -200, pixels, Modality=modality, SeriesDescription=description, BodyPartExamined=part
        )

    def _radiograph(self, day: int, pixels: np.ndarray, **tags: str) -> str:
        spacing = [pictures.SPACING_MM] * 2
        common = {"Modality": "DX", "BodyPartExamined": "KNEE", "ViewPosition": "", "ImagerPixelSpacing": spacing}
        return self._file("knee_radiograph", uid.DigitalXRayImageStorageForPresentation, day, pixels, **common | tags)

    def _file(self, kind: str, sop_class: uid.UID, day: int, pixels: np.ndarray | None, **tags: Any) -> str:
        taken, serial = self.first_day + timedelta(day), next(self.serials)
        name = f"{self.surname}_{self.first_name}_{self.id}/{taken:%Y%m%d}/IM{serial:06}"
        study, series, instance = (
            uid.generate_uid(entropy_srcs=[str(self.number), level]) for level in (f"{day}", f"s{serial}", f"i{serial}")
        )
        header = Dataset()
        header.SpecificCharacterSet = "ISO_IR 100"
        header.PatientName, header.PatientID = f"{self.surname}^{self.first_name}", self.id
        header.IssuerOfPatientID, header.PatientBirthDate = self.issuer, f"{self.born:%Y%m%d}"
        header.StudyDate, header.AcquisitionTime = f"{taken:%Y%m%d}", f"10{serial:02}00"
        header.AccessionNumber = f"AC{self.number:04}{day + 5000}"
        header.StudyInstanceUID, header.SeriesInstanceUID = study, series
        header.SOPClassUID, header.SOPInstanceUID = sop_class, instance
        for keyword, value in tags.items():
            setattr(header, keyword, value)
        if pixels is not None:
            header.Rows, header.Columns = pixels.shape
            header.SamplesPerPixel, header.PhotometricInterpretation, header.PixelRepresentation = 1, "MONOCHROME2", 0
            header.BitsAllocated, header.BitsStored, header.HighBit = 16, 12, 11
            header.PixelData = pixels.astype("<u2").tobytes()
        _write_dicom(self.folder / name, header, sop_class, instance)
        self.planted.files[name] = kind
        self.planted.secrets |= {study, series, instance, header.AccessionNumber, *_spellings(taken)}
        return name


def _spellings(day: date) -> set[str]:
    return {day.strftime(form) for form in ("%Y%m%d", "%Y-%m-%d", "%d.%m.%Y")}


def _write_dicom(path: Path, header: Dataset, sop_class: uid.UID, instance: uid.UID) -> None:
    header.preamble, header.file_meta = bytes(128), FileMetaDataset()
    header.file_meta.FileMetaInformationGroupLength = 0
    header.file_meta.MediaStorageSOPClassUID, header.file_meta.MediaStorageSOPInstanceUID = sop_class, instance
    header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    content = io.BytesIO()
    dcmwrite(content, header)
    write_bytes(path, content.getvalue(), durable=False)
