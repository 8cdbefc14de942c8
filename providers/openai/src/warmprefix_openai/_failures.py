"""Replies that are no answer, although their status was 200."""

from typing import Any

from warmprefix import ReplyError, ToolCall

from ._json import Json, as_json

_MAX_QUOTE = 500


def response_fields(raw: Any) -> Json:
    """The fields of the SDK's response. Raises `ReplyError` if it is no JSON object, or holds an error."""
    try:
        fields = as_json(raw)
    except TypeError:
        raise not_this_api(repr(str(raw)[:80])) from None
    if fields.get("error"):
        raise failure(fields["error"])
    return fields


def not_this_api(answer: str) -> ReplyError:
    return ReplyError(
        f"The server did not answer as this API does, but with {answer}. "
        "Check the client's base_url, which usually ends in /v1, and any proxy's login. Nothing was kept."
    )


def failure(error: Any) -> ReplyError:
    """The exception for a server's error object, or for our own words."""
    problem = str(error)
    code = None
    if isinstance(error, dict) and error.get("message"):
        code = str(error.get("code") or error.get("type") or "") or None
        problem = f"{error['message']} ({code})" if code else str(error["message"])
    return ReplyError(f"The reply failed: {problem[:_MAX_QUOTE].rstrip('.')}. Nothing was kept.", code=code)


def cut_off(call: ToolCall) -> ToolCall:
    """The call, flagged: its arguments may parse, and still not be all that the model meant."""
    return call.model_copy(update={"error": "The reply was cut off before this call was complete."})


def checked(call: ToolCall) -> ToolCall:
    """The call, flagged if it names no tool."""
    return call if call.name.strip() else call.model_copy(update={"error": "The call names no tool."})
