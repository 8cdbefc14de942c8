"""Responses as neutral replies."""

from typing import Any

from warmprefix import Message, Opaque, Reply, ReplyError, Text, ToolCall
from warmprefix.toolkit import ParameterNames

from ._blocks import CONTAINER, SERVER_CALLS, THINKING, Json, as_blocks, as_json, text_block, without_nulls
from ._usage import diagnosis_of, read_usage

THINKING_SEPARATOR = "\n\n"
CUT_OFF = ("max_tokens", "model_context_window_exceeded")
VOID = "schema_enforcement_failed"
"""The stop reason of a reply that is billed, but is to be discarded with its calls."""

_STOP_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls"} | dict.fromkeys(
    CUT_OFF, "length"
)
_CUT_CALL = "The reply reached its length limit during this call, so the arguments may be incomplete."
_REFUSED_CALL = "The provider stopped this reply as a refusal, so its calls must not be run."
_NEUTRAL_FIELDS = ("type", "text", "id", "name", "input")


def decode(raw: Any, binds_thinking: bool, names: ParameterNames) -> Reply:
    """The reply in a response. Raises `ReplyError` if it holds a failure, or is no response of this API.

    `names` has the caller's name for each tool parameter that was respelled on the wire.
    """
    data = as_json(raw)
    _check(data, from_sdk=data is not raw)
    stop_reason = data.get("stop_reason") or "end_turn"
    blocks = as_blocks(data.get("content"))
    parts = decode_parts(blocks, binds_thinking, names, stop_reason)

    if stop_reason == "end_turn" and any(part.type == "tool_call" for part in parts):
        stop_reason = "tool_use"  # Some compatible servers do not say so.
    container = (data.get("container") or {}).get("id")
    if container and stop_reason in ("tool_use", "pause_turn"):
        parts.append(Opaque(data={"type": CONTAINER, "id": container}))

    usage, prompt_usage = read_usage(data, blocks)
    thoughts = [block["thinking"] for block in blocks if block["type"] == "thinking" and block.get("thinking")]
    return Reply(
        message=Message(role="assistant", parts=tuple(parts)),
        usage=usage,
        prompt_usage=prompt_usage,
        stop_reason=_STOP_REASONS.get(stop_reason, stop_reason),
        thinking=THINKING_SEPARATOR.join(thoughts),
        id=data.get("id"),
        diagnosis=diagnosis_of(data),
        raw=raw,
    )


def _check(data: Any, *, from_sdk: bool) -> None:
    if not isinstance(data, dict):
        raise not_a_reply("a web page or plain text" if isinstance(data, str | bytes) else "other JSON")
    if data.get("error") or data.get("type") == "error" or data.get("stop_reason") == "error":
        raise failure(data)
    if from_sdk and data.get("content") is None and not data.get("stop_reason"):
        raise not_a_reply(f"JSON with the keys {sorted(data)[:8]}")
    if not all(isinstance(block, dict) and "type" in block for block in as_blocks(data.get("content"))):
        raise not_a_reply("content that is not a list of blocks")
    if data.get("stop_reason") == "refusal" and not data.get("content"):
        # Every later request that held this turn would be declined too.
        details = data.get("stop_details") or {}
        reason = details.get("explanation") or details.get("category") or "no reason given"
        raise ReplyError(
            f"The provider declined the prompt ({reason}). Nothing was kept: rephrase it, or use another model.",
            code="refusal",
        )


def not_a_reply(what: str) -> ReplyError:
    return ReplyError(f"The server answered with {what}, not a Messages API reply. Check the client's base_url.")


def failure(data: Json) -> ReplyError:
    """The error for a response or stream event that reports one."""
    error = data.get("error")
    if not isinstance(error, dict):
        error = {"message": error or data.get("message")}
    code = error.get("type") or error.get("code")
    return ReplyError(
        f"The provider reported a failure with status 200: {error.get('message') or code or 'no reason given'}",
        code=str(code) if code else None,
    )


def decode_parts(
    blocks: list[Json], binds_thinking: bool, names: ParameterNames, stop_reason: str = ""
) -> list[Text | ToolCall | Opaque]:
    """The parts to keep of a reply's blocks."""
    if stop_reason == VOID:
        return []
    refusal = _REFUSED_CALL if stop_reason == "refusal" else None
    blocks = _without_declined(blocks)
    parts: list[Text | ToolCall | Opaque] = []
    for block in blocks:
        is_cut = stop_reason in CUT_OFF and block is blocks[-1]
        if block["type"] == "text":
            parts.append(_text(block))
        elif block["type"] == "tool_use":
            call = _call(block, _CUT_CALL if is_cut else refusal)
            parts.append(names.restored(call))
        elif not (is_cut and block["type"] in SERVER_CALLS):
            parts.append(Opaque(data=block, bound=binds_thinking and block["type"] in THINKING))
    return parts


def _without_declined(blocks: list[Json]) -> list[Json]:
    """After a fallback to another model, the thinking and open calls of the one that declined may not go back."""
    fallbacks = [position for position, block in enumerate(blocks) if block["type"] == "fallback"]
    if not fallbacks:
        return blocks
    declined, served = blocks[: fallbacks[-1]], blocks[fallbacks[-1] :]
    kept = [block for block in declined if block["type"] not in (*THINKING, "connector_text", "tool_use")]
    return without_open_server_calls(kept) + served


def without_open_server_calls(blocks: list[Json]) -> list[Json]:
    answered = {block.get("tool_use_id") for block in blocks}
    return [block for block in blocks if block["type"] not in SERVER_CALLS or block.get("id") in answered]


def _own_fields(block: Json) -> Json:
    return {key: value for key, value in without_nulls(block).items() if key not in _NEUTRAL_FIELDS}


def _text(block: Json) -> Text:
    text, extras = block.get("text") or "", _own_fields(block)
    # Whitespace is sent back only as the model's own block, such as the space between two cited passages.
    if extras or text.isspace():
        return Text(text=text, native=text_block(text) | extras)
    return Text(text=text)


def _call(block: Json, error: str | None) -> ToolCall:
    call = ToolCall.parse(
        block.get("id") or "", block.get("name") or "", block.get("input"), _own_fields(block) or None
    )
    if not call.name.strip():
        error = "The call names no tool."
    return call.model_copy(update={"error": error}) if error else call
