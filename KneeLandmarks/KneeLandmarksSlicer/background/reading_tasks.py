"""What blinded reading leaves to a worker."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from KneeLandmarksLib.frontend import Cutout, InputError, cut_out


def read_cutouts(folder: Path, key: Path | None, knees: Sequence[tuple[int, int]]) -> dict[tuple[int, int], Cutout]:
    """The picture of each knee whose image can be read. Why one cannot would name it."""
    from KneeLandmarksLib.cohort.review import Review

    cutouts, review = {}, Review(folder, key=key)
    try:
        for knee in knees:
            with suppress(InputError, OSError):
                # Where the model put the knee, so that not even the picture's edges tell of anybody's work.
                cutouts[knee] = cut_out(review.radiograph(knee), review.load(knee).limb.seen_by("").knee)
    finally:
        review.close(write_tables=False)
    return cutouts
