"""A whole training task in one file: a network that tells how bright a picture is."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from KneeLandmarksLib import bundled
from KneeLandmarksLib.inference.card import read_card
from KneeLandmarksLib.training.model_folder import Exported
from KneeLandmarksLib.training.recipe import Phase, Recipe
from KneeLandmarksLib.training.runner.examples import Example
from KneeLandmarksLib.training.runner.task import Export, Objective, Task
from KneeLandmarksLib.training.weights import compact_weights, traced_graph

PHASE = Phase("brightness", (1e-2, 0.0), steps=80, batch_size=32)


@dataclass(frozen=True, eq=False)
class Lit(Example):
    brightness: float


@dataclass(frozen=True)
class Brightness(Objective):
    examples: list[Lit]

    def batch(self, rng, size):
        targets = np.array([each.brightness for each in rng.choice(self.examples, size)])
        return {"images": rng.normal(targets[:, None, None, None], 0.1, (size, 1, 4, 4)), "targets": targets}

    def loss(self, network, batch):
        return (network(batch["images"])[:, 0].float() - batch["targets"]).square().mean()


class Toy(Task):
    """Ten subjects with two pictures each."""

    def __init__(self, *phases):
        self.recipe = Recipe("toy", phases or (PHASE,), validation_share=0.3)

    def examples(self, run):
        return [Lit(bundled.SAMPLE, f"patient {number // 2}", number / 20) for number in range(20)]

    def networks(self, fold):
        layers = nn.Conv2d(1, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 2), nn.Dropout(0.05)
        return {"brightness": nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, 1))}

    def objective(self, fold, phase):
        return Brightness(fold.examples_for(phase))

    def validate(self, fold):
        targets = torch.tensor([each.brightness for each in fold.held_out], device=fold.run.process.device)
        answers = fold.networks["brightness"](targets[:, None, None, None].expand(-1, 1, 4, 4))
        return {"error": (answers[:, 0] - targets).abs().mean().item()}

    def export(self, folds):
        network = folds[0].networks["brightness"]
        graph = traced_graph(network, {"image": torch.rand(1, 1, 4, 4)}, ["brightness"])
        return Export(
            read_card(bundled.MODEL), {"brightness": Exported(graph, compact_weights(network))}, bundled.MODEL
        )
