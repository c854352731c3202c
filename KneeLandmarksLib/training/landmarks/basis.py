"""What a run builds on, and so which kind it is: a new model, a fine-tuning, or points added to a knee model."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.knee_scheme import KNEE_LANDMARKS
from ...core.scheme import Measurement, Scheme
from ...examinations.differences import check_landmark_names
from ...inference.card import Card
from ...inference.model import Model
from ..model_folder import Exported
from ..runner.page import Summary
from ..runner.task import Export
from .dataset import FEWEST_POINTS, Dataset, LabelledPoints, for_both_stages
from .known_knees import completed, match_knees
from .recipe import LandmarkPhase, LandmarkRecipe
from .starting_point import StartingPoint
from .validation import LabelledFit

_log = logging.getLogger(__name__)

# At the full rate, a few labels would wipe out what the model learnt from thousands.
_FINE_TUNING_RATE_FACTOR = 0.1
# In widths of the knee. Labels that lie this far from the model's points of the same names mean other points.
_ANOTHER_POINT = 0.15
# A label strays if it lies this far from its point's median, plus this share of the median's distance from the joint.
# A patella varies by half as much, and a point that has changed sides is twice as far off.
_STRAY_WIDTHS, _STRAY_SHARE = 0.35, 0.2
# Up to this share of such labels are slips, or knees that the model misplaced.
_SLIPS = 1 / 3
_TERMS = "For research use only. The terms of the training data and of the starting weights apply."


@dataclass(frozen=True)
class Basis:
    """`parent` is the model whose frame and weights the run keeps, without any points that were added to it.

    With `matches`, the run only adds their points, which are the data's landmarks, to that model. The finished model
    reports the `measurements`.
    """

    start: StartingPoint
    data: Dataset
    recipe: LandmarkRecipe
    parent: Card | None = None
    fine_tuning: bool = False
    matches: Sequence[LabelledFit] = ()
    measurements: tuple[Measurement, ...] = ()

    @property
    def scheme(self) -> Scheme:
        """The points of the finished model."""
        if not (self.matches and self.parent):
            return self.data.scheme
        return replace(self.parent.scheme, landmarks=self.parent.scheme.landmarks + self.data.scheme.landmarks)

    @property
    def inherited_measurements(self) -> tuple[Measurement, ...]:
        """The parent's own measurements, as far as the finished model has their points."""
        measurements = self.parent.scheme.measurements if self.parent else ()
        return tuple(each for each in measurements if self.scheme.can_measure(each))

    def export(
        self, card: Card, about: Mapping[str, Any], networks: Mapping[str, Exported], summary: Summary
    ) -> Export:
        """The finished model, with its origin, its user's measurements and the networks that it inherits."""
        start = self.start
        before = start.card.about if start.continued and start.card else {}
        origin = {
            "started_from": before.get("started_from", start.name),
            **({"continued_from": start.name} if start.continued else {}),
            "terms": _TERMS,
            "training": self.parent.about.get("training", {}) if self.parent else {},
        }
        card = replace(card, scheme=replace(card.scheme, measurements=self.measurements), about=origin | dict(about))
        summary = replace(summary, sentences=[f"It started from {origin['started_from']}.", *summary.sentences])
        return Export(card, networks, start.folder if self.parent else None, summary)


def choose_basis(asked: StartingPoint | None, data: Dataset, recipe: LandmarkRecipe) -> Basis:
    """Build on the `asked` model if it can be done. Without one, that is the bundled model on knees, else ImageNet."""
    check_landmark_names(data.scheme)
    start = asked or StartingPoint.of("bundled")
    if basis := _on_model(start, data, recipe, by_default=asked is None):
        return basis
    if start.continued:
        raise InputError(f"The model in {start.folder} has other points than these labels, so they cannot continue it.")
    for network in ("finder", "placer"):
        phases = [phase for phase in recipe.phase if phase.network == network]
        if phases and phases[0].all_labels:
            raise InputError(f"The recipe would validate an untrained {network}: its first phase has all_labels.")
    if recipe.trains("look") and not recipe.trains("placer"):
        raise InputError("A look needs a placer: add its phases, or start --from a model of these points.")
    return Basis(asked or StartingPoint.of("imagenet"), for_both_stages(data), recipe)


def _on_model(start: StartingPoint, data: Dataset, recipe: LandmarkRecipe, *, by_default: bool) -> Basis | None:
    if start.card is None:
        return None
    card, labelled = start.card.with_added(None), data.scheme
    same = (set(labelled.landmarks), labelled.sided) == (set(card.scheme.landmarks), card.scheme.sided)
    if recipe.kneel or labelled.outline:
        continues = start.continued and labelled == card.scheme
        return Basis(start, for_both_stages(data), recipe, card) if continues else None
    if not (same or card.scheme.has(KNEE_LANDMARKS)):
        return None
    model = Model.load(start.folder)
    model.card = card
    keeps_finder = by_default or (start.continued and "finder" in card.about.get("kept", ()))
    matches = match_knees(data.labelled, model, sided=labelled.sided) if keeps_finder or not same else {}
    if not same:
        if not matches:
            return None
        _check_known_names(matches, data, card)
    if new := [name for name in labelled.landmarks if not card.scheme.has([name])]:
        return _adding(start, data, recipe, card, matches, new)
    _warn_of_lost_points(start.card, ())
    if keeps_finder and len(matches) == len(data.labelled) and recipe.trains("placer"):
        recipe = recipe.without("finder")
    return _fine_tuning(start, data, recipe, model, matches, same)


def _check_known_names(matches: Mapping[LabelledPoints, LabelledFit], data: Dataset, card: Card) -> None:
    known = [name for name in data.scheme.landmarks if card.scheme.has([name])]
    theirs, ours = data.scheme.rows(known), card.scheme.rows(known)
    offsets = [each.unit_labels[theirs] - each.fit.pose.to_unit(each.fit.points[ours]) for each in matches.values()]
    gaps = np.linalg.norm(offsets, axis=2)
    far = [np.nanmedian(each) > _ANOTHER_POINT for each in gaps if np.isfinite(each).any()]
    if far and np.mean(far) > _SLIPS:
        raise InputError(
            f"On {sum(far)} of {len(far)} knees, the labels {', '.join(known)} lie far from the knee model's landmarks "
            "of those names, which run from lateral to medial. If they are points of your own, give them other names."
        )


def _adding(
    start: StartingPoint,
    data: Dataset,
    recipe: LandmarkRecipe,
    card: Card,
    matches: Mapping[LabelledPoints, LabelledFit],
    new: list[str],
) -> Basis | None:
    assert start.card
    rows = data.scheme.rows(new)
    labels = np.array([match.unit_labels[rows] for match in matches.values()])
    labelled = np.isfinite(labels).all(axis=2)
    if not labelled.any(axis=0).all():
        name = new[labelled.any(axis=0).argmin()]
        raise InputError(f"{name} is labelled only on images in which the knee model finds no knee.")
    usual = np.nanmedian(labels, axis=0)
    strays = np.linalg.norm(labels - usual, axis=2) > _STRAY_WIDTHS + _STRAY_SHARE * np.linalg.norm(usual, axis=1)
    if (unsteady := strays.sum(axis=0) > _SLIPS * labelled.sum(axis=0)).any():
        _log.warning(
            "The images show knees, but %s keeps no place on the knee: does it change sides between right and left "
            "knees? These points get a model of their own, which measures no joint space.",
            new[unsteady.argmax()],
        )
        return None
    kept = []
    for match, stray, known in zip(matches.values(), strays, labelled, strict=True):
        for name in np.array(new)[stray]:
            _log.warning(
                "Left out %s of %s: it lies far from its place on other knees.", name, match.example.image.name
            )
        if (known & ~stray).any():
            points_px = np.where(stray[:, None], np.nan, match.example.points_px[rows])
            kept.append(replace(match, example=replace(match.example, points_px=points_px)))
    check_landmark_names(replace(card.scheme, landmarks=(*card.scheme.landmarks, *new)))
    _warn_of_missed([example for example in data.labelled if example not in matches])
    _warn_of_lost_points(start.card, new)
    _log.info("The images show knees. %s keeps its landmarks and widths, and learns %s.", start.name, ", ".join(new))
    if len(new) < len(data.scheme.landmarks):
        _log.info("Your labels of its own landmarks are not used. To teach it those, train on them alone first.")
    scheme = replace(data.scheme, landmarks=tuple(new))
    return Basis(start, Dataset(scheme, tuple(m.example for m in kept)), recipe, card, matches=kept)


def _fine_tuning(
    start: StartingPoint,
    data: Dataset,
    recipe: LandmarkRecipe,
    model: Model,
    matches: Mapping[LabelledPoints, LabelledFit],
    same: bool,
) -> Basis:
    card, examples, missed = model.card, [], []
    for example in for_both_stages(data).labelled if same else data.labelled:
        match = None if same else matches.get(example)
        points_px = np.full((len(card.scheme.names), 2), np.nan)
        points_px[card.scheme.rows(data.scheme.landmarks)] = example.points_px
        if match:
            widened = replace(match.example, points_px=points_px, mirrored=match.fit.pose.mirrored)
            examples.append(completed(widened, model, match.fit))
        elif same or (data.scheme.sided and np.isfinite(points_px[:, 0]).sum() >= FEWEST_POINTS):
            widened = replace(example, points_px=points_px)
            examples.append(completed(widened, model) if card.scheme.outline or not same else widened)
        else:
            missed.append(example)
    _warn_of_missed(missed)
    # The cards of version 0.1.0 do not say; there, only a fine-tuned model has an outline that its labels lack.
    gently = not start.continued or bool(card.about.get("fine_tuned", card.scheme.outline))
    if gently:
        _log.info("Fine-tuning %s%s.", start.name, "" if recipe.trains("finder") else ", whose finder stays as it is")
        recipe = recipe.without("look") if card.look and recipe.trains("placer") else recipe
        recipe = replace(recipe, phase=tuple(map(_slowed, recipe.phase)))
    return Basis(start, replace(data, scheme=card.scheme, labelled=tuple(examples)), recipe, card, gently)


def _slowed(phase: LandmarkPhase) -> LandmarkPhase:
    """A phase of either stage with its rates lowered. A look is a new network, and keeps its own."""
    factor = 1.0 if phase.network == "look" else _FINE_TUNING_RATE_FACTOR
    return replace(phase, rate=(factor * phase.rate[0], factor * phase.rate[1]))


def _warn_of_missed(examples: Sequence[LabelledPoints]) -> None:
    if names := sorted({example.image.name for example in examples}):
        _log.warning("Left out %d image(s) in which no knee was found: %s.", len(names), ", ".join(names[:10]))


def _warn_of_lost_points(card: Card, new: Sequence[str]) -> None:
    if lost := [name for name in card.scheme.landmarks[card.core_count :] if name not in new]:
        _log.warning("The new model will not place %s: added points are learnt from the labels.", ", ".join(lost))
