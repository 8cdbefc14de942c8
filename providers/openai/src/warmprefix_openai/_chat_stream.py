"""Building one completion from a stream's chunks."""

from collections.abc import Iterator
from typing import Any

from warmprefix import StreamEvent
from warmprefix.toolkit import EventCollector

from ._chat_deltas import add_delta, has_whole_arguments
from ._chat_replies import (
    VOID,
    check_choice,
    finish_reason_of,
    is_blank,
    is_cut,
    read_call,
    readable_thinking,
    visible_text,
)
from ._failures import not_this_api, response_fields
from ._json import Json, without, without_nulls

_SIGNED_FIELDS = ("reasoning_details", "thinking_blocks")


class ChatCollector(EventCollector):
    """Collects the first choice, vendors' own fields included."""

    def __init__(self) -> None:
        self._completion: Json = {}
        self._message: Json = {"role": "assistant"}
        self._finish_reason: str | None = None
        self._ended_with_usage = False
        self._calls_announced = 0
        self._has_begun = False

    def read(self, chunk: Any) -> Iterator[StreamEvent]:
        """Take a chunk and give its thinking, its text and the calls that it shows to be whole."""
        self._has_begun = True
        fields = without_nulls(response_fields(chunk))
        choices = [choice for choice in fields.pop("choices", ()) if not choice.get("index")]
        if isinstance(fields.get("usage"), dict):
            fields["usage"] = self._completion.get("usage", {}) | without_nulls(fields["usage"])
        self._completion |= fields

        deltas = [choice.get("delta") or {} for choice in choices]
        if not all(is_blank(without(delta, "role")) for delta in deltas):
            self._ended_with_usage = False  # Some servers give a running count with every piece.
        elif fields.get("usage"):
            self._ended_with_usage = len(self._message) > 1

        for choice, delta in zip(choices, deltas, strict=True):
            check_choice(choice)
            self._finish_reason = finish_reason_of(choice) or self._finish_reason
            yield from self._add(delta)

        for call in self._whole_calls()[self._calls_announced :]:
            self._calls_announced += 1
            yield StreamEvent("tool_call", call=read_call(call))

    def _add(self, delta: Json) -> Iterator[StreamEvent]:
        thinking = readable_thinking(delta)
        # A block's signature may come with all its text once more.
        is_signed = any(block.get("signature") for block in delta.get("thinking_blocks") or ())
        if thinking and not (is_signed and thinking == readable_thinking(self._message)):
            yield StreamEvent("thinking", text=thinking)
        text = visible_text(delta)
        if text:
            yield StreamEvent("text", text=text)
        add_delta(self._message, delta)

    def _whole_calls(self) -> list[Json]:
        """The calls, from the first on, that are certainly whole."""
        if self._finish_reason == VOID:
            return []
        calls: list[Json] = self._message.get("tool_calls", [])
        # Some servers put a finish reason on every chunk, so the arguments must close as well.
        is_finished = self._finish_reason and not is_cut(self._finish_reason)
        end = len(calls) if is_finished else len(calls) - 1  # Until then the last one may yet be cut off.
        whole = self._calls_announced
        while whole < end and has_whole_arguments(calls[whole]):
            whole += 1
        return calls[:whole]

    def partial(self) -> Any:
        """The text so far and the whole calls. Reasoning stays with such calls, and otherwise only if it is signed."""
        if self._finish_reason and not is_cut(self._finish_reason):
            return self.finish()
        calls = self._whole_calls()
        if calls:
            message = self._message | {"tool_calls": calls}
        else:
            message = {"role": "assistant", "content": visible_text(self._message)}
            for name in _SIGNED_FIELDS:
                message[name] = [block for block in self._message.get(name, ()) if _is_signed(block)] or None
        # A running count is no bill.
        is_billed = self._finish_reason or self._ended_with_usage
        completion = self._completion if is_billed else without(self._completion, "usage", "timings", "x_groq")
        return _completion(completion, message, "stop")

    def finish(self) -> Any:
        """The completion, or None if the stream gave neither a finish reason nor a last chunk of usage."""
        if not self._has_begun:
            raise not_this_api("a stream that ended before its first chunk")
        if self._finish_reason is None and not self._ended_with_usage:
            return None
        return _completion(self._completion, self._message, self._finish_reason or "stop")


def _is_signed(block: Any) -> bool:
    return isinstance(block, dict) and bool(block.get("signature") or block.get("data"))


def _completion(fields: Json, message: Json, finish_reason: str) -> Any:
    from openai.types.chat import ChatCompletion

    choice = {"index": 0, "message": message, "finish_reason": finish_reason}
    return ChatCompletion.construct(None, **fields | {"object": "chat.completion", "choices": [choice]})
