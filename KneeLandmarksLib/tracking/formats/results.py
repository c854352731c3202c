"""The folder that `track` writes."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ...core.errors import InputError
from ...core.quantity import columns_of
from ...examinations.knee import KneeExamination
from ...files.outputs import Outputs
from ...files.tables import first_words, write_table
from ..frames import Frames, Progress, quiet
from ..points import Skeleton, State, Tracks
from ..rigid.motion import motions_of
from .pictures import write_motion_plot, write_overlay, write_trajectories, write_widths
from .point_tables import camera_numbers, deeplabcut_turn, write_deeplabcut, write_xmalab, write_xmalab_2d
from .pose_tables import write_motions, write_poses

_log = logging.getLogger(__name__)

FILES = (
    *("tracks.csv", "confidence.csv", "deeplabcut_view1.csv", "deeplabcut_view2.csv", "tracks_3d.csv"),
    *("reprojection_errors.csv", "joint_space.csv", "joint_space.png", "trajectories.png", "overlay.mp4"),
    *("poses.csv", "relative_motion.csv", "relative_motion.png"),
)
_CONFIDENCE_COLUMNS = ("frame", "view", "point", "x_px", "y_px", "state", "confidence")


def check_folder(folder: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a folder that cannot be made, or where results would replace an input or a file that is not ours."""
    for path in inputs:
        if path.exists() and any(own.exists() and own.samefile(path) for own in (folder, *(folder / f for f in FILES))):
            raise InputError(f"The results would be written over or into {path}. Choose another folder.")
    taken = [name for name in FILES if (folder / name).exists()]
    if taken and not set(_CONFIDENCE_COLUMNS) <= first_words(folder / "confidence.csv"):
        raise InputError(f"{folder} has a {taken[0]} of its own, which would be lost. Choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The folder {folder} cannot be made: {error.strerror}.") from None


def write_results(
    folder: str | os.PathLike[str],
    tracks: Tracks,
    views: Sequence[Frames],
    *,
    skeleton: Skeleton | None = None,
    overlay: bool = True,
    progress: Progress = quiet,
) -> list[Path]:
    """Write the tables, the plots and, if PyAV is installed, the overlay video. Returns the files written.

    `folder` gets the `tracks` of these `views`. The video draws the bones and meshes of `skeleton`, and is left out
    unless `overlay`. `progress` is told of each of its frames.

    What an earlier run wrote and this one does not is removed. A file that a person edited is kept in `set_aside/`.
    """
    folder, names, points_px = Path(folder), tracks.names, tracks.points_px
    outputs, written = Outputs(folder), []

    def write(name: str, writer: Callable[..., object], *arguments: object, **options: object) -> None:
        with outputs.replacing(name) as path:
            writer(path, *arguments, **options)
        written.append(folder / name)

    check_folder(folder)
    rows = (
        (frame + 1, view + 1, names[point], *points_px[frame, view, point], State(int(state)).name.lower(), confidence)
        for ((frame, view, point), state), confidence in zip(
            np.ndenumerate(tracks.states), tracks.confidence.flat, strict=True
        )
    )
    # This comes first, since it marks the folder as ours.
    write("confidence.csv", write_table, _CONFIDENCE_COLUMNS, rows)
    write("tracks.csv", write_xmalab_2d, names, points_px, camera_numbers(views))
    for number, view in enumerate(views):
        as_shown_there = deeplabcut_turn(view).to_stored(points_px[:, number], view.shape)
        write(f"deeplabcut_view{number + 1}.csv", write_deeplabcut, names, as_shown_there, tracks.confidence[:, number])
    if tracks.points_3d is not None and tracks.reprojection_px is not None:
        write("tracks_3d.csv", write_xmalab, [f"{name}_{axis}" for name in names for axis in "XYZ"], tracks.points_3d)
        write("reprojection_errors.csv", write_xmalab, names, tracks.reprojection_px)
    if tracks.poses:
        write("poses.csv", write_poses, tracks.poses)
    if motions := motions_of(tracks.poses):
        write("relative_motion.csv", write_motions, motions)
        write("relative_motion.png", write_motion_plot, motions)
    if tracks.measurements:
        quantities, sized = KneeExamination.quantities, all(view.spacing for view in views)
        columns = ("frame", "view", "knee", "side", "status", "reasons", *columns_of(quantities), "edited")
        write("joint_space.csv", write_table, columns, tracks.measurements, decimals=5)
        main = [each.column(sized=sized).name for each in quantities if each.short_title and each.kind == "length"]
        write("joint_space.png", write_widths, tracks, main)
    write("trajectories.png", write_trajectories, tracks)
    for name in FILES:
        if folder / name not in written:
            outputs.remove(name)
            if (folder / name).exists():  # It is not in the ledger, and would pass for a result of this run.
                (folder / name).rename(outputs.aside(name))
    if overlay and find_spec("av"):
        write("overlay.mp4", write_overlay, tracks, views, skeleton or Skeleton(), progress)
    for notice in outputs.notices:
        _log.warning("%s", notice)
    return written
