"""A request's events as span attributes: the GenAI conventions' names, and `warmprefix.*` for what they lack."""

import json
from collections.abc import Sequence

from opentelemetry.util.types import AttributeValue

from warmprefix import Event, Usage
from warmprefix.toolkit import (
    CacheFallback,
    CacheStorage,
    Location,
    ModelError,
    ModelRequest,
    NoteSent,
    PrefixBreak,
    TokenUsage,
)

# None stands for what is unknown or does not apply, and is left off the span.
Attributes = dict[str, AttributeValue | None]

_PROVIDER_NAMES = {"openai-chat": "openai", "gemini": "gcp.gemini", "bedrock": "aws.bedrock"}
_ORDINARY_FIELDS = {*Usage().model_dump(), "incomplete_requests"}


def model_attributes(model_string: str) -> dict[str, str]:
    """What a span starts with."""
    provider, _, model = model_string.partition(":")
    return {
        "gen_ai.operation.name": "generate_content" if provider == "gemini" else "chat",
        "gen_ai.provider.name": _PROVIDER_NAMES.get(provider, provider),
        "gen_ai.request.model": model,
    }


def span_attributes(events: Sequence[Event]) -> dict[str, AttributeValue]:
    attributes: Attributes = {**model_attributes(events[-1].model), "gen_ai.conversation.id": events[-1].conversation}
    for event in events:
        attributes |= _of_one(event)
    attributes |= _of_repeated(events)
    return {name: value for name, value in attributes.items() if value is not None}


def _of_one(event: Event) -> Attributes:
    if isinstance(event, ModelRequest):
        return _request(event)
    if isinstance(event, PrefixBreak):
        return _break(event.reason, event.location)
    if isinstance(event, TokenUsage):
        return {**_usage(event.usage), "warmprefix.billing": _billing(event), "warmprefix.verdict": event.verdict}
    if isinstance(event, ModelError):
        return {
            **_request(event),
            **_break(event.break_reason, event.break_location),
            "error.type": event.error,
            "http.response.status_code": event.status,
        }
    return {}


def _of_repeated(events: Sequence[Event]) -> Attributes:
    """Of the events that one request can have several of."""
    notes = [event for event in events if isinstance(event, NoteSent)]
    stored = [event for event in events if isinstance(event, CacheStorage)]
    # A fallback's reason is left out, since it can quote the provider's error.
    dropped = [event.feature for event in events if isinstance(event, CacheFallback)]

    attributes: Attributes = {}
    if notes:
        attributes["warmprefix.notes.count"] = len(notes)
        attributes["warmprefix.notes.bytes"] = sum(note.size for note in notes)
    if stored:
        attributes["warmprefix.storage.created_tokens"] = sum(event.created_tokens for event in stored)
        attributes["warmprefix.storage.token_seconds"] = sum(event.token_seconds for event in stored)
    if dropped:
        attributes["warmprefix.fallbacks"] = dropped
    return attributes


def _request(event: ModelRequest | ModelError) -> Attributes:
    return {"warmprefix.request.kind": event.kind, "warmprefix.prefix_key": event.stable_prefix_key}


def _break(reason: str | None, location: Location | None) -> Attributes:
    if location is None:
        return {}
    return {
        "warmprefix.break.reason": reason,
        "warmprefix.break.section": location.section,
        "warmprefix.break.index": location.index,
        "warmprefix.break.layer": location.layer,
        "warmprefix.break.setting": location.setting,
    }


def _billing(event: TokenUsage) -> str | None:
    """The whole usage, where its price takes more than the conventions' counts and the model's name."""
    usage = event.usage
    if event.like and not usage.model:
        usage = usage.model_copy(update={"model": event.like})
    fields = usage.model_dump(mode="json", exclude_computed_fields=True)
    if fields.keys() <= _ORDINARY_FIELDS and not usage.cache_creation_by_ttl:
        return None
    return json.dumps(fields)


def _usage(usage: Usage) -> Attributes:
    attributes: Attributes = {}
    if usage.input_observed:
        attributes["gen_ai.usage.input_tokens"] = usage.input_tokens
    if usage.output_observed:
        attributes["gen_ai.usage.output_tokens"] = usage.output_tokens
    if usage.cache_observed:
        attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cached_input_tokens
    # Not every API reports writes, and `Usage` has 0 for those that do not.
    if usage.cache_creation_input_tokens:
        attributes["gen_ai.usage.cache_write.input_tokens"] = usage.cache_creation_input_tokens
        # The conventions' earlier name, for the back ends that know only that one.
        attributes["gen_ai.usage.cache_creation.input_tokens"] = usage.cache_creation_input_tokens
    return attributes
