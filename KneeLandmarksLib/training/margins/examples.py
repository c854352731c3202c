"""The knees of results folders as examples. Reviewed margins are targets; the others are the network's own answers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from ...cohort.review import Review
from ...core.knee import RIM, Reason
from ...core.radiograph import Radiograph
from ...files.tables import read_table
from ...measurement.curves import heights, spline
from ...measurement.frame import framed_outline
from ...measurement.margins import OUTLINE_OFFSETS, margin_heights
from ...measurement.measure import margin_curves_px
from ...measurement.networks import FAULTS, FINDINGS
from ...measurement.views import CENTRES_X, INWARD, centres_y, compartment_views, standardised, surroundings_view
from ...record.record import Limb
from . import surroundings
from .samples import ROW_MM, STORED, STORED_BEARING, Sample, filled
from .surroundings import Surroundings

_XS = CENTRES_X[:, None] + INWARD[:, None] * STORED.xs
# The network's own margin is a target only where the outline, which another network placed, lies this close to it.
_AGREEMENT_ROWS = 0.6 / ROW_MM

Findings = Mapping[Path, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Example:
    """One knee. `samples` are its compartments that are fit to learn from, and `picture` identifies its image.

    `listed` says that the table of findings has a row for that image.
    """

    samples: list[Sample]
    joint: Surroundings
    reviewed: bool
    picture: str
    listed: bool


def read_findings(path: Path) -> Findings:
    """For each image of a table, whether it shows hardware and open growth plates. An empty cell is NaN."""
    return {
        row.path().resolve(): (_as_number(row.flag(Reason.HARDWARE)), _as_number(row.flag(Reason.GROWTH_PLATES)))
        for row in read_table(path, ["image", *FINDINGS])
    }


def _as_number(flag: bool | None) -> float:
    return np.nan if flag is None else float(flag)


def read_examples(folders: Sequence[Path], findings: Findings) -> Iterator[Example]:
    """Every knee that has margins and was not rejected."""
    for folder in folders:
        with Review(folder) as review:
            for key in sorted(item.key for item in review.items() if item.verdict != "rejected"):
                case = review.load(key)
                stated = findings.get(case.image.resolve()) if case.image else None
                if case.knee.margins and (example := _example(case.limb, review.radiograph(key), stated)):
                    yield example


def _example(limb: Limb, radiograph: Radiograph, stated: tuple[float, float] | None) -> Example | None:
    knee, aspect = limb.knee, radiograph.aspect
    if (outline := framed_outline(knee)) is None or knee.margins is None:
        return None
    frame, centres = outline.frame, centres_y(outline)
    femur, tibia = (frame.from_image(curve * (1, aspect)) for curve in margin_curves_px(knee.margins, aspect=aspect))
    ys = np.full((3, *_XS.shape), np.nan)
    ys[:2] = margin_heights(femur, tibia, _XS)
    if RIM in knee.curves:
        ys[2, 0] = heights(frame.from_image(spline(knee.curves[RIM] * (1, aspect))), _XS[0], lowest=False)
    rows = (ys - centres[:, None] - STORED.ys[0]) / STORED.step
    views = standardised(compartment_views(radiograph.pixels, aspect, frame, centres, STORED))
    sign = _polarity(views, rows[0])

    reviewed, trust = limb.decisions.verdict == "accepted", np.ones(rows.shape, np.float32)
    if not reviewed:
        outline_ys = margin_heights(outline.femur, outline.tibia, _XS) + OUTLINE_OFFSETS
        # An outline never quite closes a joint, so there it cannot be asked to agree.
        agreed = (np.abs(ys[:2] - outline_ys) < _AGREEMENT_ROWS * STORED.step) | (ys[1] <= ys[0])
        trust[:2] = ndimage.uniform_filter1d(agreed.astype(np.float32), 7) ** 2
    faults = {fault.value: np.nan for fault in FAULTS if fault in knee.reasons}
    samples = [
        Sample((sign * views[side]).astype(np.float16), rows[:, side], trust[:, side], bool(side), faults)
        for side, name in enumerate(("medial", "lateral"))
        if limb.usable and name not in limb.decisions.rejected_compartments
    ]
    hardware, growth_plates = stated or (np.nan if finding in knee.reasons else 0.0 for finding in FINDINGS)
    view = sign * standardised(surroundings_view(radiograph.pixels, aspect, frame, surroundings.STORED))
    joint = Surroundings(view.astype(np.float16), (hardware, growth_plates))
    return Example(samples, joint, reviewed, radiograph.picture, stated is not None)


def _polarity(views: np.ndarray, femoral_rows: np.ndarray) -> int:
    """1 if bone is bright, as it is where the brightness falls across the femoral margin; else -1."""
    columns, fall = np.arange(STORED.columns)[STORED_BEARING], 0.0
    for view, rows in zip(views, femoral_rows, strict=True):
        edge = np.clip(np.rint(filled(rows)[columns]).astype(int), 2, STORED.rows - 3)
        fall += np.sum(view[edge - 2, columns] - view[edge + 2, columns])
    return 1 if fall >= 0 else -1
