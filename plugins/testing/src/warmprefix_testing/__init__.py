"""Provider emulator, pytest plugin and adapter contract suite for warmprefix."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .emulator import Emulator, Turn

__all__ = ["Emulator", "Turn"]

# pytest imports this package in every run of every project, so each name is loaded on first use.
_HOMES = {"Emulator": "emulator", "Turn": "emulator"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
