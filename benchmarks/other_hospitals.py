"""The model away from the OAI's tidy crops: a clinic's grades, whole films' widths, and pictures out of shape.

With --released, the folder of the model of version 0.2.0, it also holds the OAI's medial widths against that model's.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from common import data_parser, images_of

from KneeLandmarksLib import Knee, Model, Reason, detect
from KneeLandmarksLib.core.geometry import Pose, scaling
from KneeLandmarksLib.core.sampling import sample, shrink, stretch
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.inputs import Input
from KneeLandmarksLib.measurement.quantities import LOCATIONS
from KneeLandmarksLib.measurement.views import TYPICAL_WIDTH_MM
from KneeLandmarksLib.study.grade_statistics import weighted_kappa

OAI_PIXEL_MM = 0.3


def print_flags(knees: Sequence[Knee], finding: str) -> None:
    """How many of the knees have a finding `ok`, and the others' reasons."""
    doubts = [knee.findings.get(finding, ("missing",)) for knee in knees]
    reasons = dict(Counter(code for codes in doubts for code in codes).most_common())
    print(f"  {finding} ok in {doubts.count(()) / len(knees):.1%} of {len(knees)}; {reasons}")


def clinic(items: Sequence[Input], model: Model) -> None:
    """The first picture of each film, and its worst knee. A film without a graded knee counts as flagged."""
    films = list({item.columns["film"]: item for item in reversed(items)}.values())
    found = [[knee for knee in detect(item.path, model=model) if "kl" in knee.findings] for item in films]
    worst = [max(knees, key=lambda knee: knee.measurements["kl_grade"], default=None) for knees in found]
    print(f"Clinic: {len(films)} films, {worst.count(None)} without a grade")
    print_flags([knee for knee in worst if knee], "kl")
    print(f"  taken as negatives: {sum(bool(knee and knee.main.dark_bone) for knee in worst)}")
    if not films[0].columns["kl"]:
        return
    pairs = np.array(
        [(k.measurements["kl_grade"] if k else -1, int(i.columns["kl"])) for k, i in zip(worst, films, strict=True)]
    )
    ok, graded = np.array([bool(knee and not knee.findings["kl"]) for knee in worst]), pairs[:, 0] >= 0
    for name, chosen in (("all", graded), ("ok", ok), ("flagged", graded & ~ok)):
        steps = np.abs(pairs[chosen, 0] - pairs[chosen, 1])
        print(
            f"  {name}: kappa {weighted_kappa(pairs[chosen]):.3f}, the same in {np.mean(steps == 0):.0%}, "
            f"two or more apart in {np.sum(steps > 1)} of {chosen.sum()}"
        )
    print(f"  ok by the clinic's grade: {[f'{ok[pairs[:, 1] == grade].mean():.0%}' for grade in range(5)]}")


def retaken(pixels: np.ndarray, pose: Pose, rng: np.random.Generator) -> np.ndarray:
    """The part of a film round a knee: enlarged by half, turned by up to 4 degrees, re-toned and a little noisy."""
    side = round(3.6 * pose.width)
    view = Pose(pose.x + rng.normal(0, 2), pose.y + rng.normal(0, 2), 1 / 1.5, np.radians(rng.uniform(-4, 4)))
    greys = stretch(sample(pixels, view.unit_to_image @ scaling(1, 1, (-side / 2, -side / 2)), (side, side)), 0)
    return np.rint(255 * greys ** np.exp(rng.uniform(-0.35, 0.35)) + rng.normal(0, 1, greys.shape)).clip(0, 255)


def whole_films(items: Sequence[Input], model: Model) -> None:
    """Knees with enough pixels, and how far a width moves when the film is `retaken`, in mm of a typical knee."""
    pairs, rng = [], np.random.default_rng(0)
    for item in items:
        pixels = read_radiograph(item.path).pixels
        for knee in detect(pixels, model=model) if item.columns["knees"] != "0" else ():
            if knee.pose and not {Reason.TOO_FEW_PIXELS, Reason.REPLACED_JOINT} & set(knee.reasons):
                again = detect(picture := retaken(pixels, knee.pose, rng), model=model)
                off_centre = [np.linalg.norm(each.points_px.mean(axis=0) - len(picture) / 2) for each in again]
                pairs.append((knee, again[np.argmin(off_centre)].measurements if again else {}))
    print("Whole films")
    for finding in ("medial", "lateral", "kl"):
        print_flags([knee for knee, _ in pairs], finding)
    for name, finding in (("jsw_x250", "medial"), ("jsw_min_medial", "medial"), ("jsw_x800", "lateral")):
        shares = np.array(
            [[each.get(f"{name}_share", np.nan) for each in (k.measurements, again)] for k, again in pairs]
        )
        moved, ok = TYPICAL_WIDTH_MM * np.diff(shares)[:, 0], [knee.findings.get(finding) == () for knee, _ in pairs]
        print(
            f"  {name} moves with an SD of {np.nanstd(moved):.3f} mm; in ok knees {np.nanstd(moved[ok]):.3f}, "
            f"and at most {np.nanmax(np.abs(moved[ok])):.2f}"
        )


def severe_knees(items: Sequence[Input], model: Model) -> None:
    """OAI knees of grade 3 or 4."""
    severe = [item for item in items if int(item.columns["kl"]) >= 3]
    knees = [detect(item.path, spacing_mm=(OAI_PIXEL_MM,) * 2, model=model)[0] for item in severe]
    print("OAI knees of grade 3 or 4")
    for finding in ("medial", "lateral"):
        print_flags(knees, finding)


def out_of_shape(items: Sequence[Input], model: Model) -> None:
    """OAI crops at several heights, without a pixel size."""
    pictures = [read_radiograph(item.path).pixels for item in items]
    print("OAI knees by the picture's height")
    for height in (1.0, 0.7, 0.85, 0.92, 1.1, 1.4):
        resized = (
            each if height == 1 else shrink(each, (round(height * len(each)), each.shape[1])) for each in pictures
        )
        knees = [
            (knee, item) for each, item in zip(resized, items, strict=True) for knee in detect(each, model=model)[:1]
        ]
        grades = [(k.measurements["kl_grade"], int(item.columns["kl"])) for k, item in knees if "kl" in k.findings]
        flagged = [knee.stretch for knee, _ in knees if Reason.STRETCHED in knee.reasons]
        shares = [
            sum(knee.findings.get(name) == () for knee, _ in knees) / len(items) for name in ("medial", "lateral")
        ]
        all_ok, median = sum(knee.status == "ok" for knee, _ in knees) / len(items), np.median(flagged or [1])
        print(
            f"  {height:.0%}: ok medially {shares[0]:.1%}, laterally {shares[1]:.1%}, in all {all_ok:.1%}; stretched "
            f"{len(flagged) / len(items):.1%}, median {median:.2f}; kappa {weighted_kappa(np.array(grades)):.3f}"
        )


def against_released(items: Sequence[Input], model: Model, released: Model) -> None:
    """The fixed medial widths, where the released model's uncertainty at x = 0.25 is under 0.5 mm."""
    columns, differences = [f"{name}_mm" for name, x in LOCATIONS.items() if x < 0.5], []
    for item in items:
        old, new = (detect(item.path, spacing_mm=(OAI_PIXEL_MM,) * 2, model=each)[0] for each in (released, model))
        if old.measurements.get("jsw_x250_uncertainty_mm", np.inf) < 0.5:
            differences.append([new.measurements[name] - old.measurements[name] for name in columns])
    bias, sd = np.mean(differences), np.std(differences)
    print(f"Against {released.identity}, {len(differences)} knees: bias {bias:+.3f} mm, SD {sd:.3f}")


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--released", type=Path)
    arguments = parser.parse_args()
    model, oai = Model.load(arguments.model, threads=1), images_of(arguments, "knees")
    clinic(images_of(arguments, "clinic"), model)
    whole_films(images_of(arguments, "whole"), model)
    severe_knees(oai, model)
    out_of_shape(oai, model)
    if arguments.released:
        against_released(oai, model, Model.load(arguments.released, threads=1))


if __name__ == "__main__":
    main()
