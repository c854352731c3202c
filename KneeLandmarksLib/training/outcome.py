"""Whether a run has failed, and why."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .validation import ValidationFit
from .weights import PhaseState

# In widths. A typical held-out error beyond this is no better than the mean shape, laid on by eye.
_USELESS_ERROR = 0.08
# No network here works after fewer steps than this, and none is done with less than this share of its recipe's.
_FEWEST_STEPS, _LEAST_SHARE = 300, 0.5


def verdict(
    found: Sequence[ValidationFit], tried: int, states: Sequence[PhaseState], planned: int, *, timed: bool
) -> dict[str, Any]:
    """For the card: the `steps` that were taken and, if the model does not work, the `failure` in words.

    `found` are the fits of the `tried` labelled structures. A `timed` run had its steps set by the clock.
    """
    losses = np.concatenate([state.losses for state in states])
    if 2 * len(found) < tried:
        symptom = f"it finds {len(found)} of the {tried} structures that it was tested on"
    elif found and (error := np.median([np.nanmean(each.errors) for each in found])) > _USELESS_ERROR:
        symptom = f"its points lie {100 * error:.0f} % of the structure's width from the labels"
    else:
        return {"steps": len(losses)}
    if np.isfinite(losses).mean() < 0.9:
        cause = "Its loss was not a number, so the recipe's rates are too high."
    elif timed and len(losses) < _LEAST_SHARE * planned:
        cause = (
            f"The time allowed only {len(losses):,} of the recipe's {planned:,} steps. Was the machine busy? "
            "Give it more minutes."
        )
    elif len(losses) < _FEWEST_STEPS:
        cause = f"It had only {len(losses):,} steps, which is too few."
    else:
        cause = (
            f"It had {len(losses):,} steps, so the likely cause is in the labels: too few, on unlike images, or with "
            "swapped sides or points. Check the worst cases in training.html, and label more images."
        )
    return {"steps": len(losses), "failure": f"The model does not work: {symptom}. {cause}"}
