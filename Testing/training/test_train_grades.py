import json

import numpy as np
import pytest
import torch
from knees import altered
from PIL import Image
from scipy.special import softmax

from KneeLandmarksLib import Model, bundled, detect
from KneeLandmarksLib.analysis import read_again
from KneeLandmarksLib.cli import main
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.sampling import stretch
from KneeLandmarksLib.evaluation.compare import evaluate
from KneeLandmarksLib.examinations.knee.grade import reported_rank
from KneeLandmarksLib.examinations.knee.joint_view import joint_pose, joint_view
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.inputs import Input
from KneeLandmarksLib.files.tables import read_table, write_table
from KneeLandmarksLib.training.grades import task
from KneeLandmarksLib.training.grades.calibration import GradeCalibration, fit_temperature
from KneeLandmarksLib.training.grades.joints import joints_of, plain_crop, varied_crops
from KneeLandmarksLib.training.grades.labels import read_graded
from KneeLandmarksLib.training.grades.network import GradeObjective, Grader
from KneeLandmarksLib.training.grades.task import GradeRecipe, GradeTask
from KneeLandmarksLib.training.runner.run import Options
from KneeLandmarksLib.training.runner.running import run_task
from KneeLandmarksLib.training.weights import load_matching

COLUMNS = ["image", "subject", "side", "Medial JSN grade", "split"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Nine subjects with the sample's two knees, as negatives. Then a test image, and a blank one."""
    folder = tmp_path_factory.mktemp("graded")
    pixels = np.rint(255 - 255 * stretch(read_radiograph(bundled.SAMPLE).pixels, 0)).astype(np.uint8)
    for number in range(10):
        Image.fromarray(pixels).reduce(2).save(folder / f"{number}.png")
    Image.new("L", (99, 99)).save(folder / "blank.png")
    rows = [(f"{n}.png", n, side, grade, "") for n in range(9) for side, grade in (("R", 1), ("L", 2))]
    write_table(folder / "grades.csv", COLUMNS, [*rows, ("9.png", 9, "R", 3, "test"), ("blank.png", 0, "R", 1, "")])
    return folder / "grades.csv"


@pytest.fixture(scope="module")
def joints():
    return joints_of(Input(bundled.SAMPLE), Model.load())


def test_training_sees_what_detection_sees(joints):
    pixels = read_radiograph(bundled.SAMPLE).pixels
    for joint, knee in zip(joints, detect(bundled.SAMPLE), strict=True):
        crop = stretch(joint_view(pixels, 1, joint_pose(knee.points_px)))
        assert joint.side == knee.side and np.abs(plain_crop(joint.view / 255) - crop).mean() < 0.01


def test_a_new_grade_starts_from_the_very_network_that_reads_the_bundled_one(joints):
    rng, network = np.random.default_rng(0), Grader(5)
    crops = np.concatenate(
        [varied_crops(j.view / 255, rng, GradeRecipe.read("default"), (False, True)) for j in joints]
    )
    load_matching(network, bundled.MODEL / "placer.safetensors")
    networks = Model.load().networks
    expected = np.array([networks.run_named("grade_kl", {"image": crop[None]})["grades"] for crop in crops])
    found = network.eval()(torch.from_numpy(crops)).detach().numpy()
    # The graph's logits are divided by a temperature.
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] > 0.995


def test_the_cuts_make_each_grade_as_common_as_it_truly_is():
    rng = np.random.default_rng(0)
    logits = -np.square(rng.exponential(0.7, (6000, 1)) - np.arange(3)) / 2
    ranks = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    cuts, chances = GradeCalibration.of(logits, ranks).cuts, softmax(logits, axis=1)
    reported, medians = (np.array([reported_rank(each, at) for each in chances]) for at in (cuts, 0.5))
    assert np.mean(ranks == 2) - np.mean(medians == 2) > 0.05
    assert np.bincount(reported) == pytest.approx(np.bincount(ranks), abs=60)


def test_overconfident_logits_are_cooled_by_their_factor():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (4000, 4))
    assert fit_temperature(3 * logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)) == pytest.approx(
        3, 0.06
    )


def test_each_grade_goes_with_its_own_knee_and_no_subject_is_on_both_sides(table, joints, tmp_path, caplog):
    graded = read_graded(table, "medial jsn")
    assert (graded.name, graded.scale) == ("medial_jsn", (1, 2))
    grades = GradeTask(table, "medial jsn", GradeRecipe.read("default"), unlabelled=[table.parent])

    def look_and_stop(fold, phase):
        training, held_out = ({each.subject for each in part} for part in (fold.training, fold.held_out))
        assert (len(fold.training), len(fold.held_out)) == (12, 6) and not training & held_out
        assert not GradeTask.objective(grades, fold, phase).ungraded
        for each in fold.training:
            gaps = [np.abs(plain_crop(each.view.greys) - plain_crop(j.view / 255)).mean() for j in joints]
            assert np.argmin(gaps) == each.rank
        raise KeyboardInterrupt

    grades.objective = look_and_stop
    with pytest.raises(KeyboardInterrupt):
        run_task(grades, tmp_path / "model", Options(workers=0))
    assert "blank.png: No right knee was found." in caplog.text


def test_a_stopped_run_ends_in_a_model_that_gives_the_new_grade_beside_kl(table, tmp_path, monkeypatch, capsys):
    def stop(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(task, "_TYPICAL_KNEES", 4)
    (recipe := tmp_path / "short.toml").write_text(
        "[[phase]]\nnetwork = 'grade'\nsteps = 2\nbatch_size = 4\nrate = [1e-3, 0]"
    )
    model, results = tmp_path / "jsn", tmp_path / "results"
    command = list(map(str, ["train", table, "--grades", "medial_jsn", "--out", model, "--recipe", recipe]))
    with monkeypatch.context() as patch:
        patch.setattr(GradeTask, "validate", stop)
        assert main(command) == 130
    monkeypatch.setattr(GradeObjective, "loss", None)  # The checkpoint has every step.
    status = main([*command, "--progress", "json"])
    done = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert (done["column"], done["held_out"], done["left_out"]) == ("medial_jsn_grade", 6, 1)
    assert status == bool(done["failure"]) == (done["kappa"] < 0.4)
    assert all(path.is_file() for path in model.iterdir())
    assert main(["train", str(table), "--grades", "medial_jsn", "--out", str(model)]) == 2

    assert (
        main(["detect", str(table.parent / "0.png"), "--out", str(results), "--model", str(model), "--jobs", "1"]) == 0
    )
    for row, knee in zip(read_table(results / "knees.csv", ["image"]), detect(table.parent / "0.png"), strict=True):
        assert row["medial_jsn_grade"] in ("1", "2") and row["medial_jsn_status"] and row["model"] == done["model"]
        assert row.number("kl_probability") == pytest.approx(knee.measurements["kl_probability"], abs=0.01)
    assert evaluate(results, table).summary["grades"]["medial_jsn_grade"]["knees"] == 2

    # A knee that was taken for replaced gets the grade from its own model, and from no other.
    own, film = Model.load(model), read_radiograph(table.parent / "0.png")
    knee = detect(table.parent / "0.png", model=own)[0]
    cleared = altered(knee, measurements={}, findings={})
    assert read_again(cleared, film, own).measurements["medial_jsn_grade"] == knee.measurements["medial_jsn_grade"]
    with pytest.raises(InputError, match="was found by the model"):
        read_again(cleared, film, Model.load())


@pytest.mark.parametrize(
    ("heading", "grades", "options", "message"),
    [
        ("jsn", (0, 1, 2, 9), (), "with a gap"),
        ("jsn", (0, 1, -99), (), "line 4: jsn -99 is not from 0 to 9"),
        ("KL", (0, 1, 5), (), "line 4: KL 5 is not from 0 to 4"),
        ("jsn", (0, 1.5), (), "line 3: jsn '1.5' is not a whole number"),
        ("jsn", (2, 2, ""), (), "only the grade 2"),
        ("jsn", (0, 1), (), "2 subject"),
        ("jlca", (0, 1), (), "belongs to another column"),
        ("jsn", (0, 1) * 5, (), "10 of the 10 graded ones cannot be used"),
        ("jsn", (0, 1), ("--pairs", "A=B"), "--pairs is for training landmarks"),
    ],
)
def test_what_cannot_be_learnt_is_refused_and_leaves_nothing(tmp_path, capsys, heading, grades, options, message):
    write_table(tmp_path / "t.csv", ["image", heading], [(f"{n}.png", grade) for n, grade in enumerate(grades)])
    assert main(["train", str(tmp_path / "t.csv"), "--grades", heading, "--out", str(tmp_path / "m"), *options]) == 2
    assert message in capsys.readouterr().err and [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_of_a_results_folder_only_readers_grades_are_learnt(tmp_path):
    rows = [("a", "right", 0, "AB"), ("a", "left", 3, ""), ("b", "left", 2, "CD")]
    write_table(tmp_path / "knees.csv", ["image", "side", "kl_grade", "kl_reviewed_by"], rows)
    graded = read_graded(tmp_path, "KL")
    assert [(each.image.path.name, each.grade) for each in graded.knees] == [("a", 0), ("b", 2)]
    assert graded.scale == (0, 1, 2, 3, 4)
    with pytest.raises(InputError, match="no column 'jsn'"):
        read_graded(tmp_path, "jsn")
