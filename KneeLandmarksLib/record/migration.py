"""Records of format 1 as the JSON values of format 2. Format 1 kept a knee's last state and no readings."""

from __future__ import annotations

from typing import Any

from ..core.knee import FEMORAL_MARGIN, TIBIAL_MARGIN
from .record import OUTSIDE

Plain = dict[str, Any]
# What the points of a markups file called their curves.
CURVES_OF_VERSION_1 = {"femur": FEMORAL_MARGIN, "tibia": TIBIAL_MARGIN}


def from_version_1(fields: Plain) -> Plain:
    """A point's description in a markups file, a node's attribute in a scene, or a results folder's film."""
    fields = dict(fields)
    if "knee" in fields:
        knee, notes = fields.pop("knee"), fields.pop("notes")
        edits = dict.fromkeys(filter(None, notes.get("edited", "").split(";")), OUTSIDE)
        # A knee that was edited before it was exported no longer holds the model's answer.
        entry = {"id": 1, "automatic": None if edits else knee, "kept": knee, "edits": edits}
        entries = [entry | {"verdict": notes.get("review", ""), "reviewer": ""}]
        film = {"model": notes.get("model", ""), "pixel_digest": notes.get("picture", ""), "spacing": knee["spacing"]}
        film |= {"aspect": fields.pop("aspect"), "pixel_to_lps": [*fields.pop("pixel_to_lps"), [0, 0, 0, 1]]}
    else:
        film, entries = fields.pop("film"), [fields.pop("entry")] if "entry" in fields else fields.pop("entries")
    record = film | {"picture": film["pixel_digest"], "spacing": _spacing(film["spacing"])}
    limbs = [_limb(entry, film["model"]) for entry in entries]
    return fields | {"format_version": 2, "record": record | {"limbs": limbs}}


def is_calibrated(source: str) -> bool:
    """`Spacing.calibrated` for a size that was stored without it, and only with the words of its `spacing_source`."""
    return "calibrated" in source.replace("uncalibrated", "")


def _limb(entry: Plain, model: str) -> Plain:
    automatic, kept = (
        knee and knee | {"spacing": _spacing(knee["spacing"]), "model": model}
        for knee in (entry["automatic"], entry["kept"])
    )
    acts = [
        {"who": who, "changed": [name for name, editor in entry["edits"].items() if editor == who]}
        for who in dict.fromkeys(entry["edits"].values())
    ]
    if entry["verdict"]:
        acts.append({"who": entry["reviewer"], "verdict": entry["verdict"]})
    readings = [act | {"when": "", "base": count, "knee": kept} for count, act in enumerate(acts)]
    return {"id": entry["id"], "automatic": automatic, "readings": readings}


def _spacing(spacing: Plain | None) -> Plain | None:
    return spacing and spacing | {"calibrated": is_calibrated(spacing["source"])}
