"""Gemini's stored caches: what they hold, and how long they are billed."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from warmprefix_record import CacheChange, Call

from .limits import Limits
from .pieces import in_section


class Booking(NamedTuple):
    model: str
    token_seconds: float
    """Negative where an early deletion gives storage back."""
    held: tuple[float, float] | None
    """The start and end of the time that is paid for or given back, if the log has times."""


@dataclass(slots=True)
class _Cache:
    model: str
    tokens: int
    expires: float
    content: Call | None
    used: bool = False


class StoredCaches:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._caches: LRUCache[int, _Cache] = LRUCache(limits.stored_caches)
        self._with_content: deque[_Cache] = deque()

    def change(self, change: CacheChange) -> Booking | None:
        now = change.time or 0
        if change.created_tokens:
            created = _Cache(change.model, change.created_tokens, now, change.content)
            self._caches[change.name] = created
            self._with_content.append(created)
            if len(self._with_content) > self._limits.stored_contents:
                self._with_content.popleft().content = None

        cache = self._caches.get(change.name)
        if cache is None or (change.time is None and not change.lifetime):
            return None  # Without times, what an early deletion saved is unknown.
        booked_until = max(cache.expires, now)
        cache.expires = now + change.lifetime
        start, end = sorted((booked_until, cache.expires))
        held = None if change.time is None else (start, end)
        return Booking(cache.model, cache.tokens * (cache.expires - booked_until), held)

    def unfold(self, call: Call) -> int:
        """Put the content of the cache that `call` names in front of its own. Returns the size of a new cache."""
        if call.stored_cache is None:
            return 0
        call.uncut, call.notes, call.media = [], [], []  # Their positions do not hold behind the cache's pieces.
        cache = self._caches.get(call.stored_cache)
        if cache is None or cache.content is None:
            return 0
        content = cache.content
        stored_messages = in_section(content.pieces, "messages")
        shift = stored_messages[-1].index + 1 if stored_messages else 0
        own_messages = [piece._replace(index=piece.index + shift) for piece in in_section(call.pieces, "messages")]
        model_setting = call.pieces[0]
        call.pieces = [model_setting, *content.pieces[1:], *own_messages]
        call.system_ends = content.system_ends

        if call.body and content.body:
            contents = [*(content.body.get("contents") or ()), *(call.body.get("contents") or ())]
            call.body = content.body | {"contents": contents}
        else:
            call.body = None

        was_used = cache.used
        cache.used = True
        return 0 if was_used else cache.tokens
