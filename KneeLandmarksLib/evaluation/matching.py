"""Which predicted image and knee answers which one of the reference."""

from __future__ import annotations

import filecmp
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.geometry import points_named
from ..core.radiograph import sampled_digest
from ..files.image_search import without_suffix
from ..files.images import read_radiograph
from ..files.inputs import IMAGE_SUFFIXES, file_key
from ..files.labelled import Labelled

# The centres of two real knees are more than a width apart.
_NEAR = 0.5
_DIGITS = re.compile(r"\d+")


def match_images(
    reference: Iterable[Path],
    predicted: Iterable[Path],
    reference_folder: Path,
    predicted_folder: Path,
    pictures: Mapping[Path, str],
) -> dict[Path, Path]:
    """Each reference image's counterpart: the same file, or else the only one that is a copy of it or was moved.

    The two folders are where each side's relative paths start. `pictures` has the digests that results folders keep of
    their images' pixels. They decide where a file is gone, since another site's film may have the same name.
    """
    by_key = {file_key(path): path for path in predicted}
    keys = {path: file_key(path) for path in reference}
    matches = {path: by_key[key] for path, key in keys.items() if key in by_key}
    by_ending: dict[tuple[str, ...], list[Path]] = {}
    for key in by_key.keys() - keys.values():
        for ending in _endings(by_key[key]):
            by_ending.setdefault(ending, []).append(by_key[key])
    unmatched = [path for path in keys if path not in matches]
    claims = Counter(ending for path in unmatched for ending in _endings(path))
    by_picture = _match_by_picture(unmatched, [by_key[key] for key in by_key.keys() - keys.values()], pictures)
    for path in (path for path in unmatched if path not in by_picture):
        ending = next((each for each in _endings(path) if each in by_ending), ())
        if ending and claims[ending] == 1 and len(by_ending[ending]) == 1:
            (other,) = by_ending[ending]
            if path.is_file() and other.is_file():
                same = filecmp.cmp(path, other, shallow=False)
            elif all(each in pictures or each.is_file() for each in (path, other)):
                same = _picture(path, pictures) == _picture(other, pictures)
            else:
                same = _was_moved([(path, reference_folder), (other, predicted_folder)], len(ending))
            if same:
                matches[path] = other
    return matches | by_picture


def match_structures(reference: Sequence[Labelled], predicted: Sequence[Labelled]) -> dict[int, int]:
    """Pair the structures of one image by position alone, nearest first: reference index to predicted index."""
    candidates = sorted((_distance(a, b), i, j) for i, a in enumerate(reference) for j, b in enumerate(predicted))
    pairs: dict[int, int] = {}
    for distance, i, j in candidates:
        if math.isfinite(distance) and i not in pairs and j not in pairs.values():
            pairs[i] = j
    return pairs


def _match_by_picture(
    reference: Sequence[Path], predicted: Sequence[Path], pictures: Mapping[Path, str]
) -> dict[Path, Path]:
    """The reference images that alone hold the picture of one predicted image whose file is gone."""
    gone = _only_holders({path: pictures[path] for path in predicted if path in pictures and not path.is_file()})
    held = {path: _picture(path, pictures) for path in reference} if gone else {}
    found = _only_holders({path: each if each in gone else sampled_digest(each) for path, each in held.items()})
    return {found[picture]: gone[picture] for picture in found.keys() & gone.keys()}


def _only_holders(pictures: Mapping[Path, str]) -> dict[str, Path]:
    counts = Counter(pictures.values())
    return {picture: path for path, picture in pictures.items() if counts[picture] == 1}


def _picture(path: Path, pictures: Mapping[Path, str]) -> str:
    try:
        return pictures.get(path) or read_radiograph(path).picture
    except InputError:
        return ""


def _distance(reference: Labelled, predicted: Labelled) -> float:
    """The distance between two structures' centres, which a wrong side does not move; infinite if far apart."""
    names = [name for name in reference.points_px if name in predicted.points_px]
    if not names:
        return math.inf
    a, b = (points_named(each.points_px, names) for each in (reference, predicted))
    size = max(np.ptp(list(each.points_px.values()), axis=0).max() for each in (reference, predicted))
    distance = math.dist(a.mean(axis=0), b.mean(axis=0))
    # With only some of the points, a wrong side does move the centre.
    return distance if len(names) < 4 or distance <= _NEAR * size else math.inf


def _was_moved(sides: Sequence[tuple[Path, Path]], shared: int) -> bool:
    """Whether two (image, its table's folder) are one film, when one is absent and only `shared` last parts agree.

    An export gives every film the same few names, so the folders that differ must not be what tells films apart.
    """
    one, other = heads = [_endings(image)[0][:-shared] for image, _ in sides]
    if one and other and _DIGITS.sub("0", one[-1]) == _DIGITS.sub("0", other[-1]):
        return False  # Such as v00 and v48.
    # The table was moved away from its images, and all that it says of the path agrees.
    beside_table = [_parts(folder)[: len(head)] == head for head, (_, folder) in zip(heads, sides, strict=True)]
    exists = [image.is_file() for image, _ in sides]
    if any(beside and not there for beside, there in zip(beside_table, exists, strict=True)):
        return True
    # The study was moved with its folders. Two folders side by side, such as baseline and final, are two visits.
    return shared > 1 and one[-2:-1] != other[-2:-1]


def _parts(path: Path) -> tuple[str, ...]:
    """A path's parts in lower case. A Windows path that was read on another system starts at its drive."""
    parts = tuple(part.casefold() for part in path.parts)
    return parts[max((index for index, part in enumerate(parts) if part[1:] == ":"), default=0) :]


def _endings(path: Path) -> list[tuple[str, ...]]:
    """Each ending of a path, from the whole down to the name alone, without case or extension."""
    parts = (*_parts(path.parent), without_suffix(path.name, IMAGE_SUFFIXES).casefold())
    return [parts[start:] for start in range(len(parts))]
