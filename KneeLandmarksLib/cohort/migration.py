"""Bring a results folder of format 1 to format 2. The database changes in one transaction, or not at all."""

from __future__ import annotations

import json
import re

from ..core.options import ImageOptions
from ..files import atomic
from ..files.outputs import Outputs, file_digest
from ..files.result_names import REPORT_FILE
from ..record import codec
from . import overlays
from .store import SCHEMA, Listing, MarkupsState, Origin, Store


def migrate(store: Store, outputs: Outputs) -> None:
    """Results stay as they are until the next run, which makes them anew and keeps people's work."""
    with store.transaction():
        if store.version != 1:  # Another process was first.
            return
        for statement in SCHEMA:
            store.run(statement)
        films = store.run("SELECT id, name, place, manifest, signature, current, markups, record FROM films")
        for film_id, name, place, manifest, signature, current, markups, film in films:
            entries = store.run("SELECT record FROM knees WHERE film = ? ORDER BY number", film_id)
            record = film and codec.decode(f'{{"film":{film},"entries":[{",".join(text for (text,) in entries)}]}}')[0]
            options = (
                _options(record.spacing.x_mm, record.spacing.source) if record and record.spacing else ImageOptions()
            )
            columns, state = json.loads(manifest), json.loads(markups)
            # Format 1 did not keep where a pixel size came from. A manifest's is the one that must not drop out.
            own = ImageOptions(options.spacing_mm if columns else None)
            origin = Origin("", options, "") if signature else None
            picture, rows = record.picture if record else "", {"": columns} if columns else {}
            listing = Listing(film_id, name, tuple(json.loads(place)), rows, own, 0, origin, picture, "", bool(current))
            store.put_listings([listing])
            ours = tuple(state[key] for key in ("ours", "before") if key in state)
            store.put_markups_state(film_id, MarkupsState(ours, state.get("theirs", "")))
            if record:
                store.put_record(listing, record)
                for file in (overlays.path(outputs.folder, name, limb.id) for limb in record.limbs):
                    if file.is_file() and not overlays.is_sealed(content := file.read_bytes()):
                        atomic.write_bytes(file, overlays.sealed(content), durable=False)
        for name, digest in (
            store.setting("tables", {}) | {REPORT_FILE: file_digest(outputs.folder / REPORT_FILE)}
        ).items():
            outputs.record(name, [digest] if digest else [])
        store.run("DROP TABLE films")
        store.run("DROP TABLE knees")


def _options(width_mm: float, source: str) -> ImageOptions:
    """The options that a `spacing_source` tells of."""
    factor = float(found[1]) if (found := re.search(r"magnification ([\d.]+)", source)) else None
    return ImageOptions(round(width_mm * (factor or 1), 9) if source.startswith("user") else None, magnification=factor)
