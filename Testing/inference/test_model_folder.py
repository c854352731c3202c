"""A model is one folder with one card: every network is listed and checked, and none is borrowed."""

import hashlib
import json
import shutil
from dataclasses import replace

import pytest

from KneeLandmarksLib import InputError, Model, bundled, detect
from KneeLandmarksLib.inference import card as cards
from KneeLandmarksLib.inference import networks
from KneeLandmarksLib.inference.card import read_card

NETWORKS = sorted(path.stem for path in bundled.MODEL.glob("*.onnx"))


def copy_of_bundled(folder):
    return shutil.copytree(bundled.MODEL, folder, ignore=shutil.ignore_patterns("*.safetensors"))


@pytest.fixture
def borrowing(tmp_path):
    """A knee model as formats 1 and 2 stored it: the two stages, known by one hash, and nothing else."""
    (folder := tmp_path / "mine").mkdir()
    graphs = [shutil.copyfile(bundled.MODEL / name, folder / name) for name in ("finder.onnx", "placer.onnx")]
    fields = json.loads((bundled.MODEL / "card.json").read_bytes())
    fields = {key: value for key, value in fields.items() if key not in ("networks", "released_as")}
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in graphs)).hexdigest()
    (folder / "card.json").write_text(json.dumps(fields | {"format_version": 1, "name": "mine", "digest": digest}))
    return folder


def test_the_card_lists_every_network_with_its_input_and_origin():
    listed = read_card().networks
    assert sorted(listed) == NETWORKS
    assert all(entry.inputs and entry.origin for entry in listed.values())
    assert listed["placer"].inputs["image"] == [1, 1, *read_card().window.shape]


@pytest.mark.parametrize("name", NETWORKS)
def test_any_network_that_was_changed_or_is_missing_is_refused(tmp_path, name):
    path = copy_of_bundled(tmp_path / "model") / f"{name}.onnx"
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(InputError, match=rf"{name}\.onnx is damaged"):
        Model.load(path.parent)
    path.unlink()
    with pytest.raises(InputError, match="incomplete"):
        Model.load(path.parent)


def test_any_network_counts_toward_the_identity_and_its_origin_does_not():
    card = read_card()
    for name, entry in card.networks.items():
        assert replace(card, networks={**card.networks, name: replace(entry, sha256="0")}).identity != card.identity
        assert replace(card, networks={**card.networks, name: replace(entry, origin="?")}).identity == card.identity


def test_a_model_that_borrowed_gets_its_own_networks_and_outlasts_an_upgrade(borrowing, tmp_path, monkeypatch, caplog):
    old = (borrowing / "card.json").read_bytes()
    identity, before = Model.load(borrowing).identity, detect(bundled.SAMPLE, model=borrowing)
    assert len(caplog.records) == 1 and f"new identity {identity}" in caplog.text
    assert (borrowing / "earlier" / "card.json").read_bytes() == old and (borrowing / "TERMS.md").exists()

    monkeypatch.setattr(bundled, "MODEL", tmp_path / "another release")
    after = detect(bundled.SAMPLE, model=borrowing)
    assert Model.load(borrowing).identity == identity
    assert [knee.measurements for knee in after] == [knee.measurements for knee in before]
    assert {"jsw_x250_mm", "kl_grade"} <= set(after[0].measurements)


def test_a_borrowing_model_on_a_share_that_cannot_be_written_works_and_says_so(borrowing, monkeypatch, caplog):
    def refuse(path, content):
        raise PermissionError(path)

    with monkeypatch.context() as patch:
        patch.setattr(cards, "write_bytes", refuse)
        model = Model.load(borrowing)
    assert "cannot be written" in caplog.text and len(list(borrowing.iterdir())) == 3
    assert "jsw_x250_mm" in detect(bundled.SAMPLE, model=model)[0].measurements
    assert Model.load(borrowing).identity == model.identity


def test_a_damaged_old_model_is_refused_and_left_as_it_is(borrowing):
    shutil.copyfile(borrowing / "finder.onnx", borrowing / "placer.onnx")
    with pytest.raises(InputError, match="damaged"):
        Model.load(borrowing)
    assert len(list(borrowing.iterdir())) == 3


@pytest.mark.parametrize(("graph", "first"), [(b"Conv", "CUDA"), (b"QLinearConv", "CPU")])
def test_only_graphs_in_floating_point_go_to_a_gpu(monkeypatch, graph, first):
    runtime = networks.import_runtime()
    monkeypatch.setattr(runtime, "get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"])
    monkeypatch.setattr(runtime, "InferenceSession", lambda graph, options, providers: providers)
    assert networks._session("any", graph, 1)[0] == f"{first}ExecutionProvider"
