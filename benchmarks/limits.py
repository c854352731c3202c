"""Show that a file past each stated limit is refused quickly under a memory cap, and time the reading of a film.

    python benchmarks/limits.py [--cap-mb 600]

The cap is on address space, which Linux enforces. Each file is read in a process of its own.
"""

from __future__ import annotations

import argparse
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import uid

from KneeLandmarksLib.files import limits
from KneeLandmarksLib.files.images import read_radiograph

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "Testing"))
from files.sample_files import ramp, write_dicom

CHILD = """
import json, resource, sys, time
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[2]),) * 2)
from KneeLandmarksLib.core.errors import InputError
from KneeLandmarksLib.files import images, labels
path, message, started = Path(sys.argv[1]), "not refused", time.process_time()
try:
    (labels.read_labels if path.suffix in (".csv", ".json", ".pts") else images.read_radiograph)(path)
except InputError as error:
    message = str(error).replace(str(path), path.name)
print(json.dumps([message, time.process_time() - started]))
"""


def write_oversized(folder: Path) -> None:
    """A file past each limit. Headers claim sizes, and long files are sparse, so this takes little disk."""
    side = int(limits.MAX_PIXELS**0.5) + 1
    write_dicom(folder / "pixels.dcm", Rows=side, Columns=side)
    write_dicom(folder / "frames.dcm", NumberOfFrames=100_000)
    Image.fromarray(ramp(8)).save(folder / "pixels.png")
    png = bytearray((folder / "pixels.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (folder / "pixels.png").write_bytes(png)
    (folder / "pixels.nrrd").write_text(f"NRRD0004\ntype: uchar\ndimension: 2\nsizes: {side} {side}\nencoding: raw\n\n")
    head = write_dicom(folder / "deflated.dcm", syntax=uid.DeflatedExplicitVRLittleEndian).read_bytes()
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    megabyte = deflater.compress(bytes(10**6)) + deflater.flush(zlib.Z_FULL_FLUSH)
    meta = head[: 144 + int.from_bytes(head[140:144], "little")]
    (folder / "deflated.dcm").write_bytes(meta + megabyte * (2 * limits.MAX_IMAGE_BYTES // 10**6))
    header = b"image,landmark,x_px,y_px\n"
    (folder / "rows.csv").write_bytes(header + b"a,b,1,2\n" * limits.MAX_TABLE_ROWS)
    (folder / "columns.csv").write_bytes(header + b"a," * limits.MAX_TABLE_COLUMNS)
    sizes = {"bytes.dcm": limits.MAX_IMAGE_BYTES, "bytes.csv": limits.MAX_TABLE_BYTES}
    for name, size in (sizes | dict.fromkeys(("bytes.mrk.json", "bytes.pts"), limits.MAX_POINT_FILE_BYTES)).items():
        with (folder / name).open("wb") as file:
            file.truncate(size + 10**6)


def cpu_ms(work: Callable[[], object], repeats: int = 30) -> float:
    """The median CPU time."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return 1000 * float(np.median(times))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap-mb", type=int, default=600)
    cap_bytes, failed = parser.parse_args().cap_mb * 2**20, False
    # Each of OpenBLAS's threads reserves address space that it never fills.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as name:
        write_oversized(Path(name))
        for path in sorted(Path(name).iterdir()):
            command = [sys.executable, "-c", CHILD, str(path), str(cap_bytes)]
            done = subprocess.run(command, capture_output=True, text=True, env=environment)
            message, seconds = json.loads(done.stdout) if done.returncode == 0 else (done.stderr[-200:], np.nan)
            failed |= done.returncode != 0 or not ("limit" in message or "frames" in message)
            print(f"{path.name:16}{seconds:6.2f} s  {message}")
        for photometric in ("MONOCHROME2", "MONOCHROME1"):
            film = write_dicom(
                Path(name, "film"), ramp(shape=(2500, 3000)), BitsStored=12, PhotometricInterpretation=photometric
            )
            ours, raw = cpu_ms(lambda: read_radiograph(film)), cpu_ms(film.read_bytes)  # noqa: B023
            print(f"3000 x 2500, 12 bits, {photometric}: {ours:.1f} ms of CPU; its bytes alone {raw:.1f} ms")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
