"""One image's record as the files that a run writes, outside any results folder."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import InputError
from ..files import atomic
from ..files.outputs import Outputs
from ..files.result_names import DATABASE_FILE, FURTHER_TABLES, KNEES_FILE, LANDMARKS_FILE
from ..record.record import Record
from ..results.markups import markups_bytes
from ..results.places import output_name

EXPORT_FORMATS = ("mrk.json", "fcsv", "csv")


def export_paths(image: str, folder: Path, formats: Sequence[str]) -> list[Path]:
    """The files that `export_record` writes for an image's path or name, and any further tables that it left there."""
    if unknown := set(formats) - set(EXPORT_FORMATS):
        raise InputError(f"The formats are {', '.join(EXPORT_FORMATS)}; got {', '.join(sorted(unknown))}.")
    if (folder / DATABASE_FILE).exists():
        raise InputError(f"{folder} holds the results of a batch. Export to another folder.")
    paths = [folder / f"{output_name(Path(image))}.{suffix}" for suffix in formats if suffix != "csv"]
    tables = KNEES_FILE, LANDMARKS_FILE, *Outputs(folder).ours(FURTHER_TABLES)
    return paths + [folder / name for name in tables if "csv" in formats]


def export_record(record: Record, image: str, folder: Path, formats: Sequence[str], *, overwrite: bool) -> list[Path]:
    """Write the knees, with who edited what, and return the paths."""
    from ..report.tables import write_tables
    from ..study.rows import Sheet

    paths = export_paths(image, folder, formats)
    if not record.limbs:
        raise InputError("This image has no knee to export.")
    if not overwrite and (taken := [path.name for path in paths if path.exists()]):
        raise InputError(f"{folder} already has {', '.join(taken)}. Choose another folder, or overwrite.")
    for path in paths:
        if path.suffix != ".csv":
            atomic.write_bytes(path, markups_bytes(record, image, fcsv=path.suffix == ".fcsv"))
    if "csv" in formats:
        write_tables(Outputs(folder), [Sheet(image, record)])
    return export_paths(image, folder, formats)
