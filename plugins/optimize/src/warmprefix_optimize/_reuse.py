"""Whether what a caller sends comes back. A write costs more than plain input, so one that is never read is a loss."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from warmprefix.toolkit import Table


class _Prefix(NamedTuple):
    sent: float
    is_cached: bool


_prefixes = Table[_Prefix](16_384)
_new_in_a_row = Table[int](4096)


class Prefixes:
    """The prefixes that were sent within an entry's lifetime, by their hashes."""

    def __init__(self, lifetime: float) -> None:
        self._now = time.time()
        self._lifetime = lifetime

    def was_sent(self, prefix: int) -> bool:
        return self._recent(prefix) is not None

    def is_cached(self, prefix: int) -> bool:
        known = self._recent(prefix)
        return known is not None and known.is_cached

    def add(self, prefixes: Iterable[int], *, cached: bool = False) -> None:
        for prefix in prefixes:
            _prefixes.put(prefix, _Prefix(self._now, cached or self.is_cached(prefix)))

    def _recent(self, prefix: int) -> _Prefix | None:
        known = _prefixes.get(prefix)
        return known if known and self._now - known.sent < self._lifetime else None


def worth_writing(part: int, came_back: bool, patience: int) -> bool:
    """A part of the prompt is written on trust, until it has been new `patience` times in a row."""
    if came_back:
        _new_in_a_row.pop(part)
        return True
    earlier = _new_in_a_row.get(part) or 0
    _new_in_a_row.put(part, earlier + 1)
    return earlier < patience
