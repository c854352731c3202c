"""The slow steps of labelling, for a worker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from KneeLandmarksLib.frontend import InputError, Model, Radiograph, Scheme, analyse, read_radiograph
from KneeLandmarksLib.labelling import (
    ImageScore,
    Input,
    LabelFolder,
    Structure,
    can_guess,
    file_key,
    find_inputs,
    offered,
    score_image,
)

from .tasks import load_model


def open_folder(images: Path, path: Path, scheme: Scheme) -> tuple[LabelFolder, list[Input]]:
    """The labels so far, and the images to offer, under the paths that the labels know them by."""
    folder, inputs = LabelFolder(path, scheme), find_inputs([images])
    known = {file_key(image): image for image in folder.seen}
    inputs = [replace(item, path=known.get(file_key(item.path), item.path)) for item in inputs]
    if not (chosen := offered(inputs)):
        raise InputError(f"{images} holds no images to label.")
    folder.keep_facts(inputs)
    return folder, chosen


def score(inputs: Sequence[Input], scheme: Scheme, model_folder: Path | None) -> list[ImageScore]:
    """Score each image for active learning."""
    model = _model_for(scheme, model_folder)
    return [score_image(item, model) for item in inputs]


def read(item: Input, scheme: Scheme, model_folder: Path | None, guess: bool) -> tuple[Radiograph, list[Structure]]:
    """An image and, if asked, the model's guesses."""
    radiograph = read_radiograph(item.path)
    model = _model_for(scheme, model_folder) if guess else None
    knees = analyse(radiograph, model, item.options).knees if model else []
    return radiograph, [Structure.guessed(scheme, knee, radiograph.pixels.shape) for knee in knees]


def _model_for(scheme: Scheme, folder: Path | None) -> Model | None:
    model = load_model(folder)
    return model if can_guess(model.scheme, scheme) else None
