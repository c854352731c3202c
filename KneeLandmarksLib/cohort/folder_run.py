"""One run's way through a results folder: which images need work, and what becomes of each result."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..core.errors import InputError
from ..examinations import examination_for
from ..examinations.own import measurements_for
from ..examinations.questions import needed_findings
from ..examinations.upgrade import on_earlier_model, on_new_model
from ..inference.card import read_card
from ..results import overlays, places
from ..results.folder import ResultsFolder, is_results_folder
from ..results.migration import UNCHECKED_COLUMNS
from ..results.options import Options
from ..results.pictures import complete_digests
from ..results.publish import prepare_publishing, publish, undrawn
from ..results.store import Listing, Origin
from ..results.withdrawal import follow_key
from ..study.rows import Row
from . import own_measurements
from .cluster import ClusterPool
from .job import Job, Outcome, software_identity
from .pool import LocalPool, Setup
from .summary import Summary


class Run:
    """A run into the folder `out`, with its workers and its options. `run.start_run` makes one."""

    def __init__(
        self,
        out: Path,
        key: Path | None,
        setup: Setup,
        pool: LocalPool | ClusterPool,
        options: Options,
        progress: Callable[..., None] | None,
    ) -> None:
        self.out, self.options, self._key, self._setup, self._pool = out, options, key, setup, pool
        self.progress = progress or (lambda *_, **__: None)
        self._card = read_card(setup.model)
        self._examination = setup.examination or examination_for(self._card.scheme)
        self.software = software_identity(self._card, self._examination)
        quantities = self._examination.quantities_with(self._card.scheme.quantities)
        self._findings = needed_findings(options["findings"] or (), quantities)
        own = options["measurements"]
        self._measurements = None if own is None else measurements_for(own, self._card.scheme)

    @property
    def carried(self) -> list[str]:
        """The manifests' columns that the user has named, and that a folder for sharing may therefore hold."""
        return [*(self.options["carry"] or ()), *filter(None, [self.options["group_by"]])]

    @contextmanager
    def open_folder(self, inputs: Sequence[Path], *, anonymous: bool = False) -> Iterator[ResultsFolder]:
        """The folder, made if need be and kept from other runs. An anonymous one is checked against its key."""
        is_new = not is_results_folder(self.out)
        if is_new:  # A wrong call makes no folder.
            self._check_places(inputs, self._key, anonymous=anonymous)
        with ResultsFolder(self.out, create=True, key=self._key) as folder, folder.only_run():
            # A call that failed before it listed an image has not decided what kind of folder this is.
            anonymous = anonymous or (
                folder.images.anonymous and bool(folder.store.count() or folder.store.setting("key"))
            )
            self._check_places(inputs, folder.key.path if anonymous else self._key, anonymous=anonymous)
            folder.set_anonymous(anonymous)
            if anonymous:
                follow_key(folder)
            yield folder

    def fill(
        self, folder: ResultsFolder, paths: Mapping[int, Path], described: Container[int], *, renew: bool = False
    ) -> Summary:
        """Process the listed images that have no valid result, close the pool, and write the tables.

        `paths` are this run's images, by id. A manifest has just `described` some of them, and what it said then holds
        whatever picture their files have. With `renew`, the folder's other images join them as far as they can be
        found, and reviewed knees are put on this run's model too.
        """
        others = (each for each in folder.store.listings() if each.id not in paths) if renew else ()
        paths = {**paths, **{each.id: path for each in others if (path := folder.images.find(each))}}
        forget_own = "measurements" in self.options.forgotten
        measurements = own_measurements.for_run(folder, self._measurements, self._card.scheme, forget=forget_own)
        self._remember(folder)
        folder.store.set(UNCHECKED_COLUMNS, False)  # Listing the images has judged them.
        if folder.images.anonymous and not folder.store.setting("anonymous_overlays"):
            # Those of format 1 may show a name.
            overlays.remove_ours(folder.path)
            folder.store.set("anonymous_overlays", True)
        pending = self._plan(folder, paths)
        done = reused = len(paths) - len(pending)
        errors, anonymous = 0, folder.images.anonymous

        def finish() -> list[Row]:
            # The workers go first, so that their memory and the report's never add up.
            self._pool.close()
            self.progress(done, len(paths), errors=errors, stage="writing the tables")
            rows = publish(folder)
            if anonymous:
                folder.store.erase_deleted()
            return [row for row in rows if row.key[0] in paths]

        try:
            self.progress(done, len(paths), errors=errors)
            while pending:
                jobs = [
                    Job(id_, paths[id_], each.all_options, self.software, anonymous, measurements)
                    for id_, each in pending.items()
                ]
                outcomes = self._pool.run(jobs)
                prepare_publishing()
                for job, outcome in outcomes:
                    with folder.films_lock:
                        pending[job.film_id] = self._store(folder, job, outcome, paths, job.film_id in described)
                    if pending[job.film_id].current:
                        del pending[job.film_id]
                        done, errors = done + 1, errors + bool(outcome.record.error)
                        self.progress(done, len(paths), errors=errors)
        except KeyboardInterrupt:
            finish()
            raise
        if renew:
            _renew_reviewed(folder)
        rows = finish()
        # An image that is gone cannot be finished, and may have been met under another name.
        unfinished = (each for each in folder.store.listings() if not (each.current or each.copy_of))
        if waiting := sum(map(bool, map(folder.images.find, unfinished))):
            folder.notices.append(f"Not in the tables: {waiting:,} from an interrupted run. Run its command again.")
        if anonymous:
            folder.notices.append(f"The key is {folder.key.path}. Keep it, and never share it with the results.")
        return Summary.of(folder.path, rows, folder.notices, images=len(paths), reused=reused)

    def _check_places(self, inputs: Sequence[Path], key: Path | None, *, anonymous: bool) -> None:
        if key and not anonymous:
            raise InputError("Only a study or an anonymous folder has a key. Add --anonymous.")
        if key and places.lies_in(key, self.out):
            raise InputError("The key must lie outside the results folder, or that could not be shared. Give --key.")
        if anonymous and any(places.lies_in(path, self.out) for path in inputs):
            raise InputError("The results folder must hold neither images nor a manifest, or it could not be shared.")

    def _remember(self, folder: ResultsFolder) -> None:
        model, examination = self._setup.model, self._setup.examination
        if model:
            folder.images.remember_model(self._card.identity, model)
        if folder.images.anonymous and folder.key.notes.id:
            folder.store.set("key", folder.key.notes.id)
        names = {"model": model and self._card.identity, "examination": examination and examination.name}
        self.options.save(folder.path, **names, measurements=None, findings=list(self._findings) or None)
        folder.notices.extend(self.options.notices)
        if self._findings:
            folder.notices.append(
                f"These counts and the report are of {', '.join(self._findings)} only. The tables have all."
            )

    def _plan(self, folder: ResultsFolder, paths: Mapping[int, Path]) -> dict[int, Listing]:
        """The images to process, with this run's options. Until then their old results leave the tables."""
        without_picture, pending, changed = undrawn(folder), {}, []
        for was in folder.store.listings():
            if was.id not in paths:
                now = replace(was, run_options=was.run_options and self.options.without_forgotten(was.run_options))
            else:
                now = replace(was, run_options=self.options.for_image(was.run_options))
                is_valid = was.origin and was.origin == Origin(
                    places.stamp(paths[was.id]), now.all_options, self.software
                )
                now = replace(now, current=bool(is_valid) and not was.copy_of)
                if not is_valid or was.id in without_picture:
                    pending[was.id] = now
            changed += [now] if now != was else []
        with folder.store.transaction():
            folder.store.put_listings(changed)
        return {id_: pending[id_] for id_ in paths if id_ in pending}

    def _store(
        self, folder: ResultsFolder, job: Job, outcome: Outcome, given: Container[int], is_described: bool
    ) -> Listing:
        """Store a result. It is not `current` if its picture turns out to need other options than the job had."""
        record = replace(outcome.record, model=self._card.identity, examination=self._examination.name)
        if not record.error:
            complete_digests(folder.store, folder.images, job.film_id, job.path, record)
        listing, moved = replace(folder.store.listings(job.film_id)[0], copy_of=""), None
        if record.error:
            # By its fingerprint, a damaged file that is renamed keeps its one row.
            fingerprint = listing.fingerprint or places.fingerprint(job.path)
            listing = replace(listing, origin=None, fingerprint=fingerprint, current=True)
        else:
            # In a study, a file that has moved keeps its code, so one that is gone is another patient's or a copy.
            if record.picture != listing.picture and not folder.store.setting("study"):
                moved = _gone(folder, record.picture, given)
            if moved:
                folder.repair(moved)
                listing = replace(listing, run_options=self.options.for_image(moved.run_options))
            if not is_described and (moved or listing.picture not in ("", record.picture)):
                # What a manifest said belongs to the picture too, and not to the path.
                said = moved or Listing(0, "")
                listing = replace(listing, manifest=said.manifest, options=said.options, source=said.source)
            listing = replace(
                listing,
                origin=Origin(outcome.stamp, job.options, job.software),
                picture=record.picture,
                fingerprint=outcome.fingerprint,
                lossy=record.lossy,
                current=listing.all_options == job.options,
            )
        folder.put_result(listing, record, outcome.overlays, moved_from=moved)
        if moved:
            folder.forget(moved)
        return listing


def _renew_reviewed(folder: ResultsFolder) -> None:
    """Give reviewed knees the values of their image's latest model, wherever no person has put theirs."""
    left = []
    for listing in folder.store.reviewed():
        folder.repair(listing)
        if (record := folder.store.record(listing.id)) and on_earlier_model(record):
            left += [listing.name] * len(on_earlier_model(folder.change(listing.id, on_new_model)))
    if left:
        folder.notices.append(
            f"Reviewed knees that stay on an earlier model, since this one misses them or fits them quite differently: "
            f"{len(left):,} ({', '.join(left[:5])}{' and more' if left[5:] else ''})."
        )


def _gone(folder: ResultsFolder, picture: str, given: Container[int]) -> Listing | None:
    """An image outside this run that had this picture, and whose file is not to be found."""
    others = folder.store.listings_of(picture, besides=given)
    return next((listing for listing in others if not os.path.lexists(folder.images.locate(listing) or "")), None)
