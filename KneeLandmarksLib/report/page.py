"""`report.html`: a cohort's summary, a gallery for review, and a methods paragraph. It needs no network."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
import numpy as np

from .. import __version__
from ..files import atomic
from ..study.change import EXPLANATIONS, Change
from ..study.rows import Row, examinations_of
from . import summary

_TEMPLATES = Path(__file__).with_name("templates")
_STATE_ORDER = {"review": 0, "ok": 1, "accepted": 2, "rejected": 3, "missing": 4, "error": 4, "no_knee": 5}
# A width this uncertain, about 0.5 mm, ranks with a fit at the threshold of `doubtful_fit`.
_DOUBTFUL_UNCERTAINTY_SHARE = 0.006


def write_report(
    path: Path,
    rows: Sequence[Row],
    changes: Sequence[Change] | None = None,
    problem: str = "",
    *,
    study: dict[str, Any] | None = None,
) -> None:
    """Write the page. `problem` is why there are no `changes`, if that is an error; `study` is a `study_context`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    context = _context(rows) | {"change": {"error": problem} if problem else _change(changes or [], rows)}
    atomic.write_text(path, environment.get_template("report.html").render(context, study=study), durable=False)


def _context(results: Sequence[Row]) -> dict[str, Any]:
    rows = sorted(results, key=lambda row: (_STATE_ORDER[row.state], -_distrust(row)))
    knees = [row for row in results if row.found]
    kept = [knee for knee in knees if knee.state != "rejected"]
    examinations = examinations_of(knees or rows)
    return {
        "version": __version__,
        "noun": examinations[0].noun if examinations else "knee",
        "methods": summary.methods(knees),
        "quantities": {quantity.name: quantity.short_title for quantity in summary.quantities(knees, main=True)},
        "images": len({row.image for row in rows}),
        "knees": len(knees),
        "states": Counter(row.state for row in rows),
        "flagged": sum(bool(knee.reasons) for knee in knees),
        "edited": sum(bool(knee.decisions.edits) for knee in knees),
        "models": sorted({row.model for row in rows} - {""}),
        "sources": Counter(knee.spacing.source if knee.spacing else "" for knee in kept).most_common(),
        "reasons": summary.reason_counts(knees),
        "histograms": summary.histograms(kept),
        "statistics": summary.statistics(kept),
        "groups": summary.groups(knees),
        "group_titles": [summary.title(column) for column in summary.common_columns(knees)],
        "failures": [row for row in rows if not row.found],
        "legend": [style for each in examinations for style in (*each.curves.values(), *each.line_styles)],
        "cards": [_card(row) for row in rows],
    }


def _distrust(row: Row) -> float:
    shares = [value for name, value in row.measurements.items() if name.endswith("_uncertainty_share")]
    return len(row.reasons) + max(row.doubt, max(shares, default=0) / _DOUBTFUL_UNCERTAINTY_SHARE)


def _card(row: Row) -> dict[str, Any]:
    """What the gallery's script needs to know of a row. Empty values are left out, to keep the page small."""
    card: dict[str, Any] = {
        **{name: getattr(row, name) for name in ("image", "message", "subject", "side", "state", "reasons")},
        "knee": row.number,
        "edited": bool(row.decisions.edits),
        # Quoted and relative, so that no cell can point the browser at another host.
        "overlay": quote(row.overlay, errors="replace"),
        "values": {},
    }
    for quantity in (quantity for quantity in row.examination.quantities if quantity.short_title):
        column = quantity.column(sized=row.spacing is not None)
        if (value := row.measurements.get(column.name)) is not None:
            (factor, symbol), error = column.shown_as, row.measurements.get(column.uncertainty.name)
            unsized = row.measurements.get(quantity.column(sized=False).name)
            card["values"][quantity.name] = [
                round(value * factor, 2),
                error and round(error * factor, 2),
                symbol,
                unsized,
            ]
    return {key: value for key, value in card.items() if value}


def _change(changes: Sequence[Change], rows: Sequence[Row]) -> dict[str, Any] | None:
    """The pairs by status and reason, and the change in the main quantities at each follow-up visit."""
    if not changes:
        return None
    clean = sorted((each for each in changes if each.status == "ok"), key=lambda change: change.numbers.get("years", 0))
    sized = all(any(name.endswith("_mm") for name in change.numbers) for change in clean)
    samples: dict[str, list[float]] = defaultdict(list)
    for column in (quantity.column(sized=sized) for quantity in summary.quantities(rows, main=True)):
        for change in clean:
            if (value := change.numbers.get(column.named("change"))) is not None:
                years = change.numbers.get("years")
                when = change.labels["visit"] if years is None else _period(years)
                samples[f"{summary.title(column)}, {when}"].append(value * column.shown_as[0])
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
