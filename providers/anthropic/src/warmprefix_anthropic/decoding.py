"""Responses and streams as neutral replies."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import Any

from warmprefix import Message, Opaque, Reply, Text, ToolCall, Usage

from .encoding import THINKING, Json

_STOP_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


def _as_json(raw: Any) -> Json:
    # Beta blocks do not fit the SDK's plain types, but they dump whole.
    data: Json = raw if isinstance(raw, dict) else raw.to_dict(mode="python", warnings=False)
    return data


def decode(raw: Any, binds_thinking: bool) -> Reply:
    data = _as_json(raw)
    parts = tuple(_part(block, binds_thinking) for block in data.get("content") or ())
    stop_reason = data.get("stop_reason") or "stop"
    usage = data.get("usage") or {}
    calls = [_usage(call) for call in usage.get("iterations") or [usage]]
    return Reply(
        message=Message(role="assistant", parts=parts),
        usage=sum(calls[1:], calls[0]),
        stop_reason=_STOP_REASONS.get(stop_reason, stop_reason),
        id=data.get("id"),
        diagnosis=((data.get("diagnostics") or {}).get("cache_miss_reason") or {}).get("type"),
        raw=raw,
    )


def _part(block: Json, binds_thinking: bool) -> Text | ToolCall | Opaque:
    extras = {k: v for k, v in block.items() if k not in ("type", "text", "id", "name", "input") and v is not None}
    if block["type"] == "text":
        return Text(text=block["text"], native={"type": "text", "text": block["text"], **extras} if extras else None)
    if block["type"] == "tool_use":
        return ToolCall.parse(block["id"], block["name"], block.get("input"), extras or None)
    return Opaque(data=block, bound=binds_thinking and block["type"] in THINKING)


def _usage(usage: Json) -> Usage:
    plain, read = usage.get("input_tokens"), usage.get("cache_read_input_tokens")
    written, split = usage.get("cache_creation_input_tokens"), usage.get("cache_creation") or {}
    by_ttl = {300: split.get("ephemeral_5m_input_tokens"), 3600: split.get("ephemeral_1h_input_tokens")}
    return Usage.model_validate(
        {
            "input_tokens": None if plain is None else plain + (read or 0) + (written or 0),
            "output_tokens": usage.get("output_tokens"),
            "cached_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation_by_ttl": {ttl: tokens for ttl, tokens in by_ttl.items() if tokens},
        }
    )


class Collector:
    """The SDK's own stream helper raises on malformed tool input, which we must hand to the caller."""

    def __init__(self) -> None:
        self._message: Json = {"usage": {}}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)

    def feed(self, chunk: Any) -> str:
        event = _as_json(chunk)
        match event["type"]:
            case "message_start":
                self._message |= _present(event["message"])
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                return str(event["content_block"].get("text") or "")
            case "content_block_delta":
                return self._extend(event["index"], _present(event["delta"]))
            case "content_block_stop" if event.get("incomplete"):
                self._blocks.pop(event["index"], None)
            case "message_delta":
                # Counts are running totals, and a null leaves the earlier value alone.
                self._message["usage"] |= _present(event.pop("usage", None) or {})
                self._message |= _present(event.pop("delta") | event) | {"type": "message"}
        return ""

    def _extend(self, index: int, delta: Json) -> str:
        kind, block = delta.pop("type"), self._blocks[index]
        if kind == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif kind in ("text_delta", "thinking_delta", "input_json_delta"):
            field = "partial_json" if kind == "input_json_delta" else kind.removesuffix("_delta")
            self._pieces[index, field].append(delta[field])
        else:
            block |= delta
        return str(delta["text"]) if kind == "text_delta" else ""

    def finish(self) -> Any:
        from anthropic.types import Message as SdkMessage

        if not self._message.get("stop_reason"):
            return None
        for (index, field), pieces in self._pieces.items():
            block, text = self._blocks.get(index, {}), "".join(pieces)
            if field != "partial_json":
                block[field] = (block.get(field) or "") + text
            elif text:
                block["input"] = text
                with suppress(ValueError, RecursionError):
                    block["input"] = json.loads(text)
        return SdkMessage.construct(None, **self._message | {"content": list(self._blocks.values())})


def _present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
