"""Small DICOM files for the inventory."""

import hashlib

import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset, FileMetaDataset

from KneeLandmarksLib import bundled


def write_file(path, *, picture=None, syntax=uid.ExplicitVRLittleEndian, **tags):
    """A radiograph of one patient. Its pixels follow from `picture`, by default the file's name."""
    header = Dataset()
    header.SpecificCharacterSet, header.Modality = "ISO_IR 192", "DX"
    header.SOPClassUID, header.SOPInstanceUID = uid.DigitalXRayImageStorageForPresentation, uid.generate_uid()
    header.PatientID, header.StudyDate, header.StudyInstanceUID = "P1", "20200101", uid.generate_uid()
    header.Rows = header.Columns = header.BitsAllocated = header.BitsStored = 8
    header.SamplesPerPixel, header.PhotometricInterpretation, header.PixelRepresentation = 1, "MONOCHROME2", 0
    header.PixelData = hashlib.sha512((picture or path.name).encode()).digest()
    for keyword, value in tags.items():
        header.add(value) if isinstance(value, DataElement) else setattr(header, keyword, value)
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    return path


def knee_film(path, shift_px=0, **tags):
    """The sample's right knee as one patient's film. Each `shift_px` gives another picture."""
    header = pydicom.dcmread(bundled.SAMPLE)
    pixels = np.roll(header.pixel_array[:, : header.Columns // 2], 4 * shift_px, axis=0)
    header.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 12)
    for tag in ("AcquisitionDate", "ContentDate", "SeriesDate"):
        header.pop(tag, None)
    header.PatientID, header.StudyDate, header.StudyInstanceUID = "P1", "20200102", uid.generate_uid()
    header.ImageLaterality = "R"
    header.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path)
    return path
