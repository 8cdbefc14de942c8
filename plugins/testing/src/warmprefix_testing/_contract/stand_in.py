"""Scripted replies for a protocol that the emulator does not speak."""

import json
from typing import Any

import httpx2

from warmprefix import Message, Reply, Text, ToolCall, Usage

from .._emulator import Emulator, Exchange

# Long enough to be cached, so that every reply but the first has a read for `decode` to get right.
_FILLER = {"type": "text", "text": "fill" * 2000, "cache_control": {"type": "ephemeral"}}
_MODEL = "stand-in"
_MODEL_WITH_WRITES = "claude-stand-in"


def answer(emulator: Emulator, body: Any, *, bills_writes: bool = False) -> Reply:
    """Record any JSON body and give the next scripted reply, with made-up usage. An injected fault raises."""
    # Under Claude's name the emulator caches at the filler's marker, and bills the write.
    model = _MODEL_WITH_WRITES if bills_writes else _MODEL
    messages = [{"role": "system", "content": [_FILLER]}, {"role": "user", "content": json.dumps(body)}]
    with httpx2.Client(transport=emulator.transport, base_url="http://emulator.invalid") as client:
        response = client.post("/chat/completions", json={"model": model, "messages": messages})
    completion = response.raise_for_status().json()
    [choice] = completion["choices"]
    return Reply(
        message=_message(choice["message"]),
        usage=_usage(completion["usage"]),
        stop_reason=choice["finish_reason"],
    )


def answered(exchange: Exchange) -> bool:
    """Whether the exchange came through `answer`."""
    return isinstance(exchange.body, dict) and exchange.body.get("model") in (_MODEL, _MODEL_WITH_WRITES)


def body_of(exchange: Exchange) -> Any:
    """What the adapter posted, to the emulator or to a stand-in server."""
    if answered(exchange):
        return json.loads(exchange.body["messages"][-1]["content"])
    return exchange.body


def _message(given: dict[str, Any]) -> Message:
    parts: list[Text | ToolCall] = []
    if given.get("content"):
        parts.append(Text(text=given["content"]))
    for call in given.get("tool_calls") or ():
        parts.append(ToolCall.parse(call["id"], call["function"]["name"], call["function"]["arguments"]))
    return Message(role="assistant", parts=tuple(parts))


def _usage(given: dict[str, Any]) -> Usage:
    cache = given.get("prompt_tokens_details") or {}
    counts = {
        "input_tokens": given["prompt_tokens"],
        "output_tokens": given["completion_tokens"],
        "cached_input_tokens": cache.get("cached_tokens"),
        "cache_creation_input_tokens": cache.get("cache_write_tokens"),
    }
    return Usage.model_validate(counts)
