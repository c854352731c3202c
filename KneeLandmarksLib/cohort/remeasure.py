"""Measurements from saved points, without the model: `knee-landmarks measure`."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..core.errors import InputError, check_positive
from ..core.knee import Knee
from ..core.options import ImageOptions, PixelSize
from ..core.radiograph import Spacing
from ..core.scheme import Measurement
from ..examinations import editing, examination_of
from ..examinations.own import Measurements, redefined
from ..files.cells import absolute_path
from ..files.labels import Labelled, is_markups, label_files, placed_points
from ..files.markups import MarkedImage, MarkedKnee, file_mark, read_markups
from ..files.outputs import Outputs
from ..files.result_names import KNEES_FILE, LANDMARKS_FILE, MARKUPS
from ..measurement.calibration import pixel_size
from ..record.reading import OUTSIDE, Reading
from ..record.record import Limb, Record
from ..report.tables import check_replaceable, write_tables
from ..results import places
from ..results.folder import ResultsFolder, is_results_folder
from ..results.markups import adopt
from ..results.options import Options
from ..results.publish import publish
from ..results.true_images import TrueImage, true_images
from ..study.rows import Sheet
from . import own_measurements
from .labelled import checked, records_from_labels
from .run import StrPath, as_paths
from .summary import Summary

_NO_IMAGE = (
    "The image was not found, so `px` are the file's own units and millimetres are unknown. "
    "Put the image beside the file under the same name, or give --unit."
)
# A markups file and what it holds, or why it cannot be read.
_Read = tuple[Path, MarkedImage | str]
# The same for all files of one image in one folder.
_ImageKey = tuple[Path, str]


class _Stored(NamedTuple):
    """An image as its results folder has it now. `spacing_mm` is a manifest's, and `taken` as in `MarkupsState`."""

    image: TrueImage
    record: Record
    spacing_mm: PixelSize | None
    taken: Mapping[str, Knee]


def measure_saved(
    sources: StrPath | Iterable[StrPath],
    out: StrPath,
    *,
    spacing_mm: PixelSize | None = None,
    magnification: float | None = None,
    unit_mm: float | None = None,
    measurements: Measurements | None = None,
    forget: Iterable[str] = (),
    key: Path | None = None,
    progress: Callable[..., None] | None = None,
) -> Summary:
    """Measure the knees of markups files, folders of them and tables of landmarks, into two tables in `out`.

    If `out` is a results folder and the sources are its own, that folder takes in the edits made to its markups and
    rewrites its tables and report. Any other remembers the options from `spacing_mm` to `measurements`.

    Args:
        sources: Markups files, folders of them, and tables of landmarks.
        out: The folder for the tables.
        spacing_mm: A pixel's width, or (x, y), in place of the images' own. A table's for one image comes first.
        magnification: The factor that divides pixel sizes which are not calibrated.
        unit_mm: The true length of one unit of another tool's markups, whose image is not found.
        measurements: Your own distances, angles and ratios, in place of those that the knees were saved with.
        forget: The options that `out` is no longer to remember, by their keywords, or `"all"`.
        key: The key of a study or an anonymous folder, if it does not lie beside it.
        progress: Called with how many images are done, and how many there are.
    """
    check_positive(unit_mm=unit_mm)
    paths = [absolute_path(path) for path in as_paths(sources)]
    folder = Path(os.path.realpath(out))
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist.")
    if is_results_folder(folder):
        are_own = all(path == folder or path.is_relative_to(folder / MARKUPS) for path in map(Path.resolve, paths))
        if spacing_mm is not None or magnification or unit_mm or forget or not are_own:
            raise InputError(f"{out} holds the results of detect, and only takes in its own markups. Choose another.")
        with ResultsFolder(folder, key=key) as results:
            if measurements is not None:
                own_measurements.change(results, measurements)
            rows = publish(results)
            return Summary.of(folder, rows, results.notices, images=len({row.key[0] for row in rows}))
    (markups, tables), outputs = _find(paths), Outputs(folder)
    if {path.resolve() for path in tables} & {folder / KNEES_FILE, folder / LANDMARKS_FILE}:
        raise InputError(f"The results would overwrite an input in {out}. Choose another folder.")
    check_replaceable(outputs)
    given = {"spacing_mm": spacing_mm, "magnification": magnification, "unit_mm": unit_mm, "measurements": measurements}
    settled = Options.of(folder, given, forget)
    options, unit_mm, own = settled.for_image(None), settled["unit_mm"], None
    if "measurements" in settled.kept:
        measurements = msgspec.convert(settled["measurements"], tuple[Measurement, ...])
    read: dict[_ImageKey, list[_Read]] = defaultdict(list)
    for source, marked in _read_groups(_grouped(markups)):
        read[_image_key(source)].append((source, marked))
    stored, sheets, total = _stored_images(markups), [], len(read) + len(tables)
    for done, (image, group) in enumerate(read.items(), 1):
        if image in stored and (sheet := _stored_sheet(group, stored[image], folder, options)):
            sheets.append(sheet)
        else:
            sheets += (_markups_sheet(source, marked, folder, options, unit_mm) for source, marked in group)
        if progress:
            progress(done, total)
    sheets += (sheet for path in tables for sheet in _table_sheets(path, folder, options))
    if progress and tables:
        progress(total, total)
    # Images that could not be read belong to the examination of the others.
    usual = next((examination_of(knee).name for sheet in sheets for knee in sheet.record.knees), "")
    sheets = [replace(sheet, record=replace(sheet.record, examination=usual)) for sheet in _numbered_apart(sheets)]
    if measurements is not None:
        own = own_measurements.checked(measurements, (sheet.record for sheet in sheets))
        sheets = [replace(sheet, record=redefined(sheet.record, own)) for sheet in sheets]
    rows = write_tables(outputs, sheets)
    settled.save(folder, measurements=msgspec.to_builtins(own))
    notices = [*outputs.notices, *(sheet.note for sheet in sheets if sheet.note), *settled.notices]
    return Summary.of(folder, rows, notices, images=len(sheets))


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
    known = true_images(path.parent) if path.name == LANDMARKS_FILE else {}
    for image, record in records.items():
        image = known[image].path if image in known and not known[image].code else image
        yield Sheet(places.table_path(image, folder), record, numbers={limb.id: limb.id for limb in record.limbs})


def _markups_sheet(
    source: Path, marked: MarkedImage | str, folder: Path, options: ImageOptions, unit_mm: float | None
) -> Sheet:
    file = places.table_path(source, folder)
    if isinstance(marked, str):
        return Sheet(file, Record(error=marked), markups=file)
    exported = next((each.exported for each in marked.knees if each.exported), None)
    has_pixels, limbs = bool(marked.image or exported), []
    for limb in (_limb(each, marked) for each in marked.knees):
        if has_pixels:
            spacing = pixel_size(options, limb.knee.spacing, marked.aspect)
        else:
            spacing = pixel_size(replace(options, spacing_mm=None), Spacing(unit_mm, unit_mm) if unit_mm else None, 1.0)
        limbs.append(editing.at_pixel_size(limb, spacing, marked.aspect))
    record = replace(exported or Record(aspect=marked.aspect), limbs=tuple(limbs), bilateral=False)
    image = places.table_path(marked.image, folder) if marked.image else marked.image_text or file
    note = _NO_IMAGE if limbs and not (has_pixels or unit_mm) else ""
    return Sheet(image, record, markups=file, numbers={limb.id: limb.id for limb in limbs}, note=note)


def _image_key(path: Path) -> _ImageKey:
    return path.parent, file_mark(path) or path.name


def _stored_images(paths: Sequence[Path]) -> dict[_ImageKey, _Stored]:
    """The images of the results folders in which these markups lie."""
    stored = {}
    for folder in filter(is_results_folder, {path.parent.parent for path in paths if path.parent.name == MARKUPS}):
        images = true_images(folder)
        with ResultsFolder(folder, read_only=True) as results:
            for listing in results.store.listings():
                if record := results.store.record(listing.id):
                    key = _image_key(folder / MARKUPS / results.markups_file(listing).name)
                    taken = results.store.markups_state(listing.id).taken
                    stored[key] = _Stored(images[folder / listing.name], record, listing.options.spacing_mm, taken)
    return stored


def _stored_sheet(group: Sequence[_Read], stored: _Stored, folder: Path, options: ImageOptions) -> Sheet | None:
    """The files' edits on top of their folder's record, since an edited file follows no later run or review.

    None if they are not this record's.
    """
    markups = [marked for _, marked in group if not isinstance(marked, str)]
    try:
        record, _, refusals, _, limb_ids = adopt(stored.record, markups, stored.taken)
    except InputError:
        return None
    options = replace(options, spacing_mm=None) if stored.spacing_mm else options
    numbers = {limb.id: number for number, limb in enumerate(record.limbs, 1)}
    limbs = tuple(
        editing.at_pixel_size(limb, pixel_size(options, limb.knee.spacing, record.aspect), record.aspect)
        for limb in record.limbs
        if limb.id in limb_ids
    )
    return Sheet(
        stored.image.code or places.table_path(stored.image.path, folder),
        replace(record, limbs=limbs, error="", bilateral=False),
        markups=places.table_path(group[0][0], folder),
        numbers=numbers,
        note=" ".join(refusals),
    )


def _grouped(paths: Sequence[Path]) -> list[list[Path]]:
    groups: dict[str | Path, list[Path]] = defaultdict(list)
    for path in paths:
        groups[file_mark(path) or path].append(path)
    return list(groups.values())


def _read_groups(groups: Sequence[Sequence[Path]]) -> Iterator[_Read]:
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
        return Limb(marked.number, None, (Reading("", "", checked(marked.knee, label)),))
    limb = replace(marked.exported.limbs[0], id=marked.number)
    return editing.edit(limb, editing.followed(limb.knee, marked.knee), OUTSIDE)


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
