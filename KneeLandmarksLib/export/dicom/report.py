"""A film's measurement report (TID 1500): a group for each finding of each knee, with its values and their lines."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import highdicom as hd
from highdicom import sr
from pydicom.dataset import Dataset

from ... import __version__
from ...core.quantity import Column
from ...examinations.examination import Line
from ...examinations.findings import explanation
from ...examinations.own import lines_of
from ..exporter import ReviewedKnee
from . import codes
from .filing import PRODUCT, RESEARCH_ONLY, SourceFilm, derived_uid
from .findings import ReportedFinding, knee_title, reported_findings

_SERIES_NUMBER = 9100
_LONGEST_NAME = 64


def measurement_report(source: SourceFilm, knees: Sequence[ReviewedKnee]) -> bytes:
    """The content of a Comprehensive SR file."""
    findings = {knee.number: reported_findings(knee) for knee in knees}
    groups = [group for knee in knees for group in _groups(source, knee, findings[knee.number])]
    readers = (who for each in findings.values() for finding in each for who in finding.readers.values())
    context = _observers(sorted({name for who in readers for name in who.split(";")}))
    report = hd.sr.ComprehensiveSR(
        [source.reference],
        sr.MeasurementReport(context, codes.PROCEDURE, groups)[0],
        is_complete=True,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(codes.SCHEME, f"{PRODUCT}'s columns")],
        **source.arguments("measurements", _SERIES_NUMBER),
    )
    return source.filed(report)


def _observers(readers: Sequence[str]) -> sr.ObservationContext:
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid(PRODUCT), PRODUCT)
    context = sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DEVICE, device))
    for reader in readers:
        # A reader's name is free text, and becomes the family name as a whole.
        name = re.sub(r"[\\^=\x00-\x1f]", " ", reader).encode()[: _LONGEST_NAME - 1].decode(errors="ignore")
        context.extend(sr.ObserverContext(codes.PERSON, sr.PersonObserverIdentifyingAttributes(f"{name}^")))
    return context


def _groups(
    source: SourceFilm, knee: ReviewedKnee, findings: Sequence[ReportedFinding]
) -> Iterator[sr.MeasurementsAndQualitativeEvaluations]:
    lines, row, image = lines_of(knee.limb.knee), knee.row, source.reference
    site = sr.FindingSite(codes.KNEE, codes.SIDES.get(row.side or "")) if row.examination.noun == "knee" else None
    for each in findings:
        finding = each.finding
        title = f"{knee_title(knee)}: {each.title}{' (IN DOUBT)' if finding.doubts else ''}"
        doubts = [codes.private(str(code), str(code).replace("_", " ").capitalize()) for code in finding.doubts]
        states = [(codes.STATUS, codes.STATUSES[finding.status]), *((codes.DOUBT, doubt) for doubt in doubts)]
        group = sr.MeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(derived_uid(image.SOPInstanceUID, knee.limb.id, each.name), title),
            finding_sites=[site] if site else None,
            measurements=[_measurement(image, each, column, lines) for column in each.columns],
            qualitative_evaluations=[sr.QualitativeEvaluation(*state) for state in states],
            source_images=[sr.SourceImageForMeasurementGroup(image.SOPClassUID, image.SOPInstanceUID)],
        )
        texts = [(codes.private(what.lower().replace(" ", "_"), what), who) for what, who in each.readers.items()]
        texts += [(codes.COMMENT, text) for text in _comments(knee, each)]
        group[0].ContentSequence.extend(sr.TextContentItem(name, text, "CONTAINS") for name, text in texts)
        yield group


def _comments(knee: ReviewedKnee, reported: ReportedFinding) -> Iterator[str]:
    yield f"{RESEARCH_ONLY}. Not for diagnosis or treatment."
    yield from map(explanation, reported.finding.doubts)
    if (spacing := knee.row.spacing) and any(column.unit == "mm" for column in reported.columns):
        where = "calibrated at the knee" if spacing.calibrated else "not corrected for magnification"
        yield f"Millimetres are {where}."


def _measurement(image: Dataset, reported: ReportedFinding, column: Column, lines: Sequence[Line]) -> sr.Measurement:
    """A value as `knees.csv` has it. A quantity's lines go with its first column."""
    finding = reported.finding
    is_first = column == next(each for each in reported.columns if each.quantity == column.quantity)
    reference = sr.SourceImageForRegion(image.SOPClassUID, image.SOPInstanceUID)
    measurement = sr.Measurement(
        codes.code_of(column),
        round(finding.values[column.name], column.decimals) + 0.0,
        codes.unit_of(column),
        algorithm_id=sr.AlgorithmIdentification(PRODUCT, __version__, [f"model {finding.model}"])
        if finding.model
        else None,
        # DICOM counts from a pixel's corner, and we from its centre.
        referenced_coordinates=[
            sr.CoordinatesForMeasurement("POLYLINE", line.points_px + 0.5, reference, codes.LINE)
            for line in lines
            if is_first and line.quantity == column.quantity
        ],
    )
    if finding.doubts:
        # On the value itself too, for programs that take values out of their groups.
        mark = sr.CodeContentItem(codes.STATUS, codes.STATUSES[finding.status], "HAS CONCEPT MOD")
        measurement[0].ContentSequence = sr.ContentSequence([mark, *measurement[0].get("ContentSequence", ())])
    return measurement
