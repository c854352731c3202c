import pytest

from KneeLandmarksLib.cli import main


@pytest.mark.parametrize(
    ("options", "theirs"),
    [
        ([], "results.sqlite"),
        ([], "synthetic_knees.dcm"),
        ([], "overlays/a.jpg"),
        ([], "visit 1/IM_0001"),
        (["--study"], "a.dcm"),
        (["--study"], "export/README.TXT"),
        (["--study"], "study/study.csv"),
        (["--tracking"], "tracking/clip/labels.csv"),
        (["--tracking"], "tracking/confidence.csv"),
    ],
)
def test_the_demo_keeps_out_of_real_work(tmp_path, capsys, options, theirs):
    (tmp_path / theirs).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / theirs).write_text("real")
    assert main(["demo", "--out", str(tmp_path), *options]) == 2
    assert "not the demo's" in capsys.readouterr().err
    assert [(path, path.read_text()) for path in tmp_path.rglob("*") if path.is_file()] == [(tmp_path / theirs, "real")]
