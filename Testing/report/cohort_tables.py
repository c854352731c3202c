"""Small results folders for the report's tests."""

from KneeLandmarksLib.files.tables import write_table
from KneeLandmarksLib.measurement.quantities import COLUMNS, MAIN_WIDTHS, WIDTHS

_LEADING = ("image", "knee", "side", "status", "reasons", "message", "spacing_source", "model", "doubt", "overlay")


def knee_row(width_mm=5.0, *, femoral_mm=80.0, sized=True, **cells):
    """A right knee with every width at `width_mm`."""
    row = {"image": "a.dcm", "knee": 1, "side": "right", "status": "ok", "model": "knee-0123", "doubt": 0.3}
    if width_mm is not None:
        row |= {f"{name}_share": width_mm / femoral_mm for name in WIDTHS} | {"jlca_deg": 6 - width_mm}
    if width_mm is not None and sized:
        row |= {f"{name}_mm": width_mm for name in WIDTHS} | {f"{name}_uncertainty_mm": 0.1 for name in MAIN_WIDTHS}
    if sized:
        row |= {"spacing_source": "user", "femoral_width_mm": femoral_mm, "plateau_width_mm": 0.9 * femoral_mm}
    return row | {"plateau_width_px": 250.0} | cells


def write_knees(folder, rows):
    columns = dict.fromkeys([*_LEADING, *(name for row in rows for name in row), *COLUMNS])
    write_table(folder / "knees.csv", list(columns), rows, decimals=6)
    return folder
