"""Responses and streams as neutral replies."""

import base64
from typing import Any

from warmprefix import Message, Opaque, Reply, Text, ToolCall, Usage

from .encoding import OWN_ID, Json

_REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")
_STOP_REASONS = {"MAX_TOKENS": "length"} | dict.fromkeys(_REFUSALS, "refusal")


def as_json(raw: Any) -> Json:
    if isinstance(raw, dict):
        return raw
    fields = {"candidates", "usage_metadata", "prompt_feedback", "response_id"}
    data: Json = _wire(raw.model_dump(by_alias=True, exclude_none=True, include=fields))
    return data


def _wire(value: Any) -> Any:
    """The SDK decodes signatures and inline data to bytes, and would re-encode them in another alphabet."""
    if isinstance(value, dict):
        return {key: _wire(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_wire(item) for item in value]
    return base64.b64encode(value).decode() if isinstance(value, bytes) else getattr(value, "value", value)


def decode(raw: Any) -> Reply:
    data = as_json(raw)
    candidate = (data.get("candidates") or [{}])[0]
    parts = (candidate.get("content") or {}).get("parts") or ()
    message = Message(role="assistant", parts=tuple(_part(part) for part in parts if part != {"text": ""}))
    finish = candidate.get("finishReason") or "STOP"
    if (data.get("promptFeedback") or {}).get("blockReason"):
        finish = "refusal"
    elif finish == "STOP":
        finish = "tool_calls" if message.tool_calls else "stop"
    return Reply(
        message=message,
        usage=_usage(data.get("usageMetadata") or {}),
        stop_reason=_STOP_REASONS.get(finish, finish),
        id=data.get("responseId"),
        raw=raw,
    )


def _part(part: Json) -> Text | ToolCall | Opaque:
    extras = {key: value for key, value in part.items() if key not in ("text", "functionCall")} or None
    if call := part.get("functionCall"):
        return ToolCall.parse(call.get("id") or OWN_ID, call.get("name", ""), call.get("args"), extras)
    if "text" in part and not part.get("thought"):
        return Text(text=part["text"], native=extras)
    return Opaque(data=part)


def _usage(usage: Json) -> Usage:
    def total(*names: str) -> int | None:
        counts = [usage[name] for name in names if usage.get(name) is not None]
        return sum(counts) if counts else None

    return Usage.model_validate(
        {
            "input_tokens": total("promptTokenCount", "toolUsePromptTokenCount"),
            "output_tokens": total("candidatesTokenCount", "thoughtsTokenCount"),
            "cached_input_tokens": total("cachedContentTokenCount"),
        }
    )


class Collector:
    def __init__(self) -> None:
        self._response: Json = {}
        self._candidate: Json = {}
        self._parts: list[Json] = []

    def feed(self, chunk: Any) -> str:
        data = dict(as_json(chunk))
        # A late chunk can leave out a count that an earlier one had.
        data["usageMetadata"] = self._response.get("usageMetadata", {}) | data.get("usageMetadata", {})
        candidate = (data.pop("candidates", None) or [{}])[0]
        self._response |= data
        self._candidate |= candidate
        parts = (candidate.get("content") or {}).get("parts") or ()
        for part in parts:
            last = self._parts[-1] if self._parts else {}
            # A signature stays on its own part.
            if {"text"} <= part.keys() <= {"text", "thought"} and last | {"text": ""} == part | {"text": ""}:
                self._parts[-1:] = [last | {"text": last.get("text", "") + part["text"]}]
            else:
                self._parts.append(part)
        return "".join(part.get("text", "") for part in parts if not part.get("thought"))

    def finish(self) -> Any:
        from google.genai import types

        if "finishReason" not in self._candidate and "blockReason" not in self._response.get("promptFeedback", {}):
            return None
        candidate = self._candidate | {"content": {"role": "model", "parts": self._parts}}
        return types.GenerateContentResponse.model_validate(self._response | {"candidates": [candidate]})
