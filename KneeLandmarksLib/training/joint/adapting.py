"""Adapting a finished knee model to a hospital's films, from their images alone."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from ... import bundled
from ...core.errors import InputError
from ...core.knee_scheme import TYPICAL_PLATEAU_MM
from ...files.images import read_radiograph
from ...files.inputs import Input
from ...inference.card import Calibration
from ...inference.model import Model
from ...inference.networks import PLACER, weights_file
from ...measurement.calibration import with_options
from ..companion_tables import CompanionTables, structure_count
from ..grades.calibration import GradeCalibration
from ..runner.examples import digest
from ..runner.page import Summary
from ..runner.run import Run
from ..runner.task import Export, Fold, Objective, Task
from ..weights import load_matching
from .example import JointExample, natural_knees
from .exporting import exported
from .network import GRADES, JointNetwork
from .objective import JointObjective
from .recipe import JointPhase, JointRecipe
from .self_labels import relabelled
from .steadiness import Steadiness, steadiness_of

_log = logging.getLogger(__name__)

# Fewer cannot show a gain, and more are never drawn.
FEWEST_SUBJECTS, _MOST_FILMS = 30, 1500
_MOST_TESTED, _SECONDS_A_TESTED_KNEE = 100, 0.4
# A gain counts if it is this many standard errors over the held-out subjects.
_CLEAR_GAIN = 2.0
# In plateau widths, about 0.7 mm. Points that no longer follow the bone would be the steadiest of all.
_LARGEST_DRIFT = 0.009


@dataclass(frozen=True)
class Gain:
    """How a model changed on held-out knees. Each pair is before and after, and lengths are in plateau widths.

    `movement` is how far the landmarks move between retakes, and `error` the standard error of its change. `drift` is
    the median distance between the two models' landmarks.
    """

    knees: int
    movement: tuple[float, float]
    error: float
    doubt: tuple[float, float]
    drift: float

    @classmethod
    def of(cls, before: Steadiness, after: Steadiness, subjects: Sequence[str]) -> Gain:
        """The gain on the knees of `subjects`. Means are geometric, so that one lost knee does not decide."""
        changes, of = np.log(after.movements / before.movements), np.array(subjects)
        by_subject = np.array([changes[of == subject].mean() for subject in set(subjects)])
        first = float(np.exp(np.log(before.movements).mean()))
        return cls(
            len(subjects),
            (first, first * float(np.exp(by_subject.mean()))),
            first * float(by_subject.std(ddof=1)) / math.sqrt(len(by_subject)),
            (float(np.exp(np.log(before.doubts).mean())), float(np.exp(np.log(after.doubts).mean()))),
            float(np.median(np.linalg.norm(after.points - before.points, axis=-1).mean(axis=-1))),
        )

    @property
    def words(self) -> str:
        """The figures as a sentence."""
        before_mm, after_mm = np.multiply(self.movement, TYPICAL_PLATEAU_MM)
        return (
            f"On {self.knees} held-out knees, a turn and a change of tone moved the landmarks by {before_mm:.3f} mm "
            f"before, and {after_mm:.3f} mm after. The doubt went from {self.doubt[0]:.2f} to {self.doubt[1]:.2f}."
        )

    @property
    def objection(self) -> str:
        """Why the new model must not be used. Empty if it may."""
        if not self.movement[0] - self.movement[1] > _CLEAR_GAIN * self.error:
            surer = ", though it claimed to be surer" * (self.doubt[1] < self.doubt[0])
            return f"Its points were not clearly steadier{surer}. More films or more time may help."
        if self.drift > _LARGEST_DRIFT:
            return f"Its points drifted by {self.drift * TYPICAL_PLATEAU_MM:.1f} mm from where the model had put them."
        return ""

    def calibration(self, earlier: Calibration) -> Calibration:
        """The doubt may fall only as far as the movement did. The radii stay, since only labels could shrink them."""
        surer, steadier = self.doubt[1] / self.doubt[0], self.movement[1] / self.movement[0]
        limit = earlier.error_limit * min(surer / steadier, 1)
        return replace(earlier, error_limit=limit, radius_factor=earlier.radius_factor / min(surer, 1))


class AdaptingTask(Task[JointExample]):
    """Teaches the joint network of the model in the folder `model`, by default the bundled one, its own landmarks.

    It must give them back under any turn, stretch and tone of the `films`. The model keeps its other networks, the
    grade's among them: without readings, nothing could show that a new grade is still on the OAI's scale.
    """

    recipe: JointRecipe
    ends_early = True

    def __init__(self, films: Sequence[str | Path], recipe: JointRecipe, model: Path | None = None) -> None:
        self._base, self.recipe = model or bundled.MODEL, recipe
        self._model = Model.load(self._base, threads=1)
        if not self._model.networks.gives(PLACER, "grades"):
            raise InputError(
                f"{self._model.identity} cannot learn from images alone. Only the bundled model can, and those that "
                "kept its landmarks. Give labels too."
            )
        self._films = [item for item in CompanionTables(films).unlabelled(films) if structure_count(item) != 0]
        _check_enough({_subject(item) for item in self._films}, "There are films of")

    def examples(self, run: Run) -> Sequence[JointExample]:
        chosen = sorted(np.random.default_rng(run.options.seed).permutation(len(self._films))[:_MOST_FILMS])
        subjects: dict[str, str] = {}
        knees = [knee for index in run.gathering(chosen) for knee in self._knees(self._films[index], subjects, run)]
        _check_enough({knee.subject for knee in knees}, "The model finds a natural knee in")
        return knees

    def fingerprint(self, fold: Fold[JointExample]) -> str:
        return digest(self._model.identity, [knee.image for knee in fold.training])

    def networks(self, fold: Fold[JointExample]) -> dict[str, nn.Module]:
        load_matching(network := JointNetwork(), weights_file(self._base, PLACER))
        if self.recipe.freeze_stem:
            network.encoder.freeze_stem()
        return {PLACER: network}

    def objective(self, fold: Fold[JointExample], phase: JointPhase) -> Objective:
        network, mean_shape = fold.networks[PLACER], self._model.card.shapes.mean
        knees = [relabelled(knee, network, mean_shape) if phase.relabel else knee for knee in fold.training]
        return JointObjective(knees, self.recipe, phase)

    def validation_seconds(self, fold: Fold[JointExample]) -> float:
        return _SECONDS_A_TESTED_KNEE * min(len(fold.held_out), _MOST_TESTED)

    def validate(self, fold: Fold[JointExample]) -> Mapping[str, Any]:
        """Both models are tried as detection would run them, in 8 bits."""
        objective, tested = (
            JointObjective(fold.training, self.recipe, self.recipe.phase[-1]),
            fold.held_out[:_MOST_TESTED],
        )
        self._placer = exported(fold.networks[PLACER], GradeCalibration(1.0, np.full(GRADES - 1, 0.5)), objective)
        adapted = Model(self._model.card, self._model.networks.graphs | {PLACER: self._placer.graph}, threads=1)
        before, after = (steadiness_of(model, tested) for model in (self._model, adapted))
        self._gain = gain = Gain.of(before, after, [knee.subject for knee in tested])
        figures = {
            "movement_before_mm": TYPICAL_PLATEAU_MM * gain.movement[0],
            "movement_after_mm": TYPICAL_PLATEAU_MM * gain.movement[1],
            "doubt_before": gain.doubt[0],
            "doubt_after": gain.doubt[1],
            "drift_mm": TYPICAL_PLATEAU_MM * gain.drift,
        }
        return {"held_out": gain.knees} | {name: round(value, 3) for name, value in figures.items()}

    def export(self, folds: Sequence[Fold[JointExample]]) -> Export:
        (fold,), gain, card = folds, self._gain, self._model.card
        if gain.objection:
            fold.run.folders.forget_checkpoints()
            raise InputError(f"No model was written; go on with {card.identity}. {gain.objection} {gain.words}")
        about = {**card.about, "adapted_from": card.identity}
        # A shape model holds only for the stage 2 whose outlines it was fitted to.
        card = replace(card, scheme=replace(card.scheme, shape=None), shape_modes=None)
        card = replace(card, calibration=gain.calibration(card.calibration), about=about)
        sentences = [f"It learnt from {len(fold.training)} knees without labels.", gain.words]
        return Export(card, {PLACER: self._placer}, self._base, Summary(sentences))

    def _knees(self, item: Input, subjects: dict[str, str], run: Run) -> list[JointExample]:
        """A film's natural knees. `subjects` remembers whose each picture is, so that no copy counts as held out."""
        try:
            radiograph = with_options(read_radiograph(item.path), item.options)
        except InputError as error:
            _log.warning("Left out: %s", error)
            return []
        subject = subjects.setdefault(radiograph.picture, _subject(item))
        return natural_knees(radiograph, self._model, item.path, subject, run.images)


def _subject(item: Input) -> str:
    return item.subject or str(item.path)


def _check_enough(subjects: set[str], counted: str) -> None:
    if len(subjects) < FEWEST_SUBJECTS:
        raise InputError(
            f"{counted} {len(subjects)} subject(s). Learning without labels needs {FEWEST_SUBJECTS} or more, so that "
            "some can be held out to test it."
        )
