"""Feed the parsers damaged files for a set CPU time. Each must answer, or raise InputError, and soon.

python benchmarks/fuzz.py [--seconds 60] [--seed 0] [--keep DIR]
"""

from __future__ import annotations

import argparse
import json
import random
import re
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.core.knee_scheme import KNEE_LANDMARKS
from KneeLandmarksLib.evaluation.sources import read_source
from KneeLandmarksLib.files.images import read_radiograph
from KneeLandmarksLib.files.inputs import find_inputs
from KneeLandmarksLib.files.label_checks import check_labels
from KneeLandmarksLib.files.labels import read_labels
from KneeLandmarksLib.files.markups import read_markups
from KneeLandmarksLib.files.tables import write_table

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "Testing"))
from files.sample_files import PRIVATE, full_knee, knee_px, ramp, write_dicom, write_markups

SLOW_S = 1.0
WORDS = [b"", b"0", b"-1", b"1e999", b"1e200", b"NaN", b"null", b"true", b"[]", b"{}", b'""', b"[[1]]", b"9" * 400]
WORDS += [b'"', b",", b";", b"\t", b"\n", b"\r", b"\0", b"\\", b"..", b"\xff\xfe", b"\xff" * 4, "膝".encode(), b"#"]
TOKEN = re.compile(rb'[\w.\-]+|"[^"]*"|\[[^\[\]]*\]')
Reader = Callable[[Path], object]


def write_seeds(folder: Path) -> dict[str, Reader]:
    """A sound file of each kind, and what reads it."""
    points = dict(zip(KNEE_LANDMARKS, knee_px().tolist(), strict=True))
    write_dicom(folder / "a.dcm", ramp(shape=(48, 64)), ImagerPixelSpacing=[0.2, 0.2])
    tags = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [0.2, 0.2], "Laterality": "L"}
    write_dicom(folder / "small.dcm", ramp(shape=(4, 4)), BitsStored=12, **tags)
    for name in ("small.png", "small.tif"):
        Image.fromarray(ramp(8, (6, 6))).save(folder / name, dpi=(150, 150))
    (folder / "manifest.csv").write_text('image;spacing_mm;side;subject\na.dcm;0,143;L;7\n"x\\b.png";;right;=8\n')
    (folder / "readings.csv").write_text("image,knee,side,spacing_mm,jsw_x250_mm\na.dcm,1,left,0.2,4.125\nb,2,R,,5\n")
    rows = [("a.dcm", 1, "right", name, *point) for name, point in points.items()]
    write_table(folder / "labels.csv", ["image", "knee", "side", "landmark", "x_px", "y_px"], rows)
    regions = [
        ("a.dcm", index, json.dumps({"name": "point", "cx": x, "cy": y}), json.dumps({"Bone": name[0], "Side": "R"}))
        for index, (name, (x, y)) in enumerate(points.items())
    ]
    write_table(folder / "via.csv", ["filename", "region_id", "region_shape_attributes", "region_attributes"], regions)
    head = "scorer" + ",m" * 8 + "\nbodyparts,a,a,b,b,c,c,d,d\ncoords" + ",x,y" * 4
    (folder / "dlc.csv").write_text(head + "".join(f"\n{name}.dcm,1,2,9,3.5,8,7,2,9" for name in "abcd"))
    (folder / "a.pts").write_text("n_points: 16\n{\n" + "".join(f"{x} {y}\n" for x, y in points.values()) + "}")
    plain = [{"label": f"F-{index}", "position": [*point, 0]} for index, point in enumerate(points.values())]
    node = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": plain}
    for name in ("a.mrk.json", "alone.mrk.json"):
        (folder / name).write_text(json.dumps({"markups": [node]}))
    for name in ("ours.mrk.json", "ours.fcsv"):
        write_markups(folder / name, [full_knee()], image="a.dcm", pixel_to_lps=np.eye(4))
    labels = ("labels.csv", "via.csv", "dlc.csv", "a.pts", "a.mrk.json", "ours.mrk.json", "ours.fcsv")
    return {
        **dict.fromkeys(("small.dcm", "small.png", "small.tif"), read_radiograph),
        **dict.fromkeys(labels, lambda path: check_labels(read_labels(path))),
        "alone.mrk.json": read_markups,
        "manifest.csv": lambda path: find_inputs([path]),
        "readings.csv": read_source,
    }


def mutate(data: bytes, rng: random.Random) -> bytes:
    """One to three changes: a token or a byte replaced, a stretch dropped or repeated, or the end cut off."""
    for _ in range(rng.randint(1, 3)):
        start, choice, tokens = rng.randrange(len(data) + 1), rng.random(), list(TOKEN.finditer(data))
        end = start + rng.randint(1, 60)
        if choice < 0.6 and tokens:
            token = rng.choice(tokens)
            data = data[: token.start()] + rng.choice([*WORDS, rng.choice(tokens)[0]]) + data[token.end() :]
        elif choice < 0.8:
            data = data[:start] + rng.randbytes(1) + data[start + 1 :]
        elif choice < 0.95:
            data = data[:start] + data[start:end] * rng.choice((0, 2, 200)) + data[end:]
        else:
            data = data[:start]
    return data


def attempt(read: Reader, path: Path) -> str:
    """`read` or `refused`; anything else describes a fault."""
    started = time.process_time()
    try:
        read(path)
        outcome = "read"
    except InputError as error:
        outcome = "a header value in a message" if any(text in str(error) for text in PRIVATE.values()) else "refused"
    except Exception as error:
        frame = [each for each in traceback.extract_tb(error.__traceback__) if "KneeLandmarksLib" in each.filename][-1]
        outcome = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
    return f"slow on {path.name}" if time.process_time() - started > SLOW_S else outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="save a file for each fault here")
    arguments = parser.parse_args()
    rng, outcomes = random.Random(arguments.seed), Counter[str]()
    with tempfile.TemporaryDirectory() as name:
        readers = {Path(name, file): read for file, read in write_seeds(Path(name)).items()}
        for path, read in readers.items():
            read(path)
        end = time.process_time() + arguments.seconds
        while time.process_time() < end:
            for path, read in readers.items():
                sound = path.read_bytes()
                path.write_bytes(mutate(sound, rng))
                outcome = attempt(read, path)
                if outcome not in ("read", "refused", *outcomes) and arguments.keep:
                    arguments.keep.mkdir(parents=True, exist_ok=True)
                    (arguments.keep / f"{outcomes.total()}-{path.name}").write_bytes(path.read_bytes())
                outcomes[outcome] += 1
                path.write_bytes(sound)
    print(f"{outcomes.total():,} damaged files of {len(readers)} kinds in {arguments.seconds:g} CPU seconds")
    for outcome, count in outcomes.most_common():
        print(f"{count:8,}  {outcome}")
    return int(bool(outcomes.keys() - {"read", "refused"}))


if __name__ == "__main__":
    sys.exit(main())
