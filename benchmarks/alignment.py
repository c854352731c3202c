"""How right is the alignment on joined legs of known angles, and what do ordinary knee films get?

`--large` times one 55-megapixel film of both legs through the command line, in place of the rest.
"""

from __future__ import annotations

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from common import data_parser, images_of
from joined_legs import Leg, Parts, as_strip, badly_stitched, both_legs
from PIL import Image

from KneeLandmarksLib import bundled
from KneeLandmarksLib.analysis import analyse
from KneeLandmarksLib.core.knee import Knee
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.radiograph import Radiograph
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.examinations.editing import measured
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.tables import read_table
from KneeLandmarksLib.inference.model import Model
from KneeLandmarksLib.measurement.leg.axes import axes_of
from KneeLandmarksLib.measurement.leg.points import one_point, plafond_part

JOINT_ANGLES = ("mldfa_deg", "mpta_deg", "ahka_deg", "jlo_deg", "ldta_deg", "wbl_share")
KINDS = ("one leg", "both legs", "strips", "badly stitched")


def films(kind: str, parts: Parts, count: int) -> Iterator[tuple[np.ndarray, list[Leg]]]:
    """Pictures with their legs. A strip is too narrow for more than 12 degrees."""
    for number in range(count // 2 if kind == "both legs" else count):
        rng = np.random.default_rng([KINDS.index(kind), number])
        if kind == "both legs":
            legs = [parts.leg(rng.uniform(-20, 20), rng) for _ in range(2)]
            pixels, points = both_legs(*legs)
            yield (
                pixels,
                [
                    replace(leg, points_px=each, plafond=leg.plafond * (flip, 1))
                    for leg, each, flip in zip(legs, points, (1, -1), strict=True)
                ],
            )
        elif kind == "badly stitched":
            leg = badly_stitched(as_strip(parts.leg(rng.uniform(-12, 12), rng), rng), rng)
            yield leg.pixels, [leg]
        else:
            leg = (
                as_strip(parts.leg(rng.uniform(-12, 12), rng), rng)
                if kind == "strips"
                else parts.leg(rng.uniform(-20, 20), rng)
            )
            yield leg.pixels, [leg]


def knees_of(pixels: np.ndarray, model: Model) -> list[Knee]:
    return [limb.knee for limb in analyse(Radiograph(pixels), model).limbs]


def true_angles(leg: Leg) -> Mapping[str, float]:
    """By curves through the manual landmarks."""
    knee = Knee.of(Scheme(KNEE_LANDMARKS), None, leg.points_px[4:]).with_part("hip", one_point("hip", leg.points_px[0]))
    knee = knee.with_part("plafond", plafond_part(leg.points_px[3] + np.outer((0.5, -0.5), leg.plafond), 1))
    return measured(knee.with_part("ankle", one_point("ankle", leg.points_px[3]))).measurements


def report_joined(kind: str, parts: Parts, model: Model, count: int) -> None:
    errors, joint_errors, misses_mm, outcomes = [], [], [], Counter[str]()
    cpak = Counter[tuple[str, str]]()
    for pixels, legs in films(kind, parts, count):
        knees = knees_of(pixels, model)
        for leg in legs:
            near = [
                knee
                for knee in knees
                if np.linalg.norm(knee.points_px.mean(axis=0) - leg.points_px[1]) * leg.pixel_mm < 40
            ]
            outcomes["legs"] += 1
            if not near or "alignment" not in near[0].findings:
                outcomes["no alignment" if near else "no knee"] += 1
            elif doubts := near[0].findings["alignment"]:
                outcomes.update(doubts)
            else:
                axes = axes_of(near[0])
                errors.append(near[0].measurements.get("hka_deg", np.inf) - leg.hka_deg)
                true = true_angles(leg)
                joint_errors.append([near[0].measurements.get(name, np.nan) - true[name] for name in JOINT_ANGLES])
                types = [near[0].measurements.get(name) for name in ("cpak", "cpak_near")]
                cpak[("right" if types[0] == true["cpak"] else "wrong", "near" if types[1] else "clear")] += 1
                found = np.array([axes.hip, axes.notch, axes.spines, axes.ankle])
                misses_mm.append(np.linalg.norm(found - leg.points_px[:4], axis=1) * leg.pixel_mm)
    total, sizes = outcomes.pop("legs"), np.abs(errors)
    print(f"{kind}: {len(errors)} of {total} ok. Others: {dict(outcomes)}")
    if not errors:
        return
    print(f"  HKA error: mean {sizes.mean():.2f}, bias {np.mean(errors):+.2f}, worst {sizes.max():.2f} degrees")
    joint_sizes = np.abs(joint_errors)
    for name, each in zip(JOINT_ANGLES, joint_sizes.T, strict=True):
        print(f"  {name} error in {np.isfinite(each).sum()}: mean {np.nanmean(each):.3f}, worst {np.nanmax(each):.3f}")
    print(f"  CPAK type, and whether it was marked near a boundary: {dict(cpak)}")
    print(f"  hip, notch, spines, ankle: {np.mean(misses_mm, axis=0).round(1)} mm")


def report_knee_films(arguments: argparse.Namespace, model: Model) -> None:
    """On real films, which have no readings: what is found, and whether half the pixels give the same angle."""
    counts, angles, changes = Counter[str](), [], []
    for item in images_of(arguments, "whole"):
        pixels = read_radiograph(item.path).pixels
        knees = knees_of(pixels, model)
        halved = knees_of(np.asarray(Image.fromarray(pixels).reduce(2)), model) if min(pixels.shape) > 900 else []
        for number, knee in enumerate(knees):
            counts.update(["knees", *knee.other_parts, *knee.findings.get("alignment", ())])
            if knee.other_parts.keys() & {"hip", "ankle"}:
                print(f"  {item.path.name}: {', '.join(knee.other_parts)} {knee.findings.get('alignment')}")
            if "fta_deg" in knee.measurements and not knee.findings["alignment"]:
                angles.append(knee.measurements["fta_deg"])
                if len(halved) == len(knees) and halved[number].findings.get("alignment") == ():
                    changes.append(halved[number].measurements.get("fta_deg", np.nan) - angles[-1])
    print(f"whole/: {dict(counts)}")
    print(f"  FTA ok in {len(angles)}: quartiles {np.percentile(angles, [25, 50, 75]).round(1)} degrees")
    sizes = np.abs(changes)
    print(f"  halved, {len(changes)} knees: mean change {np.nanmean(sizes):.2f}, worst {np.nanmax(sizes):.2f}")


def time_large_film(parts: Parts) -> None:
    pixels, legs = next(films("both legs", parts, 2))
    factor = (55e6 / pixels.size) ** 0.5
    picture = Image.fromarray(pixels).resize(
        [round(factor * size) for size in pixels.shape[::-1]], Image.Resampling.BILINEAR
    )
    header = pydicom.dcmread(bundled.SAMPLE)
    header.ImagerPixelSpacing = [round(legs[0].pixel_mm / factor, 5)] * 2
    header.set_pixel_data((np.asarray(picture) * 2500 + 100).clip(0, 4095).astype(np.uint16), "MONOCHROME2", 12)
    with tempfile.TemporaryDirectory() as scratch:
        header.save_as(film := Path(scratch, "legs.dcm"))
        # The child would count this process's memory as its own until it has started.
        del picture, header
        command = [sys.executable, "-m", "KneeLandmarksLib", "detect", film, "--progress", "none", "--out"]
        for run in range(3):
            started = time.perf_counter()
            subprocess.run([*command, Path(scratch, f"results{run}")], check=True, capture_output=True)
            print(f"from start to report: {time.perf_counter() - started:.2f} s")
        print(f"largest process: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024:.0f} MB")
        for row, leg in zip(
            read_table(Path(scratch, "results0", "knees.csv"), ["hka_deg", "alignment_status"]), legs, strict=True
        ):
            print(f"HKA {row['hka_deg']} ({row['alignment_status']}); true {leg.hka_deg:.2f}")


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--only", choices=(*KINDS, "knee films"))
    parser.add_argument("--large", action="store_true")
    arguments = parser.parse_args()
    parts = Parts.read(arguments.data, arguments.split)
    if arguments.large:
        return time_large_film(parts)
    model = Model.load(arguments.model, threads=1)
    for kind in KINDS:
        if arguments.only in (None, kind):
            report_joined(kind, parts, model, arguments.limit or 200)
    if arguments.only in (None, "knee films"):
        report_knee_films(arguments, model)


if __name__ == "__main__":
    main()
