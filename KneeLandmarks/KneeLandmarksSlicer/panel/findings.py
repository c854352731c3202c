"""The part of the correcting tools that is about findings: a knee's grades, and the further parts of its limb."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from KneeLandmarksLib.frontend import (
    MAIN_PART,
    Floats,
    Limb,
    Quantity,
    Reason,
    examination_of,
    grades,
)

from ..scene import results, views
from ..scene.planes import Plane
from ..scene.pointer import Pointer
from ..scene.watcher import scene_watcher
from .button_row import ButtonRow, Choice
from .section import KneeSection, PanelState, fill_box, guarded

# The view of all parts together.
WHOLE = ""
# How far a part's view reaches to each side of it, as a share of the knee's width.
_REACH = 0.6


class FindingsSection(KneeSection):
    """`selected` gives the knee that it acts on. `look_at` shows one of that knee's parts, or the `WHOLE` limb."""

    form = "Findings"

    def __init__(self, panel: PanelState, selected: Callable[[], Limb | None], look_at: Callable[[str], None]) -> None:
        super().__init__(panel, selected)
        ui, self._look_at = self.ui, look_at
        self.grade_buttons = ButtonRow(ui.gradeChoices, self._on_grade)
        for digit in range(10):
            panel.keys.add(str(digit), partial(self._on_digit, digit), ui.gradeChoices)
        self.view_buttons, self.place_buttons = (
            ButtonRow(ui.viewChoices, self._on_view),
            ButtonRow(ui.placeChoices, self._on_place),
        )
        panel.keys.add("V", self._on_next_view, ui.viewChoices)
        panel.keys.add("G", self._on_next_grade, ui.gradeRow)
        ui.gradeBox.activated.connect(self.on_selector)
        self._viewed = MAIN_PART
        self._about: tuple[Plane, int] | None = None
        # The part that the next click places, on the knee that the section is about.
        self._placing: tuple[str, Pointer] | None = None

    def refresh(self) -> None:
        plane, limb = self.panel.plane, self._selected()
        about = (plane, limb.id) if plane and limb else None
        if about != self._about:
            self._about, self._viewed = about, MAIN_PART
            self._end_placing(None)
        elif self._placing and not self._placing[1].waiting:
            self._on_click()
        self.widget.setVisible(limb is not None)
        if limb:
            self._refresh_grades(limb)
            self._refresh_parts(limb)

    def _refresh_grades(self, limb: Limb) -> None:
        ui, declared = self.ui, grades.grades_of(limb.knee)
        ui.gradeRow.setVisible(bool(declared))
        if not declared:
            return
        titles = [each.short_title or each.title for each in declared]
        fill_box(ui.gradeBox, titles, min(max(ui.gradeBox.currentIndex, 0), len(titles) - 1))
        ui.gradeBox.setVisible(len(declared) > 1)
        ui.gradeLabel.setText("Grade (G):" if len(declared) > 1 else f"{titles[0][:1].upper()}{titles[0][1:]}:")
        quantity = declared[ui.gradeBox.currentIndex]
        given = limb.knee.reader_grades.get(quantity.name)
        tip = "Give this grade, or press its digit. A second click takes it back."
        self.grade_buttons.fill([Choice(n, str(n), tip, bool(given and given.value == n)) for n in quantity.grades])
        ui.gradeChoices.setEnabled(Reason.REPLACED_JOINT not in limb.knee.reasons and not self.panel.awaiting_image)
        ui.modelLabel.setText("" if self.panel.blinded else _models_grade(limb, quantity))

    def _refresh_parts(self, limb: Limb) -> None:
        ui, examination = self.ui, examination_of(limb.knee)
        titles = {MAIN_PART: examination.noun, WHOLE: "all"}
        self.view_buttons.fill(
            [Choice(name, titles.get(name, name).capitalize(), "V goes to the next.") for name in _views(limb)]
        )
        placing = self._placing and self._placing[0]
        # A blinded reader sees only what lies round the parts that were found.
        addable = {} if self.panel.blinded else examination.further_parts
        self.place_buttons.fill(
            [
                Choice(name, name.capitalize(), f"Then click {target}.", name == placing)
                for name, target in addable.items()
            ]
        )
        for widget in (ui.viewLabel, ui.viewChoices):
            widget.setVisible(bool(_views(limb)))
        for widget in (ui.placeLabel, ui.placeChoices):
            widget.setVisible(bool(addable))
        ui.partRow.setVisible(bool(addable or _views(limb)))

    def _end_placing(self, plane: Plane | None) -> tuple[float, float] | None:
        placing, self._placing = self._placing, None
        self.say("")
        return placing[1].take(plane) if placing else None

    @guarded
    def _on_digit(self, value: int | None) -> None:
        plane, limb = self._target()
        results.set_grade(plane, limb.id, value, grades.grades_of(limb.knee)[self.ui.gradeBox.currentIndex].name)

    def _on_grade(self, value: int) -> None:
        self._on_digit(value if self.grade_buttons.button(value).checked else None)

    @guarded
    def _on_next_grade(self, *_: object) -> None:
        box = self.ui.gradeBox
        box.setCurrentIndex((box.currentIndex + 1) % box.count)

    @guarded
    def _on_view(self, name: str) -> None:
        self._viewed = name
        self._look_at(name)

    @guarded
    def _on_next_view(self, *_: object) -> None:
        names = _views(self._target()[1])
        self._on_view(names[(names.index(self._viewed) + 1) % len(names)] if self._viewed in names else MAIN_PART)

    @guarded
    def _on_place(self, name: str) -> None:
        plane, limb = self._target()
        cancelled = self._placing and self._placing[0] == name
        self._end_placing(None)
        if not cancelled:
            examination = examination_of(limb.knee)
            if name not in examination.placed_parts(limb.knee):
                views.show(plane)
            self._placing = name, Pointer(name.capitalize())
            self.say(f"Click {examination.further_parts[name]}.")

    @guarded
    def _on_click(self) -> None:
        name, (plane, limb) = self._placing[0] if self._placing else "", self._target()
        if at_px := self._end_placing(plane):
            results.place_part(plane, limb.id, name, at_px)
            # This runs within a refresh, which has already shown the knee as it was.
            scene_watcher().schedule()


def points_to_show(limb: Limb, name: str) -> Floats:
    """What a view of one part, or of the `WHOLE` limb, must hold. Without such a part, it is the knee's."""
    knee = limb.knee
    if name == WHOLE:
        return np.vstack([part.points_px for part in knee.parts.values()])
    if name not in examination_of(knee).placed_parts(knee):
        return knee.points_px
    return surroundings(limb, knee.parts[name].points_px, _REACH)


def surroundings(limb: Limb, points_px: Floats, reach: float) -> Floats:
    """The corners of a view that goes beyond (N, 2) points by this share of the knee's width."""
    reach_px = reach * np.nanmax(np.nanmax(limb.knee.points_px, axis=0) - np.nanmin(limb.knee.points_px, axis=0))
    return np.vstack([points_px - reach_px, points_px + reach_px])


def _views(limb: Limb) -> list[str]:
    placed = examination_of(limb.knee).placed_parts(limb.knee)
    return [MAIN_PART, WHOLE, *placed] if placed else []


def _models_grade(limb: Limb, quantity: Quantity) -> str:
    models = grades.with_grade(limb.knee, None, quantity.name).with_models_grades(limb.automatic, limb.knee)
    grade, *probability = (models.measurements.get(column.name) for column in quantity.columns)
    if grade is None:
        return ""
    return f"model: {grade:g}" + "".join(f" ({100 * each:.0f} %)" for each in probability if each is not None)
