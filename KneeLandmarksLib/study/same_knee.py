"""Which of a subject's rows are compared by the shape of their bones, and with which.

The widths rest on the usable knee films, so only these judge each other. A long leg stands straight where a knee film
may be flexed, and that alone changes an outline.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from ..core.knee import Reason
from .films import Film
from .mix_ups import OTHER_PERSON, KneeOnFilm, find_mismatches, shape_distance
from .rows import Row

# The other reasons spoil a width or a grade, and leave the outline where it belongs.
_MISPLACING = frozenset({Reason.CUT_BY_EDGE, Reason.IMPLAUSIBLE_SHAPE, Reason.DOUBTFUL_FIT})


def with_mismatches(films: Sequence[Film], shared: Collection[str] = ()) -> list[Film]:
    """One subject's films, each with the reason to doubt that it is theirs, if there is one.

    `shared` are the pictures that another subject has too.
    """
    visits = {film.row: film.visit for film in films if film.time}
    long_legs = {film.row for film in films if film.is_long_leg}

    def among(rows: Iterable[Row]) -> dict[Row, str]:
        seen = {KneeOnFilm(row.image, visits[row], row.side, row.bones): row for row in rows if row.side}
        return {seen[knee]: reason for knee, reason in find_mismatches(list(seen)).items()}

    compared = [row for row in visits if _is_comparable(row)]
    firm = [row for row in compared if row.partly_usable and row not in long_legs]
    legs = [row for row in compared if row in long_legs]
    odd_legs = among(legs)
    agreeing = {
        row
        for row in legs
        if row not in odd_legs and _matches(row, (other for other in legs if visits[other] != visits[row]))
    }
    found = {
        row: reason
        for row, reason in among(compared).items()
        if row not in firm and not (row in agreeing and reason == "other_person")
    }
    found |= among(firm)
    # A flagged knee, such as a replaced one, shares the verdict on its film.
    by_image = {row.image: reason for row, reason in found.items()}
    sharing = (row for row in visits if row.image in by_image and not (row.partly_usable and row in compared))
    found = {row: by_image[row.image] for row in sharing} | found
    own = [row for row in compared if row not in found and row.picture not in shared]
    vouched = {row.image for row in visits if row not in found and _matches(row, own)}
    found = {row: "shared_picture" for row in visits if row.picture in shared and row.image not in vouched} | found
    return [film if film.confirmed else replace(film, mismatch=found.get(film.row, "")) for film in films]


def are_two_knees(one: Row, other: Row) -> bool:
    """Whether two rows' outlines are sound, and too unlike for one knee's. It does not tell which is the subject's."""
    return _is_comparable(one) and _is_comparable(other) and shape_distance(one.bones, other.bones) > OTHER_PERSON


def _is_comparable(row: Row) -> bool:
    """Whether its widths or a finding are used, and its outline is sound."""
    # A whole leg's alignment has its own limit for the fit, and is used where that is too rough for widths.
    misplacing = _MISPLACING - {Reason.DOUBTFUL_FIT} if row.whole_limb else _MISPLACING
    sound = not row.replaced and row.state != "rejected" and misplacing.isdisjoint(row.reasons)
    return bool(row.side and row.bones) and (row.partly_usable or (sound and any(map(row.trusts, row.findings))))


def _matches(row: Row, others: Iterable[Row]) -> bool:
    return any(other.side == row.side and shape_distance(row.bones, other.bones) <= OTHER_PERSON for other in others)
