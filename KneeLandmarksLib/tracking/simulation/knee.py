"""A knee that bends and twists between two oblique beams, while the other leg swings through the field.

Its bones are not round, they turn out of both image planes, and they overlap each other, the patella and the other
leg. Millimetres; x forward, y up, z to the side.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ...core.geometry import Floats
from ..cameras import Camera
from ..points import Mesh, Skeleton
from ..rigid.poses import Pose
from .animal import Capsule
from .recording import Recording

# A bone's cross-sections from the joint on: the height, the middle's place forward, the half-depth and half-width,
# and how deep the notch is behind, as a share.
_SECTIONS = {
    "femur": [(-22, 0, 3, 14, 0.3), (-19, 0, 16, 30, 0.6), (-10, 0, 27, 37, 0.6), (2, 0, 31, 38, 0.55),
              (14, 2, 29, 37, 0.5), (22, 9, 19, 32, 0.15), (45, 10, 15, 21, 0), (80, 11, 14, 15, 0),
              (210, 14, 13, 13, 0)],
    "tibia": [(0, 0, 19, 32, 0.2), (-3, 0, 24, 37, 0.25), (-12, 0, 24, 36, 0.2), (-24, 5, 20, 27, 0),
              (-42, 9, 19, 18, 0), (-65, 7, 14, 14, 0), (-210, 5, 11, 11, 0)],
}  # fmt: skip
# Each point lies on the surface, at a height and an angle in degrees from the front.
_POINTS = {
    "femur": {"trochlea": (16, 10), "condyle_left": (12, 135), "condyle_right": (12, -135), "distal": (-19, 80)},
    "tibia": {"tuberosity": (-42, 0), "rim_left": (-3, 125), "rim_right": (-3, -125), "rim_front": (-3, 10)},
}
# Attenuation for a millimetre of spongy bone, of cortex, of metal and of soft tissue.
_SPONGY, _CORTEX, _METAL, _TISSUE = 0.005, 0.03, 0.08, 0.006
# Metal reaches this far from each bone's origin.
_METAL_MM = 46
_RAYS = 60


@dataclass(frozen=True, eq=False)
class _Bone:
    """A solid of (n, 5) `sections`, rising in height, with `bumps` of (amplitude, waves round, waves along, phase)."""

    sections: Floats
    bumps: Floats

    def at(self, heights: Floats, angles: Floats, depth: Floats | float = 1.0) -> Floats:
        """(..., 3) points at these heights and angles, a share `depth` of the way from the middle to the surface."""
        forward, deep, wide, notch = (np.interp(heights, self.sections[:, 0], column) for column in self.sections.T[1:])
        cos, sin = np.cos(angles), np.sin(angles)
        radius = depth * (np.abs(cos) ** 2.8 + np.abs(sin) ** 2.8) ** (-1 / 2.8) * (1 - notch * np.exp(-14 * (1 + cos)))
        for amplitude, around, along, phase in self.bumps:
            radius = radius * (1 + amplitude * np.sin(around * angles + along * heights + phase))
        return np.stack(np.broadcast_arrays(forward + deep * radius * cos, heights, wide * radius * sin), axis=-1)

    def surface(self, reach_mm: float = np.inf, *, marrow: bool = False) -> tuple[Floats, np.ndarray]:
        """The vertices and triangles of the closed surface of the part within `reach_mm` of the origin's height.

        The `marrow` is what lies inside the cortex, which is thin at the joint and thick in the shaft.
        """
        low, high = self.sections[[0, -1], 0].clip(-reach_mm, reach_mm) + marrow * np.array([0.8, -0.8])
        heights = np.concatenate([[low], np.linspace(low, high, int(high - low) // 2 + 1), [high]])[:, None]
        depth = np.pad(1 - marrow * (0.03 + np.minimum(np.abs(heights[1:-1]), 90) / 330), ((1, 1), (0, 0)))
        vertices = self.at(heights, np.arange(_RAYS) * 2 * np.pi / _RAYS, depth)
        here = np.arange(len(heights) * _RAYS).reshape(-1, _RAYS)
        beside = np.roll(here, -1, axis=1)
        corners = ((here[:-1], here[1:], beside[1:]), (here[:-1], beside[1:], beside[:-1]))
        return vertices.reshape(-1, 3), np.concatenate([np.stack(half, axis=-1).reshape(-1, 3) for half in corners])


def thickness(vertices: Floats, triangles: np.ndarray, camera: Camera) -> Floats:
    """The length of each pixel's ray inside a closed surface, whose (n, 3) `vertices` are in the world.

    It is the sum of the distances to the triangles that face away, less those to the others. Along a row of pixels,
    each triangle's share sets in at one of its sides and ends at another, and a running sum fills in between.
    """
    rows, columns = camera.shape
    corners = np.column_stack([camera.project(vertices), np.linalg.norm(vertices - camera.source, axis=1)])[triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    corners, normals = (values[np.abs(normals[:, 2]) > 1e-6] for values in (corners, normals))
    planes = np.column_stack([-normals[:, :2], (normals * corners[:, 0]).sum(axis=1)]) / normals[:, 2:]
    starts, ends = corners.reshape(-1, 3), np.roll(corners, 1, axis=1).reshape(-1, 3)
    first, last = (np.ceil(points[:, 1]).clip(0, rows).astype(int) for points in (starts, ends))
    counts = np.abs(last - first)
    side = np.repeat(np.arange(len(counts)), counts)
    y = np.minimum(first, last)[side] + np.arange(len(side)) - (np.cumsum(counts) - counts)[side]
    run = ends[side] - starts[side]
    x = np.ceil(starts[side, 0] + (y - starts[side, 1]) * run[:, 0] / run[:, 1]).clip(0, columns).astype(int)
    per_x, per_y, constant = planes[side // 3].T * np.sign(run[:, 1])
    slope, level = (
        np.bincount(y * (columns + 1) + x, values, rows * (columns + 1)).reshape(rows, -1).cumsum(axis=1)[:, :-1]
        for values in (per_x, constant + per_y * y)
    )
    return np.abs(level + slope * np.arange(columns))


class KneeRecording(Recording):
    """`count` frames in which the knee bends by `flexion_degrees` and back by a third of that.

    With `metal`, the ends of both bones are opaque, as implants are, and the meshes are those of the metal.
    """

    names = tuple(name for points in _POINTS.values() for name in points)
    skeleton = Skeleton({bone: tuple(points) for bone, points in _POINTS.items()})
    view_degrees = ((6.0, -33.0), (-4.0, 30.0))

    def __init__(
        self,
        seed: int,
        count: int = 130,
        shape: tuple[int, int] = (768, 768),
        *,
        metal: bool = False,
        flexion_degrees: float = 100,
    ) -> None:
        super().__init__(seed, count, shape)
        random = np.random.default_rng([seed, 3])
        self._metal, self._flexion_degrees, self._phases = metal, flexion_degrees, random.uniform(0, 2 * np.pi, 6)
        self._bones = {
            name: _Bone(
                np.array(sorted(sections), float) * np.append(1, random.uniform(0.92, 1.08, 4)),
                np.column_stack([np.full(4, 0.03), range(1, 5), random.normal(0, 0.08, 4), random.uniform(0, 7, 4)]),
            )
            for name, sections in _SECTIONS.items()
        }
        self._points = {
            name: {
                point: self._bones[name].at(np.array(height), np.radians(angle))
                for point, (height, angle) in points.items()
            }
            for name, points in _POINTS.items()
        }

    @cached_property
    def skeleton_with_meshes(self) -> Skeleton:
        """The bones with their surfaces, which stop short of the shafts' ends as a CT of the knee does."""
        reach_mm = _METAL_MM if self._metal else 100
        meshes = {
            name: Mesh(*bone.surface(reach_mm), {point: place.tolist() for point, place in self._points[name].items()})
            for name, bone in self._bones.items()
        }
        return Skeleton(self.skeleton.bones, meshes=meshes)

    def poses(self, frame: int) -> dict[str, Pose]:
        """The true pose of each bone."""
        time = frame / max(self.count - 1, 1)
        flexion = self._flexion_degrees * np.sin(2.19 * time) ** 2
        sway = np.sin(np.array([5, 7, 9, 4, 11, 6]) * time + self._phases) * self._flexion_degrees / 100
        leg = Rotation.from_euler("yx", [9 * sway[0], 3 * sway[1]], degrees=True)
        femur = leg * Rotation.from_euler("z", 0.7 * flexion, degrees=True)
        tibia = leg * Rotation.from_euler("yz", [0.15 * flexion + 3 * sway[2], -0.3 * flexion], degrees=True)
        origin = np.array([0.25 * flexion + 14 * sway[3], 12 + 7 * sway[4], 10 * sway[5]])
        plateau = origin + tibia.apply([0.05 * flexion, -25 - 0.09 * flexion, 0])
        return {"femur": Pose(femur.as_matrix(), origin), "tibia": Pose(tibia.as_matrix(), plateau)}

    @cached_property
    def truth_3d(self) -> Floats:
        """(frames, points, 3), in millimetres."""
        return np.array(
            [
                [
                    pose.to_world(point)
                    for bone, pose in self.poses(frame).items()
                    for point in self._points[bone].values()
                ]
                for frame in range(self.count)
            ]
        )

    @cached_property
    def _solids(self) -> list[tuple[str, Floats, np.ndarray, float]]:
        """Closed surfaces, each with its bone and the attenuation that it adds inside."""
        solids = []
        for name, bone in self._bones.items():
            solids += [(name, *bone.surface(), _CORTEX), (name, *bone.surface(marrow=True), _SPONGY - _CORTEX)]
            solids += [(name, *bone.surface(_METAL_MM), _METAL)] * self._metal
        return solids

    def _optical_depth(self, frame: int, camera: Camera) -> np.ndarray:
        femur, tibia = (poses := self.poses(frame)).values()

        def capsule(pose: Pose, start: tuple[float, ...], end: tuple[float, ...], *rest: float) -> Capsule:
            return Capsule(pose.to_world(np.array(start)), pose.to_world(np.array(end)), *rest)

        swing = Rotation.from_euler("z", 25 - 50 * frame / self.count, degrees=True).as_matrix()
        other_leg = Pose(swing, np.array([640 * frame / self.count - 330, 0, -120]))
        patella = Pose(tibia.rotation, femur.origin)
        bones = [
            capsule(patella, (42, 6, 0), (39, 22, 0), 11, 0.012),
            capsule(tibia, (-16, -22, 30), (-12, -200, 24), 6, _CORTEX, 0.55),
            capsule(other_leg, (0, -250, 0), (0, 250, 0), 14, _CORTEX, 0.7),
        ]
        tissue = [
            capsule(femur, (2, 0, 0), (0, 260, 0), 58, _TISSUE),
            capsule(tibia, (-12, -35, 0), (-20, -260, 0), 50, _TISSUE),
            capsule(other_leg, (-10, -250, 0), (-10, 250, 0), 50, _TISSUE),
        ]
        solid = sum(
            attenuation * thickness(poses[name].to_world(vertices), triangles, camera)
            for name, vertices, triangles, attenuation in self._solids
        )
        blurred = ndimage.gaussian_filter(np.asarray(solid, np.float32), self.shape[1] / 700)
        return self._depth_of_capsules(bones, tissue, camera) + blurred
