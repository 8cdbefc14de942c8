"""The `emulator` fixture, which pytest finds by entry point."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ._pinging import Emulator


@pytest.fixture
def emulator(monkeypatch: pytest.MonkeyPatch) -> Iterator["Emulator"]:
    """A fresh provider emulator, in a process that remembers nothing of other tests.

    `time.time` follows its clock, so `advance()` moves conversations too.
    """
    # Imported here, because pytest loads this module in every run of every project.
    from warmprefix.toolkit import reset_memory

    from ._pinging import Emulator

    reset_memory()
    fresh = Emulator()
    monkeypatch.setattr(time, "time", fresh.now)
    yield fresh
    reset_memory()
