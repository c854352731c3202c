"""Making labels, without a user interface and without torch."""

from ..core.scheme import Scheme
from ..files.inputs import Input, file_key, find_inputs
from .folder import LabelFolder
from .queue import Queue
from .ranking import ImageScore, offered, score_image
from .structures import FEWEST_POINTS, Structure, can_guess, is_inside, parse_scheme

__all__ = [
    "FEWEST_POINTS",
    "ImageScore",
    "Input",
    "LabelFolder",
    "Queue",
    "Scheme",
    "Structure",
    "can_guess",
    "file_key",
    "find_inputs",
    "is_inside",
    "offered",
    "parse_scheme",
    "score_image",
]
