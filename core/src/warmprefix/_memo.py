"""Doing the work for each message of a growing history only once."""

from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import is_not, ne
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Memo(Generic[Item, Result]):
    """Maps `work(index, item)` over a growing list, and skips the items that are the same objects as last time.

    With `by_value` it skips equal ones too, such as a block that is copied for its marker in each request.
    """

    def __init__(self, work: Callable[[int, Item], Result], *, by_value: bool = False) -> None:
        self._differs = ne if by_value else is_not
        self._work = work
        self._last: tuple[Sequence[Item], Sequence[Result]] = ((), ())

    def __call__(self, items: Sequence[Item]) -> list[Result]:
        """The result for each item. Safe from many threads."""
        last_items, last_results = self._last
        results = list(last_results[: len(items)])
        for index in compress(count(), map(self._differs, last_items, items)):
            results[index] = self._work(index, items[index])
        for index in range(len(results), len(items)):
            results.append(self._work(index, items[index]))
        self._last = (tuple(items), tuple(results))
        return results
