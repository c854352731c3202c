"""The names of the measurements: the keys of `Knee.measurements` and the columns of `knees.csv`."""

from __future__ import annotations

# Each fixed location's name and its x: 0 at the medial epicondyle, 1 at the lateral.
LOCATIONS = {f"jsw_x{x}": x / 1000 for x in (*range(150, 301, 25), *range(700, 901, 25))}
MINIMA = ("jsw_min_medial", "jsw_min_lateral")
# A width comes as `<name>_share` of the femoral width and, with a pixel size, as `<name>_mm`.
WIDTHS = (*LOCATIONS, *MINIMA)
# These also have `<name>_uncertainty_share` and `<name>_uncertainty_mm`.
MAIN_WIDTHS = ("jsw_x250", *MINIMA)

COLUMNS = (
    *(f"{name}_mm" for name in WIDTHS),
    *(f"{name}_x" for name in MINIMA),
    "femoral_width_mm",
    "plateau_width_mm",
    "jlca_deg",
    *(f"{name}_uncertainty_mm" for name in MAIN_WIDTHS),
    *(f"{name}_share" for name in WIDTHS),
    *(f"{name}_uncertainty_share" for name in MAIN_WIDTHS),
    "femoral_width_px",
    "plateau_width_px",
)

_TITLES = {
    **{name: f"{'Medial' if x < 0.5 else 'Lateral'} width at x = {x:.3f}" for name, x in LOCATIONS.items()},
    "jsw_min_medial": "Medial minimum",
    "jsw_min_lateral": "Lateral minimum",
    "femoral_width": "Femoral width",
    "plateau_width": "Plateau width",
    "jlca": "Joint line convergence",
}
# For each suffix, the unit in words and the decimals that keep about a micrometre.
_UNITS = {"mm": ("mm", 3), "share": ("share of femoral width", 5), "px": ("px", 2), "deg": ("°", 2), "x": ("x", 3)}


def title(column: str) -> str:
    """A column in words, such as "Medial minimum (mm)"."""
    stem, _, suffix = column.rpartition("_")
    name = stem.removesuffix("_uncertainty")
    return f"{_TITLES[name]}{', uncertainty' if name != stem else ''} ({_UNITS[suffix][0]})"


def decimals(column: str) -> int:
    """How many decimals a table should keep for a column."""
    return _UNITS[column.rpartition("_")[2]][1]
