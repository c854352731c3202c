"""Pictures for checking tracks by eye: an overlay video and plots over time."""

from __future__ import annotations

import colorsys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...core.geometry import Floats
from ...files import atomic
from ..detectors.images import to_points
from ..frames import Frames, Progress, read_checked
from ..points import Skeleton, State, Tracks
from ..rigid.motion import RelativeMotion
from ..rigid.poses import Pose
from ..rigid.surface import Surface
from .video import write_video

_PANEL_PX = (768, 576)
_FOOT_PX = 24
_MOST_NAMES = 24


def _colour(point: int) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb(point * 0.381966 % 1, 0.85, 0.95)


class _Panel:
    """Draws one view. It shows only the tracks' surroundings: the edges of a frame may carry a patient's name."""

    def __init__(self, tracks: Tracks, number: int, view: Frames, skeleton: Skeleton) -> None:
        self._tracks, self._number = tracks, number
        points, size = tracks.points_px[:, number], np.array(view.shape[::-1])
        known = points[np.isfinite(points[..., 0])]
        known = known if len(known) else size[None] / 2
        margin = (0.25 if skeleton.meshes else 0.15) * np.ptp(known, axis=0).max() + 24
        low = np.maximum(known.min(axis=0) - margin, 0).astype(int)
        high = np.minimum(known.max(axis=0) + margin, size).astype(int)
        scale = min(_PANEL_PX / (high - low))
        self._crop = np.s_[low[1] : high[1], low[0] : high[0]]
        self._size = tuple(np.maximum((high - low) * scale, 1).astype(int).tolist())
        self._low, self._scale = low, np.divide(self._size, high - low)
        self._points = self._in_panel(points)
        self._surfaces = [
            (poses, Surface(mesh.vertices_mm * poses.units_per_mm, mesh.triangles))
            for name, mesh in skeleton.meshes.items()
            if (poses := tracks.poses.get(name))
        ]
        self._reduction = max(1, round(max(view.shape) / 512))
        self._camera = (
            replace(tracks.cameras[number], shape=view.shape).reduced(self._reduction) if tracks.cameras else None
        )
        self._bones = [
            [tracks.names.index(name) for name in names]
            for bone, names in skeleton.bones.items()
            if bone not in skeleton.meshes
        ]
        self._range: list[float] | None = None
        self._font = ImageFont.load_default(12)
        self._names = [self._text(name) for name in tracks.names] if len(tracks.names) <= 14 else []
        self.width = self._size[0]

    def _in_panel(self, points_px: Floats) -> Floats:
        return (points_px - self._low + 0.5) * self._scale - 0.5

    def _text(self, text: str) -> Image.Image:
        label = Image.new("RGBA", (int(self._font.getlength(text[:_MOST_NAMES])) + 4, 18))
        ImageDraw.Draw(label).text((1, 1), text[:_MOST_NAMES], "white", self._font, stroke_width=1, stroke_fill="#333")
        return label

    def draw(self, index: int, frame: np.ndarray | None) -> Image.Image:
        image = Image.new("RGB", self._size) if frame is None else self._grey(frame[self._crop]).convert("RGB")
        pen, points = ImageDraw.Draw(image), self._points[index]
        for poses, surface in self._surfaces:
            if self._camera and poses.states[index] != State.LOST:
                pose = Pose(poses.matrices[index, :3, :3], poses.matrices[index, :3, 3])
                outline = to_points(surface.edges(pose, self._camera, opaque=True)[1])
                pen.point(np.rint(self._in_panel((outline + 0.5) * self._reduction - 0.5)).ravel().tolist(), "yellow")
        for bone in self._bones:
            if len(bone) > 1 and np.isfinite(points[bone]).all():
                pen.line(points[bone].ravel().tolist(), "white")
        for point, ((x, y), state) in enumerate(
            zip(points.tolist(), self._tracks.states[index, self._number], strict=True)
        ):
            colour = tuple(int(255 * value) for value in _colour(point))
            if state == State.SEEN:
                pen.ellipse((x - 5, y - 5, x + 6, y + 6), outline=colour, width=2)
            elif state == State.INFERRED:
                pen.line((x - 5, y - 5, x + 5, y + 5), colour, 2)
                pen.line((x - 5, y + 5, x + 5, y - 5), colour, 2)
            if state != State.LOST and self._names:
                image.paste(self._names[point], (int(x) + 7, int(y) - 16), self._names[point])
        return image

    def _grey(self, pixels: np.ndarray) -> Image.Image:
        if pixels.dtype != np.uint8:
            self._range = self._range or np.percentile(pixels[::4, ::4], [0.5, 99.5]).tolist()
            low, high = self._range
            pixels = np.clip((pixels.astype(np.float32) - low) * (255 / max(high - low, 1e-9)), 0, 255).astype(np.uint8)
        return Image.fromarray(pixels).resize(self._size, Image.Resampling.BILINEAR)


def write_overlay(path: Path, tracks: Tracks, views: Sequence[Frames], skeleton: Skeleton, progress: Progress) -> None:
    """A video of the views side by side, with a ring on each seen point, a cross on each inferred one, and each mesh's
    outline."""
    panels = [_Panel(tracks, number, view, skeleton) for number, view in enumerate(views)]
    count, font = views[0].count, ImageFont.load_default(14)
    width = max(sum(panel.width + 4 for panel in panels), 480) // 2 * 2

    def frames() -> Iterator[np.ndarray]:
        for index, images in enumerate(zip(*(read_checked(view, range(count)) for view in views), strict=True)):
            canvas, left = Image.new("RGB", (width, _PANEL_PX[1] + _FOOT_PX)), 0
            for panel, image in zip(panels, images, strict=True):
                canvas.paste(panel.draw(index, image), (left, 0))
                left += panel.width + 4
            lost = int((tracks.states[index] == State.LOST).sum())
            caption = f"frame {index + 1} of {count}     o seen     x inferred     {lost} lost"
            ImageDraw.Draw(canvas).text((6, _PANEL_PX[1] + 4), caption, "orange" if lost else "white", font)
            progress("Writing the overlay", index + 1, count)
            yield np.asarray(canvas)

    write_video(path, frames())


def write_trajectories(path: Path, tracks: Tracks) -> None:
    """For each view: the paths in the image, x and y over time, and each point's confidence."""
    count, views, points = tracks.states.shape
    figure, frames = _figure(16, 4.2 * views), np.arange(1, count + 1)
    for view, (paths, across, down, trust) in enumerate(figure.subplots(views, 4, squeeze=False)):
        held = tracks.points_px[:, view]
        inferred: Floats = np.where((tracks.states[:, view] == State.INFERRED)[..., None], held, np.nan)
        for point in range(points):
            for values, style in ((held[:, point], "-"), (inferred[:, point], "x")):
                for axes, x, y in ((paths, *values.T), (across, frames, values[:, 0]), (down, frames, values[:, 1])):
                    axes.plot(x, y, style, color=_colour(point), linewidth=1, markersize=3)
        paths.set(title=f"View {view + 1}: paths (x: inferred)", xlabel="x (px)", ylabel="y (px)")
        paths.set_aspect("equal", "datalim")
        across.set(title="x (px)", xlabel="frame")
        down.set(title="y (px)", xlabel="frame")
        paths.invert_yaxis()
        down.invert_yaxis()
        extent = (0.5, count + 0.5, points - 0.5, -0.5)
        shown = trust.imshow(
            tracks.confidence[:, view].T, vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="none"
        )
        trust.set(title="confidence (0: lost)", xlabel="frame")
        trust.set_yticks(range(points), [name[:_MOST_NAMES] for name in tracks.names], fontsize=7, parse_math=False)
        for point, label in enumerate(trust.get_yticklabels()):
            label.set_color(tuple(0.75 * value for value in _colour(point)))
        figure.colorbar(shown)
    _save(figure, path)


def write_widths(path: Path, tracks: Tracks, columns: Sequence[str]) -> None:
    """These columns of each knee's measurements over time. Frames that need review are crosses, off the line."""
    knees = sorted({(row["view"], row["knee"]) for row in tracks.measurements})
    figure = _figure(10, 3.5 * len(knees))
    for (view, knee), (axes,) in zip(knees, figure.subplots(len(knees), squeeze=False), strict=True):
        rows = [row for row in tracks.measurements if (row["view"], row["knee"]) == (view, knee)]
        frames, sure = [row["frame"] for row in rows], np.array([row["status"] == "ok" for row in rows])
        for column in columns:
            values = np.array([row.get(column, np.nan) for row in rows], float)
            (line,) = axes.plot(frames, np.where(sure, values, np.nan), ".-", label=column)
            axes.plot(frames, np.where(sure, np.nan, values), "x", color=line.get_color())
        axes.set(title=f"View {view}, knee {knee}: joint-space width (x: needs review)", xlabel="frame", ylim=(0, None))
        axes.legend()
    _save(figure, path)


def write_motion_plot(path: Path, motions: Sequence[RelativeMotion]) -> None:
    """Each bone's angles and position against another's over time. Inferred frames are crosses, and lost ones gaps."""
    figure = _figure(13, 3.8 * len(motions))
    for motion, (turns, shifts) in zip(motions, figure.subplots(len(motions), 2, squeeze=False), strict=True):
        frames, inferred = np.arange(1, len(motion.states) + 1), motion.states == State.INFERRED
        for axes, values, word in ((turns, motion.angles_deg, "about"), (shifts, motion.translation, "along")):
            for axis, column in zip("xyz", values.T, strict=True):
                (line,) = axes.plot(frames, column, label=f"{word} {axis}")
                axes.plot(frames[inferred], column[inferred], "x", color=line.get_color(), markersize=4)
            axes.legend()
        pair = f"{motion.bone[:_MOST_NAMES]} against {motion.reference[:_MOST_NAMES]}"
        for axes, title, unit in ((turns, "Rotation", "degrees"), (shifts, "Translation", motion.unit)):
            axes.set(xlabel="frame (x: inferred)", ylabel=unit, xlim=(0, len(frames) + 1))
            axes.set_title(f"{title} of {pair}", parse_math=False)
    _save(figure, path)


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def _save(figure: Any, path: Path) -> None:
    with atomic.replacing(path, durable=False) as partial:
        figure.savefig(partial, format="png", dpi=100)
