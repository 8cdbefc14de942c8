"""LiteLLM's StandardLoggingPayload. It holds the caller's request, from before LiteLLM translated it."""

from typing import Any

from warmprefix import Usage
from warmprefix_record import Call

from .entries import Json, LeftOut, LogFormat, LoggedCall, Record
from .fields import (
    anthropic_usage,
    call_with_usage,
    make_usage,
    other_model,
    read_count,
    read_nested,
    read_text,
    read_time,
    seller_named,
    with_terms,
)

# The shape of the request, by `call_type`. None is one whose prompt the payload does not hold.
_APIS = {
    "completion": "openai-chat",
    "anthropic_messages": "anthropic",
    "responses": "openai",
    "text_completion": None,
    "generate_content": None,
    "generate_content_stream": None,
    "pass_through_endpoint": None,
}
_REDACTED = "redacted-by-litellm"
_LIFETIMES = {"5m": 300, "1h": 3600}
_BEFORE_TRANSLATION = (
    "LiteLLM logs a request before it translates it, and without its files, so a break made there cannot be seen."
)
_NO_MESSAGES = (
    "Where LiteLLM's messages are redacted or cut, only changes of tools and settings can be seen. "
    "Without a session_id, conversations are told apart by their sizes alone."
)


class LiteLlm(LogFormat):
    name = "litellm"

    def recognises(self, value: Json) -> bool:
        return "call_type" in value and "startTime" in value and "model_parameters" in value

    def read(self, item: Json) -> Record | None:
        call_type = read_text(item["call_type"])
        if call_type not in _APIS:
            call_type = call_type.removeprefix("a")  # The async twin.
        if call_type not in _APIS:
            return LeftOut("asked for something other than a chat reply")
        if item.get("status") == "failure":
            return LeftOut("failed or got no answer")
        if item.get("cache_hit") in (True, "True", "true"):
            return LeftOut("came from LiteLLM's own response cache")

        model = read_text(item["model"]).removeprefix(f"{item.get('custom_llm_provider')}/")
        parameters = _object(item["model_parameters"])
        messages = _messages(item.get("messages"))
        api = _APIS[call_type]
        has_history = bool(api and messages) and not parameters.get("previous_response_id")

        api = api or "openai-chat"
        body = _body(api, parameters | {"model": model}, messages if has_history else [])
        time = read_time(item["startTime"])
        call = call_with_usage(api, body, _on_its_terms(_usage(item), item), time)
        call_id = item.get("litellm_call_id") or item.get("id")
        logged = LoggedCall(call, id=f"litellm {call_id} {time}" if call_id else None)
        if has_history:
            _complete_markers(call, parameters)
            logged.shows = "content"
            logged.blind_spot = _BEFORE_TRANSLATION
        else:
            logged.shows = "usage"
            logged.blind_spot = _NO_MESSAGES
            logged.conversation = read_text(item.get("session_id")) or None
        return logged


def _object(value: Any) -> Json:
    value = read_nested(value)
    return value if isinstance(value, dict) else {}


def _messages(value: Any) -> list[Json]:
    """Empty if they were redacted, or cut to a string."""
    messages = read_nested(value)
    if not isinstance(messages, list):
        return []
    if any(message.get("content") == _REDACTED for message in messages):
        return []
    return messages


def _body(api: str, parameters: Json, messages: list[Json]) -> Json:
    if api == "openai":
        return parameters | {"input": messages}
    if api == "anthropic" and messages and messages[0]["role"] == "system":
        # The payload puts Anthropic's `system` first among the messages.
        return parameters | {"system": messages[0]["content"], "messages": messages[1:]}
    return parameters | {"messages": messages}


def _reports(item: Json) -> tuple[Json, Json, Json]:
    """The response, its usage, and the copy of that in the metadata."""
    response = _object(item.get("response"))
    return response, _object(response.get("usage")), _object(_object(item.get("metadata")).get("usage_object"))


def _usage(item: Json) -> Usage:
    response, of_response, of_metadata = _reports(item)
    for usage in (of_response, of_metadata):
        if usage.get("iterations"):  # Anthropic's own list, which holds all that was billed.
            return anthropic_usage(response | {"usage": usage})
    for usage in (of_response, of_metadata):
        if usage.get("prompt_tokens") is not None:
            return _openai_usage(usage, "prompt_tokens", "completion_tokens")
    if "input_tokens_details" in of_response:
        return _openai_usage(of_response, "input_tokens", "output_tokens")
    if "input_tokens" in of_response:
        return anthropic_usage(response | {"usage": of_response})
    return _openai_usage(item, "prompt_tokens", "completion_tokens")


def _on_its_terms(usage: Usage, item: Json) -> Usage:
    """What the reply reports comes before what was asked for, since a provider may not grant it."""
    places = [*_reports(item), _object(item["model_parameters"])]

    def first(name: str) -> Any:
        return next((place[name] for place in places if place.get(name)), None)

    tier = first("service_tier")
    return with_terms(
        usage,
        model=other_model(item["model"], places[0].get("model")),
        seller=seller_named(item.get("custom_llm_provider")),
        speed=first("speed"),
        tier=None if tier == "standard_only" else tier,
        region=first("inference_geo"),
    )


def _openai_usage(usage: Json, input_name: str, output_name: str) -> Usage:
    """Here the input includes reads and writes, for every provider."""
    details = _object(usage.get(f"{input_name}_details"))
    read = _first_count(details.get("cached_tokens"), usage.get("cache_read_input_tokens"))
    written = _first_count(
        details.get("cache_creation_tokens"),
        details.get("cache_write_tokens"),
        usage.get("cache_creation_input_tokens"),
    )
    lifetimes = _object(details.get("cache_creation_token_details"))
    return make_usage(read_count(usage.get(input_name)), read_count(usage.get(output_name)), read, written, lifetimes)


def _first_count(*values: Any) -> int | None:
    return next((read_count(value) for value in values if value is not None), None)


def _complete_markers(call: Call, parameters: Json) -> None:
    if call.markers is None or call.usage is None:
        return
    automatic = parameters.get("cache_control")
    if automatic:
        lifetime = _LIFETIMES.get(automatic.get("ttl"), call.lifetime)
        call.markers = sorted((dict(call.markers) | {len(call.pieces): lifetime}).items())

    cached = call.usage.cached_input_tokens + call.usage.cache_creation_input_tokens
    if cached and not call.markers:
        # LiteLLM can add markers after it has logged the messages, so their places are unknown.
        call.markers = None
        call.lifetime = min(call.usage.cache_creation_by_ttl, default=call.lifetime)
