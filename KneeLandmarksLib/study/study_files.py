"""The files of a study: those that a run is given, and those of earlier runs as the key remembers them."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from ..core.errors import InputError
from ..files.cells import absolute_path
from ..files.headers import Header, read_header
from ..files.ids import Patient
from ..files.inputs import file_key, is_manifest, walk_files
from .entries import Entry, Use
from .manifest import Manifests, Statement
from .pseudonyms import fold
from .source import Source
from .views import Content, Kind, classify

_RADIOGRAPHS = (Kind.KNEE, Kind.RADIOGRAPH)
_UNUSED = {Kind.OTHER_PART: Use.OTHER_BODY_PART, Kind.ARCHIVE: Use.ARCHIVE, Kind.UNREADABLE: Use.ERROR}
_ARCHIVE_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".gz", ".iso")
SILENT = Statement()


@dataclass(eq=False, slots=True)
class StudyFile:
    """One file, filled in step by step. One that this run has not read has the entry that is `remembered` of it."""

    path: Path
    header: Header
    content: Content
    statement: Statement
    error: str = ""
    remembered: Entry | None = None
    known: Source | None = None
    patient: Patient | None = None
    examination: str = ""
    taken: date | None = None
    date_problem: str = ""
    subject: str = ""
    code: str = ""
    copy_of: StudyFile | None = None
    subject_columns: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def sample(self) -> str:
        """A file that cannot be read keeps the sample that it had."""
        return self.header.sample.hex() if not self.error else self.known.sample if self.known else ""

    @property
    def unused(self) -> Use | None:
        kind, stated = self.content.kind, self.statement
        if stated.use is False:
            return Use.LEFT_OUT
        wanted = stated.use or stated.view or (kind is Kind.PICTURE and self.patient)
        if kind not in _RADIOGRAPHS and not (wanted and self.header.has_image and self.patient):
            return Use.NO_SUBJECT if kind is Kind.PICTURE else _UNUSED.get(kind, Use.NOT_A_RADIOGRAPH)
        return Use.DUPLICATE if self.copy_of else None


def gather_files(
    inputs: Iterable[Path],
    key: Sequence[Source],
    earlier: Sequence[Entry],
    exclude: Sequence[Path],
    progress: Callable[[int, int], None] | None,
    *,
    reread: bool,
) -> tuple[list[StudyFile], Manifests]:
    """Every file of the study, with its earlier code if it has one, and with what manifests say or said of it.

    The arguments are those of `inventory.take_inventory`.
    """
    manifests = Manifests({source.code for source in key})
    paths, files = _find(inputs, exclude, manifests), []
    for path, statement in paths:
        files.append(_read(path, statement))
        if progress:
            progress(len(files), len(paths))
    files.sort(key=lambda file: file.header.sample)
    entries = {entry.code: entry for entry in earlier}
    for source in _recognise(files, [source for source in key if not source.withdrawn]):
        is_wanted = source.code in manifests.corrections or (reread and source.code in entries)
        path = Path(source.path)
        file = _read(path, source.statement or SILENT) if is_wanted and path.exists() else None
        if not file or source.sample not in ("", file.sample):
            file = _remembered(source, entries[source.code]) if source.code in entries else None
        # A mistyped path has never had a file. It goes when manifests are given that no longer name it.
        is_dropped = not source.statement or manifests.files or manifests.listed
        if file and not (is_dropped and not source.sample and not os.path.lexists(source.path)):
            file.known, file.code = source, source.code
            files.append(file)
    for file in files:
        if correction := manifests.corrections.get(file.code):
            file.statement = correction.over(file.statement)
        if file.statement != SILENT:
            file.statement = file.statement.without_deleted(manifests.headings)
    return files, manifests


def _find(inputs: Iterable[Path], exclude: Sequence[Path], manifests: Manifests) -> list[tuple[Path, Statement]]:
    """Each file once, with what the manifests say of its path. Tables among the inputs are read into `manifests`."""
    excluded = {file_key(path) for path in exclude}
    paths: list[Path] = []
    for number, given in enumerate(map(absolute_path, inputs), 1):
        if not os.path.lexists(given):
            raise InputError(f"Input {number} does not exist. Its path is not shown, since it may name a patient.")
        if given.is_dir():
            try:
                paths += walk_files(given, [os.path.realpath(path) for path in exclude])
            except InputError:
                raise InputError(f"A folder in input {number} cannot be read. Check its permissions.") from None
        elif is_manifest(given):
            manifests.read(given)
            excluded.add(file_key(given))
        else:
            paths.append(given)
    found = {file_key(path): (path, SILENT) for path in (*paths, *manifests.listed)}
    found |= {file_key(path): (path, statement) for path, statement in manifests.files.items()}
    return [item for name, item in found.items() if name not in excluded]


def _read(path: Path, statement: Statement) -> StudyFile:
    try:
        header = read_header(path)
    except InputError as failure:
        return StudyFile(path, Header(None, has_image=False), Content(Kind.UNREADABLE), statement, str(failure))
    content, error = classify(header), ""
    if content.kind is Kind.UNREADABLE:
        error = "The DICOM file holds no image, or is cut short."
    elif content.kind is Kind.OTHER_FILE and path.name.lower().endswith(_ARCHIVE_SUFFIXES):
        content = Content(Kind.ARCHIVE)
    elif content.kind is Kind.OTHER_FILE and (statement is not SILENT or path.suffix.lower() in (".dcm", ".dicom")):
        content, error = Content(Kind.UNREADABLE), "The file is no image that can be read."
    return StudyFile(path, header, content, statement, error)


def _recognise(files: list[StudyFile], key: Sequence[Source]) -> list[Source]:
    """Give files their earlier codes, and what manifests said of them. A code follows its picture.

    Returns the sources that none of the files is.
    """
    unclaimed = {source.code: source for source in key}
    by_path, by_picture = defaultdict(list), defaultdict(list)
    for source in key:
        by_path[source.path].append(source)
        by_picture[source.sample].append(source)

    def in_place(file: StudyFile) -> Iterator[Source]:
        # A file that could not be read last time, or cannot now, is still the same file.
        there = reversed(by_path[str(file.path)])
        return (source for source in there if file.error or source.sample in ("", file.header.sample.hex()))

    def moved(file: StudyFile) -> Iterator[Source]:
        for source in by_picture[file.header.sample.hex()] if file.header.sample else ():
            same = source.patient and source.patient.id == fold(file.header.patient.id)
            same = same and source.taken in (*file.header.dates.values(), None)
            if source.code in unclaimed and (same or not os.path.lexists(source.path)):
                yield source

    for sources_of in (in_place, moved):
        for file in (file for file in files if not file.known):
            if known := next((each for each in sources_of(file) if each.code in unclaimed), None):
                file.known, file.code = unclaimed.pop(known.code), known.code
                file.statement = (file.statement is SILENT and known.statement) or file.statement
    return list(unclaimed.values())


def _remembered(source: Source, entry: Entry) -> StudyFile:
    """A file that this run does not read, with as much of its header as the key and the folder have kept."""
    header = Header(
        None,
        sample=bytes.fromhex(source.sample),
        has_image=entry.unused in (None, Use.LEFT_OUT, Use.DUPLICATE) or entry.kind is Kind.PICTURE,
        modality=entry.modality,
        for_processing=entry.for_processing,
        patient=source.as_written or Patient(),
        # Films without a date are at day 0 only if they are all of one examination.
        study_uid=source.subject if entry.day == 0 and not source.taken else "",
        dates=source.dates,
    )
    content = Content(entry.kind, entry.view, entry.sides)
    error = entry.message if entry.kind is Kind.UNREADABLE else ""
    return StudyFile(Path(source.path), header, content, source.statement or SILENT, error, remembered=entry)
