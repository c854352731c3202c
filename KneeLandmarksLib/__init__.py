"""Anatomical landmarks and joint-space widths from knee radiographs."""

__version__ = "0.1.0"
