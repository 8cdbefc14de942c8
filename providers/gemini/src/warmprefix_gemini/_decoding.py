"""Responses as neutral replies."""

from collections.abc import Iterable
from typing import Any

from warmprefix import Message, Opaque, Reply, ReplyError, Text, ToolCall, Usage

from ._wire import OWN_CALL_ID, Json, to_wire

NO_REPLY = (
    "The server answered with status 200 but with no reply of Gemini's: a gateway's error, or a web page. "
    "Nothing was kept: send again, or check the base URL."
)
# The SDK follows a long reply over several requests, and adds up their usage.
FIRST_PROMPT = "firstPromptTokenCount"
"""The size of the first request's prompt, which is all that the SDK keeps of it."""
FIRST_USAGE = "firstUsage"
"""The first request's whole usage, which only a stream shows."""
_RESPONSE_FIELDS = {"candidates", "usage_metadata", "prompt_feedback", "response_id", "first_usage"}
_REFUSALS = {
    "BLOCKLIST",
    "ESCALATION",
    "IMAGE_PROHIBITED_CONTENT",
    "IMAGE_RECITATION",
    "IMAGE_SAFETY",
    "MODEL_ARMOR",
    "PROHIBITED_CONTENT",
    "RECITATION",
    "SAFETY",
    "SPII",
}
# With these the server gave up on the reply.
_FAILURES = {
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "MISSING_THOUGHT_SIGNATURE",
    "PUP_LIMITED_DISABLED",
    "TOO_MANY_TOOL_CALLS",
    "UNEXPECTED_TOOL_CALL",
}
_CUTS = {"MAX_TOKENS", "CONTINUATION"}


def as_json(raw: Any) -> Json:
    """The fields that we read of a response or chunk, be it the SDK's object or JSON already."""
    if isinstance(raw, dict):
        return raw
    response = to_wire(raw, _RESPONSE_FIELDS)
    first_prompt = getattr(raw, "initial_prompt_token_count", None)  # An SDK without it follows no continuation.
    if first_prompt and first_prompt != raw.usage_metadata.prompt_token_count:
        response[FIRST_PROMPT] = first_prompt
    return response


def first_candidate(response: Json) -> Json:
    """Only this one is read. The chunks of a stream may hold the others instead."""
    candidates = response.get("candidates") or ()
    return next((candidate for candidate in candidates if not candidate.get("index")), {})


def parts_of(candidate: Json) -> list[Json]:
    return (candidate.get("content") or {}).get("parts") or []


def decode(raw: Any) -> Reply:
    """Raises ReplyError for a failure."""
    response = as_json(raw)
    candidate = first_candidate(response)
    check_prompt(response)
    usage = response.get("usageMetadata") or {}
    check_finish(candidate, usage)

    finish_reason = candidate.get("finishReason") or "STOP"
    message = Message(role="assistant", parts=tuple(decode_parts(parts_of(candidate), finish_reason)))
    return Reply(
        message=message,
        usage=_billed(response),
        prompt_usage=prompt_usage_of(response),
        stop_reason=_stop_reason(finish_reason, message),
        thinking="".join(part.get("text", "") for part in parts_of(candidate) if part.get("thought")),
        id=response.get("responseId"),
        raw=raw,
    )


def check_prompt(response: Json) -> None:
    feedback = response.get("promptFeedback") or {}
    if feedback.get("blockReason"):
        reason = _explained(feedback["blockReason"], feedback.get("blockReasonMessage"))
        raise ReplyError(
            f"Gemini blocked the prompt ({reason}). Nothing was kept: change the input and send again.",
            code=feedback["blockReason"],
        )
    # The SDK drops the fields that it does not know, so this is all that is left of an error in a 200.
    if not response.get("candidates") and not response.get("usageMetadata"):
        raise ReplyError(NO_REPLY)


def check_finish(candidate: Json, usage: Json | None = None) -> None:
    finish_reason = candidate.get("finishReason")
    ended_with_nothing = finish_reason == "OTHER" and not decode_parts(parts_of(candidate))
    if finish_reason in _FAILURES or ended_with_nothing:
        reason = _explained(candidate["finishReason"], candidate.get("finishMessage"))
        raise ReplyError(
            f"Gemini could not finish its reply ({reason}). Nothing was kept: send again.",
            code=finish_reason,
            usage=None if usage is None else read_usage(usage),
        )


def _explained(reason: str, message: str | None) -> str:
    return f"{reason}: {message[:300]}" if message else reason


def _stop_reason(finish_reason: str, message: Message) -> str:
    if finish_reason == "STOP":
        return "tool_calls" if message.tool_calls else "stop"
    if finish_reason == "MAX_TOKENS":
        return "length"
    return "refusal" if finish_reason in _REFUSALS else finish_reason


def decode_parts(wire_parts: Iterable[Json], finish_reason: str = "STOP") -> list[Text | ToolCall | Opaque]:
    """A model turn's parts. A call that must not be run has an `error`."""
    parts = [part for part in wire_parts if part != {"text": ""}]
    decoded: list[Text | ToolCall | Opaque] = []
    for part in parts:
        # What stands beside the content, above all a signature, goes back on the same part.
        native = {key: value for key, value in part.items() if key not in ("text", "functionCall")} or None
        if "functionCall" in part:
            problem = _call_problem(part["functionCall"], finish_reason, is_last=part is parts[-1])
            decoded.append(_call(part["functionCall"], native, problem))
        elif "text" in part and not part.get("thought"):
            decoded.append(Text(text=part["text"], native=native))
        else:
            decoded.append(Opaque(data=part))
    return decoded


def _call(fields: Json, native: Json | None, problem: str | None) -> ToolCall:
    call = ToolCall.parse(fields.get("id") or OWN_CALL_ID, fields.get("name", ""), fields.get("args"), native)
    return call.model_copy(update={"error": problem}) if problem else call


def _call_problem(fields: Json, finish_reason: str, *, is_last: bool) -> str | None:
    if fields.get("willContinue") or (is_last and finish_reason in _CUTS):
        return "The reply was cut off in this call, so its arguments may be incomplete."
    if finish_reason != "STOP" and finish_reason not in _CUTS:
        return f"The provider stopped the reply ({finish_reason}), so this call must not be run."
    if not fields.get("name", "").strip():
        return "The call names no tool."
    return None


def read_usage(usage: Json) -> Usage:
    """Input covers what Google's own tools read, and output covers thinking."""
    input_tokens = _sum(usage, "promptTokenCount", "toolUsePromptTokenCount")
    output_tokens = _sum(usage, "candidatesTokenCount", "thoughtsTokenCount")
    cached_tokens = usage.get("cachedContentTokenCount")
    total = usage.get("totalTokenCount")
    if input_tokens is not None and output_tokens is not None and total is not None:
        answer_tokens = usage.get("candidatesTokenCount", 0)
        if total == input_tokens + answer_tokens and answer_tokens >= usage.get("thoughtsTokenCount", 0):
            output_tokens = answer_tokens  # This server counts the thoughts among the candidates' tokens.
        if cached_tokens and total == input_tokens + cached_tokens + output_tokens:
            input_tokens += cached_tokens  # This one leaves what it read out of the prompt's count.
    if cached_tokens:
        input_tokens = max(input_tokens or 0, cached_tokens)
    counts = {"input_tokens": input_tokens, "output_tokens": output_tokens, "cached_input_tokens": cached_tokens}
    if "promptTokensDetails" in usage:  # The report is a whole one, so a missing count of reads means a miss.
        counts["cache_observed_input_tokens"] = input_tokens
    return Usage.model_validate(counts | {"tier": _tier(usage)})


def _tier(usage: Json) -> str | None:
    """Vertex names a type of traffic, and the Gemini API a service tier."""
    traffic = str(usage.get("trafficType") or "").lower()
    if traffic not in ("", "on_demand", "traffic_type_unspecified"):
        return traffic.removeprefix("on_demand_")
    return str(usage.get("serviceTier") or "").lower().removeprefix("service_tier_")


def _billed(response: Json) -> Usage:
    usage = read_usage(response.get("usageMetadata") or {})
    first_prompt = response.get(FIRST_PROMPT) or response.get(FIRST_USAGE, {}).get("promptTokenCount")
    return usage.model_copy(update={"least_prompt_tokens": first_prompt})


def prompt_usage_of(response: Json) -> Usage | None:
    """What a continuation or a search added is billed, but is no part of the prompt that the next request extends."""
    usage = response.get(FIRST_USAGE) or response.get("usageMetadata") or {}
    if FIRST_PROMPT in response:
        # The SDK keeps only the sum of the reads, so the first request's is known only if that is 0.
        return Usage(input_tokens=response[FIRST_PROMPT], cache_observed=not usage.get("cachedContentTokenCount"))
    if FIRST_USAGE in response or usage.get("toolUsePromptTokenCount"):
        of_prompt = ("promptTokenCount", "cachedContentTokenCount", "promptTokensDetails")
        return read_usage({name: usage[name] for name in of_prompt if name in usage})
    return None


def _sum(usage: Json, *names: str) -> int | None:
    counts = [usage[name] for name in names if usage.get(name) is not None]
    return sum(counts) if counts else None
