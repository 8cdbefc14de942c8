"""Provider emulator, pytest plugin and adapter contract suite for warmprefix."""

from warmprefix_testing.emulator import Emulator, Turn

__all__ = ["Emulator", "Turn"]
