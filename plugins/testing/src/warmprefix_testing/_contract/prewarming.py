"""Checks of requests that only write or renew a cache entry."""

from warmprefix import Adapter

from .._assertions import assert_prefix_stable
from .._emulator import Emulator
from . import samples, stand_in
from .base import ContractBase, model_calls, needs, skip
from .samples import say

_MOST_OUTPUT_TOKENS = 16  # The lowest output limit that every API takes.
_LEAST_READ_SHARE = 0.8


class PrewarmChecks(ContractBase):
    @needs("supports_prewarm")
    def test_a_prewarm_keeps_the_prefix(self, emulator: Emulator) -> None:
        """It holds the whole prompt, before the first request and between two, and adds nothing to the history."""
        adapter = self._adapter(emulator)
        body = repr(self._encode(adapter, prewarm=True, system="system-text", messages=(say("user", "user-text"),)))
        texts = ["system-text", "user-text"]
        if self.supports_tools:
            texts.append(samples.TOOL.description)
        for text in texts:
            assert text in body, f"A prewarm lacks {text!r}, so no request can read its entry."

        chat = self._chat(emulator)
        for question in ("Hello", "Again"):
            history = chat.messages
            chat.prewarm()
            assert chat.messages == history, "A prewarm changed the history."
            chat.send(question)
        assert not emulator.refusals, f"The provider refused a request: {emulator.refusals[0].response}"
        assert_prefix_stable(chat)

    @needs("supports_prewarm")
    def test_a_prewarm_is_cheap_and_is_read(self, emulator: Emulator) -> None:
        """It generates next to nothing, and the next request reads what it wrote."""
        adapter = self._adapter(emulator)
        stores_caches = type(adapter).attach is not Adapter.attach
        if not stores_caches and self._encode(adapter, prewarm=True) == self._encode(adapter):
            skip("encode ignores request.prewarm")

        emulator.respond = lambda _: "A long answer. " * 100
        chat = self._chat(emulator)
        chat.prewarm()
        generated = sum(exchange.output_tokens for exchange in emulator.exchanges)
        chat.send("Hello")
        sent = model_calls(emulator)[-1]
        if stand_in.answered(sent):
            skip("a stand-in server's usage is made up")

        assert generated <= _MOST_OUTPUT_TOKENS, f"A prewarm generated {generated} tokens. Set the lowest output limit."
        assert sent.cached_tokens >= _LEAST_READ_SHARE * sent.input_tokens, (
            f"After a prewarm, a request read {sent.cached_tokens} of its {sent.input_tokens} tokens."
        )
