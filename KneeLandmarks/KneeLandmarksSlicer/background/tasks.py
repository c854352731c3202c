"""The slow steps. The panel runs them in a worker, and the logic runs them in place."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from KneeLandmarksLib.cohort.film import Entry, FilmResult
from KneeLandmarksLib.core.radiograph import Radiograph, Side
from KneeLandmarksLib.inference.card import read_card
from KneeLandmarksLib.inference.model import Model
from KneeLandmarksLib.detection.pipeline import detect_knees


@dataclass(frozen=True, eq=False)
class Question:
    """What `detect` needs. With `near_px`, only the knee at that point is wanted."""

    radiograph: Radiograph
    side: Side | None = None
    model_folder: Path | None = None
    near_px: tuple[float, float] | None = None


def detect(question: Question) -> FilmResult:
    """The knees of a radiograph."""
    radiograph, model = question.radiograph, load_model(question.model_folder)
    knees = detect_knees(radiograph, model, side=question.side, near_px=question.near_px)
    return FilmResult(
        tuple(Entry(number, knee) for number, knee in enumerate(knees, 1)),
        model=model.identity,
        spacing=radiograph.spacing,
        aspect=radiograph.aspect,
        magnification=radiograph.magnification,
        pixel_to_lps=radiograph.pixel_to_lps,
        pixel_digest=radiograph.picture,
    )


def load_model(folder: Path | None) -> Model:
    """The model, read again only if the folder now holds another."""
    return _model(folder, read_card(folder).identity)


@lru_cache(maxsize=1)
def _model(folder: Path | None, identity: str) -> Model:
    return Model.load(folder)


def read_for_review(folder: Path, film_id: int) -> Radiograph:
    """An image of a results folder."""
    from KneeLandmarksLib.cohort.review import Review

    review = Review(folder)
    try:
        return review.radiograph(film_id)
    finally:
        review.close(write_tables=False)


def write_tables(folder: Path) -> list[str]:
    """Bring a results folder's tables and report up to date. Returns what the user should be told."""
    from KneeLandmarksLib.cohort.review import Review

    with Review(folder) as review:
        review.write_tables()
        return review.take_notices()
