"""One request's rewriting: its prompt, the learner's plan for that, and the body that follows from both."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress

from pydantic_core import to_json

from warmprefix.toolkit import Twin, digest
from warmprefix_record import HttpResponse

from ._layout import Layout
from ._learner import Plan
from ._prompt import Prompt
from ._stored import Held
from ._target import Json
from ._terms import terms_of

EventReader = Callable[[list[Json]], None]


class Caching:
    """Making it counts as sending the prompt. Then say whether that was `taken` or has `failed`."""

    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self._format = prompt.target.format
        self._layout = Layout(prompt)
        self.outline = self._layout.outline
        self.plan = Plan(self.outline, terms_of(prompt, self.outline), time.time())
        self._layout.forget_texts()

    def body(self, refused: frozenset[str]) -> Json:
        body, marking = self.prompt.body(), self.prompt.marking
        if marking:
            body = self._layout.marked(body, self.plan, marking)
            self._layout.forget_texts()
        return self._format.with_cache_fields(body, self._routing_key(), refused)

    def _routing_key(self) -> str:
        """A new key loses the whole cache. So it covers only the first tool, without which all is lost anyway."""
        api, tools = self._format, self.prompt.tools.items
        name = api.tool_name(tools[0] if tools else {})
        scope = api.config.prompt_cache.scope
        return hashlib.sha256(to_json([api.model, name, scope] if scope else [api.model, name])).hexdigest()[:32]

    def written_sizes(self) -> dict[int, int] | None:
        """By lifetime. None where the server caches by itself."""
        return self.plan.written_sizes() if self.prompt.marking else None

    def twin(self) -> Twin:
        """The request's place among those that would write the same prefix. The caller must release it."""
        outline, plan = self.outline, self.plan
        entries = {digest(outline.key(at), plan.cuts_before(at)): outline.size_at(at) for at in plan.markers}
        lifetime = min(plan.markers.values(), default=0)
        return Twin(self._format.profile, entries, lifetime, plan.read_size)

    def taken(self) -> None:
        self.plan.taken()
        self.prompt.remember_layout()

    def failed(self) -> None:
        self.plan.failed()

    def follow(self, response: HttpResponse, on_events: EventReader | None, *, was_sent: bool) -> None:
        """Learn from the reply as the caller reads it. Its reads say nothing of a plan that was not sent."""
        keeper = self.prompt.storage.keeper(self._held())
        read_checker = self._read_checker() if was_sent else None
        readers = list(filter(None, [keeper, self._thinking_checker(), read_checker, on_events]))

        def on_end(read_events: Callable[[], list[Json]]) -> None:
            with suppress(Exception):  # Reading a reply must not fail for the caller.
                events = read_events()
                for read in readers:
                    read(events)

        if readers:
            response.follow(on_end)

    def _held(self) -> Held:
        outline, plan, storage = self.outline, self.plan, self.prompt.storage
        in_head = [seconds for place, seconds in plan.markers.items() if place.block < outline.system_end]
        return Held(
            key=outline.key_of(outline.end.block if outline.end else 0),
            family=outline.family,
            program=outline.program,
            longest_seconds=storage.held.longest_seconds if storage.held else min(in_head, default=None),
            has_our_text=self.prompt.leaves_text,
            size=outline.size,
        )

    def _thinking_checker(self) -> EventReader | None:
        thinking, api = self.plan.thinking, self._format
        if not (self.prompt.marking and api.profile.binds_thinking and thinking.is_unseen):
            return None
        return lambda events: thinking.replied(has_thinking=api.shows_thinking(events))

    def _read_checker(self) -> EventReader | None:
        on_read = self.plan.read_checker() if self.prompt.marking else None
        if on_read is None:
            return None
        api = self._format

        def check(events: list[Json]) -> None:
            reply = api.read_usage(events)
            on_read((reply.prompt_usage or reply.usage).cache_hit_ratio)

        return check
