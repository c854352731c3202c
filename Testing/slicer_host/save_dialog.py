"""What Slicer's Save dialog does by default: a `.mrml` file, and a file for each node that is named after the node."""

import re

import slicer


def save(folder):
    """Nodes whose names give the same file write over each other. Letter case is ignored, as on Windows and macOS."""
    folder.mkdir(parents=True, exist_ok=True)
    scene = slicer.mrmlScene
    scene.SetRootDirectory(str(folder))
    for node in slicer.util.getNodesByClass("vtkMRMLStorableNode"):
        if node.GetSaveWithScene() and not node.GetHideFromEditors() and node.AddDefaultStorageNode():
            _write(node, folder)
    assert scene.Commit(str(folder / "scene.mrml"))
    return folder / "scene.mrml"


def _write(node, folder):
    if storage := node.GetStorageNode():
        name = re.sub(r"[^-\w .()$!~#'%^{}]", "", node.GetName(), flags=re.ASCII).strip().lower()
        storage.ResetFileNameList()
        storage.SetFileName(str(folder / f"{name}.{storage.GetDefaultWriteFileExtension()}"))
        assert storage.WriteData(node)
