"""Track landmarks through one or two X-ray videos, from one labelled frame or, for knees, from none."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from .. import tracking
from ..core.errors import InputError
from ..core.options import IMAGE_OPTIONS
from ..tracking.detectors.knees import are_corrections
from ..tracking.formats.results import check_folder
from .folder_options import add_options
from .progress import Report, add_progress_option, progress
from .summary import print_done


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options of `track`."""
    add = parser.add_argument
    add("views", nargs="+", type=Path, metavar="VIEW", help="one or two: video, DICOM, TIFF stack or folder of frames")
    add("--out", required=True, type=Path, metavar="DIR", help="folder for the results")
    add(
        "--labels",
        action="append",
        type=Path,
        metavar="TABLE",
        help="XMALab or DeepLabCut table; repeat it for a table a view. Without it, knees are tracked",
    )
    add("--bones", type=Path, metavar="FILE", help="names each bone's points and mesh; beads need none")
    add(
        "--calibration",
        nargs=2,
        type=Path,
        metavar="FILE",
        help="MayaCam 2.0 file of each view, for 3D points and poses",
    )
    add(
        "--without-prior",
        action="append",
        choices=tracking.PRIORS,
        default=[],
        help="switch off a prior of the appearance model, which is used from five labelled frames on; repeatable",
    )
    add_options(parser, *IMAGE_OPTIONS)
    add("--model", type=Path, metavar="DIR", help="knee model to use without labels (default: the bundled one)")
    add("--no-overlay", action="store_true", help="do not write overlay.mp4")
    add_progress_option(parser)


def run(arguments: argparse.Namespace) -> int:
    """Track, write the results and say how it went."""
    if arguments.bones and not arguments.labels:
        raise InputError("--bones names labelled points, so it needs --labels.")
    options = {name: getattr(arguments, name, None) for name in IMAGE_OPTIONS}
    views = [tracking.open_frames(path, **options) for path in arguments.views]
    skeleton = tracking.read_skeleton(arguments.bones) if arguments.bones else None
    model = None
    if arguments.model:
        from ..inference.model import Model

        model = Model.load(arguments.model)
    tracker = tracking.Tracker(
        views,
        skeleton=skeleton,
        cameras=[tracking.read_camera(path) for path in arguments.calibration or ()],
        priors=set(tracking.PRIORS) - set(arguments.without_prior),
        model=model,
    )
    labels = tracking.read_labels(arguments.labels, views) if arguments.labels else None
    if labels and model and not are_corrections(labels.names, model):
        raise InputError("--model is for tracking knees, and these labels are of other points. Leave out one of them.")
    inputs = [*arguments.views, *(arguments.labels or ()), *(arguments.calibration or ()), arguments.bones]
    check_folder(arguments.out, filter(None, inputs))
    with staged_progress(arguments.progress) as report:
        tracks = tracker.track(labels, progress=report)
        overlay = not arguments.no_overlay
        tracking.write_results(arguments.out, tracks, views, skeleton=skeleton, overlay=overlay, progress=report)
    lines = summary(tracks, arguments.out)
    if overlay and not find_spec("av"):
        lines.append("There is no overlay video, which needs PyAV. Install the package with its `video` extra.")
    print_done(lines, arguments.progress)
    return 0


@contextmanager
def staged_progress(style: str) -> Iterator[tracking.Progress]:
    """Yield tracking's progress function, which shows each stage in turn in the given style."""
    with ExitStack() as stack:
        shown: dict[str, Report] = {}

        def report(stage: str, done: int, total: int) -> None:
            if stage not in shown:
                stack.close()
                shown.clear()
                shown[stage] = stack.enter_context(progress(style, stage))
            shown[stage](done, total)

        yield report


def summary(tracks: tracking.Tracks, folder: Path) -> list[str]:
    """A few lines on how the tracking went."""
    count, views, points = tracks.states.shape
    shares = ", ".join(
        f"{np.mean(tracks.states == state):.1%} {state.name.lower()}" for state in reversed(tracking.State)
    )
    lines = [f"{points} points through {count} frames in {views} view(s): {shares}."]
    for name, bone in tracks.poses.items():
        if np.isnan(bone.residual_px).all():
            continue
        support, residual_px = np.nanmean(bone.support), np.nanmean(bone.residual_px)
        lines.append(
            f"{name}: {support:.0%} of its edges were found, on average {residual_px:.2f} px from their places."
        )
    # A rigid bone's points are projections of one pose, so their views agree whether it is right or not.
    apart = np.zeros(0) if tracks.reprojection_px is None else tracks.reprojection_px[~tracks.labelled.any(axis=1)]
    if (apart := apart[apart > 1e-4]).size:
        lines.append(f"Mean reprojection error: {apart.mean():.2f} px.")
    if frames := tracks.least_certain_frames()[:5]:
        lines.append(f"Least certain frames: {', '.join(str(frame + 1) for frame in frames)}.")
    return [*lines, *tracks.notes, f"Results are in {folder}."]
