"""Make a study of a made-up export with known changes, and compare every row and statistic with what was planted.

python benchmarks/study.py --patients 200
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

from KneeLandmarksLib.cohort.study_run import run_study
from KneeLandmarksLib.study.example import export as made_up

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing" / "study"))
from planted import compare, leaks, table


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work here, and leave the export and its study")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (arguments.keep or Path(scratch)).resolve()
        export, out = root / "export", root / "study"
        planted = made_up.write_export(export, arguments.patients)
        wall, cpu = time.perf_counter(), sum(os.times()[:4])
        summary = run_study(export, out, visits_months=made_up.VISITS_MONTHS, jobs=arguments.jobs)
        print(
            f"{len(planted.files):,} files, {summary.images:,} looked at: {time.perf_counter() - wall:.0f} s, ", end=""
        )
        print(f"{sum(os.times()[:4]) - cpu:.0f} s of CPU")
        wrong, errors = compare(planted, export, out, root / "study.key.csv")
        print(f"Rows as planted: {len(planted.rows) - len(wrong):,} of {len(planted.rows):,}")
        print("The others:", dict(Counter((truth.exclusion, row["exclusion"]) for truth, row in wrong)))
        print(f"Error of {len(errors)} changes, mm: mean {np.mean(errors):.3f}, SD {np.std(errors):.3f}, ", end="")
        print(f"largest {np.abs(errors).max():.3f}")
        found = leaks(planted, out, " ".join(summary.notices))
        print(f"Names, ids, dates and UIDs found in the folder: {len(found)} of {len(planted.secrets):,}")
        held = _print_statistics(table(out / "statistics.csv"))
    return int(bool(wrong or found) or not held)


def _print_statistics(rows: list[dict[str, str]]) -> bool:
    """Each estimate at x = 0.25 beside the population's value. Returns whether every interval holds that."""
    held = []
    for row in rows:
        if (row["measure"], row["unit"], row["pairs"]) != ("jsw_x250", "mm", "unflagged"):
            continue
        years = (made_up.VISITS_MONTHS[-1] if row["visit"] == "last" else int(row["visit"])) / 12
        change = made_up.change_distribution(years)
        truths = {"annual_rate": made_up.RATE, "mean_change": change.mean, "srm": change.mean / change.stdev}
        for name, truth in (truths | {"progressor_share": change.cdf(-float(row["threshold"]))}).items():
            value, low, high = (float(row[name + end]) for end in ("", "_low", "_high"))
            held.append(low <= truth <= high)
            print(f"{row['visit']:>4} {name:17} {value:7.3f} ({low:.3f} to {high:.3f}), planted {truth:.3f}")
    sdc = rows[0]["sdc"], rows[0]["sdc_source"], rows[0]["sdc_knees"], 1.96 * 2**0.5 * made_up.POSITIONING_SD
    print("Smallest detectable change: {} mm from {} ({} knees), planted {:.3f}".format(*sdc))
    print(f"Intervals that hold the planted value: {sum(held)} of {len(held)}")
    return all(held)


if __name__ == "__main__":
    raise SystemExit(main())
