"""A picture of one joint with all that its numbers rest on, and a small view of where it lies on the film."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from ...core.finding import COMPARTMENTS, JOINT_FINDINGS
from ...core.geometry import Floats
from ...core.knee import MAIN_PART, Knee
from ...core.radiograph import Radiograph
from ...examinations import examination_of
from ...examinations.examination import Line
from ...examinations.findings import StandingDoubt, standing_doubts
from ...examinations.own import lines_of
from ...measurement.curves import spline
from ...record.record import Limb
from .anonymous import paste_strip
from .drawing import (
    FLAG_COLOUR,
    NAME_COLOUR,
    OUTLINE_COLOUR,
    POINT_COLOUR,
    draw_line,
    draw_lines,
    draw_points,
    inset,
    value_text,
)
from .greys import GROUND, has_dark_bone, to_greys, window
from .labels import LINE_HEIGHT, Labels
from .limb import with_limb, with_side_view
from .view import View, placed

# (columns, rows). The film is sampled at half this size, which is about the detail of a 0.3 mm film.
SIZE = (720, 432)
# The rows at the bottom that are kept for the values and the small view, and the most columns that the latter takes.
_FOOTER, _SMALL_VIEW_COLUMNS = 96, 144
# How much wider and how much taller than what is drawn a picture is.
_FIELD = (1.16, 1.06)
# What lies further from the joint than this many of its widths, such as a hip, shows only in the small view.
_NEARBY = 1.0
# A reader judges a point by the bone round it, so this share of the points' extent shows beyond a user's own.
_SURROUNDINGS = 0.1
# A line shorter than this many pixels would not be seen, as where bone is on bone, and gets a ring.
_SHORTEST_LINE = 4
# The frame round a doubt's place keeps this share of the picture's width away from its landmarks.
_ROUND_A_DOUBT = 0.04
_LEFT_OUT = "Anonymous: the film is left out, as it may hold text"


def draw_overlay(
    radiograph: Radiograph, knee: Knee, *, anonymous: bool = False, without: Collection[str] = ()
) -> Image.Image:
    """An RGB picture of the joint, turned upright and never mirrored, with bone bright.

    Points that their examination cannot turn upright are drawn as they lie in the image, with their names. With
    `anonymous`, the picture shows so little of the film that no text on it can be read. A knee with further
    parts, such as its shafts or its hip, gets views of the limb as well. `without` names findings whose values and
    lines are left out, such as rejected ones.
    """
    return draw_joint_and_overlay(radiograph, knee, anonymous=anonymous, without=without)[1]


def draw_joint_and_overlay(
    radiograph: Radiograph, knee: Knee, *, anonymous: bool = False, without: Collection[str] = ()
) -> tuple[Image.Image | None, Image.Image]:
    """The grey picture of the joint before anything is drawn on it, or None if it may not be shown; and the overlay."""
    examination = examination_of(knee)
    axes, parts = examination.upright_axes(knee), knee.parts
    lines = [line for line in lines_of(knee) if np.isfinite(line.points_px).all()]
    too_coarse = examination.beyond_the_film(knee)
    if without := {*without, *too_coarse}:
        lines = [line for line in lines if not (line.quantity and line.quantity.finding in without)]
        knee = knee.with_findings({name: replace(knee.finding(name), values={}) for name in without})
    curves = curve_lines(knee)
    points_px = placed(np.vstack([part.points_px for part in parts.values()]))
    # The limb's lines must not draw the view away from the joint.
    about_the_joint = [line.points_px for line in lines + curves if not _is_of_limb(line)]
    view = _view(radiograph, knee, [points_px, *about_the_joint], axes)
    note, dark_bone = "", False
    if anonymous:
        picture, note = _anonymous_film(radiograph, view, knee, upright=axes is not None)
    else:
        picture, dark_bone = _film(radiograph, view, knee, upright=axes is not None)
    joint, picture = None if note == _LEFT_OUT else picture, picture.convert("RGB")

    pen = ImageDraw.Draw(picture)
    for box in doubt_boxes(view, standing_doubts(Limb(0, knee))):
        pen.rounded_rectangle(box, 12, outline=FLAG_COLOUR, width=2)
    draw_lines(pen, view, [line for line in lines if _is_of_limb(line)], 2)
    draw_lines(pen, view, [line for line in lines if not _is_of_limb(line)], 3)
    for curve in curves:
        draw_line(pen, view.of(curve.points_px), curve.style.colour, 2)
    draw_points(pen, view.of(points_px), 3, POINT_COLOUR)
    _ring_short_lines(pen, view, [line for line in lines if not _is_of_limb(line)])

    small = _small_view(radiograph, view, knee, lines, axes, shown=not anonymous, dark_bone=dark_bone)
    corner = (0, picture.height - small.height)
    picture.paste(small, corner)
    labels = Labels(picture, [(*corner, small.width, picture.height)])
    whole_limb = bool(examination.placed_parts(knee)) and len(placed(knee.points_px)) > 1
    # The limb's views have a place of their own for its values.
    valued = [line for line in lines if not (whole_limb and _is_of_limb(line))]
    _write_compartments(labels, view, knee, lines)
    _write_labels(labels, view, knee, valued, examination.landmarks if axes is not None else ())
    if too_coarse:
        labels.below("Too coarse for widths", OUTLINE_COLOUR, picture.width / 2, picture.height - 2 * LINE_HEIGHT)
    if note:
        labels.below(note, OUTLINE_COLOUR, picture.width, picture.height - LINE_HEIGHT)
    if whole_limb:
        upright = np.eye(2) if axes is None else axes
        return joint, with_limb(picture, radiograph, knee, lines, upright, shown=not anonymous, dark_bone=dark_bone)
    beyond = [line for line in lines if line.main and _is_of_limb(line) and view.misses(line.points_px).any()]
    if beyond and axes is not None and not anonymous:
        return joint, with_side_view(picture, radiograph, knee, beyond, axes, dark_bone=dark_bone)
    return joint, picture


def curve_lines(knee: Knee) -> list[Line]:
    """Each of a limb's curves, such as a joint margin, as a smooth line through its control points."""
    styles, pixel = examination_of(knee).curves, np.array([1, knee.aspect])
    return [
        Line(name, points / pixel, styles[name])
        for part in knee.parts.values()
        for name, controls in part.curves.items()
        if len(points := spline(controls * pixel)) > 1
    ]


def doubt_boxes(view: View, doubts: Iterable[StandingDoubt]) -> list[tuple[int, ...]]:
    """The (left, top, right, bottom) in a view of each place that a doubt is about, with room for the bone round it."""
    places = (view.of(place) for doubt in doubts for place in doubt.places_px)
    room = _ROUND_A_DOUBT * view.size[0]
    corners = (np.rint([*(each.min(axis=0) - room), *(each.max(axis=0) + room)]).astype(int) for each in places)
    return list(dict.fromkeys(tuple(each.tolist()) for each in corners))


def _is_of_limb(line: Line) -> bool:
    """Whether a line belongs to a finding beyond the joint, such as the alignment."""
    return bool(line.quantity and line.quantity.finding not in JOINT_FINDINGS)


def _view(radiograph: Radiograph, knee: Knee, drawn_px: Sequence[Floats], upright: Floats | None) -> View:
    """The view that holds the knee's points, and all that is drawn near them, above its footer."""
    axes, pixel = np.eye(2) if upright is None else upright, (1, radiograph.aspect)
    size = (SIZE[0], SIZE[0] * 5 // 6) if upright is None else SIZE
    own = placed(knee.points_px) * pixel @ axes.T
    if not len(own):
        own = np.array([(0, 0), radiograph.pixels.shape[::-1]]) * pixel @ axes.T
    drawn = np.vstack(drawn_px) * pixel @ axes.T
    extent, familiar = np.ptp(own, axis=0).max(), examination_of(knee).landmarks
    near = np.linalg.norm(drawn - own.mean(axis=0), axis=1) <= _NEARBY * extent
    added = placed(knee.points_px[[name not in familiar for name in knee.scheme.landmarks]]) * pixel @ axes.T
    points = np.vstack([own, drawn[near], added - _SURROUNDINGS * extent, added + _SURROUNDINGS * extent])
    low, high = points.min(axis=0), points.max(axis=0)
    # A single point, or a tight cluster, has no extent to go by.
    least_field = max(0.2 * min(radiograph.pixels.shape) * (upright is None), 16)
    step = max((_FIELD * (high - low) / (size[0], size[1] - _FOOTER)).max(), least_field / size[0])
    return View.centred(size, axes, (low + high) / 2 + (0, step * _FOOTER / 2), step, radiograph.aspect)


def _film(radiograph: Radiograph, view: View, knee: Knee, *, upright: bool) -> tuple[Image.Image, bool]:
    """The film in a view, and whether it had to be inverted to make bone bright."""
    half = view.halved()
    pixels, side = half.pixels(radiograph), half.size[0] // 9
    if (dark_bone := knee.main.dark_bone) is None:
        dark_bone = upright and has_dark_bone(pixels, half.of(placed(knee.points_px)))
    pixels = -pixels if dark_bone else pixels
    # The middle sets the window, so that the air beside the knee does not flatten the bone.
    return to_greys(pixels, *window(pixels[::4, side:-side:4]), doubled=True), dark_bone


def _anonymous_film(radiograph: Radiograph, view: View, knee: Knee, *, upright: bool) -> tuple[Image.Image, str]:
    """The model's outline with what may be shown of the film, and a note that says which that is."""
    picture, half = Image.new("L", view.size, GROUND), view.halved()
    if knee.outline_px is not None:
        draw_points(ImageDraw.Draw(picture), view.of(placed(knee.outline_px)), 3, OUTLINE_COLOUR)
    # A user's own points may lie anywhere, and must not widen the strip.
    landmarks_px = knee.points_px[knee.scheme.rows(examination_of(knee).landmarks or knee.scheme.landmarks)]
    joint_px = placed(np.vstack([landmarks_px, *knee.parts[MAIN_PART].curves.values()]))
    if upright and paste_strip(picture, radiograph, half, half.of(joint_px), knee.main.dark_bone):
        return picture, "Anonymous: the film is blurred along the joint"
    return picture, _LEFT_OUT


def _small_view(
    radiograph: Radiograph,
    large: View,
    knee: Knee,
    lines: Sequence[Line],
    upright: Floats | None,
    *,
    shown: bool,
    dark_bone: bool,
) -> Image.Image:
    """The whole film, or only its shape, with a frame round the large view and whatever lies outside that."""
    turn = 0 if upright is None else round(math.atan2(upright[0, 1], upright[0, 0]) / (math.pi / 2)) * math.pi / 2
    axes = np.array([[math.cos(turn), math.sin(turn)], [-math.sin(turn), math.cos(turn)]])
    extent = np.array(radiograph.pixels.shape[::-1]) * (1, radiograph.aspect)
    turned = abs(axes @ extent)
    step = (turned / (_SMALL_VIEW_COLUMNS, _FOOTER)).max()
    columns, rows = np.maximum(np.rint(turned / step), 1).astype(int).tolist()
    view = View.centred((columns, rows), axes, axes @ (extent - 1) / 2, step, radiograph.aspect)
    picture = Image.new("L", view.size, 2 * GROUND)
    if shown:
        pixels = view.pixels(radiograph, rough=True) * (-1 if dark_bone else 1)
        picture = to_greys(pixels, *window(pixels[::3, ::3]))
    others_px = placed(np.vstack([np.empty((0, 2)), *(part.points_px for part in knee.other_parts.values())]))
    beyond = [line for line in lines if knee.other_parts and line.main and large.misses(line.points_px).any()]
    picture = inset(picture, view, beyond, others_px[large.misses(others_px)])
    ImageDraw.Draw(picture).polygon(view.of(large.corners_px).ravel().tolist(), outline=NAME_COLOUR)
    return picture


def _ring_short_lines(pen: ImageDraw.ImageDraw, view: View, lines: Sequence[Line]) -> None:
    """Each style has its own size of ring, so that two at one spot both show."""
    radii: dict[str, int] = {}
    for line in (line for line in lines if line.main):
        if np.ptp(ends := view.of(line.points_px), axis=0).max() < _SHORTEST_LINE:
            (x, y), radius = ends.mean(axis=0), radii.setdefault(line.style.title, 10 + 5 * len(radii))
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), outline=line.style.colour, width=3)


def _write_compartments(labels: Labels, view: View, knee: Knee, lines: Sequence[Line]) -> None:
    """Above each compartment, whether a check has flagged it. That stays true whatever a reader decides."""
    for name in (name for name in COMPARTMENTS if name in knee.findings):
        if widths := [line.points_px for line in lines if line.quantity and line.quantity.finding == name]:
            text, colour = ("flagged", FLAG_COLOUR) if knee.findings[name] else ("no flag", OUTLINE_COLOUR)
            labels.below(f"{name}: {text}", colour, view.of(np.vstack(widths))[:, 0].mean(), 2)


def _write_labels(labels: Labels, view: View, knee: Knee, lines: Sequence[Line], familiar: Sequence[str]) -> None:
    """Each main line's value below it in the footer, and the names of the points but the `familiar` ones."""
    last = {line.quantity: line for line in lines if line.main}
    for line in last.values():
        if line.quantity and (text := value_text(knee, line.quantity)):
            labels.below(text, line.style.colour, view.of(line.points_px[-1])[0], view.size[1] - 3 * LINE_HEIGHT)
    parts = knee.parts.values()
    names = (name for part in parts for name in part.scheme.landmarks)
    for name, (x, y) in zip(names, view.of(np.vstack([part.points_px for part in parts])).tolist(), strict=True):
        if name not in familiar and 0 <= x < view.size[0] and 0 <= y < view.size[1]:
            labels.beside(name, NAME_COLOUR, x, y)
