"""What the Label section says."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from KneeLandmarksLib.frontend import Scheme, examination_for
from KneeLandmarksLib.labelling import ImageScore, LabelFolder, Queue, Structure

from ..scene.labelled import LabelledImage
from .section import count


def status(folder: LabelFolder, queue: Queue) -> str:
    """How far the labelling, and the look through the other images, have come."""
    drafts = f", {len(folder.drafts):,} unfinished" if folder.drafts else ""
    text = f"{len(folder.finished):,} labelled{drafts}, of {count(len(queue.inputs), 'image')}."
    candidates = queue.candidates(folder.seen)
    if (compared := sum(item.path in queue.scores for item in candidates)) < len(candidates):
        text += f" Comparing: {compared} of {len(candidates)}."
    if unusable := queue.unusable:
        text += f" Left out {count(len(unusable), 'file')}. {unusable[0].reason}"
    return text


def why(best: ImageScore, folder: LabelFolder) -> str:
    """Why an image is offered."""
    variety = "It adds most to the images that you have seen." if folder.seen else "It is a typical image."
    return best.reason or variety


def image_entry(path: Path, folder: LabelFolder) -> str:
    """With its folder's name, since exports number the files of each series alike."""
    states = {"unfinished": folder.drafts, "labelled": folder.finished, "skipped": folder.skipped}
    return f"{path.parent.name}/{path.name} ({next((name for name, all_ in states.items() if path in all_), 'new')})"


def structure_entries(structures: Sequence[Structure]) -> list[str]:
    """Such as "1 right: 3 of 16 done"."""
    return [
        f"{number}{f' {each.side}' if each.side else ''}: {each.settled.sum()} of {len(each.settled)} done"
        for number, each in enumerate(structures, 1)
    ]


def point_entries(structure: Structure | None, scheme: Scheme) -> list[str]:
    """Each point's name and state."""
    states = structure.states if structure else []
    return [f"{name}: {state}" for name, state in zip(scheme.landmarks, states, strict=False)]


def prompt(image: LabelledImage) -> str:
    """What to do now."""
    structure, name = image.structure, image.scheme.landmarks[image.point]
    if structure is None:
        return "There is no guess. Add each structure that the image shows, or press Skip."
    if image.is_finished:
        return "This image is labelled. Add any structure that is missing, or press Label next."
    if structure.settled.all() and not structure.is_finished:
        return "A structure needs a visible point. Place one, or press Remove."
    hint = examination_for(image.scheme).landmark_hints.get(name, "")
    prompts = {
        "to place": f"Click {name} in the image." if image.is_placing else f"Press Place, and click {name}.",
        "guess": f"{name} is a guess. Confirm it, or drag it to its place.",
        "confirmed": f"{name} is confirmed. Press C to go on.",
        "not visible": f"{name} is marked as not visible.",
    }
    return f"{prompts[structure.states[image.point]]} {hint}".strip()
