"""Knees and tracks as MRML nodes. All state is on the nodes, so a saved scene holds everything."""
