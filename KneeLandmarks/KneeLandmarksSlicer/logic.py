"""The panel's abilities for Slicer's Python console. Calls return when they are done."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from KneeLandmarksLib.frontend import (
    EXPORT_FORMATS,
    SAMPLE,
    Correction,
    Examination,
    ImageOptions,
    InputError,
    Knee,
    Measurement,
    Osteotomy,
    Polarity,
    Radiograph,
    Scheme,
    Side,
    Spacing,
    calibrate_by_marker,
    examination_named,
    export_record,
    own,
    parse_measurement,
    pixel_size,
    read_card,
    read_radiograph,
    write_measurements,
)

from . import packages
from .background import tasks
from .scene import edits, knees, legs, markups, regions, results, sources, views, visibility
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
    _chosen_measurements = "{}"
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

    @property
    def scheme(self) -> Scheme:
        """The points of the model that is in use."""
        return _scheme_of(self.model_folder)

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        """The user's own, for the model that is in use. Assign a list, a table's path, or None for the model's."""
        chosen = self._measurements_by_model().get(str(self.model_folder or ""))
        return self.scheme.measurements if chosen is None else tuple(parse_measurement(*each) for each in chosen)

    @measurements.setter
    def measurements(self, given: Sequence[Measurement] | StrPath | None) -> None:
        lists, model = self._measurements_by_model(), str(self.model_folder or "")
        lists.pop(model, None)
        if isinstance(given, str | os.PathLike):
            require_packages()
        if given is not None:
            lists[model] = [(each.title, each.kind, each.points) for each in own.measurements_for(given, self.scheme)]
        KneeLandmarksLogic._chosen_measurements = json.dumps(lists)
        self.getParameterNode().SetParameter("Measurements", json.dumps(lists))
        results.apply_measurements(self.scheme, self.measurements)

    def measurements_file(self) -> Path | None:
        """A table of the chosen `measurements` for a command. None while they are the model's."""
        chosen = self._measurements_by_model().get(str(self.model_folder or ""))
        if chosen is None:
            return None
        # Named for its content, so that a command that is running, or was copied, keeps its table.
        name = f"measurements-{zlib.crc32(json.dumps(chosen).encode()):08x}.csv"
        if not (path := Path(slicer.app.temporaryPath, "KneeLandmarks", name)).exists():
            write_measurements(path, self.measurements)
        return path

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

    def set_grade(
        self, volume: Node, number: int, value: int | None, name: str | None = None, *, index: int | None = None
    ) -> Knee:
        """Give knee 1, 2 and so on a grade or, with None, the model's again. `name` says which, if it has several."""
        plane = _plane(volume, index)
        results.set_grade(plane, _limb_id(plane, number), value, name)
        return knees.stored_record(plane).knees[number - 1]

    def place_part(
        self, volume: Node, number: int, name: str, at_ras: Sequence[float], *, index: int | None = None
    ) -> Knee:
        """Put a further part of a knee's limb, such as its hip, at a point in world coordinates."""
        plane = _plane(volume, index)
        x, y = plane.from_world([at_ras])[0].tolist()
        results.place_part(plane, _limb_id(plane, number), name, (x, y))
        return knees.stored_record(plane).knees[number - 1]

    def plan_osteotomy(
        self, volume: Node, number: int, plan: Osteotomy | None, *, index: int | None = None
    ) -> Correction | None:
        """Draw an osteotomy's `plan` on knee 1, 2 and so on, and keep it with that knee. None takes it away."""
        plane = _plane(volume, index)
        results.set_plan(plane, _limb_id(plane, number), plan)
        return legs.correction_of(knees.stored_record(plane).limbs[number - 1])

    def point_lists(self, volume: Node, *, index: int | None = None) -> list[Node]:
        """The landmarks node of each knee, in the same order."""
        return [drawn.node for drawn in knees.drawn_knees(_plane(volume, index))]

    def pixel_size(self, volume: Node) -> Spacing | None:
        """The pixel size that measurements use, with its source."""
        return sources.describe(Plane.of(volume)).spacing

    def set_pixel_size(self, volume: Node, width_mm: float | None, height_mm: float | None = None) -> None:
        """Set a pixel's width, and its height if that is known too. With no width, go back to the file's size."""
        size_mm = width_mm if width_mm is None or height_mm is None else (width_mm, height_mm)
        spacing = pixel_size(ImageOptions(size_mm), None, self._aspect(volume))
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
        visibility.tie(line, volume)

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

    def set_polarity(self, volume: Node, polarity: Polarity | None) -> None:
        """State whether the film shows bone "bright" or "dark", for the next `detect`."""
        sources.set_options(volume, polarity=ImageOptions(polarity=polarity).polarity)

    def export(
        self,
        volume: Node,
        folder: StrPath,
        formats: Sequence[str] = EXPORT_FORMATS,
        *,
        index: int | None = None,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write the knees as markups files and as tables, such as `knees.csv`. Returns their paths."""
        require_packages()
        return export_record(*results.exported(_plane(volume, index)), Path(folder), formats, overwrite=overwrite)

    def show_regions(self, volume: Node, *, index: int | None = None) -> Node:
        """Show the knees' bones, joint spaces and subchondral regions as a new segmentation node."""
        return regions.show_regions(_plane(volume, index))

    def detection_arguments(
        self, plane: Plane
    ) -> tuple[Radiograph, Path | None, Examination | None, Sequence[Measurement]]:
        """What `tasks.detect` needs for a plane, in this process or in a worker."""
        examination = examination_named(self.examination) if self.examination else None
        return (
            sources.with_pixels(plane),
            self.model_folder,
            examination,
            own.measurements_for(self.measurements, self.scheme),
        )

    def _measurements_by_model(self) -> dict[str, list[Any]]:
        text = self.getParameterNode().GetParameter("Measurements") or KneeLandmarksLogic._chosen_measurements
        return dict(json.loads(text))

    def _aspect(self, volume: Node) -> float:
        return sources.describe(Plane.of(volume)).pixel_aspect

    def _set_spacing(self, volume: Node, mode: str, spacing: Spacing | None) -> None:
        options = sources.options_of(volume)
        if (mode, spacing and vars(spacing)) != (options.mode, options.spacing and vars(options.spacing)):
            sources.set_options(volume, mode=mode, spacing=spacing)
            results.apply_pixel_size(volume)


def require_packages() -> None:
    """Refuse to go on without the packages, and say how to get them."""
    if missing := packages.missing():
        names = ", ".join(each.name for each in missing)
        raise InputError(f"These packages are missing: {names}. Open the Knee Landmarks module and press Install.")


def _scheme_of(folder: Path | None) -> Scheme:
    """Read again only if the folder's files have changed, since the panel asks at every step of a drag."""
    files = [path for pattern in ("*.json", "*.csv") for path in folder.glob(pattern)] if folder else []
    return _read_scheme(folder, tuple((path.name, path.stat().st_mtime_ns) for path in files if path.exists()))


@lru_cache(maxsize=1)
def _read_scheme(folder: Path | None, stamps: object) -> Scheme:
    return read_card(folder).scheme


def _limb_id(plane: Plane, number: int) -> int:
    limbs = edits.record_of(plane).limbs
    if not 1 <= number <= len(limbs):
        raise InputError(f"The image has {len(limbs)} knees, counted from 1; got {number}.")
    return limbs[number - 1].id


def _plane(volume: Node, index: int | None) -> Plane:
    plane = views.shown_plane(volume) if index is None else Plane.of(volume, index)
    # The file may number the rows otherwise, so it is read before any position is converted.
    sources.facts_of(plane)
    return plane
