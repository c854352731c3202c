"""The overlay of a whole limb: the joint's picture, the limb from end to end, and a close-up of each further part."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from PIL import Image

from ...core.finding import JOINT_FINDINGS
from ...core.geometry import Floats
from ...core.knee import Knee
from ...core.quantity import Quantity
from ...core.radiograph import Radiograph
from ...examinations import examination_of, quantities_of
from ...examinations.examination import Line
from .drawing import NAME_COLOUR, OUTLINE_COLOUR, POINT_COLOUR, inset, value_text
from .greys import GROUND, equalised, to_greys, window
from .labels import LINE_HEIGHT, Labels
from .view import View, placed

# The limb's view lies left of the joint's picture, and below that a row of close-ups and then the values.
_LIMB_COLUMNS, _CLOSE_UP_ROWS, _VALUE_COLUMNS = 240, 216, 288
# In widths of the joint: how tall a close-up is, which holds a femoral head twice, and the room beyond the limb's ends.
_CLOSE_UP_FIELD, _END_ROOM = 1.3, 0.7
# The same for the view of a knee film's shafts.
_SIDE_COLUMNS, _SIDE_ROOM = 128, 0.15
_CLEAR_OF_LINES = 4


def with_limb(
    joint: Image.Image,
    radiograph: Radiograph,
    knee: Knee,
    lines: Sequence[Line],
    upright: Floats,
    *,
    shown: bool,
    dark_bone: bool,
) -> Image.Image:
    """The joint's picture with the other views round it. They have the film only if it may be `shown`."""
    examination, pixel = examination_of(knee), np.array([1, radiograph.aspect])
    texts = _value_texts(knee)
    # The angles of the bones are written at their corners, where a surgeon looks for them.
    at_corners = {line.quantity: line for line in lines if line.name in examination.written_at_corners}
    listed = [each for number, each in enumerate(texts) if not number or each not in at_corners]
    rows = max(_CLOSE_UP_ROWS, LINE_HEIGHT * len(listed) + 8)
    picture = Image.new("RGB", (_LIMB_COLUMNS + joint.width, joint.height + rows))
    picture.paste(joint, (_LIMB_COLUMNS, 0))
    own = placed(knee.points_px) * pixel
    width = max(float(np.ptp(own @ upright.T, axis=0).max()), 1.0)
    others_px = placed(np.vstack([part.points_px for part in knee.other_parts.values()]))
    centre_px = own.mean(axis=0) / pixel
    along_limb = [line for line in lines if np.linalg.norm((line.points_px - centre_px) * pixel, axis=1).max() > width]

    def drawn(view: View, *, close_up: bool = False) -> Image.Image:
        greys = _film(radiograph, view, dark_bone) if shown else Image.new("L", view.size, GROUND)
        return inset(greys, view, along_limb, others_px, close_up=close_up)

    size = (_LIMB_COLUMNS, picture.height)
    whole = _whole_view(np.vstack([own, others_px * pixel]), upright, _END_ROOM * width, size, radiograph.aspect)
    picture.paste(drawn(whole))
    columns, labels = (joint.width - _VALUE_COLUMNS) // len(examination.further_parts), Labels(picture)
    for number, name in enumerate(examination.further_parts):
        left, title = _LIMB_COLUMNS + number * columns, name.replace("_", " ")
        if name in examination.placed_parts(knee):
            centre = placed(knee.other_parts[name].points_px).mean(axis=0) * pixel @ upright.T
            step = _CLOSE_UP_FIELD * width / _CLOSE_UP_ROWS
            view = View.centred((columns, rows), upright, centre, step, radiograph.aspect)
            picture.paste(drawn(view, close_up=True), (left, joint.height))
            labels.at(title, NAME_COLOUR, left + 1, joint.height + 1)
        else:
            labels.at(f"no {title}", OUTLINE_COLOUR, left + 1, joint.height + 1)
    colours = {line.quantity: line.style.colour for line in reversed(lines)}
    for number, quantity in enumerate(listed):
        top = joint.height + 4 + number * LINE_HEIGHT
        labels.at(texts[quantity], colours.get(quantity, POINT_COLOUR), picture.width - _VALUE_COLUMNS + 4, top)
    on_limb = Labels(picture, [(_LIMB_COLUMNS, 0, *picture.size)])
    for quantity in (each for each in texts if each in at_corners):
        line = at_corners[quantity]
        x, y = whole.of(line.points_px[1]).tolist()
        above = examination.written_at_corners[line.name] * width / np.linalg.norm(whole.to_image[:2, 0] * pixel)
        on_limb.beside(texts[quantity], POINT_COLOUR, x + _CLEAR_OF_LINES, y - above + LINE_HEIGHT / 2)
    return picture


def with_side_view(
    joint: Image.Image, radiograph: Radiograph, knee: Knee, lines: Sequence[Line], upright: Floats, *, dark_bone: bool
) -> Image.Image:
    """The joint's picture and, on its right, a narrow one of `lines` that run on along the shafts."""
    pixel, points_px = (1, radiograph.aspect), np.vstack([line.points_px for line in lines])
    room = _SIDE_ROOM * max(float(np.ptp(placed(knee.points_px) * pixel @ upright[0])), 1.0)
    view = _whole_view(points_px * pixel, upright, room, (_SIDE_COLUMNS, joint.height), radiograph.aspect)
    pixels = view.halved().pixels(radiograph, rough=True) * (-1 if dark_bone else 1)
    greys = to_greys(pixels, *window(pixels[::4, ::2]), doubled=True)
    side = inset(greys, view, lines, points_px)
    picture = joint.crop((0, 0, joint.width + side.width, joint.height))
    picture.paste(side, (joint.width, 0))
    return picture


def _whole_view(points: Floats, upright: Floats, room: float, size: tuple[int, int], aspect: float) -> View:
    """The view of points in square pixels in which the limb runs straight down, however it lies on the film."""
    along = points @ upright[1]
    down = points[along.argmax()] - points[along.argmin()]
    down = down / np.linalg.norm(down) if down.any() else upright[1]
    axes = np.array([(down[1], -down[0]), down])
    low, high = (points @ axes.T).min(axis=0), (points @ axes.T).max(axis=0)
    return View.centred(size, axes, (low + high) / 2, ((high - low + 2 * room) / size).max(), aspect)


def _film(radiograph: Radiograph, view: View, dark_bone: bool) -> Image.Image:
    pixels = view.pixels(radiograph) * (-1 if dark_bone else 1)
    # Each view is equalised on its own middle: a hip under much tissue spans only a few of a film's greys.
    side, end = view.size[0] // 4, view.size[1] // 8
    return to_greys(equalised(pixels, pixels[end:-end:3, side:-side:3]), 0, 1)


def _value_texts(knee: Knee) -> dict[Quantity, str]:
    """The values beyond the joint that follow from the geometry."""
    wanted = (each for each in quantities_of(knee) if each.finding not in JOINT_FINDINGS and each.source == "geometry")
    return {each: text for each in wanted if (text := value_text(knee, each))}
