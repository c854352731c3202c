"""The VGG Image Annotator's files: its CSV export, and the JSON export and project of its versions 1 and 2."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.radiograph import Side
from .cells import parse_side
from .image_search import ImageSearch
from .label_frames import VIA, ToolWindow
from .labelled import Click, Labelled, as_point, from_clicks
from .tables import Record, column_key, read_table

_Groups = dict[tuple[Path, Side | None], list[Click]]


def read_via_table(path: Path, search: ImageSearch) -> list[Labelled]:
    """The structures of VIA's CSV export, which has a row for each region."""
    optional = ["region_id", "region_attributes", "file_attributes"]
    table = read_table(path, ["filename", "region_shape_attributes"], optional)
    groups: _Groups = {}
    for record in sorted(table, key=lambda record: record.number("region_id") or 0):
        image = search.listed(record["filename"], path) if record["filename"] else record.path("filename")
        cells = (_json_cell(record, name) for name in ("region_shape_attributes", *optional[1:]))
        try:
            _add_region(groups, image, *cells)
        except ValueError as error:
            raise record.error(str(error)) from None
    return _structures(groups, path)


def via_entries(document: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The images of a JSON export or project; none for any other document."""
    entries = document.get("_via_img_metadata", document)
    values = entries.values() if isinstance(entries, dict) else ()
    return [entry for entry in values if isinstance(entry, dict) and {"filename", "regions"} <= entry.keys()]


def read_via_json(document: Mapping[str, Any], path: Path, search: ImageSearch) -> list[Labelled]:
    """The structures of VIA's JSON export or project. Raises what `label_json.read_json_labels` catches."""
    folder = document.get("_via_settings", {}).get("core", {}).get("default_filepath") or ""
    groups: _Groups = {}
    for entry in via_entries(document):
        regions = entry["regions"]
        if isinstance(regions, dict):  # Version 1 numbers them.
            regions = [regions[key] for key in sorted(regions, key=int)]
        for region in regions:
            image = search.listed(entry["filename"], path, folder)
            attributes = region.get("region_attributes") or {}, entry.get("file_attributes") or {}
            try:
                _add_region(groups, image, region["shape_attributes"], *attributes)
            except ValueError as error:
                raise InputError(f"{path}: {image.name}: {error}.") from None
    return _structures(groups, path)


def _add_region(
    groups: _Groups, image: Path, shape: Mapping[str, Any], of_region: Mapping[str, Any], of_file: Mapping[str, Any]
) -> None:
    attributes = dict(_attributes(of_region))
    try:
        side = parse_side(attributes.pop("side", "") or dict(_attributes(of_file)).get("side", ""))
    except ValueError as error:
        raise ValueError(f"the Side attribute {error}") from None
    kind = str(shape.get("name")).strip().lower()
    # To pass over a point would give the later ones the wrong names.
    if shape and kind not in ("point", "polyline", "polygon", "rect", "circle", "ellipse"):
        raise ValueError(f"{kind[:20]!r} is none of VIA's shapes")
    try:
        if kind in ("polyline", "polygon"):
            pairs = list(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
        else:
            pairs = [(shape["cx"], shape["cy"])] if kind == "point" else []
        groups.setdefault((image, side), []).extend(Click(as_point(*pair), attributes) for pair in pairs)
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"the {kind} has no valid coordinates") from None


def _attributes(values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        # Check boxes come as {"option": true}.
        text = ",".join(filter(value.get, value)) if isinstance(value, dict) else str(value).strip()
        if text and value is not None:
            yield column_key(name), text


def _structures(groups: _Groups, path: Path) -> list[Labelled]:
    return [from_clicks(clicks, image, side, path, ToolWindow(VIA)) for (image, side), clicks in groups.items()]


def _json_cell(record: Record, column: str) -> dict[str, Any]:
    try:
        value = json.loads(record.text(column) or "{}")
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise record.error(f"{column} is not a JSON object")
    return value
