"""The network's own margins as targets. It must keep its doubt of them, or repeating them would make it sure."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from ...measurement.views import COMPARTMENT, standardised
from ..recipe import Appearance
from ..transforms.appearance import vary_appearance
from ..transforms.compartments import STORED
from .examples import MeasuredKnee

_TOP, _LEFT = (STORED.rows - COMPARTMENT.rows) // 2, (STORED.columns - COMPARTMENT.columns) // 2
# Rows by which each view is moved. The first is the view that detection had.
_SHIFTS = np.array([0, -3, -2, -1, 1, 2, 3, 0])
_TONES = Appearance(gamma_share=1.0, sharpening=0.6, shading_sd=0.08, coarse_share=0.5, noise_share=0.0)
# The doubt to keep is this quantile of the views'. What another tone or less grain clears up was the film's, not the
# knee's.
_CLEARER_VIEWS = 0.25
# A network adds its own misses to the doubt that it is taught. With this share, clear knees stay as sure as before.
_KEPT = 0.8


@torch.no_grad()
def with_own_labels(knee: MeasuredKnee, network: nn.Module, rng: np.random.Generator) -> MeasuredKnee:
    """An unreviewed knee with the curves that `network` finds under several tones, and with its doubts of them."""
    if knee.reviewed:
        return knee
    curves, doubts = knee.curves.copy(), knee.doubts.copy()
    for side in knee.sides:
        stored = knee.compartment(side).view
        toned = [stored, *(vary_appearance(stored, rng, _TONES, coarsest=1.8) for _ in _SHIFTS[1:])]
        views = [
            view[_TOP + shift :][: COMPARTMENT.rows, _LEFT:-_LEFT] for view, shift in zip(toned, _SHIFTS, strict=True)
        ]
        as_tensor = next(network.parameters()).new_tensor
        answers = network.eval()(as_tensor(standardised(np.array(views))[:, None]), as_tensor([side] * len(views)))
        rows, spreads, errors = (each.cpu().numpy() for each in answers[:3])
        rows = rows + _SHIFTS[:, None, None]
        mean = np.average(rows, axis=0, weights=spreads**-4)
        # Views that disagree are a doubt too, however sure each is.
        spread = np.maximum(np.quantile(spreads, _CLEARER_VIEWS, axis=0), 2 * rows.std(axis=0))
        curves[:, side] += _as_stored(mean - rows[0])
        doubts[:, side] = _KEPT * _as_stored(np.vstack([spread, np.quantile(errors, _CLEARER_VIEWS, axis=0)]))
    return replace(knee, curves=curves, doubts=doubts)


def _as_stored(answers: np.ndarray) -> np.ndarray:
    """Values for every second column of the network's view, for each column of the wider stored one."""
    return np.pad(answers.repeat(2, axis=1), ((0, 0), (_LEFT, _LEFT)), mode="edge")
