"""What a graphical front end, such as the Slicer module, builds on. Importing it needs only Slicer's packages.

Besides this module, a front end uses only `cohort.review`, `cohort.reading`, `cohort.verdicts`,
`results.withdrawal`, `labelling`, `training.watching`, `tracking` and `cli`.
"""

from .analysis import analyse, read_again
from .bundled import SAMPLE
from .cohort.cutout import Cutout, cut_out, pixel_sizes_mm
from .core.errors import InputError
from .core.finding import ALIGNMENT, COMPARTMENTS, JOINT_FINDINGS, LANDMARKS, REJECTED, Finding, Verdict
from .core.geometry import Floats
from .core.knee import MAIN_PART, Knee, Reason
from .core.options import IMAGE_OPTIONS, POLARITIES, ImageOptions, Polarity
from .core.osteotomy import Osteotomy
from .core.quantity import Column, Quantity
from .core.radiograph import Orientation, Radiograph, Side, Spacing, pixel_digest, same_picture, sampled_digest
from .core.scheme import MEASUREMENT_KINDS, Measurement, Scheme
from .examinations import (
    editing,
    examination_for,
    examination_named,
    examination_of,
    findings,
    grades,
    own,
    quantities_of,
    questions,
    register,
)
from .examinations.differences import changes, curve_names, merge, moved_points
from .examinations.examination import Examination, Line, Style
from .examinations.leg import words as leg_words
from .export.one_image import EXPORT_FORMATS, export_paths, export_record
from .files import coordinates
from .files.formats import image_format
from .files.images import grey_values, read_metadata, read_radiograph
from .files.limits import check_single_image
from .files.markups import SIDE_COLOURS, read_markups
from .files.metadata import Metadata
from .files.raw_films import LinearResponse
from .files.result_names import DATABASE_FILE
from .files.schemes import parse_measurement, read_measurements, write_measurements
from .inference.card import read_card
from .inference.model import Model
from .measurement.calibration import calibrate_by_marker, pixel_size, with_options
from .measurement.edge_following import follow_edge
from .measurement.leg.osteotomy import RESEARCH_ONLY, Correction, plan_osteotomy
from .measurement.regions import LAYERS, REGIONS, label_map, region_polygons
from .record import codec, migration
from .record.reading import ADDED, Rejection
from .record.record import Limb, Record
from .results.options import OPTIONS, remembered_options
from .training.landmarks.recipe import recipes_without_outlines

# fmt: off
__all__ = [  # noqa: RUF022
    # Images
    "SAMPLE", "InputError", "LinearResponse", "Metadata", "Orientation", "Radiograph", "Side", "Spacing",
    "check_single_image", "grey_values", "image_format", "pixel_digest", "read_metadata", "read_radiograph",
    "same_picture", "sampled_digest", "Floats", "ImageOptions", "calibrate_by_marker", "coordinates", "with_options",
    "IMAGE_OPTIONS", "POLARITIES", "Polarity", "pixel_size",
    # From an image to its record
    "Model", "Scheme", "analyse", "read_again", "read_card", "recipes_without_outlines",
    "ADDED", "MAIN_PART", "Knee", "Limb", "Reason", "Record", "Rejection", "Verdict",
    "COMPARTMENTS", "JOINT_FINDINGS", "LANDMARKS", "REJECTED", "Finding",
    # What to show
    "SIDE_COLOURS", "Column", "Examination", "Line", "Quantity", "Style",
    "examination_for", "examination_named", "examination_of", "findings", "quantities_of", "questions", "register",
    "Cutout", "cut_out", "pixel_sizes_mm",
    # Editing
    "changes", "curve_names", "editing", "follow_edge", "grades", "merge", "moved_points",
    # A user's own measurements
    "MEASUREMENT_KINDS", "Measurement", "own", "parse_measurement", "read_measurements", "write_measurements",
    # A whole leg
    "ALIGNMENT", "RESEARCH_ONLY", "Correction", "Osteotomy", "leg_words", "plan_osteotomy",
    # Regions
    "LAYERS", "REGIONS", "label_map", "region_polygons",
    # Storing
    "EXPORT_FORMATS", "codec", "export_paths", "export_record", "migration", "read_markups",
    "DATABASE_FILE", "OPTIONS", "remembered_options",
]
# fmt: on
