"""What every adapter must do, as tests to inherit."""

import asyncio
import copy
import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from warmprefix import Adapter, Config, Conversation, Message, Opaque, Reply, Request, Text, Tool, Usage
from warmprefix.toolkit import compare, find_adapter, fingerprint

from . import _samples, _stand_in
from ._assertions import assert_hit_ratio, assert_prefix_stable
from ._bodies import rewrites
from ._emulator import Emulator, Exchange, Turn
from ._samples import say, tool_step

_LONG_TEXT = "A long line of text. " * 2000


class _Step(NamedTuple):
    body: dict[str, Any]
    reply: Reply


class AdapterContract:
    """Subclass it as `Test...` in a pytest module, and set `model`."""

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
    supports_files = False
    """True checks that images reach the wire, from the user and from tools."""
    supports_error_flags = False
    """True checks that a failed tool result can be told from one that succeeded."""
    reports_cache_writes = False
    """True checks that usage has the provider's cache reads and writes."""
    reports_cut_replies = False
    """True checks that a reply at its output limit stops with `length`, and that a call cut there has an `error`."""
    mends_history = False
    """True checks that a strict emulator takes the history back after empty replies and malformed calls."""

    @classmethod
    def answer(cls, emulator: Emulator, body: Any) -> Reply:
        """For a stand-in server: record any JSON body and give the next scripted reply, with made-up usage.

        It raises where the suite wants an error.
        """
        return _stand_in.answer(emulator, body, bills_writes=cls.reports_cache_writes)

    def client(self, emulator: Emulator) -> Any:
        """The adapter's client, connected to `emulator`, or to a stand-in server that calls `self.answer`."""
        return emulator.client(self.model)

    def async_client(self, emulator: Emulator) -> Any:
        """The client for `asend` and `astream`."""
        return self.client(emulator)

    def _chat(self, emulator: Emulator, **arguments: Any) -> Conversation:
        arguments.setdefault("tools", [_samples.TOOL] if self.supports_tools else [])
        arguments["client"] = arguments.get("client") or self.client(emulator)
        return Conversation(self.model, layers=_samples.LAYERS, options=self.options, plugins=self.plugins, **arguments)

    def _uncached_chat(self, emulator: Emulator, **arguments: Any) -> Conversation:
        """With caching off there are no markers to move, and no part of the prompt is stored elsewhere."""
        return self._chat(emulator, config=Config(prompt_cache={"enabled": False}), **arguments)

    def _run(self, emulator: Emulator, chat: Conversation) -> list[_Step]:
        """Four requests, with a tool step if there are tools."""
        second = Turn("second-answer", thinking="A thought.")
        if self.supports_tools:
            second = Turn(tool_calls=_samples.CALLS, thinking="A thought.")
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
            "tools": (_samples.TOOL,) if self.supports_tools else (),
            "options": dict(self.options),
        }
        return copy.deepcopy(adapter.encode(Request(**defaults | fields)))

    def _assert_sent(self, emulator: Emulator, what: str, field: str, one: Any, other: Any) -> None:
        """Requests that differ only in `what` must have different bodies, however the protocol spells it."""
        first = self._encode(self._adapter(emulator), **{field: one})
        second = self._encode(self._adapter(emulator), **{field: other})
        assert first != second, f"The body leaves out {what}."

    # What reaches the wire.

    def test_the_whole_prompt_is_sent_in_order(self, emulator: Emulator) -> None:
        """Layers, tools, history, results and notes all arrive, and the messages keep their order."""
        self._run(emulator, self._uncached_chat(emulator))
        history = ["stable-user-text", "first-question", "note-of-turn-1", "first-answer", "second-question"]
        setup = ["stable-system-text", "end-of-system-text"]
        if self.supports_tools:
            history += ["second-argument", "result-0", "result-1"]
            setup.append(_samples.TOOL.description)
        else:
            history.append("second-answer")
        history += ["queued-note", "last-question"]

        sent = _require_in_last_request(emulator, [*setup, *history])
        for earlier, later in pairwise(history):
            assert sent.index(earlier) < sent.index(later), f"{later!r} was sent ahead of {earlier!r}."

    def test_the_dynamic_system_block_is_sent(self, emulator: Emulator) -> None:
        """Under `dynamic: system`, volatile layers are a second system block."""
        self._chat(emulator, config=Config(prompt_cache={"dynamic": "system"})).send("Hello")
        _require_in_last_request(emulator, ["note-of-turn-1"])

    def test_messages_are_sent_whole(self, emulator: Emulator) -> None:
        """Nothing is lost of a message's role, parts, length or characters."""
        question = say("user", "a")
        pairs = {
            "who said what": ((question, say("user", "b"), question), (question, say("assistant", "b"), question)),
            "a message's later parts": ((say("user", "a", "b"),), (say("user", "a", "c"),)),
            "the end of a long message": ((say("user", _LONG_TEXT + "a"),), (say("user", _LONG_TEXT + "b"),)),
            "characters outside ASCII": ((say("user", "a 缓"),), (say("user", "a 存"),)),
        }
        for what, (one, other) in pairs.items():
            self._assert_sent(emulator, what, "messages", one, other)

    def test_tool_schemas_are_sent_whole(self, emulator: Emulator) -> None:
        """Every tool arrives, with its nested properties, their descriptions and which are required."""
        _skip_unless(self.supports_tools, "supports_tools is false")
        self._uncached_chat(emulator, tools=[_samples.TOOL, _samples.DETAILED_TOOL]).send("Hello")
        _require_in_last_request(emulator, [_samples.TOOL.name, *_samples.DETAILS])
        optional = _samples.TOOL
        required = optional.model_copy(update={"parameters": optional.parameters | {"required": ["term"]}})
        self._assert_sent(emulator, "which parameters are required", "tools", (optional,), (required,))

    def test_tool_steps_are_sent_whole(self, emulator: Emulator) -> None:
        """A past call keeps its name and the text beside it, and a result keeps all of its text."""
        _skip_unless(self.supports_tools, "supports_tools is false")
        pairs = {
            "the name of a past call": (tool_step(), tool_step(name="other_tool")),
            "the text beside a call": (tool_step(), tool_step(remark="b")),
            "a result's later parts": (tool_step(results=("a", "b")), tool_step(results=("a", "c"))),
            "the end of a long result": (
                tool_step(results=(_LONG_TEXT + "a",)),
                tool_step(results=(_LONG_TEXT + "b",)),
            ),
        }
        for what, (one, other) in pairs.items():
            self._assert_sent(emulator, what, "messages", one, other)

    def test_error_flags_are_sent(self, emulator: Emulator) -> None:
        """The model can tell that a tool failed."""
        _skip_unless(self.supports_tools and self.supports_error_flags, "supports_error_flags is false")
        self._assert_sent(emulator, "that a tool failed", "messages", tool_step(), tool_step(error=True))

    def test_files_are_sent(self, emulator: Emulator) -> None:
        """An image arrives with its type, whether the user or a tool gave it."""
        _skip_unless(self.supports_files, "supports_files is false")
        from_user, from_tool = _samples.PICTURES
        chat = self._uncached_chat(emulator)
        emulator.script(Turn("Let me see.", _samples.CALLS[:1] if self.supports_tools else ()))
        reply = chat.send(["What is this?", from_user])
        _require_in_last_request(emulator, [from_user.base64, "png"])
        for call in reply.tool_calls:
            chat.send([call.result(["result-text", from_tool])])
            _require_in_last_request(emulator, [from_user.base64, from_tool.base64, "result-text"])

    def test_another_models_blocks_are_left_out(self, emulator: Emulator) -> None:
        """Thinking goes back only to the model that made it."""
        parts = (Opaque(data={"type": "thinking", "thinking": "foreign-block"}), Text(text="Hi."))
        history = [{"role": "user", "content": "Hello"}, Message(role="assistant", parts=parts, origin="other:model")]
        body = self._chat(emulator, history=history).preview("Again")
        assert "foreign-block" not in repr(body), "Pass each message through self.replayable before encoding it."

    def test_a_bad_reply_can_be_sent_back(self, emulator: Emulator) -> None:
        """The history is append-only, so a turn that the provider refuses would end the conversation for good."""
        _skip_unless(self.mends_history, "mends_history is false")
        emulator.strict = True
        bad_turns = _samples.BAD_REPLIES | (_samples.BAD_CALLS if self.supports_tools else {})
        for what, turn in bad_turns.items():
            chat = self._chat(emulator)
            emulator.script(turn)
            calls = chat.send("Hello").tool_calls
            try:
                chat.send([call.result("Try again.", error=True) for call in calls] or "Go on.")
            finally:
                assert not emulator.refusals, f"After {what}, the provider refused: {emulator.refusals[0].response}"

    # That the prefix holds.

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
            changes["tools"] = (Tool(name=_samples.TOOL.name, description="b", parameters=_samples.TOOL.parameters),)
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
        loaded = Conversation.loads(chat.dumps(), layers=_samples.LAYERS, client=client, plugins=self.plugins)
        live = chat.preview("Again")
        restored = loaded.preview("Again")
        assert live == restored, f"After loads the body differs at {next(rewrites(live, restored), 'its end')}."

    # What comes back.

    def test_text_is_decoded(self, emulator: Emulator) -> None:
        """Text comes back as it was said."""
        emulator.script("Voilà, 你好.")
        reply = self._chat(emulator).send("Hello")
        got = (reply.message.role, reply.text, reply.stop_reason)
        assert got == ("assistant", "Voilà, 你好.", "stop"), f"decode gave the role, text and stop reason {got}."

    def test_tool_calls_are_decoded(self, emulator: Emulator) -> None:
        """Parallel calls come back in order, with their arguments and the text beside them."""
        _skip_unless(self.supports_tools, "supports_tools is false")
        emulator.script(Turn("Let me look.", _samples.CALLS, "A thought."))
        reply = self._chat(emulator).send("Hello")
        got = [(call.name, call.arguments) for call in reply.tool_calls]
        assert got == _samples.CALLS, f"decode gave the calls {got}, not {_samples.CALLS}."
        assert reply.stop_reason == "tool_calls", f"The stop reason is {reply.stop_reason!r}, not 'tool_calls'."
        assert "Let me look." in reply.text, "decode left out the text beside the calls."

    def test_malformed_arguments_do_not_raise(self, emulator: Emulator) -> None:
        """A call with broken JSON comes back empty, and can be answered."""
        _skip_unless(self.supports_tools, "supports_tools is false")
        emulator.script(Turn(tool_calls=[("look_up", '{"term": ')]))
        chat = self._chat(emulator)
        calls = chat.send("Hello").tool_calls
        assert [call.arguments for call in calls] == [{}], "Build calls with ToolCall.parse."
        chat.send([calls[0].result("Try again.", error=True)])

    def test_a_cut_reply_says_so(self, emulator: Emulator) -> None:
        """Neither a half answer nor a half call may pass for a whole one."""
        _skip_unless(self.reports_cut_replies, "reports_cut_replies is false")
        emulator.script(Turn("Half an", cut=True))
        reason = self._chat(emulator).send("Hello").stop_reason
        assert reason == "length", f"The stop reason is {reason!r}, not 'length'."
        if self.supports_tools:
            emulator.script(Turn(tool_calls=[("look_up", "")], cut=True))
            calls = self._chat(emulator).send("Hello").tool_calls
            assert all(call.error for call in calls), "A call that was cut off has no error."

    def test_usage_is_the_providers(self, emulator: Emulator) -> None:
        """Whatever usage is given equals the provider's, with the whole prompt as input."""
        replies = [step.reply for step in self._run(emulator, self._chat(emulator))]
        _skip_unless(any(reply.usage != Usage() for reply in replies), "decode gives no usage")
        for reply, exchange in zip(replies, _model_calls(emulator), strict=True):
            expected = {"input_tokens": exchange.input_tokens, "output_tokens": exchange.output_tokens}
            if reply.usage.cache_observed:
                expected["cached_input_tokens"] = exchange.cached_tokens
                expected["cache_creation_input_tokens"] = exchange.written_tokens
            got = {name: getattr(reply.usage, name) for name in expected}
            assert got == expected, f"The usage is {got}, not {expected}. input_tokens is the whole prompt."

    def test_cache_writes_are_reported(self, emulator: Emulator) -> None:
        """Reads and writes are not left out as unknown, and any split by lifetime is the provider's."""
        _skip_unless(self.reports_cache_writes, "reports_cache_writes is false")
        steps = self._run(emulator, self._chat(emulator))
        for step, exchange in zip(steps, _model_calls(emulator), strict=True):
            usage = step.reply.usage
            got = (usage.cached_input_tokens, usage.cache_creation_input_tokens)
            expected = (exchange.cached_tokens, exchange.written_tokens)
            assert got == expected, f"The tokens read and written are {got}, not {expected}."
            split = {ttl: tokens for ttl, tokens in usage.cache_creation_by_ttl.items() if tokens}
            assert split in ({}, exchange.written_by_ttl), (
                f"Writes are split as {split}, not {exchange.written_by_ttl}."
            )

    def test_unreported_cache_figures_are_not_zero(self) -> None:
        """A figure that the provider left out stays unknown."""
        usage = self._chat(Emulator(report_cache=False)).send("Hello").usage
        assert not usage.cache_observed, "The reply had no cache figures. Pass None for them, not 0."

    def test_an_error_reaches_the_caller(self, emulator: Emulator) -> None:
        """An error that is not about caching is raised, and changes nothing."""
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
        """All four ways to send give the same reply."""
        turn = Turn("Let me look that up for you.", _samples.CALLS if self.supports_tools else ())
        emulator.script(turn, turn, turn, turn)
        expected = self._chat(emulator).send("Hello")
        replies: dict[str, Reply] = {}
        texts: dict[str, str] = {}

        with self._chat(emulator).stream("Hello") as stream:
            texts["stream"] = "".join(stream)
            replies["stream"] = stream.reply

        async def send_asynchronously() -> None:
            client = self.async_client(emulator)
            replies["acall"] = await self._chat(emulator, client=client).asend("Hello")
            async with self._chat(emulator, client=client).astream("Hello") as stream:
                texts["astream"] = "".join([piece async for piece in stream])
                replies["astream"] = stream.reply

        asyncio.run(send_asynchronously())
        for way, reply in replies.items():
            assert _summary(reply) == _summary(expected), f"{way} gave {_summary(reply)}, not {_summary(expected)}."
        for way, text in texts.items():
            assert text == expected.text, f"The pieces of {way} add up to {text!r}."

    def test_close_leaves_the_users_client_open(self, emulator: Emulator) -> None:
        """A client that the user gave outlives the conversation."""
        client = self.client(emulator)
        for _ in range(2):
            with self._chat(emulator, client=client) as chat:
                assert chat.send("Hello").text == "OK.", "The client no longer works."


def _skip_unless(condition: bool, reason: str) -> None:
    if not condition:
        import pytest  # Here, so that the package imports without it.

        pytest.skip(reason)


def _require_in_last_request(emulator: Emulator, texts: list[str]) -> str:
    """Gives that request's body as text."""
    sent = emulator.exchanges[-1].content.decode()
    for text in texts:
        assert text in sent, f"The last request lacks {text!r}."
    return sent


def _model_calls(emulator: Emulator) -> list[Exchange]:
    return [exchange for exchange in emulator.exchanges if exchange.input_tokens]


def _shows_a_break(adapter: Adapter, before: dict[str, Any], after: dict[str, Any]) -> bool:
    if adapter.wire_format is None:
        return before != after
    old, new = adapter.wire_format.segments(before), adapter.wire_format.segments(after)
    _, location = compare(fingerprint(old), fingerprint(new))
    return location is not None


def _summary(reply: Reply) -> tuple[Any, ...]:
    calls = [(call.name, call.arguments) for call in reply.tool_calls]
    return reply.text, calls, reply.stop_reason, reply.usage.input_tokens, reply.usage.output_tokens
