"""Stepping through a results folder, and correcting it.

    with Review("results", reviewer="AB") as review:
        for item in review.queue(sample=20):
            case = review.load(item.key)
            ...  # Show case.knee on review.radiograph(item.key).
            review.save(item.key, move_landmarks(case.knee, points_px))
            review.accept(item.key)

Every edit is on the disk, in the database and the film's markups, when its call returns, at a cost that does not
grow with the folder. The tables and the report follow at `write_tables` or `close`.
"""

from __future__ import annotations

import getpass
import hashlib
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ..core.errors import InputError
from ..core.finding import COMPARTMENTS, LANDMARKS, Verdict
from ..core.knee import Knee, Reason
from ..core.osteotomy import Osteotomy
from ..core.radiograph import Radiograph
from ..examinations import editing, examination_of, grades, independent
from ..examinations.differences import changes, curve_names
from ..examinations.findings import StandingDoubt, reviewable, standing_doubts
from ..examinations.own import redefined
from ..examinations.questions import questions, to_accept
from ..measurement.calibration import with_options
from ..record.record import Limb, Record
from ..results import publish
from ..results.folder import ResultsFolder
from ..results.needed import read_needed, set_needed
from ..results.store import Item
from . import own_measurements

if TYPE_CHECKING:
    from ..inference.model import Model

Key = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Case:
    """One knee, ready to show. `film` is its image's record; `image` is None if the file cannot be named."""

    key: Key
    name: str
    number: int
    image: Path | None
    limb: Limb
    film: Record

    @property
    def knee(self) -> Knee:
        """The knee with its edits. `limb.automatic` is the model's."""
        return self.limb.knee


@dataclass(frozen=True)
class Quality:
    """How a random sample of the model's `ok` knees fared. `correct` ones were accepted without an edit."""

    sampled: int
    correct: int
    corrected: int
    rejected: int

    @property
    def reviewed(self) -> int:
        """How many of the sample have a verdict."""
        return self.correct + self.corrected + self.rejected

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95 % interval for the share of `ok` knees that are correct."""
        n, z = self.reviewed, 1.959964
        if not n:
            return 0.0, 1.0
        centre, half = self.correct + z * z / 2, z * math.sqrt(self.correct * (n - self.correct) / n + z * z / 4)
        return max((centre - half) / (n + z * z), 0.0), min((centre + half) / (n + z * z), 1.0)

    def __str__(self) -> str:
        if not self.reviewed:
            return f"None of the {self.sampled} sampled knees has been reviewed."
        low, high = self.interval
        return (
            f"{self.correct} of {self.reviewed} sampled knees needed no edit ({self.correct / self.reviewed:.0%}; "
            f"95% interval {low:.0%} to {high:.0%}); {self.corrected} corrected, {self.rejected} rejected, "
            f"{self.sampled - self.reviewed} to go."
        )


class Review:
    """An open results folder. A run may be filling it meanwhile, and other people reviewing it.

    Each knee has a `key`, which its item in `queue` or `items` gives, and each change returns the knee as a `Case`.

    `folder` is the results folder. `reviewer` defaults to the login name. The argument `key` is the file of an
    anonymous folder's codes, if that does not lie beside it. An `independent` reader starts from the model's answer,
    and gets no knee, list or count that shows another's work, or the model's grades.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        reviewer: str | None = None,
        key: Path | None = None,
        independent: bool = False,
    ) -> None:
        if independent and not (reviewer and reviewer.strip()):
            raise InputError("An independent reader needs a name: two people may share a login.")
        self.reviewer, self.independent = (reviewer or _login_name()).strip(), independent
        self.folder = ResultsFolder(folder, key=key)
        self._picture: tuple[int, Radiograph] | None = None
        # The states of each knee that this reviewer has had in hand since last changing it: an edit began from one.
        self._seen: dict[Key, list[Knee]] = {}
        # How many independent readings each knee had when it was loaded. A verdict settles only those.
        self._independent_counts: dict[Key, int] = {}
        # Each knee's verdict as this reviewer last saw or gave it.
        self._verdicts: dict[Key, Verdict] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path:
        """Where the results folder lies."""
        return self.folder.path

    @property
    def tables_are_current(self) -> bool:
        """False from an edit, or a crash, until `write_tables`."""
        return publish.is_published(self.folder)

    @property
    def findings(self) -> tuple[str, ...]:
        """The findings that matter to the folder's study, which its lists and counts follow. Empty if all do."""
        return read_needed(self.folder)

    def set_findings(self, names: str | Iterable[str]) -> None:
        """Say which findings matter, such as `["medial", "kl"]`, `"grades"` or `"all"`. The folder remembers them."""
        set_needed(self.folder, names)

    def check_key(self) -> None:
        """Refuse an anonymous folder whose key is not at hand, since none of its images can then be found."""
        if self.folder.images.anonymous:
            self.folder.key.require()

    def take_notices(self) -> list[str]:
        """What the user should be told since the last call, such as that an edited file was set aside."""
        notices = list(self.folder.notices)
        self.folder.notices.clear()
        return notices

    def items(self) -> list[Item]:
        """Every knee, least trustworthy first: flagged ones, those with a doubted finding, then the rest."""
        return sorted(self._items(), key=lambda item: (item.status == "ok", not item.flagged, -item.doubt, item.key))

    def disagreements(self) -> list[Item]:
        """The knees whose readers disagree. `load(key).limb.opinions` has each one's view."""
        return sorted((item for item in self._items() if item.disagreements), key=lambda item: item.key)

    def sample(self, size: int, *, seed: int = 0) -> list[Item]:
        """A random sample of the knees that the model called `ok`. No review changes it, and more extends it."""
        passed = [item for item in self._items() if item.automatic_status == "ok"]
        return sorted(passed, key=lambda item: hashlib.sha256(f"{seed} {item.key}".encode()).digest())[: max(size, 0)]

    def queue(self, *, sample: int = 0, seed: int = 0) -> list[Item]:
        """The knees with a flag or a doubted finding, and then `sample` random `ok` ones, drawn by `seed`.

        Knees with a verdict stay in it.
        """
        flagged = [item for item in self.items() if item.flagged]
        return list(dict.fromkeys(flagged + self.sample(sample, seed=seed)))

    def quality(self, sample: int, *, seed: int = 0) -> Quality:
        """The verdicts so far on the random `ok` knees of a `queue` with this `sample` and `seed`."""
        items = self.sample(sample, seed=seed)
        edited = [item.edited for item in items if item.verdict == "accepted"]
        rejected = sum(item.verdict == "rejected" for item in items)
        return Quality(len(items), edited.count(False), edited.count(True), rejected)

    def empty_films(self) -> list[tuple[int, str]]:
        """The (film id, name) of each image that was read and has no knee, in case one was missed."""
        with_knees = {item.key[0] for item in self._items()}
        listings = self.folder.store.listings()
        return [(each.id, each.name) for each in listings if each.current and each.origin and each.id not in with_knees]

    def manifest_columns(self) -> dict[int, list[tuple[str, str]]]:
        """The (column, value) pairs that a manifest gave each image or its knees, by film id."""
        listings = self.folder.store.listings()
        return {each.id: [pair for row in each.manifest.values() for pair in row.items()] for each in listings}

    def load(self, key: Key) -> Case:
        """The knee with this `key` as it is now, with any edit made in its markups file. The image is not read."""
        return self._case(key, self.film(key[0]))

    def film(self, film_id: int) -> Record:
        """All that is known of an image. A key is (film id, limb id)."""
        record = self._visible(self.folder.load(film_id))
        for limb in record.limbs:
            self._independent_counts[film_id, limb.id] = _independent_readings(limb)
            self._verdicts[film_id, limb.id] = limb.decisions.verdict
            seen = self._seen.setdefault((film_id, limb.id), [])
            seen += [] if seen and not changes(seen[-1], limb.knee) else [limb.knee]
        return record

    def radiograph(self, key: Key | int) -> Radiograph:
        """The image of a knee's `key` or of a film id, as the run saw it. One that is gone or changed is refused."""
        film_id = key if isinstance(key, int) else key[0]
        record, (listing,) = self.folder.load(film_id), self.folder.store.listings(film_id)
        if self._picture is None or (self._picture[0], self._picture[1].picture) != (film_id, record.picture):
            self._picture = film_id, publish.read_picture(self.folder, listing, record)
        radiograph = with_options(self._picture[1], listing.origin.options) if listing.origin else self._picture[1]
        return replace(radiograph, spacing=record.spacing)

    def save(self, key: Key, knee: Knee, *, base: Knee | None = None) -> Case:
        """Keep what was changed in `knee` since it was loaded: points, curves, side, pixel size, flags and grades.

        It is taken as it stands: use `measurement.edits.move_landmarks` for margins that follow a landmark. Saving
        an unchanged knee does nothing. A real edit withdraws an acceptance. What somebody else has changed meanwhile
        stays; if that is the same point, `CollisionError` is raised and nothing is saved. `base` is the state that the
        edit began from; by default, the most similar one that was loaded.
        """
        loaded = reversed(self._seen.get(key, []))
        base = base or min(loaded, key=lambda seen: len(changes(seen, knee)), default=None)
        case = self._change(key, lambda limb: editing.edit(limb, knee, self.reviewer, base=base))
        self._seen[key] = [knee, case.knee]
        return case

    def set_flag(self, key: Key, flag: Reason, raised: bool, *, model: Model | None = None) -> Case:
        """Say that a joint has been replaced, or has not. A knee that was taken for replaced then gets its widths.

        `flag` is `Reason.REPLACED_JOINT`, and `raised` says whether it holds. `model` is the one that found the knee,
        and is needed unless that is the bundled one.
        """
        knee = self.load(key).knee
        if flag not in examination_of(knee).flags:
            raise InputError(f"A reader can set only these flags: {', '.join(examination_of(knee).flags)}; got {flag}.")
        if raised or flag not in knee.reasons or curve_names(knee):
            return self.save(key, knee.flagged({flag: raised}))
        from ..analysis import read_again

        return self.save(key, read_again(knee.flagged({flag: False}), self.radiograph(key), model))

    def set_grade(self, key: Key, value: int | None, name: str | None = None) -> Case:
        """Give the grade `value` or, with None, go back to the model's. `name` says which, if a knee has several."""
        knee = self._seen[key][-1] if key in self._seen else self.load(key).knee
        return self.save(key, grades.with_grade(knee, value, name), base=knee)

    def place_part(self, key: Key, name: str, at_px: tuple[float, float]) -> Case:
        """Put the part `name` of the limb, "hip" or "ankle", at the pixel `at_px`, (x, y)."""
        case = self.load(key)
        return self.save(key, editing.with_part_at(case.knee, name, at_px), base=case.knee)

    def accept(self, key: Key, *, compartment: str = "", finding: str = "", comment: str = "") -> Case:
        """Vouch for the knee as it was loaded, or for one `compartment` or other `finding`.

        Accepting the knee vouches for its landmarks and both compartments, and leaves a grade or the alignment as
        doubtful as it was. Accepting a grade makes it this reader's. A `comment` is kept with the verdict.
        """
        return self.set_verdict(key, "accepted", compartment=compartment, finding=finding, comment=comment)

    def doubts(self, limb: Limb) -> list[StandingDoubt]:
        """Those of a loaded knee's doubts that matter and that no verdict has answered, each with its place."""
        asked = questions(reviewable(limb), self.findings)
        return [each for each in standing_doubts(limb) if not set(asked).isdisjoint(each.findings)]

    def accept_all(self, key: Key, *, comment: str = "") -> Case:
        """Answer all of a knee's `doubts` at once, and vouch for as much of its joint as matters. Rejections stay."""
        case = self._case(key, self._visible(self.folder.load(key[0])))
        for name in to_accept(reviewable(case.limb), self.findings):
            case, comment = self.accept(key, finding=name, comment=comment), ""
        return case

    def reject(
        self, key: Key, reason: str | None = None, *, compartment: str = "", finding: str = "", comment: str = ""
    ) -> Case:
        """Take the values of the knee, a compartment or a finding out of the tables.

        `reason` is why a knee is rejected: "not_a_knee", "bad_fit", "bad_film" or "replaced_joint". `compartment`,
        `finding` and `comment` are as for `accept`.
        """
        return self.set_verdict(key, "rejected", reason, compartment=compartment, finding=finding, comment=comment)

    def set_verdict(
        self,
        key: Key,
        verdict: Verdict,
        reason: str | None = None,
        *,
        compartment: str = "",
        finding: str = "",
        comment: str = "",
    ) -> Case:
        """Accept, reject or, with "", withdraw either. A knee that has changed since it was loaded is refused.

        So is a verdict against one that somebody has given since then. An ordinary reviewer's verdict settles a
        disagreement between readers. `finding` names the one finding that is judged, in place of the knee; a
        `compartment`, "medial" or "lateral", is such a finding. `reason` is a knee's `Rejection`.
        """
        if compartment and (finding or compartment not in COMPARTMENTS):
            raise InputError(
                f"Judge one finding, or one of the compartments {' and '.join(COMPARTMENTS)}; got {compartment!r}."
            )
        finding = compartment or finding or LANDMARKS

        def judge(limb: Limb) -> Limb:
            self._check_unchanged(key, limb)
            theirs, knee = limb.decisions, limb.knee
            if self.independent and knee.finding(finding).is_grade and finding not in knee.given_grades:
                raise InputError(f"There is no {finding} to judge. An independent reader gives a grade of their own.")
            if finding == LANDMARKS and theirs.verdict not in ("", verdict, self._verdicts.get(key, theirs.verdict)):
                raise editing.CollisionError(
                    f"{theirs.reviewer} has {theirs.verdict} this knee meanwhile. Load it and look again."
                )
            return editing.judge(limb, verdict, self.reviewer, finding=finding, reason=reason, comment=comment)

        case = self._change(key, judge)
        if finding == LANDMARKS:
            self._verdicts[key] = case.limb.decisions.verdict
        else:
            self._seen[key] = [case.knee]
        return case

    def settle(self, key: Key, reader: str, *, comment: str = "") -> Case:
        """End a disagreement with a `comment`, by taking the knee and verdict of `reader` ("": the ordinary review)."""
        if self.independent:
            raise InputError("An independent reader sees no other reading, and so cannot settle a disagreement.")

        def take(limb: Limb) -> Limb:
            self._check_unchanged(key, limb)
            return independent.settle(limb, reader, self.reviewer, comment=comment)

        case = self._change(key, take)
        self._seen[key], self._verdicts[key] = [case.knee], case.limb.decisions.verdict
        return case

    def comment(self, key: Key, text: str) -> Case:
        """Leave a remark on a knee, without a verdict."""
        return self._change(key, lambda limb: editing.remark(limb, text, self.reviewer))

    def save_plan(self, key: Key, plan: Osteotomy | None) -> Case:
        """Keep an osteotomy's `plan` with the knee of this `key`, as `case.limb.plan`. None withdraws it."""
        if self.independent:
            raise InputError("Plan an osteotomy in an ordinary review: a knee has one plan, which everybody sees.")
        return self._change(key, lambda limb: editing.planned(limb, plan, self.reviewer))

    def add(self, key: Key | int, knee: Knee) -> Case:
        """Add a missed knee, as from `analyse(..., near_px=...)`, to the image of a knee or a film id."""
        if self.independent:
            raise InputError("Add a missed knee in an ordinary review, so that every reader gets it.")
        film_id = key if isinstance(key, int) else key[0]
        own = own_measurements.listed(self.folder)
        record = self.folder.change(film_id, lambda record: redefined(editing.add(record, knee, self.reviewer), own))
        case = self._drawn(self._case((film_id, max(limb.id for limb in record.limbs)), record))
        self._seen[case.key] = [case.knee]
        return case

    def write_tables(self) -> None:
        """Rewrite the tables and the report: a millisecond or two a knee.

        `knee-landmarks measure DIR --out DIR` does the same in a process of its own, while the review goes on.
        """
        publish.publish(self.folder)

    def close(self, *, write_tables: bool = True) -> None:
        """Release the folder, after writing the tables if they are behind."""
        with self.folder:
            if write_tables and not self.tables_are_current:
                self.write_tables()

    def _change(self, key: Key, action: Callable[[Limb], Limb]) -> Case:
        def changed(old: Record) -> Record:
            limb = old.limb(key[1])
            if self.independent:
                return old.with_limb(independent.read(limb, self.reviewer, action))
            return old.with_limb(action(limb))

        return self._drawn(self._case(key, self._visible(self.folder.change(key[0], changed))))

    def _check_unchanged(self, key: Key, limb: Limb) -> None:
        if key in self._seen and (changed := changes(self._seen[key][-1], limb.knee)):
            raise editing.CollisionError(
                f"{', '.join(changed)} of this knee changed meanwhile. Load it and look again."
            )
        if key in self._independent_counts and self._independent_counts[key] != _independent_readings(limb):
            raise editing.CollisionError("An independent reader has read this knee meanwhile. Load it and look again.")

    def _items(self) -> list[Item]:
        items, needed = self.folder.store.items(), self.findings
        return [(item.seen_by(self.reviewer) if self.independent else item).limited_to(needed) for item in items]

    def _visible(self, record: Record) -> Record:
        return independent.seen_by(record, self.reviewer) if self.independent else record

    def _case(self, key: Key, record: Record) -> Case:
        limb, (listing,) = record.limb(key[1]), self.folder.store.listings(key[0])
        return Case(key, listing.name, record.limbs.index(limb) + 1, self.folder.images.locate(listing), limb, record)

    def _drawn(self, case: Case) -> Case:
        """Redraw now if the image is at hand; otherwise `write_tables` has to read it."""
        if self._picture and self._picture[0] == case.key[0]:
            (listing,) = self.folder.store.listings(case.key[0])
            publish.draw_missing_overlays(self.folder, listing, self._picture[1])
        return case


def _independent_readings(limb: Limb) -> int:
    return sum(reading.independent for reading in limb.readings)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container or a cluster node may have no name for the user's id.
        return "reviewer"
