"""The runs of the label-efficiency study, and its table and plot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from KneeLandmarksLib.core.geometry import Floats
from KneeLandmarksLib.evaluation import statistics


@dataclass(frozen=True)
class Run:
    """The seed chooses the labelled knees too, so a run and its twin without the pool have the same ones."""

    labels: int
    pool: bool
    seed: int = 0

    @property
    def name(self) -> str:
        """The name of its folder."""
        return f"{self.labels}-{'pool' if self.pool else 'alone'}-{self.seed}"

    @property
    def twin(self) -> Run:
        """The run that this one is compared with."""
        return replace(self, pool=False)


RUNS = (
    *(Run(10, pool, seed) for seed in range(3) for pool in (False, True)),
    *(Run(labels, pool) for labels in (56, 393) for pool in (False, True)),
)
Scores = Mapping[Run, Mapping[str, Any]]


def _seeds(scores: Scores) -> dict[Run, list[Run]]:
    """The runs that differ only in their seed, by the first of them."""
    groups: dict[Run, list[Run]] = {}
    for run in scores:
        groups.setdefault(replace(run, seed=0), []).append(run)
    return groups


def _stacked(scores: Scores, runs: Sequence[Run], key: str) -> Floats:
    """(images, seeds, ...)."""
    return np.stack([np.array(scores[run][key], float) for run in runs], axis=1)


def _figures(scores: Scores, runs: Sequence[Run]) -> dict[str, float]:
    errors = _stacked(scores, runs, "errors_mm").reshape(-1, 16)
    statuses = np.transpose([scores[run]["statuses"] for run in runs]).ravel()
    lost = statistics.is_outlier(errors)
    return {
        "mean": statistics.mean_error(errors),
        "corner": statistics.corner_score(errors, 1.0),
        "lost": lost.sum() / len(runs),
        "lost_ok": (lost & (statuses == "ok")).sum() / len(runs),
        "review": 100 * np.mean(statuses == "review"),
        "count": 100 * _stacked(scores, runs, "count_right").mean(),
        "move": statistics.median_error(_stacked(scores, runs, "moves_mm")),
    }


def _paired(scores: Scores, runs: Sequence[Run], key: str, scale: float, digits: int) -> str:
    """The change from each run's twin, where both have a figure, with a 95 % interval over subjects or films."""
    with np.errstate(invalid="ignore"):
        changes = scale * (_stacked(scores, runs, key) - _stacked(scores, [run.twin for run in runs], key))
    # A few films on which a model jumps to another structure would decide the mean move.
    centre = np.median if key == "moves_mm" else np.mean

    def change(values: Floats) -> dict[str, float]:
        return {key: float(centre(values[np.isfinite(values)]))}

    subjects = scores[runs[0]]["subjects"] if key == "errors_mm" else range(len(changes))
    low, high = statistics.bootstrap_intervals(changes, subjects, change)[key]
    return f"{change(changes)[key]:+.{digits}f} ({low:+.{digits}f} to {high:+.{digits}f})"


def print_table(scores: Scores) -> None:
    """Markdown: a row for each kind of run, and under each that has the pool, its change from the row above."""
    print(
        "| Labelled knees | Unlabelled | Mean error, mm (each seed) | Corners within 1 mm, % "
        "| Failed knees (of which marked `ok`) | Knees marked `review`, % "
        "| Whole films with the right number of knees, % | Shift when a film is halved or turned, mm |"
    )
    print("|---" * 8 + "|")
    for first, runs in _seeds(scores).items():
        figures, each = _figures(scores, runs), ", ".join(f"{_figures(scores, [run])['mean']:.2f}" for run in runs)
        cells = [
            f"{first.labels} | {'yes' if first.pool else 'no'}",
            f"{figures['mean']:.2f}" + (f" ({each})" if len(runs) > 1 else ""),
            "{corner:.1f} | {lost:.2g} ({lost_ok:.2g}) | {review:.0f} | {count:.0f} | {move:.2f}".format(**figures),
        ]
        print(f"| {' | '.join(cells)} |")
        if first.pool and all(run.twin in scores for run in runs):
            columns = (("errors_mm", 1, 3), ("count_right", 100, 0), ("moves_mm", 1, 2))
            changes = (_paired(scores, runs, *column) for column in columns)
            print("| | change from the row above | {} | | | | {} | {} |".format(*changes))


def save_plot(scores: Scores, path: Path) -> None:
    """The figures against the number of labels. Dots are single seeds."""
    titles = {"mean": "Mean error, mm", "corner": "Corner score at 1 mm, %", "count": "Whole films counted right, %"}
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for (key, title), axes in zip(titles.items(), figure.subplots(1, len(titles)), strict=True):
        for pool, colour, name in ((False, "#0072b2", "labels alone"), (True, "#d55e00", "with the pool")):
            groups = {k.labels: runs for k, runs in _seeds(scores).items() if k.pool == pool}
            axes.plot(list(groups), [_figures(scores, runs)[key] for runs in groups.values()], color=colour, label=name)
            runs = [run for group in groups.values() for run in group]
            axes.scatter([run.labels for run in runs], [_figures(scores, [run])[key] for run in runs], 18, colour)
        axes.set(title=title, xlabel="Labelled knees", xscale="log")
        axes.set_xticks((10, 56, 393), ("10", "56", "393"))
        axes.minorticks_off()
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=100)
