"""Small DICOM files for the inventory."""

import hashlib

from pydicom import uid
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset, FileMetaDataset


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
