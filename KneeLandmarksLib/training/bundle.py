"""A model folder as a MONAI bundle: its networks for MONAI's loader, and a workflow that runs the whole detection."""

from __future__ import annotations

import io
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import monai
import numpy as np
import torch
from torch import Tensor, nn

from .. import __version__
from ..files.atomic import write_bytes, write_text
from ..inference.card import Card, read_card
from ..inference.networks import FINDER, PLACER, weights_file
from .landmarks.hourglass import HourglassPlacer
from .landmarks.layout import parents_of
from .landmarks.recipe import LandmarkRecipe
from .model_folder import model_files
from .networks import Finder, ResNetPlacer
from .weights import load_matching

BUNDLE = "bundle"
_SCHEMA = "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"
_README = """# {name}

A MONAI bundle that places these landmarks on 2D radiographs: {landmarks}.
{terms}

It needs the `knee-landmarks` package with its `train` extra. This finds, landmarks and measures every structure in a
folder of images, as `knee-landmarks detect` does:

    python -m monai.bundle run --config_file configs/inference.json --dataset_dir IMAGES --output_dir OUT

`network_def` has both stages as torch modules, `finder` and `placer`, and `models/model.pt` has their weights.
Calling it runs the placer: from upright crops (B, 1, {rows}, {columns}) with bright bone to points (B, N, 2), as
(x, y) in the crop's pixels. `configs/metadata.json` names the points and gives the crop. `models/detection` is the
whole model, with all that is not in those two networks: folds, looks, added points and further networks.
"""


class BundleNetwork(nn.Module):
    """Both stages of a model. `parents` is as for `Placer`; `hourglass` gives the width and depth of KNEEL's."""

    def __init__(self, parents: Sequence[int], hourglass: Sequence[int] | None = None) -> None:
        super().__init__()
        self.finder = Finder()
        self.placer = HourglassPlacer(parents, *hourglass) if hourglass else ResNetPlacer(parents)

    def forward(self, crops: Tensor) -> Tensor:
        """Stage 2's points (B, N, 2) on crops (B, 1, rows, columns)."""
        return self.placer(crops).points


def write_bundle(folder: Path, recipe: LandmarkRecipe) -> Path:
    """Write the model in `folder`, which `recipe` made, to its subfolder `bundle`."""
    card, root = read_card(folder).with_added(None), folder / BUNDLE
    arguments = {
        "parents": parents_of(card.scheme),
        "hourglass": recipe.kneel and [recipe.kneel.width, recipe.kneel.depth],
    }
    network = BundleNetwork(**arguments)  # type: ignore[arg-type]
    for stage in (FINDER, PLACER):
        load_matching(getattr(network, stage), weights_file(folder, stage), only_encoder=False)
    torch.save(network.state_dict(), content := io.BytesIO())
    write_bytes(root / "models" / "model.pt", content.getvalue())
    (detection := root / "models" / "detection").mkdir(exist_ok=True)
    for path in model_files(folder):
        shutil.copyfile(path, detection / path.name)
    full, terms = read_card(folder), card.about["terms"]
    write_text(root / "configs" / "metadata.json", json.dumps(_metadata(card, full), indent=1))
    write_text(root / "configs" / "inference.json", json.dumps(_inference(arguments), indent=1))
    names = ", ".join(full.scheme.landmarks)
    write_text(
        root / "docs" / "README.md", _README.format(name=card.name, landmarks=names, terms=terms, **asdict(card.window))
    )
    inherited = folder / "TERMS.md"
    write_text(root / "LICENSE", f"{terms}\n" + (f"\n{inherited.read_text('utf-8')}" if inherited.exists() else ""))
    return root


def _inference(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "imports": ["$import os", "$from KneeLandmarksLib.cohort.run import detect_cohort"],
        "bundle_root": ".",
        "dataset_dir": "images",
        "output_dir": "results",
        "device": "cpu",
        "network_def": {"_target_": f"{__name__}.{BundleNetwork.__name__}", **arguments},
        "run": ["$detect_cohort([@dataset_dir], @output_dir, model=os.path.join(@bundle_root, 'models', 'detection'))"],
    }


def _metadata(card: Card, full: Card) -> dict[str, Any]:
    """`card` describes the two stages, and `full` the model with its added points."""
    common = {"modality": "CR", "dtype": "float32", "is_patch_data": True}
    crop = {"type": "image", "format": "magnitude", "num_channels": 1, "spatial_shape": list(card.window.shape)}
    points = {"type": "tuples", "format": "points", "num_channels": len(card.scheme.names), "spatial_shape": [2]}
    return {
        "schema": _SCHEMA,
        "version": "1.0.0",
        "changelog": {"1.0.0": full.identity},
        "monai_version": monai.__version__,
        "pytorch_version": torch.__version__.partition("+")[0],
        "numpy_version": np.__version__,
        "required_packages_version": {"knee-landmarks": __version__},
        "supported_apps": {},
        "name": card.name,
        "task": "Landmarks on 2D radiographs",
        "description": f"Places {', '.join(full.scheme.landmarks)}.",
        "authors": "Not stated",
        "copyright": "Not stated",
        "intended_use": card.about["terms"],
        "eval_metrics": {name: value for name, value in card.about["validation"].items() if value is not None},
        "crop": {**asdict(card.window), "mean_shape": card.shapes.mean.round(5).tolist()},
        "network_data_format": {
            "inputs": {"image": crop | common | {"value_range": [0, 1], "channel_def": {"0": "image"}}},
            "outputs": {
                "pred": points | common | {"value_range": [], "channel_def": dict(enumerate(card.scheme.names))}
            },
        },
    }
