"""Text files: UTF-8, or UTF-16 as Excel's "Unicode text" and PowerShell write it."""

from __future__ import annotations

import json
import unicodedata
from pathlib import Path

from ..core.errors import InputError
from .limits import check_file_size, reading_errors


def read_text(path: Path, limit_bytes: int) -> str:
    """The whole text of a file of at most `limit_bytes`."""
    check_file_size(path, limit_bytes, path)
    with reading_errors(path):
        data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not UTF-8 text, and the file does not say which code page it uses. "
            'Save it as UTF-8 (in Excel: "CSV UTF-8").'
        ) from None


def without_accents(text: str) -> str:
    """`text` with plain letters for accented and full-width ones: `Défilé` is `Defile`."""
    return "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
