"""Point tables of XMALab and DeepLabCut, in and out."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...core.geometry import Floats
from ...files.tables import Grid, Row, read_grid, write_table
from ...files.turns import Turn
from ..frames import MOST_FRAMES, Frames
from ..points import Labels
from .video import VideoFrames

_COLUMN = re.compile(r"(.+?)(?:[ _-]cam[ _]?(\d+))?[ _-]([xy])", re.IGNORECASE)
_CAMERA = re.compile(r"cam(?:era)?[ _-]?(\d+)", re.IGNORECASE)
# DeepLabCut's own predictions count as labels only where it is this sure.
_LEAST_LIKELIHOOD = 0.9

_Points = dict[tuple[int, int, str], tuple[float, float]]
"""Positions by frame, view and name."""


def camera_numbers(views: Sequence[Frames]) -> list[int]:
    """The `cam` numbers of the views in XMALab's columns: those in their names if they differ, else 1 and 2."""
    numbers = [int(match[1]) for view in views if (match := _CAMERA.search(view.name))]
    return numbers if len(set(numbers)) == len(views) else list(range(1, len(views) + 1))


def deeplabcut_turn(view: Frames) -> Turn:
    """The turn from the picture that DeepLabCut shows to the view's frames. XMALab shows them as the view does."""
    return getattr(view, "turn_ignored_by_deeplabcut", Turn())


def read_labels(paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], views: Sequence[Frames]) -> Labels:
    """Read the labels of these views from one XMALab or DeepLabCut table, or from one table for each view."""
    files = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if len(files) not in (1, len(views)):
        raise InputError(f"Give one table of labels, or one for each view; got {len(files)} for {len(views)} view(s).")
    names: dict[str, None] = {}
    points: _Points = {}
    for number, path in enumerate(files):
        grid, own = read_grid(path), views if len(files) == 1 else [views[number]]
        is_deeplabcut = any(row.cells[0].lower() == "coords" for row in islice(grid, 20))
        for video in own:
            if isinstance(video, VideoFrames) and video.turn.mirrors:
                raise InputError(
                    f"{video.name} asks to be shown mirrored. Players obey that, and XMALab and DeepLabCut do not, so "
                    "nothing tells which picture was labelled. Save the video anew, the way that it was labelled."
                )
        columns, found = (_deeplabcut if is_deeplabcut else _xmalab)(grid, own)
        if not found:
            raise InputError(f"{path} labels no point in any frame.")
        names |= dict.fromkeys(columns)
        points |= {(frame, view + number, name): point for (frame, view, name), point in found.items()}
    place = {name: index for index, name in enumerate(names)}
    frames: dict[int, Floats] = {}
    for (frame, view, name), point in points.items():
        if frame not in frames:
            frames[frame] = np.full((len(views), len(names), 2), np.nan)
        frames[frame][view, place[name]] = point
    return Labels(tuple(names), frames)


def _xmalab(grid: Grid, views: Sequence[Frames]) -> tuple[list[str], _Points]:
    rows = list(islice(grid.rows(keep_empty=True), 2 * MOST_FRAMES))
    header = next((row for row in rows[:50] if sum(bool(_COLUMN.fullmatch(c)) for c in row.cells) >= 2), None)
    if header is None:
        raise InputError(
            f"{grid.path} is no table of XMALab or DeepLabCut. It needs a header such as "
            "bead_cam1_X,bead_cam1_Y; in XMALab, export 2D points with the header row."
        )
    columns = _columns(grid, header.line, header.cells, views)
    rows = [row for row in rows if row.line > header.line]
    keys = [cell.lower() for cell in header.cells]
    for row in rows:
        if any(row.cells[len(keys) :]) or (any(row.cells) and len(row.cells) <= max(map(max, columns.values()))):
            raise grid.error(row.line, f"the row has {len(row.cells)} cells, and the header has {len(keys)}")
    if "frame" in keys:
        numbered = _numbered(grid, [row for row in rows if any(row.cells)], keys.index("frame"))
    else:
        numbered = list(enumerate(_a_row_a_frame(grid, rows, columns, views[0])))
    points = {(frame, *key): point for frame, row in numbered for key, point in _points(grid, row, columns)}
    return [name for _, name in columns], points


def _numbered(grid: Grid, rows: list[Row], column: int) -> list[tuple[int, Row]]:
    """Rows by their `frame` column, which counts from 1 as XMALab does."""
    numbered: dict[int, Row] = {}
    for row in rows:
        frame = grid.number(row.cells[column], row.line, "frame")
        if not (frame >= 1 and frame.is_integer()) or int(frame) - 1 in numbered:
            raise grid.error(row.line, f"frame {row.cells[column]!r} must be a whole number from 1, and come once")
        numbered[int(frame) - 1] = row
    return list(numbered.items())


def _a_row_a_frame(
    grid: Grid, rows: list[Row], columns: dict[tuple[int, str], tuple[int, int]], view: Frames
) -> list[Row]:
    """The rows that are frames. An empty row may be an unlabelled frame or mere spacing."""
    filled = [row for row in rows if any(row.cells)]
    says_nan = any(cell.lower() == "nan" for row in filled for cell in row.cells)
    if len(rows) == view.count and not says_nan:
        return rows
    if not says_nan and len(filled) != view.count and rows[: len(filled)] != filled:
        empty = next(row for row in rows if not any(row.cells))
        raise grid.error(
            empty.line, "is this empty row a frame without labels? If so, fill it with NaN; else delete it"
        )
    if filled and len(filled) != view.count and set(filled[0].cells) <= {"-", ""}:
        raise grid.error(filled[0].line, "is this row of dashes a frame? If so, fill it with NaN; else delete it")
    # Rows that stop at the last label are fine. Rows that go on unlabelled claim to be the whole video.
    if len(filled) > view.count or (1 < len(filled) < view.count and not any(_points(grid, filled[-1], columns))):
        raise InputError(
            f"{grid.path} has {len(filled)} rows, one for each frame, but {view.name} has {view.count} frames. "
            "Are the labels for another video?"
        )
    return filled


def _columns(
    grid: Grid, line: int, cells: list[str], views: Sequence[Frames]
) -> dict[tuple[int, str], tuple[int, int]]:
    """The positions of the x and y columns, by view and name."""
    found: dict[tuple[int, str], dict[str, int]] = {}
    for position, cell in enumerate(cells):
        if match := _COLUMN.fullmatch(cell):
            axes = found.setdefault((int(match[2] or 1), match[1]), {})
            if axes.setdefault(match[3].lower(), position) != position:
                raise grid.error(line, f"two columns are named {cell!r}; rename one")
        elif cell.lower().endswith("_z"):
            raise grid.error(line, "these are 3D points; labels are 2D points, in pixels")
    cameras, wanted = sorted({camera for camera, _ in found}), camera_numbers(views)
    named = all(_CAMERA.search(view.name) for view in views) and set(wanted) <= set(cameras)
    if not named and len(cameras) != len(views):
        raise InputError(
            f"{grid.path} has labels for {len(cameras)} camera(s), and there are {len(views)} view(s). "
            "Give a view for each camera, or name the views after their cameras, as in trial_cam1.avi."
        )
    wanted = wanted if named else cameras
    if halves := [name for (_, name), axes in found.items() if len(axes) < 2]:
        raise grid.error(line, f"{halves[0]} needs both an X and a Y column")
    return {
        (wanted.index(camera), name): (at["x"], at["y"]) for (camera, name), at in found.items() if camera in wanted
    }


def _points(
    grid: Grid, row: Row, columns: dict[tuple[int, str], tuple[int, int]]
) -> Iterator[tuple[tuple[int, str], tuple[float, float]]]:
    for key, positions in columns.items():
        x, y = (grid.number(row.cells[at], row.line, key[1]) if at < len(row.cells) else np.nan for at in positions)
        if np.isnan(x) != np.isnan(y):
            raise grid.error(row.line, f"{key[1]} has only one of its two coordinates")
        if not np.isnan(x):
            yield key, (x, y)


def _deeplabcut(grid: Grid, views: Sequence[Frames]) -> tuple[list[str], _Points]:
    rows = list(islice(grid, 2 * MOST_FRAMES))
    heads = {row.cells[0].lower(): row for row in rows[:20]}
    if "bodyparts" not in heads:
        raise InputError(f"{grid.path} lacks DeepLabCut's `bodyparts` row.")
    coords = heads["coords"]
    levels = [heads[key].cells for key in ("individuals", "bodyparts", "coords") if key in heads]
    cells = ["_".join(parts) if parts[-1].lower() in ("x", "y") else "" for parts in zip(*levels, strict=False)]
    start = next((position for position, cell in enumerate(cells) if cell), 0)
    rows = [row for row in rows if row.line > coords.line]
    images = [re.split(r"[/\\]", "/".join(filter(None, row.cells[:start]))) for row in rows]
    videos = sorted({image[-2] for image in images if len(image) > 1})
    stems = [Path(view.name).stem for view in views]
    points: _Points = {}
    names = []
    # One table may hold several videos, told apart by their folders.
    for view, own in list(enumerate([view] for view in views)) if len(videos) > 1 else [(0, list(views))]:
        if len(videos) > 1 and stems[view] not in videos:
            raise InputError(f"{grid.path} labels {', '.join(videos)}, and none of them is {stems[view]}.")
        columns = _columns(grid, coords.line, cells, own)
        names += [name for _, name in columns]
        for row, image in zip(rows, images, strict=True):
            if len(videos) > 1 and image[-2:-1] != [stems[view]]:
                continue
            frame = _frame_of(grid, row, image[-1], own[0])
            for (offset, name), point in _points(grid, row, columns):
                after = max(columns[offset, name]) + 1
                rated = [cell.lower() for cell in coords.cells[after : after + 1]] == ["likelihood"]
                if not rated or grid.number("".join(row.cells[after : after + 1]), row.line) >= _LEAST_LIKELIHOOD:
                    x, y = deeplabcut_turn(own[offset]).to_shown(np.array(point), own[offset].shape)
                    points[frame, view + offset, name] = x, y
    return names, points


def _frame_of(grid: Grid, row: Row, image: str, view: Frames) -> int:
    files = [path.name for path in getattr(view, "paths", ())]
    if image in files:
        return files.index(image)
    if match := re.fullmatch(r"(?:img)?(\d+)(?:\.\w+)?", image, re.IGNORECASE):
        return int(match[1])
    raise grid.error(row.line, f"{image!r} names no frame; DeepLabCut calls the first one img000.png")


def write_xmalab(path: Path, columns: Sequence[str], values: Floats) -> None:
    """Write a row for each frame, with NaN spelt out as XMALab has it."""
    rows = values.reshape(len(values), -1).tolist()
    write_table(path, columns, (["NaN" if np.isnan(value) else value for value in row] for row in rows))


def write_xmalab_2d(path: Path, names: Sequence[str], points_px: Floats, cameras: Sequence[int] = (1, 2)) -> None:
    """Write (frames, views, points, 2) in XMALab's 2D layout. `cameras` numbers the views."""
    order = np.argsort(cameras[: points_px.shape[1]])
    columns = [f"{name}_cam{cameras[view]}_{axis}" for name in names for view in order for axis in "XY"]
    write_xmalab(path, columns, points_px[:, order].transpose(0, 2, 1, 3))


def write_deeplabcut(path: Path, names: Sequence[str], points_px: Floats, confidence: Floats) -> None:
    """Write one view's (frames, points, 2) as DeepLabCut writes its predictions."""
    values = np.concatenate([points_px, confidence[..., None]], axis=-1).reshape(len(points_px), -1)
    heads = [["bodyparts", *np.repeat(names, 3).tolist()], ["coords", *["x", "y", "likelihood"] * len(names)]]
    rows = [[frame, *row] for frame, row in enumerate(values.tolist())]
    write_table(path, ["scorer", *["KneeLandmarks"] * values.shape[1]], heads + rows)
