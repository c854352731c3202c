"""The one rule for what of a user's tables may enter a folder that is to be shared.

A column gets in if it is plainly harmless, or if the user names it. Plainly harmless are measurements, a few categories
that several people share, visits, and dates near the films, which become days. A birth date never gets in.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from ..core.errors import InputError
from ..files.cells import category_key, category_spellings, is_error, is_missing
from ..files.tables import column_key
from ..files.text import without_accents
from .dates import DATE_IN_TEXT, read_dates, read_film_dates
from .identifiers import Identifiers
from .visits import DAYS_SUFFIX, VISIT_WORDS, Visit, column_texts, counts_time, read_visits, time_columns

# Headings are matched without accents, with `_` between words. One that is on no list still needs harmless cells.
_BIRTH = re.compile(
    r"(?!.*(weight|sex|gender|country|place))(.*(birth|geburt|naiss|nacim|nascit|nascim|geboor|fodel|urodz|рожд|生年|出生).*"
    r"|(.*_)?(\w{0,8}dob|d_o_b|yob|ddn|born|bday|geb|gebdat\w*|nac|fnac|jahrgang|dd|yy)(_.*)?)"
)
_AGE = re.compile(r"(.*[_\d])?(age(?!n[tc]).*|(alter|edad|eta|idade|leeftijd|alder|wiek|years_old)(_.*)?)")
_PERSONAL = re.compile(
    r"(?!(visit|site|cent..|arm|group|drug|treatment)_?name)(.*(name|naam|initial[se]).*|(.*_)?(nom|prenom|nombre|apellidos?)(_.*)?)"
    r"|.*(physician|doctor|radiolog(ist|e|ue|o|in)(?![a-z])|radiograph[ei]r|operat(or|eur)|surgeon|consultant|nurse|arzt|medecin|medico|referr).*"
    r"|.*(notes?|comments?|remarks?|bemerkung(en)?|kommentare?|notiz(en)?|remarques?|commentaires?|free_?text)"
    r"|.*(address|adress|street|strasse|town|wohnort|phone|mail|postcode|postal|(lat|long)itude(?![a-z])|techn(ici|olo)).*"
    r"|(.*_)?(zip|plz|gp|tel|by|(home)?city|lon|lng)(_?code)?|city_.*"
)
_ID = re.compile(
    r"(.*_)?(id|mrn|no|nr|num|number|numero|code|accession|chart|encounter|episode|admission|record|bed|room)"
    r"|.*(nummer|(patient|pat|subject|case)(id|no|nr))"
)
_GROUP = re.compile(
    r"(.*_)?(arm|group|gruppe|groupe|grupo|treatment|allocation|cohort|sex[eo]?|gender|geschlecht|site|centre|center"
    r"|zentrum|split|view)(_?(id|no|nr|code|name))?"
)
# A group's name, such as "Drug 10 mg", "50-59" or "101", which one person alone may have.
_GROUP_NAME = re.compile(r"(?!.*\d{4})[\w.+<>=/-]+( [\w.+<>=/-]+){0,2}")
_TITLED = re.compile(r"\b(Dr|Mrs?|Ms|Miss|Prof|Herr|Frau|Mme)\b\.? ?[A-Z]")
_EVENT = re.compile(r"(.*_)?(op|tk[ar]|surg|operat|injur|enrol|randomi|diagnos|consent|onset).*")
_DATE = re.compile(r"(.*_)?(\w*(?<!up)(?<!candi)(?<!vali)date|\w*datum|fecha|timestamp)(_(?!days$).*)?")
_MEASURED = re.compile(r"(.*_)?([cm]?m[23]?|px|um|[km]?g|ml|kcal|steps|days?|score|total)|.*(womac|koos|kss).*")

_PLAIN_WORDS = frozenset(
    "yes no true false ja nein oui non si male female man woman men women other unknown left right both bilateral "  # noqa: SIM905
    "lt rt medial lateral varus valgus neutral placebo control active drug treatment treated intervention sham verum "
    "case healthy train training test val validation none mild moderate severe doubtful normal low medium high never "
    "former current positive negative pos neg kl grade ii iii iv ap pa tka tkr uka oa mm cm kg deg years".split()
)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:e-\d+)?")
_LETTERS = re.compile(r"[^\W\d_]+")
_MONTH_AND_YEAR = re.compile(r"(0?[1-9]|1[0-2])[.,](19|20)\d\d")
_CALENDAR_YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")
# Larger numbers are more often ids, years or a spreadsheet's dates than measurements, unless the heading has a unit or
# names a score.
_LARGEST, _LARGEST_WITH_UNIT, _OLDEST_YEARS = 999, 5000, 120
_MOST_CATEGORIES, _LONGEST_CATEGORY = 30, 40
# How many people must share a category; more if it is also a patient's name, or if only the films can be counted.
_SHARED_BY, _SHARED_BY_IF_A_NAME, _FILMS_A_PERSON = 2, 3, 3
# So many people's ages or weights are hardly ever all different, nor so many in an unbroken run.
_FEWEST_ALL_DIFFERENT, _FEWEST_IN_A_RUN = 25, 6
# A date this many days before the first film could be a child's birth, and one this far is likelier a birth than not.
_NEAR_DAYS, _LONG_AGO_DAYS = 1100, 5500


@dataclass(frozen=True)
class SharedColumns:
    """The rows as the folder may hold them.

    `carried` names the columns that are as they were, `day_columns` those that were dates, `dropped` those that were
    left out, and `renumbered` the visits that were numbered from 0. `notices` tell the user.
    """

    rows: list[dict[str, str]]
    carried: tuple[str, ...]
    day_columns: tuple[str, ...]
    dropped: tuple[str, ...]
    renumbered: tuple[str, ...]
    notices: list[str]


def share_columns(
    rows: Sequence[Mapping[str, str]],
    subjects: Sequence[str],
    day_zero: Mapping[str, date],
    *,
    identifiers: Identifiers | None = None,
    birth_dates: Collection[tuple[str, date]] = (),
    carry: Iterable[str] = (),
) -> SharedColumns:
    """Keep those of the user's columns that may be shared. Give all of a folder's rows, since repeats count.

    Args:
        rows: The cells as typed, by column, without the column of the subjects.
        subjects: Each row's subject, as a code; empty where it is not known.
        day_zero: Each subject's first film. A column of dates becomes `NAME_days`, counted from it.
        identifiers: The patients' names and ids. A column that quotes one is left out.
        birth_dates: The (subject, birth date) pairs that are known, by which a column of them is told.
        carry: The columns that the user wants in the folder, harmless or not. Birth dates are left out even so.
    """
    identifiers, wanted = identifiers or Identifiers(), set(map(column_key, carry))
    # Without subjects, a few films in a row are taken to be one person's.
    people = [subject or f"film {at // _FILMS_A_PERSON}" for at, subject in enumerate(subjects)]
    kept: dict[str, tuple[str, list[str]]] = {}
    carried, renumbered, rounded, births, dropped = [], [], [], [], []
    for name in dict.fromkeys(name for row in rows for name in row):
        texts, heading, named = column_texts(rows, name), _heading(name), column_key(name) in wanted
        is_film_date, is_visit = map(bool, time_columns([name]))
        has_dates, dates = _dates(texts, heading, read_film_dates if is_film_date or is_visit else read_dates)
        days = [
            (day - day_zero[who]).days if day and who in day_zero else None
            for who, day in zip(subjects, dates or [None] * len(rows), strict=True)
        ]
        known_days = [day for day in days if day is not None]
        is_event = is_film_date or is_visit or bool(_EVENT.fullmatch(heading))
        if (
            _BIRTH.fullmatch(heading)
            or any(pair in birth_dates for pair in zip(subjects, dates or (), strict=False))
            or (known_days and max(known_days) < -_LONG_AGO_DAYS and not is_event)
        ):
            births.append(name)
        elif dates and known_days and (named or is_event or min(known_days) > -_NEAR_DAYS):
            kept[name] = name + DAYS_SUFFIX, ["" if day is None else str(day) for day in days]
        elif dates or (has_dates and not named) or Identifiers().found_in(name):
            dropped.append(name)
        elif named or (
            _are_plain_visits(texts, people, name) if is_visit else _is_harmless(heading, texts, people, identifiers)
        ):
            cells = [row.get(name, "") for row in rows]
            spellings = category_spellings(cells)
            kept[name] = name, [spellings[cell] for cell in cells]
            carried.append(name)
        elif is_visit and (numbers := _renumbered(rows, subjects, name)):
            kept[name] = name, numbers
            renumbered.append(name)
        elif _AGE.fullmatch(heading) and _is_harmless(heading, years := _whole_years(texts), people, identifiers):
            kept[name] = name, years
            rounded.append(name)
        else:
            dropped.append(name)
    messages = {
        "Left out, since they may identify someone: the columns {}. Name any that is safe with --carry.": dropped,
        "Left out as birth dates: the columns {}. Give the age in whole years instead.": births,
        "Numbered from 0 for each subject, since they may identify someone: the visits in {}.": renumbered,
        "Cut to whole years, since an exact age tells the birth date: the columns {}.": rounded,
        "Carried as they are: the columns {}.": carried,
    }
    return SharedColumns(
        [{kept[name][0]: kept[name][1][at] for name in row if name in kept} for at, row in enumerate(rows)],
        tuple(carried),
        tuple(new for name, (new, _) in kept.items() if new != name),
        (*dropped, *births),
        tuple(renumbered),
        [text.format(", ".join(map(identifiers.redact, names))) for text, names in messages.items() if names],
    )


def plain_visits(films: Sequence[tuple[str, Visit | None, str, bool]]) -> list[tuple[Visit | None, str]]:
    """The visit and its label that may be shared, for each (subject, visit, label, whether it has a date) of a study.

    Where the labels may not be shared, as a hospital's encounter numbers may not, dates take their place if all of a
    subject's labelled films have one. Otherwise the visits are numbered in their order.
    """
    subjects, visits = [film[0] for film in films], [film[1] for film in films]
    # The heading is no longer known, but a visit's scale tells whether its number counts days.
    labels = [
        re.sub(r"^[\d.,]+$", r"\g<0> days", label) if visit and visit.scale == "years" else label
        for _, visit, label, _ in films
    ]
    if _are_plain_visits(labels, subjects):
        return [(visit, label) for _, visit, label, _ in films]
    undated = {subject for subject, visit, _, is_dated in films if visit and not is_dated}
    return [
        (Visit(number, "visit"), str(number)) if number is not None and subject in undated else (None, "")
        for subject, number in zip(subjects, _visit_numbers(visits, subjects), strict=True)
    ]


def _are_plain_visits(labels: Sequence[str], people: Sequence[str], column: str = "visit") -> bool:
    """Whether visits' labels tell only a place in time, unlike a hospital's encounter numbers or a note with a name.

    `people` has the subject of each label, and `column` is their heading, which may give them a unit.
    """
    keys = [category_key(label) for label in labels]
    users = Counter(word for word, _ in {(w, who) for key, who in zip(keys, people, strict=True) for w in _words(key)})
    for key in set(keys):
        words, numbers = _words(key), _numbers(key)
        in_days = "day" in f"{key} {column}".lower() or "d" in words
        if not all(word in VISIT_WORDS or word in _PLAIN_WORDS or users[word] >= _SHARED_BY for word in words):
            return False
        if any(number > (_LONG_AGO_DAYS if in_days else _LARGEST) and not 1990 <= number < 2100 for number in numbers):
            return False
    return True


def _visit_numbers(visits: Sequence[Visit | None], subjects: Sequence[str]) -> list[int | None]:
    """Each visit's place among those of its subject, from 0."""
    orders: dict[str, list[float]] = {}
    for who, order in sorted({(who, visit.order) for who, visit in zip(subjects, visits, strict=True) if visit}):
        orders.setdefault(who, []).append(order)
    return [orders[who].index(visit.order) if visit else None for who, visit in zip(subjects, visits, strict=True)]


def _renumbered(rows: Sequence[Mapping[str, str]], subjects: Sequence[str], column: str) -> list[str]:
    """A visit column as 0, 1, 2. Empty if its order is unclear, or if dates tell it, which they do better."""
    with suppress(InputError):
        date_column, _ = time_columns(dict.fromkeys(name for row in rows for name in row))
        # Under a heading such as `months`, the new numbers would pass for times.
        if not all(column_texts(rows, date_column)) and not counts_time(column):
            numbers = _visit_numbers(read_visits(rows, [column]) or [None] * len(rows), subjects)
            return ["" if number is None else str(number) for number in numbers]
    return []


def _whole_years(ages: Sequence[str]) -> list[str]:
    return [re.sub(r"^(\d+)[.,]\d+$", r"\1", age) for age in ages]


def _heading(name: str) -> str:
    return column_key(without_accents(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)))


def _dates(
    texts: Sequence[str], heading: str, read: Callable[[Sequence[str], str], list[date | None]]
) -> tuple[bool, list[date | None] | None]:
    """Whether a column has any date in it, and each cell's date if it holds nothing else."""
    cells = set(texts) - {""}
    are_day_numbers = _EVENT.fullmatch(heading) and all(re.fullmatch(r"[2-6]\d{4}", cell) for cell in cells)
    if cells and (_DATE.fullmatch(heading) or are_day_numbers or any(map(DATE_IN_TEXT.search, cells))):
        with suppress(InputError):
            return True, read(texts, heading)
        return True, None
    return bool(cells) and all(map(_MONTH_AND_YEAR.fullmatch, cells)), None


def _is_harmless(heading: str, texts: Sequence[str], people: Sequence[str], identifiers: Identifiers) -> bool:
    """Whether every cell is a measurement, a plain word, or one of a few categories that several people share."""
    pairs = {(text, who) for text, who in zip(texts, people, strict=True) if not (is_missing(text) or is_error(text))}
    sharers = Counter(key for key, _ in {(category_key(text), who) for text, who in pairs})
    is_measured = _MEASURED.fullmatch(heading)
    # A radiologist's grade names no radiologist.
    if _PERSONAL.fullmatch(heading) and not all(key in _PLAIN_WORDS or re.fullmatch(r"\d", key) for key in sharers):
        return False
    if _counts_people(sharers) and not is_measured:
        return False
    # An exact age is a birth date in another form.
    if _AGE.fullmatch(heading) and (
        re.search("day|week|month", heading)
        or any(re.search(r"\d[.,]\d\d", key) or max(_numbers(key), default=0) > _OLDEST_YEARS for key in sharers)
    ):
        return False
    largest = _LARGEST_WITH_UNIT if is_measured else _LARGEST
    others = {text for text, _ in pairs if _ID.fullmatch(heading) or not _is_plain(category_key(text), largest)}
    if len(set(map(category_key, others))) > _MOST_CATEGORIES:
        return False
    for text in others:
        count = sharers[category_key(text)]
        is_group_name = _GROUP.fullmatch(heading) and _GROUP_NAME.fullmatch(text)
        if (
            len(text) > _LONGEST_CATEGORY
            or _CALENDAR_YEAR.search(text)
            or _TITLED.search(text)
            or (count < _SHARED_BY and not is_group_name)
            or (Identifiers() if count >= _SHARED_BY_IF_A_NAME else identifiers).found_in(text)
        ):
            return False
    return True


def _is_plain(key: str, largest: float) -> bool:
    """Whether a cell is one small number with or without a unit, a grade such as `2-3`, a letter, or plain words."""
    numbers, words = _numbers(key), _words(key)
    letters = [word for word in words if word not in _PLAIN_WORDS]
    if len(letters) > 1 or any(len(word) > 1 for word in letters):
        return False
    if len(numbers) > 1 or (letters and key[0].isalpha()):  # Not `17/03`, or an id such as `P17`.
        return len(numbers) < 3 and all(number < 10 for number in numbers)
    return all(number <= largest for number in numbers) and not re.fullmatch(r"0\d+", key)


def _counts_people(sharers: Mapping[str, int]) -> bool:
    """Whether a column gives each person a whole number of their own, as a study's or a hospital's list does."""
    if len(sharers) < _FEWEST_IN_A_RUN or max(sharers.values()) > 1 or not all(map(str.isdecimal, sharers)):
        return False
    numbers = sorted(map(float, sharers))
    return len(numbers) >= _FEWEST_ALL_DIFFERENT or numbers[-1] - numbers[0] < len(numbers)


def _numbers(key: str) -> list[float]:
    return [float(number.replace(",", ".")) for number in _NUMBER.findall(key)]


def _words(key: str) -> list[str]:
    return _LETTERS.findall(_NUMBER.sub(" ", key))
