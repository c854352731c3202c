"""The panel's abilities for Slicer's Python console. Calls return when they are done."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from KneeLandmarksLib.frontend import (
    EXPORT_FORMATS,
    SAMPLE,
    Examination,
    ImageOptions,
    InputError,
    Knee,
    Radiograph,
    Side,
    Spacing,
    calibrate_by_marker,
    examination_named,
    export_record,
    read_radiograph,
)

from . import packages
from .background import tasks
from .scene import edits, knees, markups, results, sources, views
from .scene.planes import Node, Plane
from .scene.watcher import scene_watcher

StrPath = str | os.PathLike[str]
# An option of Slicer's reader: do not look for the rest of a series.
_SINGLE_FILE = 4


class KneeLandmarksLogic(ScriptedLoadableModuleLogic):
    """Everything is kept in the scene, so the panel and any number of logics see the same knees.

    `examination` names a registered examination to use in place of the model's usual one.
    `index` is the slice of a stack, from 0; by default, the one that the red view shows.
    """

    # Closing the scene empties the parameter node, and the next image must not silently get another model.
    _chosen_model = ""
    examination = ""

    def __init__(self) -> None:
        super().__init__()
        scene_watcher().schedule()

    @property
    def model_folder(self) -> Path | None:
        """A trained model to use in place of the bundled one."""
        text = self.getParameterNode().GetParameter("Model") or KneeLandmarksLogic._chosen_model
        return Path(text) if text else None

    @model_folder.setter
    def model_folder(self, folder: StrPath | None) -> None:
        KneeLandmarksLogic._chosen_model = str(folder or "")
        self.getParameterNode().SetParameter("Model", str(folder or ""))

    def load(self, path: StrPath) -> Node:
        """Read a radiograph as the command line does, and show it as a new volume."""
        path = Path(path).absolute()
        try:
            volume = sources.load_radiograph(read_radiograph(path), path.stem, path)
        except InputError as error:
            # Only child processes have that decoder. Slicer's reader is built on the same one.
            if "python-gdcm" not in str(error):
                raise
            if not (volume := slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.stem, _SINGLE_FILE)):
                raise InputError(f"Slicer cannot decode {path.name}.") from None
        views.show(Plane.of(volume))
        return volume

    def load_sample(self) -> Node:
        """Show the bundled synthetic radiograph of two knees."""
        return self.load(SAMPLE)

    def detect(self, volume: Node, *, index: int | None = None, discard_edits: bool = False) -> list[Knee]:
        """Find, landmark and measure the knees, and draw them. Edited knees stay unless `discard_edits`."""
        require_packages()
        plane = _plane(volume, index)
        found = tasks.detect(*self.detection_arguments(plane))
        return results.show_detection(plane, found, discard_edits=discard_edits).knees

    def add_knee(self, volume: Node, centre_ras: Sequence[float], *, index: int | None = None) -> Knee:
        """Landmark a knee that was missed, given its centre in world coordinates."""
        require_packages()
        plane = _plane(volume, index)
        x, y = plane.from_world([centre_ras])[0].tolist()
        return results.add_knee(plane, tasks.detect(*self.detection_arguments(plane), (x, y))).knee

    def knees(self, volume: Node, *, index: int | None = None) -> list[Knee]:
        """The knees as the markups have them now, in order across the image."""
        return edits.record_of(_plane(volume, index)).knees

    def point_lists(self, volume: Node, *, index: int | None = None) -> list[Node]:
        """The landmarks node of each knee, in the same order."""
        return [drawn.node for drawn in knees.drawn_knees(_plane(volume, index))]

    def pixel_size(self, volume: Node) -> Spacing | None:
        """The pixel size that measurements use, with its source."""
        return sources.describe(Plane.of(volume)).spacing

    def set_pixel_size(self, volume: Node, width_mm: float | None) -> None:
        """Set a pixel's width or, with None, go back to the file's."""
        spacing = None if width_mm is None else Spacing(width_mm, width_mm * self._aspect(volume))
        self._set_spacing(volume, "typed" if spacing else "file", spacing)

    def use_volume_spacing(self, volume: Node) -> None:
        """Use the spacing that the Volumes module shows now as the true pixel size."""
        self._set_spacing(volume, "volume", Spacing(*Plane.of(volume).step_mm, "user, from the volume's spacing"))

    def calibrate(self, volume: Node, line: Node, length_mm: float) -> None:
        """Take the pixel size from a markups line across something of known length beside the knee."""
        ends_px = markups.read_pixels(line, _plane(volume, None))
        if len(ends_px) != 2 or knees.belongs_to_a_knee(line):
            raise InputError("Draw a line from one end of the marker to the other.")
        self._set_spacing(volume, "line", calibrate_by_marker(ends_px, length_mm, aspect=self._aspect(volume)))

    def set_magnification(self, volume: Node, factor: float | None) -> None:
        """Divide a pixel size that is not calibrated by this factor."""
        sources.set_options(volume, magnification=ImageOptions(magnification=factor).magnification)
        results.apply_pixel_size(volume)

    def set_side(self, volume: Node, side: Side | None) -> None:
        """State the side of a film that shows one knee, for the next `detect`."""
        sources.set_options(volume, side=ImageOptions(side=side).side)

    def set_mirrored(self, volume: Node, mirrored: bool | None) -> None:
        """State whether the film shows the patient's right on the right, for the next `detect`."""
        sources.set_options(volume, mirrored=mirrored)

    def export(
        self,
        volume: Node,
        folder: StrPath,
        formats: Sequence[str] = EXPORT_FORMATS,
        *,
        index: int | None = None,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write the knees as markups files and as `knees.csv` and `landmarks.csv`."""
        require_packages()
        return export_record(*results.exported(_plane(volume, index)), Path(folder), formats, overwrite=overwrite)

    def detection_arguments(self, plane: Plane) -> tuple[Radiograph, Path | None, Examination | None]:
        """What `tasks.detect` needs for a plane, in this process or in a worker."""
        examination = examination_named(self.examination) if self.examination else None
        return sources.with_pixels(plane), self.model_folder, examination

    def _aspect(self, volume: Node) -> float:
        return sources.describe(Plane.of(volume)).pixel_aspect

    def _set_spacing(self, volume: Node, mode: str, spacing: Spacing | None) -> None:
        if (mode, spacing) != ((options := sources.options_of(volume)).mode, options.spacing):
            sources.set_options(volume, mode=mode, spacing=spacing)
            results.apply_pixel_size(volume)


def require_packages() -> None:
    """Refuse to go on without the packages, and say how to get them."""
    if missing := packages.missing():
        names = ", ".join(each.name for each in missing)
        raise InputError(f"These packages are missing: {names}. Open the Knee Landmarks module and press Install.")


def _plane(volume: Node, index: int | None) -> Plane:
    plane = views.shown_plane(volume) if index is None else Plane.of(volume, index)
    # The file may number the rows otherwise, so it is read before any position is converted.
    sources.facts_of(plane)
    return plane
