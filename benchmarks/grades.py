"""The Kellgren-Lawrence grade against the OAI's readers, and whether a changed film keeps its grade."""

from __future__ import annotations

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from common import data_parser, images_of
from film_alterations import display_curve, equalised

from KneeLandmarksLib import Knee, Model, detect
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.sampling import shrink
from KneeLandmarksLib.evaluation.compare import evaluate
from KneeLandmarksLib.evaluation.output import summary_text, write_evaluation
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.inputs import Input
from KneeLandmarksLib.files.tables import write_table
from KneeLandmarksLib.study.grade_statistics import weighted_kappa

CHANGES: dict[str, Callable[[np.ndarray, Knee, np.random.Generator], np.ndarray]] = {
    "mirrored": lambda pixels, knee, rng: pixels[:, ::-1],
    "halved": lambda pixels, knee, rng: shrink(pixels, (pixels.shape[0] // 2, pixels.shape[1] // 2)),
    "re-toned": display_curve,
    "locally equalised": equalised,
}


def print_agreement(items: Sequence[Input], folder: Path, model: Path | None) -> None:
    """Run `detect` on the images alone, told neither side nor polarity, and `evaluate` against their grades."""
    rows = [(str(item.path), item.side, item.subject, item.columns["kl"]) for item in items]
    write_table(folder / "grades.csv", ["image", "side", "subject", "kl"], rows)
    detect_cohort([item.path for item in items], folder / "results", model=model, jobs=1)
    evaluation = evaluate(folder / "results", folder / "grades.csv")
    write_evaluation(evaluation, folder / "evaluation")
    print(summary_text(evaluation.summary))
    print(f"Graded: {evaluation.summary['grades']['kl_grade']['knees'] / len(items):.1%} of {len(items):,} knees.")


def print_consistency(name: str, items: Sequence[Input], model: Model) -> None:
    """A graded knee that is lost on the changed film, or that has no grade there, counts as another grade."""
    pairs, doubts, grades = defaultdict(list), Counter[str](), Counter[float]()
    for seed, item in enumerate(items):
        pixels, rng = read_radiograph(item.path).pixels, np.random.default_rng(seed)
        knees = [knee for knee in detect(pixels, model=model) if "kl_grade" in knee.measurements]
        doubts.update(doubt for knee in knees for doubt in knee.findings["kl"] or ["ok"])
        grades.update(knee.measurements["kl_grade"] for knee in knees)
        for change, alter in CHANGES.items() if knees else ():
            image = alter(pixels, knees[0], rng)
            others = detect(image, model=model)
            for knee in knees:
                place = _place(knee, pixels, mirrored=change == "mirrored")
                same = (other for other in others if np.abs(_place(other, image) - place).max() < 0.1)
                grade = next((other.measurements.get("kl_grade", np.nan) for other in same), np.nan)
                pairs[change].append((grade, knee.measurements["kl_grade"], not knee.findings["kl"]))
    print(f"{name}: {grades.total():,} knees; by grade {[grades[grade] for grade in range(5)]}; {dict(doubts)}")
    for change, values in ((change, np.array(values)) for change, values in pairs.items()):
        steps, found = np.abs(values[:, 0] - values[:, 1]), np.isfinite(values[:, 0])
        was_ok = values[:, 2] == 1
        print(
            f"  {change}: the same grade in {np.mean(steps == 0):.1%} ({np.mean(steps[was_ok] == 0):.1%} of the "
            f"{was_ok.sum()} that were ok), two or more apart in {np.sum(steps > 1)}, "
            f"lost in {np.sum(~found)}; kappa {weighted_kappa(values[found, :2]):.3f}"
        )


def _place(knee: Knee, pixels: np.ndarray, *, mirrored: bool = False) -> np.ndarray:
    """A knee's centre as shares of the image's width and height."""
    x, y = knee.points_px.mean(axis=0) / pixels.shape[::-1]
    return np.array([1 - x if mirrored else x, y])


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--changed", type=int, default=400, help="how many OAI knees to change (default: 400)")
    parser.add_argument("--out", type=Path, help="keep the results and the plots here")
    arguments = parser.parse_args()
    items = [*images_of(arguments, "grades"), *images_of(arguments, "knees")]
    with tempfile.TemporaryDirectory() as scratch:
        print_agreement(items, arguments.out or Path(scratch), arguments.model)
    model = Model.load(arguments.model, threads=1)
    chosen = np.random.default_rng(0).permutation(len(items))[: arguments.changed]
    print_consistency("OAI", [items[index] for index in chosen], model)
    films = [item for item in images_of(arguments, "whole") if item.columns["knees"] != "0"]
    print_consistency("Other hospitals", films, model)


if __name__ == "__main__":
    main()
