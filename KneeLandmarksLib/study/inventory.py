"""From an export's headers and manifests to a coded entry for every file, and the key to the codes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import product
from pathlib import Path

from ..core.errors import InputError
from ..core.options import ImageOptions
from ..files.headers import dicom_date, pixel_hash
from ..files.ids import ROUNDED, Patient, id_key, is_form_of, is_rounded
from .dates import FILLER_DATES
from .entries import Entry
from .film_dates import DatedFilm, is_one_visit, settle_dates, unsound_examinations
from .identifiers import Identifiers
from .manifest import Manifests
from .people import group_patients, plain_patient
from .pseudonyms import SUBJECT, Codes, fold
from .sharing import plain_visits, share_columns
from .source import Source, masked
from .study_files import SILENT, StudyFile, gather_files
from .views import Kind

# Any other text in that tag is somebody's own, and is not passed on.
_MODALITIES = frozenset("CR DX DR RG XR RF XA OT SC CT MR US NM PT MG IO PX BMD SR PR KO DOC SEG ES XC ECG".split())  # noqa: SIM905
_GROUPS_SHOWN = 5
_NO_ID = "Its patient id is empty, a filler or a rounded number, so its examination counts as a person of its own."


@dataclass(frozen=True)
class Inventory:
    """`entries` and `sources` are all the study's files. This run has `read` some, and processes the `films`."""

    entries: list[Entry]
    sources: list[Source]
    read: dict[str, Path]
    films: dict[str, tuple[Path, ImageOptions]]
    day_columns: tuple[str, ...]
    notices: list[str]


def take_inventory(
    inputs: Iterable[Path],
    key: Sequence[Source] = (),
    *,
    earlier: Sequence[Entry] = (),
    reread: bool = False,
    codes: Codes | None = None,
    exclude: Sequence[Path] = (),
    file_magnification: bool = False,
    carry: Iterable[str] = (),
    progress: Callable[[int, int], None] | None = None,
) -> Inventory:
    """Read the header of every file among `inputs`, which are folders, files and manifests. No pixel is decoded.

    The files of `earlier` runs stay, and the manifests reach them too. Their headers are read again if a manifest
    corrects them, or with `reread`. Files and people that `key` knows keep their codes, and those that it has as
    withdrawn stay out. New `codes` follow the pictures' hashes, so that their order says nothing about names or ids.
    With `file_magnification`, each film's options hold its header's own factor.
    `carry` names the manifests' columns that are to be shared even if they are not plainly harmless.
    """
    codes = codes or Codes(code for source in key for code in (source.code, source.subject))
    found, manifests = gather_files(inputs, key, earlier, exclude, progress, reread=reread)
    known = {source.patient: source.subject for source in key if source.patient and not source.withdrawn}
    _find_examinations(found)
    _name_patients(found, known)
    files = _without_withdrawn(found, [source for source in key if source.withdrawn], known)
    _code_subjects(files, known, codes)
    _date(files)
    for file in sorted((file for file in files if not file.known), key=_in_time):
        file.code = codes.new("file")
    files.sort(key=lambda file: file.code)
    _find_copies(files)
    notices = _ids_of_several(files) + _date_notices(files) + _join_subject_tables(files, manifests)
    if len(files) < len(found):
        notices.append(f"Files of withdrawn patients, which were left out: {len(found) - len(files):,}.")
    if unreached := sum(file.code in manifests.corrections for file in files if file.remembered and not file.unused):
        notices.append(
            f"Corrected films that were not found, and so not measured again: {unreached:,}. Give the export too."
        )
    if archives := sum(file.content.kind is Kind.ARCHIVE for file in files):
        notices.append(f"Archives that were not opened: {archives:,}. Unpack them if they hold films.")
    if files and all(file.content.kind is Kind.DICOMDIR for file in files):
        notices.append("A DICOMDIR is only an index. Give the folder that holds it.")

    zero: dict[str, date] = {}
    for file in sorted(files, key=_in_time):
        if file.taken and not file.unused:
            zero.setdefault(file.subject, file.taken)
    films = [file for file in files if not file.unused]
    columns, day_columns, column_notices = _shared_columns(films, files, zero, carry)
    exposures = _exposures(films)
    entries = {file: _entry(file, zero, columns.get(file, {}), exposures.get(file, "")) for file in files}
    entries |= {film: replace(entries[film], day=0) for film in _only_examinations(films, zero)}
    visits = plain_visits(
        [(file.subject, entries[file].visit, entries[file].label, bool(file.taken)) for file in files]
    )
    for file, (visit, label) in zip(files, visits, strict=True):
        entries[file] = replace(entries[file], visit=visit, label=label)
    return Inventory(
        list(entries.values()),
        [_source(file, zero) for file in files],
        {file.code: file.path for file in files if not file.remembered},
        {file.code: (file.path, _options(file, file_magnification)) for file in films if not file.remembered},
        day_columns,
        [*notices, *column_notices],
    )


def _find_examinations(files: list[StudyFile]) -> None:
    """Give each file its StudyInstanceUID, unless an anonymiser has given that to several patients or visits."""
    headers = [file.header for file in files]
    unsound = unsound_examinations((each.study_uid, fold(each.patient.id), each.dates) for each in headers)
    for file in files:
        file.examination = "" if file.header.study_uid in unsound else file.header.study_uid


def _name_patients(files: list[StudyFile], known: Mapping[Patient, str]) -> None:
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
        elif (file.error or file.remembered) and file.known:
            file.patient = file.known.patient


def _without_withdrawn(
    files: list[StudyFile], withdrawn: list[Source], known: Mapping[Patient, str]
) -> list[StudyFile]:
    """The files but those of withdrawn patients, who are told by their ids or by one of their pictures."""
    if not withdrawn:
        return files
    strangers = {file: masked(file.patient) for file in files if file.patient and file.patient not in known}
    samples = {source.sample: source.subject for source in withdrawn if source.sample}
    gone = {source.patient: source.subject for source in withdrawn if source.patient}
    gone |= {masked(Patient(source.subject)): source.subject for source in withdrawn}
    gone |= {patient: samples[file.sample] for file, patient in strangers.items() if file.sample in samples}
    people = (person for person in group_patients(strangers.values(), gone) if person[0] in gone)
    spellings = {patient for person in people for patient in person}
    return [
        file for file in files if strangers.get(file) not in spellings and (file.patient or file.sample not in samples)
    ]


def _code_subjects(files: list[StudyFile], known: dict[Patient, str], codes: Codes) -> None:
    patients = dict.fromkeys(file.patient for file in files if file.patient)
    person_of = {patient: person for person in group_patients(patients, known) for patient in person}
    for patient in patients:
        first = person_of[patient][0]
        if first not in known:
            known[first] = codes.new(SUBJECT)
        known[patient] = known[first]
    for file in files:
        file.subject = known[file.patient] if file.patient else ""


def _ids_of_several(files: list[StudyFile]) -> list[str]:
    """A notice of the subjects who have one id. If they are one person after all, their follow-up is cut in two."""
    subjects = defaultdict(set)
    for file in files:
        if file.patient and file.patient.id:
            subjects[file.patient.id].add(file.subject)
    groups = sorted(" and ".join(sorted(group)) for group in subjects.values() if len(group) > 1)
    shown = "; ".join([*groups[:_GROUPS_SHOWN], *(["and more"] if groups[_GROUPS_SHOWN:] else [])])
    notice = f"Ids that count as several people, by their issuers, birth dates or names: {len(groups):,} ({shown})."
    return [notice] if groups else []


def _date(files: list[StudyFile]) -> None:
    """Give each file its day, or the reason why its dates cannot be used."""
    films = {}
    for file in files:
        # An absent file keeps its day, unless that is in doubt, since later films may tell what is true.
        days = file.header.dates.values()
        keeps_day = (file.error or file.remembered) and is_one_visit(days) and FILLER_DATES.isdisjoint(days)
        stated = file.statement.taken or (file.known.taken if keeps_day and file.known else None)
        born = dicom_date(file.patient.birth_date) if file.patient else None
        films[file] = DatedFilm(file.subject, file.header.dates, file.examination, stated, born)
    # A report or an MR image may be from any time, and says nothing about the dates of the films.
    for are_films in (True, False):
        settle_dates([film for file, film in films.items() if (not file.unused or bool(file.error)) == are_films])
    dated = {(film.subject, film.examination): film.taken for film in films.values() if film.examination and film.taken}
    for file, film in films.items():
        file.taken = film.taken or (None if film.problem else dated.get((film.subject, film.examination)))
        file.date_problem = "" if file.unused else film.problem


def _date_notices(files: list[StudyFile]) -> list[str]:
    problems = sum(bool(file.date_problem) for file in files)
    notice = f"Films whose dates are fillers or disagree, and were not used: {problems:,}. See inventory.csv."
    return [notice] if problems else []


def _in_time(file: StudyFile) -> tuple[bool, str, date]:
    return not file.subject, file.subject, file.taken or date.max


def _find_copies(files: list[StudyFile]) -> None:
    """Mark each further file of one subject's picture, and one without an id whose picture has an id elsewhere."""

    def rank(file: StudyFile) -> tuple[object, ...]:
        return not (file.patient and file.patient.id), file.statement == SILENT, file.taken or date.max, file.code

    alike, by_code = defaultdict(list), {file.code: file for file in files}
    for file in files:
        if file.remembered:
            file.copy_of = by_code.get(file.remembered.duplicate_of)
        elif not file.unused:
            alike[file.header.sample].append(file)
    for group in (group for group in alike.values() if len(group) > 1):
        first: dict[tuple[bytes, str], StudyFile] = {}
        for file in sorted(group, key=rank):
            with suppress(OSError):
                picture, has_id = pixel_hash(file.path, file.header), file.patient and file.patient.id
                file.copy_of = first.get((picture, file.subject)) or (None if has_id else first.get((picture, "")))
                first.setdefault((picture, file.subject), file.copy_of or file)
                if has_id:
                    first.setdefault((picture, ""), file)


def _join_subject_tables(files: list[StudyFile], manifests: Manifests) -> list[str]:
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
    # They are the subject's, so a new film gets them, and one that is moved to another subject loses them.
    earlier = {
        known.subject: known.subject_columns for file in files if (known := file.known) and known.subject_columns
    }
    columns = columns if manifests.subjects else earlier
    for file in files:
        file.subject_columns = columns.get(file.subject, {})
    unlisted = earlier.keys() - columns
    matches = [len(people[name]) for name in manifests.subjects]
    counts = {"match no patient": matches.count(0), "match several, so add `issuer`": sum(n > 1 for n in matches)}
    notices = [f"Subjects in the manifest that {what}: {count:,}." for what, count in counts.items() if count]
    lost = f"Subjects that these tables do not list, and that lose their columns: {len(unlisted):,}."
    return notices + ([f"{lost} Give all tables of patients together."] if unlisted else [])


def _shared_columns(
    films: list[StudyFile], files: list[StudyFile], zero: Mapping[str, date], carry: Iterable[str]
) -> tuple[dict[StudyFile, dict[str, dict[str, str]]], tuple[str, ...], list[str]]:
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
    columns: dict[StudyFile, dict[str, dict[str, str]]] = defaultdict(dict)
    for (file, side), row in zip(rows, shared.rows, strict=True):
        columns[file][side] = row
    return columns, shared.day_columns, shared.notices


def _only_examinations(films: list[StudyFile], zero: Mapping[str, date]) -> list[StudyFile]:
    """The films of subjects without any date or visit who were examined once, which can only be their baseline."""
    undated = defaultdict(list)
    for film in (film for film in films if film.subject not in zero):
        undated[film.subject].append(film)
    once = (own for own in undated.values() if len({film.examination or film.code for film in own}) == 1)
    return [film for own in once if not any(each.statement.visit for each in own) for film in own]


def _exposures(films: list[StudyFile]) -> dict[StudyFile, str]:
    """For each film, the code of the first that is marked as the same exposure."""
    first: dict[tuple[str, int], str] = {}
    exposures, uses = {}, defaultdict(set)
    for file in films:
        for mark in file.header.exposure_marks:
            uses[mark].add((file.subject, file.taken))
    for file in films:
        # A mark that several patients or days have is an anonymiser's filler.
        marks = [(file.subject, mark) for mark in file.header.exposure_marks if len(uses[mark]) == 1]
        own = (file.remembered and file.remembered.exposure) or file.code
        exposures[file] = next((first[mark] for mark in marks if mark in first), own)
        first |= dict.fromkeys(marks, exposures[file])
    return exposures


def _options(file: StudyFile, file_magnification: bool) -> ImageOptions:
    sides, options = file.content.sides, ImageOptions()
    # The reader of the pixels takes the side from its tag, but not from a description.
    if len(sides) == 1 and not file.header.sides_are_tagged and not file.statement.sides:
        options = replace(options, side=sides[0])
    if file_magnification:
        with suppress(InputError):  # Some machines write 0, or a percentage.
            options = replace(options, magnification=file.header.magnification)
    return file.statement.options.before(options)


def _source(file: StudyFile, zero: Mapping[str, date]) -> Source:
    statement = None if file.statement == SILENT else file.statement
    identity = (file.subject, file.patient, file.taken, zero.get(file.subject))
    stated, written = file.statement, file.header.patient
    if stated.subject and not is_form_of(fold(stated.subject), fold(written.id)):
        written = Patient(stated.subject, stated.issuer or "")
    said = (statement, file.subject_columns, written, file.header.dates)
    return Source(file.code, str(file.path), file.sample, *identity, *said)


def _entry(file: StudyFile, zero: Mapping[str, date], columns: dict[str, dict[str, str]], exposure: str) -> Entry:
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
