"""A study of films whose values are given."""

import numpy as np
from report.cohort_tables import as_rows, knee_row

from KneeLandmarksLib.files.outputs import Outputs
from KneeLandmarksLib.report.page import write_report
from KneeLandmarksLib.report.study_section import study_context
from KneeLandmarksLib.report.study_tables import write_study_tables
from KneeLandmarksLib.study import outcomes
from KneeLandmarksLib.study.entries import Entry, Study
from KneeLandmarksLib.study.schedule import Schedule
from KneeLandmarksLib.study.selection import select, shows_knee
from KneeLandmarksLib.study.timeline import place_films
from KneeLandmarksLib.study.views import Kind, View
from KneeLandmarksLib.study.visits import read_visits

NO_KNEE = {"status": "no_knee", "side": None, "measurements": {}}
FLAGGED = {"status": "review", "reasons": "doubtful_fit"}
REPLACED = knee_row(None, status="review", reasons="replaced_joint")


def bones(seed, bend=0.0, side="right"):
    """Two outlines that `seed` bends by about 2 % of their width, and `bend` by that share more."""
    angles = np.linspace(0, np.pi, 20)
    arc = 50 * np.column_stack([np.cos(angles), np.sin(angles)])
    noise = np.random.default_rng(seed).normal(0, 1, (2, 2, 20, 2))
    return tuple((arc + own + bend * 75 * extra) * (1 if side == "right" else -1, 1) for own, extra in noise)


def film(day, *knees, view=View.AP, label="", **entry):
    """A film with these knees: each a width, or a row's cells."""
    visit = read_visits([{"visit": label}], ["visit"])[0] if label else None
    cells = [knee_row() | knee if isinstance(knee, dict) else knee_row(knee) for knee in knees]
    return {"day": day, "view": view, "visit": visit, "label": label, "subject": "s", **entry}, cells


def study(*films, **design):
    return _selected(films, **design)[0]


def published(folder, *films, **design):
    """Write a study's tables and its report, and return that."""
    selection, rows = _selected(films, **design)
    flows, results = outcomes.flows(selection), outcomes.results(selection, rows[0].examination)
    write_study_tables(Outputs(folder), selection, flows, results)
    context = study_context(selection, rows[0].examination, flows, results)
    write_report(folder / "report.html", rows, selection.changes, study=context)
    return (folder / "report.html").read_text(encoding="utf-8")


def _selected(films, months=(0, 12, 24), window=None, group_by=None):
    entries, rows, with_knee = [], [], set()
    for code, (entry, knees) in zip(map(str, range(len(films))), films, strict=True):
        entries.append(Entry(code, "", Kind.KNEE, **{"exposure": code} | entry))
        own = as_rows([{"picture": code, **knee, "image": code, "subject": entry["subject"]} for knee in knees])
        with_knee |= {code for row in own if shows_knee(entries[-1], row)}
        rows += own
    design = Study(Schedule.of(months, window), entries, group_by=group_by)
    return select(design, place_films(design, with_knee), rows, {}), rows
