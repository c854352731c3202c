"""The anatomy and gait of a quail-like bird on a treadmill. Millimetres; x forward, y up, z to its right."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ...core.geometry import Floats
from ..points import Skeleton

SIDES = ("left", "right")
_TORSO = {
    "pelvis_rear": (-24.0, 6.0, 0.0),
    "pelvis_front": (22.0, 15.0, 0.0),
    "neck_base": (72.0, 17.0, 0.0),
    "furcula": (82.0, -16.0, 0.0),
    "keel_rear": (34.0, -30.0, 0.0),
    "left_hip": (0.0, 0.0, -11.0),
    "right_hip": (0.0, 0.0, 11.0),
}
LIMB_POINTS = tuple(f"{side}_{joint}" for side in SIDES for joint in ("knee", "ankle", "foot"))
NAMES = (*_TORSO, *LIMB_POINTS)
SKELETON = Skeleton(
    {
        f"{side}_{bone}": (f"{side}_{proximal}", f"{side}_{distal}")
        for side in SIDES
        for bone, proximal, distal in (("tibiotarsus", "knee", "ankle"), ("tarsometatarsus", "ankle", "foot"))
    },
    tuple(_TORSO),
)


@dataclass(frozen=True, eq=False)
class Capsule:
    """A rod with round ends. It attenuates by `density` a millimetre; a hollow one only outside `bore` radii."""

    start: Floats
    end: Floats
    radius: float
    density: float
    bore: float = 0.0


@dataclass(frozen=True, eq=False)
class Posture:
    """The animal at one instant: its landmarks (points, 3) in the order of NAMES, its bones and its soft tissue."""

    landmarks: Floats
    bones: list[Capsule]
    tissue: list[Capsule]


class Animal:
    """One individual. Its motion repeats after `strides` strides of `stride_frames`, which all differ."""

    def __init__(self, seed: int, stride_frames: int = 150, strides: int = 2) -> None:
        random = np.random.default_rng(seed)
        self.stride_frames, self.period_frames = stride_frames, stride_frames * strides
        self._lengths = np.array([43.0, 60.0, 43.0]) * random.uniform(0.93, 1.05, 3)
        self._swing = random.uniform(0.88, 1.12, (2, 3))
        self._lean = random.normal(0, 3, (2, 3))
        self._start = random.uniform(-0.3, 0.3)
        self._phases = random.uniform(0, 2 * np.pi, 16)
        self._organs = [
            (random.uniform((-15, -24, -16), (72, 8, 16)), random.normal(0, 6, 3), random.uniform(2, 8), density)
            for density in random.choice([-0.009, 0.007], 26)
        ]
        self._grit = random.normal((22, -14, 3), 4, (9, 3))

    def posture(self, frame: float) -> Posture:
        """Where everything is in this frame."""
        slow = 2 * np.pi * frame / self.period_frames
        wander = np.sin(slow + self._phases)
        stride = 2 * np.pi * frame / self.stride_frames + self._start + 0.15 * wander[0]
        # The animal drops back on the belt until its feet leave the field, and catches up again.
        origin = np.array([-38 - 58 * np.sin(slow), 50 + 3 * np.cos(2 * stride) + 2 * wander[1], 5 * wander[2]])
        turn = Rotation.from_euler(
            "xyz", [4 * np.sin(stride), 7 * wander[3], 2 * np.sin(2 * stride) + 3 * wander[4]], degrees=True
        ).as_matrix()

        def place(point: Floats | tuple[float, float, float]) -> Floats:
            return origin + turn @ np.asarray(point)

        points = {name: place(point) for name, point in _TORSO.items()}
        points["keel_rear"] = points["keel_rear"] + (0, 0.8 * np.sin(3 * slow), 0)  # breathing
        bones, tissue = _trunk(points, turn)
        bones += [Capsule(place(stone), place(stone), 1.1, 0.07) for stone in self._grit]
        tissue.append(Capsule(place((2, -8, 0)), place((58, -8, 0)), 30, 0.015))
        tissue.append(Capsule(points["neck_base"], place((105, 45, 0)), 10, 0.015))
        tissue += [Capsule(place(at), place(at + run), radius, mu) for at, run, radius, mu in self._organs]
        for index, side in enumerate(SIDES):
            phase, outward = stride + np.pi * index, 2 * index - 1
            swing = np.array(
                [
                    13 * np.cos(phase - 0.2),
                    27 * np.cos(phase + 0.25) + 5 * np.sin(2 * phase),
                    40 * np.cos(phase + 0.55) + 9 * np.sin(2 * phase + 0.6),
                ]
            )
            pitch = (48, -38, 14) + self._lean[index] + swing * self._swing[index] * (1 + 0.1 * wander[5 + index])
            splay = outward * (np.array([14, -7, -6]) + 5 * np.sin(phase) + 3 * wander[7 + index])
            joints = [points[f"{side}_hip"]]
            for length, forward, out in zip(self._lengths, np.radians(pitch), np.radians(splay), strict=True):
                along = np.array([np.sin(forward) * np.cos(out), -np.cos(forward) * np.cos(out), np.sin(out)])
                joints.append(joints[-1] + length * turn @ along)
            points |= dict(zip((f"{side}_knee", f"{side}_ankle", f"{side}_foot"), joints[1:], strict=True))
            leg_bones, leg_tissue = _leg(joints, curl=0.8 * max(0.0, -np.sin(phase)) ** 2)
            bones += leg_bones
            tissue += leg_tissue
        return Posture(np.array([points[name] for name in NAMES]), bones, tissue)


def _trunk(points: dict[str, Floats], turn: Floats) -> tuple[list[Capsule], list[Capsule]]:
    rear, front, neck, furcula, keel = (points[name] for name in list(_TORSO)[:5])
    bones = [Capsule(rear, front, 3.0, 0.022), Capsule(keel, furcula, 2.0, 0.03), Capsule(furcula, neck, 1.5, 0.04)]
    for share in np.linspace(0.1, 1, 7):
        vertebra = front + share * (neck - front)
        bones.append(Capsule(vertebra - turn @ (2.5, 0, 0), vertebra, 2.6, 0.025))
        if 0.2 < share < 0.9:
            bones += [Capsule(vertebra, vertebra + turn @ (-9, -24, z), 0.7, 0.04) for z in (-17, 17)]
    for side in SIDES:
        hip = points[f"{side}_hip"]
        bones += [Capsule(hip, rear, 1.3, 0.03), Capsule(hip, hip, 3.4, 0.025)]
    return bones, [Capsule(rear, rear + turn @ (-14, 2, 0), 7, 0.015)]


def _leg(joints: list[Floats], curl: float) -> tuple[list[Capsule], list[Capsule]]:
    hip, knee, ankle, foot = joints
    shin, shank = ankle - knee, foot - ankle
    sideways = np.array([0.0, 0.0, 1.0])
    ahead, behind = np.cross(sideways, shin) / np.linalg.norm(shin), np.cross(shank, sideways) / np.linalg.norm(shank)
    bones = [
        Capsule(hip, knee, 2.1, 0.055, bore=0.65),
        Capsule(knee, ankle, 2.0, 0.055, bore=0.65),
        Capsule(ankle, foot, 1.7, 0.055, bore=0.6),
        Capsule(knee - 1.2 * sideways, knee + 1.2 * sideways, 3.7, 0.016),
        Capsule(knee + 3.5 * ahead + 0.04 * shin, knee + 1.5 * ahead + 0.2 * shin, 1.2, 0.03),
        Capsule(knee - 3.5 * ahead + 0.05 * shin, knee - 2.4 * ahead + 0.55 * shin, 0.6, 0.05),
        Capsule(ankle - sideways, ankle + sideways, 3.1, 0.018),
        Capsule(ankle + 2.6 * behind + 0.07 * shank, ankle + 1.5 * behind + 0.2 * shank, 1.2, 0.03),
        Capsule(foot - 1.5 * sideways, foot + 1.5 * sideways, 2.3, 0.022),
    ]
    for spread in (-0.45, 0.0, 0.45):
        toe = foot + 21 * np.array([np.cos(0.15 + 2 * curl), -np.sin(0.15 + 2 * curl), spread])
        bones.append(Capsule(foot, toe, 0.8, 0.04))
    tissue = [
        Capsule(hip, knee, 10, 0.008),
        Capsule(knee + 0.1 * shin, knee + 0.4 * shin, 8.5, 0.012),
        Capsule(knee + 0.4 * shin, ankle, 4.2, 0.012),
        Capsule(ankle, foot, 3.0, 0.012),
    ]
    return bones, tissue
