"""`report.html`: a cohort's summary, a gallery for review, and a methods paragraph. It needs no network."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from .. import __version__
from ..core.finding import JOINT_FINDINGS, LANDMARKS
from ..core.quantity import Column, Quantity
from ..examinations.findings import finding_title
from ..examinations.own import OWN_STYLE
from ..examinations.questions import is_needed
from ..files import atomic
from ..files.cells import category_key
from ..study.change import EXPLANATIONS, Change, FilmChanges
from ..study.pseudonyms import fold
from ..study.rows import Row, examinations_of
from ..study.selection import as_used
from . import cpak, summary
from .baseline import Baseline
from .baseline_section import baseline_context
from .gallery import gallery_data, subject_link, subject_title
from .grid import grid_data

_TEMPLATES = Path(__file__).with_name("templates")
_STATE_ORDER = {"review": 0, "ok": 1, "accepted": 2, "rejected": 3, "missing": 4, "error": 4, "no_knee": 5}
# A width this uncertain, about 0.8 mm, ranks with a fit at the threshold of `doubtful_fit`.
_DOUBTFUL_UNCERTAINTY_SHARE = 0.01
# A longer list is cut short, and says so. The gallery has all of it.
_MOST_LISTED = 100


def templates() -> jinja2.Environment:
    """Where the pages' templates come from. All text that they are given is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


@cache
def report_template() -> jinja2.Template:
    """The report's template, compiled together with the parts that a usual report includes."""
    environment = templates()
    environment.globals.update(
        signs=summary.SIGNS,
        subject_link=subject_link,
        subject_title=subject_title,
        most_listed=_MOST_LISTED,
        share=f"share of {Quantity.share_of}",
    )
    for name in environment.list_templates(filter_func=lambda name: name not in ("study.html", "pack.html")):
        environment.get_template(name)
    return environment.get_template("report.html")


def write_report(
    path: Path,
    rows: Sequence[Row],
    changes: Sequence[FilmChanges] | None = None,
    problem: str = "",
    *,
    study: dict[str, Any] | None = None,
    baseline: Baseline | None = None,
    needed: tuple[str, ...] = (),
    anonymous: bool = False,
) -> None:
    """Write the page. `problem` is why there are no `changes`, if that is an error; `study` is a `study_context`.

    It shows only the `needed` findings, unless that is empty. An `anonymous` folder's pictures are blurred strips.
    """
    rows = as_used(study["selection"], rows) if study else rows
    rows, declared = [row.limited_to(needed) for row in rows], summary.quantities(rows)
    followed = ({name: each for name, each in own.items() if is_needed(name, needed)} for own in changes or ())
    changes = list(filter(None, followed))
    ranked = sorted(rows, key=lambda row: (_STATE_ORDER[row.state], not row.doubted, -_distrust(row)))
    page = report_template().render(
        _context(rows),
        change={"error": problem} if problem else _change(changes, rows),
        gallery=gallery_data(ranked, changes, in_order=not problem, anonymous=anonymous)
        | {"grid": grid_data(rows, needed, anonymous=anonymous)},
        baseline=baseline_context(baseline, needed) if baseline and baseline.knees else None,
        needed=["The joint" if name == LANDMARKS else finding_title(name, declared) for name in needed],
        study=study,
    )
    atomic.write_text(path, page, durable=False)


def _context(rows: Sequence[Row]) -> dict[str, Any]:
    knees = [row for row in rows if row.found]
    # A rejected knee keeps the findings that a reader has vouched for.
    kept = [knee for knee in knees if knee.state != "rejected" or knee.further_findings]
    measured = [
        knee for knee in kept if not all(name in knee.unused for name in JOINT_FINDINGS if name in knee.findings)
    ]
    examinations, measures = examinations_of(knees or rows), summary.usual_columns(kept)
    styles = (style for each in examinations for style in (*each.curves.values(), *each.line_styles))
    own = [OWN_STYLE] if any(each.kind != "grade" for some in {knee.own for knee in knees} for each in some) else []
    measures = [column for column in measures if column.quantity.short_title or column.quantity.kind == "grade"]
    graded = [column for column in measures if column.quantity.kind == "grade"]
    return {
        "version": __version__,
        "noun": examinations[0].noun if examinations else "knee",
        "methods": summary.methods(knees),
        "images": len({row.image for row in rows}),
        "knees": len(knees),
        "states": Counter(row.state for row in rows),
        "usable": sum(knee.usable for knee in knees),
        "flagged": sum(bool(knee.reasons) for knee in knees),
        "partly_usable": sum(any(map(knee.trusts, knee.findings)) for knee in knees),
        "flagged_by_model": sum(
            knee.automatic.status != "ok" if knee.automatic else bool(knee.reasons) for knee in knees
        ),
        "unused": Counter(code for knee in knees if (code := knee.unused.get(LANDMARKS)) and not knee.replaced),
        "edited": sum(bool(knee.decisions.edits) for knee in knees),
        "models": sorted({each.model for row in rows for each in row.findings.values() or [row]} - {""}),
        "sources": summary.sources(measured),
        "unsized": sum(knee.spacing is None for knee in measured),
        "reasons": summary.reason_counts(knees),
        "findings": summary.finding_counts(knees),
        "finding_statistics": summary.finding_statistics(kept),
        "distributions": summary.distributions(kept),
        "rejections": Counter(k.decisions.rejection or "" for k in knees if k.state == "rejected").most_common(),
        "cpak": cpak.cpak_plots(kept),
        "cpak_ticks": cpak.ticks(),
        "histograms": summary.histograms(kept),
        "statistics": summary.statistics(kept),
        "groups": summary.groups([row for row in rows if row.found or row.status == "missing"], measures),
        "group_titles": [summary.title(column) for column in measures if column not in graded],
        "group_grades": [summary.title(column) for column in graded],
        "failures": sorted((row for row in rows if not row.found), key=lambda row: _STATE_ORDER[row.state]),
        "legend": [*dict.fromkeys(styles), *own],
    }


def _distrust(row: Row) -> float:
    shares = [value for name, value in row.measurements.items() if name.endswith("_uncertainty_share")]
    return len(row.reasons) + max(row.doubt, max(shares, default=0) / _DOUBTFUL_UNCERTAINTY_SHARE)


def _change(changes: Sequence[FilmChanges], rows: Sequence[Row]) -> dict[str, Any] | None:
    """The pairs by status and reason, and the change in the main quantities at each follow-up visit."""
    if not changes:
        return None
    samples: dict[tuple[Column, str], tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for column in summary.usual_columns(rows):
        name, own = column.named("change"), (each.get(column.quantity.finding) for each in changes)
        measured = (each for each in own if each and name in each.numbers)
        # A knee counts once in a period, with its last film there that is ok, or else its last.
        in_order = sorted(measured, key=lambda change: (change.status == "ok", change.numbers.get("years", 0)))
        for (_, when), change in {(_knee(each), _period(each)): each for each in in_order}.items():
            samples[column, when][change.status != "ok"].append(change.numbers[name] * column.shown_as[0])
    clean = [(column, f"{summary.title(column)}, {when}", *each) for (column, when), each in samples.items() if each[0]]
    by_finding: dict[str, list[Change]] = defaultdict(list, {LANDMARKS: []})
    for change in (change for each in changes for change in each.values()):
        by_finding[change.finding].append(change)
    states = {name: Counter(change.status for change in each) for name, each in by_finding.items()}
    reasons = {name: Counter(code for change in each for code in change.reasons) for name, each in by_finding.items()}
    of_any = Counter(
        code for each in changes for code in dict.fromkeys(c for one in each.values() for c in one.reasons)
    )
    declared = summary.quantities(rows)
    return {
        "error": "",
        "states": states.pop(LANDMARKS),
        "reasons": [(code, EXPLANATIONS[code], count) for code, count in of_any.most_common()],
        "flagged": [change for change in by_finding[LANDMARKS] if change.status == "review"],
        "statistics": [
            summary.describe(title, column, np.array(ok), np.array(flagged))
            for column, title, ok, flagged in clean
            if column.quantity.kind != "grade"
        ],
        # How many grades fell, stayed, rose by one, and rose by more.
        "grades": {
            title: np.bincount(np.clip(ok, -1, 2).astype(int) + 1, minlength=4).tolist()
            for column, title, ok, _ in clean
            if column.quantity.kind == "grade"
        },
        "findings": [
            (finding_title(name, declared), each, reasons[name].most_common()) for name, each in states.items()
        ],
    }


def _knee(change: Change) -> tuple[str, str | None]:
    return fold(change.film.row.subject), change.film.row.side


def _period(change: Change) -> str:
    if "years" not in change.numbers:
        return category_key(change.film.label)
    whole = round(change.numbers["years"])
    return "within half a year" if whole < 1 else f"after about {whole} year{'s' * (whole > 1)}"
