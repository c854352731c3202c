"""The sheets of an .xlsx workbook as CSV text, so that every table is read by the same rules."""

from __future__ import annotations

import csv
import io
import re
import warnings
import zipfile
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from .limits import MAX_WORKBOOK_BYTES, check_file_size

# A number format that pads with zeros, as for the subject 007.
_PADDED = re.compile(r"0{2,}")


def read_sheets(path: Path) -> dict[str, str]:
    """Each visible sheet by its name, with a line for each row. A formula gives the value that was saved with it."""
    check_file_size(path, MAX_WORKBOOK_BYTES, str(path))
    return _parse(path, path.read_bytes())


# A table is looked at several times before it is read, and parsing a workbook is slow.
@lru_cache(maxsize=2)
def _parse(path: Path, data: bytes) -> dict[str, str]:
    from openpyxl import load_workbook

    try:
        size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if size <= MAX_WORKBOOK_BYTES:
            with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which hold no values.
                book = load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
                return {sheet.title: _csv(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except Exception:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise InputError(f'{path} is no .xlsx workbook, or a damaged one. Save it as .xlsx or "CSV UTF-8".') from None
    raise InputError(
        f"{path} unpacks to {size / 1e6:,.0f} MB; the limit for a workbook is {MAX_WORKBOOK_BYTES / 1e6:,.0f} MB. "
        'Save the sheet as "CSV UTF-8".'
    )


def _csv(sheet: Any) -> str:
    # Some programs state a sheet's size wrongly, which would cut rows off.
    sheet.reset_dimensions()
    text = io.StringIO()
    csv.writer(text).writerows(map(_text, row) for row in sheet.iter_rows())
    return text.getvalue()


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) in (int, float):
        # A spreadsheet keeps 15 digits; more would show the noise of binary fractions.
        text = f"{value:.15g}"
        if cell.number_format == "0.00" and re.fullmatch(r"\d+\.\d", text):
            return text + "0"  # The site 1.10 is not the site 1.1.
        return text.zfill(len(cell.number_format)) if _PADDED.fullmatch(cell.number_format or "") else text
    return "" if value is None else " ".join(str(value).splitlines())
