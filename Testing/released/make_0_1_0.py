"""Makes 0.1.0.tar.xz with the code of commit 7225709: `python Testing/released/make_0_1_0.py CHECKOUT`.

Every image is a reduced copy of the synthetic sample. `expected.json` has a key for each part but the first.

    films/      the images, and the manifest visits.csv
    results/    reviewed by AB and CD, at a magnification of 1.1; markups/s2_v00.mrk.json is edited and not taken in
    anonymous/  an anonymous results folder with its key, and one edited and accepted knee
    markups/    an edited knee as the panel exported it (exported.*), and as Slicer saved its nodes (nodes/)
    scene/      scene.mrml: an edited knee, a swapped side, and a pixel size from a line
    labels/     a label folder with a finished image, a draft and a skipped image
    model/      a model of four points of a user's own; only a few channels of each layer are not zero, to save room
"""

import csv
import json
import shutil
import sys
import tarfile
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

CHECKOUT, ARCHIVE = Path(sys.argv[1]).resolve(), Path(__file__).resolve().with_name("0.1.0.tar.xz")
sys.path[:1] = [str(CHECKOUT), str(CHECKOUT / "Testing")]

import numpy as np
import pydicom
from PIL import Image

import KneeLandmarksLib as kl
from KneeLandmarksLib import bundled, cli
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.files.knee_records import knee_to_record
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.files.markups import read_markups
from KneeLandmarksLib.measurement.edits import move_landmarks

MANIFEST = """image,subject,visit,site
s1_v00.dcm,S1,0,north
s1_v12.dcm,S1,12,north
s2_v00.dcm,S2,0,south
missed.png,S3,0,south
blank.png,S4,0,south
damaged.dcm,S5,0,south
"""
RECIPE = """pixels_across = 48
[[phase]]
network = "finder"
steps = 150
batch_size = 4
rate = [1e-2, 1e-3]
[[phase]]
network = "placer"
steps = 150
batch_size = 4
rate = [1e-2, 0.0]
"""
OWN_POINTS = {"T0": "outer_plateau", "T8": "inner_plateau", "F9": "outer_condyle", "F15": "inner_condyle"}
LIVE_CHANNELS = 12


def make_films(folder):
    folder.mkdir()
    header = pydicom.dcmread(bundled.SAMPLE)
    pixels = header.pixel_array.astype(np.float32)
    pixels = np.asarray(Image.fromarray(pixels / pixels.max()).reduce(2))
    pixels = 4 * np.round(63 * pixels).astype(np.uint8)
    header.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    header.Rows, header.Columns = pixels.shape
    header.BitsAllocated, header.BitsStored, header.HighBit = 8, 8, 7
    header.ImagerPixelSpacing = [round(2 * size, 6) for size in header.ImagerPixelSpacing]
    for keyword in ("WindowCenter", "WindowWidth"):
        header.pop(keyword, None)
    for number, name in enumerate(("s1_v00", "s1_v12", "s2_v00")):
        # Another picture each time, which still compresses to nearly nothing beside the first.
        header.add_new("PixelData", "OB", np.roll(pixels, 3 * number, axis=0).tobytes())
        header.save_as(folder / f"{name}.dcm")
    for name, grey in (("missed", 10), ("blank", 0)):
        Image.new("L", pixels.shape[::-1], grey).save(folder / f"{name}.png")
    (folder / "damaged.dcm").write_bytes((folder / "s1_v00.dcm").read_bytes()[:3000])
    (folder / "visits.csv").write_text(MANIFEST)


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def tables(folder):
    return {path.name: rows(path) for path in sorted(folder.glob("*.csv"))}


def described(entry):
    automatic = entry.automatic and knee_to_record(entry.automatic)
    review = {"verdict": entry.verdict, "reviewer": entry.reviewer, "edits": dict(entry.edits)}
    return {"id": entry.id, "knee": knee_to_record(entry.knee), "automatic": automatic, **review}


def move(review, key, name, by_px):
    case = review.load(key)
    points_px = case.knee.points_px.copy()
    points_px[case.knee.scheme.landmarks.index(name)] += by_px
    review.save(key, move_landmarks(case.knee, points_px, aspect=case.film.aspect))


def read_results(folder):
    """What a review of a copy shows, and the copy's tables once it has taken in every outside edit."""
    copy = shutil.copytree(folder, folder.with_name("copy"))
    with Review(copy) as review:
        items = sorted(review.items(), key=lambda item: item.key)
        knees = [{"name": item.name, "key": item.key, **described(review.load(item.key).entry)} for item in items]
    read = {"knees": knees, "tables": tables(copy)}
    shutil.rmtree(copy)
    return read


def make_results(study):
    folder = study / "results"
    detect_cohort(study / "films" / "visits.csv", folder, magnification=1.1, jobs=1)
    with Review(folder, reviewer="AB") as review:
        keys = {(item.name, item.number): item.key for item in review.items()}
        move(review, keys["s1_v00", 1], "T7", (0, 3))
        review.accept(keys["s1_v00", 1])
        review.reviewer = "CD"
        review.reject(keys["s1_v12", 2])
        missed = next(film_id for film_id, name in review.empty_films() if name == "missed")
        review.add(missed, review.load(keys["s1_v00", 2]).knee)
    path = folder / "markups" / "s2_v00.mrk.json"
    markups = json.loads(path.read_text(encoding="utf-8"))
    markups["markups"][0]["controlPoints"][0]["position"][0] -= 2.0
    path.write_text(json.dumps(markups), encoding="utf-8")
    return read_results(folder)


def make_anonymous(study):
    folder = study / "anonymous"
    detect_cohort([study / "films" / name for name in ("s1_v00.dcm", "blank.png")], folder, anonymous=True, jobs=1)
    with Review(folder, reviewer="AB") as review:
        key = min(item.key for item in review.items())
        move(review, key, "F14", (0, -2))
        review.accept(key)
    return read_results(folder)


def make_scene_and_markups(study):
    from slicer_host.application import Application

    app = Application(tempfile.mkdtemp())
    import slicer

    panel = app.open_panel()
    panel.review.ui.reviewerEdit.setText("AB")
    from KneeLandmarksSlicer.scene import results

    logic, volume = panel.logic, app.read_volume(study / "films" / "s1_v00.dcm")
    logic.detect(volume)
    app.settle()
    plane, points = panel.plane, logic.point_lists(volume)[0]
    line = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsLineNode", "Marker")
    for end in plane.to_ras([(10, 10), (110, 10)]).tolist():
        line.AddControlPoint(end)
    logic.calibrate(volume, line, round(95 * logic.pixel_size(volume).x_mm, 1))
    points.SetNthControlPointPosition(7, np.add(points.GetNthControlPointPosition(7), (0, -1.5, 0)))
    results.swap_side(plane, 2)
    app.settle()
    scene = {"knees": [described(entry) for entry in panel.film.entries], "spacing": asdict(logic.pixel_size(volume))}

    folder = study / "markups"
    (folder / "nodes").mkdir(parents=True)
    for path in logic.export(volume, folder, ("mrk.json", "fcsv")):
        path.rename(folder / path.name.replace("s1_v00", "exported"))
    volume.GetStorageNode().SetUseCompression(False)
    (study / "scene").mkdir()
    assert slicer.mrmlScene.SaveSceneToSlicerDataBundleDirectory(str(study / "scene"))

    app.close_scene()
    app.logics["Markups"].LoadMarkups(str(folder / "exported.mrk.json"))
    points = slicer.util.getNodesByClass("vtkMRMLMarkupsFiducialNode")[0]
    points.SetNthControlPointPosition(0, np.add(points.GetNthControlPointPosition(0), (2, 0, 0)))
    for node in slicer.util.getNodesByClass("vtkMRMLMarkupsNode"):
        storage = node.CreateDefaultStorageNode()
        storage.SetFileName(str(folder / "nodes" / f"{node.GetName()}.mrk.json"))
        assert storage.WriteData(node)
    app.widget.cleanup()

    markups = {}
    for name in ("exported.mrk.json", "exported.fcsv", "nodes"):
        cli.main(["measure", str(folder / name), "--out", str(study / "measured")])
        files = sorted((folder / name).iterdir()) if name == "nodes" else folder / name
        knees = [knee_to_record(each.knee) for marked in read_markups(files) for each in marked.knees]
        markups[name] = {"knees": knees, "tables": tables(study / "measured")}
        shutil.rmtree(study / "measured")
    return scene, markups


def make_labels(study):
    from KneeLandmarksLib.files.inputs import Input
    from KneeLandmarksLib.labelling.folder import LabelFolder
    from KneeLandmarksLib.labelling.structures import Structure

    films, scheme = study / "films", kl.Model.load().scheme
    scheme = replace(scheme, outline=())
    folder = LabelFolder(study / "labels", scheme)
    folder.keep_facts([Input(films / "s1_v00.dcm", columns={"subject": "S1"})])
    for name in ("s1_v00", "s2_v00"):
        first, second = (Structure.guessed(scheme, knee, (9999, 9999)) for knee in kl.detect(films / f"{name}.dcm"))
        first = first.with_guesses_confirmed().with_point(4, settled=True)
        folder.save(films / f"{name}.dcm", [first, second.with_guesses_confirmed() if name == "s1_v00" else second])
    folder.skip(films / "blank.png")

    folder = LabelFolder(study / "labels", scheme)
    return {
        "labels": [[each.image.name, each.side, dict(each.points_px)] for each in read_labels(folder.table)],
        "drafts": {path.name: [each.states for each in drafts] for path, drafts in folder.drafts.items()},
        "skipped": [path.name for path in folder.skipped],
    }


def make_model(study, scratch):
    import torch

    from KneeLandmarksLib.training.run import train
    from KneeLandmarksLib.training.stages import Stages

    def thinned(*arguments, untrained=Stages.untrained):
        """A channel that starts at zero gets no gradient, and stays there."""
        stages = untrained(*arguments)
        with torch.no_grad():
            for layer in (*stages.finder.modules(), *stages.placer.modules()):
                if isinstance(layer, torch.nn.Conv2d):
                    layer.weight[LIVE_CHANNELS:] = layer.weight[:, LIVE_CHANNELS:] = 0
        return stages

    Stages.untrained = thinned
    lines = ["image,knee,side,landmark,x_px,y_px"]
    for path in sorted((study / "films").glob("s*.dcm")):
        for number, knee in enumerate(kl.detect(path), 1):
            points = {own: knee.landmarks_px[name] for name, own in OWN_POINTS.items()}
            lines += [f"{path},{number},{knee.side},{name},{x},{y}" for name, (x, y) in points.items()]
    (scratch / "labels.csv").write_text("\n".join(lines))
    (scratch / "small.toml").write_text(RECIPE)
    folder = study / "model"
    train(scratch / "labels.csv", folder, recipe=scratch / "small.toml", start="scratch", device="cpu")
    shutil.rmtree(folder / "checkpoints")
    (folder / "training.html").unlink()
    knees = kl.detect(study / "films" / "s1_v00.dcm", model=folder)
    return {
        "identity": kl.Model.load(folder).identity,
        "image": "s1_v00.dcm",
        "knees": list(map(knee_to_record, knees)),
    }


def without_owner(member):
    return None if member.name.endswith(".lock") else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with tempfile.TemporaryDirectory() as text:
        study = Path(text) / "study"
        study.mkdir()
        make_films(study / "films")
        expected = {"results": make_results(study), "anonymous": make_anonymous(study), "labels": make_labels(study)}
        expected["scene"], expected["markups"] = make_scene_and_markups(study)
        expected["model"] = make_model(study, Path(text))
        (study / "expected.json").write_text(json.dumps(expected), encoding="utf-8")
        with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
            for path in sorted(study.iterdir()):
                archive.add(path, path.name, filter=without_owner)


if __name__ == "__main__":
    main()
