"""The knee's examination, carried on along the leg. Stored records call it `knee`, as they always have."""

from __future__ import annotations

from ..knee import KneeExamination


class LegExamination(KneeExamination):
    """The usual examination of any model that places KNEEL's 16 landmarks."""
