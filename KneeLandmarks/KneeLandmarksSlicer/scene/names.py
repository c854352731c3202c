"""Node names that stay apart as file names.

Slicer's Save dialog writes a file for each node and names it after the node, so two nodes of one name share one file.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import count

import slicer

from .planes import Node

# The Save dialog drops these characters from a name.
_DROPPED = re.compile(r"[^-\w .()$!~#'%^{}]", re.ASCII)


def keep_apart(ours: Collection[Node], kind: str = "vtkMRMLDisplayableNode") -> None:
    """Add a number to the name of each of our nodes that would be saved into the file of another node of its class."""
    if not ours:
        return
    ours, nodes = set(ours), slicer.util.getNodesByClass(kind)
    taken = {"", *(_file_stem(node.GetName()) for node in nodes if node not in ours)}
    for node in filter(ours.__contains__, nodes):
        if _file_stem(name := node.GetName()) in taken:
            numbered = (f"{name} ({number})" for number in count(2))
            node.SetName(name := next(each for each in numbered if _file_stem(each) not in taken))
        taken.add(_file_stem(name))


def _file_stem(name: str | None) -> str:
    """In lower case, since Windows and macOS take two names that differ only in case for one file."""
    return _DROPPED.sub("", name or "").strip().lower()
