from pathlib import Path

import numpy as np
import pytest
from knees import altered
from PIL import Image

from KneeLandmarksLib import Model, bundled
from KneeLandmarksLib.core.knee import Knee, Reason
from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.files.inputs import Input
from KneeLandmarksLib.labelling.queue import MOST_COMPARED, Queue
from KneeLandmarksLib.labelling.ranking import ImageScore, best_to_label, offered, score_image, uncertainty_of
from KneeLandmarksLib.training import watching


def group(kind, count, uncertainty=1.0):
    """Images that look alike, and unlike those of any other kind."""
    features = np.eye(16)[kind] + np.random.default_rng(kind).normal(0, 0.03, (count, 16))
    return [ImageScore(Path(f"{kind}-{n}"), row / np.linalg.norm(row), uncertainty) for n, row in enumerate(features)]


def rank(candidates, seen, count=1):
    picks = []
    while len(picks) < count and (best := best_to_label([c for c in candidates if c not in picks], [*seen, *picks])):
        picks.append(best)
    return picks


def kinds(scores):
    return [int(each.image.name.split("-")[0]) for each in scores]


def test_variety_covers_each_large_group_before_a_stray_image():
    assert kinds(rank(group(0, 1) + group(1, 4) + group(2, 9), [], 3)) == [2, 1, 0]


def test_what_looks_like_a_labelled_image_waits():
    many = group(1, 10)
    assert kinds(rank(many[1:] + group(2, 3), many[:1])) == [2]


def test_a_few_doubtful_images_come_before_many_sure_ones():
    assert kinds(rank(group(1, 20, uncertainty=0.4) + group(2, 3, uncertainty=2.0), [])) == [2]


def test_a_miss_is_needed_more_than_doubt_and_a_cut_knee_no_more_than_another():
    def knee(doubt, *reasons):
        return altered(Knee.of(Scheme(("a", "b")), None, np.zeros((2, 2))), doubt=doubt, reasons=reasons)

    assert (
        uncertainty_of([], 1)[0]
        == uncertainty_of([knee(0.3)], 2)[0]
        > uncertainty_of([knee(1.5)], 1)[0]
        > uncertainty_of([knee(0.3)], 1)[0]
    )
    assert (
        uncertainty_of([knee(0.3, Reason.IMPLAUSIBLE_SHAPE)], 1)[0]
        > uncertainty_of([knee(0.3, Reason.CUT_BY_EDGE)], 1)[0]
        == 0.3
    )
    assert uncertainty_of([], 0)[0] < 0.3


def test_scores_of_files(tmp_path):
    Image.fromarray(np.tile(np.arange(90, dtype=np.uint8), (90, 1))).save(tmp_path / "ramp.png")
    Image.new("L", (90, 90), 7).save(tmp_path / "blank.png")
    (tmp_path / "broken.png").write_bytes(b"no picture")
    model = Model.load(threads=1)
    paths = [bundled.SAMPLE, *(tmp_path / f"{name}.png" for name in ("ramp", "blank", "broken"))]
    sample, ramp, blank, broken = found = [score_image(Input(path), model) for path in paths]
    assert "nothing" in ramp.reason and "blank" in blank.reason and "broken.png" in broken.reason
    assert rank(found, [], 4) == [ramp, sample]


def test_a_test_split_is_never_offered():
    inputs = [Input(Path(split), columns={"split": split}) for split in ("train", "Test ", "")]
    assert {item.path.name for item in offered(inputs)} == {"train", ""}


def test_the_queue_goes_round_what_is_left_and_looks_at_a_bounded_number():
    images = group(1, 3)
    queue = Queue([Input(each.image) for each in images])
    seen = [images[0].image]
    assert not queue.is_ready(seen) and len(queue.to_look_at(seen)) == 3
    queue.scores.update({each.image: each for each in images})
    first, second, third = (queue.take_next(seen) for _ in range(3))
    assert {first, second} == set(images[1:]) and third is first
    assert queue.take_next([each.image for each in images]) is None
    assert len(Queue([Input(Path(str(n))) for n in range(3000)]).to_look_at([])) == MOST_COMPARED


def test_time_left_follows_the_deadline_or_else_the_pace_since_the_resume():
    progress = watching.Progress()
    progress.start(0, 10)
    assert watching.time_left_text(progress.seconds_left(120)) == "8 min left"
    progress.start(1000, None)
    progress.add(1050, 500, 1.0)
    assert progress.seconds_left(1050) is None
    progress.add(1150, 600, 1.0)
    assert progress.seconds_left(1150) == pytest.approx(400)
    progress.start(1150, 10)
    progress.add(1150, 600, 1.0)
    progress.add(1250, 900, 1.0)
    assert progress.seconds_left(1250) == pytest.approx(100 / 3), "A run may end before its deadline."
    assert watching.time_left_text(3599) == "1 h 0 min left"


def test_a_resumed_curve_drops_what_the_checkpoint_lost():
    progress = watching.Progress()
    progress.start(0, None)
    for done, loss in ((100, 4.0), (100, 2.0), (200, float("nan")), (300, 1.0)):
        progress.add(0, done, loss)
    progress.start(5, None)
    progress.begin_phase()
    progress.add(6, 250, 1.5)
    assert progress.curves() == [[(0.1, 3.0)], [(0.25, 1.5)]]
