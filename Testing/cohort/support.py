import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from KneeLandmarksLib import bundled
from KneeLandmarksLib.files.images import read_radiograph

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-c", "import sys; from KneeLandmarksLib.cli import main; sys.exit(main())"]
# The study's films by id, and the two knees of the first.
BILATERAL, SINGLE, BLANK = 1, 2, 3
RIGHT, LEFT = (BILATERAL, 1), (BILATERAL, 2)


def make_films(folder):
    """A bilateral DICOM, one knee with no pixel size under the same name, and a blank."""
    (folder / "a").mkdir(parents=True)
    (folder / "b").mkdir()
    shutil.copyfile(bundled.SAMPLE, folder / "a" / "knee.dcm")
    pixels = read_radiograph(bundled.SAMPLE).pixels
    Image.fromarray(pixels[:, : pixels.shape[1] // 2].astype(np.uint16)).save(folder / "b" / "KNEE.png")
    blank(folder / "b" / "nothing.png")


def renamed_model(folder):
    """The bundled model as another model, `mine`."""
    shutil.copytree(bundled.MODEL, folder, ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "card.json").write_text(json.dumps(json.loads((folder / "card.json").read_bytes()) | {"name": "mine"}))
    return folder


def blank(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (64, 64)).save(path)
    return path


def rows(folder, name="knees.csv"):
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def outputs(folder):
    """Every file but the database and the locks."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".sqlite", ".lock"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def start(*arguments, **options):
    command = [*COMMAND, *map(str, arguments), "--progress", "json"]
    return psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=ROOT, **options)


def wait_for_done(run, count):
    assert any(json.loads(line).get("done", 0) >= count for line in run.stdout), run.stderr.read()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def drag(file, *, node=0, point=0, by_mm=(-3.0, 0.0), save_as=None):
    """Move one control point of a markups file. `save_as` writes only its node, as Slicer does."""
    content = json.loads(file.read_bytes())
    position = content["markups"][node]["controlPoints"][point]["position"]
    position[:2] = np.add(position[:2], by_mm).tolist()
    if save_as:
        content = {"@schema": content["@schema"], "markups": [content["markups"][node]]}
        content["markups"][0].pop("name")
    (save_as or file).write_text(json.dumps(content))
