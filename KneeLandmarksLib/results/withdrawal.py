"""Taking a patient out of a study or an anonymous folder for good, and checking that a key is the folder's own."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError
from ..core.radiograph import sampled_digest
from ..files.ids import id_key
from ..study.pseudonyms import fold
from ..study.source import Source, masked
from .anonymous import subject_in
from .folder import ResultsFolder
from .publish import publish
from .study import read_study, write_study


def withdraw(
    folder: str | os.PathLike[str], subjects: str | Iterable[str], *, key: str | os.PathLike[str] | None = None
) -> list[str]:
    """Delete patients' films, values, readings and columns from a folder, and their names and paths from its key.

    Their codes are never given again, and later runs leave their files out. Other folders of the same key follow at
    their next run. Returns what the user should be told.

    Args:
        folder: A study, or a folder made with `anonymous`.
        subjects: Codes such as `subject_0007`, or the hospital's ids.
        key: The folder's key, if it does not lie beside the folder.
    """
    with ResultsFolder(folder, key=Path(key) if key else None) as results, results.only_run():
        if not results.images.anonymous:
            raise InputError(f"{folder} is no study, nor anonymous. Run detect into a new folder without those films.")
        results.key.require()
        names = [subjects] if isinstance(subjects, str) else subjects
        named = {_subject_named(results, text, number) for number, text in enumerate(names, 1)}
        follow_key(results, named)
        publish(results)
        results.store.erase_deleted()
        notices = [*results.notices, f"Withdrawn: {', '.join(sorted(named))}."]
        if results.outputs.aside_folder.is_dir():
            notices.append(f"Edited files in {results.outputs.aside_folder} may still hold their values.")
        return notices


def follow_key(folder: ResultsFolder, withdrawing: Collection[str] = ()) -> None:
    """Refuse a key that is not this folder's, and take out the subjects that it has as withdrawn, or is to have.

    A subject whose rows have all been deleted from the key counts as withdrawn, unless people's work would be lost.
    """
    key, files = folder.key, _files_of(folder)
    if files:
        key.require()
    lost = {file.subject for file in files if file.code not in key.sources}
    others = (file for file in files if (own := key.sources.get(file.code)) and file.sample not in ("", own.sample))
    if (key.notes.id and folder.store.setting("key") not in (None, key.notes.id)) or (
        folder.store.setting("study") and any(others)
    ):
        raise InputError(f"The key {key.path} belongs to another folder. Name this folder's key with --key.")
    if unexplained := sorted(each for each in lost - {*withdrawing} if not _was_deleted(folder, each, files)):
        advice = f" If patients have withdrawn, run `withdraw` with {', '.join(unexplained[:5])}."
        raise InputError(
            f"The key {key.path} lacks files of this folder. If it is out of date or another folder's, name the right "
            f"one with --key.{advice if unexplained[0] else ''}"
        )
    leaving = {*withdrawing, *lost} | {source.subject for source in key.sources.values() if source.withdrawn}
    if not leaving:
        return
    listings = {listing.name: listing for listing in folder.store.listings()}
    gone = {file.code: file for file in files if file.subject in leaving}
    for source in [*key.sources.values(), *gone.values()]:
        if source.subject in leaving and not (own := key.sources.get(source.code, source)).withdrawn:
            if own.code in gone and own.code not in listings and own.path:
                _unshelve(folder, folder.images.picture_in(Path(own.path)))
            sample, patient = own.sample or gone.get(own.code, own).sample, own.patient and masked(own.patient)
            key.sources[own.code] = Source(own.code, "", sample, source.subject, patient, withdrawn=True)
            key.places.pop(own.code, None)
    # The key first: whatever interrupts the rest, the next run finishes it.
    key.write()
    for listing in (listings[code] for code in gone.keys() & listings):
        folder.forget(listing)
        _unshelve(folder, listing.picture)
    if study := read_study(folder.store):
        write_study(folder.store, replace(study, entries=[each for each in study.entries if each.code not in gone]))
    if deleted := sorted(lost - {*withdrawing}):
        folder.notices.append(f"Withdrawn, since their rows were deleted from the key: {', '.join(deleted)}.")


def _files_of(folder: ResultsFolder) -> list[Source]:
    """What the folder itself knows of each of its files: its code, its subject's, and something to know it again by."""
    if study := read_study(folder.store):
        # A copy that has lost its patient's id is still that patient's picture.
        subjects = {each.code: each.subject for each in study.entries}
        return [
            Source(each.code, "", each.sample, subjects.get(each.duplicate_of, each.subject)) for each in study.entries
        ]
    listings = folder.store.listings()
    return [Source(each.name, sample=each.fingerprint, subject=subject_in(each.manifest)[1]) for each in listings]


def _was_deleted(folder: ResultsFolder, subject: str, files: list[Source]) -> bool:
    """Whether the key once had a subject and has nothing of them now, and nobody has worked on their films."""
    codes = {file.code for file in files if file.subject == subject}
    if not subject or not codes.isdisjoint(folder.key.sources) or not all(map(folder.key.codes.has_given, codes)):
        return False
    records = (folder.store.record(listing.id) for listing in folder.store.listings() if listing.name in codes)
    return not any(record and record.touched for record in records)


def _subject_named(folder: ResultsFolder, text: str, number: int) -> str:
    sources = [source for source in (*folder.key.sources.values(), *_files_of(folder)) if source.subject]
    found = {source.subject for source in sources if source.subject == fold(text)} or {
        source.subject for source in sources if source.patient and id_key(source.patient.id) == id_key(fold(text)) != ""
    }
    if len(found) != 1:
        problem = (
            f"is the id of {' and '.join(sorted(found))}. Give the code" if found else "is no code or id of this folder"
        )
        raise InputError(f"Subject {number} {problem}. Nobody was withdrawn.")
    return found.pop()


def _unshelve(folder: ResultsFolder, picture: str) -> None:
    for digest in (picture, sampled_digest(picture)):
        folder.store.unshelve(digest)
