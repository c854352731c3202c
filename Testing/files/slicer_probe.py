"""Runs in a process of its own and asks Slicer's real readers. Usage: slicer_probe.py JOBS.json ANSWERS.json

A job has `markups`, and perhaps an `image`, `moves` and `save_to`. The answer has each node's points in RAS, the
same in the image's IJK, and the image's grey value under them.
"""

import json
import sys
from pathlib import Path

import slicer
import vtk


def start():
    scene, application, logics = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic(), {}
    application.SetMRMLScene(scene)
    application.GetColorLogic().SetMRMLScene(scene)
    application.SetModuleLogic("Colors", application.GetColorLogic())
    for name in ("Volumes", "Markups"):
        logic = logics[name] = getattr(slicer, f"vtkSlicer{name}Logic")()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
        application.SetModuleLogic(name, logic)
    return scene, application, logics


def load_markups(scene, logic, path):
    before = set(scene.GetNodesByClass("vtkMRMLMarkupsNode"))
    logic.LoadMarkups(path)
    return [node for node in scene.GetNodesByClass("vtkMRMLMarkupsNode") if node not in before]


def answer(scene, logics, job):
    result, to_ijk, volume = {"nodes": []}, vtk.vtkMatrix4x4(), None
    if "image" in job:
        single_file = 4
        volume = logics["Volumes"].AddArchetypeVolume(job["image"], "image", single_file)
        if volume is None:
            return {"unreadable": True}
        volume.GetRASToIJKMatrix(to_ijk)
    nodes = load_markups(scene, logics["Markups"], job["markups"])
    for node, index, shift in job.get("moves", ()):
        if shift is None:
            nodes[node].UnsetNthControlPointPosition(index)
        else:
            position = nodes[node].GetNthControlPointPosition(index)
            nodes[node].SetNthControlPointPosition(index, *(a + b for a, b in zip(position, shift, strict=True)))
    for node in nodes:
        indices = range(node.GetNumberOfControlPoints())
        ijk = [to_ijk.MultiplyPoint([*node.GetNthControlPointPosition(i), 1])[:3] for i in indices]
        result["nodes"].append(
            {
                "name": node.GetName(),
                "type": node.GetMarkupType(),
                "colour": node.GetDisplayNode().GetSelectedColor(),
                "file": node.GetStorageNode() and node.GetStorageNode().GetFileName(),
                "labels": [node.GetNthControlPointLabel(i) for i in indices],
                "placed": [node.GetNthControlPointPositionStatus(i) == node.PositionDefined for i in indices],
                "ijk": ijk,
            }
        )
        if "save_to" in job and (job["suffix"] != ".fcsv" or node.GetMarkupType() == "Fiducial"):
            kind = "Fiducial" if job["suffix"] == ".fcsv" else "Json"
            storage = scene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}StorageNode")
            storage.SetCoordinateSystem(storage.CoordinateSystemRAS if job.get("ras") else storage.CoordinateSystemLPS)
            storage.SetFileName(str(Path(job["save_to"], node.GetName() + job["suffix"])))
            storage.WriteData(node)
    for node in [*nodes, *([volume] if volume else [])]:
        scene.RemoveNode(node)
    return result


if __name__ == "__main__":
    scene, application, logics = start()
    jobs = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    answers = {name: answer(scene, logics, job) for name, job in jobs.items()}
    Path(sys.argv[2]).write_text(json.dumps(answers), encoding="utf-8")
