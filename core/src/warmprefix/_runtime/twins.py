"""Requests that would each write the same prefix: one goes first, and the others read what it wrote."""

import asyncio
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from itertools import accumulate, compress, count
from operator import attrgetter, mul
from weakref import WeakValueDictionary

from .._config import Config
from .._fingerprint import Segment
from .._memory import Table, on_fork, on_reset
from .._profile import ModelProfile
from .._prompt.hint import least_worth_sharing

_LOOKBACK_SEGMENTS = 64
_LAST_MESSAGE_ENDS = 4
_hash_of, _size_of, _marker_of = map(attrgetter, ("hash", "size", "marker"))


class _Writer:
    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.released: futures.Future[None] = futures.Future()
        self.released.set_running_or_notify_cancel()  # A waiter that is cancelled must not cancel the others.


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
    """One request's place among those of this process. Make it just before posting, wait, and always `release` it.

    `entries` holds the size in bytes of each prefix that it writes, from the shortest, under a key that also covers
    the endpoint, credential and model. Its first `warm_size` bytes are known to be cached. `earlier` gives more
    prefixes, as pairs of key and size, which another request may have written.
    """

    def __init__(
        self,
        profile: ModelProfile,
        entries: Mapping[int, int],
        lifetime: float,
        warm_size: int = 0,
        earlier: Iterable[tuple[int, int]] = (),
    ) -> None:
        self._entries = entries
        self._lifetime = lifetime
        self._writing = _writing
        self._is_released = False
        self._as_writer: _Writer | None = None
        self._leader: _Writer | None = None

        least = least_worth_sharing(profile)
        if max(entries.values(), default=0) - warm_size >= least:
            self._join(earlier, warm_size, least)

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

    def _join(self, earlier: Iterable[tuple[int, int]], warm_size: int, least: int) -> None:
        """Become the writer of each entry that is worth a wait, or else follow the one that there is."""
        self._as_writer = _Writer()
        with self._writing.lock:
            for key, size in (*self._entries.items(), *earlier):
                if size > warm_size and key in _warm:
                    warm_size = size
            for key, size in self._entries.items():
                if size - warm_size < least:
                    continue
                writer = self._writing.writers.setdefault(key, self._as_writer)
                if writer is not self._as_writer:
                    self._leader = writer  # The last one found shares the most.

    @property
    def must_wait(self) -> bool:
        """Whether another request is writing a prefix that this one shares."""
        return self._leader is not None and not self._leader.released.done()

    def wait(self, seconds: float) -> None:
        """Block until that request's reply has begun, or it has failed, or `seconds` have passed."""
        # A leader on this very thread cannot go on while we block it.
        if self._leader and self._leader.thread != threading.get_ident():
            futures.wait([self._leader.released], seconds)

    async def async_wait(self, seconds: float) -> None:
        """As `wait`, holding no thread."""
        if self._leader and self.must_wait:
            await asyncio.wait([asyncio.wrap_future(self._leader.released)], timeout=seconds)

    def release(self, cached: bool) -> None:
        """Let the waiting requests go: with `cached`, because the reply has begun. Only the first call counts."""
        if self._is_released:  # Before the lock, since a stream's finaliser comes here.
            return
        if cached:
            for key in self._entries:
                _warm.put(key, True, self._lifetime)
        if self._as_writer:
            with self._writing.lock:
                for key in self._entries:
                    if self._writing.writers.get(key) is self._as_writer:
                        del self._writing.writers[key]
                if not self._as_writer.released.done():
                    self._as_writer.released.set_result(None)
        self._leader = None
        self._is_released = True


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
