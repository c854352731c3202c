"""NRRD, NIfTI and MHA volumes of one slice, through SimpleITK."""

from __future__ import annotations

import gzip
import math
import re
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK

from ..core.errors import InputError
from ..core.radiograph import Orientation, Spacing
from .cells import UNITS_MM
from .coordinates import is_mirrored, nearest_view, slice_geometry
from .formats import GZIP, Format
from .limits import check_single_image, reading_errors
from .metadata import Metadata

_IMAGE_IO = {
    "NRRD": "NrrdImageIO",
    "NIfTI": "NiftiImageIO",
    "MHA": "MetaImageIO",
    "DICOM": "GDCMImageIO",
    "PNG": "PNGImageIO",
    "TIFF": "TIFFImageIO",
}
# What a converter writes when it knows no size: 1, or the 72 or 96 DPI of a picture.
_DEFAULT_SPACINGS_MM = (1.0, 25.4 / 72, 25.4 / 96)
_MAX_CHANNELS = 4


def read_metadata(path: Path, kind: Format) -> Metadata:
    """What the file says about its pixels, without decoding them."""
    with _opened(path, kind) as reader:
        return _metadata(reader, kind)


def read_image(path: Path, kind: Format) -> tuple[Metadata, np.ndarray]:
    """The metadata, and the pixels as (rows, columns, channels)."""
    with _opened(path, kind) as reader:
        metadata = _metadata(reader, kind)
        channels = reader.GetNumberOfComponents()
        check_single_image(metadata.shape, metadata.frames * (channels if channels > _MAX_CHANNELS else 1))
        if kind == "NIfTI":
            _check_nifti_is_whole(Path(reader.GetFileName()), reader)
        return metadata, SimpleITK.GetArrayFromImage(reader.Execute()).reshape(*metadata.shape, channels)


def itk_axes(path: Path, kind: Format) -> int:
    """How many axes, 2 or 3, ITK gives the image in a file. A DICOM film is a volume of one slice to it."""
    if kind not in ("NRRD", "NIfTI", "MHA"):
        return 3 if kind == "DICOM" else 2
    with _opened(path, kind) as reader:
        return min(int(reader.GetDimension()), 3)


def decode_with_itk(path: Path, kind: Format) -> np.ndarray:
    """The pixels of a file that its usual decoder cannot give in full."""
    with _opened(path, kind) as reader:
        return SimpleITK.GetArrayFromImage(reader.Execute())


@contextmanager
def _opened(path: Path, kind: Format) -> Iterator[SimpleITK.ImageFileReader]:
    shown = SimpleITK.ProcessObject.GetGlobalWarningDisplay()
    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    try:
        with _name_for_itk(path, kind) as name:
            reader = SimpleITK.ImageFileReader()
            reader.SetImageIO(_IMAGE_IO[kind])
            reader.SetFileName(str(name))
            reader.ReadImageInformation()
            yield reader
    except RuntimeError:
        if kind in ("NRRD", "MHA"):
            _check_header(path, kind)
        raise
    finally:
        SimpleITK.ProcessObject.SetGlobalWarningDisplay(shown)


def _check_header(path: Path, kind: Format) -> None:
    """Say so if ITK failed for a cause that is no damage: a data file that is not at hand, or an unknown encoding."""
    fields = _header_fields(path)
    name = fields.get("data file") or fields.get("datafile") or fields.get("elementdatafile") or "LOCAL"
    if name.upper().split()[0] not in ("LOCAL", "LIST") and "%" not in name:
        with reading_errors(f"The {kind} header's separate data file"):
            (path.parent / name).open("rb").close()
    if fields.get("encoding", "").lower() in ("bz2", "bzip2"):
        raise InputError("The NRRD file's compression (bzip2) is not supported. Save it with gzip or none.")


def _header_fields(path: Path) -> dict[str, str]:
    """The text header of a NRRD or MHA file, by lower-case names."""
    with path.open("rb") as file:
        header = file.read(65536).replace(b"\r", b"").partition(b"\n\n")[0].decode(errors="replace")
    return {name.strip().lower(): value.strip() for name, value in re.findall(r"(?m)^([\w ]+)[:=](.*)$", header)}


@contextmanager
def _name_for_itk(path: Path, kind: Format) -> Iterator[Path]:
    """The file, or a copy of it under a name that ITK gets right.

    ITK finds a NIfTI's data by its extension, and given a.nii.gz takes the pixels of an a.nii beside it. On Windows
    it opens only ASCII paths. A detached header must stay with its data.
    """
    suffix = ""
    if kind == "NIfTI":
        with path.open("rb") as file:
            suffix = ".nii.gz" if file.read(2) == GZIP else ".nii"
    elif str(path).isascii() or path.suffix.lower() in (".nhdr", ".mhd"):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        yield Path(shutil.copyfile(path, Path(folder, "image" + suffix)))


def _check_nifti_is_whole(path: Path, reader: SimpleITK.ImageFileReader) -> None:
    """Refuse a file that is cut short, which ITK would fill up with zeros."""
    size = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        header = file.read(348)
        (offset,) = struct.unpack_from("<f" if header[0] else ">f", header, 108)
        file.seek(max(int(offset), 348) + size - 1)
        if not file.read(1):
            raise InputError("The NIfTI file is cut short.")


def _metadata(reader: SimpleITK.ImageFileReader, kind: Format) -> Metadata:
    dimension = reader.GetDimension()
    size, spatial = [*reader.GetSize(), 1, 1], min(dimension, 3)
    ijk_to_lps = np.eye(4)
    steps = np.reshape(reader.GetDirection(), (dimension, dimension)) * reader.GetSpacing()
    ijk_to_lps[:spatial, :spatial] = steps[:spatial, :spatial]
    ijk_to_lps[:spatial, 3] = reader.GetOrigin()[:spatial]
    axis = next((axis for axis in (2, 1, 0) if size[axis] == 1), 2)
    columns, rows = (size[other] for other in range(3) if other != axis)
    geometry = slice_geometry(ijk_to_lps, axis=axis)
    if not np.isfinite(geometry).all() or np.linalg.matrix_rank(geometry[:3, :2]) < 2:
        raise InputError(f"The {kind} file's spacing or axes are not valid.")
    x, y = np.linalg.norm(geometry[:3, :2], axis=0).tolist()
    is_default = any(np.allclose((x, y), default, rtol=1e-4) for default in _DEFAULT_SPACINGS_MM)
    unit_mm = _nrrd_unit_mm(Path(reader.GetFileName())) if kind == "NRRD" else 1.0
    spacing = None
    if unit_mm and not is_default:
        # Seven digits undo NIfTI's float32.
        spacing = Spacing(float(f"{x * unit_mm:.7g}"), float(f"{y * unit_mm:.7g}"), f"{kind}, calibration unknown")
    return Metadata(
        kind,
        (rows, columns),
        frames=math.prod(size) // max(rows * columns, 1),
        spacing=spacing,
        pixel_aspect=y / x,
        pixel_to_lps=geometry,
        mirrored=is_mirrored(geometry),
        orientation=Orientation(anatomical=nearest_view(geometry) == "coronal"),
    )


def _nrrd_unit_mm(path: Path) -> float | None:
    """A NRRD's unit in millimetres, which ITK passes over. None for one that is no length, such as `pixel`."""
    fields = _header_fields(path)
    units = (fields.get("space units") or fields.get("units", "")).lower().replace('"', " ").split()
    return UNITS_MM.get(units[0]) if units else 1.0
