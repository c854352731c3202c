"""The images of a results folder with their knees as reviewed, for exports and for Python."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from ..core.errors import InputError
from ..core.knee import Knee
from ..core.options import ImageOptions
from ..core.radiograph import Radiograph, same_picture
from ..measurement.calibration import with_options
from ..record.record import Limb, Record
from ..results.folder import ResultsFolder
from ..results.needed import read_needed
from ..results.store import Listing
from ..study.rows import Row, Sheet, rows_of

IMAGE_NOT_FOUND = "Its image was not found, or has changed. Run detect or study on it again."


class ReviewedKnee(NamedTuple):
    """A knee as its readers left it. `limb.knee` has its points, and `row` is its row of `knees.csv`."""

    number: int
    limb: Limb
    row: Row


@dataclass(frozen=True, eq=False)
class Film:
    """One image of a results folder.

    `name` is the stem of its files, which in an `anonymous` folder is its code. `path` is its file, which may name a
    patient, and is None if it was not found. `knees` are those to export, and `options` what the run was told of it.
    `model` is the folder of the user's model that read it, if that is still there. `needed` are the findings that
    matter to the folder's study, and are empty if all do.
    """

    name: str
    sheet: Sheet
    path: Path | None
    options: ImageOptions
    anonymous: bool
    knees: tuple[ReviewedKnee, ...] = ()
    model: Path | None = None
    needed: tuple[str, ...] = ()

    @classmethod
    def of(cls, folder: ResultsFolder, listing: Listing, image: str) -> Self:
        """A listed image, which the tables call `image`, with all its knees. Rejected ones are among them."""
        images, record = folder.images, folder.store.record(listing.id) or Record()
        sheet = Sheet(image, record, listing.manifest, film_id=listing.id)
        options = listing.origin.options if listing.origin else listing.all_options
        rows = {row.number: row for row in rows_of(sheet)}
        knees = tuple(ReviewedKnee(number, limb, rows[number]) for number, limb in sheet.numbered())
        path, model = images.find(listing), images.locate_model(record.model)
        return cls(listing.name, sheet, path, options, images.anonymous, knees, model, read_needed(folder))

    def read(self) -> Radiograph:
        """The image as the run saw it. One that is gone or changed is refused."""
        from ..files.images import read_radiograph

        if self.path is None:
            raise InputError(IMAGE_NOT_FOUND + " A study's images are found through its key." * self.anonymous)
        radiograph = read_radiograph(self.path)
        if not same_picture(self.sheet.record.picture, radiograph.picture):
            raise InputError("Its image has changed since its knees were found. Run detect again.")
        return replace(with_options(radiograph, self.options), spacing=self.sheet.record.spacing)

    @cached_property
    def radiograph(self) -> Radiograph:
        """What `read` gives, kept for as long as this film is."""
        return self.read()


def named_listings(folder: ResultsFolder) -> list[tuple[str, Listing]]:
    """A folder's images as its tables call them, and in their order."""
    current = (each for each in folder.store.listings() if each.current)
    return sorted(((folder.images.text(each), each) for each in current), key=lambda pair: pair[0])


def with_polarity(knee: Knee, radiograph: Radiograph) -> Knee:
    """The knee, knowing whether its bone is dark. Earlier releases did not store that, and it is then guessed."""
    from ..report.overlay.greys import has_dark_bone

    if knee.main.dark_bone is not None:
        return knee
    crop = knee.crop(radiograph, bits=16)
    points = crop.points_from_film(knee.points_px[np.isfinite(knee.points_px).all(axis=1)])
    return knee.with_main(dark_bone=has_dark_bone(np.where(crop.on_film, crop.pixels, np.nan), points))
