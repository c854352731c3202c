"""A record's markups: what goes into them, and what a person changed in them with another program."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..core.knee import Knee
from ..core.radiograph import same_picture
from ..examinations import editing, examination_of
from ..examinations.differences import changes
from ..files.markups import SUFFIX, MarkedImage, file_mark, markups_text
from ..record.reading import OUTSIDE
from ..record.record import Limb, Record


class Adoption(NamedTuple):
    """A record with the edits of some files, each knee as it was `taken` from them, and what could not be taken.

    `behind` says that the files do not show the record as it is now, since it was also changed elsewhere.
    `limb_ids` are the limbs that they hold.
    """

    record: Record
    taken: dict[str, Knee]
    refusals: list[str]
    behind: bool
    limb_ids: set[int]


def markups_bytes(record: Record, image: str, *, mark: str = "", fcsv: bool = False) -> bytes:
    """The markups of all of a record's limbs. `image` is how the file names its image."""
    examination = examination_of(record.limbs[0].knee)
    colours = {curve: style.colour for curve, style in examination.curves.items()}
    text = markups_text(record, image=image, noun=examination.noun, colours=colours, mark=mark, fcsv=fcsv)
    return text.encode("utf-8", "backslashreplace")


def digest(contents: Iterable[bytes]) -> str:
    """A digest of some files' contents; empty if they have none."""
    joined = b"".join(contents)
    return hashlib.sha256(joined).hexdigest()[:32] if joined else ""


def saved_nodes(folder: Path, own_names: Collection[str]) -> dict[str, list[Path]]:
    """The files that Slicer made beside ours, by `image_mark`. It saves every node to a file of its own."""
    nodes = defaultdict(list)
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.name not in own_names and path.name.endswith((SUFFIX, ".fcsv")) and path.is_file():
            nodes[file_mark(path)].append(path)
    nodes.pop("", None)
    return nodes


def adopt(record: Record, markups: Sequence[MarkedImage], taken: Mapping[str, Knee]) -> Adoption:
    """Merge into a record what was changed in its markups since they were exported, or since they were last `taken`."""
    marked = [knee for image in markups for knee in image.knees]
    if not marked:
        raise InputError("It holds no knee.")
    now, refusals, shown = dict(taken), [], []
    for each in marked:
        theirs = (
            each.exported.limbs[0] if each.exported and same_picture(each.exported.picture, record.picture) else None
        )
        if theirs is None or (limb := _counterpart(theirs, record)) is None:
            raise InputError("Its points were not exported for this picture.")
        limb, exported = _with_later_readings(limb, theirs), theirs.knee
        record = record.with_limb(limb)
        key, knee = f"{each.export} {each.number}", editing.followed(exported, each.knee)
        try:
            record = record.with_limb(editing.edit(limb, knee, OUTSIDE, base=now.get(key, exported)))
            now |= {key: knee} if key in now or changes(exported, knee) else {}
        except editing.CollisionError as error:
            refusals.append(f"Knee {each.number}: {error}")
        shown.append((limb.id, knee))
    behind = any(set(changes(knee, record.limb(id_).knee)) - {"spacing"} for id_, knee in shown)
    return Adoption(record, now, refusals, behind, {id_ for id_, _ in shown})


def _counterpart(exported: Limb, record: Record) -> Limb | None:
    """The limb at the same place. Its id decides where a knee was added on top of a rejected one."""
    same_id = [limb for limb in record.limbs if limb.id == exported.id]
    return editing.nearest(exported.knee, same_id) or editing.nearest(exported.knee, record.limbs)


def _with_later_readings(limb: Limb, exported: Limb) -> Limb:
    """The limb with the readings that a file brings from a copy of the folder, or from the panel."""
    ours, theirs = (
        [
            (reading.who, reading.when, reading.edit.changed, reading.judgement and reading.judgement.verdict)
            for reading in each.readings
        ]
        for each in (limb, exported)
    )
    # A file of format 1 has no times, and does not say who did what.
    if all(act in ours for act, reading in zip(theirs, exported.readings, strict=True) if reading.when):
        return limb
    same_start = not (limb.automatic and exported.automatic and changes(limb.automatic, exported.automatic))
    if not same_start or theirs[: len(ours)] != ours:
        raise InputError("It was reviewed in another copy of the results, and this one has changed as well.")
    return replace(limb, readings=limb.readings + exported.readings[len(ours) :], tolerances=exported.tolerances)
