"""What the process remembers across conversations, and the one place where it is reset or forked."""

import hashlib
import os
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar
from weakref import ref

Value = TypeVar("Value")

DAY = 24 * 3600

_resets: list[Callable[[], object]] = []
_tables: set[ref["Table[object]"]] = set()


def on_reset(forget: Callable[[], object]) -> None:
    """Have `reset_memory` call `forget`. Register once, when your module is imported. A `Table` needs no such call."""
    _resets.append(forget)


def on_fork(start_afresh: Callable[[], object]) -> None:
    """Call `start_afresh` in the child after each fork, to let go of the parent's locks and work in flight."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=start_afresh)


def reset_memory() -> None:
    """Forget refusals, warm prefixes, scheduled pings and whatever else plugins have registered.

    Stored caches that this process created are deleted. Conversations keep their own state, and go on.
    """
    for forget in _resets:
        forget()
    for reference in _tables.copy():
        table = reference()
        if table is not None:
            table.clear()


def digest(*parts: object) -> int:
    """A 128-bit key that is equal in every process, of bytes, strings, numbers, None and tuples of those."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else ascii(part).encode()
        hasher.update(b"%d:" % len(data))
        hasher.update(data)
    return int.from_bytes(hasher.digest()[:16])


class _Entry(NamedTuple, Generic[Value]):
    value: Value
    expires: float
    size: int


class Table(Generic[Value]):
    """A bounded table whose entries expire, for what a process remembers. Key it by `digest`.

    `limit` counts entries, or the units of `size_of`, and what was used longest ago goes first. It takes no lock and
    is whole after every step, so threads, interrupts, finalisers and forks may come at any point.
    """

    def __init__(self, limit: int = 4096, *, size_of: Callable[[Value], int] = lambda _: 1) -> None:
        self._limit = limit
        self._size_of = size_of
        self._entries: OrderedDict[Hashable, _Entry[Value]] = OrderedDict()
        self._size_at_most = 0  # What leaves is not subtracted until the next count.
        _tables.add(ref(self, _tables.discard))  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries and self.get(key) is not None

    def get(self, key: Hashable) -> Value | None:
        """None if there is no such entry, or it has expired. Reading does not renew it."""
        entry = self._entries.get(key)
        if entry is None or entry.expires <= time.time():
            return None
        self._touch(key)
        return entry.value

    def put(self, key: Hashable, value: Value, seconds: float = DAY) -> None:
        """Keep the value for so long, unless it is larger than the whole table."""
        size = self._size_of(value)
        if size > self._limit:
            self.pop(key)
            return
        self._size_at_most += size
        self._entries[key] = _Entry(value, time.time() + seconds, size)
        self._touch(key)
        if self._size_at_most > self._limit:
            self._make_room()

    def pop(self, key: Hashable) -> Value | None:
        """Forget an entry, and give what `get` would have."""
        value = self.get(key)
        self._entries.pop(key, None)
        return value

    def clear(self) -> None:
        """Forget every entry."""
        self._entries.clear()
        self._size_at_most = 0

    def _touch(self, key: Hashable) -> None:
        with suppress(KeyError):  # Another thread has just removed it.
            self._entries.move_to_end(key)

    def _make_room(self) -> None:
        """An eighth of the table is left free, so that it is counted only now and then."""
        now = time.time()
        room = self._limit - self._limit // 8
        size = 0
        is_full = False
        for key, entry in reversed(self._snapshot()):
            is_full = is_full or (size > 0 and size + entry.size > room)
            if is_full or entry.expires <= now:
                self._entries.pop(key, None)
            else:
                size += entry.size
        self._size_at_most = size

    def _snapshot(self) -> list[tuple[Hashable, _Entry[Value]]]:
        while True:
            with suppress(RuntimeError):  # A finaliser or another thread changed the table meanwhile.
                return list(self._entries.items())
