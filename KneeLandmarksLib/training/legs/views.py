"""Labelled hips and ankles, and the random views of them that the network learns from."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ...core.geometry import Floats, Pose, scaling, transform
from ...core.sampling import Pixels, block_means, stretch
from ...examinations.leg.network import HIP, PIXELS_PER_PLATEAU, VIEW_PX, End, network_input, sample_view
from ...files.images import read_radiograph
from ...files.tables import read_table
from ..recipe import Appearance
from ..runner.examples import Example, pick_one
from ..transforms import long_legs
from ..transforms.appearance import in_unit_range, log_uniform, vary_appearance
from ..transforms.clutter import as_stitched
from ..transforms.metal import paint_leg_end

# In radians from the leg's axis: the usual direction from a head's centre to the middle of trochanter and shaft.
_NECK_ANGLE = 1.0


@cache
def pixels_of(image: Path) -> Pixels:
    """A film with bright bone, from 0 to 1."""
    return stretch(read_radiograph(image).pixels, 0.0)


@dataclass(frozen=True, eq=False)
class LabelledEnd(Example):
    """A hip or an ankle, with its (5, 2) points in the pixels of `image`."""

    end: End
    left: bool
    points_px: Floats

    @property
    def pose(self) -> Pose:
        """At its centre, along the leg, and as wide as this person's plateau is likely to be."""
        centre = self.end.centre(self.points_px)
        width = self.end.breadth_of(self.points_px) / self.end.breadth
        if self.end == HIP:
            x, y = (self.points_px[2] + self.points_px[4]) / 2 - centre
            angle = math.atan2(-x, y) + (_NECK_ANGLE if self.left else -_NECK_ANGLE)
        else:
            x, y = centre - self.points_px[4]
            angle = math.atan2(-x, y)
        return Pose(centre[0], centre[1], width, angle, self.left)


def read_examples(table: Path, end: End, data: Path, split: str) -> list[LabelledEnd]:
    """One split of a table with a row for each joint. Its images are relative to `data`."""
    columns = [f"{name}_{axis}" for name in end.points for axis in "xy"]
    return [
        LabelledEnd(
            data / row["image"],
            row["image"],
            end,
            row["side"] == "left",
            np.array([float(row[column]) for column in columns]).reshape(-1, 2),
        )
        for row in read_table(table, ["image", "side", "split", *columns])
        if row["split"] == split
    ]


@dataclass(frozen=True, eq=False)
class LegView:
    """A network's input. `points` are in its pixels. Without an `end`, it shows neither a hip nor an ankle.

    A joint that is not `seen` has its centre outside the exposed film: it counts neither as found nor as absent.
    """

    view: Pixels
    end: End | None = None
    points: Floats | None = None
    mirrored: bool = False
    replaced: bool = False
    seen: bool = True


def view_of(example: LabelledEnd, rng: np.random.Generator, appearance: Appearance) -> LegView:
    """A random view of a joint or, one time in eight, of the bone beside it. The film may end before the joint."""
    end, beside, mirrored = example.end, rng.random() < 0.125, rng.random() < 0.25
    shift = rng.uniform(-1, 1, 2) * (0.25 if rng.random() < 0.5 else 0.9)
    if beside:
        to_knee = 1 if end == HIP else -1
        shift[1] = to_knee * (rng.uniform(1.5, 3.5) if rng.random() < 0.7 else -rng.uniform(1.5, 2.2))
    step = np.exp(rng.normal(0, 0.11) + rng.normal(0, 0.05, 2)) / PIXELS_PER_PLATEAU
    turned = Pose(shift[0], shift[1], 1.0, rng.normal(0, 0.08 if end == HIP else 0.12), mirrored).unit_to_image
    to_image = example.pose.unit_to_image @ turned @ scaling(step[0], step[1], tuple(-step * (VIEW_PX - 1) / 2))
    view, inside = sample_view(pixels_of(example.image), to_image, (VIEW_PX, VIEW_PX))
    points = transform(np.linalg.inv(to_image), example.points_px)
    centre = np.full(2, VIEW_PX / 2) if beside else end.centre(points)

    hardware = 1.0 if beside else rng.random()
    if hardware < 0.14:
        view = paint_leg_end(view, end, points, rng, replaced=hardware < 0.08)
    lost = False
    if rng.random() < (0.5 if beside else 0.25):
        # In plateau widths past the centre: well short of the joint, or well beyond it.
        lost = rng.random() < 0.6
        past = -rng.uniform(0.25 if end == HIP else 0.08, 1.3) if lost else rng.uniform(0.3, 1.1)
        view, in_image = long_legs.with_exposure_ended(
            view, centre[1] + end.towards * past * PIXELS_PER_PLATEAU, end.towards, rng
        )
        inside &= in_image
    view = on_long_leg_film(view, end, centre, mirrored, rng, appearance)
    view, kept, exposed = long_legs.with_sides_cut(view, centre, rng)
    view = network_input(view, inside & kept)
    if beside or lost:
        return LegView(view)
    column, row = np.rint(centre).clip(0, VIEW_PX - 1).astype(int)
    return LegView(view, end, points, mirrored, hardware < 0.08, bool(exposed[row, column]))


def on_long_leg_film(
    view: Pixels, end: End, centre: Floats, mirrored: bool, rng: np.random.Generator, appearance: Appearance
) -> Pixels:
    """A view of a joint at `centre` with any of the faults of long-leg films."""
    if rng.random() < (0.75 if end == HIP else 0.35):
        view = long_legs.under_soft_tissue(view, rng)
    view = as_stitched(view, rng) if rng.random() < 0.6 else view
    if end == HIP and rng.random() < 0.3:
        view = long_legs.with_shield(view, centre, -1 if mirrored else 1, rng)
    # A whole leg in 8 bits leaves few grey levels for one joint.
    greys = log_uniform(rng, 22, 240)
    return np.rint(greys * in_unit_range(vary_appearance(view, rng, appearance, coarsest=1.5))) / np.float32(greys)


@cache
def _small(image: Path) -> Pixels:
    pixels = read_radiograph(image).pixels
    return stretch(block_means(pixels, max(1, max(pixels.shape) // (3 * VIEW_PX))), 0.0)


def background_of(images: Sequence[Path], rng: np.random.Generator, appearance: Appearance) -> LegView:
    """A random view of a film that shows neither a hip nor an ankle."""
    pixels = _small(pick_one(images, rng))
    size = np.array(pixels.shape[::-1])
    step = size.max() * rng.uniform(0.3, 0.9) / VIEW_PX
    x, y = size * rng.uniform(0.2, 0.8, 2)
    pose = Pose(x, y, step, rng.normal(0, 0.2), rng.random() < 0.5)
    view, inside = sample_view(pixels, pose.unit_to_image @ scaling(1, 1, (-VIEW_PX / 2,) * 2), (VIEW_PX, VIEW_PX))
    view = on_long_leg_film(view, HIP, rng.uniform(0, VIEW_PX, 2), False, rng, appearance)
    return LegView(network_input(view, inside))
