"""Requests that the server stores, so that a later one can continue them by an id."""

import time
from collections.abc import Callable
from typing import NamedTuple

from pydantic_core import to_json

from warmprefix.toolkit import BYTES_PER_TOKEN, System, Table, digest, note_text

from ._history import History
from ._target import Json, Target, usual_seconds

_FROM_US = "From the application, not the user: earlier warmprefix-notes on parts of the instructions no longer apply."
_WITHDRAWAL = note_text(
    f"{_FROM_US} Nor do an earlier request's instructions, where they were sent as the first developer message."
)
# Of a chain that another process began, it is not known whose the first developer message is.
_CAUTIOUS_WITHDRAWAL = note_text(f"{_FROM_US} Where the present instructions differ from earlier ones, they prevail.")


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


class _Sent(NamedTuple):
    time: float
    fields_hash: int | None
    """Of the system prompt's own fields, if they were sent in their place."""


_held = Table[Held](16_384)
_facts = Table[bool](4096)
_sent = Table[_Sent](16_384)


class Storage:
    """What the server holds of one request's conversation, and what it will hold."""

    def __init__(self, target: Target, body: Json) -> None:
        api = target.format
        use = api.cache_use(body, [])
        self._target = target
        self._own_name = use.continued_as
        self.continues = use.continues
        self.held = _held.get(digest(target.account, use.continues)) if use.continues else None
        self._is_whole = not use.continues and not any(map(body.get, api.server_history_fields))
        self.is_stored = api.is_stored(body)
        self.is_thread = api.is_thread(body)
        if self.continues:
            self._learn("chains")

    def _learn(self, *fact: object) -> None:
        _facts.put(digest(self._target.account, *fact), True)

    def _knows(self, *fact: object) -> bool:
        return digest(self._target.account, *fact) in _facts

    @property
    def will_be_continued(self) -> bool:
        return self.is_thread or (self.is_stored and self._knows("chains"))

    def may_rewrite(self, system: System) -> bool:
        """A chain keeps a system prompt's messages and drops its fields. Of a mix, we could not withdraw just one."""
        is_mixed = self.is_stored and any(system.fields.values()) and bool(system.items)
        return self._is_whole and not self.is_thread and not is_mixed

    def would_outlive(self, system: System) -> bool:
        """Whether any of this system prompt that we move would stay in a chain, against the caller's intent."""
        return self.is_stored and any(system.fields.values())

    def withdrawal(self, *, pins: bool) -> str | None:
        """The line for a chain that may hold such text."""
        if not self.continues or self.is_thread or self._own_name:
            return None
        if self.held:
            return _WITHDRAWAL if self.held.has_our_text else None
        return _CAUTIOUS_WITHDRAWAL if pins or self._knows("left text") else None

    def cacheable(self, system: System, history: History, tools_hash: int) -> System:
        """The system prompt where the server can cache it, unless a chain would then inherit it."""
        api, owner, now = self._target.format, self._target.owner, time.time()
        moved = api.with_cacheable_system(system)
        if moved is system or not self.is_stored:
            return moved

        names = (history.names_at(start)[0] for start in history.reply_starts())
        earlier = next(filter(None, (_sent.get(digest(owner, name)) for name in names)), None)
        if earlier:
            self._learn("resends", tools_hash)
        # Moving it costs a running conversation its cache, so that waits for a miss.
        fields_hash = digest(to_json(system.fields))
        is_running = earlier and earlier.fields_hash == fields_hash and now - earlier.time < usual_seconds(api)
        stays = is_running and api.profile.caches_instructions
        moves = self._knows("resends", tools_hash) and not self._knows("chains") and not stays
        _sent.put(digest(owner, history.names_at(len(history))[0]), _Sent(now, None if moves else fields_hash))
        return moved if moves else system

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
