"""The command on a made-up export, through the real model."""

import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from study.planted import compare, leaks, names_by_code, table

from KneeLandmarksLib.cli import main
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.cohort.study_run import run_study
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.study.example.export import write_export

VISITS = (0, 12, 24)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("study").resolve()
    export, out = root / "export", root / "out"
    planted = write_export(export, 10)
    film = next(iter(planted.rows[0].narrowing_mm))
    damaged = Path(film).with_name("cut")
    (export / damaged).write_bytes((export / film).read_bytes()[:5000].replace(b"Knee AP", b"Knee   "))
    planted.files[damaged.as_posix()] = "knee_radiograph"
    ids = dict.fromkeys(row.patient_id for row in planted.rows)
    rows = "".join(f"{id_},NORTHFELL,{'AB'[number % 2]},Quillfeather,2017-03-04\n" for number, id_ in enumerate(ids))
    (root / "arms.csv").write_text("patient_id,issuer,arm,surname,enrolled\n" + rows)
    planted.secrets.add("2017-03-04")
    command = [sys.executable, "-m", "KneeLandmarksLib", "study", export, root / "arms.csv", "--out", out]
    options = ["--visits", "0,12,24", "--group-by", "Arm", "--progression", "0.5", "--jobs", "2", "--progress", "json"]
    run = subprocess.run([*command, *options], capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert (out / "study.csv").is_file(), run.stderr
    return SimpleNamespace(planted=planted, export=export, out=out, key=root / "out.key.csv", run=run)


@pytest.fixture
def copy(made, tmp_path):
    shutil.copyfile(made.key, tmp_path / "copy.key.csv")
    return Path(shutil.copytree(made.out, tmp_path / "copy"))


def test_every_row_is_as_planted(made):
    wrong, errors = compare(made.planted, made.export, made.out, made.key)
    assert not wrong
    assert len(errors) == 30


def test_every_file_is_listed_for_what_it_is(made):
    names, inventory = names_by_code(made.key, made.export), table(made.out / "inventory.csv")
    assert {names[row["image"]]: row["kind"] for row in inventory} == made.planted.files
    reasons = [row["reason"] for row in inventory]
    expected = {"other_view": 10, "duplicate": 1, "outside_windows": 1, "knee_not_found": 1, "error": 1}
    assert {reason: reasons.count(reason) for reason in expected} == expected
    assert made.run.returncode == 1
    (miss,) = [row["image"] for row in inventory if row["reason"] == "knee_not_found"]
    assert [row["status"] for row in table(made.out / "knees.csv") if row["image"] == miss] == ["missing"] * 2


def test_nothing_that_identifies_reaches_the_folder_or_a_message(made):
    assert not leaks(made.planted, made.out, made.run.stdout + made.run.stderr)
    assert {"Oxenbrück", "HX7340021"} <= set(leaks(made.planted, made.export))


def test_the_manifests_columns_reach_visits_without_a_film_and_the_statistics(made):
    missed = [row for row in table(made.out / "study.csv") if row["exclusion"] == "no_film"]
    assert all(row["arm"] and int(row["enrolled_days"]) < 0 and not row["image"] for row in missed)
    wanted = {"measure": "jsw_x250", "unit": "mm", "visit": "24", "pairs": "with_flagged"}
    rows = [row for row in table(made.out / "statistics.csv") if wanted.items() <= row.items()]
    assert [(row["group"], row["knees"], row["threshold"]) for row in rows] == [
        ("", "20", "0.5"),
        ("arm = (empty)", "2", "0.5"),
        ("arm = A", "10", "0.5"),
        ("arm = B", "8", "0.5"),
    ]


def test_a_second_run_reuses_every_result_and_changes_no_table(made, copy):
    summary = run_study(made.export, copy, visits_months=VISITS, group_by="arm", progression_mm=0.5, jobs=1)
    assert summary.reused == summary.images - 1
    for name in ("study.csv", "inventory.csv", "statistics.csv", "flow.csv", "knees.csv", "report.html"):
        assert (copy / name).read_bytes() == (made.out / name).read_bytes()


def test_a_review_reaches_the_study_and_its_statistics(made, copy):
    baseline, *_ = before = table(copy / "study.csv")
    with Review(copy, reviewer="AB") as review:
        (item,) = [each for each in review.queue(sample=999) if (each.name, each.side) == (baseline["image"], "right")]
        assert review.radiograph(item.key).pixels.size
        review.reject(item.key)
    after = table(copy / "study.csv")
    assert (after[0]["exclusion"], before[2]["jsw_x250_change_mm"] != "", after[2]["jsw_x250_change_mm"]) == (
        "rejected",
        True,
        "",
    )
    assert ["usable_at_baseline", "rejected", "0", "1"] in [list(row.values()) for row in table(copy / "flow.csv")]
    counts = [max(int(row["knees"]) for row in table(folder / "statistics.csv")) for folder in (made.out, copy)]
    assert counts == [20, 19]


def test_a_manifest_alone_turns_the_mirrored_film_round_and_takes_the_strangers_out(made, copy, tmp_path):
    codes = {row["exclusion"]: row["image"] for row in table(copy / "study.csv")}
    (tmp_path / "m.csv").write_text(f"image,mirrored,use\n{codes['other_side']},yes,\n{codes['other_person']},,no\n")
    run_study(tmp_path / "m.csv", copy, visits_months=VISITS, jobs=1)
    assert len(table(copy / "inventory.csv")) == len(made.planted.files)
    assert not any(codes["other_person"] in (copy / name).read_text() for name in ("study.csv", "knees.csv"))
    wrong, _ = compare(made.planted, made.export, copy, tmp_path / "copy.key.csv")
    found = {(truth.exclusion, row["exclusion"], row["change_status"]) for truth, row in wrong}
    assert found == {("other_side", "", "ok"), ("other_person", "no_film", "")}


def test_an_interrupted_study_says_what_waits_and_is_finished_by_the_same_call(tmp_path):
    def stop(done, total, **extra):
        if done == 2 and "stage" not in extra:
            raise KeyboardInterrupt

    export, out = tmp_path.resolve() / "export", tmp_path / "out"
    planted = write_export(export, 1)
    with pytest.raises(KeyboardInterrupt):
        run_study(export, out, visits_months=VISITS, jobs=1, progress=stop)
    assert [row["reason"] for row in table(out / "inventory.csv")].count("waiting") == 2
    assert run_study(export, out, visits_months=VISITS, jobs=1).reused == 2
    assert not compare(planted, export, out, tmp_path / "out.key.csv")[0]


def test_a_study_is_not_run_without_its_key_or_by_detect(made, copy, tmp_path, capsys):
    with pytest.raises(InputError, match="holds a study"):
        detect_cohort(made.export, copy, jobs=1)
    for key, message in ((copy / "key.csv", "must lie outside"), (tmp_path / "new.csv", "is missing")):
        assert main(["study", str(made.export), "--out", str(copy), "--key", str(key), "--jobs", "1"]) == 2
        assert message in capsys.readouterr().err
        assert not key.exists()
