"""What the scripts of `report.html` know: a card for each row, with its place among its subject's visits."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from ..core.errors import InputError
from ..core.finding import COMPARTMENTS, JOINT_FINDINGS, LANDMARKS, REJECTED, Finding
from ..core.quantity import Column
from ..examinations.findings import explanation
from ..study.change import EXPLANATIONS, FilmChanges, times_of
from ..study.dates import DAYS_A_YEAR
from ..study.entries import Use
from ..study.films import Film
from ..study.pseudonyms import fold
from ..study.rows import Row, is_time_column
from ..study.selection import Exclusion
from ..study.visits import BASELINE, Visit
from . import summary
from .grid import grid_entries


def subject_link(subject: str) -> str:
    """The address of a subject's view."""
    return f"#subject={quote(fold(subject), safe='', errors='replace')}"


def subject_title(subject: str) -> str:
    """What the page calls a subject. A pseudonym already has the word in it."""
    return subject if subject.lower().startswith("subject") else f"subject {subject}"


def gallery_data(
    rows: Sequence[Row], changes: Sequence[FilmChanges], *, in_order: bool, anonymous: bool
) -> dict[str, Any]:
    """The cards in the order of `rows`, and the lists that they index. `in_order` says that visits have a clear order.

    A card's `values` and a pair's `changes` follow `measures`, each as [value, uncertainty]. Its `cells` follow
    `columns`, each as an index of that column's `texts`, since most texts recur. Empty entries are left out.
    """
    declared = summary.quantities(rows, main=True)
    measures = summary.present(summary.columns(rows, main=True), rows)
    measures.sort(key=lambda column: declared.index(column.quantity))
    names = list(dict.fromkeys(name for row in rows for name in row.columns if name != "subject"))
    timing, visits = [name for name in names if is_time_column(name)], None
    with suppress(InputError):
        timing, visits = times_of(rows)
    if any(row.unused for row in rows):
        # A study's film outside every window has no visit, but its day still puts it in order.
        days = (row.columns.get("days") for row in rows)
        dated = [Visit(int(day) / DAYS_A_YEAR, "years") if day else None for day in days]
        visits = dated if any(dated) else visits
    names.sort(key=lambda name: timing.index(name) if name in timing else len(timing))
    texts: dict[str, dict[str, int]] = {name: {"": 0} for name in names}
    keys = [(column.name, column.uncertainty.name, column.shown_as[0]) for column in measures]
    rows = [_within_the_film(row) if row.beyond_the_film else row for row in rows]
    cards: list[dict[str, Any]] = [
        _card(row)
        | grid_entries(row, anonymous=anonymous)
        | {
            "values": _values(row.measurements, keys),
            "cells": [known.setdefault(row.columns.get(name, ""), len(known)) for name, known in texts.items()],
        }
        for row in rows
    ]
    _add_pairs(cards, rows, changes, measures)
    findings = summary.finding_counts(rows)
    return {
        "rows": [{key: value for key, value in card.items() if value} for card in cards],
        "measures": [_measure(column) for column in measures],
        "columns": [{"name": name, "texts": list(texts[name]), "isTime": name in timing} for name in names],
        "subjects": _subjects(rows, visits if visits and in_order else [None] * len(rows)),
        "pairReasons": EXPLANATIONS,
        "unusedReasons": {each.value: each.explanation for each in (*Use, *Exclusion)},
        "findingTitles": {each.name: each.title for each in findings},
        "findingReasons": {
            code: explanation(code) for card in cards for codes in card["doubted"].values() for code in codes
        },
    }


def _within_the_film(row: Row) -> Row:
    """A row without the doubted findings that its film cannot give, such as the widths of a coarse long leg."""
    kept = {
        name: each for name, each in row.findings.items() if not (name in row.beyond_the_film and each.awaits_review)
    }
    return (
        replace(row, findings=kept, message="The film is too coarse for widths.")
        if len(kept) < len(row.findings)
        else row
    )


def _measure(column: Column) -> dict[str, Any]:
    quantity = column.quantity
    return {
        "name": column.name,
        "quantity": quantity.name,
        "short": quantity.short_title or quantity.title,
        "title": summary.title(column),
        "unit": column.shown_as[1],
        "decimals": min(column.decimals, 2),
        "finding": quantity.finding,
        "meaning": "; ".join(filter(None, (quantity.title, summary.SIGNS.get(quantity.name)))),
        "grade": quantity.kind == "grade",
        # The least range of a plot, so that noise does not look steep.
        "span": 0.2 if quantity.kind == "ratio" else 2,
    }


def _card(row: Row) -> dict[str, Any]:
    decisions = row.decisions
    return {
        **{name: getattr(row, name) for name in ("image", "subject", "side", "state", "usable", "reasons")},
        "knee": row.number,
        # The verdict has a line of its own.
        "message": " ".join(reason.explanation for reason in row.reasons) if row.state == "rejected" else row.message,
        "doubted": {name: each.doubts for name, each in row.findings.items() if each.awaits_review},
        "compartments": {name: _state(row.findings[name]) for name in COMPARTMENTS if name in row.findings},
        "further": {name: _state(row.findings[name]) for name in row.further_findings},
        "unused": {} if row.replaced else row.unused,
        "judged": _judged(row),
        "reviewer": decisions.reviewer,
        "rejection": decisions.rejection,
        "disagreements": decisions.disagreements,
        "comment": decisions.comment,
        "editors": sorted(set(decisions.edits.values())),
        # Quoted and relative, so that no cell can point the browser at another host.
        "overlay": quote(row.overlay, errors="replace"),
    }


def _state(finding: Finding) -> str:
    return REJECTED if REJECTED in finding.doubts else finding.status


def _judged(row: Row) -> dict[str, str]:
    """Who set, accepted or rejected a finding for itself, in words, with the model's grade beside a reader's."""
    words = {}
    for name, finding in row.findings.items():
        if not (who := row.judged_by(name)) or (name in JOINT_FINDINGS and finding.verdict == row.decisions.verdict):
            continue
        if finding.verdict == "rejected" or not finding.is_grade:
            words[name] = f"{finding.verdict} by {who}"
        else:
            models = row.automatic.findings.get(name) if row.automatic else None
            words[name] = f"set by {who}" + (f"; the model's is {models.values[f'{name}_grade']:g}" if models else "")
    return words


def _values(numbers: Mapping[str, float], keys: Sequence[tuple[str, str, int]]) -> list[list[float]]:
    """For each (name, its uncertainty's name, factor), those of the two numbers that there are."""
    return [
        [round(numbers[name] * factor, 2) for name in names if name in numbers] if names[0] in numbers else []
        for *names, factor in keys
    ]


def _add_pairs(
    cards: list[dict[str, Any]], rows: Sequence[Row], changes: Sequence[FilmChanges], measures: Sequence[Column]
) -> None:
    """Give each follow-up's card its changes, under the index of each baseline's card: findings may differ in that."""
    indexes = {(row.image, row.number, row.side): index for index, row in enumerate(rows)}
    keys = [(each.named("change"), each.uncertainty.named("change"), each.shown_as[0]) for each in measures]

    def index_of(film: Film) -> int:
        return indexes[film.row.image, film.row.number, film.row.side]

    for of_film in changes:
        numbers: dict[int, dict[str, float]] = defaultdict(dict)
        for change in of_film.values():
            numbers[index_of(change.baseline)] |= change.numbers
        cards[index_of(change.film)]["pair"] = {
            "status": of_film[LANDMARKS].status if LANDMARKS in of_film else "",
            "reasons": of_film[LANDMARKS].reasons if LANDMARKS in of_film else (),
            "doubted": {name: each.reasons for name, each in of_film.items() if each.reasons},
            "changes": [(baseline, _values(own, keys)) for baseline, own in numbers.items()],
        }


def _subjects(rows: Sequence[Row], visits: Sequence[Visit | None]) -> list[dict[str, Any]]:
    """Each subject with the indexes of its rows in order of time, and their times. Rows without one come last."""
    members = defaultdict(list)
    for index in (index for index, row in enumerate(rows) if row.subject):
        members[fold(rows[index].subject)].append(index)
    subjects = []
    for subject, indexes in members.items():
        known = {index: visit for index in indexes if (visit := visits[index])}
        orders = sorted({visit.order for visit in known.values()})
        # Names such as "pre-op" and "visit 2" give an order and no distance.
        spaced = all(visit.scale == "years" or visit == BASELINE for visit in known.values())
        times = {index: round(each.order, 4) if spaced else orders.index(each.order) for index, each in known.items()}
        indexes.sort(key=lambda index: (times.get(index, math.inf), rows[index].image))
        names = {"link": subject_link(subject), "title": subject_title(rows[indexes[0]].subject)}
        subjects.append(names | {"indexes": indexes, "times": [times.get(index) for index in indexes]})
    return subjects
