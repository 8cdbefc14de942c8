"""The `emulator` fixture, which pytest finds by entry point."""

import time
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .emulator import Emulator


@pytest.fixture
def emulator(monkeypatch: pytest.MonkeyPatch) -> "Emulator":
    """A fresh provider emulator. `time.time` follows its clock, so `advance()` moves conversations too."""
    from .emulator import Emulator

    fresh = Emulator()
    monkeypatch.setattr(time, "time", fresh.now)
    return fresh
