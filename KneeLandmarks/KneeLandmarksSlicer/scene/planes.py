"""One slice of a volume node as a picture, and the way between its pixels and the scene."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike

from KneeLandmarksLib.frontend import Floats, InputError, Radiograph, check_single_image, coordinates, grey_values

Node = Any
# On a volume whose rows Slicer's reader put in the opposite order to the file's, as it does to make IJK right-handed.
ROWS_REVERSED = "KneeLandmarks.RowsReversed"
# On a volume that shows an image of a results folder.
OF_A_FOLDER = "KneeLandmarks.OfAFolder"


def has_pixels(volume: Node) -> bool:
    """Whether a node is a volume of the scene, with an image."""
    image = volume.GetImageData() if volume and slicer.mrmlScene.IsNodePresent(volume) else None
    return bool(image and image.GetNumberOfPoints() and image.GetPointData().GetScalars())


def flat_axis(volume: Node) -> int:
    """The axis along which a volume has one slice, or K."""
    size = volume.GetImageData().GetDimensions()
    return next((axis for axis in (2, 1, 0) if size[axis] == 1), 2)


def shown_frame(volume: Node) -> str:
    """The index value of the frame that a volume shows, if it stands for a sequence; else empty."""
    for browser in slicer.util.getNodesByClass("vtkMRMLSequenceBrowserNode"):
        if browser.GetSequenceNode(volume) and (number := browser.GetSelectedItemNumber()) >= 0:
            return str(browser.GetMasterSequenceNode().GetNthIndexValue(number))
    return ""


def fill_volume(volume: Node, radiograph: Radiograph) -> None:
    """Give a volume a radiograph's pixels, and the geometry that Slicer would give its file."""
    pixels = radiograph.pixels
    if pixels.dtype.itemsize == 8 or pixels.dtype == np.float16:
        pixels = pixels.astype(np.float64)
    ijk_to_ras = radiograph.pixel_to_lps.copy()
    ijk_to_ras[:3] = coordinates.swap_ras_lps(ijk_to_ras[:3].T).T
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(ijk_to_ras))
    slicer.util.updateVolumeFromArray(volume, pixels[None])


@dataclass(frozen=True)
class Plane:
    """The slice of `volume` at `index` along `axis` (0, 1, 2 for I, J, K), in one `frame` if it plays a sequence.

    Pixels are numbered as in the volume's file. Positions are RAS in the volume's own space, before any transform.
    Markups share that space by sitting under the same transform.
    """

    volume: Node
    axis: int = 2
    index: int = 0
    frame: str = ""

    @classmethod
    def of(cls, volume: Node, index: int = 0) -> Plane:
        """The volume's one slice or, of a stack, slice `index`."""
        if not has_pixels(volume):
            raise InputError("Choose a volume that holds an image.")
        size, axis = volume.GetImageData().GetDimensions(), flat_axis(volume)
        if not 0 <= index < size[axis]:
            raise InputError(f"The volume has slices 0 to {size[axis] - 1}; got {index}.")
        return cls(volume, axis, index, shown_frame(volume))

    @property
    def exists(self) -> bool:
        """False once the volume is deleted or has lost this slice."""
        return has_pixels(self.volume) and self.index < self.count

    @property
    def name(self) -> str:
        """The volume's name and, of a sequence or a stack, the frame or the slice's number."""
        frame = f" frame {self.frame}" if self.frame else ""
        return f"{self.volume.GetName()}{frame}{f' slice {self.index + 1}' if self.count > 1 else ''}"

    @property
    def count(self) -> int:
        """How many slices the volume has."""
        return int(self.volume.GetImageData().GetDimensions()[self.axis])

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""
        columns, rows = np.delete(self.volume.GetImageData().GetDimensions(), self.axis).tolist()
        return rows, columns

    @property
    def pixel_to_lps(self) -> Floats:
        """The slice's geometry. It places markups, and is no calibration."""
        matrix = vtk.vtkMatrix4x4()
        self.volume.GetIJKToRASMatrix(matrix)
        geometry = coordinates.from_ijk_to_ras(slicer.util.arrayFromVTKMatrix(matrix), axis=self.axis, index=self.index)
        if self.volume.GetAttribute(ROWS_REVERSED):
            geometry[:, 3] += (self.shape[0] - 1) * geometry[:, 1]
            geometry[:, 1] *= -1
        return geometry

    @property
    def step_mm(self) -> tuple[float, float]:
        """The (x, y) size that Slicer gives a pixel."""
        x, y = np.linalg.norm(self.pixel_to_lps[:3, :2], axis=0).tolist()
        return x, y

    def pixels(self) -> np.ndarray:
        """A copy of the picture, with colour turned to grey as the library's readers do it."""
        check_single_image(self.shape)
        pixels = np.take(slicer.util.arrayFromVolume(self.volume), self.index, axis=2 - self.axis)
        return grey_values(pixels[::-1].copy() if self.volume.GetAttribute(ROWS_REVERSED) else pixels)

    def to_ras(self, points_px: ArrayLike) -> Floats:
        """(..., 2) pixels as (..., 3) positions."""
        return coordinates.swap_ras_lps(coordinates.pixels_to_lps(points_px, self.pixel_to_lps))

    def to_pixels(self, points_ras: ArrayLike) -> Floats:
        """(..., 3) positions as (..., 2) pixels."""
        return coordinates.lps_to_pixels(coordinates.swap_ras_lps(points_ras), self.pixel_to_lps)

    def to_world(self, points_px: ArrayLike) -> Floats:
        """(N, 2) pixels as positions after the volume's transforms."""
        return _transformed(self.to_ras(points_px), self.volume.GetParentTransformNode(), None)

    def from_world(self, points_world: ArrayLike) -> Floats:
        """(N, 3) world positions as pixels."""
        return self.to_pixels(_transformed(points_world, None, self.volume.GetParentTransformNode()))

    def nearest_index(self, point_world: ArrayLike) -> int:
        """The slice of the stack that is nearest to a world position."""
        (point,) = coordinates.swap_ras_lps(_transformed([point_world], None, self.volume.GetParentTransformNode()))
        offset = np.linalg.lstsq(self.pixel_to_lps, [*point, 1], rcond=None)[0][2]
        return int(np.clip(round(self.index + offset), 0, self.count - 1))


def _transformed(points: Any, source: Node, target: Node) -> Floats:
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return np.array([transform.TransformPoint(*point) for point in np.asarray(points, dtype=np.float64).tolist()])
