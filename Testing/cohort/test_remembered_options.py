"""A folder remembers its options until others are given."""

import shutil

import pytest
from cohort.support import renamed_model, rows
from released import unpack
from study.exports import knee_film

from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.remeasure import measure_saved
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.cohort.study_run import run_study
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.results.options import remembered_options


def column(folder, name, table="knees.csv"):
    return list(dict.fromkeys(row[name] for row in rows(folder, table)))


def test_each_image_keeps_its_options_and_a_new_one_gets_the_last(tmp_path, capsys):
    films, out = tmp_path / "films", tmp_path / "out"
    detect_cohort(knee_film(films / "a.dcm"), out, spacing_mm=0.28, jobs=1)
    detect_cohort(knee_film(films / "b.dcm", 1), out, spacing_mm=0.33, magnification=1.1, jobs=1)
    knee_film(films / "c.dcm", 2)
    command = ["detect", str(films), "--out", str(out), "--jobs", "1"]
    assert main(command) == 0
    assert [float(row["spacing_x_mm"]) for row in rows(out)] == pytest.approx([0.28, 0.3, 0.3])
    assert "Kept from an earlier run: --magnification 1.1 --spacing 0.33." in capsys.readouterr().out
    assert main(["detect", str(films / "c.dcm"), *command[2:], "--forget", "Magnification"]) == 0
    assert main(command) == 0
    assert [float(row["spacing_x_mm"]) for row in rows(out)] == pytest.approx([0.28, 0.33, 0.33])
    assert remembered_options(out) == {"spacing_mm": 0.33}
    assert main([*command, "--forget", "spasing"]) == 2
    assert "spacing" in capsys.readouterr().err


def test_a_study_keeps_its_visits_and_forgets_their_window_with_them(tmp_path):
    export, out = tmp_path / "export", tmp_path / "out"
    knee_film(export / "a")
    run_study(export, out, visits_months=[0, 12], window_months=2, progression_mm=0.4, magnification=1.1, jobs=1)
    with pytest.raises(InputError, match="to group by"):
        run_study(export, out, visits_months=[0, 6], group_by="arm", jobs=1)
    knee_film(export / "b", 1, StudyDate="20210101")
    assert run_study(export, out, jobs=1).reused == 1
    assert column(out, "visit") == ["0", "12"] and len(column(out, "spacing_x_mm")) == 1
    assert "0.4" in column(out, "threshold", "statistics.csv")
    run_study(export, out, forget="visits", jobs=1)
    assert column(out, "visit") == ["0", "1"]
    assert remembered_options(out) == {"magnification": 1.1, "progression_mm": 0.4}


@pytest.mark.parametrize("anonymous", [False, True])
def test_a_users_model_stays_and_its_path_stays_out_of_a_shared_folder(tmp_path, anonymous):
    model, out = renamed_model(tmp_path / "Quillfeather" / "m"), tmp_path / "out"
    film = knee_film(tmp_path / "a.dcm")
    detect_cohort(film, out, model=model, anonymous=anonymous, jobs=1)
    assert detect_cohort(film, out, jobs=1).reused == 1
    assert any(b"Quillfeather" in path.read_bytes() for path in out.rglob("*") if path.is_file()) != anonymous
    shutil.rmtree(model)
    with pytest.raises(InputError, match=r"made with the model mine-.*--forget model"):
        detect_cohort(film, out, jobs=1)
    detect_cohort(film, out, forget=["model"], jobs=1)
    assert not column(out, "model")[0].startswith("mine")


def test_measure_remembers_its_options_too(tmp_path):
    (tmp_path / "points.csv").write_text("image,landmark,x_px,y_px\na.png,T0,10,10\na.png,T8,110,10\n")
    (tmp_path / "own.csv").write_text("name,kind,point_1,point_2\nspan,distance,T0,T8\n")
    arguments = tmp_path / "points.csv", tmp_path / "out"
    measure_saved(*arguments, spacing_mm=0.8, measurements=tmp_path / "own.csv")
    (tmp_path / "own.csv").unlink()
    for _ in range(2):
        assert "--measurements span --spacing 0.8" in measure_saved(*arguments).notices[-1]
    assert float(rows(tmp_path / "out")[0]["span_mm"]) == 80
    assert main(["measure", str(arguments[0]), "--out", str(arguments[1]), "--forget", "all"]) == 0
    assert column(tmp_path / "out", "plateau_width_mm") == [""] and "span_mm" not in rows(tmp_path / "out")[0]


def test_the_options_of_a_released_folder_are_read_off_its_results(tmp_path):
    unpack(tmp_path, "0.2.0")
    assert remembered_options(tmp_path / "results") == {"magnification": 1.1}
    assert remembered_options(tmp_path / "study") == {"visits_months": [0, 12], "group_by": "arm"}
    assert remembered_options(tmp_path / "anonymous") == remembered_options(tmp_path / "films") == {}
