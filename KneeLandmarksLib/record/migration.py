"""Records of earlier formats, as the JSON values of the next one.

Format 1 kept a knee's last state and no readings. Format 2 kept a knee's values, and its reasons, in one list each.
"""

from __future__ import annotations

from typing import Any

from ..core.finding import ADDED_POINTS, COMPARTMENTS, LANDMARKS, LATERAL, MEDIAL, grade_column
from ..core.knee import FEMORAL_MARGIN, MAIN_PART, TIBIAL_MARGIN
from ..core.scheme import Scheme
from .reading import OUTSIDE

Plain = dict[str, Any]
# What the points of a markups file called their curves.
CURVES_OF_VERSION_1 = {"femur": FEMORAL_MARGIN, "tibia": TIBIAL_MARGIN}
# How the columns of format 2 began, by their finding.
_COLUMNS_OF_VERSION_2 = {
    MEDIAL: ("jsw_x1", "jsw_x2", "jsw_x3", "jsw_min_medial"),
    LATERAL: ("jsw_x7", "jsw_x8", "jsw_x9", "jsw_min_lateral"),
    "alignment": ("hka_deg", "mldfa_deg", "mpta_deg", "mad_mm", "femur_length_mm", "tibia_length_mm", "fta_deg"),
}
_PART_FIELDS = ("scheme", "points_px", "uncertainty_px", "outline_px", "pose", "model")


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
    limbs = [_limb_1(entry, film["model"]) for entry in entries]
    return fields | {"format_version": 2, "record": record | {"limbs": limbs}}


def from_version_2(record: Plain) -> Plain:
    """A record of format 2, with the same numbers and statuses."""
    return record | {"limbs": [_limb_2(limb, record.get("aspect", 1.0)) for limb in record["limbs"]]}


def any_knee(fields: Plain) -> Plain:
    """A JSON object as it is, unless it is a knee of format 2 that was stored outside a record."""
    return _knee_2(fields, 1.0, None) if "points_px" in fields and "reasons" in fields else fields


def is_calibrated(source: str) -> bool:
    """`Spacing.calibrated` for a size that was stored without it, and only with the words of its `spacing_source`."""
    return "calibrated" in source.replace("uncalibrated", "")


def _limb_1(entry: Plain, model: str) -> Plain:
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
    readings = [act | {"when": "", "knee": kept} for act in acts]
    return {"id": entry["id"], "automatic": automatic, "readings": readings}


def _spacing(spacing: Plain | None) -> Plain | None:
    return spacing and spacing | {"calibrated": is_calibrated(spacing["source"])}


def _limb_2(limb: Plain, aspect: float) -> Plain:
    automatic = limb["automatic"]
    return limb | {
        "automatic": automatic and _knee_2(automatic, aspect, None),
        "readings": [
            _reading_2(each) | {"knee": each["knee"] and _knee_2(each["knee"], aspect, automatic)}
            for each in limb["readings"]
        ],
        "tolerances": [
            each | {"finding": each["finding"] or each["compartment"] or LANDMARKS}
            for each in limb.get("tolerances", ())
        ],
    }


def _reading_2(old: Plain) -> Plain:
    verdict, compartment, findings = old.get("verdict"), old.get("compartment"), old.get("findings", [])
    findings = findings if old.get("apart") else [LANDMARKS, *findings]
    edit = {name: old[name] for name in ("changed", "restored", "adds_part") if name in old}
    # To accept a compartment only withdrew its rejection, and did not vouch for it.
    judgement = {"verdict": "" if compartment and verdict == "accepted" else verdict, "rejection": old.get("rejection")}
    other = {"unseen": old.get("unseen", ()), "in_doubt": old.get("lapsed", False), "shelved": old.get("shelved")}
    return old | {
        "edit": edit | {"findings": findings},
        "judgement": None if verdict is None else judgement | {"finding": compartment or findings[0]},
        "other_landmarks": other,
    }


def _knee_2(old: Plain, aspect: float, automatic: Plain | None) -> Plain:
    margins = old.get("margins")
    curves = {FEMORAL_MARGIN: margins["femur_px"], TIBIAL_MARGIN: margins["tibia_px"]} if margins else {}
    main = {name: old[name] for name in _PART_FIELDS if name in old}
    parts = {MAIN_PART: main | {"curves": curves | old.get("curves", {}), "aspect": aspect}}
    return old | {"parts": parts | old.get("other_parts", {}), "recorded": _findings_2(old, automatic)}


def _findings_2(knee: Plain, automatic: Plain | None) -> dict[str, Plain]:
    values, scheme = knee["measurements"], Scheme(tuple(knee["scheme"]["landmarks"]))
    findings = {name: {"values": {}, "doubts": doubts} for name, doubts in knee.get("findings", {}).items()}
    homes: dict[str, str] = {}
    for name in (name for name in findings if grade_column(name) in values):
        columns = grade_column(name), f"{name}_probability"
        # A later run gave a reviewed knee its own model's grades.
        is_later = automatic and all(automatic["measurements"].get(each) == values.get(each) for each in columns)
        findings[name] |= {"is_grade": True, "model": (automatic if automatic and is_later else knee)["model"]}
        homes |= dict.fromkeys(columns, name)
    for each in knee["scheme"].get("measurements", ()):
        home = scheme.finding_between(each["points"])
        homes |= {f"{each['name']}_{unit}": home for unit in ("mm", "px", "deg", "ratio")}
    for column, value in values.items():
        usual = next((name for name, starts in _COLUMNS_OF_VERSION_2.items() if column.startswith(starts)), LANDMARKS)
        findings.setdefault(homes.get(column, usual), {"values": {}, "doubts": []})["values"][column] = value
    if "jsw_min_lateral_share" in values:
        # Its range began at x = 0.73, even where that lay on the tibial spine.
        findings[LATERAL]["outdated"] = ["jsw_min_lateral"]
    if "jsw_min_medial_share" in values:
        # Its range went on up the outer rim.
        findings[MEDIAL]["outdated"] = ["jsw_min_medial"]
    for code in knee["reasons"]:
        home = ADDED_POINTS if scheme.added and code == "doubtful_added_point" else LANDMARKS
        for name in COMPARTMENTS if code == "doubtful_margin" else (home,):
            findings.setdefault(name, {"values": {}, "doubts": []})["doubts"].append(code)
    for name, grade in knee.get("reader_grades", {}).items():
        findings[name] = {"values": {grade_column(name): grade["value"]}, "author": grade["who"], "is_grade": True}
    return findings
