"""The errors of this package."""

from warmprefix import WarmprefixError


class TaskError(WarmprefixError):
    """A command, text, task or brief file cannot be used."""


class MarkerError(WarmprefixError):
    """A workspace marker is another owner's, or cannot be read or written."""
