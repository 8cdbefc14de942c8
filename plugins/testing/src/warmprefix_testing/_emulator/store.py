"""The providers' prompt caches: which prefixes are held, and until when."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from .prompt import Prefix, Prompt


class Breakpoint(NamedTuple):
    prefix: Prefix
    ttl: int


class Entry(NamedTuple):
    expires: float
    ttl: int


@dataclass
class CacheUse:
    """What one request read, and what it wrote. The entries cannot be read until they are published."""

    scope: Hashable = None
    read: int = 0
    written_by_ttl: dict[int, int] = field(default_factory=dict)
    entries: dict[bytes, Entry] = field(default_factory=dict)


class PrefixStore:
    """Cache entries by scope (credential, model and so on) and prefix."""

    def __init__(self) -> None:
        self._entries: defaultdict[Hashable, dict[bytes, Entry]] = defaultdict(dict)
        self._seen: defaultdict[Hashable, set[bytes]] = defaultdict(set)
        self._held: list[CacheUse] = []
        self._holds = 0

    def publish(self, use: CacheUse) -> None:
        """Make a request's entries readable."""
        if self._holds:
            self._held.append(use)
        else:
            self._entries[use.scope].update(use.entries)

    def hold(self) -> None:
        """Put off all publishing until the matching `release`."""
        self._holds += 1

    def release(self) -> None:
        self._holds -= 1
        held, self._held = self._held, []
        for use in held:
            self.publish(use)

    def clear(self) -> None:
        self._entries.clear()
        self._held.clear()

    def count_new_tokens(self, scope: Hashable, prompt: Prompt) -> int:
        """Record a prompt, and count its tokens past the longest prefix ever seen in this scope."""
        seen = self._seen[scope]
        for prefix in reversed(prompt.prefixes):
            if prefix.key in seen:
                return prompt.end.tokens - prefix.tokens
            seen.add(prefix.key)
        return prompt.end.tokens

    def use_every_prefix(self, scope: Hashable, prompt: Prompt, now: float, ttl: int) -> CacheUse:
        """Automatic caching: read the longest live prefix, and write all the others for nothing."""
        entries = self._entries[scope]
        fresh = Entry(now + ttl, ttl)
        use = CacheUse(scope)
        for key, tokens in prompt.prefixes:
            entry = entries.get(key)
            if entry and entry.expires > now:
                entries[key] = max(entry, fresh)
                use.read = tokens
            else:
                use.entries[key] = fresh
        return use

    def use_breakpoints(
        self,
        scope: Hashable,
        lookups: Iterable[Prefix],
        breakpoints: Iterable[Breakpoint],
        now: float,
        minimum: int,
        *,
        may_outlive_read: bool,
    ) -> CacheUse:
        """Read the longest live entry among `lookups`, and write one at each breakpoint.

        Unless `may_outlive_read`, an entry that is built on a read lives no longer than the entry that was read.
        """
        use = CacheUse(scope)
        hit = None
        for prefix in sorted(lookups, key=lambda prefix: prefix.tokens, reverse=True):
            hit = self._renew(scope, prefix, now)
            if hit:
                use.read = prefix.tokens
                break

        asked_until: dict[int, int] = {}
        for prefix, ttl in breakpoints:
            was_read = prefix.tokens <= use.read
            if prefix.tokens < minimum or (was_read and self._renew(scope, prefix, now)):
                continue
            asked_until[ttl] = max(asked_until.get(ttl, 0), prefix.tokens)
            if hit and (was_read or not may_outlive_read):
                ttl = min(ttl, hit.ttl)
            use.entries[prefix.key] = Entry(now + ttl, ttl)

        billed = use.read
        for ttl, tokens in sorted(asked_until.items(), reverse=True):
            if tokens > billed:
                use.written_by_ttl[ttl] = tokens - billed
                billed = tokens
        return use

    def _renew(self, scope: Hashable, prefix: Prefix, now: float) -> Entry | None:
        entries = self._entries[scope]
        entry = entries.get(prefix.key)
        if entry is None or entry.expires <= now:
            return None
        entries[prefix.key] = Entry(now + entry.ttl, entry.ttl)
        return entry
