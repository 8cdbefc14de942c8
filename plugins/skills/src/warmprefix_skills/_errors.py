"""The error of this package."""

from warmprefix import WarmprefixError


class SkillError(WarmprefixError):
    """A skill, bundle, reference or folder cannot be used."""


class UnreadableFileError(SkillError):
    """A skill's file cannot be read."""

    def __init__(self, message: str, reason: str = "cannot be read") -> None:
        super().__init__(message)
        self.reason = reason
        """What follows the file's name in a sentence. Unlike the message, it names no path of the host."""
