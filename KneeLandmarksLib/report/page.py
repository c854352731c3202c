"""`report.html`: a cohort's summary, a gallery for review, and a methods paragraph. It needs no network."""

from __future__ import annotations

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np

from .. import __version__
from ..core.errors import InputError
from ..files import atomic
from ..files.result_names import REPORT_FILE
from ..measurement.columns import MAIN_WIDTHS
from . import summary
from .change import EXPLANATIONS, find_changes
from .overlay import COLOURS
from .results import Result, Results, read_results

_TEMPLATES = Path(__file__).with_name("templates")
_STATE_ORDER = {"review": 0, "ok": 1, "accepted": 2, "rejected": 3, "error": 4, "no_knee": 5}
# A width this uncertain, about 0.5 mm, ranks with a fit at the threshold of `doubtful_fit`.
_DOUBTFUL_UNCERTAINTY_SHARE = 0.006


def write_report(results_folder: Path) -> Path:
    """Write `report.html` from the folder's `knees.csv`, and return its path."""
    results = read_results(results_folder)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    path = Path(results_folder) / REPORT_FILE
    atomic.write_text(path, environment.get_template("report.html").render(_context(results)), durable=False)
    return path


def _context(results: Results) -> dict[str, Any]:
    rows = sorted(results.rows, key=lambda row: (_STATE_ORDER.get(row.state, 0), -_distrust(row)))
    knees = [row for row in results.rows if row.found]
    kept = [knee for knee in knees if knee.state != "rejected"]
    measured = any(knee.measurements for knee in knees)
    return {
        "version": __version__,
        "noun": "knee" if measured or not knees else "structure",
        "measured": measured,
        "has_widths": any(f"{name}_share" in knee.measurements for knee in knees for name in MAIN_WIDTHS),
        "images": len({row.record.text("image") for row in rows}),
        "knees": len(knees),
        "states": Counter(row.state for row in rows),
        "flagged": sum(bool(knee.reasons) for knee in knees),
        "edited": sum(bool(knee.record.text("edited")) for knee in knees),
        "models": sorted({row.record.text("model") for row in rows} - {""}),
        "sources": Counter(knee.record.text("spacing_source") for knee in kept).most_common(),
        "reasons": summary.reason_counts(knees),
        "histograms": summary.histograms(kept),
        "statistics": summary.statistics(kept),
        "groups": summary.groups(knees, results.extra_columns),
        "group_titles": [measure.title for measure in summary.main_measures(knees)],
        "failures": [row for row in rows if not row.found],
        "change": _change(results),
        "colours": COLOURS,
        "cards": [_card(row) for row in rows],
    }


def _distrust(row: Result) -> float:
    uncertainty = max(row.measurements.get(f"{name}_uncertainty_share", 0) for name in MAIN_WIDTHS)
    return len(row.reasons) + max(row.record.number("doubt") or 0, uncertainty / _DOUBTFUL_UNCERTAINTY_SHARE)


def _card(row: Result) -> dict[str, Any]:
    """What the gallery's script needs to know of a row. Empty values are left out, to keep the page small."""
    text, values = row.record.text, row.measurements
    unit, factor = ("mm", 1) if "plateau_width_mm" in values else ("share", 100)
    card: dict[str, Any] = {
        **{column: text(column) for column in ("image", "knee", "message", "subject", "edited")},
        "side": row.side,
        "state": row.state,
        "reasons": row.reasons,
        # Quoted and relative, so that no cell can point the browser at another host.
        "overlay": quote(text("overlay").replace("\\", "/").lstrip("/"), errors="replace"),
        "unit": "mm" if unit == "mm" else "%",
        "jlca": values.get("jlca_deg"),
    }
    for name in MAIN_WIDTHS:
        if (width := values.get(f"{name}_{unit}")) is not None:
            error = values.get(f"{name}_uncertainty_{unit}")
            card[name] = [round(width * factor, 2), error and round(error * factor, 2), values.get(f"{name}_share")]
    return {key: value for key, value in card.items() if value or value == 0}


def _change(results: Results) -> dict[str, Any] | None:
    """The pairs by status and reason, and the change in the main medial widths at each follow-up visit."""
    try:
        changes = find_changes(results)
    except InputError as error:
        return {"error": str(error)}
    if not changes:
        return None
    clean = [change.numbers for change in changes if change.status == "ok"]
    unit = "mm" if all("femoral_width_change_percent" in numbers for numbers in clean) else "share"
    samples: dict[str, list[float]] = defaultdict(list)
    changes.sort(key=lambda change: change.numbers.get("years", 0))
    for name in MAIN_WIDTHS:
        title = summary.Measure(f"{name}_{unit}").title
        for change in changes:
            if change.status == "ok" and (value := change.numbers.get(f"{name}_change_{unit}")) is not None:
                years = change.numbers.get("years")
                when = change.labels["visit"] if years is None else _period(years)
                samples[f"{title}, {when}"].append(value * (100 if unit == "share" else 1))
    reasons = Counter(reason for change in changes for reason in change.reasons)
    return {
        "error": "",
        "states": Counter(change.status for change in changes),
        "reasons": [(code, EXPLANATIONS[code], count) for code, count in reasons.most_common()],
        "statistics": [summary.describe(name, np.array(values)) for name, values in samples.items()],
    }


def _period(years: float) -> str:
    whole = round(years)
    return "within half a year" if whole < 1 else f"after about {whole} year{'s' * (whole > 1)}"
