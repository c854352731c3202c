"""Two people's readings of the same knees. A knee that one of them has not read would compare the model with itself."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from ..core.errors import InputError
from ..core.finding import grade_column
from ..examinations import quantities_of
from ..examinations.findings import findings_of
from ..files.labelled import Labelled
from ..files.labels import placed_points
from ..record.record import reader_key
from ..results.folder import ResultsFolder
from ..results.true_images import true_images
from .readings import KneeRow
from .sources import Annotations, Counterparts, read_source

Pair = tuple[KneeRow | None, KneeRow | None]


def read_reader(path: Path, reader: str, *, columns: Collection[str] = ()) -> Annotations:
    """A results folder as one independent reader has it."""
    labels, readings, names = [], [], set[str]()
    with ResultsFolder(path, read_only=True) as folder:
        source = read_source(path, columns=list(columns))
        images = true_images(source.folder)
        rows = {each.image: each for each in source.readings or ()}
        for listing, record in folder.store.results():
            image = images[source.folder / listing.name].path
            for number, limb in enumerate(record.shown if image in rows else (), 1):
                names.update(limb.readers)
                view = limb.seen_by(reader)
                knee, decisions, findings = view.knee, view.decisions, findings_of(view)
                values = {name: value for each in findings.values() for name, value in each.values.items()}
                doubts = {
                    column.name: findings[each.finding].doubts
                    for each in quantities_of(knee)
                    for column in each.value_columns
                    if each.finding in findings
                }
                if decisions.verdict != "rejected":
                    labels.append(Labelled(image, number, knee.side, placed_points(knee), source.path))
                readings.append(
                    replace(
                        rows[image],
                        knee=number,
                        side=knee.side,
                        status=view.status,
                        verdict=decisions.verdict,
                        values={name: value for name, value in values.items() if name in source.measures},
                        uncertainties={},
                        edited=any(not name.endswith("_grade") for name in decisions.edits),
                        was_read=bool(decisions.verdict),
                        statuses={name: "review" if each else "ok" for name, each in doubts.items()},
                        own_grades=frozenset(map(grade_column, knee.given_grades)),
                    )
                )
    if reader_key(reader) not in map(reader_key, names):
        raise InputError(f"{reader} has read nothing in {path}. Its readers: {', '.join(sorted(names)) or 'none'}.")
    return replace(source, labels=labels, readings=readings)


def read_by_both(
    ours: Annotations, theirs: Annotations, images: Counterparts, *, are_readers: bool = False
) -> tuple[Annotations, Annotations, dict[str, int] | None]:
    """Two results without the knees that say nothing about their readers, and counts if both have readers.

    If both have, a knee counts only with a verdict or an edit in each. If only one has, a knee is left out that the
    same model measured for both, and that nobody has read. Anything else is compared whole.
    """
    has_readers = [are_readers or any(each.was_read for each in side.readings or ()) for side in (ours, theirs)]
    if not (ours.is_results and theirs.is_results and any(has_readers)):
        return ours, theirs, None
    pairs = list(_pairs(ours, theirs, images))
    if all(has_readers):
        kept = [pair for pair in pairs if all(each and each.was_read for each in pair)]
    else:
        kept = [(a, b) for a, b in pairs if not (a and b) or a.was_read or b.was_read or a.model != b.model]
    ours, theirs = (_only(side, [pair[index] for pair in kept]) for index, side in enumerate((ours, theirs)))
    if not all(has_readers):
        left_out = f"{len(pairs) - len(kept):,} knees that nobody has read are left out: both have one model's answer."
        return ours, replace(theirs, notes=[*theirs.notes, left_out] if len(kept) < len(pairs) else theirs.notes), None
    both = [(a, b) for a, b in kept if a and b]
    counts = {
        "read_by_both": len(both),
        "read_by_one": sum(any(each and each.was_read for each in pair) for pair in pairs) - len(both),
        "rejected_by_one": sum((a.verdict == "rejected") != (b.verdict == "rejected") for a, b in both),
        "rejected_by_both": sum(a.verdict == b.verdict == "rejected" for a, b in both),
        "accepted_unedited_by_both": sum(
            a.verdict == b.verdict == "accepted" and not (a.edited or b.edited) for a, b in both
        ),
    }
    # Whichever of the two rejected a knee, it has no pair of values.
    valued = [pair for pair in both if all(each.verdict != "rejected" for each in pair)]
    return _only(ours, [a for a, _ in valued]), _only(theirs, [b for _, b in valued]), counts


def _pairs(ours: Annotations, theirs: Annotations, images: Counterparts) -> Iterator[Pair]:
    """Each knee's two rows: by place across the image or, if one side has found more knees, by side."""
    first, second = ours.knees_by_image(), theirs.knees_by_image()
    for image, counterpart in images.items():
        mine, other = first.get(counterpart, []), second.get(image, [])
        if len(mine) == len(other):
            yield from zip(mine, other, strict=True)
            continue
        for side in dict.fromkeys(each.side for each in (*mine, *other)):
            yield from zip_longest(*([each for each in rows if each.side == side] for rows in (mine, other)))


def _only(source: Annotations, readings: Collection[KneeRow | None]) -> Annotations:
    kept = {(each.image, each.knee) for each in readings if each}
    return replace(
        source,
        labels=source.labels and [each for each in source.labels if (each.image, each.knee) in kept],
        readings=[each for each in source.readings or () if (each.image, each.knee) in kept],
    )
