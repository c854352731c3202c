"""Train the network that finds hips and ankles, from the labels in tools/labels. The same command resumes a run."""

from __future__ import annotations

import argparse
from pathlib import Path

import torch

from KneeLandmarksLib.examinations.leg.network import ANKLE, HIP, LEG_NETWORK
from KneeLandmarksLib.files.atomic import write_bytes
from KneeLandmarksLib.files.tables import read_table
from KneeLandmarksLib.training.legs.fitting import LegData, LegNetwork, leg_graph, train
from KneeLandmarksLib.training.legs.samples import read_examples
from KneeLandmarksLib.training.machine import tuned_for_training

LABELS = Path(__file__).parent / "labels"


def leg_data(data: Path) -> LegData:
    """The training rows. The knee films of the osteoporosis set reach neither a hip nor an ankle."""
    films = read_table(data / "whole" / "images.csv", ["image", "source", "split"])
    return LegData(
        read_examples(LABELS / "hips.csv", HIP, data, "train"),
        read_examples(LABELS / "ankles.csv", ANKLE, data, "train"),
        [data / "whole" / row["image"] for row in films if (row["source"], row["split"]) == ("osteoporosis", "train")],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds limbs/ and whole/")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=6600)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    network, data = LegNetwork(), leg_data(arguments.data)
    network.encoder.load_imagenet()
    with tuned_for_training():
        checkpoint = arguments.out / "checkpoint.safetensors"
        train(network, data, arguments.steps, checkpoint, lambda step, loss: print(step, f"{loss:.3f}", flush=True))
    write_bytes(arguments.out / f"{LEG_NETWORK}.onnx", leg_graph(network, data))


if __name__ == "__main__":
    main()
