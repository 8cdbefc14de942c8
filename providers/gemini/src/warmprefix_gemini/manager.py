"""The cachedContents of this process: created once, renewed in time, and deleted in the end."""

import atexit
import logging
import os
import re
import threading
import time
import weakref
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from cachetools import LRUCache, TLRUCache

from warmprefix.toolkit import CacheFallback, CacheStorage, Report

MAX_CACHES = 128
_MAX_REMEMBERED = 4096
_OUTAGE_SECONDS = 30
_QUOTA_SECONDS = 3600
_REFUSAL_SECONDS = 24 * 3600

logger = logging.getLogger("warmprefix")


class Key(NamedTuple):
    account: str
    """A hash of the endpoint and credential."""
    model: str
    content: str
    """A hash of the scope, stable text, tools and tool config."""


class Remote(Protocol):
    def create(self, ttl: int) -> tuple[str, int]:
        """The new cache's name and size in tokens."""

    def renew(self, name: str, ttl: int) -> None: ...

    def delete(self, name: str) -> None: ...


@dataclass
class _Entry:
    name: str
    tokens: int
    expires: float
    remote: Remote


def is_gone(error: Exception) -> bool:
    mentions_cache = re.search(r"cached?.?content", str(error), re.I)
    status = getattr(error, "code", None)
    return status == 404 or (status in (400, 403) and mentions_cache is not None)


def _expiring() -> "TLRUCache[Hashable, float]":
    return TLRUCache(_MAX_REMEMBERED, lambda _, seconds, now: now + seconds, lambda: time.time())


class Manager:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._key_locks: weakref.WeakValueDictionary[Key, Any] = weakref.WeakValueDictionary()
        self._entries: LRUCache[Key, _Entry] = LRUCache(MAX_CACHES)
        self._doubtful: deque[_Entry] = deque(maxlen=MAX_CACHES)
        self._seen = _expiring()
        self._paused = _expiring()
        self._outcomes: LRUCache[Key, tuple[int, int]] = LRUCache(_MAX_REMEMBERED)

    @property
    def in_use(self) -> bool:
        return bool(self._entries)

    def seen_before(self, key: Key, ttl: int, remember: bool) -> bool:
        with self._lock:
            seen = key in self._seen
            if remember:
                self._seen[key] = ttl
            return seen

    def implicit_outcomes(self, key: Key, hit: bool | None = None) -> tuple[int, int]:
        """Hits and tries of implicit caching behind this prefix, after adding the outcome `hit`."""
        with self._lock:
            hits, tries = self._outcomes.get(key, (0, 0))
            if hit is not None:
                hits, tries = self._outcomes[key] = hits + hit, tries + 1
            return hits, tries

    def live_name(self, key: Key) -> str | None:
        with self._lock:
            entry = self._entries.get(key)
        return entry.name if entry and entry.expires > time.time() else None

    def acquire(self, key: Key, ttl: int, remote: Remote, report: Report) -> str | None:
        """The name of a live cache, or None if there can be none now. It blocks while another caller creates."""
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        with key_lock:
            now = time.time()
            with self._lock:
                entry = self._entries.get(key)
                paused = any(scope in self._paused for scope in (key, key[:2], key[:1]))
            if entry and entry.expires <= now:
                entry = None
            if entry:
                entry.remote = remote  # The client that created it may have been closed since.
            if paused or (entry and entry.expires - now > ttl / 2):
                return entry.name if entry else None
            try:
                event = self._renew(entry, ttl, now) if entry else self._create(key, ttl, now, remote)
            except Exception as error:
                event = self._failed(key, entry, error)
        report(event)
        return self.live_name(key)

    def _renew(self, entry: _Entry, ttl: int, now: float) -> CacheStorage | CacheFallback:
        entry.remote.renew(entry.name, ttl)
        added, entry.expires = now + ttl - entry.expires, now + ttl
        return CacheStorage(created_tokens=0, token_seconds=entry.tokens * added)

    def _create(self, key: Key, ttl: int, now: float, remote: Remote) -> CacheStorage | CacheFallback:
        name, tokens = remote.create(ttl)
        with self._lock:
            full = key not in self._entries and len(self._entries) >= self._entries.maxsize
            evicted = [self._entries.popitem()[1]] if full else []
            self._entries[key] = _Entry(name, tokens, now + ttl, remote)
        _delete(evicted)
        return CacheStorage(created_tokens=tokens, token_seconds=tokens * ttl)

    def _failed(self, key: Key, entry: _Entry | None, error: Exception) -> CacheFallback:
        status = getattr(error, "code", None)
        if entry and is_gone(error):
            self.evict(key, entry.name)
            return CacheFallback(feature="cached_content", reason="the cache is gone")
        scope: Hashable
        if status == 429:
            reason, scope, seconds = "over the quota", key[:1], _QUOTA_SECONDS
        elif status == 400 and re.search(r"too small|minimum token count", str(error)):
            reason, scope, seconds = "the prefix is too small", key, _REFUSAL_SECONDS
        elif status in (400, 403, 404):
            about_model = status != 400 or re.search(r"not support", str(error))
            reason, scope, seconds = f"refused with {status}", key[:2] if about_model else key, _QUOTA_SECONDS
        else:
            reason, scope, seconds = "the service is unavailable", key[:1], _OUTAGE_SECONDS
        with self._lock:
            self._paused[scope] = seconds
        action = "renew" if entry else "create"
        logger.warning("Could not %s a Gemini cache (%s); going on without: %s", action, reason, error)
        return CacheFallback(feature="cached_content", reason=reason)

    def evict(self, key: Key, name: str) -> None:
        """Forget the entry, unless another caller has already replaced it."""
        with self._lock:
            if (entry := self._entries.get(key)) and entry.name == name:
                self._doubtful.append(self._entries.pop(key))  # If it is alive after all, close() deletes it.

    def close(self) -> None:
        with self._lock:
            creating = list(self._key_locks.values())
        for key_lock in creating:
            with key_lock:
                pass  # A cache on its way must be in the table before the table is emptied.
        with self._lock:
            entries = [*self._entries.values(), *self._doubtful]
            for table in (self._entries, self._doubtful, self._seen, self._paused, self._outcomes):
                table.clear()
        _delete(entries)


def _delete(entries: list[_Entry]) -> None:
    for entry in entries:
        try:
            if entry.expires > time.time():
                entry.remote.delete(entry.name)
        except Exception as error:
            if not is_gone(error):
                logger.warning("Could not delete a Gemini cache, which will expire by itself: %s", error)


manager = Manager()


def close_caches() -> None:
    """Delete every cache that this process created. It runs at exit; later requests start afresh."""
    manager.close()


atexit.register(close_caches)
if hasattr(os, "register_at_fork"):
    # A child must not delete its parent's caches, nor inherit a held lock.
    os.register_at_fork(after_in_child=lambda: Manager.__init__(manager))
