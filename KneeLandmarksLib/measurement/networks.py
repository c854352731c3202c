"""What the two small networks that read a joint are given, and what they answer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.geometry import Floats
from ..core.knee import Reason
from ..core.sampling import Pixels
from ..inference.model import Networks
from .views import standardised

MARGIN_NETWORK, SURROUNDINGS_NETWORK = "margins", "surroundings"
# Faults of the film, and conditions of the knee, in the order of each network's outputs.
FAULTS = (Reason.DRAWN_ON, Reason.SEAM, Reason.BLURRED, Reason.CLIPPED)
CONDITIONS = (Reason.HARDWARE, Reason.GROWTH_PLATES)
# A condition counts above these. On training films, dense bone reached 1.5 as hardware, and all real metal passed 3.
CONDITION_LOGITS = {Reason.HARDWARE: 2.0, Reason.GROWTH_PLATES: 0.0}


@dataclass(frozen=True, eq=False)
class Curves:
    """Arrays of (femoral margin, tibial margin and rim; medial and lateral; columns), in rows of the view.

    `spreads` is the SD of the rows that the network considers. `errors` is the mean error that it expects,
    of the gap and of the rim distance.
    """

    rows: Floats
    spreads: Floats
    errors: Floats


def read_compartments(views: Pixels, networks: Networks) -> tuple[Curves, dict[Reason, Floats]]:
    """The curves in the medial and the lateral view, and each view's logit for each of `FAULTS`."""
    inputs = {"views": standardised(views)[:, None], "lateral": np.array([0, 1], np.float32)}
    *curves, faults = networks.run(MARGIN_NETWORK, inputs)
    curves = [values.swapaxes(0, 1).astype(np.float64) for values in curves]
    return Curves(*curves), dict(zip(FAULTS, faults.T, strict=True))


def read_surroundings(view: Pixels, networks: Networks) -> dict[Reason, float]:
    """A logit for each of `CONDITIONS`."""
    (logits,) = networks.run(SURROUNDINGS_NETWORK, {"views": standardised(view)[None, None]})
    return dict(zip(CONDITIONS, logits[0].tolist(), strict=True))
