"""What a header says that a file is: a radiograph or not, of which part, and in which view.

Descriptions are free text in any language. Only the fixed words below reach a results folder, never the text itself.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import TYPE_CHECKING

from ..core.radiograph import Side
from ..files.descriptions import (
    FRONTAL_VIEWS,
    KNEE,
    LEG,
    Descriptions,
    about_the_film,
    any_of,
    is_our_export,
    names_other_part,
    plain,
    view_in,
)
from ..files.formats import DICOMDIR, STORAGE, holds_no_image

if TYPE_CHECKING:
    from ..files.headers import Header


class Kind(StrEnum):
    """The `kind` column of `inventory.csv`."""

    KNEE = "knee_radiograph"
    RADIOGRAPH = "radiograph"
    OTHER_PART = "other_body_part"
    OTHER_MODALITY = "other_modality"
    PICTURE = "picture"
    DOSE_SHEET = "dose_sheet"
    DOCUMENT = "document"
    DICOMDIR = "dicomdir"
    ARCHIVE = "archive"
    OTHER_FILE = "other_file"
    UNREADABLE = "unreadable"


class View(StrEnum):
    """The `view` column of `inventory.csv`. `FRONTAL` says no more than that; `AP` names no flexion."""

    UNKNOWN = ""
    FRONTAL = "frontal"
    AP = "ap"
    FLEXED = "flexed"
    LYING = "lying"
    STRESS = "stress"
    LONG_LEG = "long_leg"
    LATERAL = "lateral"
    SKYLINE = "skyline"
    OBLIQUE = "oblique"

    @property
    def is_frontal(self) -> bool:
        """Whether this view should show a joint space that can be measured."""
        return self is not View.UNKNOWN and not self.is_other

    @property
    def is_other(self) -> bool:
        """Whether this view is taken from the side, from above or at a slant, and so shows no frontal joint space."""
        return self in (View.LATERAL, View.SKYLINE, View.OBLIQUE)

    def differs_from(self, other: View) -> bool:
        """Whether two frontal views are known to position or load the knee differently."""
        return self != other and all(view.is_frontal and view is not View.FRONTAL for view in (self, other))


@dataclass(frozen=True, slots=True)
class Content:
    """What a file claims to show. `sides` is empty if it does not say."""

    kind: Kind
    view: View = View.UNKNOWN
    sides: tuple[Side, ...] = ()


_DOSE = any_of("dose* dosis* dosim* exposure_report exam_protocol patient_protocol")
_PAPER = any_of("report request* consent document* befund* scanned_doc* screen_save screensave")

# Digitised films and converted pictures call themselves "other", "secondary capture" or nothing.
_RADIOGRAPHY = {"CR", "DX", "DR", "RG", "XR", "RF", "XA", "OT", "SC", ""}


def classify(header: Header) -> Content:
    """What a file with this header is. Raises nothing: what is not stated stays unknown."""
    if header.format != "DICOM":
        return Content(Kind.PICTURE if header.format else Kind.OTHER_FILE)
    if header.sop_class == DICOMDIR:
        return Content(Kind.DICOMDIR)
    if header.sop_class == STORAGE + "88.67":
        return Content(Kind.DOSE_SHEET)
    if holds_no_image(header.sop_class) or header.modality in ("SR", "PR", "KO", "DOC"):
        return Content(Kind.DOCUMENT)
    if is_our_export(header.descriptions.series):
        return Content(Kind.DOCUMENT)
    if header.modality not in _RADIOGRAPHY or header.frames > 1:
        return Content(Kind.OTHER_MODALITY)
    if not header.has_image:
        return Content(Kind.UNREADABLE)
    capture_type = header.image_type if header.sop_class.startswith(STORAGE + "7") else None
    kind = _kind(header.descriptions, header.study_description, capture_type)
    if kind not in (Kind.KNEE, Kind.RADIOGRAPH):
        return Content(kind)
    return Content(kind, _view(header.descriptions, header.view_position, header.orientation), header.sides)


@lru_cache(maxsize=4096)
def _kind(descriptions: Descriptions, study: str, capture_type: str | None) -> Kind:
    """`capture_type` is the ImageType of a secondary capture, which may be a picture of text."""
    texts = about_the_film(descriptions)
    own, examination = plain(" ".join(texts)), plain(study)
    if capture_type is not None and _DOSE.search(f"{own} {plain(capture_type)}") and not view_in(texts.series):
        return Kind.DOSE_SHEET
    if capture_type is not None and _PAPER.search(own) and not KNEE.search(own):
        return Kind.DOCUMENT
    names_other = any(map(names_other_part, (*texts, study)))
    # An examination often covers several parts and views, so the image's own words come first.
    if KNEE.search(own) or (KNEE.search(examination) and not names_other):
        return Kind.KNEE
    may_show_knee = KNEE.search(examination) or LEG.search(f"{own} {examination}")
    is_long_leg = View.LONG_LEG in map(view_in, (*texts, study))
    return Kind.OTHER_PART if names_other and not (may_show_knee or is_long_leg) else Kind.RADIOGRAPH


@lru_cache(maxsize=4096)
def _view(descriptions: Descriptions, position: str, orientation: str) -> View:
    """Many machines write AP into ViewPosition whatever they take, so a description outranks it."""
    described = [View(view) for view in map(view_in, about_the_film(descriptions)) if view]
    coded = [View(view) for view in map(view_in, (descriptions.coded, position)) if view]
    if other := next((view for view in (*described[:1], *coded) if view.is_other), None):
        return other
    frontal = [view for view in (*described, *coded) if view.is_frontal]
    # The rows of a lateral film run toward the front or the back.
    if not frontal and orientation[:1] in ("A", "P"):
        return View.LATERAL
    return min(frontal, key=list(FRONTAL_VIEWS).index, default=View.UNKNOWN)
