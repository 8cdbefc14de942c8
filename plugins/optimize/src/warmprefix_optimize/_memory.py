"""Bounded tables that the threads of a process share."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from warmprefix.toolkit import on_reset

Value = TypeVar("Value")


class Table(Generic[Value]):
    """Forgets what was used longest ago. `limit` counts entries, or the units of `size_of`."""

    def __init__(self, limit: int, size_of: Callable[[Value], int] | None = None) -> None:
        self._limit = limit
        self._size_of = size_of
        self.clear()
        on_reset(self.clear)
        if hasattr(os, "register_at_fork"):
            # Another thread may have been in the middle of a change.
            os.register_at_fork(after_in_child=self.clear)

    def clear(self) -> None:
        self.lock = threading.RLock()
        """Hold it to make several steps one."""
        self._entries: LRUCache[Hashable, Value] = LRUCache(self._limit, self._size_of)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def get(self, key: Hashable) -> Value | None:
        with self.lock:
            return self._entries.get(key)

    def put(self, key: Hashable, value: Value) -> None:
        """A value that is larger than the whole table is not kept."""
        with self.lock:
            self.pop(key)
            if self._entries.getsizeof(value) <= self._limit:
                self._change(self._entries.__setitem__, key, value)

    def pop(self, key: Hashable) -> Value | None:
        with self.lock:
            value: Value | None = self._change(self._entries.pop, key, None)
            return value

    def _change(self, method: Callable[..., Any], *arguments: object) -> Any:
        try:
            return method(*arguments)
        except BaseException:
            # An interrupt in mid-change would damage the entries for good. Losing them costs only misses.
            self._entries = LRUCache(self._limit, self._size_of)
            raise
