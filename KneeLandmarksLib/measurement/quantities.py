"""What is measured on a knee."""

from __future__ import annotations

from ..core.finding import COMPARTMENTS, LATERAL, MEDIAL
from ..core.quantity import Quantity, columns_of

# Each fixed location's name and its x: 0 at the medial epicondyle, 1 at the lateral.
LOCATIONS = {f"jsw_x{x}": x / 1000 for x in (*range(150, 301, 25), *range(700, 901, 25))}
MINIMA = ("jsw_min_medial", "jsw_min_lateral")
WIDTHS = (*LOCATIONS, *MINIMA)
COMPARTMENT_OF = {name: MEDIAL if x < 0.5 else LATERAL for name, x in LOCATIONS.items()}
COMPARTMENT_OF |= zip(MINIMA, COMPARTMENTS, strict=True)
# The widths that studies report, with their short titles.
MAIN_WIDTHS = {
    "jsw_x250": "x = 0.25",
    "jsw_x800": "x = 0.80",
    "jsw_min_medial": "medial min",
    "jsw_min_lateral": "lateral min",
}
UNCERTAIN_WIDTHS = tuple(MAIN_WIDTHS)
RIM_DISTANCE = "rim_distance"
# A plateau outside this range means a wrong pixel size, or a child.
ADULT_PLATEAU_MM = (60.0, 100.0)


def _width(name: str) -> Quantity:
    x, compartment = LOCATIONS.get(name), COMPARTMENT_OF[name]
    return Quantity(
        name,
        f"{compartment.capitalize()} {'minimum' if x is None else f'width at x = {x:.3f}'}",
        ("mm", "share", "x") if x is None else ("mm", "share"),
        short_title=MAIN_WIDTHS.get(name, ""),
        uncertain=name in UNCERTAIN_WIDTHS,
        finding=compartment,
    )


QUANTITIES = (
    *map(_width, WIDTHS),
    Quantity("femoral_width", "Femoral width", ("mm", "px"), over_time="scale"),
    Quantity("plateau_width", "Plateau width", ("mm", "px"), over_time=""),
    Quantity("jlca", "Joint line convergence", ("deg",), "angle", short_title="JLCA"),
    Quantity("shape_score", "Shape score", ("score",), "score"),
    # It lies on the medial plateau, but also tells the lateral widths' positioning, so it outlasts a rejection.
    Quantity(RIM_DISTANCE, "Rim distance", ("mm", "share"), followed_with=MEDIAL),
)
COLUMNS = columns_of(QUANTITIES)
