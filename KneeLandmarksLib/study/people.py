"""Which files are one person's."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from ..files.headers import Patient
from .pseudonyms import fold

# What anonymisers and emergency desks write where they have no id.
_NO_ID = re.compile(r"[\W_0]*|anon(ym\w*?)?(?<!\d)|unknown|unbekannt|none|null|n/?a|no_?id|removed|patient(_?id)?|x+")


def plain_patient(patient: Patient, *, otherwise: str) -> Patient:
    """A patient in one spelling. Without an id, `otherwise` stands in for the issuer, to keep people apart."""
    identifier = "" if _NO_ID.fullmatch(fold(patient.id)) else fold(patient.id)
    born = re.sub(r"\D", "", patient.birth_date)
    issuer = fold(patient.issuer) if identifier else otherwise
    return Patient(identifier, issuer, _plain_name(patient.name), born if born.strip("0") else "")


def group_patients(patients: Iterable[Patient], known: Mapping[Patient, str]) -> list[list[Patient]]:
    """The spellings of each person, from `plain_patient`s. Those that `known` gives one pseudonym stay together.

    One id is one person, unless the issuers differ, or the birth dates do and the names are not the same. A file that
    could be either of two people is neither.
    """
    by_code: dict[str, list[Patient]] = defaultdict(list)
    for patient, code in known.items():
        by_code[code].append(patient)
    people = list(by_code.values())
    by_id: dict[str, list[list[Patient]]] = defaultdict(list)
    for person in people:
        by_id[person[0].id].append(person)
    # The fullest first, so that two people are known to be two before a file that fits both is met.
    for patient in sorted(set(patients) - known.keys(), key=_fullest_first):
        fitting = [person for person in by_id[patient.id] if _fits(patient, person)] if patient.id else []
        if len(fitting) == 1:
            fitting[0].append(patient)
        else:
            people.append([patient])
            by_id[patient.id].append(people[-1])
    return people


@lru_cache(maxsize=1024)
def _plain_name(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", fold(name.partition("=")[0])))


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
    if patient.birth_date and births:
        return False
    # Names change and are cut short, so only a wholly other one parts two files, where no issuer vouches for the id.
    words = {word for name in names for word in name.split() if len(word) > 1}
    return patient.issuer in issuers or not (patient.name and names) or not words.isdisjoint(patient.name.split())
