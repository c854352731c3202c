"""How often the shape test flags a pair of visits, for the same knees, a mirrored film and a stranger's.

python benchmarks/identity.py --split test --limit 100

The data has one film of each knee, so a second visit is a retake: turned, resampled, stretched, with another gamma and
noise. That is kinder than real repositioning. A person's other knee, which is another bone in another position, is
harsher, and gives an upper bound on false alarms.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from common import data_parser
from scipy import ndimage

from KneeLandmarksLib import detect
from KneeLandmarksLib.core.geometry import Floats
from KneeLandmarksLib.core.radiograph import SIDES, Side
from KneeLandmarksLib.examinations import examination_of
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.inputs import find_inputs
from KneeLandmarksLib.inference.model import Model
from KneeLandmarksLib.study.mix_ups import KneeOnFilm, find_mismatches, shape_distance

Film = dict[Side, tuple[Floats, ...]]


def retake(pixels: np.ndarray, rng: np.random.Generator) -> Floats:
    angle, scale = np.radians(rng.uniform(-5, 5)), rng.uniform(0.8, 1.1)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix, shape = turn * (scale * rng.uniform(0.96, 1.04), scale), (np.array(pixels.shape) / scale).astype(int)
    offset = np.array(pixels.shape) / 2 - matrix @ (shape / 2) + rng.uniform(-3, 3, 2)
    moved = ndimage.affine_transform(pixels / 255, matrix, offset, tuple(shape), mode="nearest").clip(0, 1)
    return moved ** rng.uniform(0.7, 1.4) + rng.normal(0, 0.01, shape)


def flags(first: Film, second: Film) -> set[str]:
    films = enumerate((first, second))
    return set(find_mismatches([KneeOnFilm(n, n, *knee) for n, film in films for knee in film.items()]).values())


def main() -> None:
    arguments = data_parser(__doc__).parse_args()
    model, rng, paths = Model.load(arguments.model, threads=1), np.random.default_rng(0), defaultdict(dict)
    for item in find_inputs([arguments.data / "grades" / "images.csv"]):
        if item.columns["split"] == arguments.split:
            paths[item.subject][item.side] = item.path
    pairs = [sides for sides in paths.values() if len(sides) == 2]
    people: list[tuple[Film, Film]] = []
    for index in rng.permutation(len(pairs))[: arguments.limit]:
        visits: tuple[Film, Film] = {}, {}
        for side, path in pairs[index].items():
            pixels = read_radiograph(path).pixels
            for film, picture in zip(visits, (pixels, retake(pixels, rng)), strict=True):
                for knee in detect(picture, model=model)[:1]:
                    film[side] = examination_of(knee).bones(knee)
        people += [visits] if all(len(film) == 2 for film in visits) else []
    strangers = [(first, other) for first, own in people for _, other in people[:20] if other is not own]
    mirrored = [(first, dict(zip(SIDES, map(second.get, SIDES[::-1]), strict=True))) for first, second in people]
    print(f"{len(people)} people. Pairs of visits that are flagged, and the median shape distance:")
    for name, cases in (("retake", people), ("mirrored", mirrored), ("stranger", strangers)):
        single = [({side: first[side]}, {side: second[side]}) for first, second in cases for side in SIDES]
        distance = np.median([shape_distance(*first.values(), *second.values()) for first, second in single])
        shares = [100 * np.mean([bool(flags(*case)) for case in each]) for each in (cases, single)]
        print(
            f"{name:9} both knees {shares[0]:5.1f} %, one knee {shares[1]:5.1f} %; {100 * distance:.2f} % of the width"
        )


if __name__ == "__main__":
    main()
