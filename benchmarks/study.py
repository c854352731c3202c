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
        held = _print_statistics(table(out / "statistics.csv"), planted)
    return int(bool(wrong or found) or not held)


def _print_statistics(rows: list[dict[str, str]], planted: made_up.Planted) -> bool:
    """Each estimate at x = 0.25 beside the planted knees' own value, and that of the population they were drawn from.

    Returns whether every interval holds the first. One in twenty should miss the second.
    """
    narrowing = {
        (row.issuer, row.patient_id, row.side, row.visit): np.mean(list(row.narrowing_mm.values()))
        for row in planted.rows
        if not row.exclusion
    }
    held = []
    for row in rows:
        if (row["measure"], row["unit"], row["pairs"]) != ("jsw_x250", "mm", "unflagged"):
            continue
        month, limit = (
            made_up.VISITS_MONTHS[-1] if row["visit"] == "last" else int(row["visit"]),
            -float(row["threshold"]),
        )
        own = np.array([narrowing[*key[:3], 0] - value for key, value in narrowing.items() if key[3] == month])
        everyone = made_up.change_distribution(month / 12)
        truths = {
            "annual_rate": (own.mean() * 12 / month, made_up.RATE),
            "mean_change": (own.mean(), everyone.mean),
            "srm": (own.mean() / own.std(ddof=1), everyone.mean / everyone.stdev),
            "progressor_share": (np.mean(own < limit), everyone.cdf(limit)),
        }
        for name, pair in truths.items():
            value, low, high = (float(row[name + end]) for end in ("", "_low", "_high"))
            held.append([low <= truth <= high for truth in pair])
            print(f"{row['visit']:>4} {name:17} {value:7.3f} ({low:.3f} to {high:.3f}), ", end="")
            print("planted {:.3f}, population {:.3f}".format(*pair))
    sdc = rows[0]["sdc"], rows[0]["sdc_source"], rows[0]["sdc_knees"], 1.96 * 2**0.5 * made_up.POSITIONING_SD
    print("Smallest detectable change: {} mm from {} ({} knees), planted {:.3f}".format(*sdc))
    own_held, population_held = np.sum(held, axis=0)
    print(f"Of {len(held)} intervals, {own_held} hold the planted value and {population_held} the population's")
    return bool(own_held == len(held))


if __name__ == "__main__":
    raise SystemExit(main())
