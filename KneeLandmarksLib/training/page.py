"""`training.html`: a run's curves, its errors on held-out subjects, and its worst cases."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter1d

from ..files.atomic import write_text
from ..files.images import read_radiograph
from ..inference.card import Card
from .dataset import Example
from .validation import ValidationFit
from .weights import PhaseState

_WORST_SHOWN = 6


def write_page(
    folder: Path,
    card: Card,
    names: Sequence[str],
    networks: Sequence[str],
    curves: Sequence[Sequence[PhaseState]],
    found: Sequence[ValidationFit],
    missed: Sequence[Example],
) -> None:
    """Write the page. `names` are the fits' points, and `curves` each fold's state after each phase of `networks`."""
    worst = sorted(found, key=lambda each: -np.nanmean(each.errors))[:_WORST_SHOWN]
    template = jinja2.Template(Path(__file__).with_name("training.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        card=card,
        curves=_picture(_curves(networks, curves)),
        errors=_picture(_errors(card, names, found)) if found else None,
        worst=[(each, _picture(_case(each))) for each in worst],
        missed=missed,
    )
    write_text(folder / "training.html", page)


def _picture(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=90)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _curves(phases: Sequence[str], curves: Sequence[Sequence[PhaseState]]) -> Figure:
    networks = list(dict.fromkeys(phases))
    figure = Figure(figsize=(11, 3), layout="constrained")
    for network, axes in zip(networks, figure.subplots(1, len(networks), squeeze=False)[0], strict=True):
        for fold in curves:
            losses = np.concatenate([p.losses for phase, p in zip(phases, fold, strict=True) if phase == network])
            axes.plot(uniform_filter1d(losses, 1 + len(losses) // 60, mode="nearest"))
        axes.set(title=network, xlabel="step", ylabel="training loss", yscale="log")
    return figure


def _errors(card: Card, names: Sequence[str], found: Sequence[ValidationFit]) -> Figure:
    in_mm = card.about["validation"]["mean_error_mm"] is not None
    errors = np.array([each.errors_mm if in_mm else each.errors_px for each in found])
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.boxplot([column[np.isfinite(column)] for column in errors.T])
    axes.set_xticklabels(names, rotation=45, ha="right", parse_math=False)
    axes.set(ylabel=f"error, {'mm' if in_mm else 'px'}", ylim=(0, None))
    return figure


def _case(found: ValidationFit) -> Figure:
    """Draw labels and fit on a crop of the structure, since a film's corners may hold a name."""
    radiograph, labels = read_radiograph(found.example.image), found.example.points_px[: len(found.points_px)]
    low, high = np.nanmin(labels, axis=0), np.nanmax(labels, axis=0)
    centre, reach = (low + high) / 2, 0.65 * max((high - low).max(), found.fit.pose.width)
    (left, top), (right, bottom) = np.maximum(centre - reach, 0).astype(int), (centre + reach).astype(int) + 1
    figure = Figure(figsize=(3.6, 3.6))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(radiograph.pixels[top:bottom, left:right], cmap="gray", aspect=radiograph.aspect)
    axes.plot(*(labels - (left, top)).T, "o", color="#2ecc71", markersize=4)
    axes.plot(*(found.points_px - (left, top)).T, "x", color="#ff5533", markersize=5)
    axes.set_axis_off()
    return figure
