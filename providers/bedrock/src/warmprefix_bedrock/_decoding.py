"""Responses as neutral replies."""

from typing import Any

from warmprefix import Message, Opaque, Reply, ReplyError, Text, ToolCall, Usage
from warmprefix.toolkit import ParameterNames, ReplyUsage, latest_fields

from ._blocks import REASONING, Json, from_boto3, is_server_call, kind_of, signature_in
from ._points import SECONDS

THINKING_SEPARATOR = "\n\n"
CUT_OFF = ("max_tokens", "model_context_window_exceeded")

_STOP_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "content_filtered": "refusal",
    "guardrail_intervened": "refusal",
}
_CUT_CALL = "The reply reached its length limit during this call, so the arguments may be incomplete."
# Why a reply's calls must not be run. If it has no content either, the request has failed.
_FAILURES = {
    "content_filtered": "A content filter stopped this reply.",
    "guardrail_intervened": "A guardrail stopped this reply.",
    "malformed_tool_use": "The model wrote a malformed tool call.",
    "malformed_model_output": "The model wrote a malformed reply.",
    "schema_enforcement_failed": "The reply did not match its schema.",
}
_VOID = ("malformed_model_output", "schema_enforcement_failed")  # It must not go back as the model's own answer.


def decode(raw: Any, binds_thinking: bool, names: ParameterNames) -> Reply:
    """The reply in a response. `names` has the caller's name for each parameter that was renamed."""
    if "stopReason" not in raw:
        raise not_a_reply()
    stop_reason = raw["stopReason"]
    message = raw.get("output", {}).get("message", {})
    blocks = list(map(from_boto3, message.get("content", ())))
    parts = [] if stop_reason in _VOID else decode_parts(blocks, binds_thinking, names, stop_reason)
    usage = decode_usage(raw)

    if stop_reason == "end_turn" and any(part.type == "tool_call" for part in parts):
        stop_reason = "tool_use"
    neutral_reason = _STOP_REASONS.get(stop_reason, stop_reason)
    if stop_reason in _FAILURES and not parts:
        advice = "Nothing was kept: rephrase the prompt, or use another model."
        raise ReplyError(f"{_FAILURES[stop_reason]} {advice}", code=neutral_reason, usage=usage)

    thoughts = [block[REASONING].get("reasoningText", {}).get("text") for block in blocks if REASONING in block]
    return Reply(
        message=Message(role="assistant", parts=tuple(parts)),
        usage=usage,
        # A model that gives no cache counts may not cache at all, so there is no verdict on it.
        prompt_usage=None if usage.cache_observed else usage.model_copy(update={"cache_observed_input_tokens": 0}),
        stop_reason=neutral_reason,
        thinking=THINKING_SEPARATOR.join(filter(None, thoughts)),
        id=raw.get("ResponseMetadata", {}).get("RequestId"),
        raw=raw,
    )


def not_a_reply() -> ReplyError:
    return ReplyError(
        "The server answered with status 200, but with no Converse reply. Check the client's endpoint_url."
    )


def decode_parts(
    blocks: list[Json], binds_thinking: bool, names: ParameterNames, stop_reason: str = ""
) -> list[Text | ToolCall | Opaque]:
    """The parts to keep of a reply's blocks."""
    answered = {block["toolResult"]["toolUseId"] for block in blocks if "toolResult" in block}
    parts: list[Text | ToolCall | Opaque] = []
    for block in blocks:
        kind = kind_of(block)
        if kind == "text":
            if block["text"]:
                parts.append(Text(text=block["text"]))
        elif kind == "citationsContent":
            parts.append(_cited(block))
        elif kind == REASONING:
            if signature_in(block):  # Some models refuse their own unsigned reasoning.
                parts.append(Opaque(data=block, bound=binds_thinking))
        elif is_server_call(block):
            if block["toolUse"]["toolUseId"] in answered:  # Without its result, it would be refused.
                parts.append(Opaque(data=block))
        elif kind == "toolUse":
            is_cut = stop_reason in CUT_OFF and block is blocks[-1]
            call = _call(block[kind], _CUT_CALL if is_cut else _FAILURES.get(stop_reason))
            parts.append(names.restored(call))
        else:
            parts.append(Opaque(data=block))
    return parts


def _cited(block: Json) -> Text | Opaque:
    """A cited passage of the answer is inside its citation. A web citation only follows one."""
    text = "".join(item.get("text", "") for item in block["citationsContent"].get("content", ()))
    return Text(text=text, native=block) if text else Opaque(data=block)


def _call(fields: Json, error: str | None) -> ToolCall:
    call = ToolCall.parse(fields.get("toolUseId", ""), fields.get("name", ""), fields.get("input"))
    if not call.name.strip():
        error = "The call names no tool."
    return call.model_copy(update={"error": error}) if error else call


def decode_usage(response: Json) -> Usage:
    """`inputTokens` leaves out what was read and written. Those two are often absent from a request without points."""
    usage = response.get("usage", {})
    read = usage.get("cacheReadInputTokens")
    written = usage.get("cacheWriteInputTokens")
    whole = None
    if "inputTokens" in usage:
        whole = usage["inputTokens"] + (read or 0) + (written or 0)
    details = [detail for detail in usage.get("cacheDetails", ()) if detail["ttl"] in SECONDS and detail["inputTokens"]]
    counted = Usage.model_validate(
        {
            "input_tokens": whole,
            "output_tokens": usage.get("outputTokens"),
            "cached_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation_by_ttl": {SECONDS[detail["ttl"]]: detail["inputTokens"] for detail in details},
            "tier": response.get("serviceTier", {}).get("type"),
            "speed": response.get("performanceConfig", {}).get("latency"),
            "model": response.get("trace", {}).get("promptRouter", {}).get("invokedModelId"),
        }
    )
    if usage.get("totalTokens") == counted.total_tokens:  # Then nothing more was read, and the price is known.
        return counted.model_copy(update={"cache_observed_input_tokens": counted.input_tokens})
    return counted


def usage_in(events: list[Json]) -> ReplyUsage:
    snapshots = [part for event in events for part in (event, event.get("metadata"))]
    response = {name: latest_fields(snapshots, name) for name in ("usage", "serviceTier", "performanceConfig")}
    # A guardrail's trace may quote anything, so only the router's is read.
    traces = [snapshot.get("trace") for snapshot in snapshots if isinstance(snapshot, dict)]
    response["trace"] = {"promptRouter": latest_fields(traces, "promptRouter")}
    return ReplyUsage(decode_usage(response))
