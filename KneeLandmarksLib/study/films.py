"""A knee's films in time, and which of a visit's films stands for a finding."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from ..core.finding import JOINT_FINDINGS
from ..core.knee import Reason
from ..core.quantity import Quantity
from .rows import Row, quantities_by_finding
from .views import View
from .visits import Visit


@dataclass(frozen=True, eq=False)
class Film:
    """One knee on one of a subject's films.

    Films of one visit have the same `visit`, which orders them and is infinite without one. `label` is what tables
    call the visit, and `time` is when the film was taken. `mismatch` is why the knee may not be the subject's, and
    `confirmed` is the user's word that it is. `after_replacement` says that another film has shown an implant by then.
    """

    row: Row
    visit: float
    label: str
    time: Visit | None
    view: View = View.UNKNOWN
    confirmed: bool = False
    mismatch: str = ""
    after_replacement: bool = False

    @property
    def is_long_leg(self) -> bool:
        """Whether the film's header, or a hip or ankle on it, says that it shows the whole leg."""
        return self.view is View.LONG_LEG or self.row.whole_limb

    @property
    def replaced(self) -> bool:
        """Whether the subject's own knee has been replaced. An implant on a stranger's film does not count."""
        return self.after_replacement or (self.row.replaced and not self.mismatch)

    @property
    def misses_implant(self) -> bool:
        """Whether the film shows no implant, although an earlier one did."""
        return self.after_replacement and not self.row.replaced

    @cached_property
    def measured(self) -> bool:
        """Whether the joint has a width to follow. A model that draws no outline has none, and then any value does."""
        row = self.row
        of_joint = (each for each in row.quantities if each.finding in JOINT_FINDINGS)
        followed = [each for each in of_joint if each.over_time == "change"]
        widths = [each for each in followed if each.kind == "length" and each not in row.own]
        return any(map(row.has, widths if widths and (row.outlined or not row.own) else followed))

    @cached_property
    def declared(self) -> Mapping[str, list[Quantity]]:
        """The quantities of each finding."""
        return quantities_by_finding(self.row.quantities)

    def doubts(self, finding: str) -> tuple[str, ...]:
        """The row's doubts about a finding, and those that only the subject's other films can raise."""
        implant = Reason.REPLACED_JOINT.value if self.misses_implant else ""
        own = self.row.findings[finding].doubts if finding in self.row.findings else ()
        return tuple(dict.fromkeys(filter(None, (*own, self.mismatch, implant))))

    def trusts(self, finding: str) -> bool:
        """Whether a finding's values may go into an analysis."""
        return self.row.trusts(finding) and not (self.mismatch or self.misses_implant)

    def given(self, finding: str) -> list[Quantity]:
        """Those of a finding's quantities that have a value on this film, in their declared order."""
        return list(filter(self.row.has, self.declared.get(finding, ())))

    def chief(self, finding: str) -> Quantity | None:
        """The quantity that tells what kind of film this is for a finding: HKA on a long leg, FTA on a knee film.

        The joint's findings have none, since all their films are of one kind.
        """
        return None if finding in JOINT_FINDINGS else next(iter(self.given(finding)), None)

    def rank(self, finding: str) -> tuple[int, ...]:
        """Orders a visit's films by how well they show a finding, best first. All show the joint equally well."""
        if finding in JOINT_FINDINGS:
            return ()
        declared, given = self.declared.get(finding, []), self.given(finding)
        is_grade = any(each.kind == "grade" for each in declared)
        return (
            *(bool(self.mismatch), declared.index(given[0]) if given else len(declared), is_grade and self.is_long_leg),
            *(not self.trusts(finding), -len(given), not self.row.judged_by(finding)),
        )


def best_films(films: Iterable[Film], finding: str) -> list[list[Film]]:
    """The films of one visit that can stand for a finding: the best of each kind, and the best kind first.

    Films that serve equally well are listed together, in the order in which they were given.
    """
    ranks = {film: film.rank(finding) for film in films if finding in JOINT_FINDINGS or finding in film.row.findings}
    kinds: dict[Quantity | None, dict[Film, tuple[int, ...]]] = {}
    for film in sorted(ranks, key=ranks.__getitem__):
        kinds.setdefault(film.chief(finding), {})[film] = ranks[film]
    return [first_ranked(each) for each in kinds.values()]


def first_ranked(ranks: Mapping[Film, tuple[float, ...]]) -> list[Film]:
    """The films that share the lowest rank."""
    least = min(ranks.values(), default=())
    return [film for film, rank in ranks.items() if rank == least]
