"""The scenes that version 0.2.0 stored, and the releases' examples for Slicer's console."""

import numpy as np
import pytest
import released
import slicer


def test_a_scene_of_0_2_0_keeps_each_films_knees_and_follows_edits(app, panel, tmp_path):
    expected = released.unpack(tmp_path, "0.2.0")["scene"]
    slicer.mrmlScene.SetURL(str(tmp_path / "scene" / "scene.mrml"))
    assert slicer.mrmlScene.Import()
    for name, knees in expected.items():
        volume = slicer.util.getNode(name)
        app.show(volume)
        for knee, stored in zip(panel.logic.knees(volume), knees, strict=True):
            # A scene is measured again as it opens. The minima's ranges now leave out the spine and the outer rim.
            values = {column: value for column, value in stored["measurements"].items() if "_min_" not in column}
            released.assert_knee_as_stored(knee, stored | {"measurements": values})
            for column in ("jsw_min_medial_mm", "jsw_min_lateral_mm"):
                assert knee.measurements[column] >= stored["measurements"][column] - 1e-6

    points = panel.logic.point_lists(volume)[0]
    points.SetNthControlPointPosition(7, np.add(points.GetNthControlPointPosition(7), (0, -1.5, 0)))
    app.settle()
    assert panel.logic.knees(volume)[0].measurements["jsw_x250_mm"] > knees[0]["measurements"]["jsw_x250_mm"] + 0.5
    panel.logic.measurements = None


@pytest.mark.parametrize("version", released.COMMITS)
def test_a_released_manuals_example_runs_word_for_word(app, version, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    released.run_examples(version, "docs/slicer.md")
    assert "right ok" in capsys.readouterr().out
    assert (tmp_path / "exported" / "knees.csv").is_file()
