"""TIFF stacks, among them ImageJ's large ones, which have one page and their frames in a block behind it."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import tifffile
from PIL import TiffImagePlugin

from ...core.errors import InputError
from ...files.images import grey_values
from ...files.turns import Turn
from .file_frames import FileFrames


class TiffFrames(FileFrames):
    """The pages of a TIFF stack, without its thumbnails."""

    def __init__(self, path: Path) -> None:
        self._path, self.name = path, path.name
        try:
            with tifffile.TiffFile(path) as file:
                self._pages = [page for page in file.pages if not page.aspage().is_reduced]
                imagej, self._byte_order = file.imagej_metadata or {}, file.byteorder
            first = self._pages[0].aspage()
        except (tifffile.TiffFileError, IndexError):
            raise InputError(f"{path} is a TIFF file whose list of pages is damaged or cut short.") from None
        if sum(imagej.get(axis, 1) > 1 for axis in ("channels", "slices", "frames")) > 1:
            raise InputError(f"{path} is a hyperstack. In ImageJ, save one channel and one slice of it.")
        self.count = max(len(self._pages), imagej.get("images", 1))
        self.turn = Turn.of_exif(first.tags.valueof("Orientation", 1))
        self.shape = self.turn.shape((first.imagelength, first.imagewidth))

    def decode(self, index: int) -> np.ndarray:
        in_block = len(self._pages) == 1
        if not in_block and index >= len(self._pages):
            raise InputError("The TIFF file is cut short.")
        page = self._pages[0 if in_block else index].aspage()
        if not page.is_final or page.planarconfig == tifffile.PLANARCONFIG.SEPARATE:
            return self._decompress(page)
        dtype = np.dtype(page.dtype).newbyteorder(self._byte_order)
        pixels = np.fromfile(self._path, dtype, page.size, offset=page.dataoffsets[0] + in_block * index * page.nbytes)
        if pixels.size < page.size:
            raise InputError("The TIFF file is cut short.")
        pixels = pixels.reshape(page.shape)
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
            pixels = page.colormap.T[pixels]
        return Turn.of_exif(page.tags.valueof("Orientation", 1)).pixels(_black_is_zero(grey_values(pixels), page))

    def _decompress(self, page: tifffile.TiffPage) -> np.ndarray:
        """Decode with Pillow, which needs no further package for LZW or JPEG, and turns the page upright itself."""
        if page.compression not in TiffImagePlugin.COMPRESSION_INFO:
            raise InputError("The TIFF file's compression is not supported. Save it uncompressed.")
        try:
            with self._path.open("rb") as file:
                image = TiffImagePlugin.TiffImageFile(file)
                image.seek(page.index)
                if not image.mode.startswith(("I", "F")):
                    return np.array(image.convert("L"))
                return _black_is_zero(grey_values(np.array(image)), page)
        except SyntaxError:
            raise InputError("The TIFF file's kind of pixel is not supported. Save it uncompressed.") from None
        except (OSError, ValueError, EOFError):
            raise InputError("The TIFF page is damaged, or compressed in a way that Pillow does not know.") from None


def _black_is_zero(pixels: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    if page.photometric != tifffile.PHOTOMETRIC.MINISWHITE:
        return pixels
    return -pixels if pixels.dtype.kind == "f" else ~pixels
