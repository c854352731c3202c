"""Results as DICOM objects that a hospital's archive files with their film: a measurement report, and the overlays.

highdicom is imported only by the workers, since that takes a second.
"""

from __future__ import annotations

from dataclasses import dataclass
from importlib.util import find_spec

from ...core.errors import InputError
from ...files.formats import image_format
from ..exporter import Exporter, Film, Made, ReviewedKnee


@dataclass(frozen=True)
class DicomExporter(Exporter):
    """For each DICOM film, `NAME.report.dcm`, and `NAME.N.overlay.dcm` for its knee number N."""

    kind, private = "dicom", True

    def __post_init__(self) -> None:
        if find_spec("highdicom") is None:
            raise InputError("Exporting DICOM needs highdicom. Install the package with its `dicom` extra.")

    def why_not(self, film: Film, knee: ReviewedKnee) -> str:
        if not knee.row.measurements:
            return super().why_not(film, knee) or "Nothing was measured on it."
        try:
            is_dicom = film.path is None or image_format(film.path) == "DICOM"
        except OSError:  # Reading the film names the cause.
            return ""
        return "" if is_dicom else "Its image is not DICOM, so there is no patient or study to file it under."

    def make(self, film: Film) -> Made:
        from .capture import overlay_capture
        from .filing import SourceFilm
        from .report import measurement_report

        source = SourceFilm.read(film)
        files = {f"{film.name}.report.dcm": measurement_report(source, film.knees)}
        for knee in film.knees:
            files[f"{film.name}.{knee.number}.overlay.dcm"] = overlay_capture(source, film.radiograph, knee)
        return Made(files)
