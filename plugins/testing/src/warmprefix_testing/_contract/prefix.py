"""Checks that the prefix holds."""

import json
from itertools import pairwise
from typing import Any

from warmprefix import Adapter, Conversation, Tool
from warmprefix.toolkit import compare, fingerprint

from .._assertions import assert_hit_ratio, assert_prefix_stable
from .._emulator import Emulator
from . import samples
from .base import ContractBase
from .bodies import rewrites
from .samples import say


class PrefixChecks(ContractBase):
    def test_encode_is_pure(self, emulator: Emulator) -> None:
        """Equal requests give equal bodies at any time, with no I/O."""
        first = self._chat(emulator).preview("Hello")
        emulator.advance(100_000)
        second = self._chat(emulator).preview("Hello")
        assert not emulator.exchanges, "encode made a request."
        assert json.dumps(first, default=repr) == json.dumps(second, default=repr), (
            f"Equal requests gave bodies that differ at {next(rewrites(first, second), 'the order of their keys')}."
        )

    def test_each_body_extends_the_one_before(self, emulator: Emulator) -> None:
        """A request only adds to the end of the last."""
        steps = self._run(emulator, self._uncached_chat(emulator))
        for number, (old, new) in enumerate(pairwise(steps), 2):
            place = next(rewrites(old.body, new.body), None)
            assert place is None, f"Request {number} rewrote {place}."

    def test_the_prefix_holds_with_caching_on(self, emulator: Emulator) -> None:
        """No break is reported, and the run reaches `min_hit_ratio`."""
        chat = self._chat(emulator)
        self._run(emulator, chat)
        assert_prefix_stable(chat)
        if self.min_hit_ratio:
            assert_hit_ratio(chat, self.min_hit_ratio)

    def test_segments_show_a_change(self, emulator: Emulator) -> None:
        """A change to the system text, a message or a tool changes the fingerprint."""
        adapter = self._adapter(emulator)
        changes: dict[str, Any] = {"system": "b", "messages": (say("user", "b"),)}
        if self.supports_tools:
            changes["tools"] = (Tool(name=samples.TOOL.name, description="b", parameters=samples.TOOL.parameters),)
        before = self._encode(adapter)
        for field, value in changes.items():
            after = self._encode(adapter, **{field: value})
            assert _shows_a_break(adapter, before, after), (
                f"A change to the request's {field} does not show in the body or its segments."
            )

    def test_a_saved_conversation_sends_the_same_body(self, emulator: Emulator) -> None:
        """The adapter keeps nothing for itself that the next body depends on."""
        chat = self._chat(emulator)
        self._run(emulator, chat)
        client = self.client(emulator)
        loaded = Conversation.loads(chat.dumps(), layers=samples.LAYERS, client=client, plugins=self.plugins)
        live = chat.preview("Again")
        restored = loaded.preview("Again")
        assert live == restored, f"After loads the body differs at {next(rewrites(live, restored), 'its end')}."


def _shows_a_break(adapter: Adapter, before: dict[str, Any], after: dict[str, Any]) -> bool:
    if adapter.wire_format is None:
        return before != after
    old, new = adapter.wire_format.segments(before), adapter.wire_format.segments(after)
    _, location = compare(fingerprint(old), fingerprint(new))
    return location is not None
