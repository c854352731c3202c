"""A results folder has one list of its user's own measurements, for all its images and for later runs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..core.errors import InputError
from ..core.scheme import Measurement, Scheme
from ..examinations.own import Measurements, measurements_for, redefined
from ..record import codec
from ..record.record import Record
from ..results import overlays
from ..results.folder import ResultsFolder

_SETTING = "measurements"


@dataclass(frozen=True)
class _Setting:
    """The list, whether it was `given` and is not the model's, and whether every record has been brought in line."""

    measurements: tuple[Measurement, ...] = ()
    given: bool = False
    applied: bool = True


def for_run(
    folder: ResultsFolder, given: tuple[Measurement, ...] | None, scheme: Scheme, *, forget: bool
) -> tuple[Measurement, ...]:
    """A run's measurements: those given to it, else to an earlier one (unless to `forget`), else the model's."""
    if given is None and not forget and (earlier := _setting(folder)).given:
        try:
            given = measurements_for(earlier.measurements, scheme)
        except InputError as error:
            raise InputError(
                f"{folder.path} has measurements from an earlier run. {error} Give --measurements."
            ) from None
    measurements = measurements_for(scheme.measurements, scheme) if given is None else given
    _apply(folder, _Setting(measurements, given is not None))
    return measurements


def listed(folder: ResultsFolder) -> tuple[Measurement, ...]:
    """The user's own measurements that a folder's results have."""
    return _setting(folder).measurements


def change(folder: ResultsFolder, given: Measurements) -> None:
    """Give every result other measurements, from the points that it has."""
    with folder.only_run():
        records = (record for _, record in folder.store.results())
        _apply(folder, _Setting(checked(given, records), given=True))


def checked(given: Measurements, records: Iterable[Record]) -> tuple[Measurement, ...]:
    """The measurements, if each of their points is on some knee of these records."""
    schemes = dict.fromkeys(knee.scheme for record in records for knee in record.knees)
    if not (names := dict.fromkeys(name for scheme in schemes for name in scheme.landmarks)):
        raise InputError("There are no points to take the measurements from.")
    outline = dict.fromkeys(name for scheme in schemes for name in scheme.outline)
    return measurements_for(given, Scheme(tuple(names), tuple(outline)))


def _setting(folder: ResultsFolder) -> _Setting:
    return codec.from_json(folder.store.setting(_SETTING, "{}"), _Setting)


def _apply(folder: ResultsFolder, setting: _Setting) -> None:
    """Stored first as not applied, so that the next run finishes the work if this one is stopped."""
    earlier, store = _setting(folder), folder.store
    if earlier.measurements != setting.measurements or not earlier.applied:
        store.set(_SETTING, codec.to_json(_Setting(setting.measurements, setting.given, applied=False)))
        for listing in store.listings():
            old = folder.restate(listing, lambda record: redefined(record, setting.measurements))
            shown = {each for knee in (old.knees if old else ()) for each in knee.scheme.measurements}
            # Overlays are drawn anew. An image that is out of reach keeps its own, unless they show what is no more.
            if old and (folder.images.find(listing) or not shown <= set(setting.measurements)):
                overlays.remove_ours(
                    folder.path, (overlays.path(folder.path, listing.name, each.id) for each in old.shown)
                )
    if setting != _setting(folder):
        store.set(_SETTING, codec.to_json(setting))
