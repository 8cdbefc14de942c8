"""What one program's requests have done so far: which kinds of place came back, and after how long."""

from collections import deque
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from warmprefix.toolkit import Table

from .thinking import Thinking

_FADE = 0.96
# A kind begins with these trials. Three that are lost then bring its odds under what a write needs.
_TRUST = 1.0
_DOUBT = 0.8
_QUICK_WAITS = 0.5
_MOST_BORROWED_TRIALS = 6
_RECENT_REQUESTS = 8
_SAFE_LAGS = 1.5
_KEPT_WAITS = 32
_TELLING_WAITS = 2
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
    """The end of a request without a reply in it."""
    OTHER_END = auto()
    """The end of one whose history continues no request that was seen."""
    LATER_END = auto()
    NOTE_END = auto()

    @property
    def is_shared(self) -> bool:
        """Many conversations keep such a place alive, so its waits are not those of a history."""
        return self in (Kind.TOOLS, Kind.SYSTEM, Kind.BEFORE_CLOCK, Kind.FORK)


ENDS = (Kind.FIRST_END, Kind.OTHER_END, Kind.LATER_END)


class Tail(NamedTuple):
    """The part of a request that the next one did not repeat: whole blocks, and lines of the block before them."""

    blocks: int
    lines: int

    def is_like(self, other: "Tail") -> bool:
        return self.lines == other.lines and (self.lines > 0 or self.blocks == other.blocks)


class _Count(NamedTuple):
    """Older trials weigh less. One that is still open counts as lost, until it comes back."""

    sent: float = 0
    back: float = 0


class Waits(NamedTuple):
    """How long some places took to come back."""

    seconds: tuple[float, ...]

    @property
    def weight(self) -> float:
        return len(self.seconds) + _QUICK_WAITS

    def share_within(self, lifetime: float) -> float:
        return (sum(wait < lifetime for wait in self.seconds) + _QUICK_WAITS) / self.weight


class Habits:
    def __init__(self, began: float, family: "Habits | None" = None) -> None:
        self.began = began
        self._counts: dict[Kind, _Count] = {}
        self._waits: dict[Kind | bool, deque[float]] = {}
        """By kind, and by whether the place is shared."""
        self.family = family
        self._tails = deque[tuple[Tail, bool]](maxlen=_KEPT_PARTINGS)
        # Programs with the same tools are likely to be the same code, and a mistake here loses more than a miss.
        self.thinking: Thinking = family.thinking if family else Thinking()
        self.requests = 0
        self._first_trials: dict[Kind, int] = {}
        self._last_end: tuple[int, int] | None = None
        """At which request an end last came back, and after how many others."""
        if family:
            for kind, (sent, back) in family._counts.copy().items():
                share = _MOST_BORROWED_TRIALS / max(sent, _MOST_BORROWED_TRIALS)
                self._counts[kind] = _Count(sent * share, back * share)

    def odds(self, kind: Kind, *, is_trusted: bool) -> float:
        """That such a place is sent again."""
        sent, back = self._counts.get(kind, _Count())
        trust = _TRUST if is_trusted else 0
        return (min(back, sent) + trust) / (sent + _TRUST + _DOUBT)

    def is_too_early(self, kind: Kind) -> bool:
        """Where many conversations take turns: whether ends are coming back, but this kind's cannot have yet."""
        if self._last_end is None:
            return False
        request, lag = self._last_end
        age = self.requests - self._first_trials.get(kind, self.requests)
        return self.requests - request < _RECENT_REQUESTS and lag > 1 and age < _SAFE_LAGS * lag

    def waits(self, kind: Kind, *, is_shared: bool) -> Waits:
        """Those of all shared places, or of all others. An end that soon goes, as in a sliding window, has its own."""
        alike = tuple(self._waits.get(is_shared) or self._waits.get(not is_shared) or ())
        if not alike and self.family:
            return self.family.waits(kind, is_shared=is_shared)
        own = tuple(self._waits.get(kind, ())) if kind in (Kind.OTHER_END, Kind.NOTE_END) else ()
        return Waits(own if len(own) >= _TELLING_WAITS else alike)

    def sent(self, kinds: Iterable[Kind]) -> None:
        for kind in kinds:
            sent, back = self._counts.get(kind, _Count())
            self._counts[kind] = _Count(sent * _FADE + 1, back * _FADE)
            self._first_trials.setdefault(kind, self.requests)

    def withdrawn(self, kinds: Iterable[Kind]) -> None:
        for kind in kinds:
            sent, back = self._counts.get(kind, _Count())
            self._counts[kind] = _Count(max(sent - 1, 0), back)

    def came_back(self, kinds: Iterable[Kind]) -> None:
        for kind in kinds:
            sent, back = self._counts.get(kind, _Count())
            self._counts[kind] = _Count(sent, min(back + 1, sent))

    def end_came_back(self, request: int) -> None:
        self._last_end = (self.requests, self.requests - request)

    def waited(self, seconds: float, classes: Iterable[Kind | bool]) -> None:
        for each in classes:
            self._waits.setdefault(each, deque(maxlen=_KEPT_WAITS)).append(seconds)

    def parted(self, tail: Tail, *, is_short: bool) -> None:
        """A tail that is longer than what it left may be chance, so it counts only when it is seen again."""
        is_regular = is_short or any(tail.is_like(earlier) for earlier, _ in tuple(self._tails))
        self._tails.append((tail, is_regular))

    def tail(self) -> Tail | None:
        """The longest of late."""
        longest = max((tail for tail, is_regular in tuple(self._tails) if is_regular), default=None)
        return longest if longest != Tail(0, 0) else None


_habits = Table[Habits](1024)


def habits_of(program: int, family: int, now: float) -> tuple[Habits, tuple[int, ...]]:
    """The program's habits, and the keys of those that this request counts for.

    A program begins with what came of its family's first requests. So one whose first line is always new learns too.
    """
    habits = _habits.get(program)
    counted: tuple[int, ...] = (program,)
    if habits is None:
        of_family = _habits.get(family) or Habits(now)
        _habits.put(family, of_family)
        habits = Habits(of_family.began, of_family)
        counted = (program, family)
    habits.requests += 1
    _habits.put(program, habits)
    return habits, counted


def known_habits(keys: tuple[int, ...]) -> list[Habits]:
    return list(filter(None, map(_habits.get, keys)))
