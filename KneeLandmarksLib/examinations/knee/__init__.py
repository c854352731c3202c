"""The knee's examination: its margins, joint-space widths, convergence angle and grade.

`measurement` is imported where it is used, because a run that only stores results never needs the scipy behind it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ...core.geometry import Floats, Pose
from ...core.knee import FEMORAL_MARGIN, RIM, TIBIAL_MARGIN, Knee, Reason
from ...core.knee_scheme import ACROSS_THE_GAP, FAR_OUTLINE, KNEE_CORNERS, KNEE_LANDMARKS, KNEE_ROWS
from ...core.radiograph import Radiograph
from ...inference.model import Model, Networks
from ...measurement.frame import EPICONDYLES, medial_direction
from ...measurement.quantities import QUANTITIES
from ..examination import Examination, Line, Style
from .follow_up import FOLLOW_UP, FOLLOW_UP_SOURCE, bone_outlines
from .grade import KL_GRADE, network_name, read_grades, with_placers_grade
from .lines import LINE_STYLES, PLATEAU_RIM, knee_lines
from .methods import LANDMARKING, MEASURING

if TYPE_CHECKING:
    from ...inference.placing import Fit
    from ...inference.prepared_image import PreparedImage

# Coarser than about 0.65 mm a pixel, the margins are too blurred to measure.
FEWEST_PIXELS_ACROSS = 120


class KneeExamination(Examination):
    """For any model that places KNEEL's 16 landmarks."""

    name = noun = "knee"
    version = 6
    landmarks = KNEE_LANDMARKS
    landmark_hints: ClassVar[Mapping[str, str]] = {
        name: f"{KNEE_ROWS[bone][0]} to {KNEE_ROWS[bone][-1]} run along the {surface}, from lateral to medial."
        for bone, surface in (("tibia", "tibial plateau"), ("femur", "femoral condyles"))
        for name in KNEE_ROWS[bone]
    }
    far_outline = FAR_OUTLINE
    paired = True
    quantities = (*QUANTITIES, KL_GRADE)
    follow_up = FOLLOW_UP
    follow_up_source = FOLLOW_UP_SOURCE
    curves: ClassVar[Mapping[str, Style]] = {
        FEMORAL_MARGIN: Style("femoral margin", "#f0e442"),
        TIBIAL_MARGIN: Style("tibial margin", "#00c896"),
        RIM: PLATEAU_RIM,
    }
    line_styles = LINE_STYLES
    flags = (Reason.REPLACED_JOINT,)
    methods = LANDMARKING
    measuring_methods = MEASURING

    def with_stretch(self, fit: Fit, film: PreparedImage, model: Model) -> Fit:
        from .joint_view import JOINT, joint_pose

        # A user's own stage 2 places points and no more, but the grade's network that came with it is a joint one.
        name, pose = network_name(KL_GRADE.name), joint_pose(fit.points[model.scheme.rows(KNEE_LANDMARKS)])
        if fit.is_joint or pose is None or not model.networks.gives(name, "log_stretch"):
            return fit
        crop, _ = film.view(JOINT, pose, inverted=fit.inverted)
        return replace(fit, readings=model.networks.run_named(name, {"image": crop[None, None]}))

    def with_readings(self, knee: Knee, readings: Mapping[str, Floats], networks: Networks) -> Knee:
        return with_placers_grade(knee, readings, networks)

    def read_image(self, knee: Knee, radiograph: Radiograph, networks: Networks) -> Knee:
        from ...measurement.measure import read_joint
        from ...measurement.networks import FAULTS

        corners = knee.main.landmarks(KNEE_CORNERS["tibia"])
        across_px = float(np.linalg.norm(corners[1] - corners[0])) / max(radiograph.aspect, 1)
        knee = knee.flagged({Reason.TOO_FEW_PIXELS: across_px < FEWEST_PIXELS_ACROSS})
        knee = read_grades(read_joint(knee, radiograph, networks), radiograph, networks)
        if Reason.TOO_FEW_PIXELS not in knee.reasons:
            return knee
        # Coarse pixels blur the margins and unsettle the points, and are then the one true cause.
        explained = (*FAULTS, Reason.DOUBTFUL_MARGIN, *[Reason.DOUBTFUL_FIT] * knee.is_slightly_unsure())
        return knee.flagged(dict.fromkeys(explained, False))

    def shows_partner(self, film: PreparedImage, pose: Pose) -> bool:
        from .other_leg import LEAST_LIKENESS, likeness_of_other_leg

        return likeness_of_other_leg(film, pose) >= LEAST_LIKENESS

    def measure(self, knee: Knee) -> Knee:
        from ...measurement.measure import remeasure

        return remeasure(knee)

    def move_landmarks(self, knee: Knee, points_px: Floats) -> Knee:
        from ...measurement.edits import move_landmarks

        return move_landmarks(knee, points_px)

    def handles(self, knee: Knee) -> dict[str, Floats]:
        from ...measurement.measure import epicondyles_px

        return epicondyles_px(knee)

    def move_handle(self, knee: Knee, label: str, shift_px: Floats) -> Knee:
        if knee.outline_px is None:
            return knee
        on_epicondyle = np.isin(knee.scheme.outline, EPICONDYLES[label])
        return knee.with_main(outline_px=knee.outline_px + on_epicondyle[:, None] * shift_px)

    def lines(self, knee: Knee) -> list[Line]:
        return knee_lines(knee)

    def bones(self, knee: Knee) -> tuple[Floats, ...]:
        return bone_outlines(knee)

    def upright_axes(self, knee: Knee) -> Floats | None:
        across = medial_direction(knee)
        tibia, femur = ACROSS_THE_GAP
        distal = np.nansum(knee.main.landmarks(tibia) - knee.main.landmarks(femur), axis=0)
        if not across.any():
            return None
        axes = np.array([across, [-across[1], across[0]]]) / np.linalg.norm(across)
        return axes if axes[1] @ distal >= 0 else -axes
