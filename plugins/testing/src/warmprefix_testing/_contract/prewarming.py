"""Checks of requests that only write or renew a cache entry."""

from .._assertions import assert_prefix_stable
from .._emulator import Emulator
from . import samples, stand_in
from .base import ContractBase, model_calls, needs, skip
from .bodies import changed_fields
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
    def test_a_prewarm_generates_little(self, emulator: Emulator) -> None:
        """It sets a low output limit, or turns on the API's own switch."""
        adapter = self._adapter(emulator)
        changes = changed_fields(self._encode(adapter), self._encode(adapter, prewarm=True))
        if not changes:
            skip("encode ignores request.prewarm")
        is_limited = any(isinstance(value, int) and value <= _MOST_OUTPUT_TOKENS for _, value in changes)
        assert is_limited, f"A prewarm sets {dict(changes)}, and no output limit of {_MOST_OUTPUT_TOKENS} or less."

    @needs("supports_prewarm")
    def test_a_prewarm_is_read(self, emulator: Emulator) -> None:
        """The next request reads what it wrote."""
        chat = self._chat(emulator)
        chat.prewarm()
        chat.send("Hello")
        sent = model_calls(emulator)[-1]
        if stand_in.answered(sent):
            skip("a stand-in server's reads are made up")
        assert sent.cached_tokens >= _LEAST_READ_SHARE * sent.input_tokens, (
            f"After a prewarm, a request read {sent.cached_tokens} of its {sent.input_tokens} tokens."
        )
