"""Scripted replies for a protocol that the emulator does not speak."""

import json
from typing import Any

import httpx2

from warmprefix import Message, Reply, Text, ToolCall, Usage

from .emulator import Emulator

# Long enough to be cached, so that every reply but the first has a read for `decode` to get right.
_FILLER = {"role": "system", "content": "fill" * 2000}


def answer(emulator: Emulator, body: Any) -> Reply:
    """Record any JSON body and give the next scripted reply, with made-up usage. An injected fault raises."""
    messages = [_FILLER, {"role": "user", "content": json.dumps(body)}]
    with httpx2.Client(transport=emulator.transport, base_url="http://emulator.invalid") as client:
        response = client.post("/chat/completions", json={"model": "stand-in", "messages": messages})
    data = response.raise_for_status().json()
    message, usage = data["choices"][0]["message"], data["usage"]
    text = [Text(text=message["content"])] if message.get("content") else []
    calls = [
        ToolCall.parse(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in message.get("tool_calls") or ()
    ]
    counts = {
        "input_tokens": usage["prompt_tokens"],
        "output_tokens": usage["completion_tokens"],
        "cached_input_tokens": (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
    }
    return Reply(
        message=Message(role="assistant", parts=(*text, *calls)),
        usage=Usage.model_validate(counts),
        stop_reason="tool_calls" if calls else "stop",
    )
