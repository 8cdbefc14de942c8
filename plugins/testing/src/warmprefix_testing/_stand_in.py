"""Scripted replies for a protocol that the emulator does not speak."""

import json
from typing import Any

import httpx2

from warmprefix import Message, Reply, Text, ToolCall, Usage

from ._emulator import Emulator

# Long enough to be cached, so that every reply but the first has a read for `decode` to get right.
_FILLER = {"type": "text", "text": "fill" * 2000, "cache_control": {"type": "ephemeral"}}


def answer(emulator: Emulator, body: Any, *, bills_writes: bool = False) -> Reply:
    """Record any JSON body and give the next scripted reply, with made-up usage. An injected fault raises."""
    # Under Claude's name the emulator caches at the filler's marker, and bills the write.
    model = "claude-stand-in" if bills_writes else "stand-in"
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
