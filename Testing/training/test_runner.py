"""What every task gets from the runner, shown on a toy one."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the `train` extra")

from filelock import FileLock
from training.kites import NAMES, recipe
from training.toy import PHASE, Brightness, Toy

from KneeLandmarksLib import InputError, Model
from KneeLandmarksLib.training.folders import Paused
from KneeLandmarksLib.training.runner.examples import Example, held_out_subjects
from KneeLandmarksLib.training.runner.run import Options
from KneeLandmarksLib.training.runner.running import run_task

SHORT = replace(PHASE, steps=3, batch_size=8)


class Watched(Toy):
    """Keeps its trained folds, and the subjects that each phase was given."""

    def objective(self, fold, phase):
        self.learnt = [*getattr(self, "learnt", ()), {each.subject for each in fold.examples_for(phase)}]
        return super().objective(fold, phase)

    def export(self, folds):
        self.trained, self.weights = folds, folds[0].networks["brightness"].state_dict()
        return super().export(folds)


def losses_of(task, out, **options):
    losses = []
    options = {"device": "cpu", "workers": 0} | options
    run_task(task, out, Options(progress=lambda done, total, loss, **_: losses.append(loss), **options))
    return losses


def test_a_task_learns_and_gets_a_model_whose_card_lists_its_network_and_tells_its_training(tmp_path):
    card = run_task(Toy(), tmp_path / "lamp", Options(seed=3))
    model, facts = Model.load(tmp_path / "lamp"), card.about["training"]["brightness"]
    assert model.identity == card.identity != Model.load().identity and card.name == "lamp"
    assert set(card.networks) == {"brightness", *Model.load().card.networks}
    assert facts.items() >= {"recipe": "toy", "seed": 3, "steps": 80, "subjects": 7, "held_out_subjects": 3}.items()
    # The mean brightness would be off by 0.25.
    assert facts["validation"][0]["error"] < 0.1
    page = (tmp_path / "lamp" / "training.html").read_text()
    assert card.identity in page and "Recipe toy, seed 3, 80 steps on 7 subjects." in page
    with pytest.raises(InputError, match="already holds a model"):
        run_task(Toy(), tmp_path / "lamp", Options())


def test_held_out_subjects_are_learnt_only_by_the_last_phases_and_each_is_held_out_of_one_fold(tmp_path):
    losses_of(task := Watched(SHORT, replace(SHORT, all_labels=True)), tmp_path / "once")
    held = task.trained[0].held_out_subjects
    assert len(held) == 3 and not held & task.learnt[0] and task.learnt[1] == held | task.learnt[0]
    (task := Watched(SHORT)).folds = 3
    losses_of(task, tmp_path / "folds")
    assert sorted(each for fold in task.trained for each in fold.held_out_subjects) == [
        f"patient {n}" for n in range(10)
    ]


def test_a_run_in_pieces_equals_an_unbroken_one_and_leaves_nothing_in_the_models_folder(tmp_path):
    phases = SHORT, replace(SHORT, average_steps=2, settling=True)
    losses_of(unbroken := Watched(*phases), tmp_path / "unbroken")
    for _ in range(6):
        with pytest.raises(Paused):
            losses_of(Watched(*phases), tmp_path / "pieces", pause_minutes=0)
        assert not any((tmp_path / "pieces").iterdir())
    pieces = Watched(*phases)
    assert not losses_of(pieces, tmp_path / "pieces")
    torch.testing.assert_close(pieces.weights, unbroken.weights, rtol=0, atol=0)
    assert not list((tmp_path / "pieces.private").rglob("*.safetensors"))


def test_a_further_stage_trains_only_its_own_phases_and_other_settings_start_anew(tmp_path):
    def steps(*phases, **options):
        (task := Toy(*phases)).keeps_checkpoints = True
        return len(losses_of(task, tmp_path / "model", continued=True, **options))

    assert [steps(SHORT), steps(SHORT, replace(SHORT, steps=2)), steps(SHORT, seed=1)] == [3, 2, 3]


def test_averaging_leaves_the_mean_of_the_steps_and_settling_holds_the_statistics(tmp_path):
    steady, weights = replace(PHASE, rate=(0.01, 0.01), steps=1), {}
    for name, phase in {"plain": steady, "settling": replace(steady, settling=True)}.items():
        losses_of(task := Watched(phase), tmp_path / name)
        weights[name] = task.weights
    assert weights["plain"]["1.running_mean"].any() and not weights["settling"]["1.running_mean"].any()

    class Stepwise(Watched):
        def networks(self, fold):
            self.network, self.seen = super().networks(fold)["brightness"], []
            return {"brightness": self.network}

    for name, average_steps in (("last", 0), ("mean", 9)):
        task = Stepwise(replace(steady, steps=3, average_steps=average_steps))
        look = lambda *_, task=task, **__: task.seen.append(task.network[3].weight.detach().clone())  # noqa: E731
        run_task(task, tmp_path / name, Options(device="cpu", workers=0, progress=look))
        weights[name] = task.seen
    torch.testing.assert_close(weights["mean"][-1], torch.stack(weights["last"]).mean(dim=0))


def test_a_time_limit_stretches_a_schedule_unless_the_task_ends_early(tmp_path, monkeypatch):
    """Each step takes a second of a made-up clock."""
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    loss = Brightness.loss
    monkeypatch.setattr(Brightness, "loss", lambda *given: clock.append(clock.pop() + 1) or loss(*given))
    steps = []
    for name, ends_early, minutes in (("long", False, 0.3), ("early", True, 0.3), ("short", True, 0.125)):
        (task := Toy(SHORT)).ends_early = ends_early
        steps.append(len(losses_of(task, tmp_path / name, minutes=minutes, started=clock[0])))
    assert steps == [12, 3, 2]


@dataclass(frozen=True)
class Signed(Brightness):
    folder: Path

    def batch(self, rng, size):
        (self.folder / f"{os.getpid()}.process").touch()
        return super().batch(rng, size)


def test_workers_start_once_a_run_and_make_the_same_batches_as_the_training_thread(tmp_path):
    task = Toy(SHORT, replace(SHORT, all_labels=True), replace(SHORT, all_labels=True, batch_size=4))
    here = losses_of(task, tmp_path / "here")
    task.objective = lambda fold, phase: Signed(fold.examples_for(phase), tmp_path)
    assert losses_of(task, tmp_path / "elsewhere", workers=2) == here
    processes = {int(path.stem) for path in tmp_path.glob("*.process")}
    assert len(processes) == 2 and os.getpid() not in processes


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated")])
def test_running_out_of_memory_halves_the_batch_and_says_so(tmp_path, monkeypatch, caplog, error):
    loss, sizes = Brightness.loss, []

    def on_a_small_gpu(objective, network, batch):
        sizes.append(len(batch["images"]))
        if sizes[-1] > 4:
            raise error
        return loss(objective, network, batch)

    monkeypatch.setattr(Brightness, "loss", on_a_small_gpu)
    losses_of(Toy(SHORT), tmp_path / "model")
    assert sizes == [8, 4, 4, 4] and "batch size is now 4" in caplog.text


def test_a_folder_with_other_files_is_pointed_out_and_one_with_other_networks_is_refused(tmp_path, caplog):
    for folder, name in (("films", "knee.png"), ("networks", "brightness.onnx")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / name).write_text("theirs")
    losses_of(Toy(SHORT), tmp_path / "films")
    assert "holds other files" in caplog.text
    with pytest.raises(InputError, match="exists already"):
        losses_of(Toy(SHORT), tmp_path / "networks")
    assert (tmp_path / "networks" / "brightness.onnx").read_text() == "theirs"


def test_a_private_folder_with_the_users_own_files_is_refused_and_left_whole(tmp_path):
    (theirs := tmp_path / "project" / "checkpoints" / "best.pt").parent.mkdir(parents=True)
    for path in (theirs, tmp_path / "project" / "notes.txt"):
        path.write_text("theirs")
    with pytest.raises(InputError, match=r"such as notes\.txt"):
        losses_of(Toy(SHORT), tmp_path / "model", private=tmp_path / "project")
    assert theirs.read_text() == "theirs"
    for name in ("first", "second"):
        losses_of(Toy(SHORT), tmp_path / name, private=str(tmp_path / "work"))
    assert (tmp_path / "work" / "cases.html").is_file()


def test_an_unusable_device_and_a_folder_in_use_are_refused(tmp_path):
    with pytest.raises(InputError, match="'cuda:99' cannot be used"):
        losses_of(Toy(), tmp_path / "model", device="cuda:99")
    with pytest.raises(InputError, match="must lie outside"):
        losses_of(Toy(), tmp_path / "model", private=tmp_path / "model" / "work")
    (tmp_path / "model.private").mkdir()
    with FileLock(tmp_path / "model.private" / "lock"), pytest.raises(InputError, match="Another run"):
        losses_of(Toy(), tmp_path / "model")


def test_two_processes_train_one_model_with_equal_weights(few_labels, tmp_path):
    """A run of landmarks has several phases, and heads that its losses do not use."""
    (script := tmp_path / "both.py").write_text(f"""
import json, os
from pathlib import Path
from KneeLandmarksLib.training import run

folds, here, begin = [], Path(__file__).parent, run.LandmarkTask.begin
run.LandmarkTask.begin = lambda task, fold, phase: folds.append(fold) or begin(task, fold, phase)
run.train({str(few_labels)!r}, here / "model", recipe={str(recipe(tmp_path))!r}, start="scratch", device="cpu")
weights = folds[0].networks["placer"].heatmaps.tolist()
(here / os.environ["RANK"]).write_text(json.dumps([weights, folds[0].states[0].losses]))
""")
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([sys.executable, "-m", "torch.distributed.run", *loopback, "--nproc-per-node=2", script], check=True)
    (weights, losses), (other_weights, other_losses) = (json.loads((tmp_path / rank).read_text()) for rank in "01")
    assert weights == other_weights and losses != other_losses
    assert Model.load(tmp_path / "model").scheme.landmarks == NAMES


@pytest.mark.parametrize(("subjects", "expected"), [(1, 0), (3, 1), (10, 3), (24, 4)])
def test_at_least_so_many_subjects_are_held_out_up_to_a_third_and_none_of_one(subjects, expected):
    examples = [Example(Path(), str(number // 2)) for number in range(2 * subjects)]
    assert [len(each) for each in held_out_subjects(examples, 0.15, 0, fewest=3)] == [expected]


def test_subjects_of_a_scarce_kind_get_their_own_share():
    class Rare(Example):
        scarce = True

    examples = [(Rare if number < 4 else Example)(Path(), f"{number:02}") for number in range(44)]
    for seed in range(10):
        (held,) = held_out_subjects(examples, 0.25, seed)
        assert np.bincount([subject < "04" for subject in held]).tolist() == [10, 1]
