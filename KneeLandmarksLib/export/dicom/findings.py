"""A knee's findings in the words that its report and its picture share."""

from __future__ import annotations

from dataclasses import dataclass

from ...core.finding import Finding
from ...core.quantity import Column, columns_of
from ...examinations.findings import finding_title
from ..exporter import ReviewedKnee


@dataclass(frozen=True, eq=False)
class ReportedFinding:
    """A finding that has values. `columns` are theirs in `knees.csv`."""

    name: str
    title: str
    finding: Finding
    columns: tuple[Column, ...]

    @property
    def readers(self) -> dict[str, str]:
        """The people who had a hand in it, by what they did."""
        finding = self.finding
        did = {"Given by" if finding.is_grade else "Corrected by": finding.author}
        did |= {} if finding.is_grade and finding.reviewer == finding.author else {"Accepted by": finding.reviewer}
        return {what: who for what, who in did.items() if who}


def reported_findings(knee: ReviewedKnee) -> list[ReportedFinding]:
    """All but the rejected ones, which have no values."""
    row, found = knee.row, []
    for name, finding in row.findings.items():
        if columns := tuple(each for each in columns_of(row.quantities).values() if each.name in finding.values):
            found.append(ReportedFinding(name, finding_title(name, row.quantities), finding, columns))
    return found


def knee_title(knee: ReviewedKnee) -> str:
    """Such as "Knee 1, right"."""
    return ", ".join(filter(None, (f"{knee.row.examination.noun.capitalize()} {knee.number}", knee.row.side)))
