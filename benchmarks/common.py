"""What the benchmarks share: where the data lies, and a full-size film to time."""

from __future__ import annotations

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom

from KneeLandmarksLib import bundled
from KneeLandmarksLib.core.geometry import scaling
from KneeLandmarksLib.core.sampling import sample
from KneeLandmarksLib.files.inputs import Input, find_inputs

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def data_parser(description: str | None, *, model: bool = True) -> argparse.ArgumentParser:
    """A parser with the options that every benchmark on real radiographs has."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--split", choices=("train", "test"), default="test")
    if model:
        parser.add_argument("--model", type=Path, help="a model folder (default: the bundled model)")
    parser.add_argument("--limit", type=int, help="use only this many images")
    return parser


def images_of(arguments: argparse.Namespace, folder: str) -> list[Input]:
    """The images of one data folder and split. A limit takes a seeded random choice."""
    items = find_inputs([arguments.data / folder / "images.csv"])
    items = [item for item in items if item.columns["split"] == arguments.split]
    return [items[i] for i in sorted(np.random.default_rng(0).permutation(len(items))[: arguments.limit])]


def write_films(folder: Path, count: int) -> list[Path]:
    """Copies of the synthetic sample as an uncompressed 3000 x 2500 bilateral DICOM with 0.14 mm pixels."""
    header = pydicom.dcmread(bundled.SAMPLE)
    step = 0.14 / float(header.ImagerPixelSpacing[0])
    offset = ((header.Columns - 3000 * step) / 2, (header.Rows - 2500 * step) / 2)
    pixels = sample(header.pixel_array, scaling(step, step, offset), (2500, 3000))
    pixels += np.random.default_rng(0).normal(0, 15, pixels.shape)
    header.ImagerPixelSpacing = [0.14, 0.14]
    header.set_pixel_data(pixels.clip(0, 4095).astype(np.uint16), "MONOCHROME2", 12)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:04}.dcm" for number in range(count)]
    header.save_as(paths[0])
    for path in paths[1:]:
        shutil.copyfile(paths[0], path)
    return paths


def run_train(labels: Path, model: Path, *options: object) -> None:
    """Run `knee-landmarks train`, unless an earlier call has finished it. A failed model is a result too."""
    if not (model / "card.json").exists():
        call = [sys.executable, "-m", "KneeLandmarksLib", "train", *map(str, (labels, "--out", model, *options))]
        status = subprocess.run(call, stdout=sys.stderr).returncode
        if not (model / "card.json").exists():
            raise SystemExit(status)
