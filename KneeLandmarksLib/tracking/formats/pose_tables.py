"""Tables of the rigid bones' poses, and of their motion against each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import itemgetter
from pathlib import Path

from ...files.tables import write_table
from ..points import BonePoses, State
from ..rigid.motion import RelativeMotion, cardan_angles

_ANGLES = ("rx_deg", "ry_deg", "rz_deg")
_POSE_COLUMNS = (
    *("frame", "bone", "state", "x", "y", "z", *_ANGLES, "expected_error_px"),
    *("support_view1", "support_view2", "residual_view1_px", "residual_view2_px"),
    *(f"r{row}{column}" for row in "123" for column in "123"),
)
_MOTION_COLUMNS = ("frame", "bone", "against", "state", *_ANGLES, "turned_deg", "x", "y", "z", "unit")


def write_poses(path: Path, poses: Mapping[str, BonePoses]) -> None:
    """Write a row for each bone in each frame: its origin, its rotation as angles and as a matrix, and its fit."""
    rows = []
    for name, bone in poses.items():
        for frame, (matrix, angles) in enumerate(
            zip(bone.matrices, cardan_angles(bone.matrices[:, :3, :3]), strict=True)
        ):
            fit = (bone.error_px[frame], *bone.support[frame], *bone.residual_px[frame])
            rows.append(
                (frame + 1, name, _word(bone.states[frame]), *matrix[:3, 3], *angles, *fit, *matrix[:3, :3].flat)
            )
    write_table(path, _POSE_COLUMNS, sorted(rows, key=itemgetter(0)), decimals=6)


def write_motions(path: Path, motions: Sequence[RelativeMotion]) -> None:
    """Write a row for each pair of bones in each frame."""
    rows = [
        (
            frame + 1,
            each.bone,
            each.reference,
            _word(state),
            *each.angles_deg[frame],
            each.turned_deg[frame],
            *each.translation[frame],
            each.unit,
        )
        for each in motions
        for frame, state in enumerate(each.states)
    ]
    write_table(path, _MOTION_COLUMNS, sorted(rows, key=itemgetter(0)))


def _word(state: int) -> str:
    return State(int(state)).name.lower()
