"""Finds the places where tracks that grew from two labels meet without joining, and undoes the likely mistake."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from .motion import GATE
from .track_graph import End, Track, TrackGraph

_BEYOND_DOUBT = 0.9995  # A link this certain stays: the leap is then real, as at a cut in the video.


def find_breaks(track: Track) -> list[tuple[int, int]]:
    """The placed frames on either side of each leap that no link has made."""
    linked = np.zeros(len(track.rows), bool)
    for frame, crossed, _ in track.links:
        linked[min(frame, crossed[-1]) : max(frame, crossed[-1])] = True
    breaks = []
    for before, after in pairwise(np.flatnonzero(track.placed).tolist()):
        if not linked[before]:
            (here, dynamics), there = track.motion_at(before, 1), track.motion_at(after, -1)[0]
            if dynamics.mismatch(here, there.reversed())[0] > GATE:
                breaks.append((before, after))
    return breaks


def undo_to_weakest_links(graph: TrackGraph) -> tuple[list[End], list[End]]:
    """At each break, undo the side with the most doubtful link back to it.

    Returns the ends that get the first try at each stretch, and then those that were undone.
    """
    opposite, undone = [], []
    for track in graph.tracks:
        for before, after in find_breaks(track):
            chain = []
            for frame, direction in ((before, 1), (after, -1)):
                for start, crossed, certainty in reversed(track.links):
                    if crossed[-1] == frame and crossed[0] - start == direction:
                        chain.append((certainty, start, direction))
                        frame = start
            if chain and min(chain)[0] < _BEYOND_DOUBT:
                _, start, direction = min(chain)
                graph.clear(track, np.arange(start + 1, before + 1) if direction > 0 else np.arange(after, start))
                opposite.append((track, after if direction > 0 else before, -direction))
                undone.append((track, start, direction))
    return opposite, undone
