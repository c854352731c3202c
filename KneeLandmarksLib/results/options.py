"""The options that a folder remembers from one run to the next.

They lie in a small file of their own, which is read without loading numpy, so that a run can start its workers first.
Nothing in that file names a person or, in a folder that is meant for sharing, a path.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError
from ..core.options import IMAGE_OPTIONS, ImageOptions
from ..files import atomic
from ..files.result_names import DATABASE_FILE

if TYPE_CHECKING:
    from .folder import ResultsFolder

OPTIONS_FILE = ".options.json"
# Each option's keyword in Python, and its name on the command line.
OPTIONS = {
    **{name: name.removesuffix("_mm") for name in IMAGE_OPTIONS},
    "model": "model",
    "examination": "examination",
    "measurements": "measurements",
    "carry": "carry",
    "unit_mm": "unit",
    "visits_months": "visits",
    "window_months": "window",
    "file_magnification": "file-magnification",
    "progression_mm": "progression",
    "group_by": "group-by",
    "findings": "findings",
}


@dataclass(frozen=True)
class Options:
    """The options of one run, by keyword: those that it was `given`, and those `kept` from earlier runs."""

    given: Mapping[str, Any]
    kept: Mapping[str, Any]
    forgotten: frozenset[str]

    @classmethod
    def of(cls, folder: Path, given: Mapping[str, Any], forget: Iterable[str] = (), key: Path | None = None) -> Options:
        """The options for a run into `folder`. A given None keeps what it remembers, unless `forget` names that."""
        if unknown := given.keys() - OPTIONS:
            raise TypeError(f"There is no option {min(unknown)!r}.")
        given, forgotten = {name: value for name, value in given.items() if value is not None}, _keywords(forget)
        # A wrong value is refused before anything is written, and a right one is stored in its plain form.
        of_images = ImageOptions(**{name: given.get(name) for name in IMAGE_OPTIONS})
        given |= {name: value for name, value in vars(of_images).items() if value is not None}
        kept = {name: value for name, value in remembered_options(folder, key).items() if name not in forgotten}
        options = cls(given, {name: value for name, value in kept.items() if name not in given}, forgotten)
        if isinstance(model := options.kept.get("model"), str):
            raise InputError(
                f"{folder} was made with the model {model}. Give that model's folder with --model, "
                "or --forget model to go on with the bundled one."
            )
        return options

    def __getitem__(self, name: str) -> Any:
        return self.given.get(name, self.kept.get(name))

    def for_image(self, earlier: ImageOptions | None) -> ImageOptions:
        """An image keeps those that it had `earlier` until others are given for it. A new one gets the folder's."""
        given = ImageOptions(**{name: self.given.get(name) for name in IMAGE_OPTIONS})
        kept = earlier or ImageOptions(**{name: self.kept.get(name) for name in IMAGE_OPTIONS})
        return given.before(self.without_forgotten(kept))

    def without_forgotten(self, earlier: ImageOptions) -> ImageOptions:
        """An image's earlier options, but for those that this run forgets."""
        return replace(earlier, **dict.fromkeys(self.forgotten.intersection(IMAGE_OPTIONS)))

    @property
    def notices(self) -> list[str]:
        """Tells the user which options were kept."""
        kept = " ".join(f"--{OPTIONS[name]}{_typed(name, value)}" for name, value in self.kept.items() if value)
        return [f"Kept from an earlier run: {kept}. To drop one, name it with --forget."] if kept else []

    def save(self, folder: Path, **stored: Any) -> None:
        """Store the options in `folder`. `stored` has the JSON form of any that is no plain value; None omits it."""
        values = {name: value for name, value in {**self.kept, **self.given, **stored}.items() if value is not None}
        atomic.write_text(folder / OPTIONS_FILE, json.dumps(values, sort_keys=True, default=float))


def remembered_options(folder: str | os.PathLike[str], key: Path | None = None) -> dict[str, Any]:
    """The options that a run into `folder` takes unless it is given others, by their keywords in Python.

    Args:
        folder: A results folder, or one that `measure` wrote. Any other remembers nothing.
        key: The key of a study or an anonymous folder, if it does not lie beside the folder.

    Returns:
        `model` is the model's folder as a Path or, where that cannot be found, the model's identity as text.
        `examination` is a name. A results folder keeps its own measurements with its records, and not here.
    """
    folder = Path(os.path.realpath(folder))
    values = stored_options(folder)
    if (values is None or "model" in values) and (folder / DATABASE_FILE).is_file():
        from .folder import ResultsFolder

        with ResultsFolder(folder, key=key, read_only=True) as results:
            values = _from_results(results) if values is None else values
            if "model" in values:
                values["model"] = results.images.locate_model(values["model"]) or values["model"]
    return {name: value for name, value in (values or {}).items() if name in OPTIONS}


def stored_options(folder: Path) -> dict[str, Any] | None:
    """The options as a folder's file has them. None if it has no such file."""
    try:
        return dict(json.loads((folder / OPTIONS_FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (TypeError, ValueError):
        raise InputError(f"{folder / OPTIONS_FILE} is damaged. Delete it, and give the options again.") from None


def remember_option(folder: ResultsFolder, name: str, value: Any) -> None:
    """Change one option between runs. None forgets it."""
    stored = stored_options(folder.path)
    Options({name: value}, _from_results(folder) if stored is None else stored, frozenset()).save(folder.path)


def _from_results(folder: ResultsFolder) -> dict[str, Any]:
    """The options that the results themselves tell of, in a folder of format 1 or 2, which did not remember any."""
    from ..inference.card import read_card
    from .study import read_study

    listings = [listing for listing in folder.store.listings() if listing.origin and listing.origin.software]
    values: dict[str, Any] = {}
    for name in IMAGE_OPTIONS:
        used = {getattr(each.run_options, name, None) for each in listings if getattr(each.options, name) is None}
        values[name] = used.pop() if len(used) == 1 else None
    if latest := listings and folder.store.record(listings[-1].id):
        values["model"] = None if latest.model.rpartition("-")[0] in ("knee", read_card(None).name) else latest.model
    if study := read_study(folder.store):
        stated = {code for code, each in folder.key.sources.items() if each.statement and each.statement.magnification}
        from_files = any(each.options.magnification for each in listings if each.name not in stated)
        values |= {"visits_months": list(study.schedule.months) or None, "window_months": study.schedule.window_months}
        values |= {"progression_mm": study.progression_mm, "group_by": study.group_by}
        values["file_magnification"] = from_files or None
    return {name: value for name, value in values.items() if value is not None}


def _keywords(names: Iterable[str]) -> frozenset[str]:
    """The keywords of options that are named in either way. A window goes with its visits."""
    spellings = {name: {name} for name in OPTIONS} | {flag.replace("-", "_"): {name} for name, flag in OPTIONS.items()}
    spellings["all"], keywords = set(OPTIONS), set()
    for name in filter(None, (names if isinstance(names, str) else ",".join(names)).split(",")):
        if (spelling := name.strip(" -").lower().replace("-", "_")) not in spellings:
            raise InputError(
                f"A folder remembers no option {name!r}. It can forget {', '.join(OPTIONS.values())} or all."
            )
        keywords |= spellings[spelling]
    return frozenset(keywords | ({"window_months"} if "visits_months" in keywords else set()))


def _typed(name: str, value: Any) -> str:
    """A value as it follows its option on the command line. Of a model or a measurement, that is only the name."""
    words = []
    for each in value if isinstance(value, list | tuple) else [value]:
        each = each.name if isinstance(each, Path) else each["name"] if isinstance(each, dict) else each
        words.append(f"{each:g}" if isinstance(each, float) else str(each))
    return "" if value is True else f" {('x' if name == 'spacing_mm' else ',').join(words)}"
