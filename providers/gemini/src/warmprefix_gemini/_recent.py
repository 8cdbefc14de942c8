"""A bounded table whose entries expire."""

import time
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from typing import Generic, TypeVar

_MAX_ENTRIES = 4096

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """Takes no lock, and is whole after every step, so threads, interrupts and finalisers may come at any point.

    The tables of cachetools are not: an interrupt can stop their clock for good.
    """

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, tuple[Value, float]] = OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return self.get(key) is not None

    def get(self, key: Hashable) -> Value | None:
        value, expires = self._entries.get(key, (None, 0))
        return value if expires > time.time() else None

    def put(self, key: Hashable, value: Value, seconds: float) -> None:
        self._entries[key] = (value, time.time() + seconds)
        with suppress(KeyError):  # Another thread has cleared the table.
            self._entries.move_to_end(key)
            while len(self._entries) > _MAX_ENTRIES:
                self._entries.popitem(last=False)

    def clear(self) -> None:
        self._entries.clear()
