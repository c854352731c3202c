"""One training crop of the joint network: a knee as a rough first fit shows it, on any hospital's film."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from ...core.geometry import Floats, Pose, Window, scaling, transform
from ...core.sampling import Pixels
from ..recipe import Appearance, Recipe
from ..transforms import clutter
from ..transforms.appearance import in_unit_range, log_uniform, vary_appearance
from ..transforms.crops import Crop, render
from ..transforms.deformity import Deformity, JointLine
from ..transforms.metal import maybe_paint
from .example import JointExample, Source
from .network import SCHEME, WINDOW

# Shares of the crops. A first pass may be given a knee the wrong way round, as a negative, or far out of shape.
_MIRRORED_SHARE, _INVERTED_SHARE, _STRETCHED_SHARE = 0.07, 0.06, 0.24
_DEFORMED_SHARE, _REPLACED_SHARE, _UNEVENLY_SHARP_SHARE, _TIGHT_SHARE = 0.09, 0.04, 0.15, 0.3
_STRETCHES, _USUAL_LOG_STRETCH = (0.5, 1.6), 0.04
_CLUTTER = (
    (clutter.in_band, 0.05),
    (clutter.as_stitched, 0.08),
    (clutter.drawn_on, 0.04),
    (clutter.with_marker, 0.05),
)
# Hidden points teach the network to say when it is guessing.
_HIDDEN_SHARE = 0.02
_COARSEST, _COARSEST_WHEN_PLAIN = 3.0, 1.5
_MILD = Appearance(gamma_sd=0.25, window_share=0.05, shading_sd=0.08, sharpening=0.8, noise_sd=0.02)
# In plateau widths. Labels a little outside the image teach the network to continue an outline.
_TRUSTED_OUTSIDE = 0.06
# Points that a cut has taken away teach it to guess, and to expect an error.
_GUESSED_WEIGHT = 0.15
_IN_TIBIA = np.array([name.startswith(("T", "tibia")) for name in SCHEME.names])
# What a deformed knee is drawn on.
_DEFORMED = Window(256, 256, 1.56, WINDOW.centre)


@dataclass(frozen=True, eq=False)
class TrainingCrop:
    """An image for the network, and its right answers.

    `points` (N, 2) are in its pixels, and count by `trust` (N,). A crop is not `gradable` if a change has made its
    knee's grade untrue or unreadable.
    """

    image: Pixels
    points: Floats
    trust: Floats
    log_stretch: float
    mirrored: bool
    inverted: bool
    replaced: bool
    gradable: bool


def plain_crop(example: JointExample, recipe: Recipe, rng: np.random.Generator) -> TrainingCrop:
    """A random crop of one knee as detection mostly meets it: the right way round, in shape and on a clean film."""
    pixels, frame, log_stretch = example.stored.greys, example.unit_to_image, rng.normal(0, _USUAL_LOG_STRETCH)
    crop = Crop.misplaced(WINDOW, frame @ scaling(1, math.exp(-log_stretch)), recipe.jitter, rng)
    image = vary_appearance(render([crop], [pixels])[0, 0], rng, _MILD, coarsest=_COARSEST_WHEN_PLAIN)
    points, trust = (
        crop.locate(transform(frame, example.points)),
        example.trust * _near_the_image(example, pixels.shape),
    )
    return TrainingCrop(image, points, trust, log_stretch, False, False, False, gradable=True)


def training_crop(example: JointExample, recipe: Recipe, rng: np.random.Generator) -> TrainingCrop:
    """A random crop of one knee, which may be hard to read in any way."""
    pixels, frame, points = example.stored.greys, example.unit_to_image, example.points
    trust = example.trust * _near_the_image(example, pixels.shape)
    deformed = replaced = False
    if example.source.has_points and rng.random() < _DEFORMED_SHARE and (joint := JointLine.of(points, SCHEME)):
        deformity, to_unit = Deformity.draw(joint, rng), _DEFORMED.pixel_to_unit
        pixels = deformity.sample(pixels, frame @ to_unit, np.linalg.inv(to_unit), _DEFORMED.columns, rng)
        frame, points, deformed = np.linalg.inv(to_unit), deformity.move(points, _IN_TIBIA), True
    if example.source != Source.CLINIC:
        pixels, replaced = maybe_paint(pixels, Pose(0, 0, 1).moved(frame), rng, _REPLACED_SHARE)

    stretched, mirrored, inverted = rng.random(3) < (_STRETCHED_SHARE, _MIRRORED_SHARE, _INVERTED_SHARE)
    log_stretch = math.log(log_uniform(rng, *_STRETCHES)) if stretched else rng.normal(0, _USUAL_LOG_STRETCH)
    # Stage 1 takes a picture that is too high for a larger knee.
    size = math.exp(rng.uniform(0, 0.4) * log_stretch)
    shown = frame @ scaling(-size if mirrored else size, size * math.exp(-log_stretch))
    crop = Crop.misplaced(WINDOW, shown, recipe.jitter, rng)
    image, points = _as_elsewhere(render([crop], [pixels])[0, 0], recipe, rng), crop.locate(transform(frame, points))
    if rng.random() < _TIGHT_SHARE:
        image, shown_points = _cut_tightly(image, points, log_stretch, rng)
        trust = trust * np.where(shown_points, 1.0, _GUESSED_WEIGHT)
    # Painted metal covers the bone that the labels were put on, and a deformity moves it only roughly as it says.
    trust = trust * (0.2 if replaced else 0.5 if deformed or abs(log_stretch) > 0.2 else 1.0)
    return TrainingCrop(
        -image if inverted else image,
        points,
        trust,
        log_stretch,
        bool(mirrored),
        bool(inverted),
        replaced,
        gradable=not (deformed or replaced or inverted) and abs(log_stretch) < 0.25,
    )


def _near_the_image(example: JointExample, shape: tuple[int, ...]) -> np.ndarray:
    frame = example.unit_to_image
    points, slack = transform(frame, example.points), _TRUSTED_OUTSIDE * np.linalg.norm(frame[:2, 0])
    return ((points > -slack) & (points < np.add(shape[::-1], slack))).all(axis=1)


def _cut_tightly(
    image: Pixels, points: Floats, log_stretch: float, rng: np.random.Generator
) -> tuple[Pixels, np.ndarray]:
    """A picture that ends near the joint, with its edges continued as in detection, and the points that it shows.

    Where the edges lie then says nothing of the stretch.
    """
    height = math.exp(log_stretch * rng.random())
    left, right = 0.53 + rng.exponential(0.25, 2)
    box = [(-left, -height * rng.uniform(0.3, 0.85)), (right, height * rng.uniform(0.22, 0.7))]
    low, high = transform(np.linalg.inv(WINDOW.pixel_to_unit), box).astype(int)
    columns, rows = (np.arange(size).clip(low[axis], high[axis]) for axis, size in enumerate(image.shape[::-1]))
    return image[rows][:, columns], ((points > low - 4) & (points < high + 4)).all(axis=1)


def _as_elsewhere(image: Pixels, recipe: Recipe, rng: np.random.Generator) -> Pixels:
    """A crop with another film's clutter, tone and resolution."""
    pose = Pose(0, 0, 1).moved(np.linalg.inv(WINDOW.pixel_to_unit))
    if rng.random() < _UNEVENLY_SHARP_SHARE:
        # The stretch must be told from the anatomy, since a picture may have been resized more than once.
        size = np.array(image.shape)
        size[rng.integers(2)] /= log_uniform(rng, 1.2, 2.2)
        small = Image.fromarray(image).resize(tuple(size.tolist()), Image.Resampling.BILINEAR)
        image = np.asarray(small.resize(image.shape[::-1], Image.Resampling.BILINEAR))
    image = clutter.cluttered(in_unit_range(image), rng, [replace(pose, y=pose.y + 0.03 * pose.width)], _CLUTTER)
    if rng.random() < _HIDDEN_SHARE:
        image = clutter.with_edge_hidden(image, rng)
    return vary_appearance(image, rng, recipe.appearance, coarsest=_COARSEST)
