"""Finding patients' names, ids and dates in text that people typed, such as a comment or a table's cell."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..files.text import without_accents
from .dates import DATE_IN_TEXT

REMOVED = "[removed]"

# An e-mail address, a UID, a DICOM name, a path, an image's file, a year of birth, or a record's or telephone's number.
_PERSONAL = re.compile(
    r"(?<!\S)\S+@\w\S*\.\w+|(?<![\d.])\d+(?:\.\d+){4,}|\b[^\W\d]+(?:\^[^\W\d]+)+"
    r"|(?<!\S)(?:[a-z]:|~|\.{0,2})[/\\]+\w\S*[/\\][\w.-]*"
    r"|(?<!\S)\S+\.(?:dcm|dicom|ima|png|jpe?g|tiff?|bmp|nrrd|nii|mha|pdf)\b"
    r"|(?:\b(?:born|dob|geb|née?)\W{1,3}(?:\w\w )?|\*)(?:19|20)\d\d\b"
    r"|(?<!\w)(?<!\d[.,])(?!(?:file|image|subject)_\d{4,6}\b)"
    r"(?:\w*?\d{5}\w*|\d{2,4}(?:[ /-]\d{3,4}){2,}|\d{3,4}[/-]\d{3,})",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W_]+")
# Chinese, Japanese and Korean put no space round a name.
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_LONGEST_UNSPACED_NAME = 8
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
# Titles, fillers for a name, and the ordinary words of ids and file names.
_NO_NAMES = frozenset(
    "mr mrs ms dr prof van von der den del de la le the and of anon anonymous anonymized anonymised unknown none "  # noqa: SIM905
    "patient subject case study test knee knees left right both film image export baseline visit png jpg dcm".split()
)


class Identifiers:
    """The names and ids of a study's patients. They are found whatever their letter case, accents or leading zeros."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        """`texts` are names, ids and birth dates, in any spelling."""
        words = {word for text in set(texts) for word in (*_WORD.findall(text), "".join(_WORD.findall(text)))}
        # One or two digits turn up by chance among grades, ages and visits.
        telling = (word for word in words if len(word) > (2 if word.isdigit() else 1) or _UNSPACED.match(word))
        self._words = {spelling for word in telling for spelling in _spellings(word)} - _NO_NAMES

    def redact(self, text: str) -> str:
        """`text` with `[removed]` for each name and id, and for whatever looks like a date, an address or a record."""
        text = _UNSPACED.sub(self._redact_unspaced, _PERSONAL.sub(REMOVED, DATE_IN_TEXT.sub(REMOVED, text)))
        return re.sub(r"(?<![^\W_])(?<!\d[.,])[^\W_]++(?![.,]\d)", self._redact_word, text)

    def found_in(self, text: str) -> bool:
        """Whether `redact` would take anything out of `text`."""
        return self.redact(text) != text

    def _redact_word(self, match: re.Match[str]) -> str:
        word = match[0]
        # "Li" is a name, and "li" is German for left.
        if len(word) == 2 and word.islower():
            return word
        joined = re.findall(r"\d{3,}|[A-Z][a-z]{2,}", word)  # As in JaneRoe, or MRN4711.
        forms = (word, *joined, *([word.removesuffix("s")] if len(word) > 3 else []))
        return REMOVED if any(not self._words.isdisjoint(_spellings(form)) for form in forms) else word

    def _redact_unspaced(self, match: re.Match[str]) -> str:
        run = match[0]
        parts = (run[at : at + size] for size in range(_LONGEST_UNSPACED_NAME, 0, -1) for at in range(len(run)))
        for name in [part for part in parts if without_accents(part) in self._words]:
            run = run.replace(name, REMOVED)
        return run


def _spellings(word: str) -> set[str]:
    word = word.casefold()
    unpadded = word.lstrip("0") if len(word.lstrip("0")) > 2 else word
    return {without_accents(unpadded), without_accents(word.translate(_UMLAUTS))}
