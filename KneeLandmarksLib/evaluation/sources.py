"""The two sides of a comparison, read from their files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from ..core.errors import InputError
from ..core.quantity import Quantity
from ..core.radiograph import Spacing
from ..files.cells import absolute_path
from ..files.image_facts import IMAGES_FILE, ImageFacts, read_image_facts
from ..files.labelled import Labelled
from ..files.labels import read_labels
from ..files.result_names import KNEES_FILE, LANDMARKS_FILE
from ..files.tables import first_words
from ..results.folder import ResultsFolder, is_results_folder
from ..results.needed import folder_quantities
from ..results.true_images import TrueImage, true_images
from .readings import KneeRow, Measures, measure_named, measures_with, read_readings, without_impossible

# Each image of the reference that counts, with the predicted image that stands for it, if there is one.
Counterparts = Mapping[Path, Path | None]
_OfImage = TypeVar("_OfImage", Labelled, KneeRow)


@dataclass(frozen=True, eq=False)
class Annotations:
    """The prediction or the reference: points and rows, either of which may be absent, and its images' facts.

    `codes` are what an anonymous results folder calls its images. `notes` tell the user what was left out.
    `pictures` has the digest of the pixels of each image of a results folder. Rows may have any of `measures`.
    """

    path: Path
    labels: Sequence[Labelled] | None
    readings: Sequence[KneeRow] | None
    facts: ImageFacts
    codes: Mapping[Path, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    is_results: bool = False
    pictures: Mapping[Path, str] = field(default_factory=dict)
    measures: Measures = field(default_factory=measures_with)

    @property
    def folder(self) -> Path:
        """The folder from which its tables' relative paths start."""
        return self.path if self.path.is_dir() else self.path.parent

    @property
    def images(self) -> list[Path]:
        """Every image that has points or a row of measurements."""
        images = [each.image for each in self.labels or ()] + [each.image for each in self.readings or ()]
        return list(dict.fromkeys(images))

    def knees_by_image(self) -> dict[Path | None, list[KneeRow]]:
        """The rows of the knees that were found on each image."""
        return by_image(each for each in self.readings or () if each.is_knee)

    def recorded_spacing(self, image: Path) -> Spacing | None:
        """The pixel size that a table gives along both axes, as knees.csv does."""
        for row in self.facts.rows.get(image, ()):
            x_mm, y_mm = row.number("spacing_x_mm"), row.number("spacing_y_mm")
            if x_mm is not None and y_mm is not None:
                if min(x_mm, y_mm) <= 0:
                    raise row.error("a pixel size must be above zero")
                return Spacing(x_mm, y_mm, row.text("spacing_source") or "user")
        return None


def by_image(items: Iterable[_OfImage]) -> dict[Path | None, list[_OfImage]]:
    """Labels or rows by their image."""
    groups: dict[Path | None, list[_OfImage]] = {}
    for item in items:
        groups.setdefault(item.image, []).append(item)
    return groups


def subject_of(image: Path, images: Counterparts, predicted: Annotations, reference: Annotations) -> str:
    """Whose a reference image is, by the tables of either side. Without a subject, each image is its own."""
    return (
        reference.facts.text(image, "subject") or predicted.facts.text(images[image] or image, "subject") or str(image)
    )


def results_folder_of(path: Path) -> Path | None:
    """The folder of results that `path` is, or is one of the two main tables of. None for anything else."""
    folder = path if path.is_dir() else path.parent
    # A table of the user's that happens to have the name is no record of a run.
    is_own = path.is_dir() or path.name.lower() in (KNEES_FILE, LANDMARKS_FILE)
    return folder.resolve() if is_own and {"image", "status"} <= first_words(folder / KNEES_FILE) else None


def read_source(
    path: Path, *, columns: Sequence[str] = (), like: Annotations | None = None, automatic: bool = False
) -> Annotations:
    """A results folder or either of its tables, labels in any format, or a table of measurements.

    Facts about images (and `columns`) come from its own tables first, and then from an images.csv beside it. A table
    may have any measure of the annotations that it is `like`, such as that model's own grade. `automatic` takes the
    model's own answers from results that people have reviewed.
    """
    path = absolute_path(path)
    folder, is_results = path if path.is_dir() else path.parent, bool(results_folder_of(path))
    own = is_results or path.is_dir()
    points, measures = (folder / LANDMARKS_FILE if own and (folder / LANDMARKS_FILE).is_file() else path), None
    known = {**(like.measures if like else {}), **measures_with(_own_quantities(folder) if is_results else ())}
    if is_results:
        measures = folder / KNEES_FILE
    elif path.is_file() and "x_px" not in (keys := first_words(path)) and "image" in keys:
        measures = path
        if not any(measure_named(key, known) for key in keys):
            raise InputError(
                f"{path} has neither points (columns image, landmark, x_px, y_px) nor measurements. "
                f"Name a column of measurements as in {KNEES_FILE}, such as {next(iter(known))} or kl_grade."
            )
    has_points = points.name == LANDMARKS_FILE if is_results else measures is None
    labels = read_labels(points, allow_empty=is_results, automatic=automatic) if has_points else None
    tables = filter(None, (points, measures, folder / IMAGES_FILE))
    facts = read_image_facts(tables, ["subject", "split", "spacing_x_mm", "spacing_y_mm", "spacing_source", *columns])
    if measures is None:
        return Annotations(path, labels, None, facts, measures=known)
    readings, notes = read_readings(measures, known, is_results=is_results, automatic=automatic)
    if is_results:
        # landmarks.csv has only the side that counts, which may be a reader's.
        sides = {(each.image, each.knee): each.side for each in readings if automatic}
        labels = labels and [replace(each, side=sides.get((each.image, each.knee), each.side)) for each in labels]
        return _with_paths(
            Annotations(path, labels, readings, facts, is_results=True, measures=known), true_images(folder)
        )
    readings, impossible = without_impossible(readings, known)
    return Annotations(path, labels, readings, facts, notes=[*notes, *impossible], measures=known)


def _own_quantities(folder: Path) -> tuple[Quantity, ...]:
    """What is measured on a results folder's knees, which includes its model's own grades and measurements."""
    if not is_results_folder(folder):
        return ()
    with ResultsFolder(folder, read_only=True) as results:
        return folder_quantities(results)


def _with_paths(source: Annotations, images: Mapping[Path, TrueImage]) -> Annotations:
    """The annotations with their images' present paths, in place of codes or of paths from before a move."""
    paths = {written: image.path for written, image in images.items()}
    return replace(
        source,
        labels=source.labels and [replace(each, image=paths.get(each.image, each.image)) for each in source.labels],
        readings=[replace(each, image=paths.get(each.image, each.image)) for each in source.readings or ()],
        facts=ImageFacts({paths.get(image, image): rows for image, rows in source.facts.rows.items()}),
        codes={image.path: image.code for image in images.values() if image.code},
        pictures={image.path: image.picture for image in images.values() if image.picture},
    )
