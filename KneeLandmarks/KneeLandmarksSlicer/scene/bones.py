"""Rigid bones in the scene: meshes from model nodes, and tracked bones that move in the 3D view with the video."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from KneeLandmarksLib.frontend import Floats, InputError

from . import markups
from .planes import Node
from .sequences import Video

if TYPE_CHECKING:
    from KneeLandmarksLib.tracking import BonePoses, Mesh, Skeleton, Tracks

    from ..background.steps import Steps

# A browser refers to its meshes' models and to the nodes that show its last result; a model, to its points.
_MESH, _MOVING, _MESH_POINTS = "KneeLandmarks.Mesh", "KneeLandmarks.MovingBone", "KneeLandmarks.MeshPoints"
# By state: lost, inferred, seen.
_COLOURS = ((0.5, 0.5, 0.5), (1.0, 0.6, 0.1), (0.9, 0.87, 0.75))


def meshes_of(video: Video) -> list[Node]:
    """The models that were added as the video's meshes."""
    return _referred_to(video.browser, _MESH)


def add_mesh(video: Video, model: Node, points: Node) -> None:
    """Make a model a bone of the video, whose points are those of a point list that lies on the model."""
    if not (model and points):
        raise InputError("Choose a model, and a point list with at least three points on it.")
    _read_mesh(model, points)
    model.SetNodeReferenceID(_MESH_POINTS, points.GetID())
    if display := points.GetDisplayNode():  # Over the frames, they would pass for labels.
        display.SetVisibility2D(False)
    if model not in meshes_of(video):
        video.browser.AddNodeReferenceID(_MESH, model.GetID())


def forget_meshes(video: Video) -> None:
    """Track the video without meshes from model nodes."""
    video.browser.RemoveNodeReferenceIDs(_MESH)


def point_names(video: Video) -> list[str]:
    """The names of the points on the video's meshes."""
    lists = (points for model in meshes_of(video) if (points := model.GetNodeReference(_MESH_POINTS)))
    return [name for points in lists for name in markups.labels_of(points)]


def with_meshes(video: Video, skeleton: Skeleton) -> Skeleton:
    """A skeleton with the video's meshes. Each goes to the bone that lists its points, or is a bone of its own."""
    bones, meshes, taken = dict(skeleton.bones), dict(skeleton.meshes), set()
    for model in meshes_of(video):
        mesh = _read_mesh(model, model.GetNodeReference(_MESH_POINTS))
        name = next((bone for bone, points in bones.items() if set(mesh.points_mm) <= set(points)), model.GetName())
        if name in taken:
            raise InputError(f"Two meshes have the name or the points of {name}. Rename one, or its points.")
        bones[name], meshes[name] = tuple(dict.fromkeys([*bones.get(name, ()), *mesh.points_mm])), mesh
        taken.add(name)
    return replace(skeleton, bones=bones, meshes=meshes)


def show_bones(video: Video, tracks: Tracks, skeleton: Skeleton) -> Steps:
    """Replace the last run's bones: a model for each, under a sequence of transforms that plays with the video.

    A bone is orange where its pose is inferred. Where it is lost, it is hidden and has no transform.
    """
    video.check()
    for node in _referred_to(video.browser, _MOVING):
        if node.IsA("vtkMRMLSequenceNode"):
            video.browser.RemoveSynchronizedSequenceNode(node.GetID())
        slicer.mrmlScene.RemoveNode(node)
    video.browser.RemoveNodeReferenceIDs(_MOVING)
    scales = [poses.units_per_mm for poses in tracks.poses.values() if np.isfinite(poses.units_per_mm)]
    units_per_mm = scales[0] if scales else 1.0
    for done, (name, poses) in enumerate(tracks.poses.items()):
        yield "Drawing the bones", done, len(tracks.poses)
        video.check()
        if mesh := skeleton.meshes.get(name):
            surface = _surface(mesh.vertices_mm, mesh.triangles)
        else:
            points = _own_points(tracks, skeleton.bones[name], poses) / units_per_mm
            surface = _surface(points, np.array(list(combinations(range(len(points)), 3)), int).reshape(-1, 3))
        _add_moving_model(video, name, surface, poses, units_per_mm)
    for model in meshes_of(video) if tracks.poses else ():  # They would stand still among the moving ones.
        for node in (model, model.GetNodeReference(_MESH_POINTS)):
            if node:
                node.SetDisplayVisibility(False)
    if tracks.poses and tracks.points_3d is not None:
        _look_at(tracks.points_3d / units_per_mm, tracks.cameras[0].rotation)


def _look_at(points: Floats, axes: Floats) -> None:
    """Show (..., 3) points, which may be NaN, in the 3D views as an X-ray camera with these rows of axes sees them."""
    points = points.reshape(-1, 3)
    if not len(points := points[np.isfinite(points[:, 0])]):
        return
    middle, size = (points.min(axis=0) + points.max(axis=0)) / 2, np.linalg.norm(np.ptp(points, axis=0))
    for node in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        camera = node.GetCamera()
        camera.SetFocalPoint(*middle)
        camera.SetPosition(*(middle - 3 * size * axes[2]))
        camera.SetViewUp(*-axes[1])
        camera.SetParallelScale(0.7 * size)
        node.ResetClippingRange()


def _referred_to(node: Node, role: str) -> list[Node]:
    found = (node.GetNthNodeReference(role, index) for index in range(node.GetNumberOfNodeReferences(role)))
    return [each for each in found if each]


def _read_mesh(model: Node, points: Node) -> Mesh:
    """A model and its points, in the model's own coordinates."""
    from KneeLandmarksLib.tracking import Mesh

    triangles = vtk.vtkTriangleFilter()
    triangles.SetInputData(model.GetPolyData() or vtk.vtkPolyData())
    triangles.Update()
    if not (surface := triangles.GetOutput()).GetNumberOfPolys():
        raise InputError(f"The model {model.GetName()} has no surface.")
    to_model, places = vtk.vtkGeneralTransform(), {}
    if points:
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
            points.GetParentTransformNode(), model.GetParentTransformNode(), to_model
        )
        placed = zip(markups.labels_of(points), markups.read_ras(points).tolist(), strict=True)
        places = {name: to_model.TransformPoint(place) for name, place in placed if np.isfinite(place[0])}
    if len(places) < 3:
        raise InputError(
            f"The model {model.GetName()} needs a list of at least three points on it, each with its own name."
        )
    vertices = np.array(numpy_support.vtk_to_numpy(surface.GetPoints().GetData()), float)
    return Mesh(
        vertices, np.array(numpy_support.vtk_to_numpy(surface.GetPolys().GetConnectivityArray())).reshape(-1, 3), places
    )


def _own_points(tracks: Tracks, names: tuple[str, ...], poses: BonePoses) -> Floats:
    """A bone's points in its own coordinates."""
    assert tracks.points_3d is not None
    frame = int(np.nanargmin(poses.error_px))
    world = tracks.points_3d[frame, [tracks.names.index(name) for name in names]]
    return (world[np.isfinite(world[:, 0])] - poses.matrices[frame, :3, 3]) @ poses.matrices[frame, :3, :3]


def _surface(vertices: Floats, triangles: np.ndarray) -> Node:
    points, cells, surface = vtk.vtkPoints(), vtk.vtkCellArray(), vtk.vtkPolyData()
    points.SetData(numpy_support.numpy_to_vtk(np.ascontiguousarray(vertices, float), deep=True))
    cells.SetData(3, numpy_support.numpy_to_vtk(triangles.ravel(), deep=True, array_type=vtk.VTK_ID_TYPE))
    surface.SetPoints(points)
    surface.SetPolys(cells)
    return surface


def _add_moving_model(video: Video, name: str, surface: Node, poses: BonePoses, units_per_mm: float) -> None:
    prefix = f"{video.frames.GetName()} {name}"
    transforms, looks = video.new_sequence(f"{prefix} poses"), video.new_sequence(f"{prefix} states")
    pose, look = slicer.vtkMRMLLinearTransformNode(), slicer.vtkMRMLModelDisplayNode()
    for index, (matrix, state) in enumerate(zip(poses.matrices.copy(), poses.states.tolist(), strict=True)):
        if state:
            matrix[:3, 3] /= units_per_mm
            pose.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(matrix))
            transforms.SetDataNodeAtValue(pose, video.index_value(index))
        look.SetVisibility(bool(state))
        look.SetColor(*_COLOURS[state])
        looks.SetDataNodeAtValue(look, video.index_value(index))
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", f"{prefix} pose")
    model = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLModelNode", prefix)
    model.SetAndObservePolyData(surface)
    model.CreateDefaultDisplayNodes()
    model.SetAndObserveTransformNodeID(transform.GetID())
    video.browser.AddProxyNode(transform, transforms, False)
    video.browser.AddProxyNode(model.GetDisplayNode(), looks, False)
    video.browser.Modified()  # Slicer then brings the nodes on show up to date.
    for node in (transforms, looks, model, transform):
        video.browser.AddNodeReferenceID(_MOVING, node.GetID())
