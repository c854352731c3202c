"""What a run tells its caller at the end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..study.rows import Row

_TOO_COARSE = (
    "Long legs whose film is too coarse for widths: {:,}. Their status is review, but only a doubt about their "
    "alignment queues them: see alignment_status."
)


@dataclass(frozen=True)
class Summary:
    """What became of a run's inputs. `counts` is rows of `knees.csv` by status; `reused` images were already done.

    `doubted` is how many knees have each finding waiting for review.
    """

    folder: Path
    images: int
    reused: int
    counts: Mapping[str, int]
    errors: tuple[tuple[str, str], ...] = ()
    notices: tuple[str, ...] = ()
    doubted: Mapping[str, int] = field(default_factory=dict)

    @property
    def exit_status(self) -> int:
        """1 if an input failed, else 0."""
        return 1 if self.errors else 0

    @classmethod
    def of(cls, folder: Path, rows: Sequence[Row], notices: Iterable[str], *, images: int, reused: int = 0) -> Summary:
        """The summary of these rows."""
        errors = tuple((row.image, row.message) for row in rows if row.status == "error")
        counts = Counter[str](row.status for row in rows)
        doubted = Counter(name for row in rows for name in row.doubted)
        if coarse := sum(bool(row.beyond_the_film) for row in rows):
            notices = (*notices, _TOO_COARSE.format(coarse))
        return cls(folder, images, reused, dict(counts), errors, (*dict.fromkeys(notices),), dict(doubted))
