import pytest

from KneeLandmarksLib.files.inputs import Input
from KneeLandmarksLib.training.companion_tables import CompanionTables, is_test


@pytest.mark.parametrize("splits", [("test", ""), ("", "Test"), ("train", "test")])
def test_an_image_with_a_row_a_knee_is_kept_back_if_either_row_says_so(tmp_path, splits):
    (tmp_path / "images.csv").write_text("image,side,subject,split\na.png,R,S1,{}\na.png,L,,{}\n".format(*splits))
    item = CompanionTables([tmp_path]).complete(Input(tmp_path / "a.png"))
    assert (is_test(item), item.subject) == (True, "S1")
