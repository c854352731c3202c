"""Are knees still found when they are severe, cut down to a band, stretched, drawn on, or on a long-leg film?

Each knee that is found on a plain film is sought again on altered copies. `--sheet` draws the misses; do not commit it.
"""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from common import data_parser, images_of
from PIL import Image, ImageDraw, ImageOps
from whole_films import contact_sheet

from KneeLandmarksLib.core.geometry import Floats, scaling
from KneeLandmarksLib.core.sampling import sample, stretch
from KneeLandmarksLib.examinations.checks import is_replaced
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference.locating import locate
from KneeLandmarksLib.inference.model import Model
from KneeLandmarksLib.inference.prepared_image import PreparedImage
from KneeLandmarksLib.training.landmarks.scenes import Instance
from KneeLandmarksLib.training.transforms.deformity import Deformity, JointLine

# An altered picture, and the centre of each knee that it should give.
Altered = tuple[Image.Image, list[Floats]]


class Knee:
    """One knee of a film, shown as a right knee with bright bone."""

    def __init__(self, pixels: np.ndarray, instance: Instance, joint: JointLine | None) -> None:
        self.pixels, self.pose, self.joint = pixels, instance.pose, joint

    def picture(self, size: tuple[int, int], centre: tuple[float, float], width: float, tall: float = 1) -> Altered:
        """The knee `width` pixels across and `tall` times its true height, at `centre` of a picture of `size`."""
        to_film = self.pose.unit_to_image @ np.linalg.inv(scaling(width, tall * width, centre))
        return grey(sample(self.pixels, to_film, size[::-1])), [np.array(centre)]


def grey(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(np.rint(255 * stretch(pixels)).astype(np.uint8))


def band(knee: Knee, rng: np.random.Generator) -> Altered:
    return knee.picture((300, 162), (150, rng.uniform(65, 97)), rng.uniform(170, 260), rng.uniform(0.7, 1.35))


def both_legs(half: Altered) -> Altered:
    picture, (centre,) = half
    whole = Image.fromarray(np.hstack([picture, ImageOps.mirror(picture)]))
    return whole, [centre, np.array([whole.width - 1 - centre[0], centre[1]])]


def bilateral_band(knee: Knee, rng: np.random.Generator) -> Altered:
    return both_legs(knee.picture((320, 161), (160, 80), rng.uniform(110, 190), rng.uniform(0.7, 1.45)))


def white_margin(knee: Knee, rng: np.random.Generator) -> Altered:
    picture, (centre,) = knee.picture((260, 200), (130, 105), rng.uniform(180, 235))
    border = int(rng.integers(20, 160))
    return ImageOps.expand(picture.point(lambda value: value * 0.6), border, 255), [centre + border]


def white_collimation(knee: Knee, rng: np.random.Generator) -> Altered:
    picture, centres = white_margin(knee, rng)
    return picture.rotate(rng.uniform(3, 8), Image.Resampling.BILINEAR, fillcolor=255), centres


def deformed(knee: Knee, rng: np.random.Generator) -> Altered:
    """Made by the training's own deformation, so it flatters the model."""
    unit_to_window = scaling(130, 130, (200, 200))
    to_film = knee.pose.unit_to_image @ np.linalg.inv(unit_to_window)
    deformed = Deformity.draw(knee.joint, rng).sample(knee.pixels, to_film, unit_to_window, 400, rng)
    return grey(deformed), [np.full(2, 200.0)]


def deformed_band(knee: Knee, rng: np.random.Generator) -> Altered:
    picture = deformed(knee, rng)[0]
    reach = rng.uniform((75, 35), (110, 60))
    return picture.resize((300, 162), box=(*(200 - reach), *(200 + reach))), [np.array([150, 81])]


def drawn_on(knee: Knee, rng: np.random.Generator) -> Altered:
    picture, centres = knee.picture((400, 500), (200, 250), 180)
    draw = ImageDraw.Draw(picture)
    for ends in ((60, 262, 340, 262), (200, 0, 200, 500), (60, 245, 340, 245)):
        draw.line((ends + rng.normal(0, 10, 4)).tolist(), 255, 3)
    draw.text((210, 230), "Angle: 87.5", 255, font_size=24)
    return picture, centres


def clipped(knee: Knee, rng: np.random.Generator) -> Altered:
    picture, centres = knee.picture((300, 400), (150, 200), 180)
    return ImageOps.autocontrast(picture, (10, rng.uniform(15, 30))), centres


def leg_strip(knee: Knee, rng: np.random.Generator) -> Altered:
    """One leg, equalised, with a black border, two seams and a grid. Past the film, its edge is continued."""
    picture, centres = knee.picture((128, 1024), (rng.uniform(48, 80), rng.uniform(480, 600)), rng.uniform(48, 68))
    pixels = np.asarray(picture) * np.linspace(0.8, 0.5, 1024)[:, None] + np.linspace(70, 0, 1024)[:, None]
    for row in (rng.integers(300, 560), rng.integers(560, 800)):
        pixels[row:] += rng.normal(0, 12)
    if rng.random() < 0.6:
        pixels[rng.integers(37) :: 37] += 25
        pixels[:, rng.integers(37) :: 37] += 25
    pixels[:30] = pixels[-30:] = pixels[:, :4] = pixels[:, -4:] = 0
    return ImageOps.equalize(grey(pixels)), centres


def long_legs(knee: Knee, rng: np.random.Generator) -> Altered:
    """The leg, cut from any neighbour, and its mirror image."""
    width, margin = 1600 * rng.uniform(0.04, 0.06), int(rng.integers(30, 200))
    picture, (centre,) = knee.picture((round(2.4 * width), 1600), (1.2 * width, 850), width)
    return both_legs((ImageOps.expand(picture, (margin, 0)), [np.add(centre, (margin, 0))]))


FOR_CROPS = (band, bilateral_band, white_margin, white_collimation)
FOR_FILMS = (*FOR_CROPS, deformed, deformed_band, drawn_on, clipped, leg_strip, long_legs)


def as_jpeg(picture: Image.Image) -> PreparedImage:
    picture.save(stored := io.BytesIO(), "JPEG", quality=85)
    return PreparedImage.of(np.asarray(Image.open(stored)))


def knees_on(paths: list[Path], model: Model) -> Iterator[Knee]:
    """The first knee of each film whose side is clear."""
    for path in paths:
        film = PreparedImage.of(read_radiograph(path).pixels)
        for fit, _ in [(fit, score) for fit, score in locate(film, model, paired=True) if fit.side_evidence > 2][:1]:
            instance, sign = Instance(fit.pose, fit.points), -1 if film.has_dark_bone(fit.inverted) else 1
            yield Knee(
                sign * film.pixels.astype(np.float32), instance, JointLine.of(instance.unit_points, model.scheme)
            )


def try_altered(
    knees: list[Knee], alter: Callable[[Knee, np.random.Generator], Altered], model: Model
) -> tuple[dict[str, int], list[Image.Image]]:
    """Counts of what became of the knees, and the pictures with a miss."""
    counts, missed, rng = defaultdict[str, int](int), [], np.random.default_rng(0)
    for knee in knees:
        picture, centres = alter(knee, rng)
        fits = [fit for fit, _ in locate(as_jpeg(picture), model, paired=True)]
        found = 0
        for is_left, centre in enumerate(centres):
            for fit in [fit for fit in fits if np.linalg.norm(fit.pose.to_unit(centre)) < 0.3][:1]:
                found += 1
                counts["wrong side"] += fit.pose.mirrored != is_left
                counts["taken as replaced"] += is_replaced(fit, model.card)
        counts["knees"] += len(centres)
        counts["found"] += found
        counts["false"] += len(fits) - found
        missed += [picture] * (found < len(centres))
    return counts, missed


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--sheet", type=Path, help="a PNG file to write")
    arguments = parser.parse_args()
    model, tiles = Model.load(arguments.model), []
    films = [item.path for item in images_of(arguments, "whole") if item.columns["knees"] != "0"]
    arguments.limit = None
    crops = [item.path for item in images_of(arguments, "grades") if item.columns["kl"] == "4"]
    for name, paths, alterations in (("Grade 4 crops", crops, FOR_CROPS), ("Other hospitals", films, FOR_FILMS)):
        knees = list(knees_on(paths, model))
        print(f"{name}: {len(knees)} of {len(paths)} plain films give a knee with a clear side")
        for alter in alterations:
            counts, missed = try_altered(knees, alter, model)
            print(f"  {alter.__name__}: {100 * counts['found'] / counts['knees']:.1f} % found; {dict(counts)}")
            tiles += [(picture, alter.__name__) for picture in missed]
    if arguments.sheet and tiles:
        contact_sheet(tiles).save(arguments.sheet)


if __name__ == "__main__":
    main()
