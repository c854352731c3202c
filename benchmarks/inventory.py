"""Time the inventory of exports of two sizes: headers, pseudonyms, copies, the key and the tables, but no detection.

python benchmarks/inventory.py --files 5000 50000

Each file has a header of about 90 tags, with sequences, and a small picture. The files come from the page cache.
"""

from __future__ import annotations

import argparse
import io
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from KneeLandmarksLib.results.folder import ResultsFolder
from KneeLandmarksLib.results.publish import publish
from KneeLandmarksLib.results.study import write_study
from KneeLandmarksLib.study.entries import Study
from KneeLandmarksLib.study.inventory import take_inventory
from KneeLandmarksLib.study.schedule import Schedule

FILES_A_PATIENT, FILES_A_VISIT = 12, 4
PICTURE_BYTES = 64 * 64


def template(description: str, view: str, part: str) -> bytes:
    """A file in which `PPPPPPP`, `20190101` and the last bytes are to be replaced."""
    header = Dataset()
    header.SOPClassUID, header.SOPInstanceUID = uid.DigitalXRayImageStorageForPresentation, "1.2.826.0.1.2.3.7777777"
    header.PatientName, header.PatientID, header.PatientBirthDate = "NamePPPPPPP^Given", "PPPPPPP", "19500101"
    header.StudyInstanceUID, header.StudyDate, header.Modality = "1.2.826.0.1.2.8888888", "20190101", "DX"
    header.SeriesDescription, header.BodyPartExamined, header.ImageType = description, part, ["ORIGINAL", "PRIMARY"]
    for keyword, meaning in (("ViewCodeSequence", view), ("AnatomicRegionSequence", part)):
        item = Dataset()
        item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = "399348003", "SCT", meaning
        setattr(header, keyword, [item])
    block = header.private_block(0x0019, "A MAKER", create=True)
    for number in range(70):
        block.add_new(number, "LO", "a setting of the machine")
    header.Rows = header.Columns = 64
    header.BitsAllocated, header.PixelData = 8, bytes(PICTURE_BYTES)
    header.file_meta = FileMetaDataset()
    header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    header.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()[:-PICTURE_BYTES]


def write_files(folder: Path, count: int) -> None:
    views = (("Knee AP", "antero-posterior", "KNEE"), ("Knie seitl.", "lateral", "KNEE"), ("Patella", "axial", "KNEE"))
    templates = [template(*each) for each in (*views, ("Thorax", "postero-anterior", "CHEST"))]
    rng = np.random.default_rng(0)
    for number in range(count):
        patient, visit = number // FILES_A_PATIENT, number // FILES_A_VISIT
        content = templates[number % FILES_A_VISIT].replace(b"7777777", b"1%06d" % number)
        content = content.replace(b"8888888", b"1%06d" % visit).replace(b"20190101", b"%d0101" % (2019 + visit % 3))
        path = folder / f"P{patient}" / f"S{visit}" / f"IM{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.replace(b"PPPPPPP", b"1%06d" % patient) + rng.bytes(PICTURE_BYTES))


def measure(root: Path) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    inventory = take_inventory([root / "export"])
    with ResultsFolder(root / "study", create=True) as folder:
        folder.key.sources.update({source.code: source for source in inventory.sources})
        folder.key.write()
        write_study(folder.store, Study(Schedule.of([12, 24]), inventory.entries))
        publish(folder)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"{len(inventory.entries):,} files, {len(inventory.films):,} to look at: ", end="")
    print(f"{time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU, {peak_mb:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[5000, 50000])
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(arguments.measure)
    for count in arguments.files:
        with tempfile.TemporaryDirectory() as scratch:
            write_files(Path(scratch, "export"), count)
            subprocess.run([sys.executable, __file__, "--measure", scratch], check=True)


if __name__ == "__main__":
    main()
