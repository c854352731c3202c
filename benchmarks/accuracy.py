"""Landmark error, uncertainty and flags on the labelled knees, through `detect` and `evaluate`.

The model is told the pixel size and nothing else: it finds the knee, its side and its polarity.
"""

from __future__ import annotations

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from common import data_parser, images_of
from scipy.stats import mannwhitneyu

from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.evaluation.compare import evaluate
from KneeLandmarksLib.evaluation.output import summary_text, write_evaluation
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.files.tables import read_table

SPACING_MM = 0.3
GROSS_MM = 2.5


def print_trust(results: Path, reference: Path, grades: dict[Path, str]) -> None:
    """How well the uncertainty and the flags describe the errors."""
    truth = {label.image.resolve(): label.points_px for label in read_labels(reference)}
    worst_px: dict[tuple[Path, int | None], float] = {}
    covered = []
    for row in read_table(results / "landmarks.csv", ["image"]):
        error = float(
            np.hypot(
                *np.subtract(truth[row.path().resolve()][row["landmark"]], [row.number(c) for c in ("x_px", "y_px")])
            )
        )
        covered.append(error <= row.number("uncertainty_px"))
        key = row.path().resolve(), row.integer("knee")
        worst_px[key] = max(worst_px.get(key, 0), error)
    print(f"The 90 % regions hold {100 * np.mean(covered):.1f} % of {len(covered)} points.")

    knees = list(read_table(results / "knees.csv", ["image"]))
    found = [row for row in knees if row.integer("knee")]
    doubt = np.array([row.number("doubt") for row in found])
    gross = np.array([worst_px[row.path().resolve(), row.integer("knee")] * SPACING_MM > GROSS_MM for row in found])
    auc = mannwhitneyu(doubt[gross], doubt[~gross]).statistic / (gross.sum() * (~gross).sum())
    print(f"`doubt` ranks the {gross.sum()} knees with a point over {GROSS_MM} mm off with AUC {auc:.3f}.")

    flagged = [row for row in knees if row["status"] != "ok"]
    by_grade, total = (Counter(grades[row.path().resolve()] for row in rows) for rows in (flagged, knees))
    print(f"Not ok: {len(flagged)} of {len(knees)} ({100 * len(flagged) / len(knees):.1f} %).")
    print("  by grade:", ", ".join(f"{grade}: {by_grade[grade]}/{total[grade]}" for grade in sorted(total)))
    print("  by reason:", dict(Counter(row["reasons"] or row["status"] for row in flagged)))


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--out", type=Path, help="keep the results and the plots here")
    arguments = parser.parse_args()
    items, reference = images_of(arguments, "knees"), arguments.data / "knees" / "landmarks.csv"
    with tempfile.TemporaryDirectory() as scratch:
        results = arguments.out or Path(scratch)
        detect_cohort([item.path for item in items], results, spacing_mm=SPACING_MM, model=arguments.model)
        evaluation = evaluate(results, reference, split=arguments.split, by="kl")
        print(summary_text(evaluation.summary))
        write_evaluation(evaluation, results / "evaluation")
        print_trust(results, reference, {item.path.resolve(): item.columns["kl"] for item in items})


if __name__ == "__main__":
    main()
