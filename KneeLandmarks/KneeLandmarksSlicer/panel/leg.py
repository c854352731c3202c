"""A whole leg's angles, and an osteotomy planned on it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from KneeLandmarksLib.frontend import (
    ALIGNMENT,
    RESEARCH_ONLY,
    Correction,
    InputError,
    Limb,
    Osteotomy,
    findings,
    leg_words,
    plan_osteotomy,
)

from ..scene import results, views
from ..scene.crowding import CrowdedLabels
from .section import DOUBTFUL, KneeSection, PanelState, fill_box, guarded, show_text
from .table import Cell, Table

_CUTS: dict[str, tuple[Literal["tibia", "femur"], Literal["opening", "closing"]]] = {
    "Tibia, opening": ("tibia", "opening"),
    "Tibia, closing": ("tibia", "closing"),
    "Femur, opening": ("femur", "opening"),
    "Femur, closing": ("femur", "closing"),
}


class LegSection(KneeSection):
    """`selected` gives the knee that it is about."""

    form = "Leg"

    def __init__(self, panel: PanelState, selected: Callable[[], Limb | None]) -> None:
        super().__init__(panel, selected)
        self._table, self._labels = Table(self.ui.table, stretching=0), CrowdedLabels()
        self.ui.cutBox.activated.connect(self._on_cut)
        self.ui.targetBox.valueChanged.connect(self._on_target)
        self.ui.zoomButton.clicked.connect(self._on_zoom)

    @property
    def has_leg(self) -> bool:
        """Whether the selected knee's film shows its hip and its ankle."""
        return bool((limb := self._selected()) and leg_words.is_whole_leg(limb.knee))

    def refresh(self) -> None:
        ui, limb = self.ui, self._selected()
        self._labels.follow(self.panel.plane)
        alignment = findings.findings_beside(limb, self.panel.record.limbs).get(ALIGNMENT) if limb else None
        is_shown = bool(self.has_leg and alignment and alignment.values)
        ui.planRow.setVisible(is_shown)
        if not (limb and alignment and is_shown):
            self._table.fill((), [])
            absent = "The alignment was rejected." if self.has_leg else "This needs a knee with its hip and its ankle."
            for label, text in ((ui.moreLabel, absent), (ui.planLabel, ""), (ui.warningLabel, "")):
                show_text(label, text)
            return
        colour, (correction, warnings) = DOUBTFUL if alignment.doubts else "", _worked_out(limb)
        rows = [
            _row("Now", alignment.values, colour),
            *([_row("After", correction.after, colour)] if correction else ()),
        ]
        self._table.fill(["", *(each.short_title for each in leg_words.IN_TABLE)], rows)
        more = leg_words.other_values(alignment.values)
        show_text(ui.moreLabel, f"{RESEARCH_ONLY}\n{more}" if limb.plan else more, colour)
        self._refresh_plan(limb.plan, correction)
        show_text(ui.warningLabel, " ".join(warnings), DOUBTFUL)

    def cleanup(self) -> None:
        self._labels.stop()

    def _refresh_plan(self, plan: Osteotomy | None, correction: Correction | None) -> None:
        ui = self.ui
        fill_box(ui.cutBox, ["None", *_CUTS], 1 + list(_CUTS.values()).index((plan.bone, plan.wedge)) if plan else 0)
        ui.planRow.setEnabled(not self.panel.awaiting_image)
        for widget in (ui.targetBox, ui.zoomButton):
            widget.setEnabled(plan is not None)
        if plan and abs(ui.targetBox.value - 100 * plan.target) > 0.05:
            was_blocked = ui.targetBox.blockSignals(True)
            ui.targetBox.setValue(100 * plan.target)
            ui.targetBox.blockSignals(was_blocked)
        text = ""
        if correction:
            wedge = "uncalibrated" if correction.wedge_mm is None else f"{correction.wedge_mm:.1f} mm"
            text = f"{correction.title}: {abs(correction.angle_deg):.1f}°, {wedge}"
        show_text(ui.planLabel, text)

    @guarded
    def _on_cut(self, *_: object) -> None:
        plane, limb = self._target()
        cut, plan = _CUTS.get(self.ui.cutBox.currentText), limb.plan
        if not (cut and plan and cut == (plan.bone, plan.wedge)):
            results.set_plan(plane, limb.id, Osteotomy(*cut, self.ui.targetBox.value / 100) if cut else None)

    @guarded
    def _on_target(self, *_: object) -> None:
        plane, limb = self._target()
        if limb.plan:
            results.set_plan(plane, limb.id, replace(limb.plan, target=self.ui.targetBox.value / 100))

    @guarded
    def _on_zoom(self, *_: object) -> None:
        plane, limb = self._target()
        wedge_px = plan_osteotomy(limb.knee, limb.plan).lines_px["wedge"]
        views.show(plane, np.vstack([limb.knee.points_px, wedge_px]))


def _worked_out(limb: Limb) -> tuple[Correction | None, list[str]]:
    """The limb's correction, and what speaks against it or keeps it from being worked out."""
    try:
        correction = plan_osteotomy(limb.knee, limb.plan) if limb.plan else None
    except InputError as error:
        return None, [str(error)]
    return correction, list(correction.warnings) if correction else []


def _row(title: str, values: Mapping[str, float], colour: str) -> list[Cell]:
    cells = (Cell(leg_words.value_text(each, values) or "-", colour, each.title) for each in leg_words.IN_TABLE)
    return [Cell(title), next(cells)._replace(bold=True), *cells]
