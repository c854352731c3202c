"""A blinded reading pack: a folder for a colleague, which opens in a browser and tells nothing but the joints."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from ..cohort.cutout import cut_out
from ..core.errors import InputError
from ..core.finding import COMPARTMENTS, JOINT_FINDINGS, LANDMARKS
from ..core.knee import Knee, Reason
from ..core.quantity import Quantity
from ..core.radiograph import Radiograph
from ..examinations.findings import reviewable, standing_doubts
from ..examinations.grades import grades_of
from ..examinations.own import lines_of
from ..examinations.questions import is_needed
from ..examinations.revision import blinded_code, drawing_revision
from ..files import atomic
from ..files.outputs import Outputs
from ..record.record import Limb
from ..report.overlay import curve_lines, doubt_boxes
from ..report.overlay.drawing import FLAG_COLOUR, POINT_COLOUR
from ..report.overlay.greys import has_dark_bone
from ..report.overlay.view import View, placed
from ..report.page import templates
from ..study.pseudonyms import fold
from .burned_text import text_mask
from .exporter import Exporter, Film, Made, ReviewedKnee

PAGE_FILE = "index.html"
# How much of the film is kept beside the landmarks, and above and below them, in widths of the joint.
_AROUND = np.array([0.15, 0.3])
# A picture is of no use once more than this share of its landmarks is covered.
_MOST_HIDDEN = 0.2


@dataclass(frozen=True)
class ReadingExporter(Exporter):
    """Each knee's joint at full resolution, as an independent reader may see it."""

    kind, version, tables, blinded = "reading", 2, (PAGE_FILE,), True

    def why_not(self, film: Film, knee: ReviewedKnee) -> str:
        """A knee that an ordinary review has rejected stays out. One that only independent readers have does not."""
        if knee.limb.reviewed.decisions.verdict == "rejected":
            return "It was rejected on review."
        seen = _as_first_seen(knee.limb)
        if not (_scales(seen, film.needed) or _joint_findings(seen, film.needed)):
            return "Its joint shows none of the findings that matter to this study."
        return "" if len(placed(seen.knee.points_px)) > 1 else "It has too few points to cut it out."

    def make(self, film: Film) -> Made:
        """A PNG for each knee, and what the page draws on it."""
        files, notes, left_out = {}, {}, {}
        for number, limb, _ in film.knees:
            code, seen = blinded_code(film.sheet.film_id, film.sheet.record.picture, limb.id), _as_first_seen(limb)
            try:
                view, picture = clean_joint(film.radiograph, seen.knee)
            except _CoveredError as error:
                left_out[number] = str(error)
                continue
            picture.save(content := io.BytesIO(), "PNG", compress_level=3)
            files[path := f"joints/{code}.png"] = content.getvalue()
            row = {
                "image": code,
                "side": seen.knee.side,
                "revision": drawing_revision(film.sheet.record.picture, seen.knee),
            }
            notes[str(number)] = {
                "row": row,
                "picture": path,
                **_questions(seen, view, film.needed),
                **_lines(seen, view),
            }
        return Made(files, notes, left_out)

    def finish(self, outputs: Outputs, notes: Mapping[str, Any], films: Iterable[Film]) -> None:
        """The page. Codes are hashes, so in their order the knees, and each knee's visits, are shuffled."""
        series: dict[Hashable, list[Any]] = defaultdict(list)
        for film in films:
            for number, _, row in film.knees:
                if entry := notes[film.name].get(str(number)):
                    side = entry["row"]["side"]
                    series[(fold(row.subject), side) if row.subject and side else entry["picture"]].append(entry)
        pages = [sorted(visits, key=lambda entry: entry["picture"]) for visits in series.values()]
        pages.sort(key=lambda visits: visits[0]["picture"][::-1])
        with outputs.replacing(PAGE_FILE) as path:
            atomic.write_text(
                path, templates().get_template("pack.html").render(series=pages, doubt_colour=FLAG_COLOUR)
            )


class _CoveredError(InputError):
    """Too little of a joint is left once all that may be text has been covered."""


def clean_joint(radiograph: Radiograph, knee: Knee) -> tuple[View, Image.Image]:
    """The joint alone in 8 bits, with bone bright and anything like text covered; and where it lies on the film.

    It is turned by quarters only, so square pixels stay exactly as they are.
    """
    cutout, pixel, step = cut_out(radiograph, knee), np.array([1, radiograph.aspect]), min(radiograph.aspect, 1)
    points, room = placed(knee.points_px) * pixel @ cutout.axes.T, _AROUND * cutout.width_px
    corners = np.array([(0, 0), np.array(radiograph.pixels.shape[::-1]) - 1]) * pixel @ cutout.axes.T
    low = np.maximum(points.min(axis=0) - room, corners.min(axis=0))
    high = np.minimum(points.max(axis=0) + room, corners.max(axis=0))
    low, (columns, rows) = np.ceil(low), np.maximum((high - np.ceil(low)) // step + 1, 1).astype(int).tolist()
    view = View.centred(
        (columns, rows), cutout.axes, low + step * (np.array([columns, rows]) - 1) / 2, step, radiograph.aspect
    )
    pixels, marks = np.nan_to_num(view.pixels(radiograph), nan=cutout.window[0]), view.of(placed(knee.points_px))
    film_range = float(radiograph.pixels.max()) - float(radiograph.pixels.min())
    covered = text_mask(pixels, film_range or 1.0, cutout.width_px / step, marks)
    hidden = covered[tuple(np.clip(marks, 0, (columns - 1, rows - 1)).astype(int).T[::-1])]
    if hidden.mean() > _MOST_HIDDEN or (Reason.DRAWN_ON in knee.reasons and not covered.any()):
        raise _CoveredError("Text or metal seems to lie on the joint. Read it in Slicer.")
    # Nearly all values are kept, so that the reader can set any window.
    darkest, brightest = np.percentile(pixels[~covered], [0.2, 99.95]).tolist()
    greys = np.clip((pixels - darkest) / max(brightest - darkest, 1e-6), 0, 1)
    dark_bone = has_dark_bone(pixels, marks) if knee.main.dark_bone is None else knee.main.dark_bone
    greys = 1 - greys if dark_bone else greys
    return view, Image.fromarray(np.where(covered, 0, np.rint(255 * greys)).astype(np.uint8))


def _as_first_seen(limb: Limb) -> Limb:
    """The limb without anybody's opinion, and without the model's grades."""
    return limb.seen_by("").mapped(Knee.with_models_grades)


def _scales(limb: Limb, needed: tuple[str, ...]) -> list[Quantity]:
    return [] if limb.replaced else [each for each in grades_of(limb.knee) if is_needed(each.finding, needed)]


def _joint_findings(limb: Limb, needed: tuple[str, ...]) -> list[str]:
    """Those that matter. A joint that looks replaced always does, since that flag takes its widths and its grade."""
    return [name for name in reviewable(limb) if name in JOINT_FINDINGS and (limb.replaced or is_needed(name, needed))]


def _questions(limb: Limb, view: View, needed: tuple[str, ...]) -> dict[str, Any]:
    """What the page asks. Unless the study names its findings, a knee is done once it has its grades."""
    scales, joint = _scales(limb, needed), _joint_findings(limb, needed)
    accepts = [LANDMARKS] if LANDMARKS in joint else joint
    doubts = [each for each in standing_doubts(limb) if not set(each.findings).isdisjoint(joint)]
    return {
        "grades": {
            each.finding: {"title": each.short_title or each.title, "values": each.grades or tuple(range(10))}
            for each in scales
        },
        "accepts": accepts,
        "asks": [*(each.finding for each in scales), *(accepts if needed or not scales else ())],
        "parts": [name for name in COMPARTMENTS if name in joint],
        "doubts": [(each.code, each.explanation) for each in doubts],
        "boxes": doubt_boxes(view, doubts),
    }


def _lines(limb: Limb, view: View) -> dict[str, Any]:
    """Polylines as (colour, width, points), a landmark being one of no length."""
    widths = (
        each for each in lines_of(limb.knee) if each.main and each.quantity and each.quantity.finding in JOINT_FINDINGS
    )
    lines = [(each.style.colour, 1.5, each.points_px) for each in (*curve_lines(limb.knee), *widths)]
    lines += [(POINT_COLOUR, 5, np.array([point, point])) for point in placed(limb.knee.points_px)]
    return {
        # SVG counts from a pixel's corner.
        "lines": [
            (colour, width, " ".join(f"{value:.1f}" for value in (view.of(placed(points_px)) + 0.5).ravel().tolist()))
            for colour, width, points_px in lines
        ],
    }
