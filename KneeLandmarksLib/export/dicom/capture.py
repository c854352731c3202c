"""A knee's overlay as a secondary capture, which any viewer can show, with the state of each finding below it."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path

import highdicom as hd
import numpy as np
from matplotlib import get_data_path
from PIL import Image, ImageDraw, ImageFont
from pydicom.dataset import Dataset

from ... import __version__
from ...core.radiograph import Radiograph
from ...report.overlay import draw_overlay
from ...report.overlay.drawing import FLAG_COLOUR, NAME_COLOUR, OUTLINE_COLOUR, POINT_COLOUR
from ...report.overlay.labels import LINE_HEIGHT
from ..exporter import ReviewedKnee
from .filing import PRODUCT, RESEARCH_ONLY, SourceFilm
from .findings import knee_title, reported_findings

_SERIES_NUMBER = 9100
# A little over the mean width of a letter, in pixels.
_LETTER_PX = 9


def overlay_capture(source: SourceFilm, radiograph: Radiograph, knee: ReviewedKnee) -> bytes:
    """The content of a Secondary Capture file. It has no pixel size, so that nobody measures on it."""
    film, shown = source.reference, {each.name for each in reported_findings(knee)}
    overlay = draw_overlay(radiograph, knee.limb.knee, without=knee.limb.knee.judged.keys() - shown)
    capture = hd.sc.SCImage(
        np.asarray(_captioned(overlay, knee)),
        "RGB",
        8,
        "PATIENT",
        film.StudyInstanceUID,
        patient_orientation=("L", "F"),
        **source.arguments(knee_title(knee).lower(), _SERIES_NUMBER + knee.number),
    )
    # The picture is turned upright, and is mirrored if the film's pixels are.
    capture.PatientOrientation, capture.Laterality = [], (knee.row.side or "")[:1].upper()
    capture.ImageType, capture.ConversionType = ["DERIVED", "SECONDARY"], "WSD"
    # The small view shows the whole film, with any name on it.
    capture.BurnedInAnnotation = "YES"
    capture.ImageComments = "\r\n".join(text for text, _ in _caption(knee))
    capture.SourceImageSequence = [reference := Dataset()]
    reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = film.SOPClassUID, film.SOPInstanceUID
    return source.filed(capture)


def _captioned(overlay: Image.Image, knee: ReviewedKnee) -> Image.Image:
    letters = int(overlay.width / _LETTER_PX)
    lines = [(line, colour) for text, colour in _caption(knee) for line in textwrap.wrap(text, letters)]
    picture = overlay.crop((0, 0, overlay.width, overlay.height + LINE_HEIGHT * len(lines) + 8))
    # Pillow's own font has no accented letters, which readers' names do.
    pen, font = ImageDraw.Draw(picture), ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 15)
    for number, (text, colour) in enumerate(lines):
        pen.text((6, overlay.height + 6 + number * LINE_HEIGHT), text, colour, font)
    return picture


def _caption(knee: ReviewedKnee) -> Iterator[tuple[str, str]]:
    """Its lines of text, each with its colour."""
    findings = reported_findings(knee)
    yield f"{knee_title(knee)}. {RESEARCH_ONLY.upper()}: not for diagnosis or treatment.", NAME_COLOUR
    for each in findings:
        finding, first = each.finding, each.columns[0]
        title = f"{each.title} {first.text(finding.values[first.name])}" if finding.is_grade else each.title
        doubts = ", ".join(code.replace("_", " ") for code in finding.doubts)
        people = "".join(f"; {what.lower()} {who}" for what, who in each.readers.items())
        state = f"IN DOUBT ({doubts})" if doubts else "ok"
        yield f"{title}: {state}{people}", FLAG_COLOUR if doubts else POINT_COLOUR
    models = sorted({model for each in findings for model in each.finding.model.split(";")} - {""})
    yield ", ".join([f"{PRODUCT} {__version__}", *(f"model {model}" for model in models)]), OUTLINE_COLOUR
