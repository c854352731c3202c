"""Find the image that a file of points belongs to."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from ..core.errors import InputError
from ..core.radiograph import Side
from .cells import parse_side, resolve_path
from .inputs import IMAGE_SUFFIXES, is_image

POINT_SUFFIXES = (".mrk.json", ".fcsv", ".pts")
_SIDE_AT_END = re.compile(r"(.+)[-_ .](left|right|l|r)", re.IGNORECASE)
_DEFAULT_LIST_NAME = re.compile(r"(F|PointList|MarkupsFiducial)(_\d+)?")
_LABEL_WORD_AT_END = re.compile(r"[-_ .](landmarks|points|markups|labels|f)$", re.IGNORECASE)


def without_suffix(name: str, suffixes: tuple[str, ...]) -> str:
    """A file name without whichever of `suffixes` it has, in any letter case."""
    return next((name[: -len(suffix)] for suffix in suffixes if name.lower().endswith(suffix)), name)


@dataclass
class ImageSearch:
    """Finds images beside a label file, in the folder above, and in an `images` folder at either place."""

    _listings: dict[Path, dict[str, list[Path]]] = field(default_factory=dict)
    _listed_as: dict[tuple[Path, Path], Path] = field(default_factory=dict)

    def listed(self, text: str, near: Path, subfolder: str = "") -> Path:
        """The image that the label file `near` calls `text`. If it is not found, the path from that file's folder.

        DeepLabCut's paths start at its project, two folders above the table, and VIA's have no folder at all.
        """
        inner = dict.fromkeys(("", subfolder, "images", f"images/{subfolder}"))
        places = [resolve_path(text, resolve_path(name, folder)) for name in inner for folder in near.parents[:3]]
        written = resolve_path(text.replace("\\", "/"), near.parent)
        found = next(filter(os.path.lexists, places), None) or self.named(written.name, near) or places[0]
        # Films of different visits often have one name, so the name alone must not stand for two paths.
        if (other := self._listed_as.setdefault((near, found), written)) != written:
            raise InputError(f"{near} lists {other} and {written}, and only {found} is there. Correct the paths.")
        return found

    def named(self, name: str, near: Path) -> Path | None:
        """The image called `name`, with or without its extension, near the file `near`."""
        for folder in (near.parent, near.parent / "images", near.parent.parent / "images", near.parent.parent):
            images = [path for path in self._listing(folder).get(name.casefold(), ()) if is_image(path)]
            if len(images) > 1:
                raise InputError(
                    f"{near} could belong to {images[0].name} or {images[1].name}. "
                    "Put the image's extension into its name, or move one of the two."
                )
            if images:
                return images[0]
        return None

    def belonging_to(self, points_file: Path) -> tuple[Path | None, Side | None]:
        """The image with this file's name, and the side if the name adds one (`knee7_left.fcsv` for `knee7.png`)."""
        stem = without_suffix(points_file.name, (*POINT_SUFFIXES, ".json"))
        for name in dict.fromkeys([stem, _LABEL_WORD_AT_END.sub("", stem)]):
            if image := self.named(name, points_file):
                return image, None
            if (sided := _SIDE_AT_END.fullmatch(name)) and (image := self.named(sided[1], points_file)):
                return image, parse_side(sided[2])
        # A folder for each case: one image, and one list with whatever name Slicer gave it.
        if _DEFAULT_LIST_NAME.fullmatch(stem):
            files = {path for paths in self._listing(points_file.parent).values() for path in paths}
            if sum(path.name.lower().endswith(POINT_SUFFIXES) for path in files) == 1:
                images = [path for path in files if is_image(path)]
                return images[0] if len(images) == 1 else None, None
        return None, None

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            try:
                paths = sorted(folder.iterdir())
            except OSError:
                paths = []
            for path in paths:
                for name in {path.name, without_suffix(path.name, IMAGE_SUFFIXES)}:
                    listing.setdefault(name.casefold(), []).append(path)
        return self._listings[folder]
