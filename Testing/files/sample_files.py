"""Small synthetic files and knees for the tests of the readers."""

import warnings

import numpy as np
import pydicom
import SimpleITK
from knees import altered
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.tag import Tag

from KneeLandmarksLib.core.knee import Knee, Margins, Reason
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.radiograph import Spacing
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.examinations.editing import judge
from KneeLandmarksLib.files.atomic import write_bytes
from KneeLandmarksLib.record.record import Limb, Record
from KneeLandmarksLib.results.markups import markups_bytes

STORAGE = "1.2.840.10008.5.1.4.1.1."
CR, DX, CT, SECONDARY, XA, RF = (STORAGE + end for end in ("1", "1.1", "2", "7", "12.1", "12.2"))
PRIVATE = {"PatientName": "Secretname^Ann", "PatientID": "ID778899", "PatientBirthDate": "19470203"}

# A right knee, 80 units across, with the joint line at y = 0.
KNEE = np.array(
    [
        *zip(range(-40, 41, 10), (3, 3, 1, -5, -3, -6, 2, 4, 3), strict=True),
        *zip(range(-39, 40, 13), (-3, -2, -4, -12, -4, -1, -2), strict=True),
    ],
    float,
)


def ramp(bits=12, shape=(48, 64)):
    """A smooth picture with no symmetry that uses the whole range."""
    y, x = np.indices(shape)
    values = x + 0.4 * y + 8 * np.sin(x / 7) * np.cos(y / 5)
    values = (values - values.min()) / np.ptp(values) * (2**bits - 1)
    return values.round().astype(np.uint8 if bits <= 8 else np.uint16)


def write_dicom(path, pixels=None, *, syntax=uid.ExplicitVRLittleEndian, **tags):
    """Tags given as bytes are written as they are, valid or not; None leaves a tag out."""
    pixels = ramp() if pixels is None else pixels
    colour = pixels.ndim == 3 and pixels.shape[2] == 3
    bits = 8 * pixels.itemsize
    stored = tags.get("BitsStored", bits)
    defaults = {
        **PRIVATE,
        "SOPClassUID": DX,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[path.name]),
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[path.name, "series"]),
        "Modality": "DX",
        "Rows": pixels.shape[-3 if colour else -2],
        "Columns": pixels.shape[-2 if colour else -1],
        "SamplesPerPixel": 3 if colour else 1,
        "PlanarConfiguration": 0 if colour else None,
        "PhotometricInterpretation": "RGB" if colour else "MONOCHROME2",
        "BitsAllocated": bits,
        "BitsStored": stored,
        "HighBit": stored - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
    }
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    implicit, little = syntax == uid.ImplicitVRLittleEndian, syntax != uid.ExplicitVRBigEndian
    data = tags.pop("PixelData", pixels.astype(pixels.dtype.newbyteorder("<" if little else ">")).tobytes())
    with warnings.catch_warnings(action="ignore"):
        dataset.is_implicit_VR, dataset.is_little_endian = implicit, little
        for keyword, value in (defaults | tags).items():
            if isinstance(value, bytes):
                value += b" " * (len(value) % 2)
                vr = "DS" if pydicom.datadict.dictionary_VR(keyword) == "DS" else None
                if vr:
                    # As a string element, so that pydicom writes it without reading it as numbers.
                    dataset.add(pydicom.DataElement(Tag(keyword), vr, value.decode(), already_converted=True))
                else:
                    dataset.add_new(Tag(keyword), pydicom.datadict.dictionary_VR(keyword).split()[0], value)
            elif value is not None:
                setattr(dataset, keyword, value)
        if data is not None:
            dataset.add_new("PixelData", "OW" if bits > 8 and not syntax.is_compressed else "OB", data)
            dataset["PixelData"].is_undefined_length = syntax.is_compressed
        dataset.file_meta.MediaStorageSOPClassUID = dataset.get("SOPClassUID", DX)
        dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
        path.parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(path, write_like_original=False)
    return path


def write_volume(path, pixels=None, *, spacing=None, origin=None, direction=None, compress=False):
    """`pixels` is in numpy's order, (slices, rows, columns) or (rows, columns)."""
    image = SimpleITK.GetImageFromArray(ramp() if pixels is None else pixels, isVector=False)
    for setter, value in ((image.SetSpacing, spacing), (image.SetOrigin, origin), (image.SetDirection, direction)):
        if value is not None:
            setter([float(each) for each in np.ravel(value)])
    SimpleITK.WriteImage(image, str(path), compress)
    return path


def knee_px(side="right", centre=(32, 24), scale=0.6):
    return KNEE * (-scale if side == "left" else scale, scale) + centre


def full_knee(side="right", centre=(32, 24), scale=0.6):
    """A knee with an outline, margins, uncertainties and a reason."""
    flip = np.array([-scale if side == "left" else scale, scale])
    x = np.linspace(-40, 40, 17)
    femur, tibia = (np.column_stack([x, np.interp(x, *row.T)]) for row in (KNEE[9:], KNEE[:9]))
    walls = np.array([(41, -34), (43, -28), (44, -22), (43, -16), (42, -11), (41, -7)], float)
    condyles = np.column_stack([np.linspace(-39, 39, 13), np.interp(np.linspace(-39, 39, 13), *KNEE[9:].T)])
    outline = np.vstack([walls * (-1, 1), condyles, walls[:0:-1], [(-41, 9)], tibia, [(41, 9)]])
    names = (*(f"femur_{i}" for i in range(6, 30)), *(f"tibia_{i}" for i in range(9, 28)))
    return altered(
        Knee.of(Scheme(KNEE_LANDMARKS, names), side, knee_px(side, centre, scale) + 0.0123456),
        uncertainty_px=np.linspace(0.5, 2, 16),
        outline_px=outline * flip + centre,
        spacing=Spacing(1 / scale, 1 / scale, "PixelSpacing, calibrated", calibrated=True),
        doubt=0.4,
        reasons=(Reason.DOUBTFUL_MARGIN,),
        margins=Margins(femur * flip + centre, tibia * flip + centre),
    )


def write_markups(path, knees, *, image, verdicts=(), **facts):
    """Export knees as `detect` does. `verdicts` are those of the first knees, and `facts` a record's fields."""
    limbs = [Limb(number, knee) for number, knee in enumerate(knees, 1)]
    limbs[: len(verdicts)] = [judge(limb, verdict, "AB") for limb, verdict in zip(limbs, verdicts, strict=False)]
    write_bytes(path, markups_bytes(Record(tuple(limbs), **facts), image, fcsv=path.suffix == ".fcsv"))
