"""Errors whose message is meant for the user."""


class InputError(Exception):
    """A file, table or option cannot be used. The message names the cause and, where there is one, the fix."""
