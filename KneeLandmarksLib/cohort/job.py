"""The work on one image, from its path to everything that the results folder keeps of it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .. import __version__
from ..core.errors import InputError
from ..core.options import ImageOptions
from ..core.scheme import Measurement
from ..examinations import examination_for
from ..examinations.examination import Examination
from ..examinations.own import redefined
from ..inference.card import Card
from ..record.record import Record
from ..results import places
from ..results.overlays import Pictures, draw


@dataclass(frozen=True)
class Job:
    """One image and the user's options for it. `software` is the `software_identity` that must do the work."""

    film_id: int
    path: Path
    options: ImageOptions
    software: str
    anonymous: bool = False
    measurements: tuple[Measurement, ...] = ()

    def failed(self, message: str) -> Outcome:
        """The outcome that becomes an `error` row with this message."""
        return Outcome(Record(error=message))


@dataclass(frozen=True)
class Outcome:
    """An image's record and an overlay for each of its limbs, with its file's stamp and fingerprint at the start."""

    record: Record
    overlays: tuple[Pictures, ...] = ()
    stamp: str = ""
    fingerprint: str = ""


def software_identity(card: Card, examination: Examination) -> str:
    """Differs whenever another model or another release may give an image other results."""
    return f"{card.identity}, library {__version__}, examination {examination.name} {examination.version}"


class Processor:
    """Runs jobs with one model on one thread, so that a result does not depend on how many workers there are."""

    def __init__(self, model_folder: Path | None, examination: Examination | None) -> None:
        # Imported here and not with the first film, so that a broken install is not blamed on every file.
        from ..analysis import analyse
        from ..files.images import read_radiograph
        from ..inference.model import Model

        self._read, self._analyse = read_radiograph, analyse
        self._model = Model.load(model_folder, threads=1)
        self._examination = examination or examination_for(self._model.scheme)
        self.software = software_identity(self._model.card, self._examination)

    def process(self, job: Job) -> Outcome:
        """Whatever goes wrong with the image becomes an error row."""
        try:
            stamp, fingerprint, radiograph = places.stamp(job.path), places.fingerprint(job.path), self._read(job.path)
            record = self._analyse(radiograph, self._model, job.options, examination=self._examination)
            record = redefined(record, job.measurements)
            pictures = (draw(radiograph, limb.knee, anonymous=job.anonymous) for limb in record.limbs)
            return Outcome(record, tuple(pictures), stamp, fingerprint)
        except InputError as error:
            return job.failed(str(error))
        except MemoryError:
            return job.failed("There is not enough memory to process this image.")
        except Exception as error:
            # An OSError's text holds the path, which may name a patient.
            cause = error.strerror if isinstance(error, OSError) else error
            return job.failed(f"Processing failed ({type(error).__name__}: {cause}).")
