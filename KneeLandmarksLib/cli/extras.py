"""Commands that need packages beyond those of a plain install."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..core.errors import InputError


@contextmanager
def needs_train_extra() -> Iterator[None]:
    """Turn a failed import into a message that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"Training needs {error.name}. Install the package with its `train` extra.") from error
