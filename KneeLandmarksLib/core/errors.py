"""Errors whose message is meant for the user."""

import math


class InputError(Exception):
    """A file, table or option cannot be used. The message names the cause and, where there is one, the fix."""


def check_positive(**values: float | None) -> None:
    """Refuse options that are given and not above zero."""
    for name, value in values.items():
        if value is not None and not (math.isfinite(value) and value > 0):
            raise InputError(f"{name.partition('_')[0]} must be above zero; got {value}.")
