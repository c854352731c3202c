"""Films as hospitals leave them: does each give the clean film's widths, or `review` with a reason that names why?"""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np
from common import data_parser, images_of
from film_alterations import ALTERATIONS

from KneeLandmarksLib import Knee, Model, detect
from KneeLandmarksLib.files.images import read_radiograph

WIDTHS = {"jsw_x250_mm": "medial", "jsw_min_medial_mm": "medial", "jsw_x800_mm": "lateral"}
TOLERANCE_MM = 0.4


def main() -> None:
    """Alter every knee that is `ok` when clean in each way, and run the whole pipeline on it."""
    arguments = data_parser(__doc__).parse_args()
    model = Model.load(arguments.model, threads=1)

    def knee_of(pixels: np.ndarray) -> Knee | None:
        return min(detect(pixels, spacing_mm=0.3, model=model), key=lambda knee: knee.doubt, default=None)

    errors_mm, reasons = defaultdict(list), defaultdict(Counter)
    for seed, item in enumerate(images_of(arguments, "knees")):
        pixels, rng = read_radiograph(item.path).pixels, np.random.default_rng(seed)
        pixels = ~pixels if item.columns["inverted"] == "1" else pixels
        if (clean := knee_of(pixels)) is None or clean.reasons:
            continue
        for alter in ALTERATIONS:
            knee = knee_of(alter(pixels, clean, rng))
            reasons[alter.__name__].update(knee.reasons if knee else ["not found"])
            ok = [name for name, finding in WIDTHS.items() if knee and knee.findings.get(finding) == ()]
            changes = [abs(knee.measurements.get(name, np.inf) - clean.measurements[name]) for name in ok]
            errors_mm[alter.__name__].append(max(changes, default=np.nan))

    print(f"Model {model.identity}, {arguments.split} split. A film is ok here if either compartment is.")
    print(f"The error is the largest among those of {', '.join(WIDTHS)} that are ok.")
    for name, errors in (errors_mm | {"all": np.concatenate(list(errors_mm.values()))}).items():
        errors = np.array(errors)
        print(
            f"  {name}: {len(errors)} films, {np.mean(~np.isnan(errors)):.0%} ok, {np.mean(errors > TOLERANCE_MM):.1%} "
            f"ok and over {TOLERANCE_MM} mm off, at worst {np.nanmax(errors, initial=0):.2f}; "
            + ", ".join(f"{reason} {count}" for reason, count in reasons[name].most_common(3))
        )


if __name__ == "__main__":
    main()
