"""What an examination declares. As it stands, it is the one for a user's own points: it places and checks them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ..core.errors import InputError
from ..core.finding import Finding
from ..core.geometry import Floats, Pose
from ..core.knee import Knee, Reason
from ..core.quantity import Quantity
from ..core.radiograph import Radiograph
from ..inference.model import Model, Networks
from ..measurement.between_points import with_own_values

if TYPE_CHECKING:
    from ..inference.placing import Fit
    from ..inference.prepared_image import PreparedImage


@dataclass(frozen=True)
class Style:
    """What a curve or a line is called, and its colour as `#rrggbb`: the same in overlays, markups and Slicer."""

    title: str
    colour: str


@dataclass(frozen=True, eq=False)
class Line:
    """A polyline in pixels that shows how something was measured. `quantity` is what it measures, if anything.

    A line that is not `main` is thin in an overlay, and Slicer draws such a quantity's line only on request.
    """

    name: str
    points_px: Floats
    style: Style
    quantity: Quantity | None = None
    main: bool = True


@dataclass(frozen=True)
class FollowUp:
    """How a length behaves between two visits, in mm.

    `change_sd_mm` is the SD of its change in knees that do not change, repositioning included. `plausible_mm` is the
    range of a year's change. A quantity that tells the positioning may differ by `same_position_mm`; beyond that, the
    error of every change grows by `repositioned_factor`. A report prints `remark` beside the figures' source.
    """

    change_sd_mm: float | None = None
    plausible_mm: tuple[float, float] | None = None
    same_position_mm: float | None = None
    repositioned_factor: float = 1.0
    remark: str = ""


@dataclass(frozen=True)
class Examination:
    """Subclass this to add parts, quantities, checks and lines."""

    name: ClassVar[str] = "points"
    # Raise it with any change, here or in the packages that it uses, that gives an image other results. The next run
    # into a results folder then processes its images again.
    version: ClassVar[int] = 1
    noun: ClassVar[str] = "structure"
    # The landmarks that a model must place. It may place others too.
    landmarks: ClassVar[tuple[str, ...]] = ()
    # The points of an outline that nothing is measured from. They may lie outside the picture.
    far_outline: ClassVar[tuple[str, ...]] = ()
    # What to tell a person who places one of them.
    landmark_hints: ClassVar[Mapping[str, str]] = {}
    # The parts beside the main one that a reader can add with one click, by name, each with what to click on.
    further_parts: ClassVar[Mapping[str, str]] = {}
    # The landmarks of every part beside the main one, by the part's name, to tell them apart in a table of points.
    part_landmarks: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    # Whether two structures side by side are usually a right and a left one.
    paired: ClassVar[bool] = False
    quantities: ClassVar[tuple[Quantity, ...]] = ()
    # By a quantity's name, and where the figures come from, for a study's methods text.
    follow_up: ClassVar[Mapping[str, FollowUp]] = {}
    follow_up_source: ClassVar[str] = ""
    curves: ClassVar[Mapping[str, Style]] = {}
    # The styles of its `lines`, for a legend.
    line_styles: ClassVar[tuple[Style, ...]] = ()
    # The lines of a whole limb whose value is written by their second point, and how many joints' widths above it.
    written_at_corners: ClassVar[Mapping[str, float]] = {}
    # The reasons that a reader may set or clear, since they state a fact about the patient and not a doubt.
    flags: ClassVar[tuple[Reason, ...]] = ()
    # For the report's methods paragraph.
    methods: ClassVar[str] = "One convolutional network located each structure, and a second placed its landmarks."
    # More of it, by a pattern such as "length_*". Each text is used only if such a column has a value.
    measuring_methods: ClassVar[Mapping[str, str]] = {}

    def quantities_with(self, own: tuple[Quantity, ...]) -> tuple[Quantity, ...]:
        """The examination's quantities and then a scheme's `own`, which take the place of any with the same name."""
        return tuple({each.name: each for each in (*self.quantities, *own)}.values()) if own else self.quantities

    def placed_parts(self, knee: Knee) -> list[str]:
        """The names of the `further_parts` that have been placed on a knee."""
        parts = knee.other_parts
        return [name for name in self.further_parts if name in parts and np.isfinite(parts[name].points_px).any()]

    def with_stretch(self, fit: Fit, film: PreparedImage, model: Model) -> Fit:
        """The fit with the readings `log_stretch` and `stretch_error`, if any of the model's networks gives them."""
        return fit

    def with_readings(self, knee: Knee, readings: Mapping[str, Floats], networks: Networks) -> Knee:
        """Take from stage 2's other outputs what `read_image` would otherwise have to run a network for."""
        return knee

    def read_image(self, knee: Knee, radiograph: Radiograph, networks: Networks) -> Knee:
        """Add all that needs the pixels: curves, other parts, grades and flags. Bone is bright in `radiograph`."""
        return knee

    def add_part(self, knee: Knee, name: str, at_px: Floats) -> Knee:
        """The knee with one of the `further_parts` where a person clicked, at (x, y). It is not measured again."""
        raise InputError(f"A {self.noun} has no part named {name[:40]!r}.")

    def shows_partner(self, film: PreparedImage, pose: Pose) -> bool:
        """Whether an image in which only this structure was found seems to show the other side's too."""
        return False

    def measure(self, knee: Knee) -> Knee:
        """Work out the quantities and checks that follow from the geometry. It runs again after every edit."""
        return with_own_values(knee)

    def move_landmarks(self, knee: Knee, points_px: Floats) -> Knee:
        """The knee with its own landmarks at `points_px`, and with whatever they take along."""
        return knee.with_main(points_px=points_px)

    def handles(self, knee: Knee) -> dict[str, Floats]:
        """Points (x, y) that are no landmarks and that a reader may drag, by their labels."""
        return {}

    def move_handle(self, knee: Knee, label: str, shift_px: Floats) -> Knee:
        """The knee with one of its `handles` moved by (x, y). It is not measured again."""
        return knee

    def compared(self, own: Mapping[str, Finding], other: Mapping[str, Finding]) -> dict[str, Finding]:
        """A limb's findings with the values that also need those of the `other` side on the same film."""
        return dict(own)

    def beyond_the_film(self, knee: Knee) -> tuple[str, ...]:
        """Findings that this kind of film cannot give. They are in doubt, but no review would mend that."""
        return ()

    def lines(self, knee: Knee) -> list[Line]:
        """What to draw beside the points and curves."""
        return []

    def bones(self, knee: Knee) -> tuple[Floats, ...]:
        """Each bone's outline in square pixels, to tell whether two films show the same one. Empty if there is none."""
        return ()

    def change_sd_mm(self, quantity: str) -> float | None:
        """The SD of a quantity's change between two visits of a knee that does not change, if that is known."""
        return self.follow_up.get(quantity, FollowUp()).change_sd_mm

    def upright_axes(self, knee: Knee) -> Floats | None:
        """An overlay's right and down, as the rows of a rotation in square pixels. None shows it as it lies."""
        return None
