"""One run's way through a results folder: which images need work, and what becomes of each result."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import replace

from ..core.errors import InputError
from ..core.options import ImageOptions
from ..examinations import examination_for
from ..examinations.own import Measurements, measurements_for
from ..files.inputs import Input
from ..inference.card import read_card
from ..results import overlays, places
from ..results.folder import ResultsFolder
from ..results.pictures import complete_digests
from ..results.publish import draw_missing_overlays, publish, read_picture, undrawn
from ..results.store import Listing, Origin
from ..study.rows import Row
from . import own_measurements
from .cluster import ClusterPool
from .job import Job, Outcome, software_identity
from .pool import LocalPool
from .summary import Summary


class Run:
    """`options` hold for every image, where no manifest says otherwise. The rest are those of `detect_cohort`."""

    def __init__(
        self,
        pool: LocalPool | ClusterPool,
        options: ImageOptions,
        progress: Callable[..., None] | None,
        measurements: Measurements | None = None,
    ) -> None:
        self._pool, self._options, self._progress = pool, options, progress
        self._card = read_card(pool.setup.model)
        self._examination = pool.setup.examination or examination_for(self._card.scheme)
        self._software = software_identity(self._card, self._examination)
        self._measurements = None if measurements is None else measurements_for(measurements, self._card.scheme)

    def fill(self, folder: ResultsFolder, inputs: Sequence[Input], listings: Sequence[Listing]) -> Summary:
        """Process the registered inputs that have no valid result, close the pool, and write the tables."""
        given = {listing.id: each for listing, each in zip(listings, inputs, strict=True)}
        measurements = own_measurements.for_run(folder, self._measurements, self._card.scheme)
        _redraw_unsafe_overlays(folder, given)
        pending = self._plan(folder, listings, given)
        done = reused = len(given) - len(pending)
        errors, anonymous = 0, folder.images.anonymous

        def report(**extra: str) -> None:
            if self._progress:
                self._progress(done, len(given), errors=errors, **extra)

        def finish() -> list[Row]:
            # The workers go first, so that their memory and the report's never add up.
            self._pool.close()
            report(stage="writing the tables")
            return [row for row in publish(folder) if row.key[0] in given]

        try:
            report()
            while pending:
                jobs = [
                    Job(id_, given[id_].path, self._for(each), self._software, anonymous, measurements)
                    for id_, each in pending.items()
                ]
                for job, outcome in self._pool.run(jobs):
                    del pending[job.film_id]
                    listing = self._store(folder, job, outcome, given)
                    if not listing.current:
                        pending[listing.id] = listing
                        continue
                    done, errors = done + 1, errors + bool(outcome.record.error)
                    report()
        except KeyboardInterrupt:
            finish()
            raise
        rows = finish()
        # An image that is gone cannot be finished, and may have been met under another name.
        unfinished = (folder.images.locate(listing) for listing in folder.store.listings() if not listing.current)
        if waiting := sum(os.path.lexists(path or "") for path in unfinished):
            folder.notices.append(f"Not in the tables: {waiting:,} from an interrupted run. Run its command again.")
        if anonymous and (key := folder.images.key).is_relative_to(folder.path):
            folder.notices.append(
                f"{key.name} links the codes to paths and ids. Take it out before you share the folder."
            )
        return Summary.of(folder.path, rows, folder.notices, images=len(given), reused=reused)

    def _for(self, listing: Listing) -> ImageOptions:
        return listing.options.before(self._options).before(ImageOptions(listing.kept_mm))

    def _plan(self, folder: ResultsFolder, listings: Sequence[Listing], given: dict[int, Input]) -> dict[int, Listing]:
        """The images to process. Until then their old results leave the tables."""
        without_picture, pending, changed, uncalibrated = undrawn(folder), {}, [], 0
        for listing in listings:
            was, now = listing.origin, self._for(listing)
            is_valid = bool(was and was == Origin(places.stamp(given[listing.id].path), now, self._software))
            if not is_valid or listing.id in without_picture:
                pending[listing.id] = listing
            if is_valid != listing.current:
                changed.append(replace(listing, current=is_valid))
            uncalibrated += bool(was and now.before(was.options) != now)
        with folder.store.transaction():
            folder.store.put_listings(changed)
        if uncalibrated:
            folder.notices.append(
                f"{uncalibrated:,} image(s) had a pixel size, magnification, side or mirroring in an earlier run that "
                "this one does not give, and were measured without it."
            )
        return pending

    def _store(self, folder: ResultsFolder, job: Job, outcome: Outcome, given: dict[int, Input]) -> Listing:
        """Store a result. It is not `current` if its picture turns out to need other options than the job had."""
        record = replace(outcome.record, model=self._card.identity, examination=self._examination.name)
        if not record.error:
            with folder.films_lock:
                complete_digests(folder.store, folder.images, job.film_id, job.path, record)
        (listing,), moved = folder.store.listings(job.film_id), None
        if record.error:
            # By its fingerprint, a damaged file that is renamed keeps its one row.
            fingerprint = listing.fingerprint or places.fingerprint(job.path)
            listing = replace(listing, origin=None, fingerprint=fingerprint, current=True)
        else:
            if record.picture != listing.picture and (moved := _gone(folder, record.picture, given)):
                folder.repair(moved)
            if not given[listing.id].rows and (moved or listing.picture not in ("", record.picture)):
                # What a manifest said belongs to the picture too, and not to the path.
                said = moved or Listing(0, "")
                listing = replace(
                    listing, manifest=said.manifest, options=said.options, source=said.source, kept_mm=said.kept_mm
                )
            if self._options.spacing_mm:
                listing = replace(listing, kept_mm=None)
            origin, current = Origin(outcome.stamp, job.options, job.software), self._for(listing) == job.options
            listing = replace(
                listing, origin=origin, picture=record.picture, fingerprint=outcome.fingerprint, current=current
            )
        folder.put_result(listing, record, outcome.overlays, moved_from=moved)
        if moved:
            folder.forget(moved)
        return listing


def _redraw_unsafe_overlays(folder: ResultsFolder, given: Container[int]) -> None:
    """An anonymous folder of format 1 has overlays that may show a name. The run itself redraws those of `given`."""
    if not folder.images.anonymous or folder.store.setting("anonymous_overlays"):
        return
    with folder.films_lock:
        overlays.remove_ours(folder.path)
        folder.store.set("anonymous_overlays", True)
    for listing in (listing for listing in folder.store.listings() if listing.id not in given):
        if (record := folder.store.record(listing.id)) and record.shown:
            with suppress(InputError):
                draw_missing_overlays(folder, listing, read_picture(folder, listing, record))


def _gone(folder: ResultsFolder, picture: str, given: Container[int]) -> Listing | None:
    """An image outside this run that had this picture, and whose file is not to be found."""
    others = (listing for listing in folder.store.listings_of(picture) if listing.id not in given)
    return next((listing for listing in others if not os.path.lexists(folder.images.locate(listing) or "")), None)
