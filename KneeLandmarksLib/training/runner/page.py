"""A run's two pages: one without any patient in the model folder, and one with the held-out cases beside it."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d

from ...files.atomic import write_text
from ...inference.card import Card


@dataclass(frozen=True)
class Summary:
    """What a task has to show of its model. `sentences` and the titled `charts` must name and show nobody.

    `cases` are pictures of held-out examples, each with its image's name, and `legend` explains their marks.
    `missed` names the held-out images on which the model found nothing.
    """

    sentences: Sequence[str] = ()
    charts: Mapping[str, Figure] = field(default_factory=dict)
    cases: Sequence[tuple[str, Figure]] = ()
    legend: str = ""
    missed: Sequence[str] = ()


def write_pages(
    shared: Path,
    private: Path,
    card: Card,
    networks: Sequence[str],
    curves: Sequence[Sequence[Sequence[float]]],
    summary: Summary,
) -> None:
    """Write both pages. `networks` names each phase's network, and `curves` has each fold's losses in each phase."""
    template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
    charts = {title: _picture(each) for title, each in {"Curves": _curves(networks, curves), **summary.charts}.items()}
    common = {"card": card, "sentences": summary.sentences, "charts": charts}
    cases = [(name, _picture(figure)) for name, figure in summary.cases]
    write_text(
        private, template.render(common, private=True, cases=cases, legend=summary.legend, missed=summary.missed)
    )
    # A private folder that lies elsewhere may have a telling path, so only a neighbour is linked.
    beside = private.parent.resolve().parent == shared.parent.resolve().parent
    link = Path(os.pardir, private.parent.name, private.name).as_posix() if beside else ""
    write_text(shared, template.render(common, has_cases=bool(cases or summary.missed), link=link))


def _picture(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=90)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _curves(phases: Sequence[str], curves: Sequence[Sequence[Sequence[float]]]) -> Figure:
    networks = list(dict.fromkeys(phases))
    figure = Figure(figsize=(11, 3), layout="constrained")
    for network, axes in zip(networks, figure.subplots(1, len(networks), squeeze=False)[0], strict=True):
        for fold in curves:
            losses = np.concatenate([each for phase, each in zip(phases, fold, strict=True) if phase == network])
            axes.plot(uniform_filter1d(losses, 1 + len(losses) // 60, mode="nearest"))
        # A likelihood's loss may fall below zero.
        axes.set(title=network, xlabel="step", ylabel="training loss", yscale="log" if (losses > 0).all() else "linear")
    return figure
