"""Reading a reply of the Responses API."""

import logging
from typing import Any

from warmprefix import Message, Opaque, Reply, Text, ToolCall
from warmprefix.toolkit import ReplyUsage, latest_fields

from ._chat_replies import VOID
from ._client_tools import awaits_answer, read_client_call
from ._failures import checked, cut_off, failure, response_fields
from ._json import Json, without, without_nulls
from ._usage import billing_fields, read_usage

THINKING_SEPARATOR = "\n\n"

_STOP_REASONS = {"max_output_tokens": "length", "content_filter": "refusal"}

logger = logging.getLogger("warmprefix")


def read_response(raw: Any) -> Reply:
    response = response_fields(raw)
    status = response.get("status")
    if status in ("queued", "in_progress"):
        raise failure(f"its status is still {status!r}; leave out the option 'background', or stream")
    if status in ("failed", "cancelled"):
        raise failure(f"its status is {status!r}")
    if status is None and "output" not in response:
        raise failure(response.get("message") or response.get("detail") or "it has no output")

    is_void = (response.get("incomplete_details") or {}).get("reason") == VOID
    output = [] if is_void else response.get("output") or []
    parts = [output_part(item, output) for item in output]
    if status == "incomplete" and parts and isinstance(parts[-1], ToolCall) and output[-1].get("status") != "completed":
        parts[-1] = cut_off(parts[-1])
    for part in parts:
        if isinstance(part, Opaque) and awaits_answer(part.data, output):
            logger.warning(
                "A conversation cannot answer an item of type %r. It is in reply.raw, and later requests leave it out.",
                part.data["type"],
            )
    message = Message(role="assistant", parts=tuple(parts))
    diagnosis = response.get("prompt_cache_diagnostics") or {}
    return Reply(
        message=message,
        usage=read_usage(response),
        stop_reason=_stop_reason(response, message),
        thinking=THINKING_SEPARATOR.join(text for item in output for text in _thoughts(item)),
        id=response.get("id"),
        diagnosis=diagnosis.get("reason") or diagnosis.get("type"),
        final_text=_final_text(parts),
        raw=raw,
    )


def _final_text(parts: list[Text | ToolCall | Opaque]) -> str | None:
    """The text that is no commentary, or None if no message has a phase."""
    messages = [(part.native.get("phase"), part.text) for part in parts if isinstance(part, Text) and part.native]
    if not any(phase for phase, _ in messages):
        return None
    answers = [text for phase, text in messages if phase == "final_answer" and text]
    return answers[0] if answers else "".join(text for phase, text in messages if not phase)


def _stop_reason(response: Json, message: Message) -> str:
    details = response.get("incomplete_details") or {}
    reason: str = details.get("reason") or response.get("status") or "completed"
    if reason != "completed":
        return _STOP_REASONS.get(reason, reason)
    if message.tool_calls:
        return "tool_calls"
    messages = [item for item in response.get("output") or () if item.get("type") == "message"]
    is_refusal = any(part.get("refusal") for item in messages for part in item.get("content") or ())
    return "refusal" if is_refusal else "stop"


def output_part(item: Json, output: list[Json]) -> Text | ToolCall | Opaque:
    """One item of a response's `output`, as a part that replays it."""
    item = without_nulls(item)
    if item["type"] == "message":
        content = [without_nulls(part) for part in item.get("content", ())]
        text = "".join(part.get("text") or part.get("refusal") or "" for part in content)
        return Text(text=text, native=item | {"content": content})

    call = None
    if item["type"] == "function_call":
        native = without(item, "type", "call_id", "name", "arguments") or None
        call = checked(ToolCall.parse(item.get("call_id", ""), item.get("name", ""), item.get("arguments"), native))
    elif awaits_answer(item, output):
        call = read_client_call(item)
    if call is None:
        return Opaque(data=item)
    return cut_off(call) if item.get("status") == "incomplete" else call


def _thoughts(item: Json) -> list[str]:
    """The readable pieces of a reasoning item: its own text where the server gives it, or else its summary."""
    if item.get("type") != "reasoning":
        return []
    pieces = item.get("content") or item.get("summary") or ()
    return [piece["text"] for piece in pieces if piece.get("text")]


def usage_in(events: list[Json]) -> ReplyUsage:
    snapshots = [event.get("response") or event for event in events]
    report = billing_fields(snapshots)
    report["prompt_cache_diagnostics"] = latest_fields(snapshots, "prompt_cache_diagnostics")
    reply = read_response(report | {"output": []})
    ids = [snapshot["id"] for snapshot in snapshots if snapshot.get("id")]
    return ReplyUsage(reply.usage, reply.diagnosis, continued_as=ids[-1] if ids else "")
