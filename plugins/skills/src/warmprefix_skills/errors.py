"""The error of this package."""

from warmprefix import WarmprefixError


class SkillError(WarmprefixError):
    """A skill, bundle, reference or folder cannot be used."""
