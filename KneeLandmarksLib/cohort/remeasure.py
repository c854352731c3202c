"""Measurements from saved points, without the model: `knee-landmarks measure`."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError, check_positive
from ..core.knee import Knee
from ..core.radiograph import Spacing
from ..files.cells import absolute_path
from ..files.inputs import walk_files
from ..files.label_checks import knee_reasons
from ..files.labels import Labelled, placed_points
from ..files.markups import MarkedImage, MarkedKnee, read_markups
from ..files.result_names import KNEES_FILE, LANDMARKS_FILE, MARKUPS
from ..measurement.calibration import calibrate_by_magnification
from . import edits, exported, places
from .film import Entry, FilmResult
from .folder import ResultsFolder, is_results_folder
from .job import check_magnification
from .labelled import films_from_labels
from .publish import publish
from .run import StrPath, Summary
from .tables import Sheet, check_replaceable, write_sheets

_MARKUPS_SUFFIXES = (".json", ".fcsv")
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

    `spacing_mm` replaces the pixel size of the images. Another tool's markups whose image is not found have no
    pixels: `unit_mm` is then the true length of one of their units. If `out` is a results folder and the sources
    are its own, that folder takes in the edits made to its markups and rewrites its tables and report.
    """
    check_positive(spacing_mm=spacing_mm, unit_mm=unit_mm)
    check_magnification(magnification)
    paths = [absolute_path(Path(path)) for path in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    folder = Path(os.path.realpath(out))
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist.")
    if is_results_folder(folder):
        if spacing_mm or magnification or unit_mm or not all(_is_own(path.resolve(), folder) for path in paths):
            raise InputError(f"{out} holds the results of detect, and only takes in its own markups. Choose another.")
        return _refresh(folder)
    markups, tables = _find(paths)
    if {path.resolve() for path in tables} & {folder / KNEES_FILE, folder / LANDMARKS_FILE}:
        raise InputError(f"The results would overwrite an input in {out}. Choose another folder.")
    check_replaceable(folder)

    def sized(knee: Knee, aspect: float, spacing: Spacing | None) -> Knee:
        if spacing and magnification:
            spacing = calibrate_by_magnification(spacing, magnification)
        return edits.measured(replace(knee, spacing=spacing), aspect)

    read, sheets = [*_from_markups(markups, folder), *_from_tables(tables, folder)], []
    for sheet, has_pixels in read:
        aspect, entries = sheet.film.aspect, []
        for entry in sheet.film.entries:
            if has_pixels:
                spacing = Spacing(spacing_mm, spacing_mm * aspect) if spacing_mm else entry.knee.spacing
            else:
                spacing = Spacing(unit_mm, unit_mm) if unit_mm else None
            automatic, kept = (knee and sized(knee, aspect, spacing) for knee in (entry.automatic, entry.kept))
            entries.append(replace(entry, automatic=automatic, kept=kept))
        note = "" if has_pixels or unit_mm else _NO_IMAGE
        sheets.append(replace(sheet, film=replace(sheet.film, entries=tuple(entries)), note=note))
        if progress:
            progress(len(sheets), len(read))
    sheets = _numbered_apart(sheets)
    reviewed = any(entry.edits or entry.verdict for sheet in sheets for entry in sheet.film.entries)
    write_sheets(folder, lambda: sheets, reviewed=reviewed)
    notices = dict.fromkeys(sheet.note for sheet in sheets if sheet.note and sheet.film.entries)
    return _summary(folder, [(sheet.image, sheet.film) for sheet in sheets], notices)


def _is_own(path: Path, folder: Path) -> bool:
    return path == folder or path.is_relative_to(folder / MARKUPS)


def _refresh(path: Path) -> Summary:
    with ResultsFolder(path) as folder:
        publish(folder)
        listings = (listing for listing in folder.store.listings() if listing.current)
        films = ((folder.image_text(each), film) for each in listings if (film := folder.store.film(each.id)))
        return _summary(path, films, folder.notices)


def _summary(folder: Path, films: Iterable[tuple[str, FilmResult]], notices: Iterable[str]) -> Summary:
    counts: Counter[str] = Counter()
    errors, images = [], 0
    for image, film in films:
        images += 1
        counts.update([entry.status for entry in film.shown] or ["error" if film.error else "no_knee"])
        errors += [(image, film.error)] if film.error else []
    return Summary(folder, images, 0, dict(counts), tuple(errors), tuple(notices))


def _find(paths: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The markups files, and everything else that the label reader may know."""
    markups: list[Path] = []
    tables: list[Path] = []
    for path in paths:
        if not path.is_dir():
            (markups if path.name.lower().endswith(_MARKUPS_SUFFIXES) else tables).append(path)
            continue
        searched = path / MARKUPS if is_results_folder(path) and (path / MARKUPS).is_dir() else path
        found = [file for file in walk_files(searched) if file.name.lower().endswith((exported.SUFFIX, ".fcsv"))]
        markups += found
        tables += [] if found else [path / LANDMARKS_FILE if (path / LANDMARKS_FILE).is_file() else path]
    return list(dict.fromkeys(markups)), list(dict.fromkeys(tables))


def _from_tables(paths: Sequence[Path], folder: Path) -> Iterator[tuple[Sheet, bool]]:
    for path in paths:
        try:
            films = films_from_labels(path)
        except InputError as error:
            films = {path: FilmResult(error=str(error))}
        for image, film in films.items():
            numbers = {entry.id: entry.id for entry in film.entries}
            yield Sheet(places.table_path(image, folder), film, numbers=numbers), True


def _from_markups(paths: Sequence[Path], folder: Path) -> Iterator[tuple[Sheet, bool]]:
    groups: dict[bytes | Path, list[Path]] = defaultdict(list)
    for path in paths:
        groups[exported.file_mark(path) or path].append(path)
    for source, marked in _read_groups(list(groups.values())):
        file = places.table_path(source, folder)
        if isinstance(marked, str):
            yield Sheet(file, FilmResult(error=marked), markups=file), True
            continue
        image = places.table_path(marked.image, folder) if marked.image else marked.image_text or file
        entries = tuple(_entry(knee, marked) for knee in marked.knees)
        model = marked.knees[0].notes.get("model", "") if entries else ""
        numbers = {entry.id: entry.id for entry in entries}
        sheet = Sheet(image, FilmResult(entries, model=model, aspect=marked.aspect), markups=file, numbers=numbers)
        yield sheet, marked.image is not None or any(knee.exported for knee in marked.knees)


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


def _entry(marked: MarkedKnee, image: MarkedImage) -> Entry:
    if marked.exported is None:
        knee = marked.knee
        label = Labelled(image.image or image.source, marked.number, knee.side, placed_points(knee), image.source)
        return Entry(marked.number, None, replace(knee, reasons=knee_reasons(label)) if knee.scheme.is_knee else knee)
    notes = marked.notes
    # A knee that was edited before it was exported no longer holds the model's answer.
    earlier = dict.fromkeys(filter(None, str(notes.get("edited", "")).split(";")), exported.OUTSIDE)
    entry = (
        Entry(marked.number, None, marked.exported, edits=earlier) if earlier else Entry(marked.number, marked.exported)
    )
    for verdict in ("accepted", "rejected"):
        if notes.get("review") == verdict:
            entry = edits.judge(entry, verdict, "")
    return edits.edit(entry, marked.knee, exported.OUTSIDE, aspect=image.aspect)


def _numbered_apart(sheets: Sequence[Sheet]) -> list[Sheet]:
    """Two files about one image, such as one a knee, must not both have a knee 1."""
    taken: dict[str, set[int]] = defaultdict(set)
    result = []
    for sheet in sheets:
        used, numbers = taken[sheet.image], {}
        for number, entry in sheet.numbered():
            numbers[entry.id] = max(used) + 1 if number in used else number
            used.add(numbers[entry.id])
        result.append(replace(sheet, numbers=numbers))
    return result
