"""From an export's headers and manifests to a coded entry for every file, and the key to the codes."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import product
from pathlib import Path

from ..core.errors import InputError
from ..core.options import ImageOptions
from ..files.cells import absolute_path
from ..files.headers import Header, Patient, dicom_date, pixel_hash, read_header
from ..files.ids import ROUNDED, id_key, is_form_of, is_rounded
from ..files.inputs import file_key, is_manifest, walk_files
from .entries import Entry, Use
from .film_dates import DatedFilm, settle_dates, unsound_examinations
from .identifiers import Identifiers
from .key import Source
from .manifest import Manifests, Statement
from .people import group_patients, plain_patient
from .pseudonyms import SUBJECT, fold
from .sharing import are_plain_visits, share_columns, visit_numbers
from .views import Content, Kind, classify
from .visits import Visit

_RADIOGRAPHS = (Kind.KNEE, Kind.RADIOGRAPH)
_UNUSED = {Kind.OTHER_PART: Use.OTHER_BODY_PART, Kind.ARCHIVE: Use.ARCHIVE, Kind.UNREADABLE: Use.ERROR}
_ARCHIVE_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".gz", ".iso")
# Any other text in that tag is somebody's own, and is not passed on.
_MODALITIES = frozenset("CR DX DR RG XR RF XA OT SC CT MR US NM PT MG IO PX BMD SR PR KO DOC SEG ES XC ECG".split())  # noqa: SIM905
_SILENT = Statement()
_GROUPS_SHOWN = 5
_NO_ID = "Its patient id is empty, a filler or a rounded number, so its examination counts as a person of its own."


@dataclass(frozen=True)
class Inventory:
    """`entries` are this run's files, and `sources` the whole key. `films` are what to process, by code."""

    entries: list[Entry]
    sources: list[Source]
    films: dict[str, tuple[Path, ImageOptions]]
    day_columns: tuple[str, ...]
    notices: list[str]


@dataclass(eq=False, slots=True)
class _File:
    """One file, filled in step by step."""

    path: Path
    header: Header
    content: Content
    statement: Statement
    error: str = ""
    known: Source | None = None
    patient: Patient | None = None
    examination: str = ""
    taken: date | None = None
    date_problem: str = ""
    subject: str = ""
    code: str = ""
    copy_of: _File | None = None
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


def take_inventory(
    inputs: Iterable[Path],
    key: Sequence[Source] = (),
    *,
    exclude: Sequence[Path] = (),
    file_magnification: bool = False,
    carry: Iterable[str] = (),
    progress: Callable[[int, int], None] | None = None,
) -> Inventory:
    """Read the header of every file among `inputs`, which are folders, files and manifests. No pixel is decoded.

    Files and people that `key` knows keep their codes. New codes follow the pictures' hashes, so that their order says
    nothing about names or ids. With `file_magnification`, each film's options hold its header's own factor.
    `carry` names the manifests' columns that are to be shared even if they are not plainly harmless.
    """
    paths, manifests = _find(inputs, exclude, key)
    files = []
    for path, statement in paths:
        files.append(_read(path, statement))
        if progress:
            progress(len(files), len(paths))
    files.sort(key=lambda file: file.header.sample)
    _recognise(files, key)
    for file in (file for file in files if file.statement is not _SILENT):
        file.statement = file.statement.without_deleted(manifests.headings)
    _find_examinations(files)
    _name_subjects(files, key)
    _date(files)
    for number, file in enumerate(sorted((f for f in files if not f.known), key=_in_time), len(key) + 1):
        file.code = f"file_{number:05}"
    files.sort(key=lambda file: file.code)
    _find_copies(files)
    notices = _ids_of_several(files) + _date_notices(files) + _join_subject_tables(files, manifests)
    if archives := sum(file.content.kind is Kind.ARCHIVE for file in files):
        notices.append(f"Archives that were not opened: {archives:,}. Unpack them if they hold films.")
    if files and all(file.content.kind is Kind.DICOMDIR for file in files):
        notices.append("A DICOMDIR is only an index. Give the folder that holds it.")

    zero = {source.subject: source.day_zero for source in key if source.day_zero}
    for file in sorted(files, key=_in_time):
        if file.taken and not file.unused:
            zero.setdefault(file.subject, file.taken)
    films = [file for file in files if not file.unused]
    columns, day_columns, column_notices = _shared_columns(films, files, zero, carry)
    exposures = _exposures(films)
    entries = {file: _entry(file, zero, columns.get(file, {}), exposures.get(file, "")) for file in files}
    entries |= {film: replace(entries[film], day=0) for film in _only_examinations(films, zero)}
    entries |= {file: replace(entries[file], visit=visit, label=label) for file, visit, label in _plain_visits(files)}
    sources = {source.code: source for source in key} | {file.code: _source(file, zero) for file in files}
    return Inventory(
        list(entries.values()),
        list(sources.values()),
        {file.code: (file.path, _options(file, file_magnification)) for file in films},
        day_columns,
        [*notices, *column_notices],
    )


def _find(
    inputs: Iterable[Path], exclude: Sequence[Path], key: Sequence[Source]
) -> tuple[list[tuple[Path, Statement]], Manifests]:
    """Each file once, with what the manifests say of it."""
    manifests = Manifests({source.code: source.path for source in key})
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
    found = {file_key(path): (path, _SILENT) for path in (*paths, *manifests.listed)}
    remembered = {source.path: source.statement for source in key}
    for path, statement in manifests.files.items():
        # A row that names a file by its code is a correction, which must not cost the film its subject or its date.
        earlier = None if path in manifests.named_by_path else remembered.get(str(path))
        found[file_key(path)] = path, statement.over(earlier) if earlier else statement
    return [item for name, item in found.items() if name not in excluded], manifests


def _read(path: Path, statement: Statement) -> _File:
    try:
        header = read_header(path)
    except InputError as failure:
        return _File(path, Header(None, has_image=False), Content(Kind.UNREADABLE), statement, str(failure))
    content, error = classify(header), ""
    if content.kind is Kind.UNREADABLE:
        error = "The DICOM file holds no image, or is cut short."
    elif content.kind is Kind.OTHER_FILE and path.name.lower().endswith(_ARCHIVE_SUFFIXES):
        content = Content(Kind.ARCHIVE)
    elif content.kind is Kind.OTHER_FILE and (statement is not _SILENT or path.suffix.lower() in (".dcm", ".dicom")):
        content, error = Content(Kind.UNREADABLE), "The file is no image that can be read."
    return _File(path, header, content, statement, error)


def _recognise(files: list[_File], key: Sequence[Source]) -> None:
    """Give files their earlier codes, and what manifests said of them. A code follows its picture."""
    unclaimed = {source.code: source for source in key}
    by_path, by_picture = defaultdict(list), defaultdict(list)
    for source in key:
        by_path[source.path].append(source)
        by_picture[source.sample].append(source)

    def in_place(file: _File) -> Iterator[Source]:
        # A file that could not be read last time, or cannot now, is still the same file.
        there = reversed(by_path[str(file.path)])
        return (source for source in there if file.error or source.sample in ("", file.header.sample.hex()))

    def moved(file: _File) -> Iterator[Source]:
        for source in by_picture[file.header.sample.hex()] if file.header.sample else ():
            same = source.patient and source.patient.id == fold(file.header.patient.id)
            same = same and source.taken in (*file.header.dates.values(), None)
            if source.code in unclaimed and (same or not os.path.lexists(source.path)):
                yield source

    for sources_of in (in_place, moved):
        for file in (file for file in files if not file.known):
            if known := next((each for each in sources_of(file) if each.code in unclaimed), None):
                file.known, file.code = unclaimed.pop(known.code), known.code
                file.statement = (file.statement is _SILENT and known.statement) or file.statement


def _find_examinations(files: list[_File]) -> None:
    """Give each file its StudyInstanceUID, unless an anonymiser has given that to several patients or visits."""
    headers = [file.header for file in files]
    unsound = unsound_examinations((each.study_uid, fold(each.patient.id), each.dates) for each in headers)
    for file in files:
        file.examination = "" if file.header.study_uid in unsound else file.header.study_uid


def _name_subjects(files: list[_File], key: Sequence[Source]) -> None:
    known = {source.patient: source.subject for source in key if source.patient}
    by_pseudonym = {code: patient for patient, code in known.items()}
    true_ids = defaultdict(set)
    for true_id in {fold(patient.id) for patient in (*known, *(file.header.patient for file in files))}:
        true_ids[id_key(true_id)].add(true_id)
    for file in files:
        stated, own, typed = file.statement, file.header.patient, fold(file.statement.subject or "")
        # Files without an id are one person only within one examination.
        alone = f"no id {file.examination or file.header.sample.hex()}"
        own = plain_patient(replace(own, issuer=stated.issuer or own.issuer), otherwise=alone)
        if typed and not (own.id and is_form_of(typed, own.id)):
            if is_rounded(typed) and not file.error:
                raise InputError(f"In a manifest's column of patients, {ROUNDED}.")
            # A spreadsheet takes the leading zeros off an id.
            typed = min(spellings) if len(spellings := true_ids[id_key(typed)]) == 1 else typed
            named = None if is_rounded(typed) else Patient(typed, fold(stated.issuer or ""))
            file.patient = by_pseudonym.get(typed, named)
        elif file.header.format == "DICOM" and (own.id or file.header.has_image):
            file.patient = own
        elif file.error and file.known:
            file.patient = file.known.patient
    patients = dict.fromkeys(file.patient for file in files if file.patient)
    person_of = {patient: person for person in group_patients(patients, known) for patient in person}
    last = max((int(code.rpartition("_")[2]) for code in known.values()), default=0)
    for patient in patients:
        first = person_of[patient][0]
        if first not in known:
            last += 1
            known[first] = f"{SUBJECT}_{last:04}"
        known[patient] = known[first]
    for file in files:
        file.subject = known[file.patient] if file.patient else ""


def _ids_of_several(files: list[_File]) -> list[str]:
    """A notice of the subjects who have one id. If they are one person after all, their follow-up is cut in two."""
    subjects = defaultdict(set)
    for file in files:
        if file.patient and file.patient.id:
            subjects[file.patient.id].add(file.subject)
    groups = sorted(" and ".join(sorted(group)) for group in subjects.values() if len(group) > 1)
    shown = "; ".join([*groups[:_GROUPS_SHOWN], *(["and more"] if groups[_GROUPS_SHOWN:] else [])])
    notice = f"Ids that count as several people, by their issuers, birth dates or names: {len(groups):,} ({shown})."
    return [notice] if groups else []


def _date(files: list[_File]) -> None:
    films = {
        file: DatedFilm(
            file.subject,
            file.header.dates,
            file.examination,
            file.statement.taken or (file.known.taken if file.error and file.known else None),
            dicom_date(file.patient.birth_date) if file.patient else None,
        )
        for file in files
    }
    # A report or an MR image may be from any time, and says nothing about the dates of the films.
    settle_dates([film for file, film in films.items() if not file.unused or file.error])
    by_examination = {
        (film.subject, film.examination): film.taken for film in films.values() if film.examination and film.taken
    }
    for file, film in films.items():
        own = (
            film.stated or by_examination.get((film.subject, film.examination)) or next(iter(film.dates.values()), None)
        )
        file.taken, file.date_problem = film.taken or (None if film.problem else own), film.problem


def _date_notices(files: list[_File]) -> list[str]:
    problems = sum(bool(file.date_problem) for file in files)
    notice = f"Films whose dates are fillers or disagree, and were not used: {problems:,}. See inventory.csv."
    return [notice] if problems else []


def _in_time(file: _File) -> tuple[bool, str, date]:
    return not file.subject, file.subject, file.taken or date.max


def _find_copies(files: list[_File]) -> None:
    """Mark each further file of one subject's picture, and one without an id whose picture has an id elsewhere."""

    def rank(file: _File) -> tuple[object, ...]:
        return not (file.patient and file.patient.id), file.statement is _SILENT, file.taken or date.max, file.code

    alike = defaultdict(list)
    for file in files:
        if not file.unused:
            alike[file.header.sample].append(file)
    for group in (group for group in alike.values() if len(group) > 1):
        first: dict[tuple[bytes, str], _File] = {}
        for file in sorted(group, key=rank):
            with suppress(OSError):
                picture, has_id = pixel_hash(file.path, file.header), file.patient and file.patient.id
                file.copy_of = first.get((picture, file.subject)) or (None if has_id else first.get((picture, "")))
                first.setdefault((picture, file.subject), file.copy_of or file)
                if has_id:
                    first.setdefault((picture, ""), file)


def _join_subject_tables(files: list[_File], manifests: Manifests) -> list[str]:
    """Give each file its subject's columns. An id that two people have gives neither any."""
    people: dict[tuple[str, str], set[str]] = defaultdict(set)
    for file in files:
        if file.patient:
            ids = (file.patient.id, id_key(file.patient.id), file.subject)
            for name in product(ids, ("", file.patient.issuer)):
                people[name].add(file.subject)
    for typed, issuer in manifests.subjects:
        people[typed, issuer] = people[typed, issuer] or people[id_key(typed), issuer]
    columns = {min(people[name]): cells for name, cells in manifests.subjects.items() if len(people[name]) == 1}
    for file in files:
        earlier = file.known.subject_columns if file.known and not manifests.subjects else {}
        file.subject_columns = columns.get(file.subject, earlier)
    matches = [len(people[name]) for name in manifests.subjects]
    counts = {"match no patient": matches.count(0), "match several, so add `issuer`": sum(n > 1 for n in matches)}
    return [f"Subjects in the manifest that {what}: {count:,}." for what, count in counts.items() if count]


def _shared_columns(
    films: list[_File], files: list[_File], zero: Mapping[str, date], carry: Iterable[str]
) -> tuple[dict[_File, dict[str, dict[str, str]]], tuple[str, ...], list[str]]:
    """Each film's own columns as far as they may be shared, the names of those that were dates, and notices."""
    rows = {
        (file, side): {**file.subject_columns.get(side, {}), **file.statement.columns.get(side, {})}
        for file in films
        for side in {**file.subject_columns, **file.statement.columns}
    }
    people = {(file.subject, each) for file in files for each in (file.patient, file.header.patient) if each and rows}
    shared = share_columns(
        list(rows.values()),
        [file.subject for file, _ in rows],
        zero,
        identifiers=Identifiers(text for _, patient in people for text in (patient.id, patient.name)),
        birth_dates={(subject, born) for subject, patient in people if (born := dicom_date(patient.birth_date))},
        carry=carry,
    )
    columns: dict[_File, dict[str, dict[str, str]]] = defaultdict(dict)
    for (file, side), row in zip(rows, shared.rows, strict=True):
        columns[file][side] = row
    return columns, shared.day_columns, shared.notices


def _plain_visits(files: list[_File]) -> Iterator[tuple[_File, Visit | None, str]]:
    """New visits and labels, if the manifests' may not be shared, as a hospital's encounter numbers may not.

    Dates take their place if all of a subject's files have one. Otherwise the visits are numbered in their order.
    """
    labelled = [file for file in files if file.statement.visit]
    subjects, visits = [file.subject for file in labelled], [file.statement.visit for file in labelled]
    # The heading is no longer known, but a visit's scale tells whether its number counts days.
    labels = [
        re.sub(
            r"^[\d.,]+$", r"\g<0> days" if visit and visit.scale == "years" else r"\g<0>", file.statement.label or ""
        )
        for file, visit in zip(labelled, visits, strict=True)
    ]
    if not are_plain_visits(labels, subjects):
        undated = {file.subject for file in labelled if not file.taken}
        for file, number in zip(labelled, visit_numbers(visits, subjects), strict=True):
            yield (file, Visit(number or 0, "visit"), str(number)) if file.subject in undated else (file, None, "")


def _only_examinations(films: list[_File], zero: Mapping[str, date]) -> list[_File]:
    """The films of subjects without any date or visit who were examined once, which can only be their baseline."""
    undated = defaultdict(list)
    for film in (film for film in films if film.subject not in zero):
        undated[film.subject].append(film)
    once = (own for own in undated.values() if len({film.examination or film.code for film in own}) == 1)
    return [film for own in once if not any(each.statement.visit for each in own) for film in own]


def _exposures(films: list[_File]) -> dict[_File, str]:
    """For each film, the code of the first that is marked as the same exposure."""
    first: dict[tuple[str, int], str] = {}
    exposures, uses = {}, defaultdict(set)
    for file in films:
        for mark in file.header.exposure_marks:
            uses[mark].add((file.subject, file.taken))
    for file in films:
        # A mark that several patients or days have is an anonymiser's filler.
        marks = [(file.subject, mark) for mark in file.header.exposure_marks if len(uses[mark]) == 1]
        exposures[file] = next((first[mark] for mark in marks if mark in first), file.code)
        first |= dict.fromkeys(marks, exposures[file])
    return exposures


def _options(file: _File, file_magnification: bool) -> ImageOptions:
    sides, options = file.content.sides, ImageOptions()
    # The reader of the pixels takes the side from its tag, but not from a description.
    if len(sides) == 1 and not file.header.sides_are_tagged and not file.statement.sides:
        options = replace(options, side=sides[0])
    if file_magnification:
        with suppress(InputError):  # Some machines write 0, or a percentage.
            options = replace(options, magnification=file.header.magnification)
    return file.statement.options.before(options)


def _source(file: _File, zero: Mapping[str, date]) -> Source:
    statement = None if file.statement is _SILENT else file.statement
    identity = (file.subject, file.patient, file.taken, zero.get(file.subject))
    stated, written = file.statement, file.header.patient
    if stated.subject and not is_form_of(fold(stated.subject), fold(written.id)):
        written = Patient(stated.subject, stated.issuer or "")
    said = (statement, file.subject_columns, written, file.header.dates)
    return Source(file.code, str(file.path), file.sample, *identity, *said)


def _entry(file: _File, zero: Mapping[str, date], columns: dict[str, dict[str, str]], exposure: str) -> Entry:
    stated, has_no_id = file.statement, file.patient and not file.patient.id
    return Entry(
        file.code,
        file.sample,
        Kind.KNEE if stated.view and not file.unused else file.content.kind,
        file.subject,
        file.unused,
        file.error or " ".join(filter(None, (file.date_problem, _NO_ID if has_no_id else ""))),
        duplicate_of=file.copy_of.code if file.copy_of else "",
        modality=file.header.modality if file.header.modality in _MODALITIES else "",
        view=stated.view or file.content.view,
        sides=stated.sides or file.content.sides,
        day=(file.taken - zero[file.subject]).days if file.taken and file.subject in zero else None,
        visit=stated.visit,
        label=stated.label or "",
        exposure=exposure,
        for_processing=file.header.for_processing,
        confirmed=bool(stated.confirmed),
        columns=columns,
    )
