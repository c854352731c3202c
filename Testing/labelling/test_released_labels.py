from released import unpack

from KneeLandmarksLib.core.scheme import Scheme
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.labelling.folder import LabelFolder


def test_a_label_folder_of_the_release_opens_whole(tmp_path):
    expected = unpack(tmp_path)["labels"]
    folder = LabelFolder(tmp_path / "labels", Scheme(("a", "b")))
    assert expected == {
        "labels": [
            [each.image.name, each.side, {name: list(point) for name, point in each.points_px.items()}]
            for each in read_labels(folder.table)
        ],
        "drafts": {path.name: [each.states for each in drafts] for path, drafts in folder.drafts.items()},
        "skipped": [path.name for path in folder.skipped],
    }
