from dataclasses import replace

import pytest

from KneeLandmarksLib import Model, bundled
from KneeLandmarksLib.analysis import analyse
from KneeLandmarksLib.examinations.knee import KneeExamination
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.inference.prepared_image import PreparedImage
from KneeLandmarksLib.study.rows import Sheet, rows_of


@pytest.fixture(scope="module")
def model():
    return Model.load()


def test_each_leg_of_the_sample_tells_of_the_other_and_a_leg_alone_does_not(model):
    radiograph = read_radiograph(bundled.SAMPLE)
    poses = [knee.pose for knee in analyse(radiograph, model).knees]
    assert [KneeExamination().shows_partner(PreparedImage.of(radiograph.pixels), pose) for pose in poses] == [True] * 2
    alone = radiograph.pixels.copy()
    alone[:, alone.shape[1] // 2 :] = alone[:, :1]
    alone[:, -1] += 1
    record = analyse(replace(radiograph, pixels=alone, bilateral=False), model)
    assert [row.status for row in rows_of(Sheet("a", record))] == ["ok"]


def test_a_knee_that_stage_1_misses_beside_a_found_one_is_missing(model, monkeypatch):
    from KneeLandmarksLib.inference import stretching

    locate = stretching.locate
    monkeypatch.setattr(stretching, "locate", lambda *arguments, **options: locate(*arguments, **options)[:1])
    record = analyse(replace(read_radiograph(bundled.SAMPLE), bilateral=False), model)
    assert [(row.side, row.status) for row in rows_of(Sheet("a", record))] == [("right", "ok"), ("left", "missing")]
