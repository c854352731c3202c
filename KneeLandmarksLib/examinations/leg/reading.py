"""Reading the leg's points off the image: hip and ankle, the shafts' middles, and an implant's centres."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...core.finding import ALIGNMENT
from ...core.geometry import Pose, is_upright
from ...core.knee import Knee, Reason
from ...core.radiograph import Radiograph
from ...files.coordinates import screen_down
from ...inference.model import Networks
from ...measurement.leg.doubts import LegDoubt
from ...measurement.leg.points import (
    FEMORAL_IMPLANT,
    FEMORAL_SHAFT,
    PLAFOND,
    TIBIAL_IMPLANT,
    TIBIAL_SHAFT,
    UNKNOWN,
    Bones,
    bones_of,
    one_point,
    plafond_part,
)
from ...measurement.quantities import ADULT_PLATEAU_MM
from . import network
from .ends import Found, Search
from .shafts import FEMUR, TIBIA, find_middle
from .stitching import has_step

_SHAFT_MM = 100
# Without a pixel size, or with one that is not an adult's, the plateau is taken to be as wide as the OAI's median.
_TYPICAL_PLATEAU_MM = 77
# In plateau widths. A film that shows one end, and this much of the other bone, was meant to show the whole leg.
_HALF_A_BONE = 2.5
# A logit. Below it, a candidate is no help to a reader.
_WORTH_SHOWING = -1.0
# A logit, about 5 %. A hip and an ankle that are both below it confirm the knee's side.
_SAME_SIDE = -3.0
# The radius that holds the true centre nine times in ten, over the expected error, on the validation rows.
_RADIUS_FACTOR = 1.9
# The 90 % radius of a shaft's middle or an implant's centre, in plateau widths: two samples of their views.
_EDGE_RADIUS = 0.025
# A logit, and an expected error in plateau widths: 0.06 is 4.6 mm, whose part across the leg is 0.4 degrees.
_SURELY_PRESENT, _LARGEST_ERROR = 1.0, 0.06
_MOST_HIDDEN = 0.25
_STEPS = {network.HIP.name: LegDoubt.STEP_IN_FEMUR, network.ANKLE.name: LegDoubt.STEP_IN_TIBIA}


def read_leg(knee: Knee, radiograph: Radiograph, networks: Networks) -> Knee:
    """The knee with the further parts that its film shows. Those that it has stay, as a person may have moved them."""
    if knee.replaced and FEMORAL_IMPLANT not in knee.other_parts:
        knee = _with_implant(knee, radiograph)
    if (bones := bones_of(knee)) is None:
        return knee
    if not {end.name for end in network.ENDS} & set(knee.other_parts):
        knee = _with_ends(knee, radiograph, networks, bones)
    return knee if FEMORAL_SHAFT in knee.other_parts else _with_shafts(knee, radiograph, bones)


def _with_ends(knee: Knee, radiograph: Radiograph, networks: Networks, bones: Bones) -> Knee:
    searches = [
        Search(radiograph.pixels, radiograph.aspect, networks, bone, end)
        for bone, end in ((bones.femur, network.HIP), (bones.tibia, network.ANKLE))
    ]
    found = {search: search.find() for search in searches}
    sure = [search for search, each in found.items() if each and _is_sure(each, search)]
    whole_leg = all(search.reaches(_HALF_A_BONE if sure else search.end.distances[0]) for search in searches)
    for search, each in found.items():
        name = search.end.name
        # On any other film, an end that is in doubt is more likely not there.
        if each and (search in sure or (whole_leg and each.present > _WORTH_SHOWING)):
            centre_px = knee.main.to_stored(centre := np.array([each.pose.x, each.pose.y]))
            radius_px = _RADIUS_FACTOR * each.error / min(radiograph.aspect, 1)
            knee = knee.with_part(name, one_point(name, centre_px, radius_px, each.pose, knee.model))
            knee = knee.with_doubts(ALIGNMENT, *_doubts_of_end(each, name, search.bone.width))
            # An implant's edges pass for a step, and its leg needs review anyway.
            if (
                search in sure
                and not knee.replaced
                and has_step(radiograph.pixels, radiograph.aspect, search.bone, centre)
            ):
                knee = knee.with_doubts(ALIGNMENT, _STEPS[name])
            if search.end is network.ANKLE and search in sure:
                knee = knee.with_part(
                    PLAFOND, plafond_part(knee.main.to_stored(each.points[:2]), radius_px, knee.model)
                )
        elif whole_leg:
            knee = knee.with_part(name, one_point(name, UNKNOWN))
    confirmed = len(sure) == len(searches) and all(each and each.mirrored < _SAME_SIDE for each in found.values())
    return knee.flagged({Reason.DOUBTFUL_SIDE: False}) if confirmed and _hangs_as_usual(radiograph, bones) else knee


def _hangs_as_usual(radiograph: Radiograph, bones: Bones) -> bool:
    """Whether only the anatomy can have left the side unclear. On a flipped film, hip and ankle flip with the knee."""
    x, y = radiograph.orientation.down or screen_down(radiograph.pixel_to_lps)
    return is_upright(bones.femur.angle - math.atan2(-x, y)) and not radiograph.orientation.doubtful


def _is_sure(found: Found, search: Search) -> bool:
    nearest, furthest = search.end.distances
    distance = np.linalg.norm(search.bone.to_unit([found.pose.x, found.pose.y]))
    return _is_clear(found, search.bone.width) and bool(nearest < distance < furthest)


def _with_shafts(knee: Knee, radiograph: Radiograph, bones: Bones) -> Knee:
    plateau_mm = knee.spacing.x_mm * bones.tibia.width if knee.spacing else 0.0
    distance = _SHAFT_MM / (
        plateau_mm if ADULT_PLATEAU_MM[0] <= plateau_mm <= ADULT_PLATEAU_MM[1] else _TYPICAL_PLATEAU_MM
    )
    joint = _joint_pose(knee, bones)
    middles = {}
    for name, bone, shaft in ((FEMORAL_SHAFT, bones.femur, FEMUR), (TIBIAL_SHAFT, bones.tibia, TIBIA)):
        from_centre = distance + shaft.towards * bone.to_unit([joint.x, joint.y])[1]
        if (middle := find_middle(radiograph.pixels, radiograph.aspect, bone, shaft, from_centre)) is None:
            return knee
        middles[name] = middle
    if Reason.HARDWARE in knee.reasons or not all(middle.sure for middle in middles.values()):
        # One status covers all the angles, and a doubtful shaft must not cost a whole leg its own.
        if all(end.name in knee.other_parts for end in network.ENDS):
            return knee
        knee = knee.with_doubts(ALIGNMENT, LegDoubt.DOUBTFUL_SHAFT)
    for name, middle in middles.items():
        pose = replace(joint, x=float(middle.point[0]), y=float(middle.point[1]), width=middle.breadth)
        part = one_point(name, knee.main.to_stored(middle.point), _EDGE_RADIUS * joint.width, pose, knee.model)
        knee = knee.with_part(name, part)
    return knee


def _with_implant(knee: Knee, radiograph: Radiograph) -> Knee:
    from .implant import implant_centres  # Its scipy takes as long to import as two films take to measure.

    bones = bones_of(knee)
    centres = bones and implant_centres(radiograph.pixels, radiograph.aspect, _joint_pose(knee, bones))
    if bones and centres:
        for name, centre in zip((FEMORAL_IMPLANT, TIBIAL_IMPLANT), centres, strict=True):
            part = one_point(name, knee.main.to_stored(centre), _EDGE_RADIUS * bones.tibia.width, model=knee.model)
            knee = knee.with_part(name, part)
    return knee


def _joint_pose(knee: Knee, bones: Bones) -> Pose:
    """The tibia's frame, moved to the middle of the two compartments."""
    x, y = knee.main.landmarks(("F10", "F14", "T1", "T7")).mean(axis=0).tolist()
    return replace(bones.tibia, x=x, y=y)


def _is_clear(found: Found, plateau: float) -> bool:
    """Whether a hip or an ankle is surely there and well placed, beside a plateau of this width."""
    return found.present > _SURELY_PRESENT and found.error < _LARGEST_ERROR * plateau


def _doubts_of_end(found: Found, name: str, plateau: float) -> list[LegDoubt]:
    """What is wrong with a hip or an ankle."""
    unclear = not _is_clear(found, plateau)
    if found.present > 0 and found.replaced > 0:
        return [LegDoubt(f"replaced_{name}")]
    raised = {
        f"{name}_cut_off": found.hidden > _MOST_HIDDEN,
        f"doubtful_{name}": unclear,
        f"{name}_of_other_side": found.mirrored > 0 and not unclear,
    }
    return [LegDoubt(code) for code, is_raised in raised.items() if is_raised]
