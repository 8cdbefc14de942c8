"""Checks of what comes back."""

import asyncio
from typing import Any

from warmprefix import Reply, Usage

from .._emulator import Emulator, Turn
from . import samples, stand_in
from .base import ContractBase, model_calls, needs, skip


class ReplyChecks(ContractBase):
    def test_text_is_decoded(self, emulator: Emulator) -> None:
        """Text comes back as it was said."""
        emulator.script("Voilà, 你好.")
        reply = self._chat(emulator).send("Hello")
        got = (reply.message.role, reply.text, reply.stop_reason)
        assert got == ("assistant", "Voilà, 你好.", "stop"), f"decode gave the role, text and stop reason {got}."

    @needs("supports_tools")
    def test_tool_calls_are_decoded(self, emulator: Emulator) -> None:
        """Parallel calls come back in order, with their arguments and the text beside them."""
        emulator.script(Turn("Let me look.", samples.CALLS, "A thought."))
        reply = self._chat(emulator).send("Hello")
        got = [(call.name, call.arguments) for call in reply.tool_calls]
        assert got == samples.CALLS, f"decode gave the calls {got}, not {samples.CALLS}."
        assert reply.stop_reason == "tool_calls", f"The stop reason is {reply.stop_reason!r}, not 'tool_calls'."
        assert "Let me look." in reply.text, "decode left out the text beside the calls."

    @needs("supports_tools")
    def test_malformed_arguments_do_not_raise(self, emulator: Emulator) -> None:
        """A call with broken JSON comes back empty, and can be answered."""
        emulator.script(Turn(tool_calls=[("look_up", '{"term": ')]))
        chat = self._chat(emulator)
        calls = chat.send("Hello").tool_calls
        assert [call.arguments for call in calls] == [{}], "Build calls with ToolCall.parse."
        chat.send([calls[0].result("Try again.", error=True)])

    @needs("reports_cut_replies")
    def test_a_cut_reply_says_so(self, emulator: Emulator) -> None:
        """Neither a half answer nor a half call may pass for a whole one."""
        emulator.script(Turn("Half an", cut=True))
        reply = self._chat(emulator).send("Hello")
        if not self.supports_tools and "stop_reason" not in reply.model_fields_set:
            skip("decode gives no stop reason")
        assert reply.stop_reason == "length", f"The stop reason is {reply.stop_reason!r}, not 'length'."
        if self.supports_tools:
            emulator.script(Turn(tool_calls=[("look_up", "")], cut=True))
            calls = self._chat(emulator).send("Hello").tool_calls
            assert all(call.error for call in calls), "A call that was cut off has no error."

    def test_usage_is_the_providers(self, emulator: Emulator) -> None:
        """Whatever usage is given equals the provider's, with the whole prompt as input."""
        replies = [step.reply for step in self._run(emulator, self._chat(emulator))]
        if all(reply.usage == Usage() for reply in replies):
            skip("decode gives no usage")
        for reply, exchange in zip(replies, model_calls(emulator), strict=True):
            expected = {"input_tokens": exchange.input_tokens, "output_tokens": exchange.output_tokens}
            if reply.usage.cache_observed:
                expected["cached_input_tokens"] = exchange.cached_tokens
            if reply.usage.cache_creation_input_tokens:
                expected["cache_creation_input_tokens"] = exchange.written_tokens
            got = {name: getattr(reply.usage, name) for name in expected}
            assert got == expected, f"The usage is {got}, not {expected}. input_tokens is the whole prompt."

    @needs("reports_cache_writes")
    def test_cache_writes_are_reported(self, emulator: Emulator) -> None:
        """Reads and writes are not left out as unknown, and any split by lifetime is the provider's."""
        steps = self._run(emulator, self._chat(emulator))
        if stand_in.answered(emulator.exchanges[-1]) and not self._cache_fields(emulator):
            skip("an API of its own that takes no cache fields has no writes to bill")
        for step, exchange in zip(steps, model_calls(emulator), strict=True):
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

    def test_async_and_streams_agree_with_send(self, emulator: Emulator) -> None:
        """All four ways to send give the same reply."""
        turn = Turn("Let me look that up for you.", samples.CALLS if self.supports_tools else ())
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


def _summary(reply: Reply) -> tuple[Any, ...]:
    calls = [(call.name, call.arguments) for call in reply.tool_calls]
    return reply.text, calls, reply.stop_reason, reply.usage.input_tokens, reply.usage.output_tokens
