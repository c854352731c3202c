"""The knees of results folders as examples. Reviewed margins are targets; the others are the network's own answers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from ...cohort.review import Review
from ...core.finding import COMPARTMENTS
from ...core.knee import RIM, Reason
from ...core.radiograph import Radiograph
from ...examinations.findings import findings_of
from ...files.inputs import Input
from ...files.tables import read_table
from ...measurement.curves import heights, spline
from ...measurement.frame import framed_outline
from ...measurement.margins import OUTLINE_OFFSETS, margin_heights
from ...measurement.measure import margin_curves_px
from ...measurement.networks import CONDITIONS, FAULTS
from ...measurement.views import (
    CENTRES_X,
    INWARD,
    SURROUNDINGS,
    Grid,
    centres_y,
    compartment_views,
    standardised,
    surroundings_view,
)
from ...record.record import Limb
from ..companion_tables import CompanionTables, is_test
from ..runner.examples import Example, StoredImage
from ..runner.run import Run
from ..transforms.compartments import ROW_MM, STORED, STORED_BEARING, Compartment, filled

# The joint's surroundings are stored with room to be moved and turned, as its compartments are.
STORED_SURROUNDINGS = Grid(SURROUNDINGS.rows + 16, SURROUNDINGS.columns + 16, SURROUNDINGS.step)
_XS = CENTRES_X[:, None] + INWARD[:, None] * STORED.xs
# The network's own margin is a target only where the outline, which another network placed, lies this close to it.
_AGREEMENT_ROWS = 0.6 / ROW_MM
# An unreviewed compartment is learnt despite these, together with the network's doubt of it.
_HARMLESS = {Reason.DOUBTFUL_MARGIN, Reason.BEAM_MISSES_PLATEAU, Reason.STRETCHED, Reason.DOUBTFUL_SIDE}

Findings = Mapping[Path, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class MeasuredKnee(Example):
    """One knee: the stored `views` of both compartments, and `curves`, `trust` and `doubts` as in `Compartment`.

    The second axis of those three is the side, and 0 is the medial. `sides` are those that are fit to learn from.
    `findings` says for each of `CONDITIONS` whether the `surroundings` show it: 1, 0, or NaN if that is unknown.
    """

    views: StoredImage
    curves: np.ndarray
    trust: np.ndarray
    doubts: np.ndarray
    sides: tuple[int, ...]
    faults: dict[str, float]
    surroundings: StoredImage
    findings: tuple[float, float]
    reviewed: bool

    @property
    def scarce(self) -> bool:
        return self.reviewed

    def compartment(self, side: int) -> Compartment:
        """One of the two, as it is stored."""
        view = self.views.pixels[side].astype(np.float32)
        curves, trust, doubts = (each[:, side] for each in (self.curves, self.trust, self.doubts))
        return Compartment(view, curves, trust, bool(side), self.faults, doubts=doubts)


def read_findings(path: Path) -> Findings:
    """For each image of a table, whether it shows hardware and open growth plates. An empty cell is NaN."""
    return {
        row.path().resolve(): (_as_number(row.flag(Reason.HARDWARE)), _as_number(row.flag(Reason.GROWTH_PLATES)))
        for row in read_table(path, ["image", *CONDITIONS])
    }


def _as_number(flag: bool | None) -> float:
    return np.nan if flag is None else float(flag)


def read_examples(folders: Sequence[Path], findings: Findings, run: Run) -> Iterator[MeasuredKnee]:
    """Every knee that has margins, was not rejected, and is not of a `test` split."""
    with ExitStack() as stack:
        reviews = [stack.enter_context(Review(folder)) for folder in folders]
        items = [(review, item) for review in reviews for item in review.items() if item.verdict != "rejected"]
        tables = CompanionTables(folders)
        for review, item in run.gathering(items):
            case = review.load(item.key)
            image = tables.complete(Input(case.image or Path(case.name)))
            if case.knee.margins and not is_test(image):
                stated = findings.get(image.path.resolve())
                if example := _example(image, case.limb, review.radiograph(item.key), stated, run.images):
                    yield example


def _example(
    image: Input, limb: Limb, radiograph: Radiograph, stated: tuple[float, float] | None, cache: Path
) -> MeasuredKnee | None:
    # A stretched picture is learnt in its true shape, as it was read.
    aspect = radiograph.aspect / limb.knee.stretch
    knee = limb.knee.with_main(aspect=aspect)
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
    sign = _polarity(views, rows[0]) if knee.main.dark_bone is None else -1 if knee.main.dark_bone else 1

    reviewed, trust = limb.decisions.verdict == "accepted", np.ones(rows.shape, np.float32)
    if not reviewed:
        outline_ys = margin_heights(outline.femur, outline.tibia, _XS) + OUTLINE_OFFSETS
        # An outline never quite closes a joint, so there it cannot be asked to agree.
        agreed = (np.abs(ys[:2] - outline_ys) < _AGREEMENT_ROWS * STORED.step) | (ys[1] <= ys[0])
        trust[:2] = ndimage.uniform_filter1d(agreed.astype(np.float32), 7) ** 2
    faults = {fault.value: np.nan for fault in FAULTS if fault in knee.reasons}
    judged = findings_of(limb)
    harmless = set() if reviewed else _HARMLESS
    sides = tuple(n for n, name in enumerate(COMPARTMENTS) if name in judged and set(judged[name].doubts) <= harmless)
    hardware, growth_plates = stated or (np.nan if finding in knee.reasons else 0.0 for finding in CONDITIONS)
    joint = standardised(surroundings_view(radiograph.pixels, aspect, frame, STORED_SURROUNDINGS))
    stored, around = (StoredImage.keep((sign * each).astype(np.float16), cache) for each in (views, joint))
    subject, shown = image.subject or radiograph.picture, (hardware, growth_plates)
    doubts = np.zeros((5, *_XS.shape), np.float32)
    return MeasuredKnee(image.path, subject, stored, rows, trust, doubts, sides, faults, around, shown, reviewed)


def _polarity(views: np.ndarray, femoral_rows: np.ndarray) -> int:
    """1 if bone is bright, as it is where the brightness falls across the femoral margin; else -1."""
    columns, fall = np.arange(STORED.columns)[STORED_BEARING], 0.0
    for view, rows in zip(views, femoral_rows, strict=True):
        edge = np.clip(np.rint(filled(rows)[columns]).astype(int), 2, STORED.rows - 3)
        fall += np.sum(view[edge - 2, columns] - view[edge + 2, columns])
    return 1 if fall >= 0 else -1
