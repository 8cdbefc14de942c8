"""The contract's settings, and the conversations that its checks share."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, NamedTuple, TypeVar

from warmprefix import Adapter, Config, Conversation, Reply, Request
from warmprefix.toolkit import find_adapter

from .._emulator import Emulator, Exchange, Turn
from . import samples, stand_in
from .bodies import added_fields
from .samples import say

Contract = TypeVar("Contract", bound="ContractBase")


class _Step(NamedTuple):
    body: dict[str, Any]
    reply: Reply


class ContractBase:
    model: str
    """The model string."""
    plugins: Sequence[object] = ()
    """For an adapter that has no entry point."""
    options: Mapping[str, Any] = {}
    """Options for every request."""
    supports_tools = True
    """False leaves tools out, and skips their tests."""
    min_hit_ratio = 0.0
    """The floor for a run of four requests, of which the first is cold."""
    supports_files = True
    """False skips the check that images reach the wire, from the user and from tools."""
    supports_error_flags = True
    """False skips the check that a failed tool result can be told from one that succeeded."""
    supports_prewarm = True
    """False skips the checks of `Conversation.prewarm`."""
    reports_cache_writes = True
    """False skips the check that usage has the provider's cache reads and writes."""
    reports_cut_replies = True
    """False skips the check that a reply at its output limit stops with `length`, and a cut call has an `error`."""
    reports_overflow = True
    """False skips the check that `overflow` knows the error for a prompt that is too long."""
    mends_history = True
    """False skips the check that a strict emulator takes the history back after empty replies and malformed calls."""
    drops_refused_features = True
    """False skips the checks that a request goes on without a cache field that the server refuses."""

    @classmethod
    def answer(cls, emulator: Emulator, body: Any) -> Reply:
        """For a stand-in server: record any JSON body and give the next scripted reply, with made-up usage.

        It raises where the suite wants an error.
        """
        return stand_in.answer(emulator, body, bills_writes=cls.reports_cache_writes)

    def client(self, emulator: Emulator) -> Any:
        """The adapter's client, connected to `emulator`, or to a stand-in server that calls `self.answer`."""
        return emulator.client(self.model)

    def async_client(self, emulator: Emulator) -> Any:
        """The client for `asend` and `astream`."""
        return self.client(emulator)

    def refuse(self, emulator: Emulator, field: str) -> None:
        """Fail the next request, once, as the server does when it does not take this cache field."""
        emulator.fail(400, f"Unknown field: {field}")

    def _chat(self, emulator: Emulator, **arguments: Any) -> Conversation:
        arguments.setdefault("tools", [samples.TOOL] if self.supports_tools else [])
        arguments["client"] = arguments.get("client") or self.client(emulator)
        return Conversation(self.model, layers=samples.LAYERS, options=self.options, plugins=self.plugins, **arguments)

    def _uncached_chat(self, emulator: Emulator, **arguments: Any) -> Conversation:
        """With caching off there are no markers to move, and no part of the prompt is stored elsewhere."""
        return self._chat(emulator, config=Config(prompt_cache={"enabled": False}), **arguments)

    def _run(self, emulator: Emulator, chat: Conversation) -> list[_Step]:
        """Four requests, with a tool step if there are tools."""
        second = Turn("second-answer", thinking="A thought.")
        if self.supports_tools:
            second = Turn(tool_calls=samples.CALLS, thinking="A thought.")
        emulator.script("first-answer", second, "Found.", "Bye.")
        steps = []

        def send(given: Any) -> Reply:
            step = _Step(chat.preview(given), chat.send(given))
            steps.append(step)
            return step.reply

        send("first-question")
        reply = send("second-question")
        chat.note("queued-note")
        results = [call.result(f"result-{number}") for number, call in enumerate(reply.tool_calls)]
        send(results or "third-question")
        send("last-question")
        assert not emulator.refusals, f"The provider refused a request: {emulator.refusals[0].response}"
        return steps

    def _adapter(self, emulator: Emulator) -> Adapter:
        provider, _, model = self.model.partition(":")
        return find_adapter(provider, self.plugins)(model, self.client(emulator))

    def _encode(self, adapter: Adapter, **fields: Any) -> dict[str, Any]:
        """The body of a small request, with `fields` in place of its own."""
        defaults: dict[str, Any] = {
            "model": self.model.partition(":")[2],
            "system": "a",
            "messages": (say("user", "a"),),
            "tools": (samples.TOOL,) if self.supports_tools else (),
            "options": dict(self.options),
        }
        return copy.deepcopy(adapter.encode(Request(**defaults | fields)))

    def _cache_fields(self, emulator: Emulator) -> list[str]:
        """The fields that a body has only with caching on: its markers and keys."""
        plain = self._uncached_chat(emulator).preview("Hello")
        return added_fields(plain, self._chat(emulator).preview("Hello"))


def needs(*flags: str) -> Callable[[Callable[[Contract, Emulator], None]], Callable[[Contract, Emulator], None]]:
    """Skip a check unless all these attributes are true. A failure names the last as the one to turn off."""

    def decorate(check: Callable[[Contract, Emulator], None]) -> Callable[[Contract, Emulator], None]:
        @wraps(check)
        def run(self: Contract, emulator: Emulator) -> None:
            for flag in flags:
                if not getattr(self, flag):
                    skip(f"{flag} is false")
            try:
                check(self, emulator)
            except Exception as error:
                error.add_note(f"If your API lacks this, set `{flags[-1]} = False` in the test class.")
                raise

        return run

    return decorate


def skip(reason: str) -> None:
    import pytest  # Here, so that the package imports without it.

    pytest.skip(reason)


def model_calls(emulator: Emulator) -> list[Exchange]:
    return [exchange for exchange in emulator.exchanges if exchange.input_tokens]
