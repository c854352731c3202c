"""What `detect --anonymous` puts in a folder in place of paths and a manifest's columns. The truth goes to the key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

from ..core.errors import InputError
from ..files.ids import ROUNDED, Patient, id_key, is_rounded
from ..files.inputs import Input
from ..study.dates import is_far, read_film_dates
from ..study.manifest import Statement
from ..study.pseudonyms import SUBJECT, fold, is_person_id
from ..study.sharing import share_columns
from ..study.source import Source, masked
from ..study.visits import DAYS_SUFFIX, column_texts, time_columns
from . import places
from .folder import ResultsFolder
from .key import Key
from .store import Listing

Rows = Mapping[str, Mapping[str, str]]


def subject_in(rows: Rows) -> tuple[str, str]:
    """The heading and the cell that name an image's subject in a manifest's rows; empty if none does."""
    cells = [(name, text) for row in rows.values() for name, text in row.items() if is_person_id(name)]
    return min(cells, key=lambda cell: (cell[0] != SUBJECT, not cell[1]), default=("", ""))


def image_codes(key: Key, images: Sequence[Path], listings: Sequence[Listing]) -> Iterator[str]:
    """A code for each new image: the one that its path has in the key, which may serve other folders, or a new one."""
    taken = {listing.name for listing in listings}
    free = {Path(absolute): code for code, (_, absolute) in key.places.items() if code not in taken}
    return (free.pop(image, "") or key.codes.new("image") for image in images)


def without_withdrawn(folder: ResultsFolder, inputs: Sequence[Input]) -> Sequence[Input]:
    """The inputs but those of withdrawn patients, who are told by their ids or their files."""
    if not (withdrawn := [source for source in folder.key.sources.values() if source.withdrawn]):
        return inputs
    patients, files = {each.patient for each in withdrawn}, {each.sample for each in withdrawn} - {""}
    kept = [
        each
        for each in inputs
        if masked(Patient(fold(subject_in(each.rows)[1]))) not in patients
        and places.fingerprint(each.path) not in files
    ]
    if len(kept) < len(inputs):
        folder.notices.append(f"Files of withdrawn patients, which were left out: {len(inputs) - len(kept):,}.")
    return kept


def with_shared_columns(
    folder: ResultsFolder, listings: Mapping[int, Listing], given: Mapping[int, Input], carry: Iterable[str]
) -> dict[int, Listing]:
    """The listings with their subjects coded, and with only the columns that may be shared. The key gets the rest.

    Columns of earlier runs are judged again beside the `given` ones, so that none stays by an earlier rule or option.
    """
    key, typed = folder.key, {id_ for id_, each in given.items() if each.rows}
    subjects = _code_subjects(key, listings, typed)
    headings = {listings[id_].source: next(iter(listings[id_].manifest.values())).keys() for id_ in typed}
    rows = {}
    for id_, listing in listings.items():
        # A column that was taken out of a manifest goes from the images that it no longer lists, too.
        kept, own = headings.get(listing.source), subject_in(listing.manifest)[0]
        for side, row in listing.manifest.items():
            names = [name for name in row if kept is None or name in kept or name.removesuffix(DAYS_SUFFIX) in kept]
            rows[id_, side] = {name: row[name] for name in names if name != own}
            rows[id_, side] |= _typed_visits(key, listing, side, names)
    owners = [subjects[id_] for id_, _ in rows]
    day_zero = _day_zero(key, list(rows.values()), owners)
    for id_, listing in listings.items():
        if subjects[id_] in day_zero:  # Another folder of this key may have dates where this one has none.
            key.sources[listing.name] = replace(key.sources[listing.name], day_zero=day_zero[subjects[id_]])
    named = [name + suffix for name in carry for suffix in ("", DAYS_SUFFIX)]
    columns = {name for row in rows.values() for name in row}
    named += [name for name in columns if name.endswith(DAYS_SUFFIX) and time_columns([name])[0]]
    shared = share_columns(list(rows.values()), owners, day_zero, identifiers=key.identifiers(), carry=named)
    folder.notices.extend(shared.notices)
    cells, result = dict(zip(rows, shared.rows, strict=True)), {}
    for (id_, side), row in rows.items():
        # Numbers that an earlier run gave, and whose labels the key lacks, cannot be put in order among new labels.
        numbers = (row.keys() & shared.renumbered) - _typed_visits(key, listings[id_], side, row).keys()
        if any(len(row[name]) < 3 and row[name] != cells[id_, side][name] for name in numbers):
            raise InputError("The visits cannot be put in order among the earlier ones. Give all manifests together.")
    for id_, listing in listings.items():
        code = {heading: subjects[id_]} if (heading := subject_in(listing.manifest)[0]) else {}
        result[id_] = replace(listing, manifest={side: code | cells[id_, side] for side in listing.manifest})
    return result


def _typed_visits(key: Key, listing: Listing, side: str, names: Iterable[str]) -> dict[str, str]:
    """An image's visit as its manifest had it. The folder may hold only its place among the subject's visits."""
    typed = (key.sources[listing.name].statement or Statement()).columns.get(side, {})
    return {name: typed[name] for name in names if name in typed and time_columns([name])[1]}


def _code_subjects(key: Key, listings: Mapping[int, Listing], typed: set[int]) -> dict[int, str]:
    """Each image's subject as a code, by its id. `typed` are the images whose rows are still a manifest's own."""
    known = {
        each.subject: each for each in key.sources.values() if each.subject and each.patient and not each.withdrawn
    }
    by_id = {each.patient.id: each for each in known.values() if each.patient}
    # A spreadsheet may have taken the zeros off an id since. Two spellings in one manifest are two people.
    ids = {fold(subject_in(listings[id_].manifest)[1]) for id_ in typed}
    respelt = {id_key(id_): each for id_, each in by_id.items() if id_ not in ids}
    subjects = {}
    for id_, listing in listings.items():
        text = subject_in(listing.manifest)[1]
        if id_ in typed and is_rounded(text):
            raise InputError(f"In a manifest's column of patients, {ROUNDED}.")
        # Format 1 stored the subjects as they were typed.
        person = (id_ not in typed and known.get(text)) or by_id.get(fold(text))
        person = person or respelt.pop(id_key(fold(text)), Source(""))
        if text and not person.subject:
            person = Source("", subject=key.codes.new(SUBJECT), patient=Patient(fold(text)), as_written=Patient(text))
        by_id[fold(text)] = person
        source = key.sources.get(listing.name) or Source(listing.name)
        key.sources[listing.name] = replace(
            source,
            path=key.places.get(listing.name, ("", ""))[1],
            subject=person.subject,
            patient=person.patient,
            as_written=person.as_written,
            day_zero=source.day_zero if source.subject == person.subject else None,
            statement=Statement(columns={side: dict(row) for side, row in listing.manifest.items()})
            if id_ in typed
            else source.statement,
        )
        subjects[id_] = person.subject
    return subjects


def _day_zero(key: Key, rows: Sequence[Mapping[str, str]], subjects: Sequence[str]) -> dict[str, date]:
    """Each subject's first film. It stays as the key has it, so a film from before it has negative days.

    Where films had no dates, format 2 counted from any date, a birth date too. So the key's must fit the films.
    """
    known = {source.subject: source.day_zero for source in key.sources.values() if source.day_zero}
    zero: dict[str, date] = {}
    counted = set()
    for name in (name for name in dict.fromkeys(name for row in rows for name in row) if any(time_columns([name]))):
        texts = column_texts(rows, name)
        if name.endswith(DAYS_SUFFIX):
            counted |= {subject for subject, text in zip(subjects, texts, strict=True) if text}
            continue
        with suppress(InputError):
            days = zip(read_film_dates(texts, name), subjects, strict=True)
            for day, subject in sorted((day, subject) for day, subject in days if day):
                zero.setdefault(subject, day)
    counted |= {subject for subject, day in zero.items() if subject in known and not is_far(day, [known[subject]])}
    return zero | {subject: day for subject, day in known.items() if subject in counted}
