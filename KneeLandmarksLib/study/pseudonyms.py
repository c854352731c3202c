"""Codes in place of identifiers and days in place of dates, for a manifest's columns."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from ..core.errors import InputError
from ..files.tables import column_key
from .dates import read_dates
from .visits import DAYS_SUFFIX, column_texts, time_columns

# (what it is, its true value) -> its code. The kind `DAY_ZERO` maps a subject's code to the date that days count from.
Codes = Mapping[tuple[str, str], str]
SUBJECT, DAY_ZERO = "subject", "day_zero"

_PERSON = "patient|patienten|pat|pt|subject|subj|participant|person"
_NUMBER = "id|identifier|no|nr|num|number|nummer|code"
_PERSON_ID = re.compile(rf"(?:{_PERSON})(?:{_NUMBER})?|(?:hospital|nhs|chi|medicalrecord)(?:no|nr|num|number)|mrn|p?id")
_OTHER_ID = re.compile(
    rf"(?:accession|acc|case|record|chart|study|exam|order|admission|encounter|insurance)(?:{_NUMBER})"
    rf"|accession|(?:other|original|source)(?:{_PERSON})ids?|.*(?:instance|study|series|sop)uid|uid|ssn|nhs|bsn"
)
# No rule can find every name in running text, or the names of staff.
_FREE_TEXT = (
    r".*(?:notes?|comments?|remarks?|freetext|bemerkung(?:en)?|kommentare?|notiz(?:en)?|remarques?|commentaires?)"
    r"|.*(?:physician|doctor|radiologist|radiographer|operator|surgeon|arzt)s?(?:name)?|referrer|referredby"
)
_PERSONAL = re.compile(
    rf"(?:{_PERSON})?s?(?:(?:first|last|sur|given|family|full|fore|middle|maiden|vor|nach)?name|initials)"
    rf"|nameof(?:the)?(?:{_PERSON})|.*(?:first|last|sur|family|vor|nach)name|geb|{_FREE_TEXT}"
    r"|nom|pr[eé]nom|nombre|apellidos?|naam|.*(?:birth|geburt|naissance|nacimiento|geboorte).*|dob|born"
    r"|.*(?:address|street|phone|e?mail|postcode|postalcode|zipcode).*|zip|mobile|tel"
    r"|.*(?:path|filename)|file|folder|directory|url"
)
_DATE_NAME = re.compile(r"(?<!up)(?<!candi)(?<!vali)date(?!d)|datum|fecha|timestamp")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*(?:ary|ber|ch|il|ust)|[ety])?"
_DATE_IN_TEXT = re.compile(
    r"(?<![\d.])(?:\d{1,2}([./-]) ?\d{1,2}\1 ?(?:\d{4}|\d\d)|(?:19|20)\d\d([./-])\d{1,2}\2\d{1,2}"
    r"|(?:19|20)\d\d[/-](?:0[1-9]|1[0-2])|(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?:\d{6})?)(?!\d)"
    rf"|(?<![a-z]){_MONTH}[ .,/-]*(?:\d{{1,2}}\w{{0,2}}[ ,/-]+)?\d\d",
    re.IGNORECASE,
)
# A UID, an e-mail address, a DICOM name, a file, or a number as long as a record's or a telephone's.
_PERSONAL_TEXT = re.compile(
    r"\d(?:\.\d+){5,}|\w@\w+\.\w|[^\W\d]\^[^\W\d]|^(?:[a-z]:|~|\.{0,2})[/\\]+\w.*[/\\]"
    r"|\w\.(?:dcm|dicom|ima|png|jpe?g|tiff?|bmp|nrrd|nii|mha|pdf)\b|(?<![\d.,])\d{7}|[^\W\d]\d{6}",
    re.IGNORECASE,
)
# Shorter identifiers turn up by chance among grades, ages and visit numbers.
_SHORTEST_TELLING = 4
_CATEGORY_PEOPLE = 3


@dataclass(frozen=True)
class AnonymousColumns:
    """A manifest's columns, fit to share. `codes` is not: keep it with the key, and pass it to the next run.

    `carried` names the columns that are unchanged, `dropped` those that were left out, and `day_columns` those that
    were dates.
    """

    rows: list[dict[str, str]]
    codes: dict[tuple[str, str], str]
    carried: tuple[str, ...]
    dropped: tuple[str, ...]
    day_columns: tuple[str, ...]

    @property
    def notices(self) -> list[str]:
        """What to tell the user at the end of a run."""
        notices = []
        if self.dropped:
            notices.append(f"Left out, since they may identify someone: the columns {', '.join(self.dropped)}.")
        if self.carried:
            notices.append(f"Carried as they are, so check them before sharing: the columns {', '.join(self.carried)}.")
        return notices


class Coder:
    """Gives each value of a kind the next free code, and the same one ever after. `codes` holds them all."""

    def __init__(self, earlier: Codes | None = None) -> None:
        self.codes = dict(earlier or {})
        self._last: Counter[str] = Counter()
        for (kind, _), code in self.codes.items():
            if number := re.search(r"_(\d+)$", code):
                self._last[kind] = max(self._last[kind], int(number[1]))

    def code(self, kind: str, value: str) -> str:
        """A code such as `subject_0001`."""
        if (kind, value) not in self.codes:
            self._last[kind] += 1
            self.codes[kind, value] = f"{kind}_{self._last[kind]:04}"
        return self.codes[kind, value]


def fold(identifier: str) -> str:
    """The same text for an identifier however it was typed."""
    return unicodedata.normalize("NFKC", identifier).strip().casefold()


def is_person_id(column: str) -> bool:
    """Whether a column's name says that it numbers people."""
    return bool(_PERSON_ID.fullmatch(column_key(column).replace("_", "")))


def anonymise_columns(
    rows: Sequence[Mapping[str, str]],
    earlier: Codes | None = None,
    *,
    identifiers: Iterable[str] = (),
    code_others: bool = True,
) -> AnonymousColumns:
    """Take what identifies a person out of the manifest's columns of each image.

    `subject` is coded, and so are other identifiers unless `code_others` is off, which drops them. A date column
    becomes `NAME_days`, counted from the subject's first film.
    Names, birth dates, paths, notes, dates that cannot be read, and columns that quote one of these or of `identifiers`
    are dropped. With the codes of an `earlier` call, codes and day 0 stay, so a film from before it has negative days.
    """
    texts = {name: column_texts(rows, name) for name in dict.fromkeys(name for row in rows for name in row)}
    bare = {name: column_key(name).replace("_", "") for name in texts}
    people = sorted(filter(is_person_id, texts), key=lambda name: name != SUBJECT)
    coded = [*people, *(name for name in texts if _OTHER_ID.fullmatch(bare[name]))]
    personal = [name for name in texts if name not in coded and _PERSONAL.fullmatch(bare[name])]
    quoted = [text for name in (*coded, *personal) if not _has_plain_words(bare[name]) for text in texts[name]]
    telling = _telling_words([*identifiers, *quoted])
    owners = texts[people[0]] if people else [""] * len(rows)
    dates: dict[str, list[date | None]] = {}
    carried = []
    for name in (name for name in texts if name not in coded and name not in personal):
        cells = set(texts[name])
        named_as_date = _DATE_NAME.search(bare[name]) and not column_key(name).endswith(DAYS_SUFFIX)
        if named_as_date or any(map(_DATE_IN_TEXT.search, cells)):
            with suppress(InputError):
                dates[name] = read_dates(texts[name], name)
        elif not any(map(_PERSONAL_TEXT.search, cells)) and not _quotes(texts[name], owners, telling):
            carried.append(name)

    coder, coded = Coder(earlier), coded if code_others else people[:1]
    new = {name: [text and coder.code(column_key(name), fold(text)) for text in texts[name]] for name in coded}
    subjects = new[people[0]] if people else [""] * len(rows)
    zero = _day_zero(subjects, dates, coder)
    for name, days in dates.items():
        new[name] = [str((day - zero[who]).days) if day else "" for who, day in zip(subjects, days, strict=True)]
    new |= {name: [row.get(name, "") for row in rows] for name in carried}
    headings = {name: name + DAYS_SUFFIX if name in dates else name for name in new}
    anonymous = [{headings[name]: new[name][at] for name in row if name in new} for at, row in enumerate(rows)]
    dropped = tuple(name for name in texts if name not in new)
    return AnonymousColumns(anonymous, coder.codes, tuple(carried), dropped, tuple(headings[name] for name in dates))


def _quotes(cells: list[str], owners: list[str], telling: set[str]) -> bool:
    """Whether a cell holds an identifier. A value that several people share is a category, even if it is a surname."""
    people = Counter(text for text, _ in set(zip(cells, owners, strict=True)))
    return any(count < _CATEGORY_PEOPLE and not telling.isdisjoint(_words(text)) for text, count in people.items())


def _has_plain_words(bare_name: str) -> bool:
    """Paths, addresses and notes hold ordinary words, such as a visit's or a site's name."""
    places = "path|file|folder|directory|url|address|street|mail|birth|born"
    return bool(re.search(places, bare_name) or re.fullmatch(_FREE_TEXT, bare_name))


def _words(text: str) -> set[str]:
    return {fold(text), *re.findall(r"[^\W_]+", fold(text))}


def _telling_words(identifiers: Iterable[str]) -> set[str]:
    return {word for text in set(identifiers) for word in _words(text) if len(word) >= _SHORTEST_TELLING}


def _day_zero(subjects: list[str], dates: Mapping[str, list[date | None]], coder: Coder) -> dict[str, date]:
    """Each subject's first film, else their first date of any kind. New ones are added to the coder's codes."""
    film_columns = [name for name in dates if any(time_columns([name]))]
    zero = {who: date.fromisoformat(day) for (kind, who), day in coder.codes.items() if kind == DAY_ZERO}
    for names in (film_columns, dates):
        known = [(day, who) for name in names for day, who in zip(dates[name], subjects, strict=True) if day]
        for day, who in sorted(known):
            zero.setdefault(who, day)
    coder.codes |= {(DAY_ZERO, who): day.isoformat() for who, day in zero.items()}
    return zero
