"""What every adapter must do, as tests to inherit."""

import asyncio
import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from warmprefix import Config, Conversation, Layer, Message, Opaque, Reply, Request, Text, Tool, Usage
from warmprefix.toolkit import compare, find_adapter, fingerprint

from . import stand_in
from .assertions import assert_hit_ratio, assert_prefix_stable
from .emulator import Emulator, Turn

_RULES = "stable-system-text " + "Keep to the rules. " * 1400  # Above every provider's minimum.
_TOOL = Tool(name="look_up", description="tool-description", parameters={"properties": {"term": {"type": "string"}}})
_CALLS = [("look_up", {"term": "café 缓存"}), ("look_up", {"term": "second-argument"})]
_LAYERS = [
    Layer(id="rules", render=_RULES),
    Layer(id="brief", role="user", render="stable-user-text"),
    Layer(id="progress", priority=900, render=lambda context: f"note-of-turn-{context.turn}"),
]


class AdapterContract:
    """Subclass it as `Test...` in a pytest module, and set `model`."""

    model: str
    plugins: Sequence[object] = ()
    """For an adapter that has no entry point."""
    options: Mapping[str, Any] = {}
    supports_tools = True
    min_hit_ratio = 0.0
    """The floor for a run of four requests, of which the first is cold."""

    answer = staticmethod(stand_in.answer)

    def client(self, emulator: Emulator) -> Any:
        """The adapter's client, connected to `emulator`, or to a stand-in server that calls `self.answer`."""
        return emulator.client(self.model)

    def async_client(self, emulator: Emulator) -> Any:
        return self.client(emulator)

    def _chat(self, emulator: Emulator, client: Any = None, **more: Any) -> Conversation:
        return Conversation(
            self.model,
            layers=_LAYERS,
            tools=[_TOOL] * self.supports_tools,
            client=client or self.client(emulator),
            options=self.options,
            plugins=self.plugins,
            **more,
        )

    def _run(self, emulator: Emulator, chat: Conversation) -> list[tuple[dict[str, Any], Reply]]:
        """Four requests, with a tool step if there are tools. Gives each one's body and reply."""
        calls = _CALLS if self.supports_tools else []
        emulator.script("first-answer", Turn("" if calls else "second-answer", calls, "A thought."), "Found.", "Bye.")
        steps = []

        def send(given: Any) -> Reply:
            steps.append((chat.preview(given), chat.send(given)))
            return steps[-1][1]

        send("first-question")
        reply = send("second-question")
        chat.note("queued-note")
        send([call.result(f"result-{n}") for n, call in enumerate(reply.tool_calls)] or "third-question")
        send("last-question")
        assert not emulator.refusals, f"The provider refused a request: {emulator.refusals[0].response}"
        return steps

    def test_text_is_decoded(self, emulator: Emulator) -> None:
        emulator.script("Voilà, 你好.")
        reply = self._chat(emulator).send("Hello")
        got = (reply.message.role, reply.text, reply.stop_reason)
        assert got == ("assistant", "Voilà, 你好.", "stop"), f"decode gave the role, text and stop reason {got}."

    def test_the_whole_prompt_is_sent_in_order(self, emulator: Emulator) -> None:
        self._run(emulator, self._chat(emulator, config=Config(prompt_cache={"enabled": False})))
        sent = emulator.exchanges[-1].content.decode()
        step = ["second-argument", "result-0", "result-1"] if self.supports_tools else ["second-answer"]
        history = ["stable-user-text", "first-question", "note-of-turn-1", "first-answer", "second-question"]
        history += [*step, "queued-note", "last-question"]
        for text in ["stable-system-text", *[_TOOL.description] * self.supports_tools, *history]:
            assert text in sent, f"The last request lacks {text!r}."
        for earlier, later in pairwise(history):
            assert sent.index(earlier) < sent.index(later), f"{later!r} was sent ahead of {earlier!r}."

    def test_tool_calls_are_decoded(self, emulator: Emulator) -> None:
        _skip_unless(self.supports_tools, "supports_tools is false")
        _, reply = self._run(emulator, self._chat(emulator))[1]
        got = [(call.name, call.arguments) for call in reply.tool_calls]
        assert got == _CALLS, f"decode gave the calls {got}, not {_CALLS}."
        assert reply.stop_reason == "tool_calls", f"The stop reason is {reply.stop_reason!r}, not 'tool_calls'."

    def test_malformed_arguments_do_not_raise(self, emulator: Emulator) -> None:
        _skip_unless(self.supports_tools, "supports_tools is false")
        emulator.script(Turn(tool_calls=[("look_up", '{"term": ')]))
        chat = self._chat(emulator)
        calls = chat.send("Hello").tool_calls
        assert [call.arguments for call in calls] == [{}], "Build calls with ToolCall.parse."
        chat.send([calls[0].result("Try again.", error=True)])

    def test_encode_is_pure(self, emulator: Emulator) -> None:
        first = self._chat(emulator).preview("Hello")
        emulator.advance(100_000)
        second = self._chat(emulator).preview("Hello")
        assert not emulator.exchanges, "encode made a request."
        assert json.dumps(first, default=repr) == json.dumps(second, default=repr), (
            f"Equal requests gave bodies that differ at {next(_changes(first, second), 'the order of their keys')}."
        )

    def test_each_body_extends_the_one_before(self, emulator: Emulator) -> None:
        # With caching off there are no markers to move, so this needs no knowledge of the protocol.
        steps = self._run(emulator, self._chat(emulator, config=Config(prompt_cache={"enabled": False})))
        for number, ((old, _), (new, _)) in enumerate(pairwise(steps), 2):
            place = next(_changes(old, new), None)
            assert place is None, f"Request {number} rewrote {place}."

    def test_the_prefix_holds_with_caching_on(self, emulator: Emulator) -> None:
        chat = self._chat(emulator)
        self._run(emulator, chat)
        assert_prefix_stable(chat)
        if self.min_hit_ratio:
            assert_hit_ratio(chat, self.min_hit_ratio)

    def test_segments_show_a_change(self, emulator: Emulator) -> None:
        provider, _, model = self.model.partition(":")
        adapter = find_adapter(provider, self.plugins)(model, self.client(emulator))

        def cut(system: str = "a", messages: str = "a", tools: str = "a") -> Any:
            request = Request(
                model=model,
                system=system,
                messages=(Message(role="user", parts=(Text(text=messages),)),),
                tools=(Tool(name="look_up", description=tools),) * self.supports_tools,
                options=dict(self.options),
            )
            body = copy.deepcopy(adapter.encode(request))
            segments = adapter.segments(body)
            return body if segments is None else fingerprint(segments)

        before = cut()
        for part in ["system", "messages", *["tools"] * self.supports_tools]:
            after = cut(**{part: "b"})
            noticed = compare(before, after)[1] if isinstance(before, tuple) else before != after
            assert noticed, f"A change to the request's {part} does not show in the body or its segments."

    def test_usage_is_the_providers(self, emulator: Emulator) -> None:
        replies = [reply for _, reply in self._run(emulator, self._chat(emulator))]
        _skip_unless(any(reply.usage != Usage() for reply in replies), "decode gives no usage")
        exchanges = [exchange for exchange in emulator.exchanges if exchange.input_tokens]
        for reply, exchange in zip(replies, exchanges, strict=True):
            expected = {"input_tokens": exchange.input_tokens, "output_tokens": exchange.output_tokens}
            if reply.usage.cache_observed:
                expected["cached_input_tokens"] = exchange.cached_tokens
                expected["cache_creation_input_tokens"] = exchange.written_tokens
            got = {name: getattr(reply.usage, name) for name in expected}
            assert got == expected, f"The usage is {got}, not {expected}. input_tokens is the whole prompt."

    def test_unreported_cache_figures_are_not_zero(self) -> None:
        usage = self._chat(Emulator(report_cache=False)).send("Hello").usage
        assert not usage.cache_observed, "The reply had no cache figures. Pass None for them, not 0."

    def test_an_error_reaches_the_caller(self, emulator: Emulator) -> None:
        chat = self._chat(emulator)
        chat.send("Hello")
        before = chat.preview("Again")
        emulator.fail(400, "Your credit is used up.", times=100)
        try:
            chat.send("Again")
        except Exception:
            assert chat.preview("Again") == before, "An error that is not about caching changed the next request."
        else:
            raise AssertionError("The provider answered with an error, and call hid it.")

    def test_async_and_streams_agree_with_send(self, emulator: Emulator) -> None:
        async def asynchronously() -> tuple[Reply, str, Reply]:
            client = self.async_client(emulator)
            sent = await self._chat(emulator, client=client).asend("Hello")
            async with self._chat(emulator, client=client).astream("Hello") as stream:
                return sent, "".join([text async for text in stream]), stream.reply

        def summary(reply: Reply) -> tuple[Any, ...]:
            calls = [(call.name, call.arguments) for call in reply.tool_calls]
            return reply.text, calls, reply.stop_reason, reply.usage.input_tokens, reply.usage.output_tokens

        emulator.script(*[Turn("Let me look that up for you.", _CALLS * self.supports_tools)] * 4)
        expected = self._chat(emulator).send("Hello")
        with self._chat(emulator).stream("Hello") as stream:
            text = "".join(stream)
        sent, async_text, streamed = asyncio.run(asynchronously())
        for way, reply in {"stream": stream.reply, "acall": sent, "astream": streamed}.items():
            assert summary(reply) == summary(expected), f"{way} gave {summary(reply)}, not {summary(expected)}."
        assert text == async_text == expected.text, f"The streams' pieces add up to {text!r} and {async_text!r}."

    def test_a_saved_conversation_sends_the_same_body(self, emulator: Emulator) -> None:
        chat = self._chat(emulator)
        self._run(emulator, chat)
        loaded = Conversation.loads(chat.dumps(), layers=_LAYERS, client=self.client(emulator), plugins=self.plugins)
        live, restored = chat.preview("Again"), loaded.preview("Again")
        assert live == restored, f"After loads the body differs at {next(_changes(live, restored), 'its end')}."

    def test_another_models_blocks_are_left_out(self, emulator: Emulator) -> None:
        parts = (Opaque(data={"type": "thinking", "thinking": "foreign-block"}), Text(text="Hi."))
        history = [{"role": "user", "content": "Hello"}, Message(role="assistant", parts=parts, origin="other:model")]
        body = self._chat(emulator, history=history).preview("Again")
        assert "foreign-block" not in repr(body), "Pass each message through self.replayable before encoding it."

    def test_close_leaves_the_users_client_open(self, emulator: Emulator) -> None:
        client = self.client(emulator)
        for _ in range(2):
            with self._chat(emulator, client=client) as chat:
                assert chat.send("Hello").text == "OK.", "The client no longer works."


def _skip_unless(condition: bool, reason: str) -> None:
    if not condition:
        import pytest  # Here, so that the package imports without it.

        pytest.skip(reason)


def _changes(old: Any, new: Any, path: str = "body", last: bool = True) -> Iterator[str]:
    """The places where `new` does more than add to the end of `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from _changes(value, new.get(key), f"{path}[{key!r}]", last)
        yield from (f"{path}[{key!r}]" for key in new if key not in old and not last)
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple):
        for n, (before, after) in enumerate(zip(old, new, strict=False)):
            yield from _changes(before, after, f"{path}[{n}]", last and n == len(old) - 1)
        if len(new) < len(old) or (len(new) > len(old) and not last):
            yield path
    elif old != new and not (last and isinstance(old, str) and isinstance(new, str) and new.startswith(old)):
        yield path
