"""Bring a results folder of an earlier format to the present one, in one transaction or not at all."""

from __future__ import annotations

import json
import re
from dataclasses import replace

from ..core.options import ImageOptions
from ..files import atomic
from ..files.outputs import Outputs, file_digest
from ..files.result_names import REPORT_FILE
from ..record import codec
from . import overlays
from .store import FORMAT_VERSION, PICTURE_INDEX, SCHEMA, Listing, MarkupsState, Origin, Store


def migrate(store: Store, outputs: Outputs | None) -> None:
    """Results stay as they are until the next run, which makes them anew and keeps people's work.

    Without `outputs`, no file but the store is touched.
    """
    with store.transaction():
        if store.version == 1:
            _from_format_1(store, outputs)
        elif store.version == 2:
            _from_format_2(store)
    if outputs and store.setting("anonymous"):
        store.erase_deleted()


def _from_format_2(store: Store) -> None:
    kept_mm = {id_: json.loads(text).get("kept_mm") for id_, text in store.run("SELECT id, listing FROM images")}
    for listing in store.listings():
        # The options of its last run are those of its result that no manifest gave.
        used = vars(listing.origin.options) if listing.origin else {"spacing_mm": kept_mm[listing.id]}
        of_run = ImageOptions(**{name: value for name, value in used.items() if getattr(listing.options, name) is None})
        if listing.origin or kept_mm[listing.id]:
            store.run(
                "UPDATE images SET listing = ? WHERE id = ?",
                codec.to_json(replace(listing, run_options=of_run)),
                listing.id,
            )
    store.run("DROP INDEX touched_pictures")
    store.run(PICTURE_INDEX)
    store.run(f"PRAGMA user_version = {FORMAT_VERSION}")


def _from_format_1(store: Store, outputs: Outputs | None) -> None:
    for statement in SCHEMA:
        store.run(statement)
    films = store.run("SELECT id, name, place, manifest, signature, current, markups, record FROM films")
    for film_id, name, place, manifest, signature, current, markups, film in films:
        entries = store.run("SELECT record FROM knees WHERE film = ? ORDER BY number", film_id)
        record = film and codec.decode(f'{{"film":{film},"entries":[{",".join(text for (text,) in entries)}]}}')[0]
        options = _options(record.spacing.x_mm, record.spacing.source) if record and record.spacing else ImageOptions()
        columns, state = json.loads(manifest), json.loads(markups)
        listing = Listing(
            film_id,
            name,
            tuple(json.loads(place)),
            manifest={"": columns} if columns else {},
            origin=Origin("", options, "") if signature else None,
            picture=record.picture if record else "",
            current=bool(current),
            run_options=options,
        )
        store.put_listings([listing])
        ours = tuple(state[key] for key in ("ours", "before") if key in state)
        store.put_markups_state(film_id, MarkupsState(ours, state.get("theirs", "")))
        if record:
            store.put_record(listing, record)
    if outputs:
        _mark_as_ours(store, outputs)
    store.run("DROP TABLE films")
    store.run("DROP TABLE knees")


def _mark_as_ours(store: Store, outputs: Outputs) -> None:
    """Seal the overlays and record the tables, so that no run takes them for somebody else's."""
    for item in store.items(outdated_too=True):
        file = overlays.path(outputs.folder, item.name, item.key[1])
        if file.is_file() and not overlays.is_sealed(content := file.read_bytes()):
            atomic.write_bytes(file, overlays.sealed(content), durable=False)
    digests = store.setting("tables", {}) | {REPORT_FILE: file_digest(outputs.folder / REPORT_FILE)}
    for name, digest in digests.items():
        outputs.record(name, [digest] if digest else [])


def _options(width_mm: float, source: str) -> ImageOptions:
    """The options that a `spacing_source` tells of."""
    factor = float(found[1]) if (found := re.search(r"magnification ([\d.]+)", source)) else None
    return ImageOptions(round(width_mm * (factor or 1), 9) if source.startswith("user") else None, magnification=factor)
