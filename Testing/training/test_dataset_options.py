import numpy as np
from files.sample_labels import LEFT, RIGHT, as_shown, labelme, picture, saved

from KneeLandmarksLib.training.landmarks.dataset import read_dataset


def test_a_table_s_pixel_size_and_mirroring_and_a_picture_s_turn(tmp_path):
    points = {
        name: {key: (round(x), round(y)) for key, (x, y) in each.items()}
        for name, each in (("a", RIGHT), ("b", LEFT), ("c", LEFT))
    }
    for name, orientation in (("a", 6), ("b", 1), ("c", 1)):
        picture(tmp_path / f"{name}.jpg", orientation)
        saved(tmp_path / f"{name}.json", labelme(f"{name}.jpg", *as_shown(points[name], orientation)))
    (tmp_path / "images.csv").write_text("image,side,spacing_mm,mirrored\na.jpg,R,0.2,\nb.jpg,R,,1\nc.jpg,L,,0\n")
    examples = read_dataset(tmp_path, spacing_mm=0.5).labelled
    assert [(each.spacing_mm, each.mirrored) for each in examples] == [(0.2, False), (0.5, True), (0.5, True)]
    np.testing.assert_array_equal(examples[0].points_px, list(points["a"].values()))
