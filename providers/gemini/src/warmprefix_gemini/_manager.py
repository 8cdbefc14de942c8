"""The cachedContents of this process: created once, renewed in time, and deleted in the end."""

import atexit
import logging
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from warmprefix.toolkit import CacheFallback, CacheStorage, Table, may_have_been_served, on_fork, on_reset

from ._failures import DAY, HOUR, describe, is_gone, is_timeout, is_unanswered, pause_after
from ._interrupts import uninterrupted
from ._remote import TIMEOUT_SECONDS, Created, RemoteCache

MAX_CACHES = 128
FEATURE = "cached_content"
GONE = CacheFallback(feature=FEATURE, reason="the cache is gone", is_lasting=False)

_FULL = CacheFallback(feature=FEATURE, reason="this process holds as many caches as it may")
_FIRST_BACK_OFF_SECONDS = 300

logger = logging.getLogger("warmprefix")

_Event = CacheStorage | CacheFallback


class Key(NamedTuple):
    account: str
    """A hash of the endpoint and credential."""
    model: str
    content: str
    """A hash of the scope and of all that the cache holds."""

    @property
    def label(self) -> str:
        """The cache's display name."""
        return f"warmprefix-{self.content[:16]}"


class Lease(NamedTuple):
    """A live cache, as one request found it."""

    name: str
    seconds_left: int


class Outcomes(NamedTuple):
    """How implicit caching has fared behind one prefix."""

    hits: int = 0
    tries: int = 0


@dataclass
class _Entry:
    key: Key
    name: str
    tokens: int
    expires: float
    remote: RemoteCache
    lost: bool = False
    """The server said that the cache is gone."""

    @property
    def is_live(self) -> bool:
        return not self.lost and self.expires > time.time()


class _Order(NamedTuple):
    """A cache that was asked for, with no answer so far."""

    key: Key
    asked: float
    ttl: int
    remote: RemoteCache
    counted_tokens: int = 0
    """What has been reported for it so far, by estimate."""

    @property
    def expires(self) -> float:
        return self.asked + self.ttl

    def look_up(self) -> Created | None:
        return self.remote.look_up(self.key.label, since=self.asked)

    def storage(self, tokens: int) -> CacheStorage:
        """What is still to be reported of a cache of this size. An estimate that was too high is not taken back."""
        uncounted = max(tokens - self.counted_tokens, 0)
        return CacheStorage(created_tokens=uncounted, token_seconds=uncounted * self.ttl)


class Manager:
    """Safe to share between threads. Locks are taken only within `uninterrupted`, so none is ever left held."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # For changes to the next four. No network call is made under it.
        self._key_locks: weakref.WeakValueDictionary[Key, threading.Lock] = weakref.WeakValueDictionary()
        self._entries: dict[Key, _Entry] = {}
        self._orders: dict[Key, _Order] = {}
        self._lost: deque[_Entry] = deque(maxlen=MAX_CACHES)  # Any that is alive after all is deleted by close().

        self._seen = Table[bool]()
        self._outcomes = Table[Outcomes]()
        self._paused = Table[bool]()  # Keys, models and accounts for which nothing is created or renewed.
        self._suspended = Table[bool]()  # Keys that go without a cache, even a live one.
        self._next_back_off = Table[int]()

    @property
    def in_use(self) -> bool:
        return bool(self._entries)

    # What has been learnt of a prefix.

    def was_seen(self, key: Key) -> bool:
        return key in self._seen

    def see(self, key: Key, seconds: int) -> bool:
        """Remember a prefix for so long, and say whether it was known already."""
        known = key in self._seen
        self._seen.put(key, True, seconds)
        return known

    def implicit_outcomes(self, key: Key) -> Outcomes:
        return self._outcomes.get(key) or Outcomes()

    def add_implicit_outcome(self, key: Key, *, hit: bool) -> None:
        before = self.implicit_outcomes(key)
        self._outcomes.put(key, Outcomes(before.hits + hit, before.tries + 1), DAY)

    def was_refused(self, key: Key) -> bool:
        """Whether the server would not store this very content, as when it is too small."""
        return key in self._paused

    def evict(self, key: Key, name: str) -> None:
        """Stop using a cache that is gone, unless another caller has already replaced it."""
        entry = self._entries.get(key)
        if entry and entry.name == name:
            entry.lost = True

    def back_off(self, key: Key, *, gone: bool) -> None:
        """A request failed on its cache and worked without, so go without for a while: longer each time, to an hour.

        A cache can be lost by chance, so the first one that is gone is replaced at once.
        """
        if key in self._suspended:
            return  # Requests that were in flight together count once.
        seconds = self._next_back_off.get(key) or (0 if gone else _FIRST_BACK_OFF_SECONDS)
        if seconds:
            self._suspended.put(key, True, seconds)
        next_seconds = min(2 * seconds, HOUR) or _FIRST_BACK_OFF_SECONDS
        self._next_back_off.put(key, next_seconds, next_seconds + HOUR)

    # Getting a cache.

    def find(self, key: Key) -> Lease | None:
        """The cache that a request may use as things stand. This does no I/O."""
        entry = None if key in self._suspended else self._live_entry(key)
        return Lease(entry.name, round(entry.expires - time.time())) if entry else None

    def acquire(
        self, key: Key, ttl: int, remote: RemoteCache, report: Callable[[_Event], None], *, renew: bool = False
    ) -> Lease | None:
        """A live cache, or None if there can be none now. This blocks while another caller creates the same one.

        A cache is renewed once it is past half its life, or else if `renew` is set. Nobody waits for another's renewal.
        """

        def report_all(events: list[_Event]) -> None:
            for event in events:
                report(event)

        entry = self._live_entry(key)
        if entry:
            entry.remote = remote  # The client that created it may have been closed since.
        if self._is_due(key, ttl, renew):
            # What the server stores is billed, so it must be entered and reported even if the caller has left.
            uninterrupted(partial(self._provide, key, ttl, remote, renew), report_all)
        return self.find(key)

    def _live_entry(self, key: Key) -> _Entry | None:
        entry = self._entries.get(key)
        return entry if entry and entry.is_live else None

    def _is_due(self, key: Key, ttl: int, renew: bool) -> bool:
        """Whether to create or renew the cache now."""
        if key in self._suspended or any(extent in self._paused for extent in _extents(key).values()):
            return False
        entry = self._live_entry(key)
        seconds_left = entry.expires - time.time() if entry else 0
        # Another conversation may have asked for a longer life, which a renewal must not cut short.
        return seconds_left <= ttl / 2 or (renew and seconds_left < ttl)

    def _provide(self, key: Key, ttl: int, remote: RemoteCache, renew: bool) -> list[_Event]:
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        # The holder's own timeout may be far longer than this caller would wait.
        if not key_lock.acquire(timeout=0 if self.find(key) else TIMEOUT_SECONDS):
            return []
        try:
            if not self._is_due(key, ttl, renew):
                return []
            events = self._create_or_renew(key, ttl, remote)
            if GONE in events:
                events += self._create_or_renew(key, ttl, remote)
            return events
        finally:
            key_lock.release()

    def _create_or_renew(self, key: Key, ttl: int, remote: RemoteCache) -> list[_Event]:
        entry = self._live_entry(key)
        try:
            if entry:
                return [_renew(entry, ttl)]
            return self._create(key, ttl, remote)
        except Exception as error:
            return [self._failed(key, entry, error)]

    def _create(self, key: Key, ttl: int, remote: RemoteCache) -> list[_Event]:
        counted_tokens = 0
        unanswered = self._orders.get(key)
        if unanswered and unanswered.expires > time.time():
            unanswered = unanswered._replace(remote=remote)
            if found := unanswered.look_up():
                return [self._enter(unanswered, found)]
            counted_tokens = unanswered.counted_tokens  # It was never made, so its estimate goes to the new one.

        order = _Order(key, time.time(), ttl, remote, counted_tokens)
        if not self._reserve(order):
            return [_FULL]
        try:
            created = remote.create(key.label, ttl)
        except Exception as error:
            if may_have_been_served(error):
                return [self._count_unanswered(order), self._failed(key, None, error)]
            if not is_unanswered(error):
                with self._lock:
                    self._orders.pop(key, None)
            raise
        return [self._enter(order, created)]

    def _count_unanswered(self, order: _Order) -> CacheStorage:
        """At once, since no later request may come to look the cache up."""
        tokens = max(order.remote.estimated_tokens, order.counted_tokens)
        with self._lock:
            self._orders[order.key] = order._replace(counted_tokens=tokens)
        return order.storage(tokens)

    def _reserve(self, order: _Order) -> bool:
        """Take a place in the table, if there is one. A live cache never gives way: it would be paid for again."""
        with self._lock:
            self._lost.extend(entry for entry in self._entries.values() if entry.lost)
            self._entries = {key: entry for key, entry in self._entries.items() if entry.is_live}
            self._orders = {key: other for key, other in self._orders.items() if other.expires > time.time()}
            if len({*self._entries, *self._orders, order.key}) > MAX_CACHES:
                return False
            self._orders[order.key] = order
        return True

    def _enter(self, order: _Order, created: Created) -> CacheStorage:
        with self._lock:
            self._entries[order.key] = _Entry(order.key, created.name, created.tokens, order.expires, order.remote)
            self._orders.pop(order.key, None)
        return order.storage(created.tokens)

    def _failed(self, key: Key, entry: _Entry | None, error: Exception) -> CacheFallback:
        if entry and is_gone(error):
            entry.lost = True
            return GONE
        pause = pause_after(error)
        self._paused.put(_extents(key)[pause.extent], True, pause.seconds)
        action = "renew" if entry else "create"
        logger.warning("Could not %s a Gemini cache: %s (%s). Going on without.", action, pause.reason, describe(error))
        return CacheFallback(feature=FEATURE, reason=pause.reason)

    # Letting go.

    def close(self) -> None:
        """Delete every cache, and forget all that was learnt."""
        uninterrupted(self._close)

    def _close(self) -> None:
        with self._lock:
            key_locks = list(self._key_locks.values())
        for key_lock in key_locks:
            # A cache on its way must be in the table before the table is emptied.
            if key_lock.acquire(timeout=TIMEOUT_SECONDS):
                key_lock.release()
        with self._lock:
            held: list[_Entry | _Order] = [*self._entries.values(), *self._lost, *self._orders.values()]
            self._entries.clear()
            self._lost.clear()
            self._orders.clear()
        for table in (self._seen, self._outcomes, self._paused, self._suspended, self._next_back_off):
            table.clear()
        _delete_all(held)


def _extents(key: Key) -> dict[str, Hashable]:
    """What a pause of each extent is kept under."""
    return {"prefix": key, "model": (key.account, key.model), "account": key.account}


def _renew(entry: _Entry, ttl: int) -> CacheStorage:
    expires = time.time() + ttl
    entry.remote.renew(entry.name, ttl)
    added_seconds = expires - entry.expires
    entry.expires = expires
    return CacheStorage(created_tokens=0, token_seconds=entry.tokens * added_seconds)


def _delete_all(held: list[_Entry | _Order]) -> None:
    silent_accounts = set()  # A timeout for each of their caches would hold up the exit for an hour.
    for item in held:
        if item.expires <= time.time() or item.key.account in silent_accounts:
            continue
        try:
            cache = item.look_up() if isinstance(item, _Order) else item
            if cache:
                item.remote.delete(cache.name)
        except Exception as error:
            if not is_gone(error):
                logger.warning("Could not delete a Gemini cache (%s). It will expire by itself.", describe(error))
            if is_timeout(error):
                silent_accounts.add(item.key.account)


manager = Manager()


def close_caches() -> None:
    """Delete every cache that this process created. Later requests start afresh.

    It runs at exit, and with `warmprefix.toolkit.reset_memory()`. A creation that has begun is not stopped by Ctrl-C or
    a cancellation, so that cache is still reported and deleted.
    """
    manager.close()


on_reset(close_caches)
atexit.register(close_caches)
# A child must not delete its parent's caches, nor inherit a held lock.
on_fork(lambda: Manager.__init__(manager))
