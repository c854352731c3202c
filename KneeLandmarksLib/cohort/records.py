"""Films and their entries as plain JSON values, and back, without loss."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..files.knee_records import knee_from_record, knee_to_record, spacing_from_record, spacing_to_record
from .film import Entry, FilmResult


def entry_to_record(entry: Entry) -> dict[str, Any]:
    """A knee with its review."""
    return {
        "id": entry.id,
        "automatic": entry.automatic and knee_to_record(entry.automatic),
        "kept": entry.kept and knee_to_record(entry.kept),
        "verdict": entry.verdict,
        "reviewer": entry.reviewer,
        "edits": dict(entry.edits),
    }


def entry_from_record(record: Mapping[str, Any]) -> Entry:
    """The inverse of `entry_to_record`."""
    automatic, kept = (record[key] and knee_from_record(record[key]) for key in ("automatic", "kept"))
    return Entry(record["id"], automatic, kept, record["verdict"], record["reviewer"], record["edits"])


def film_to_record(film: FilmResult) -> dict[str, Any]:
    """A film without its entries."""
    return {
        "error": film.error,
        "model": film.model,
        "spacing": spacing_to_record(film.spacing),
        "aspect": float(film.aspect),
        "magnification": film.magnification,
        "pixel_to_lps": film.pixel_to_lps.tolist(),
        "pixel_digest": film.pixel_digest,
    }


def film_from_record(record: Mapping[str, Any], entries: tuple[Entry, ...]) -> FilmResult:
    """The inverse of `film_to_record`."""
    spacing = spacing_from_record(record["spacing"])
    return FilmResult(entries, **{**record, "spacing": spacing, "pixel_to_lps": np.array(record["pixel_to_lps"])})
