"""Which image a path in a results folder's tables stands for, for the commands that read those tables.

The tables may be older than a move of the folder or of its films, and a path in them may lead to another picture.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..core.options import ImageOptions
from ..files.cells import resolve_path
from .folder import ResultsFolder, is_results_folder
from .key import coded_paths


class TrueImage(NamedTuple):
    """`path` holds the image's `picture`, or does not exist. `code` is what an anonymous folder calls the image.

    `stated` has the mirroring and the polarity that the user gave in the run, which the tables do not show.
    """

    path: Path
    picture: str = ""
    code: str = ""
    stated: ImageOptions = ImageOptions()


def true_images(folder: Path) -> dict[Path, TrueImage]:
    """The image behind each path that the folder's tables may give, and behind each `folder / listing.name`."""
    if not is_results_folder(folder):
        return {coded: TrueImage(path, code=coded.name) for coded, path in coded_paths(folder).items()}
    found: dict[Path, TrueImage] = {}
    with ResultsFolder(folder, read_only=True) as results:
        anonymous = results.images.anonymous
        for listing in results.store.listings():
            named, located = folder / listing.name, results.images.locate(listing)
            written = [resolve_path(text, folder) for text in results.images.place(listing) or ()]
            code = listing.name if anonymous else ""
            options = listing.origin.options if listing.origin else ImageOptions()
            stated = ImageOptions(mirrored=options.mirrored, polarity=options.polarity)
            there = [located] if located and located.exists() else []
            absent = [path for path in written if not path.exists()]
            for path in [named] if anonymous else [named, *written]:
                # A path that leads nowhere stays as it is, so that it still matches other tables that moved along.
                true_path = [*there, *(each for each in absent if each == path), *absent, named][0]
                if path == true_path or path not in found:
                    found[path] = TrueImage(true_path, listing.picture, code, stated)
    return found
