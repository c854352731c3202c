"""Bring a results folder of an earlier format to the present one, in one transaction or not at all."""

from __future__ import annotations

import json
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..core.options import ImageOptions
from ..files import atomic
from ..files.outputs import Outputs, file_digest
from ..files.result_names import KEY_FILE, REPORT_FILE, SET_ASIDE, default_key
from ..record import codec
from . import overlays
from .places import lies_in
from .store import FORMAT_VERSION, PICTURE_INDEX, SCHEMA, Listing, MarkupsState, Origin, Store

# The setting that stands until the columns of a shareable folder have been judged by the present rule.
UNCHECKED_COLUMNS = "unchecked_columns"


def migrate(store: Store, outputs: Outputs | None) -> None:
    """Results stay as they are until the next run, which makes them anew and keeps people's work.

    Without `outputs`, no file but the store is touched.
    """
    with store.transaction():
        if store.version == 1:
            _from_format_1(store, outputs)
        elif store.version == 2:
            _from_format_2(store)
        if store.setting("anonymous"):
            store.set(UNCHECKED_COLUMNS, True)
            store.set("published", None)
    if outputs and store.setting("anonymous"):
        store.erase_deleted()


def move_out_key(store: Store, outputs: Outputs, key: Path, *, read_only: bool) -> Path:
    """Move an anonymous folder's key to `key`. Formats 1 and 2 kept it inside, and people put it back there.

    Returns where the key then is. It stays inside if the folder is only read, or nothing can be written beside it.
    """
    inside = outputs.folder / KEY_FILE
    if not inside.is_file() or store.setting("study"):
        return key
    key = default_key(outputs.folder) if lies_in(key, outputs.folder) else key
    with suppress(OSError):
        if not read_only:
            moved = shutil.move(inside, outputs.aside(KEY_FILE) if key.exists() else key, shutil.copyfile)
            outputs.notices.append(f"{KEY_FILE} is now {moved}, outside the folder.")
    return inside if inside.is_file() else key


def move_out_edited_files(outputs: Outputs) -> None:
    """Formats 1 and 2 also set an anonymous folder's edited files aside inside it."""
    if (inside := outputs.folder / SET_ASIDE).is_dir():
        try:
            for file in sorted(inside.iterdir()):
                shutil.move(file, outputs.aside(re.sub(r"^\d+_", "", file.name)), shutil.copyfile)
            inside.rmdir()
            outputs.notices.append(f"{SET_ASIDE}/ is now {outputs.aside_folder}, outside the folder.")
        except OSError as error:
            outputs.notices.append(f"{SET_ASIDE}/ cannot be moved out: {error.strerror}. Do not share it.")


def _from_format_2(store: Store) -> None:
    kept_mm = {id_: json.loads(text).get("kept_mm") for id_, text in store.run("SELECT id, listing FROM images")}
    for listing in store.listings():
        # The options of its last run are those of its result that no manifest gave.
        used = vars(listing.origin.options) if listing.origin else {"spacing_mm": kept_mm[listing.id]}
        of_run = ImageOptions(**{name: value for name, value in used.items() if getattr(listing.options, name) is None})
        if listing.origin or kept_mm[listing.id]:
            text = codec.to_json(replace(listing, run_options=of_run))
            store.run("UPDATE images SET listing = ? WHERE id = ?", text, listing.id)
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
