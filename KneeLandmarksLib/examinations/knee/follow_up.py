"""How a knee's measures behave between visits, from the Osteoarthritis Initiative's readings at 0 and 12 months."""

from __future__ import annotations

from ...core.geometry import Floats
from ...core.knee import Knee
from ...core.knee_scheme import JOINT_OUTLINES
from ..examination import FollowUp

# The SDs are those of 1,300 knees of grade 0, which hardly change. The OAI reads no lateral minimum. Of all
# knees, 1 in 200 passes each end of the plausible range.
FOLLOW_UP = {
    "jsw_x250": FollowUp(change_sd_mm=0.45, plausible_mm=(-2.2, 1.5)),
    "jsw_min_medial": FollowUp(change_sd_mm=0.50),
    "jsw_x800": FollowUp(change_sd_mm=0.53),
    "jsw_min_lateral": FollowUp(change_sd_mm=0.53, remark="the figure for x = 0.80"),
    # Beyond the OAI's own limit, the SD of the change at x = 0.25 is 0.80 mm.
    "rim_distance": FollowUp(same_position_mm=2.0, repositioned_factor=0.80 / 0.45),
}
FOLLOW_UP_SOURCE = "the Osteoarthritis Initiative's readings of 1,300 knees of grade 0, a year apart"


def bone_outlines(knee: Knee) -> tuple[Floats, ...]:
    """The femur's and the tibia's outline in square pixels. Empty for a model that does not draw both."""
    femur, tibia = (knee.main.outline(names) for names in JOINT_OUTLINES.values())
    return () if femur is None or tibia is None else (femur, tibia)
