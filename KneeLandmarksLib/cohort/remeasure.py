"""Measurements from saved points, without the model: `knee-landmarks measure`."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError, check_positive
from ..core.options import ImageOptions
from ..core.radiograph import Spacing
from ..examinations import editing, examination_of
from ..files.cells import absolute_path
from ..files.labels import Labelled, is_markups, label_files, placed_points
from ..files.markups import MarkedImage, MarkedKnee, file_mark, read_markups
from ..files.outputs import Outputs
from ..files.result_names import KNEES_FILE, LANDMARKS_FILE, MARKUPS
from ..measurement.calibration import pixel_size
from ..record.record import OUTSIDE, Limb, Reading, Record
from ..report.tables import check_replaceable, write_tables
from ..study.rows import Sheet
from . import places
from .folder import ResultsFolder, is_results_folder
from .labelled import checked, records_from_labels
from .publish import publish
from .run import StrPath, Summary

_NO_IMAGE = (
    "The image was not found, so `px` are the file's own units and millimetres are unknown. "
    "Put the image beside the file under the same name, or give --unit."
)


def measure_saved(
    sources: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    spacing_mm: float | None = None,
    magnification: float | None = None,
    unit_mm: float | None = None,
    progress: Callable[..., None] | None = None,
) -> Summary:
    """Measure the knees of markups files, folders of them and tables of landmarks, into two tables in `out`.

    `spacing_mm` replaces the pixel size of the images, except where a table gives one for an image.
    Another tool's markups whose image is not found have no
    pixels: `unit_mm` is then the true length of one of their units. If `out` is a results folder and the sources
    are its own, that folder takes in the edits made to its markups and rewrites its tables and report.
    """
    check_positive(unit_mm=unit_mm)
    options = ImageOptions(spacing_mm, magnification=magnification)
    paths = [absolute_path(Path(path)) for path in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    folder = Path(os.path.realpath(out))
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist.")
    if is_results_folder(folder):
        if spacing_mm or magnification or unit_mm or not all(_is_own(path.resolve(), folder) for path in paths):
            raise InputError(f"{out} holds the results of detect, and only takes in its own markups. Choose another.")
        with ResultsFolder(folder) as results:
            rows = publish(results)
            return Summary.of(folder, rows, results.notices, images=len({row.key[0] for row in rows}))
    (markups, tables), outputs = _find(paths), Outputs(folder)
    if {path.resolve() for path in tables} & {folder / KNEES_FILE, folder / LANDMARKS_FILE}:
        raise InputError(f"The results would overwrite an input in {out}. Choose another folder.")
    check_replaceable(outputs)
    read = list(_read_groups(_grouped(markups)))
    present, sheets = _present_pixel_sizes(markups), []
    for source, marked in read:
        sheets.append(_markups_sheet(source, marked, folder, options, unit_mm, present))
        if progress:
            progress(len(sheets), len(read) + len(tables))
    sheets += (sheet for path in tables for sheet in _table_sheets(path, folder, options))
    if progress and tables:
        progress(len(read) + len(tables), len(read) + len(tables))
    # Images that could not be read belong to the examination of the others.
    usual = next((examination_of(knee).name for sheet in sheets for knee in sheet.record.knees), "")
    sheets = [replace(sheet, record=replace(sheet.record, examination=usual)) for sheet in _numbered_apart(sheets)]
    rows = write_tables(outputs, sheets)
    return Summary.of(
        folder, rows, [*outputs.notices, *(sheet.note for sheet in sheets if sheet.note)], images=len(sheets)
    )


def _is_own(path: Path, folder: Path) -> bool:
    return path == folder or path.is_relative_to(folder / MARKUPS)


def _find(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The markups files, and everything else that the label reader may know."""
    files: list[Path] = []
    for path in paths:
        searched = path / MARKUPS if (path / MARKUPS).is_dir() and is_results_folder(path) else path
        files += (label_files(searched) or [path]) if path.is_dir() else [path]
    kinds = {file: is_markups(file) for file in files}
    return [file for file in kinds if kinds[file]], [file for file in kinds if not kinds[file]]


def _table_sheets(path: Path, folder: Path, options: ImageOptions) -> Iterator[Sheet]:
    try:
        records = records_from_labels(path, options)
    except InputError as error:
        records = {path: Record(error=str(error))}
    for image, record in records.items():
        yield Sheet(places.table_path(image, folder), record, numbers={limb.id: limb.id for limb in record.limbs})


def _markups_sheet(
    source: Path,
    marked: MarkedImage | str,
    folder: Path,
    options: ImageOptions,
    unit_mm: float | None,
    present: dict[str, Record],
) -> Sheet:
    file = places.table_path(source, folder)
    if isinstance(marked, str):
        return Sheet(file, Record(error=marked), markups=file)
    exported = next((each.exported for each in marked.knees if each.exported), None)
    has_pixels, now, limbs = bool(marked.image or exported), present.get(file_mark(source)), []
    for limb in (_limb(each, marked) for each in marked.knees):
        stated = now.spacing if now and "spacing" not in limb.decisions.edits else limb.knee.spacing
        if has_pixels:
            spacing = pixel_size(options, stated, marked.aspect)
        else:
            spacing = pixel_size(replace(options, spacing_mm=None), Spacing(unit_mm, unit_mm) if unit_mm else None, 1.0)
        limbs.append(editing.at_pixel_size(limb, spacing, marked.aspect))
    record = replace(exported or Record(aspect=marked.aspect), limbs=tuple(limbs), bilateral=False)
    image = places.table_path(marked.image, folder) if marked.image else marked.image_text or file
    note = _NO_IMAGE if limbs and not (has_pixels or unit_mm) else ""
    return Sheet(image, record, markups=file, numbers={limb.id: limb.id for limb in limbs}, note=note)


def _present_pixel_sizes(paths: Sequence[Path]) -> dict[str, Record]:
    """The records behind a results folder's markups, by mark. A file that was edited does not follow a calibration."""
    records = {}
    for path in {
        path.parent.parent for path in paths if path.parent.name == MARKUPS and is_results_folder(path.parent.parent)
    }:
        with ResultsFolder(path) as results:
            for listing in results.store.listings():
                if (record := results.store.record(listing.id)) and not record.error:
                    records[file_mark(results.markups_file(listing))] = replace(record, limbs=())
    records.pop("", None)
    return records


def _grouped(paths: Sequence[Path]) -> list[list[Path]]:
    groups: dict[str | Path, list[Path]] = defaultdict(list)
    for path in paths:
        groups[file_mark(path) or path].append(path)
    return list(groups.values())


def _read_groups(groups: Sequence[Sequence[Path]]) -> Iterator[tuple[Path, MarkedImage | str]]:
    """Reading files together shares the search for their images. Halving a batch that fails finds the bad ones."""
    try:
        images = read_markups([path for group in groups for path in group])
    except InputError as error:
        if len(groups) == 1:
            yield groups[0][0], str(error)
        else:
            yield from _read_groups(groups[: len(groups) // 2])
            yield from _read_groups(groups[len(groups) // 2 :])
    else:
        yield from ((image.source, image) for image in images)


def _limb(marked: MarkedKnee, image: MarkedImage) -> Limb:
    if marked.exported is None:
        label = Labelled(
            image.image or image.source, marked.number, marked.knee.side, placed_points(marked.knee), image.source
        )
        return Limb(marked.number, None, (Reading("", "", 0, checked(marked.knee, label)),))
    limb = replace(marked.exported.limbs[0], id=marked.number)
    return editing.edit(limb, editing.followed(limb.knee, marked.knee, image.aspect), OUTSIDE, aspect=image.aspect)


def _numbered_apart(sheets: Sequence[Sheet]) -> list[Sheet]:
    """Two files about one image, such as one a knee, must not both have a knee 1."""
    taken: dict[str, set[int]] = defaultdict(set)
    result = []
    for sheet in sheets:
        used, numbers = taken[sheet.image], {}
        for number, limb in sheet.numbered():
            numbers[limb.id] = max(used) + 1 if number in used else number
            used.add(numbers[limb.id])
        result.append(replace(sheet, numbers=numbers))
    return result
