"""Another scheme on large images: 19 points of BoneFinder's outlines, on right knees enlarged to 2,400 pixels.

The points span most of the image and have no side, and the run starts from ImageNet, so nothing made for knees helps.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import data_parser, run_train
from PIL import Image

from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.core.geometry import resized_to_original, transform
from KneeLandmarksLib.evaluation.compare import evaluate
from KneeLandmarksLib.evaluation.output import summary_text
from KneeLandmarksLib.files.inputs import find_inputs
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.files.tables import write_table

SIDE_PX = 2400
POINTS = (
    *(f"femur_{n}" for n in (4, 7, 10, 12, 15, 18, 21, 24, 26, 29, 32)),
    *(f"tibia_{n}" for n in (5, 8, 10, 15, 21, 26, 28, 31)),
)


def write_images(arguments: argparse.Namespace, split: str, part: slice, folder: Path) -> Path:
    """Enlarged images, a manifest and their labels. A point outside its image is missing."""
    knees = arguments.data / "knees"
    items = [i for i in find_inputs([knees / "images.csv"]) if (i.columns["split"], i.side) == (split, "right")]
    outlines = {label.image: label.points_px for label in read_labels(knees / "outlines.csv")}
    folder.mkdir()
    images, rows = [], []
    for item in (items[i] for i in np.random.default_rng(0).permutation(len(items))[part]):
        image = Image.open(item.path)
        size = np.rint(np.multiply(image.size, SIDE_PX / max(image.size))).astype(int)
        image.resize(size.tolist(), Image.Resampling.BICUBIC).save(folder / f"{item.path.stem}.tif")
        to_large = np.linalg.inv(resized_to_original(size[::-1], image.size[::-1]))
        images.append((f"{item.path.stem}.tif", item.subject, item.spacing_mm / to_large[0, 0]))
        points = transform(to_large, [outlines[item.path][name] for name in POINTS])
        rows += [
            (images[-1][0], n, *p) for n, p in zip(POINTS, points, strict=True) if ((p > 0) & (p < size - 1)).all()
        ]
    write_table(folder / "images.csv", ["image", "subject", "spacing_mm"], images, decimals=6)
    write_table(folder / "labels.csv", ["image", "landmark", "x_px", "y_px"], rows)
    return folder


def main() -> None:
    parser = data_parser(__doc__, model=False)
    parser.add_argument("--labels", type=int, default=25)
    parser.add_argument("--minutes", default="20")
    parser.add_argument("--out", type=Path, help="keep the images, the model and the results in this new folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch)
        out.mkdir(exist_ok=True)
        labelled = write_images(arguments, "train", slice(arguments.labels), out / "labelled")
        first = arguments.labels if arguments.split == "train" else 0
        unseen = write_images(
            arguments, arguments.split, slice(first, first + (arguments.limit or 999)), out / "unseen"
        )
        run_train(labelled / "labels.csv", out / "model", "--from", "imagenet", "--minutes", arguments.minutes)
        detect_cohort([unseen / "images.csv"], out / "results", model=out / "model")
        print(summary_text(evaluate(out / "results", unseen / "labels.csv").summary))


if __name__ == "__main__":
    main()
