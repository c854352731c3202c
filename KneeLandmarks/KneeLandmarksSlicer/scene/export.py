"""The knees of a plane as the files that the command line writes."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from KneeLandmarksLib.cohort import tables
from KneeLandmarksLib.cohort.folder import is_results_folder
from KneeLandmarksLib.cohort.places import output_name
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.files.markups import write_markups

from . import knees, sources
from .planes import Plane

FORMATS = ("mrk.json", "fcsv", "csv")


def export_paths(plane: Plane, folder: Path, formats: tuple[str, ...] = FORMATS) -> list[Path]:
    """The files that `export` would write."""
    if unknown := set(formats) - set(FORMATS):
        raise InputError(f"The formats are {', '.join(FORMATS)}; got {', '.join(sorted(unknown))}.")
    if is_results_folder(folder):
        raise InputError(f"{folder} holds the results of a batch. Export to another folder.")
    stem = output_name(sources.image_path(plane) or Path(_name(plane).replace("/", "_")))
    paths = [folder / f"{stem}.{suffix}" for suffix in formats if suffix != "csv"]
    return paths + [folder / name for name in (tables.KNEES_FILE, tables.LANDMARKS_FILE) if "csv" in formats]


def export(plane: Plane, folder: Path, formats: tuple[str, ...] = FORMATS, *, overwrite: bool = False) -> list[Path]:
    """Write the knees, with their edits, and return the paths."""
    film, paths = knees.film_of(plane), export_paths(plane, folder, formats)
    if not film.entries:
        raise InputError("This image has no knee to export.")
    if not overwrite and (taken := [path.name for path in paths if path.exists()]):
        raise InputError(f"{folder} already has {', '.join(taken)}. Choose another folder, or overwrite.")
    source = sources.image_path(plane)
    image = str(source) if source else _name(plane)
    # The markups must land on the file when it is loaded afresh, whatever has been done to this volume.
    geometry = np.array(sources.facts_of(plane).pixel_to_lps or plane.pixel_to_lps)
    notes = [{"model": film.model, "picture": film.pixel_digest, "review": entry.verdict} for entry in film.entries]
    for path in paths:
        if path.suffix != ".csv":
            shown = [entry.knee for entry in film.entries]
            write_markups(path, shown, image=image, pixel_to_lps=geometry, aspect=film.aspect, notes=notes)
    if "csv" in formats:
        tables.write_knee_tables(folder, {image: film.entries}, model=film.model, magnification=film.magnification)
    return paths


def _name(plane: Plane) -> str:
    return f"{plane.volume.GetName()}{f' slice {plane.index + 1}' if plane.count > 1 else ''}"
