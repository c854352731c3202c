"""Short texts that tell one state of a knee from another, for verdicts that are given away from the results folder."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

from ..core.finding import Finding
from ..core.knee import Knee
from ..record.record import Limb


def drawing_revision(picture: str, knee: Knee) -> str:
    """Changes with the `picture`, the points, the curves, the side and the pixel size. It tells nothing of a grade."""
    size_mm = knee.spacing and round(knee.spacing.x_mm, 6)
    digest = hashlib.sha256(f"{picture} {knee.side} {size_mm} {knee.replaced}".encode())
    for part in knee.parts.values():
        for points_px in (part.points_px, part.outline_px, *part.curves.values()):
            digest.update(b"" if points_px is None else points_px.round(2).tobytes())
    # With a letter first, no spreadsheet takes it for a number.
    return f"r{digest.hexdigest()[:10]}"


def revision(picture: str, limb: Limb, findings: Mapping[str, Finding]) -> str:
    """The `drawing_revision` and, after a hyphen, a part that changes with the doubts, grades and verdicts.

    `findings` are the limb's `findings_of`.
    """
    judged = [
        (name, *map(str, each.doubts), each.verdict, *(map(int, each.values.values()) if each.is_grade else ()))
        for name, each in findings.items()
    ]
    independent = sum(reading.independent for reading in limb.readings)
    digest = hashlib.sha256(ascii((judged, independent)).encode())
    return f"{drawing_revision(picture, limb.knee)}-{digest.hexdigest()[:6]}"


def blinded_code(film_id: int, picture: str, limb_id: int) -> str:
    """What a reading pack calls a knee. Only the results folder can tell which knee that is."""
    return "knee-" + hashlib.sha256(f"{film_id} {picture} {limb_id}".encode()).hexdigest()[:12]
