"""Copy a trained model with both networks in 8 bits, which makes them 1.6 to 1.8 times as fast on a CPU.

python tools/quantise_model.py knee ../shared/data/{knees,whole}/images.csv --out knee-8-bit
"""

from __future__ import annotations

import argparse
from pathlib import Path

from KneeLandmarksLib import InputError
from KneeLandmarksLib.training.quantised_model import quantise_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a model folder that `train` wrote")
    parser.add_argument("images", type=Path, nargs="+", help="typical images: files, folders or manifests")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    try:
        print(quantise_model(arguments.model, arguments.images, arguments.out).identity)
    except InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
