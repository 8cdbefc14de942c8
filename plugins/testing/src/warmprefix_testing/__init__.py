"""Provider emulator, pytest plugin and contract suites for warmprefix."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._assertions import assert_hit_ratio, assert_prefix_stable
    from ._contract import AdapterContract
    from ._emulator import Turn
    from ._journal_contract import JournalContract
    from ._pinging import Emulator

__all__ = ["AdapterContract", "Emulator", "JournalContract", "Turn", "assert_hit_ratio", "assert_prefix_stable"]

# pytest imports this package in every run of every project, so each name is loaded on first use.
_HOMES = {
    "AdapterContract": "_contract",
    "Emulator": "_pinging",
    "JournalContract": "_journal_contract",
    "Turn": "_emulator",
    "assert_hit_ratio": "_assertions",
    "assert_prefix_stable": "_assertions",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
