"""Which headers name the same person, by their ids, issuers, names and birth dates."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from ..files.ids import Patient, id_key, is_rounded
from .pseudonyms import fold

# What anonymisers and emergency desks write where they have no id, name or birth date.
_FILLER = re.compile(
    r"[\W_0]*|9{4,}|x+|n/?a|(anon(ym\w*?|im\w*?)?(?<!\d)|unknown|unbekannt|inconnu|desconocido|onbekend|none|null|nan"
    r"|no|not|available|provided|removed|redacted|de-?identified|dummy|test|patient|name|id|\W|_)+"
)
_FILLER_BIRTH = re.compile(r"|0.*|1[0-8].*|190[01]0101|[3-9].*")


def plain_patient(patient: Patient, *, otherwise: str) -> Patient:
    """A patient in one spelling, without fillers. Without an id, `otherwise` is the issuer, to keep people apart."""
    identifier, born = fold(patient.id), re.sub(r"\D", "", patient.birth_date)
    if _FILLER.fullmatch(identifier) or is_rounded(identifier):
        identifier = ""
    issuer = fold(patient.issuer) if identifier else otherwise
    return Patient(identifier, issuer, _plain_name(patient.name), "" if _FILLER_BIRTH.fullmatch(born) else born)


def group_patients(patients: Iterable[Patient], known: Mapping[Patient, str]) -> list[list[Patient]]:
    """For each person, the `plain_patient`s that name them. Those that `known` gives one pseudonym stay together.

    One id is one person, unless the issuers differ, or the birth dates do and the names are not the same. A file that
    could be either of two people is neither.
    """
    by_code: dict[str, list[Patient]] = defaultdict(list)
    for patient, code in known.items():
        by_code[code].append(patient)
    people = list(by_code.values())
    by_id: dict[str, list[list[Patient]]] = defaultdict(list)
    for person in people:
        by_id[id_key(person[0].id)].append(person)
    # The fullest first, so that two people are known to be two before a file that fits both is met.
    for patient in sorted(set(patients) - known.keys(), key=_fullest_first):
        fitting = [person for person in by_id[id_key(patient.id)] if _fits(patient, person)] if patient.id else []
        if len(fitting) == 1:
            fitting[0].append(patient)
        else:
            people.append([patient])
            by_id[id_key(patient.id)].append(people[-1])
    return people


@lru_cache(maxsize=1024)
def _plain_name(name: str) -> str:
    plain = " ".join(re.findall(r"[^\W_]+", fold(name.partition("=")[0])))
    return "" if _FILLER.fullmatch(plain) else plain


def _fullest_first(patient: Patient) -> tuple[int, str, str, str, str]:
    parts = (patient.issuer, patient.birth_date, patient.name)
    return parts.count(""), patient.id, *parts


def _fits(patient: Patient, person: list[Patient]) -> bool:
    issuers, births, names = (
        {getattr(each, part) for each in person} - {""} for part in ("issuer", "birth_date", "name")
    )
    if patient.issuer and issuers - {patient.issuer}:
        return False
    if patient.birth_date in births or patient.name in names:
        return True
    # An id with other leading zeros is the same only if a name or a birth date says so.
    if all(each.id != patient.id for each in person):
        return False
    # An anonymiser may keep only the year of birth.
    years_only = {born[:4] for born in (patient.birth_date, *births) if born.endswith("0101")}
    if patient.birth_date and births and not {patient.birth_date[:4]} & {born[:4] for born in births} & years_only:
        return False
    # Names change and are cut short, so only a wholly other one parts two files, where no issuer vouches for the id.
    words = {word for name in names for word in name.split() if len(word) > 1}
    return patient.issuer in issuers or not (patient.name and names) or not words.isdisjoint(patient.name.split())
