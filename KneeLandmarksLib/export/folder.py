"""Going through the reviewed knees of a results folder or a study, for any kind of export."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

from filelock import Timeout

from .. import __version__
from ..cohort.films import IMAGE_NOT_FOUND, named_listings
from ..cohort.pool import LocalPool, default_jobs
from ..cohort.run import TIMEOUT_S, StrPath
from ..core.errors import InputError, check_positive
from ..examinations.revision import blinded_code
from ..files.outputs import Outputs
from ..files.tables import write_table
from ..record import codec
from ..results import places
from ..results.folder import ResultsFolder, is_results_folder
from ..results.locks import lock
from ..results.store import Listing
from .exporter import Exporter, Film, Made
from .journal import Journal


class LeftOut(NamedTuple):
    """A knee that was not exported or, with no `knee`, an image without one. `failed` marks what the user can mend."""

    image: str
    knee: int | None
    side: str | None
    reason: str
    failed: bool = False


@dataclass(frozen=True)
class ExportSummary:
    """How many `images` and `knees` an export's `folder` holds, and how many of the images it had already."""

    folder: Path
    images: int
    knees: int
    reused: int
    left_out: tuple[LeftOut, ...]
    notices: tuple[str, ...]


def left_out_file(kind: str) -> str:
    """The name of the table of what an export left out."""
    return f"{kind}_left_out.csv"


def export_folder(
    exporter: Exporter,
    results: StrPath,
    out: StrPath,
    *,
    key: StrPath | None = None,
    jobs: int | None = None,
    progress: Callable[..., None] | None = None,
) -> ExportSummary:
    """Export the knees of a results folder or a study as their readers left them. The folder is not changed.

    Run again, it makes only what has changed, and removes its files of knees that are now rejected or withdrawn.

    Args:
        exporter: The kind of export, with its options.
        results: The results folder or the study.
        out: Where the files go. It must not lie in a results folder.
        key: The key of a study or an anonymous folder, if it does not lie beside it.
        jobs: How many worker processes to use. The default is one for each core, up to four.
        progress: Called with how many images are done, and how many there are.
    """
    check_positive(jobs=jobs)
    outputs = Outputs(Path(os.path.realpath(out)))
    with ResultsFolder(results, key=Path(key) if key else None, read_only=True) as folder, ExitStack() as stack:
        if folder.images.anonymous:
            folder.key.require()
        stack.enter_context(_claimed(outputs, exporter))
        export = _Export(exporter, folder, Journal(outputs, exporter.kind, private=exporter.private), progress)
        waiting = export.jobs()
        if first := next(waiting, None):
            pool = stack.enter_context(closing(LocalPool(_Setup(exporter), jobs or default_jobs())))
            for job, made in pool.run(chain([first], waiting)):
                export.put(job, made)
        return export.finish(outputs)


def _claimed(outputs: Outputs, exporter: Exporter) -> ExitStack:
    """Make the export's folder, and keep other exports out of it."""
    out, stack = outputs.folder, ExitStack()
    if inside := next(filter(is_results_folder, (out, *out.parents)), None):
        why = " These files hold patient details, and a results folder may be shared." if exporter.private else ""
        raise InputError(f"{inside} is a results folder. Export to a folder outside it.{why}")
    outputs.refuse_foreign([*exporter.tables, left_out_file(exporter.kind)])
    try:
        out.mkdir(parents=True, exist_ok=True)
        stack.enter_context(lock(out / ".export.lock").acquire(timeout=0))
    except Timeout:
        raise InputError(f"Another export is writing to {out}. Wait for it, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write to the folder {out}: {error.strerror}.") from None
    return stack


@dataclass(frozen=True)
class _Job:
    film: Film
    state: str
    software: str = __version__

    def failed(self, message: str) -> str:
        return message


@dataclass(frozen=True)
class _Setup:
    """What a worker of the pool runs."""

    exporter: Exporter
    timeout_s: float = TIMEOUT_S
    software: str = __version__

    def processor(self) -> Self:
        return self

    def process(self, job: _Job) -> Made | str:
        """A film's files, or why there are none."""
        try:
            return self.exporter.make(job.film)
        except InputError as error:
            return str(error)
        except Exception as error:
            # Its text may quote a path or a header.
            return f"Exporting it failed ({type(error).__name__})."


@dataclass
class _Export:
    """One run of an export. `kept` has how many knees of each film are in it, by the film's name."""

    exporter: Exporter
    folder: ResultsFolder
    journal: Journal
    progress: Callable[..., None] | None
    kept: dict[str, int] = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)
    reused: int = 0
    done: int = 0

    def __post_init__(self) -> None:
        self.listings = named_listings(self.folder)
        if self.exporter.blinded:
            # The files' times would tell the order of the visits.
            self.listings.sort(key=lambda pair: self._name(pair[1]))

    def jobs(self) -> Iterator[_Job]:
        """The films that need work. All others are counted as done on the way."""
        for image, listing in self.listings:
            film, left_out = self._film(image, listing)
            self.left_out += left_out
            if not film.knees:
                self._count()
            elif film.path is None:
                self._fail(film, IMAGE_NOT_FOUND)
            elif self.journal.is_done(film.name, state := self._state(film, film.path)):
                self.reused += 1
                self._keep(film)
            else:
                yield _Job(film, state)

    def put(self, job: _Job, made: Made | str) -> None:
        """Write what a worker made."""
        if isinstance(made, str):
            return self._fail(job.film, made)
        try:
            self.journal.put(job.film.name, job.state, made)
        except InputError as error:
            return self._fail(job.film, str(error))
        return self._keep(job.film)

    def finish(self, outputs: Outputs) -> ExportSummary:
        """Remove what is out of date, and write the tables."""
        self.journal.keep_only(self.kept)
        listed = [(image, listing) for image, listing in self.listings if self.kept.get(self._name(listing))]
        notes = {name: self.journal.entries[name].notes for name in (self._name(listing) for _, listing in listed)}
        self.exporter.finish(outputs, notes, (self._film(*pair)[0] for pair in listed))
        left_out = sorted(self.left_out, key=lambda each: (each.image, each.knee or 0))
        if left_out and not self.exporter.blinded:
            with outputs.replacing(left_out_file(self.exporter.kind)) as path:
                write_table(path, LeftOut._fields[:-1], (each[:-1] for each in left_out))
        else:
            outputs.remove(left_out_file(self.exporter.kind))
        reused, knees = min(self.reused, len(listed)), sum(self.kept.values())
        return ExportSummary(outputs.folder, len(listed), knees, reused, tuple(left_out), tuple(outputs.notices))

    def _name(self, listing: Listing) -> str:
        return blinded_code(listing.id, listing.picture, 0) if self.exporter.blinded else listing.name

    def _film(self, image: str, listing: Listing) -> tuple[Film, list[LeftOut]]:
        film = replace(Film.of(self.folder, listing, image), name=self._name(listing))
        if not (knees := film.knees):
            return film, [LeftOut(image, None, None, film.sheet.record.error or "No knee was found on it.")]
        reasons = {each.number: self.exporter.why_not(film, each) for each in knees}
        left_out = [LeftOut(image, each.number, each.row.side, why) for each in knees if (why := reasons[each.number])]
        return replace(film, knees=tuple(each for each in knees if not reasons[each.number])), left_out

    def _state(self, film: Film, path: Path) -> str:
        """Changes whenever the film's files may."""
        exporter, sheet = self.exporter, film.sheet
        software = __version__, exporter.version, exporter
        source = sheet.image, sheet.manifest, places.stamp(path), codec.encode(sheet.record)
        return hashlib.sha256(ascii((software, source, film.options, film.model, film.needed)).encode()).hexdigest()

    def _keep(self, film: Film) -> None:
        reasons = self.journal.entries[film.name].left_out
        lost = [each for each in film.knees if each.number in reasons]
        self.left_out += [LeftOut(film.sheet.image, each.number, each.row.side, reasons[each.number]) for each in lost]
        self.kept[film.name] = len(film.knees) - len(lost)
        self._count()

    def _fail(self, film: Film, reason: str) -> None:
        self.left_out += [LeftOut(film.sheet.image, each.number, each.row.side, reason, True) for each in film.knees]
        self._count()

    def _count(self) -> None:
        self.done += 1
        if self.progress:
            self.progress(self.done, len(self.listings))
