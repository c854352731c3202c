"""Makes 0.2.0.tar.xz with the code of commit 97d825e: `python Testing/released/make_0_2_0.py CHECKOUT`.

Every image is a reduced copy of the synthetic sample. `expected.json` says what that release read from each part.

    export/        a hospital's export of two patients at 0 and 12 months, with patients.csv beside it
    study/         its study, read by AB and CD independently; EF settled one of their two disagreements
    study.key.csv  the study's key
    films/         three more images, and the manifest visits.csv
    results/       with own measurements and a magnification, and every kind of edit and verdict
    anonymous/     an anonymous results folder with its key inside, and one edited and accepted knee
    markups/       edited knees as the panel exported them (exported.*), and as Slicer saved their nodes (nodes/)
    scene/         scene.mrml: two films; an edit, a grade, a hip, an own measurement and a pixel size from a line
    models/        added/ has two added points, graded/ a grade of its own, and margins/ its own margin network

To save room, each folder keeps one overlay, and only a few channels of each newly trained layer are not zero. Files
that training copied from the bundled model are left out, and `expected.json` lists them under `copies`.
"""

import csv
import json
import shutil
import sys
import tarfile
import tempfile
from dataclasses import asdict
from pathlib import Path

CHECKOUT, ARCHIVE = Path(sys.argv[1]).resolve(), Path(__file__).resolve().with_name("0.2.0.tar.xz")
sys.path[:1] = [str(CHECKOUT), str(CHECKOUT / "Testing")]

import numpy as np
import pydicom
from PIL import Image

import KneeLandmarksLib as kl
from KneeLandmarksLib import bundled, cli
from KneeLandmarksLib.cohort.reading import reading_order
from KneeLandmarksLib.cohort.review import Review
from KneeLandmarksLib.cohort.run import detect_cohort
from KneeLandmarksLib.cohort.study_run import run_study
from KneeLandmarksLib.files.schemes import parse_measurement
from KneeLandmarksLib.measurement.edits import move_landmarks

MANIFEST = """image,subject,date,site
s1_v00.dcm,S1,2020-03-02,north
s1_v12.dcm,S1,2021-03-05,north
s2_v00.dcm,S2,2020-06-15,south
blank.png,S3,2020-07-01,south
"""
VISITS = (("P100", "20200302"), ("P100", "20210305"), ("P200", "20200615"), ("P200", "20210610"))
SPINE_GAP = parse_measurement("Spine gap", "distance", ["T3", "T5"])
LIVE_CHANNELS = 12


def write_film(path, shift_px, patient="", date=""):
    """Another picture for each shift, which still compresses to nearly nothing beside the first."""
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
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        setattr(header, keyword, pydicom.uid.generate_uid(entropy_srcs=[keyword, str(shift_px)]))
    header.file_meta.MediaStorageSOPInstanceUID = header.SOPInstanceUID
    if patient:
        header.PatientID, header.PatientName, header.StudyDate = patient, f"Synthetic^{patient}", date
    header.add_new("PixelData", "OB", np.roll(pixels, shift_px, axis=0).tobytes())
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path)


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def tables(folder):
    return {path.name: rows(path) for path in sorted(folder.glob("*.csv")) if path.name != "key.csv"}


def described(knee):
    """The members of a knee that the manual documents."""
    return {
        "side": knee.side,
        "reasons": list(knee.reasons),
        "spacing": knee.spacing and asdict(knee.spacing),
        "points_px": {name: part.points_px.tolist() for name, part in knee.parts.items()},
        "margins": knee.margins and {name: each.tolist() for name, each in vars(knee.margins).items()},
        "curves": {name: each.tolist() for name, each in knee.curves.items()},
        "measurements": dict(knee.measurements),
        "findings": dict(knee.findings),
        "reader_grades": {name: [grade.value, grade.who] for name, grade in knee.reader_grades.items()},
    }


def knees_of(review):
    keys = sorted(item.key for item in review.items())
    return [described(review.load(key).knee) for key in keys]


def read_results(folder):
    with Review(folder) as review:
        return {"knees": knees_of(review), "tables": tables(folder)}


def move(review, key, name, by_px):
    case = review.load(key)
    points_px = case.knee.points_px.copy()
    points_px[case.knee.scheme.landmarks.index(name)] += by_px
    review.save(key, move_landmarks(case.knee, points_px, aspect=case.film.aspect))


def make_study(root):
    for number, (patient, date) in enumerate(VISITS):
        write_film(root / "export" / patient / date / "IM_0001", -3 * (number + 1), patient, date)
    (root / "export" / "README.TXT").write_text("Not an image.\n")
    (root / "patients.csv").write_text("subject,arm\nP100,drug\nP200,placebo\n")
    folder = root / "study"
    run_study([root / "export", root / "patients.csv"], folder, visits_months=[0, 12], group_by="arm", jobs=1)
    expected = {"readers": {}}
    for reader, by_px in (("AB", 0.3), ("CD", 3)):
        with Review(folder, reviewer=reader, independent=True) as review:
            keys = sorted(item.key for series in reading_order(review) for item in series.visits)
            for number, key in enumerate(keys[: 7 if reader == "AB" else 6]):
                review.load(key)
                if number in (0, 3):
                    move(review, key, "T7", (0, by_px))
                review.set_grade(key, 2 if (reader, number) == ("CD", 4) else 1)
                review.accept(key)
            expected["readers"][reader] = knees_of(review)
    with Review(folder, reviewer="EF") as review:
        review.load(keys[0])
        review.settle(keys[0], "CD")
        expected["disagreements"] = [list(item.disagreements) for item in review.disagreements()]
    return expected | read_results(folder)


def make_results(root):
    folder = root / "results"
    detect_cohort(root / "films" / "visits.csv", folder, magnification=1.1, measurements=[SPINE_GAP], jobs=1)
    with Review(folder, reviewer="AB") as review:
        keys = {(item.name, item.number): item.key for item in review.items()}
        move(review, keys["s1_v00", 1], "T7", (0, 3))
        review.accept(keys["s1_v00", 1], comment="tibial margin corrected")
        review.set_grade(keys["s1_v00", 2], 3)
        review.reject(keys["s1_v00", 2], compartment="lateral")
        review.accept(keys["s1_v00", 2])
        review.reviewer = "CD"
        review.reject(keys["s1_v12", 1], finding="kl")
        review.reject(keys["s1_v12", 2], "bad_film")
        review.place_part(keys["s2_v00", 1], "hip", (135, 2))
        review.set_flag(keys["s2_v00", 2], kl.Reason.REPLACED_JOINT, True)
    return read_results(folder)


def make_anonymous(root):
    folder = root / "anonymous"
    detect_cohort(root / "films" / "visits.csv", folder, anonymous=True, jobs=1)
    with Review(folder, reviewer="AB") as review:
        key = min(item.key for item in review.items())
        move(review, key, "F14", (0, -2))
        review.accept(key)
    return read_results(folder)


def make_scene_and_markups(root):
    from slicer_host.application import Application

    app = Application(tempfile.mkdtemp())
    import slicer

    panel = app.open_panel()
    panel.review.ui.reviewerEdit.setText("AB")
    logic, volumes = panel.logic, {}
    logic.measurements = [SPINE_GAP]
    for name in ("s1_v12", "s1_v00"):
        volume = volumes[name] = app.read_volume(root / "films" / f"{name}.dcm")
        volume.GetStorageNode().SetUseCompression(False)
        logic.detect(volume)
        app.settle()
    plane, points = panel.plane, logic.point_lists(volume)[0]
    line = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsLineNode", "Marker")
    for end in plane.to_ras([(10, 10), (110, 10)]).tolist():
        line.AddControlPoint(end)
    logic.calibrate(volume, line, round(95 * logic.pixel_size(volume).x_mm, 1))
    points.SetNthControlPointPosition(7, np.add(points.GetNthControlPointPosition(7), (0, -1.5, 0)))
    app.settle()
    logic.set_grade(volume, 2, 3)
    logic.place_part(volume, 1, "hip", plane.to_ras([(135, 2)])[0].tolist())
    app.settle()
    scene = {name: [described(knee) for knee in logic.knees(each)] for name, each in volumes.items()}

    folder = root / "markups"
    (folder / "nodes").mkdir(parents=True)
    for path in logic.export(volume, folder, ("mrk.json", "fcsv")):
        path.rename(folder / path.name.replace("s1_v00", "exported"))
    (root / "scene").mkdir()
    assert slicer.mrmlScene.SaveSceneToSlicerDataBundleDirectory(str(root / "scene"))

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
        cli.main(["measure", str(folder / name), "--out", str(root / "measured")])
        markups[name] = {"tables": tables(root / "measured")}
        shutil.rmtree(root / "measured")
    return scene, markups


def train_only_a_few_channels():
    import torch

    from KneeLandmarksLib.training.optimiser import Optimiser

    def thinned(self, network, *arguments, original=Optimiser.__init__, **options):
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d) and min(layer.weight.shape[:2]) > LIVE_CHANNELS:
                live = torch.zeros_like(layer.weight)
                live[:LIVE_CHANNELS, :LIVE_CHANNELS] = 1
                layer.weight.data[live == 0] = 0
                if layer.weight.requires_grad:
                    layer.weight.register_hook(live.mul)
        original(self, network, *arguments, **options)

    Optimiser.__init__ = thinned


def make_models(root, scratch):
    from KneeLandmarksLib.training.grades.run import train_grades
    from KneeLandmarksLib.training.margins.run import train_margins
    from KneeLandmarksLib.training.run import train

    train_only_a_few_channels()
    folder, films = root / "models", [scratch / f"{number}.dcm" for number in range(20)]
    for number, path in enumerate(films):
        write_film(path, number + 1)
    lines = ["image,knee,landmark,x_px,y_px"]
    for path in films[:5]:
        for number, knee in enumerate(kl.detect(path), 1):
            points = {"outer_notch": ("F11", 4), "below_spine": ("T5", 12)}
            for name, (near, down_px) in points.items():
                x, y = knee.landmarks_px[near]
                lines.append(f"{path},{number},{name},{x},{y + down_px}")
    (scratch / "labels.csv").write_text("\n".join(lines))
    (scratch / "own.csv").write_text("name,kind,point_1,point_2\nReach,distance,outer_notch,below_spine\n")
    train(scratch / "labels.csv", folder / "added", measurements=scratch / "own.csv", minutes=0.6, device="cpu")
    shutil.rmtree(folder / "added" / "checkpoints")
    (folder / "added" / "training.html").unlink()

    lines = [f"{path},{side},{min(n % 7, 2)}" for n, path in enumerate(films) for side in ("right", "left")]
    (scratch / "graded.csv").write_text("\n".join(["image,side,osteophytes", *lines]))
    train_grades(scratch / "graded.csv", "osteophytes", folder / "graded", minutes=0.6, device="cpu")
    train_margins([root / "results"], folder / "margins", anew=True, minutes=2)

    expected = {}
    for path in folder.iterdir():
        knees = kl.detect(root / "films" / "s1_v00.dcm", model=path)
        expected[path.name] = {"identity": kl.Model.load(path).identity, "knees": list(map(described, knees))}
    return expected


def leave_out_copies(root):
    copies = {}
    for path in sorted(root.glob("models/*/*")):
        original = bundled.MODEL / path.name
        if path.suffix in (".onnx", ".safetensors") and original.exists() and original.read_bytes() == path.read_bytes():
            copies[path.relative_to(root).as_posix()] = original.relative_to(CHECKOUT).as_posix()
            path.unlink()
    return copies


def without_owner(member):
    return None if member.name.endswith(".lock") else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main():
    with tempfile.TemporaryDirectory() as text:
        root = Path(text) / "stored"
        for number, name in enumerate(("s1_v00", "s1_v12", "s2_v00")):
            write_film(root / "films" / f"{name}.dcm", 3 * number)
        Image.new("L", (400, 300)).save(root / "films" / "blank.png")
        (root / "films" / "visits.csv").write_text(MANIFEST)
        expected = {"study": make_study(root), "results": make_results(root), "anonymous": make_anonymous(root)}
        expected["scene"], expected["markups"] = make_scene_and_markups(root)
        expected["models"] = make_models(root, Path(text))
        for name in ("study", "results", "anonymous"):
            for path in sorted((root / name / "overlays").iterdir())[1:]:
                path.unlink()
        expected["copies"] = leave_out_copies(root)
        (root / "expected.json").write_text(json.dumps(expected), encoding="utf-8")
        with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
            for path in sorted(root.iterdir()):
                archive.add(path, path.name, filter=without_owner)


if __name__ == "__main__":
    main()
