"""The task that adds points to a finished knee model, and changes nothing else in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import stats
from torch import nn

from ...core.geometry import Floats, transform
from ...inference.looks import AddedPoints, Look, Sighting, as_complex, as_pairs, relative_error, sight, weigh
from ...inference.networks import ADDED_LOOK, FINDER, LAST_LOOK, PLACER, weights_file
from .. import weights
from ..model_folder import Exported
from ..networks import ResNetPlacer
from ..runner.examples import digest, held_out_subjects
from ..runner.run import Run
from ..runner.task import Export, Fold, Objective, Task
from .basis import Basis
from .dataset import LabelledPoints
from .last_look import best_softness
from .layout import bright_square_pixels, parents_of
from .look import PATCH_PX, LookNetwork, LookObjective, MeanLook, Patch, cache_patches
from .migration import released_labels_digest
from .point_regression import fit_regressions, mean_with_prior, spreads_of
from .recipe import LandmarkPhase
from .scenes import SceneCache
from .summary import summary_of
from .validation import LabelledFit, metrics_of, read_film, verdict

# The members of the look. Each has some subjects held out, so that every label tests one of them.
_MOST_MEMBERS = 5
# In widths. The least span gives a patch the pixel size that stage 2 knows; a wider one holds eight spreads each way.
_SPANS, _SPAN_PER_SPREAD = (0.4, 2.0), 16
_PASSES = 2
_SECONDS_PER_SIGHTING = 0.015
# What the other points say of a point's errors counts as this many of its own labels.
_POOLED_LABELS = 5
# A point is doubtful if its radius is this many times its usual one, as when the look sees nothing. In widths, a radius
# under the first bound is never doubtful, and one over the second always is.
_UNUSUAL, _RADIUS_LIMITS = 1.7, (0.04, 0.08)
# The limit of a point that only one subject has. Nothing has tested it, and no radius is as small as this.
_UNTESTED_LIMIT = 0.002


class AddingTask(Task[LabelledPoints]):
    """A regression guesses each point, and a look seeks it there. Both are cross-validated by subject in one run."""

    ends_early = True

    def __init__(self, basis: Basis, *, seed: int) -> None:
        assert basis.parent
        self._basis, self._parent, matches, settings = basis, basis.parent, basis.matches, basis.recipe.adding
        self._known = as_complex(np.array([match.fit.pose.to_unit(match.fit.points) for match in matches]))
        self._labels = as_complex(np.array([match.unit_labels for match in matches]))
        wanted = settings.steps + settings.steps_per_point * np.isfinite(self._labels).sum()
        steps = min(round(wanted), settings.most_steps)
        phase = LandmarkPhase(LAST_LOOK, settings.rate, steps, batch_size=settings.batch_size)
        self.recipe = replace(basis.recipe, phase=(phase,))

        examples = basis.data.labelled
        self._members = min(_MOST_MEMBERS, len({example.subject for example in examples}))
        groups = held_out_subjects(examples, 1, seed, folds=self._members)
        # The member that each knee is held out of. A single subject is held out of none.
        members = {subject: number for number, group in enumerate(groups) for subject in group}
        self._held_out_by = np.array([members.get(example.subject, -1) for example in examples])

        guesses = np.empty_like(self._labels)
        for member in np.unique(self._held_out_by):
            held = self._held_out_by == member
            offsets, factors = fit_regressions(self._known[~held], self._labels[~held], self._parent.core_count)
            guesses[held] = offsets + self._known[held] @ factors.T
        self._tested = np.isfinite(guesses - self._labels)
        self._guesses = as_pairs(np.where(np.isfinite(guesses), guesses, np.nanmean(self._labels, axis=0)))
        spreads = spreads_of(self._known, self._labels, guesses)
        spans = np.clip(_SPAN_PER_SPREAD * spreads, *_SPANS).round(3).tolist()
        self._look = Look(
            basis.data.scheme.landmarks, PATCH_PX, (*spans,), (*spreads.round(5).tolist(),), passes=_PASSES
        )
        self._labels_digest = digest(self._look.landmarks, examples, seed)[:16]

    def examples(self, run: Run) -> Sequence[LabelledPoints]:
        return self._basis.data.labelled

    def held_out_subjects(self, examples: Sequence[LabelledPoints], seed: int) -> list[set[str]]:
        """Hold out no subject from the network as a whole: each of its members leaves out its own."""
        return [set()]

    def networks(self, fold: Fold) -> dict[str, nn.Module]:
        """Stage 2's encoder is frozen: that does as well as training it, and no held-out label can leak through it."""
        start, network = self._basis.start, LookNetwork(len(self._look.landmarks), self._members, deep=True)
        assert start.folder
        released = released_labels_digest(self._basis.data.scheme, fold.run.options.seed, fold.training)
        if start.continued and self._parent.about.get("labels") in (self._labels_digest, released):
            weights.load_matching(network, weights_file(start.folder, ADDED_LOOK))
        else:
            placer = ResNetPlacer(parents_of(self._parent.scheme))
            weights.load_matching(placer, weights_file(start.folder, PLACER))
            network.start_from(placer)
        network.encoder.requires_grad_(False)
        self._network = network
        return {LAST_LOOK: network}

    def objective(self, fold: Fold, phase: LandmarkPhase) -> Objective:
        cache, patches = SceneCache(fold.run.images), list[Patch]()
        for match, member in zip(self._basis.matches, self._held_out_by.tolist(), strict=True):
            pixels, (points,) = bright_square_pixels([match.example])
            patches += cache_patches(pixels, match.fit.pose, points, self._look, cache, member)
        return LookObjective(self._look, patches, self.recipe.appearance, self._members)

    def validation_seconds(self, fold: Fold) -> float:
        return _SECONDS_PER_SIGHTING * self._labels.size

    def fingerprint(self, fold: Fold) -> str:
        return self._basis.start.name + self._labels_digest

    def export(self, folds: Sequence[Fold]) -> Export:
        parent, guesses = self._parent, self._guesses
        sightings = [self._sight(index) for index in range(len(guesses))]
        labels = as_pairs(np.where(self._tested, self._labels, np.nan))
        look = replace(self._look, softness=best_softness(guesses, sightings, labels, self._look))
        points, vagueness = map(np.array, zip(*map(partial(weigh, look=look), guesses, sightings), strict=True))
        usual = np.median(vagueness, axis=0)
        radii, limits = _radii(np.linalg.norm(points - labels, axis=2) / relative_error(vagueness, usual), usual)
        found = [self._held_out_fit(i, points[i], vagueness[i]) for i, row in enumerate(self._tested) if row.any()]
        regression = fit_regressions(self._known, self._labels, parent.core_count)
        card = parent.with_added(AddedPoints(look, *regression, usual, radii, limits))
        about = {
            "kept": [FINDER, PLACER],
            "parent": parent.about.get("parent", dict(parent.about)),
            "labels": self._labels_digest,
            "training_data": {"training": len(labels)},
            "validation": metrics_of(found, len(found)),
            "added_points": list(look.landmarks),
            "doubtful_points": np.array(look.landmarks)[radii > limits].tolist(),
            **verdict(found, len(found), folds, self.recipe),
        }
        graph = weights.look_graph(MeanLook([self._network], range(len(look.landmarks))), look)
        networks = {ADDED_LOOK: Exported(graph, weights.compact_weights(self._network))}
        return self._basis.export(card, about, networks, summary_of(about, card, look.landmarks, found))

    def _sight(self, index: int) -> Sighting:
        """One labelled knee, as the member that has not learnt it sees it."""
        match, look = self._basis.matches[index], self._look
        network = MeanLook([self._network], range(len(look.landmarks)), int(self._held_out_by[index])).on_arrays()
        film = read_film(match.example.image)
        return sight(film, match.fit.pose, match.fit.inverted, self._guesses[index], look, network)

    def _held_out_fit(self, index: int, points: Floats, vagueness: Floats) -> LabelledFit:
        match = self._basis.matches[index]
        labels_px = np.where(self._tested[index, :, None], match.example.points_px, np.nan)
        own = replace(match.fit, points=transform(match.fit.pose.unit_to_image, points), errors=vagueness)
        return LabelledFit(replace(match.example, points_px=labels_px), own)


def _radii(errors: Floats, vagueness: Floats) -> tuple[Floats, Floats]:
    """Each point's usual radius and its limit (N,), from held-out errors (S, N), which are NaN where untested.

    Points share what is known of their errors, each in proportion to its usual `vagueness` (N,).
    """
    squares = np.square(errors / vagueness)
    counts = np.isfinite(squares).sum(axis=0)
    if not counts.any():
        return vagueness, np.full(len(counts), _UNTESTED_LIMIT)
    means = mean_with_prior(squares, np.nanmean(squares), _POOLED_LABELS)
    # A new round Gaussian error's square, over the mean of n earlier ones, follows an F distribution.
    known = np.minimum(counts + _POOLED_LABELS, counts.sum())
    radii = vagueness * np.sqrt(means * stats.f.ppf(0.9, 2, 2 * known))
    return radii, np.where(counts > 0, np.clip(_UNUSUAL * radii, *_RADIUS_LIMITS), _UNTESTED_LIMIT)
