"""Requests that the server stores, so that a later one can continue them by an id."""

from collections.abc import Callable
from typing import NamedTuple

from pydantic_core import to_json

from warmprefix.toolkit import BYTES_PER_TOKEN, System, Table, digest, note_text

from ._history import History
from ._target import Json, Target

WITHDRAWAL = note_text(
    "From the application, not the user: earlier warmprefix-notes no longer apply. Nor do the instructions of an "
    "earlier request, where they were sent as the first developer message. The present instructions apply."
)


class Held(NamedTuple):
    """A request that the server holds, with its reply."""

    key: int
    """The learner's, of the request's end."""
    family: int
    program: int
    longest_seconds: int | None = None
    """No marker may outlast those that are held."""
    has_our_text: bool = False
    """Whether it holds a system text that the caller expects to be gone."""
    size: int = 0
    reply_size: int = 0


_held = Table[Held](16_384)
_facts = Table[bool](4096)
_in_place = Table[bool](8192)


class Storage:
    """What the server holds of one request's conversation, and what it will hold."""

    def __init__(self, target: Target, body: Json) -> None:
        api = target.format
        use = api.cache_use(body, [])
        self._target = target
        self._own_name = use.continued_as
        self.continues = use.continues
        self.held = _held.get(digest(target.account, use.continues)) if use.continues else None
        self.is_whole = not use.continues and not any(map(body.get, api.server_history_fields))
        self.is_stored = api.is_stored(body)
        self.is_thread = api.is_thread(body)
        if self.continues:
            self._learn("chains")

    def _learn(self, fact: str) -> None:
        _facts.put(digest(self._target.account, fact), True)

    def _knows(self, fact: str) -> bool:
        return digest(self._target.account, fact) in _facts

    @property
    def will_be_continued(self) -> bool:
        return self.is_thread or (self.is_stored and self._knows("chains"))

    def needs_withdrawal(self, *, pins: bool) -> bool:
        """Whether the held history may have system text of ours. Another process may have put it there."""
        if not self.continues or self.is_thread or self._own_name:
            return False
        if self.held:
            return self.held.has_our_text
        return pins or self._knows("left text")

    def cacheable(self, system: System, history: History) -> System:
        """The system prompt where the server can cache it, unless a chain would then inherit it."""
        api = self._target.format
        moved = api.with_cacheable_system(system) if self.is_whole else system
        if moved is system or not self.is_stored:
            return moved

        resends = any(history.reply_starts())
        if resends:
            self._learn("resends")
        # Moving it costs a running conversation its cache, so that waits for a miss.
        key = digest(self._target.owner, to_json(system.fields), history.hash(0, 1))
        is_running = resends and api.profile.caches_instructions and key in _in_place
        if self._knows("resends") and not self._knows("chains") and not is_running:
            return moved
        _in_place.put(key, True, api.profile.lifetimes[0].seconds if api.profile.lifetimes else 0)
        return system

    def keeper(self, held: Held) -> Callable[[list[Json]], None] | None:
        """What to give the reply's events to, so that a request which continues it is recognised."""
        if not self.is_stored:
            return None
        if held.has_our_text:
            self._learn("left text")
        target, own_name = self._target, self._own_name

        def keep(events: list[Json]) -> None:
            reply = target.format.read_usage(events)
            usage = reply.prompt_usage or reply.usage
            size, reply_size = usage.input_tokens * BYTES_PER_TOKEN, usage.output_tokens * BYTES_PER_TOKEN
            key = digest(target.account, own_name or reply.continued_as)
            _held.put(key, held._replace(size=size or held.size, reply_size=reply_size))

        return keep
