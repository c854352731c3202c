"""The slow steps. The panel runs them in a worker, and the logic runs them in place."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from KneeLandmarksLib import frontend
from KneeLandmarksLib.frontend import Examination, Knee, Measurement, Model, Radiograph, Record


def detect(
    radiograph: Radiograph,
    model_folder: Path | None,
    examination: Examination | None,
    measurements: Sequence[Measurement],
    near_px: tuple[float, float] | None = None,
) -> Record:
    """The knees of a radiograph or, with `near_px`, only the one at that point."""
    if examination:
        frontend.register(examination)
    record = frontend.analyse(radiograph, load_model(model_folder), examination=examination, near_px=near_px)
    return frontend.own.redefined(record, measurements)


def read_again(knee: Knee, radiograph: Radiograph, examination: Examination, model_folder: Path | None) -> Knee:
    """A knee with its curves found anew on the image: by the chosen model if the knee is that model's."""
    frontend.register(examination)
    model = load_model(model_folder)
    return frontend.read_again(knee, radiograph, model if model.identity == knee.model else None)


def load_model(folder: Path | None) -> Model:
    """The model, read again only if the folder now holds another."""
    return _model(folder, frontend.read_card(folder).identity)


@lru_cache(maxsize=1)
def _model(folder: Path | None, identity: str) -> Model:
    return Model.load(folder)


def read_for_review(folder: Path, key: Path | None, film_id: int) -> Radiograph:
    """An image of a results folder."""
    from KneeLandmarksLib.cohort.review import Review

    review = Review(folder, key=key)
    try:
        return review.radiograph(film_id)
    finally:
        review.close(write_tables=False)


def write_tables(folder: Path, key: Path | None) -> list[str]:
    """Bring a results folder's tables and report up to date. Returns what the user should be told."""
    from KneeLandmarksLib.cohort.review import Review

    with Review(folder, key=key) as review:
        review.write_tables()
        return review.take_notices()


def set_findings(folder: Path, key: Path | None, names: str) -> list[str]:
    """Say which findings matter to a folder's study, and write its report anew. Returns what to tell the user."""
    from KneeLandmarksLib.cohort.review import Review

    with Review(folder, key=key) as review:
        review.set_findings(names)
        waiting = sum(bool(item.questions) for item in review.items())
    return [f"Knees that wait for review: {waiting:,}.", *review.take_notices()]


def take_in_verdicts(folder: Path, key: Path | None, table: Path, reader: str, independent: bool) -> list[str]:
    """Add a table's verdicts to a results folder. Returns the counts, and then each refusal and notice."""
    from KneeLandmarksLib.cohort.verdicts import take_verdicts

    taken = take_verdicts(folder, table, reader=reader or None, independent=independent, key=key)
    return [str(taken), *(each.message for each in taken.refused), *taken.notices]


def withdraw_patient(folder: Path, key: Path | None, subject: str) -> list[str]:
    """Delete a patient from a study for good. Returns what the user should be told."""
    from KneeLandmarksLib.results.withdrawal import withdraw

    return withdraw(folder, subject, key=key)
