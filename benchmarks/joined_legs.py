"""Whole legs with known angles, joined from a real hip, a real knee and a real ankle of three people.

Positions are in millimetres on a right leg: x runs medially and y distally, from the centre of the knee. The shafts
between the three are drawn out of their ends, so they are smoother than real ones.
"""

from __future__ import annotations

import io
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from KneeLandmarksLib.core.geometry import Floats, Pose, scaling, transform
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.sampling import sample
from KneeLandmarksLib.examinations.leg.network import ANKLE, HIP, sample_view
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.files.tables import read_table
from KneeLandmarksLib.training.legs.views import LabelledEnd, pixels_of, read_examples

LABELS = Path(__file__).resolve().parents[1] / "tools" / "labels"
KNEE_PIXEL_MM = 0.3
# The leg is drawn on this grid, whose middle is the knee, and then resampled.
STEP_MM, SHAPE = 0.675, (2048, 576)
TO_MM = scaling(STEP_MM, STEP_MM, (-STEP_MM * (SHAPE[1] - 1) / 2, -STEP_MM * (SHAPE[0] - 1) / 2))


@dataclass(frozen=True, eq=False)
class KneeCrop:
    """A knee with KNEEL's manual landmarks."""

    image: Path
    left: bool
    inverted: bool
    points: dict[str, Floats]


@dataclass(frozen=True, eq=False)
class Leg:
    """A picture with bright bone, its pixel size, and its true points: hip, notch, spines, ankle, and the 16."""

    pixels: np.ndarray
    pixel_mm: float
    points_px: Floats
    hka_deg: float
    # From the medial end of the ankle's plafond to the lateral, by its labels.
    plafond: Floats


@dataclass(frozen=True)
class Parts:
    """What legs are joined from."""

    hips: list[LabelledEnd]
    knees: list[KneeCrop]
    ankles: list[LabelledEnd]

    @classmethod
    def read(cls, data: Path, split: str) -> Parts:
        """The held-out parts, or for `train` the hips and ankles of the validation rows and training knees."""
        rows = {
            Path(row["image"]).name: row
            for row in read_table(data / "knees" / "images.csv", ["image"], ["split", "inverted"])
        }
        knees = [
            KneeCrop(
                each.image,
                each.side == "left",
                row["inverted"] == "1",
                {n: np.array(p) for n, p in each.points_px.items()},
            )
            for each in read_labels(data / "knees" / "landmarks.csv")
            if (row := rows[each.image.name])["split"] == split
        ]
        hips, ankles = (
            read_examples(LABELS / f"{end.name}s.csv", end, data, "test" if split == "test" else "validation")
            for end in (HIP, ANKLE)
        )
        return cls(hips, knees, ankles)

    def leg(self, hka_deg: float, rng: np.random.Generator) -> Leg:
        """A right leg of random parts, with this hip-knee-ankle angle."""
        hip, knee, ankle = (each[rng.integers(len(each))] for each in (self.hips, self.knees, self.ankles))
        return join(hip, knee, ankle, hka_deg, rng)


def join(hip: LabelledEnd, knee: KneeCrop, ankle: LabelledEnd, hka_deg: float, rng: np.random.Generator) -> Leg:
    """The bones share the angle, and the whole leg stands upright."""
    notch, spines = knee.points["F12"], (knee.points["T3"] + knee.points["T5"]) / 2
    across = (knee.points["T7"] + knee.points["F14"] - knee.points["T1"] - knee.points["F10"]) * (
        -1 if knee.left else 1
    )
    plateau_mm = KNEE_PIXEL_MM * math.dist(knee.points["T0"], knee.points["T8"])
    # A normal joint line falls 3 degrees medially.
    tilt = math.radians(rng.normal(3, 2)) * (-1 if knee.left else 1)
    mm_to_knee = Pose(
        *(notch + spines) / 2, 1 / KNEE_PIXEL_MM, math.atan2(across[1], across[0]) - tilt, knee.left
    ).unit_to_image
    notch, spines = transform(np.linalg.inv(mm_to_knee), [notch, spines])
    landmarks = transform(np.linalg.inv(mm_to_knee), [knee.points[name] for name in KNEE_LANDMARKS])
    femur_mm = plateau_mm * rng.normal(5.6, 0.25)
    tibia_mm, half = femur_mm * rng.normal(0.85, 0.02), math.radians(hka_deg) / 2
    hip_at = notch + femur_mm * np.array([-math.sin(half), -math.cos(half)])
    ankle_at = spines + tibia_mm * np.array([-math.sin(half), math.cos(half)])

    pixels = pixels_of(knee.image)
    placed = _placed(hip_at, plateau_mm, -half, rng), _placed(ankle_at, plateau_mm, half, rng)
    plafond = -np.diff(transform(placed[1].unit_to_image, ankle.pose.to_unit(ankle.points_px[:2])), axis=0)[0]
    pieces = [
        _piece(hip, placed[0], (-130, 95), -0.6),
        (
            _toned(sample(1 - pixels if knee.inverted else pixels, mm_to_knee @ TO_MM, SHAPE), np.zeros(2), 0.62),
            (-42, 42),
            0.0,
        ),
        _piece(ankle, placed[1], (-75, 70), 0.0),
    ]
    outside_knee = (np.abs(transform(TO_MM, [(x, 0) for x in range(SHAPE[1])])[:, 0]) - 50).clip(0) / 12
    pieces[1] = (pieces[1][0] * np.exp(-(outside_knee**2)), *pieces[1][1:])
    picture = _bridged(pieces) + rng.normal(0, 0.004, SHAPE)
    points_px = transform(np.linalg.inv(TO_MM), [hip_at, notch, spines, ankle_at, *landmarks])
    return Leg(picture.astype(np.float32), STEP_MM, points_px, hka_deg, plafond)


# A picture on the leg's grid, the first and last y at which it is used, and the x of its shaft where it is joined.
Piece = tuple[np.ndarray, tuple[float, float], float]


def _placed(at: Floats, plateau_mm: float, angle: float, rng: np.random.Generator) -> Pose:
    return Pose(*at, plateau_mm * math.exp(rng.normal(0, 0.06)), angle + rng.normal(0, 0.04))


def _piece(example: LabelledEnd, pose: Pose, reach: tuple[int, int], shaft: float) -> Piece:
    at, size, placed = np.array([pose.x, pose.y]), pose.width, pose.unit_to_image
    view, inside = sample_view(
        pixels_of(example.image), example.pose.unit_to_image @ np.linalg.inv(placed) @ TO_MM, SHAPE
    )
    view = _toned(view, at, 0.75 if example.end is HIP else 0.5)
    if example.end is ANKLE:
        x = transform(TO_MM, [(x, 0) for x in range(SHAPE[1])])[:, 0]
        view *= np.exp(-(((np.abs(x - at[0]) - 55).clip(0) / 12) ** 2))
    return (
        view * ndimage.uniform_filter(inside.astype(np.float32), 9),
        (at[1] + reach[0], at[1] + reach[1]),
        at[0] + shaft * size,
    )


def _toned(view: np.ndarray, at: Floats, level: float) -> np.ndarray:
    """Scaled so that the joint at `at` has this brightness."""
    column, row = np.rint(transform(np.linalg.inv(TO_MM), at)).astype(int)
    return view * level / max(float(np.median(view[row - 25 : row + 25, column - 25 : column + 25])), 0.05)


def _bridged(pieces: list[Piece]) -> np.ndarray:
    """Each piece in its rows, and between two of them the last row of one turning into the first of the next."""
    picture, columns = np.zeros(SHAPE), np.arange(SHAPE[1])
    rows = [
        np.clip(transform(np.linalg.inv(TO_MM), [(0, y) for y in span])[:, 1], 0, SHAPE[0]).astype(int)
        for _, span, _ in pieces
    ]
    for (view, _, _), (first, last) in zip(pieces, rows, strict=True):
        picture[first:last] = view[first:last]
    for upper, lower, (_, start), (stop, _) in zip(pieces, pieces[1:], rows, rows[1:], strict=False):
        shift = (lower[2] - upper[2]) / STEP_MM
        top, bottom = upper[0][start - 3 : start].mean(axis=0), lower[0][stop : stop + 3].mean(axis=0)
        for row in range(start, stop):
            share = (row - start) / (stop - start)
            picture[row] = (1 - share) * np.interp(columns - share * shift, columns, top)
            picture[row] += share * np.interp(columns + (1 - share) * shift, columns, bottom)
    return picture


def both_legs(right: Leg, left: Leg) -> tuple[np.ndarray, list[Floats]]:
    """Two legs side by side, their hips about 19 cm apart, and each one's true points."""
    middles = [
        round(max(leg.points_px[[0, 3], 0].max() + 80 / STEP_MM, leg.points_px[1, 0] + 60 / STEP_MM))
        for leg in (right, left)
    ]
    halves = [
        np.pad(leg.pixels, ((0, 0), (0, 100)))[:, :middle] for leg, middle in zip((right, left), middles, strict=True)
    ]
    picture = np.hstack([halves[0], halves[1][:, ::-1]])
    return picture, [right.points_px, left.points_px * (-1, 1) + (picture.shape[1] - 1, 0)]


def badly_stitched(leg: Leg, rng: np.random.Generator, shift_mm: float = 10) -> Leg:
    """The leg with all below a level of its femur or tibia moved sideways, at a seam that is sharp or blended.

    Its true angle stays the leg's own.
    """
    hip, notch, _, ankle = leg.points_px[:4, 1]
    level = notch + rng.uniform(0.15, 0.7) * (rng.choice([hip, ankle]) - notch)
    shift_px, blend_px = rng.choice([-1, 1]) * shift_mm / leg.pixel_mm, rng.choice([0.01, 10]) / leg.pixel_mm
    return replace(leg, pixels=shifted_below(leg.pixels, level, shift_px, blend_px))


def shifted_below(pixels: np.ndarray, level: float, shift_px: float, blend_px: float) -> np.ndarray:
    """A picture whose rows below a level have moved sideways."""
    moved = ndimage.shift(pixels, (0, shift_px), order=1, mode="nearest")
    share = ((np.arange(len(moved), dtype=np.float32)[:, None] - level) / blend_px + 0.5).clip(0, 1)
    return ((1 - share) * pixels + share * moved).astype(np.float32)


def as_strip(leg: Leg, rng: np.random.Generator) -> Leg:
    """A 128 x 1024 equalised JPEG with a black border, a faint and noisy hip, two seams, and perhaps wires or a shield.

    Written apart from the training's own faults, though by the same hands and from the same description.
    """
    pixels, points = leg.pixels.reshape(1024, 2, -1, 2).mean(axis=(1, 3)), (leg.points_px - 0.5) / 2
    y, x = np.mgrid[: pixels.shape[0], : pixels.shape[1]]
    thickness = 1 / (1 + np.exp((y - points[0, 1] - 110) / 45))
    smooth = ndimage.gaussian_filter(pixels, 14)
    pixels = smooth + (pixels - smooth) * (1 - rng.uniform(0.4, 0.75) * thickness) + 0.3 * thickness
    pixels += thickness * rng.uniform(0.003, 0.012) * rng.standard_normal(pixels.shape)
    for row in (rng.integers(320, 370), rng.integers(650, 700)):
        pixels[row:] *= rng.uniform(0.85, 1.15)
        pixels[row : row + 3] += 0.08
    if rng.random() < 0.5:
        period = int(rng.integers(18, 40))
        pixels += 0.05 * ((x % period == 3) | (y % period == 3))
    if rng.random() < 0.3:
        pixels += 0.1 * (np.abs(x - points[1, 0] - rng.choice([-48, 48])) < 4) * (1 + (y % 7 == 0))
    if rng.random() < 0.4:
        pixels[np.hypot(x - points[0, 0] - rng.uniform(52, 75), y - points[0, 1] - rng.uniform(-10, 35)) < 32] = (
            pixels.max()
        )
    left = int((points[:4, 0].min() + points[:4, 0].max()) / 2 - 64 + rng.uniform(-10, 10))
    strip = pixels[:, left : left + 128]
    greys = np.rint(255 * (strip - strip.min()) / np.ptp(strip)).astype(np.uint8)
    greys, border = np.array(ImageOps.equalize(Image.fromarray(greys))), int(rng.integers(2, 9))
    greys[:border] = greys[-border:] = greys[:, :border] = greys[:, -border:] = 0
    file = io.BytesIO()
    Image.fromarray(greys).save(file, "JPEG", quality=int(rng.integers(75, 96)))
    return Leg(np.asarray(Image.open(file)), 2 * STEP_MM, points - (left, 0), leg.hka_deg, leg.plafond)
