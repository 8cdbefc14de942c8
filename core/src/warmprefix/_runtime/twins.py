"""Requests that would each write the same prefix: one goes first, and the others read what it wrote."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress, count
from operator import attrgetter, mul
from weakref import WeakValueDictionary

from .._config import Config
from .._fingerprint import Segment
from .._memory import Table, on_fork, on_reset
from .._profile import ModelProfile
from .._prompt.hint import least_worth_sharing
from .twin_board import PrefixWrites, shared_board
from .twin_turn import Turn

_LOOKBACK_SEGMENTS = 64
_LAST_MESSAGE_ENDS = 4
_HEARSAY_SECONDS = 10
_hash_of, _size_of, _marker_of = map(attrgetter, ("hash", "size", "marker"))


class _Writer:
    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.released = Turn()


@dataclass
class _Writing:
    lock: threading.Lock = field(default_factory=threading.Lock)
    writers: WeakValueDictionary[int, _Writer] = field(default_factory=WeakValueDictionary)
    """Weak, so that one which an interrupt kept from its release is not waited for ever after."""


_writing = _Writing()
_warm = Table[bool](16_384)


def _forget() -> None:
    global _writing
    _writing = _Writing()


on_reset(_forget)
on_fork(_forget)  # The parent's writers will never finish here.


class Twin:
    """One request's place among its twins. Make it just before posting, wait, and always `release` it.

    `entries` holds the size in bytes of each prefix that it writes, from the shortest, under a key that also covers
    the endpoint, credential and model. Its first `warm_size` bytes are known to be cached. `earlier` gives more
    prefixes, as pairs of key and size, which another request may have written.

    Its twins are in this process, and after `share_twins` in others too.
    """

    def __init__(
        self,
        profile: ModelProfile,
        entries: Mapping[int, int],
        lifetime: float,
        warm_size: int = 0,
        earlier: Iterable[tuple[int, int]] = (),
    ) -> None:
        self._writes = PrefixWrites(entries, lifetime, warm_size, least_worth_sharing(profile), earlier={})
        self._writing = _writing
        self._board = shared_board() if entries else None
        self._is_released = False
        self._as_writer: _Writer | None = None
        self._leader: _Writer | None = None
        self.has_waited = False
        """Whether a wait has found another request ahead of this one."""

        if self._is_cold():
            self._writes.earlier = dict(earlier)
            self._join()

    @classmethod
    def of_segments(
        cls, owner: int, profile: ModelProfile, segments: Sequence[Segment], lifetime: float, warm_segments: int = 0
    ) -> "Twin":
        """For a body as it will be posted, with its markers. `owner` is a `digest` of where it goes."""
        # Running sums give every prefix a key in one quick pass. The weights make order count.
        keys = list(accumulate(map(mul, map(_hash_of, segments), count(1)), initial=owner))
        sizes = list(accumulate(map(_size_of, segments), initial=0))
        entries = {keys[end]: sizes[end] for end in _entry_ends(segments)}
        recent = zip(keys[-_LOOKBACK_SEGMENTS:], sizes[-_LOOKBACK_SEGMENTS:], strict=True)
        return cls(profile, entries, lifetime, sizes[min(warm_segments, len(segments))], recent)

    @staticmethod
    def patience(config: Config, timeout: object) -> float:
        """How many seconds to wait at most. That leaves half of the caller's `timeout` for its own request."""
        seconds = config.prompt_cache.coalesce_seconds
        timeout = getattr(timeout, "read", timeout)  # The SDKs also take httpx's object.
        return min(seconds, timeout / 2) if isinstance(timeout, int | float) else seconds

    @property
    def must_wait(self) -> bool:
        """Whether another request is writing a prefix that this one shares, or one in another process may be."""
        if self._board and self._is_cold():
            return True
        return self._leader is not None and not self._leader.released.has_come

    def wait(self, seconds: float) -> None:
        """Block until that request's reply has begun, or it has failed, or `seconds` have passed.

        After `share_twins`, a failure lets only one twin go, and the others wait for that.
        """
        for turn, seconds_left in self._turns(seconds, blocked_thread=threading.get_ident()):
            turn.wait(seconds_left)

    async def async_wait(self, seconds: float) -> None:
        """As `wait`, holding no thread. Outside asyncio, as on trio, it does not wait."""
        for turn, seconds_left in self._turns(seconds):
            await turn.async_wait(seconds_left)

    def release(self, cached: bool) -> None:
        """Let the waiting requests go: with `cached`, because the reply has begun. Only the first call counts."""
        if self._is_released:  # Before the lock, since a stream's finaliser comes here.
            return
        if cached:
            for key in self._writes.entries:
                _warm.put(key, True, self._writes.lifetime)
        if self._board:
            self._board.release(self._writes, cached)  # First, so that a follower's claim comes after it.
        self._leave()
        self._is_released = True

    def _is_cold(self) -> bool:
        """Whether it writes anything that is worth a wait."""
        writes = self._writes
        return max(writes.entries.values(), default=0) - writes.warm_size >= writes.least_size

    def _join(self) -> None:
        """Become the writer of each entry that is worth a wait, or else follow the one that there is."""
        writes = self._writes
        self._as_writer = as_writer = _Writer()
        with self._writing.lock:
            for key, size in (*writes.entries.items(), *writes.earlier.items()):
                if size > writes.warm_size and key in _warm:
                    writes.warm_size = size
            for key, size in writes.entries.items():
                if size - writes.warm_size < writes.least_size:
                    continue
                writer = self._writing.writers.setdefault(key, as_writer)
                if writer is not as_writer:
                    self._leader = writer  # The last one found shares the most.

    def _leave(self) -> None:
        if self._as_writer:
            with self._writing.lock:
                for key in self._writes.entries:
                    if self._writing.writers.get(key) is self._as_writer:
                        del self._writing.writers[key]
                self._as_writer.released.give()
        self._leader = None

    def _rejoin(self) -> None:
        """At the back of the line, so that no two wait for each other. Its followers do the same."""
        self._leave()
        self._join()

    def _turns(self, seconds: float, blocked_thread: int | None = None) -> Iterator[tuple[Turn, float]]:
        """What to wait for, and how long at most. Only the first of a process's twins goes on to ask the board."""
        deadline = time.monotonic() + seconds
        while leader := self._leader:
            if leader.thread == blocked_thread:  # It cannot go on while we block it.
                return
            self.has_waited = True
            yield leader.released, deadline - time.monotonic()
            if self._board is None or self._is_released or not leader.released.has_come:
                return
            self._rejoin()  # What is still cold needs a new leader.

        if self._board and self._is_cold():
            turn = Turn()
            seconds_left = deadline - time.monotonic()
            self._board.claim(self._writes, seconds_left, turn.give)
            yield turn, seconds_left
            self.has_waited |= turn.was_behind
            if turn.warm_size > self._writes.warm_size and not self._is_released:
                self._pass_on(turn.warm_size)

    def _pass_on(self, warm_size: int) -> None:
        """Another process has cached so much, so our followers need not wait for our own reply."""
        writes = self._writes
        for key, size in (*writes.entries.items(), *writes.earlier.items()):
            if size == warm_size:
                _warm.put(key, True, _HEARSAY_SECONDS)
        self._rejoin()


def _entry_ends(segments: Sequence[Segment]) -> list[int]:
    """After how many segments the provider will hold an entry, in rising order."""
    marked = list(compress(count(1), map(_marker_of, segments)))
    if marked:
        return marked
    # Without markers any prefix may be read. These are the places where requests usually part.
    sections = (index for index, segment in enumerate(segments) if segment.section == "messages")
    stable_end = next(sections, len(segments))
    ends = {end for end, segment in enumerate(segments[:stable_end], 1) if segment.section == "system"}
    ends |= {stable_end, min(stable_end + 1, len(segments))}
    message_ends: dict[int, int] = {}
    for end in range(len(segments), stable_end, -1):
        message_ends.setdefault(segments[end - 1].index, end)
        if len(message_ends) == _LAST_MESSAGE_ENDS:
            break
    return sorted(ends.union(message_ends.values()) - {0})
