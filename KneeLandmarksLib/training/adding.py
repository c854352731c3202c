"""A run that adds points to a finished knee model, and changes nothing else in it."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from scipy import stats

from ..core.geometry import Floats, transform
from ..files.images import read_radiograph
from ..inference.card import Card
from ..inference.looks import AddedPoints, Look, Sighting, as_complex, as_pairs, relative_error, sight, weigh
from ..inference.networks import ADDED_LOOK, PLACER, weights_file
from ..inference.prepared_image import PreparedImage
from . import weights
from .basis import Basis
from .guessing import fit_guesses, spreads_of
from .last_look import best_softness
from .layout import bright_square_pixels, parents_of
from .look_task import PATCH_PX, LookTask, Patch, cache_patches
from .looker import Looker, Sighter
from .loop import Schedule, fastest_dtype, fit
from .machine import memory_format
from .model_folder import Exported
from .networks import ResNetPlacer
from .optimiser import Optimiser
from .outcome import verdict
from .page import write_page
from .scenes import SceneCache
from .session import CLOSING_SECONDS, Session
from .validation import ValidationFit, metrics_of
from .weights import PhaseState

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


@dataclass(frozen=True, eq=False)
class AddingRun:
    """Guesses and a look are fitted, and are both cross-validated by subject."""

    basis: Basis
    session: Session

    def train(self) -> Card | None:
        """Write the model. Only the main process returns its card."""
        session, look = self.session, self._first_look()
        looker = self._looker()
        with session.scene_cache() as cache:
            state, planned = self._fit(looker, look, cache)
        if not session.process.is_main:
            return None
        sightings = [self._sight(index, look, looker) for index in range(len(self._labels))]
        guesses, labels = as_pairs(self._guesses), as_pairs(np.where(self._tested, self._labels, np.nan))
        look = replace(look, softness=best_softness(guesses, sightings, labels, look))
        points, vagueness = map(np.array, zip(*map(partial(weigh, look=look), guesses, sightings), strict=True))
        usual = np.median(vagueness, axis=0)
        radii, limits = _radii(np.linalg.norm(points - labels, axis=2) / relative_error(vagueness, usual), usual)
        found = [
            self._held_out_fit(i, points[i], vagueness[i]) for i in np.flatnonzero(self._tested.any(axis=1)).tolist()
        ]

        graph = weights.look_graph(Sighter([looker], range(len(look.landmarks))), look)
        offsets, factors = fit_guesses(self._known, self._labels, self._core)
        added = AddedPoints(look, offsets, factors, usual, radii, limits)
        unsure = radii > limits
        about = session.about(self.basis) | {
            "kept": ["finder", "placer"],
            "parent": self._parent.about.get("parent", dict(self._parent.about)),
            "labels": session.labels_digest(self.basis.data),
            "training_data": {"training": len(self._labels)},
            "validation": metrics_of(found, len(found)),
            "added_points": list(look.landmarks),
            "doubtful_points": [name for name, flag in zip(look.landmarks, unsure, strict=True) if flag],
            **verdict(found, len(found), [state], planned, timed=math.isfinite(session.deadline)),
        }
        card = replace(self._parent.with_added(added), name=session.name, about=about)
        card = session.write(card, {ADDED_LOOK: Exported(graph, weights.compact_weights(looker))}, self.basis)
        write_page(session.out, card, look.landmarks, ["look"], [[state]], found, [])
        return card

    @cached_property
    def _parent(self) -> Card:
        assert self.basis.parent
        return self.basis.parent

    @property
    def _core(self) -> int:
        return self._parent.core_count

    @cached_property
    def _known(self) -> np.ndarray:
        return as_complex(np.array([match.fit.pose.to_unit(match.fit.points) for match in self.basis.matches]))

    @cached_property
    def _labels(self) -> np.ndarray:
        return as_complex(np.array([match.labels for match in self.basis.matches]))

    @cached_property
    def _held_out_by(self) -> np.ndarray:
        """The member that each labelled knee is held out of. A single subject is held out of none."""
        subjects = [match.example.subject for match in self.basis.matches]
        order = np.random.default_rng(self.session.seed).permutation(sorted(set(subjects))).tolist()
        return np.array([order.index(each) % _MOST_MEMBERS if len(order) > 1 else -1 for each in subjects])

    @property
    def _members(self) -> int:
        return max(1, int(self._held_out_by.max()) + 1)

    @cached_property
    def _held_out_guesses(self) -> np.ndarray:
        """Each knee's guesses (S, N) from the labels that its member learns. NaN where those lack the point."""
        guesses = np.empty_like(self._labels)
        for member in np.unique(self._held_out_by):
            held = self._held_out_by == member
            offsets, factors = fit_guesses(self._known[~held], self._labels[~held], self._core)
            guesses[held] = offsets + self._known[held] @ factors.T
        return guesses

    @cached_property
    def _tested(self) -> np.ndarray:
        return np.isfinite(self._held_out_guesses - self._labels)

    @cached_property
    def _guesses(self) -> np.ndarray:
        held_out = self._held_out_guesses
        return np.where(np.isfinite(held_out), held_out, np.nanmean(self._labels, axis=0))

    def _first_look(self) -> Look:
        spreads = spreads_of(self._known, self._labels, self._held_out_guesses)
        spans = np.clip(_SPAN_PER_SPREAD * spreads, *_SPANS)
        names = self.basis.data.scheme.landmarks
        return Look(names, PATCH_PX, (*spans.round(3).tolist(),), (*spreads.round(5).tolist(),), passes=_PASSES)

    def _looker(self) -> Looker:
        """Stage 2's encoder, frozen: that does as well as training it, and no held-out label can leak through it."""
        start, device = self.basis.start, self.session.process.device
        assert start.folder
        torch.manual_seed(self.session.seed)
        looker = Looker(self._labels.shape[1], self._members, deep=True)
        same_labels = self._parent.about.get("labels") == self.session.labels_digest(self.basis.data)
        if start.continued and same_labels:
            weights.load_compact(looker, weights_file(start.folder, ADDED_LOOK))
        else:
            placer = ResNetPlacer(parents_of(self._parent.scheme))
            weights.load_matching(placer, weights_file(start.folder, PLACER), only_encoder=False)
            looker.start_from(placer)
        looker.encoder.requires_grad_(False)
        return looker.to(device, memory_format=memory_format(device))  # type: ignore[call-overload]

    def _fit(self, looker: Looker, look: Look, cache: SceneCache) -> tuple[PhaseState, int]:
        """Train the look, and give its losses and the number of steps that were planned."""
        session, recipe, patches = self.session, self.basis.recipe, list[Patch]()
        for match, member in zip(self.basis.matches, self._held_out_by.tolist(), strict=True):
            pixels, (points,) = bright_square_pixels([match.example])
            patches += cache_patches(pixels, match.fit.pose, points, look, cache, member)
        settings = recipe.adding
        steps = min(round(settings.steps + settings.steps_per_point * len(patches)), settings.most_steps)
        closing_s = CLOSING_SECONDS + _SECONDS_PER_SIGHTING * self._labels.size
        seconds = (
            max(session.deadline - closing_s - time.monotonic(), 1e-3) if math.isfinite(session.deadline) else None
        )
        schedule = Schedule(steps, settings.rate, settings.batch_size, (session.seed, 0), seconds, ends_early=True)
        optimiser = Optimiser(looker, weight_decay=recipe.weight_decay, dtype=fastest_dtype(session.process.device))
        checkpoint = session.checkpoints / f"1-look-{session.fingerprint(self.basis)[:10]}.safetensors"
        task = LookTask(look, patches, recipe.appearance, self._members)
        report = partial(session.report, fold=1, phase=1, network="look")
        return fit(optimiser, task, schedule, session.process, checkpoint, report), steps

    def _sight(self, index: int, look: Look, looker: Looker) -> Sighting:
        """One labelled knee, as the member that has not learnt it sees it."""
        match = self.basis.matches[index]
        radiograph = read_radiograph(match.example.image)
        film = PreparedImage.of(radiograph.pixels, radiograph.aspect)
        network = Sighter([looker], range(len(look.landmarks)), int(self._held_out_by[index])).on_arrays()
        return sight(film, match.fit.pose, match.fit.inverted, as_pairs(self._guesses[index]), look, network)

    def _held_out_fit(self, index: int, points: Floats, vagueness: Floats) -> ValidationFit:
        match = self.basis.matches[index]
        labels_px = np.where(self._tested[index, :, None], match.example.points_px, np.nan)
        own = replace(match.fit, points=transform(match.fit.pose.unit_to_image, points), errors=vagueness)
        return ValidationFit(replace(match.example, points_px=labels_px), own, len(points))


def _radii(errors: Floats, vagueness: Floats) -> tuple[Floats, Floats]:
    """Each point's usual radius and its limit (N,), from held-out errors (S, N), which are NaN where untested.

    Points share what is known of their errors, each in proportion to its usual `vagueness` (N,).
    """
    squares = np.square(errors / vagueness)
    counts = np.isfinite(squares).sum(axis=0)
    if not counts.any():
        return vagueness, np.full(len(counts), _UNTESTED_LIMIT)
    means = (np.nansum(squares, axis=0) + _POOLED_LABELS * np.nanmean(squares)) / (counts + _POOLED_LABELS)
    # A new round Gaussian error's square, over the mean of n earlier ones, follows an F distribution.
    known = np.minimum(counts + _POOLED_LABELS, counts.sum())
    radii = vagueness * np.sqrt(means * stats.f.ppf(0.9, 2, 2 * known))
    return radii, np.where(counts > 0, np.clip(_UNUSUAL * radii, *_RADIUS_LIMITS), _UNTESTED_LIMIT)
