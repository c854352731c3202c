import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from KneeLandmarksLib import InputError
from KneeLandmarksLib.core.knee import Knee
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.files.inputs import find_inputs
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.labelling.folder import LabelFolder
from KneeLandmarksLib.labelling.structures import Structure, can_guess, parse_scheme
from KneeLandmarksLib.training.landmarks.dataset import read_dataset

HIP = Scheme(("head", "=neck", "trochanter é"))
POINTS = np.array([(10.25, 11), (20, 21.5), (30, 5)])


def guess(side="left", shift=0):
    return Structure.guessed(HIP, Knee.of(HIP, side, POINTS + shift), (80, 80))


def confirmed(side="left", shift=0):
    return guess(side, shift).with_guesses_confirmed()


@pytest.fixture
def images(tmp_path):
    paths = [tmp_path / "study" / "images" / f"{name}.png" for name in "ab"]
    paths[0].parent.mkdir(parents=True)
    for path in paths:
        Image.new("L", (80, 80)).save(path)
    return paths


@pytest.fixture
def folder(tmp_path):
    return LabelFolder(tmp_path / "study" / "labels", HIP)


def test_a_typed_scheme():
    assert parse_scheme(" head;neck,\n lesser trochanter,", sided=False) == Scheme(
        ("head", "neck", "lesser trochanter"), sided=False
    )
    assert parse_scheme(",".join(KNEE_LANDMARKS[::-1]).lower(), sided=False) == Scheme(KNEE_LANDMARKS)
    for text, problem in {"": "Name the points", "C 1, c-1": "named twice"}.items():
        with pytest.raises(InputError, match=problem):
            parse_scheme(text, sided=True)


def test_the_knee_model_does_not_guess_vertebrae_of_the_same_names():
    assert not can_guess(Scheme(KNEE_LANDMARKS), parse_scheme("T1, T2, T3", sided=True))
    assert can_guess(Scheme(("b", "a")), Scheme(("a", "b", "c")))


def test_a_knee_model_guesses_the_points_that_were_added_to_it():
    assert can_guess(Scheme((*KNEE_LANDMARKS, "fibula")), parse_scheme("fibula", sided=False))
    assert not can_guess(Scheme((*KNEE_LANDMARKS, "fibula")), parse_scheme("T1, patella", sided=True))


def test_a_guess_outside_the_image_is_left_to_place():
    structure = Structure.guessed(HIP, Knee.of(HIP, "left", POINTS), (80, 25))
    assert structure.with_guesses_confirmed().states == ["confirmed", "confirmed", "to place"]


def test_only_a_wholly_confirmed_image_is_in_the_table_and_the_rest_is_kept(folder, images):
    folder.save(images[0], [guess()])
    assert not folder.seen
    begun = guess("right", 40).with_point(1, (61, 62), settled=True)
    folder.save(images[0], [confirmed(), begun])
    assert not folder.table.exists()
    first, second = LabelFolder(folder.path, Scheme(KNEE_LANDMARKS)).structures_of(images[0])
    assert first.is_finished and second.states == ["guess", "confirmed", "guess"]

    folder.save(images[0], [first, second.with_point(2, settled=True).with_guesses_confirmed()])
    left, right = read_labels(folder.table)
    assert (left.image, left.side, left.points_px["head"]) == (images[0], "left", (10.25, 11))
    assert right.points_px == {"head": (50.25, 51), "=neck": (61, 62)} and not folder.drafts

    folder.save(images[0], [first, begun])
    assert read_labels(folder.table, allow_empty=True) == [] and len(folder.structures_of(images[0])) == 2


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=3, max_size=3))
def test_every_state_of_a_point_survives_reopening(tmp_path_factory, states):
    path, structure = tmp_path_factory.mktemp("labels"), Structure.blank(HIP, "right")
    for index, (placed, settled) in enumerate(states):
        structure = structure.with_point(index, POINTS[index] if placed else np.nan, settled=settled)
    LabelFolder(path, HIP).save(path / "a.png", [structure])
    reopened = LabelFolder(path, HIP).structures_of(path / "a.png")
    assert [each.states for each in reopened] == ([structure.states] if structure.settled.any() else [])
    assert all(np.array_equal(each.points_px, structure.points_px, equal_nan=True) for each in reopened)


def test_two_writers_keep_each_others_labels_and_a_study_can_move(folder, images, tmp_path):
    other = LabelFolder(folder.path, HIP)
    stranger = LabelFolder(folder.path, Scheme(KNEE_LANDMARKS))
    folder.save(images[0], [confirmed()])
    other.save(images[1], [confirmed()])
    with pytest.raises(InputError, match="other points"):
        stranger.skip(images[0])
    shutil.move(tmp_path / "study", tmp_path / "moved")
    moved = LabelFolder(tmp_path / "moved" / "labels", HIP)
    assert moved.seen == [tmp_path / "moved" / "images" / image.name for image in images]


def test_a_table_from_a_spreadsheet_is_continued_unless_saving_would_lose_a_column(images):
    table = images[0].with_name("labels.csv")
    table.write_text("Image;Landmark;X_px;Y_px\na.png;top;1,5;2\n\na.png;foot;3;4\n")
    folder = LabelFolder(table.parent, HIP)
    assert folder.scheme == Scheme(("top", "foot"), sided=False)
    folder.save(images[1], folder.structures_of(images[0]))
    assert [label.points_px["top"] for label in read_labels(table)] == [(1.5, 2)] * 2
    table.write_text("image,landmark,x_px,y_px,remark\na.png,top,1,2,blurred\n")
    with pytest.raises(InputError, match="remark"):
        folder.save(images[1], [])
    assert "blurred" in table.read_text()


def test_train_gets_the_subjects_of_a_manifest_and_a_users_own_list_stays(folder, images):
    manifest = images[0].with_name("cohort.csv")
    manifest.write_text("image,Subject,spacing_mm\na.png,007,0.14815\nb.png,007,\n")
    folder.keep_facts(find_inputs([manifest]))
    for image in images:
        folder.save(image, [confirmed()])
    folder.keep_facts(find_inputs([manifest])[1:])
    examples = read_dataset(folder.table).labelled
    assert [(each.subject, each.spacing_mm) for each in examples] == [("007", 0.14815), ("007", None)]

    (own := manifest.with_name("images.csv")).write_text("image\nmine.png\n")
    LabelFolder(manifest.parent, HIP).keep_facts(find_inputs([manifest]))
    assert own.read_text() == "image\nmine.png\n"


def test_a_fault_is_named_at_once(folder, images):
    folder.save(images[0], [confirmed(), confirmed()])
    assert "same structure" in folder.faults_of(images[0])[0]
