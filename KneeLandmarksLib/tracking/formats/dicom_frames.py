"""Multi-frame DICOM files. Each frame goes through the reader of single films, and so follows the same rules."""

from __future__ import annotations

import io
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pydicom
from pydicom import encaps, uid
from pydicom.dataset import Dataset

from ...core.errors import InputError
from ...core.radiograph import Radiograph
from ...files import dicom, dicom_tags
from ...files.images import decoding_errors, grey_values
from ..frames import NO_PIXELS
from .file_frames import FileFrames
from .video import VideoFrames

_PER_FRAME = "PerFrameFunctionalGroupsSequence"
# The groups of tags that say how the pixels are stored.
_PIXEL_GROUP = 0x0028


def open_dicom(path: Path) -> FileFrames:
    """The frames of a DICOM file, or of the H.264, HEVC or MPEG-2 video inside it."""
    try:
        with decoding_errors("DICOM"):
            frames = DicomFrames(path)
            if not holds_video(path):
                return frames
            video, stated = b"".join(frames.fragments()[1:]), frames.stated(0)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return DicomVideoFrames(path, video, stated)


def holds_video(path: Path) -> bool:
    """Whether a DICOM file's pixels are a video, which takes PyAV to decode."""
    with decoding_errors("DICOM"):
        syntax = dicom.read_header(path).file_meta.get("TransferSyntaxUID", "")
    return syntax.removeprefix(dicom_tags.COMPRESSED).partition(".")[0] in dicom_tags.VIDEO_SYNTAXES


class DicomFrames(FileFrames):
    """The frames of a multi-frame DICOM file."""

    def __init__(self, path: Path) -> None:
        self._path, self.name, self._header = path, path.name, dicom.read_header(path)
        metadata = dicom_tags.describe(self._header)
        self.shape, self.count = metadata.shape, metadata.frames
        with path.open("rb") as file:
            self._dataset = pydicom.dcmread(file, force=True, stop_before_pixels=True)
            # The value follows the element's tag and length and, if the syntax is explicit, its type.
            self._start = file.tell() + (8 if self._dataset.is_implicit_VR else 12)
        self.syntax = uid.UID(self._dataset.file_meta.get("TransferSyntaxUID", ""))
        self._inflated = None
        if self.syntax == uid.DeflatedExplicitVRLittleEndian:
            self._inflated = pydicom.dcmread(path).PixelData
        elif self._start >= path.stat().st_size:
            raise InputError("The DICOM file has a header and no pixel data.")

    def stated(self, index: int) -> Radiograph:
        with decoding_errors("DICOM"):
            return dicom_tags.describe(self._header_of(index)).radiograph(NO_PIXELS)

    def decode(self, index: int) -> np.ndarray:
        with decoding_errors("DICOM"):
            single = self._dataset.group_dataset(_PIXEL_GROUP)[:]
            single.file_meta, single.is_little_endian = self._dataset.file_meta, self._dataset.is_little_endian
            single.add_new("PixelData", "OB", self._pixel_data(index))
            return grey_values(dicom.bone_bright(dicom.decode_frame(single), self._header_of(index)))

    def fragments(self) -> list[bytes]:
        """The items of compressed pixel data. The first is the table of offsets."""
        # pydicom 3 renamed this function.
        generate = getattr(encaps, "generate_fragments", None) or encaps.generate_pixel_data_fragment
        with self._path.open("rb") as file:
            file.seek(self._start)
            stream = pydicom.filebase.DicomBytesIO(file.read())
        stream.is_little_endian = True
        return list(generate(stream))

    def _header_of(self, index: int) -> Dataset:
        """The header with this frame's functional groups in the first frame's place."""
        groups = self._header.get(_PER_FRAME) or ()
        if index >= len(groups):
            return self._header
        header = self._header[:]
        header.file_meta = self._header.file_meta
        header.add_new(_PER_FRAME, "SQ", [groups[index]])
        return header

    def _pixel_data(self, index: int) -> bytes:
        """The value that PixelData would have in a file with this frame alone."""
        with io.BytesIO(self._inflated) if self._inflated else self._path.open("rb") as file:
            file.seek(0 if self._inflated else self._start)
            if not (self.syntax.startswith(dicom_tags.COMPRESSED) or self.syntax == uid.RLELossless):
                dicom.check_decoder(self.syntax or uid.ImplicitVRLittleEndian)
                halved = self._dataset.get("PhotometricInterpretation") == "YBR_FULL_422"
                samples = 2 if halved else self._dataset.get("SamplesPerPixel") or 1
                size = self.shape[0] * self.shape[1] * samples * self._dataset.BitsAllocated // 8
                file.seek(index * size, io.SEEK_CUR)
                if len(data := file.read(size)) < size:
                    raise InputError("The DICOM file is cut short.")
                return data + bytes(size % 2)
            if hasattr(encaps, "get_frame"):
                return encaps.encapsulate([encaps.get_frame(file, index, number_of_frames=self.count)])
        return encaps.encapsulate([self._compressed_frames[index]])

    @cached_property
    def _compressed_frames(self) -> list[bytes]:
        """For pydicom 2, which cannot pick one frame from a file."""
        return list(encaps.generate_pixel_data_frame(pydicom.dcmread(self._path, force=True).PixelData, self.count))


class DicomVideoFrames(VideoFrames):
    """The video inside a DICOM file, with what the header says about it."""

    def __init__(self, path: Path, video: bytes, stated: Radiograph) -> None:
        super().__init__(path, video)
        self._stated = stated

    def stated(self, index: int) -> Radiograph:
        aspect = self._stated.pixel_aspect
        return replace(self._stated, pixel_aspect=self.pixel_aspect if aspect == 1 else aspect)
