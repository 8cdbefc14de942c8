"""What one program's requests have done so far: which kinds of place came back, and after how long."""

from collections import deque
from enum import Enum, auto
from typing import NamedTuple

from warmprefix.toolkit import Table

import os
_P = lambda n, d: float(os.environ.get(n, d))
_FADE = _P("FADE", 0.96)
_TRUST = _P("A", 1.0)
_DOUBT = _P("B", 0.5)
_QUICK_WAITS = _P("C", 0.5)
_MOST_BORROWED_TRIALS = 6
_KEPT_WAITS = 32
_KEPT_PARTINGS = 4


class Kind(Enum):
    """Why a place may be worth an entry."""

    TOOLS = auto()
    SYSTEM = auto()
    BEFORE_CLOCK = auto()
    FORK = auto()
    """Earlier requests went different ways from it."""
    SEEN = auto()
    """The end of the longest prefix that was sent before."""
    BEFORE_TAIL = auto()
    """As far from the end as requests lately parted."""
    BEFORE_LAST_MESSAGE = auto()
    BEFORE_NOTE = auto()
    FIRST_END = auto()
    """The end of a request that continues none that was seen."""
    LATER_END = auto()
    NOTE_END = auto()

    @property
    def is_shared(self) -> bool:
        """Many conversations keep such a place alive, so its waits are not those of a history."""
        return self in (Kind.TOOLS, Kind.SYSTEM, Kind.BEFORE_CLOCK, Kind.FORK)


class Tail(NamedTuple):
    """The part of a request that the next one did not repeat: whole blocks, and lines of the block before them."""

    blocks: int
    lines: int


class _Count(NamedTuple):
    """Older trials weigh less. One that is still open counts as lost, until it comes back."""

    sent: float = 0
    back: float = 0


class Habits:
    def __init__(self, family: "Habits | None" = None) -> None:
        self._counts: dict[Kind, _Count] = {}
        self._waits = {is_shared: deque[float](maxlen=_KEPT_WAITS) for is_shared in (False, True)}
        self._family = family
        self._tails = deque[tuple[Tail, bool]](maxlen=_KEPT_PARTINGS)
        self.replays_thinking = False
        if family:
            for kind, (sent, back) in family._counts.copy().items():
                share = _MOST_BORROWED_TRIALS / max(sent, _MOST_BORROWED_TRIALS)
                self._counts[kind] = _Count(sent * share, back * share)

    def odds(self, kind: Kind, *, is_trusted: bool) -> float:
        """That such a place is sent again."""
        sent, back = self._counts.get(kind, _Count())
        trust = _TRUST if is_trusted else 0
        return (min(back, sent) + trust) / (sent + _TRUST + _DOUBT)

    def share_within(self, kind: Kind, seconds: float) -> float:
        """Of the waits for such places, the share that an entry of this lifetime would outlast."""
        waits = tuple(self._waits[kind.is_shared])
        if not waits and self._family:
            return self._family.share_within(kind, seconds)
        return (sum(wait < seconds for wait in waits) + _QUICK_WAITS) / (len(waits) + _QUICK_WAITS)

    def sent(self, kind: Kind) -> None:
        sent, back = self._counts.get(kind, _Count())
        self._counts[kind] = _Count(sent * _FADE + 1, back * _FADE)

    def withdrawn(self, kind: Kind) -> None:
        sent, back = self._counts.get(kind, _Count())
        self._counts[kind] = _Count(max(sent - 1, 0), back)

    def came_back(self, kind: Kind) -> None:
        sent, back = self._counts.get(kind, _Count())
        self._counts[kind] = _Count(sent, min(back + 1, sent))

    def waited(self, seconds: float, *, is_shared: bool) -> None:
        self._waits[is_shared].append(seconds)
        if self._family:
            self._family.waited(seconds, is_shared=is_shared)

    def parted(self, tail: Tail, *, is_short: bool) -> None:
        """A tail that is longer than what it left may be chance, so it counts only when it is seen again."""
        is_regular = is_short or any(tail == earlier for earlier, _ in tuple(self._tails))
        self._tails.append((tail, is_regular))

    def tail(self) -> Tail | None:
        """The longest of late."""
        longest = max((tail for tail, is_regular in tuple(self._tails) if is_regular), default=None)
        return longest if longest != Tail(0, 0) else None


_habits = Table[Habits](1024)


def habits_of(program: int, family: int) -> tuple[Habits, tuple[int, ...]]:
    """The program's habits, and the keys of those that this request counts for.

    A program begins with what came of its family's first requests. So one whose first line is always new learns too.
    """
    habits = _habits.get(program)
    counted: tuple[int, ...] = (program,)
    if habits is None:
        of_family = _habits.get(family) or Habits()
        _habits.put(family, of_family)
        habits = Habits(of_family)
        counted = (program, family)
    _habits.put(program, habits)
    return habits, counted


def known_habits(keys: tuple[int, ...]) -> list[Habits]:
    return list(filter(None, map(_habits.get, keys)))
