"""Reading a reply of Chat Completions, vendors' own fields included."""

from typing import Any

from warmprefix import Message, Opaque, Reply, Text, ToolCall

from ._failures import checked, cut_off, failure, response_fields
from ._json import Json, without, without_nulls
from ._usage import read_usage

VOID = "schema_enforcement_failed"
"""How a reply of Claude's ends that is to be discarded, calls and all. Gateways pass the word on."""

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")
_STOP_REASONS = {"content_filter": "refusal", "function_call": "tool_calls", "model_length": "length"}
_FAILURES = ("error", "network_error", "insufficient_system_resource", "abort")


def read_completion(raw: Any, binds_reasoning: bool) -> Reply:
    completion = response_fields(raw)
    if not completion.get("choices"):
        raise failure(completion.get("message") or completion.get("detail") or "it has no choices")
    choice = completion["choices"][0]
    check_choice(choice)
    message = choice.get("message") or {}
    finish_reason = finish_reason_of(choice)
    stop_reason = _stop_reason(finish_reason, message)

    parts = [] if finish_reason == VOID else list(assistant_parts(message, binds_reasoning))
    if is_cut(finish_reason) and parts and isinstance(parts[-1], ToolCall):
        parts[-1] = cut_off(parts[-1])
    return Reply(
        message=Message(role="assistant", parts=tuple(parts)),
        usage=read_usage(completion),
        stop_reason=stop_reason,
        thinking=readable_thinking(message),
        id=completion.get("id"),
        raw=raw,
    )


def check_choice(choice: Json) -> None:
    """Raise `ReplyError` for a choice, whole or streamed, that a gateway or its upstream gave up on."""
    if choice.get("error"):
        raise failure(choice["error"])
    if choice.get("finish_reason") in _FAILURES:
        raise failure(f"it finished with {choice['finish_reason']!r}")


def finish_reason_of(choice: Json) -> str | None:
    """A gateway may put one of the usual words in place of its upstream's own."""
    return VOID if choice.get("native_finish_reason") == VOID else choice.get("finish_reason")


def is_cut(finish_reason: str | None) -> bool:
    return finish_reason in ("length", "model_length", "content_filter")


def _stop_reason(finish_reason: str | None, message: Json) -> str:
    if finish_reason and finish_reason != "stop":
        return _STOP_REASONS.get(finish_reason, finish_reason)
    if message.get("tool_calls"):
        return "tool_calls"
    return "refusal" if message.get("refusal") else "stop"


def assistant_parts(message: Json, binds_reasoning: bool = False) -> tuple[Text | ToolCall | Opaque, ...]:
    """The reasoning, text and calls of an assistant message, in that order."""
    parts: list[Text | ToolCall | Opaque] = []
    reasoning = without_nulls({name: message.get(name) for name in _REASONING_FIELDS})
    if reasoning.get("reasoning_details"):
        reasoning.pop("reasoning", None)  # The details hold the same text, signed.
    if reasoning:
        parts.append(Opaque(data=reasoning, bound=binds_reasoning))

    text = visible_text(message)
    if message.get("content") and isinstance(message["content"], list):
        parts.append(Text(text=text, native={"content": message["content"]}))
    elif text:
        parts.append(Text(text=text))
    return (*parts, *map(read_call, message.get("tool_calls") or ()))


def read_call(call: Json) -> ToolCall:
    call_id = str(call.get("id") or "")
    own_fields = without_nulls(without(call, "id", "type", "function", "index"))
    if is_custom_call(call):
        custom = call["custom"]
        return ToolCall.parse(call_id, custom.get("name") or "", {"input": custom.get("input") or ""}, own_fields)
    function = call.get("function") or {}
    native = without(own_fields, "custom") or None
    return checked(ToolCall.parse(call_id, function.get("name") or "", function.get("arguments"), native))


def is_custom_call(call: Json) -> bool:
    return not is_blank(call.get("custom"))


def is_blank(value: Any) -> bool:
    """Whether a field holds nothing. Some gateways fill every unused one with empty strings and objects of those."""
    if isinstance(value, dict):
        return all(map(is_blank, value.values()))
    return not value


def visible_text(message: Json) -> str:
    """The text of a message, or of a stream's delta."""
    return _text_of(message.get("content") or message.get("refusal"))


def readable_thinking(message: Json) -> str:
    """The thinking of a message, or of a stream's delta. Gateways give the same text in several fields."""
    for name in ("reasoning_content", "reasoning"):
        if message.get(name) and isinstance(message[name], str):
            return str(message[name])
    details = _entries(message.get("reasoning_details"))
    if details:
        return "".join(detail.get("text") or _text_of(detail.get("summary")) for detail in details)
    blocks = _entries(message.get("thinking_blocks")) or _entries(message.get("content"))
    return "".join(_text_of(block.get("thinking")) for block in blocks)


def _text_of(content: Any) -> str:
    """A string, or the text parts of a list."""
    if isinstance(content, str):
        return content
    parts = [part for part in _entries(content) if part.get("type") in ("text", "refusal")]
    return "".join(part.get(part["type"]) or "" for part in parts)


def _entries(value: Any) -> list[Json]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []
