"""Reducing anybody's request and response to a record. `watch` and `warmprefix explain` share this."""

import json
from datetime import datetime
from functools import lru_cache
from typing import Any

from warmprefix import Adapter, Message, PromptCacheHint, Request, Text
from warmprefix.toolkit import Segment, find_adapter

from ._pieces import hash_ends, hash_text, is_input, piece_of
from ._records import Api, CacheChange, Call
from ._responses import Json, cache_report, parse_events, stops_short
from ._routes import manages_cache

_LIFETIMES = {"5m": 300, "in_memory": 300, "30m": 1800, "1h": 3600, "12h": 43200, "24h": 86400}
_DEFAULT_GEMINI_LIFETIME = 3600
_EMPTY_REPLY: Json = {"choices": [{}], "output": [], "candidates": [{}]}

_adapter_class = lru_cache(find_adapter)


@lru_cache(maxsize=4)  # Few, since each holds the last body that it cut.
def _adapter(api: Api, model: str) -> Adapter:
    return _adapter_class(api)(model)


def private_options(api: Api) -> tuple[str, ...]:
    """The paths at which a body of this API may hold credentials."""
    return _adapter_class(api).private_options


def digest_call(api: Api, model: str, body: Json, response: Any, time: float | None) -> Call:
    """Reduce a model request and its response to hashes and counts.

    `response` is parsed JSON, a list of stream events, the text of either, or None. Raises `ConfigError` if the
    API's provider package is not installed, and the error of a failed lookup if the body is not of that API.
    """
    adapter = _adapter(api, model)
    segments = adapter.segments(body) or []
    system = [segment for segment in segments if segment.section == "system"]
    messages = [segment for segment in segments if segment.section == "messages"]

    options = body.get("prompt_cache_options") or {}
    asked_lifetime = options.get("ttl") or body.get("prompt_cache_retention") or ""
    lifetime = _LIFETIMES.get(asked_lifetime) or adapter.lifetime(PromptCacheHint())

    stored_cache = body.get("cachedContent") or body.get("cached_content")
    thread = body.get("conversation")
    if isinstance(thread, dict):
        thread = thread.get("id")
    continues = thread or body.get("previous_response_id")

    call = Call.model_construct(
        api=api,
        model=model,
        time=time,
        pieces=[piece_of(segment) for segment in segments],
        markers=_markers(api, model, segments, options, lifetime),
        lifetime=lifetime,
        stored_cache=_hash_cache_name(stored_cache) if stored_cache else None,
        system_ends=hash_ends(system),
        opening_ends=hash_ends(messages[:1]),
        continues=hash_text(continues) if continues else None,
    )
    if thread and api == "openai":
        call.continued_as = hash_text(thread)
    if response is not None:
        add_response(call, response)
    return call


def add_response(call: Call, response: Any) -> None:
    """Put what the response reports into the call."""
    adapter = _adapter(call.api, call.model)
    events = parse_events(response)
    # Only the counts are wanted, so content that is odd or cut short does no harm.
    reply = adapter.decode(cache_report(events) | _EMPTY_REPLY)
    usage = reply.usage
    if not isinstance(response, dict) and stops_short(events):
        usage = usage.model_copy(update={"output_tokens": 0, "output_observed": False})

    call.usage = usage
    call.reports_cache = adapter.reports_cache(reply)
    call.diagnosis = reply.diagnosis
    if reply.id and call.api == "openai" and call.continued_as is None:
        call.continued_as = hash_text(reply.id)


def digest_cache(method: str, path: str, body: Json, response: Any, time: float | None) -> CacheChange | None:
    """Reduce a request that creates, renews or deletes a Gemini cachedContent. None for any other request."""
    if not manages_cache(method, path):
        return None
    if isinstance(response, str):
        response = json.loads(response or "{}")
    reply: Json = response or {}
    model = (reply.get("model") or body.get("model") or "").rpartition("/")[2]

    created_tokens = 0
    if method.upper() == "POST":
        created_tokens = (reply.get("usageMetadata") or {}).get("totalTokenCount", 0)
    content = None
    if created_tokens:
        content = digest_call("gemini", model, {"contents": [], **body}, None, time)
    return CacheChange(
        name=_hash_cache_name(reply.get("name") or path),
        model=model,
        time=time,
        created_tokens=created_tokens,
        lifetime=_stored_lifetime(method, body, reply),
        content=content,
    )


def _stored_lifetime(method: str, body: Json, reply: Json) -> float:
    if body.get("ttl"):
        return float(body["ttl"].removesuffix("s"))
    if reply.get("expireTime") and reply.get("updateTime"):
        expires = datetime.fromisoformat(reply["expireTime"])
        updated = datetime.fromisoformat(reply["updateTime"])
        return (expires - updated).total_seconds()
    return 0 if method.upper() == "DELETE" else _DEFAULT_GEMINI_LIFETIME


def _hash_cache_name(name: str) -> int:
    """A cache is named by a full path in some places, and by its last part in others."""
    return hash_text(name.rpartition("/")[2])


@lru_cache(maxsize=256)
def _own_marker(api: Api, model: str) -> Any:
    """The marker that our adapter would place: None for a model that caches any prefix by itself."""
    if api == "gemini":
        return None
    adapter = _adapter(api, model)
    message = Message(role="user", parts=(Text(text="."),))
    request = Request(model=model, messages=(message,), prompt_cache=PromptCacheHint(current_end=1))
    segments = adapter.segments(adapter.encode(request)) or []
    return segments[-1].marker


def _markers(
    api: Api, model: str, segments: list[Segment], options: Json, lifetime: int
) -> list[tuple[int, int]] | None:
    own_marker = _own_marker(api, model)
    if own_marker is None:
        return None
    lifetimes = {}
    for end, segment in enumerate(segments, 1):
        if segment.marker:
            lifetimes[end] = _LIFETIMES.get(segment.marker.get("ttl"), lifetime)
    if "mode" in own_marker and options.get("mode") != "explicit":
        lifetimes.setdefault(_automatic_breakpoint(segments), lifetime)
    return sorted(lifetimes.items())


def _automatic_breakpoint(segments: list[Segment]) -> int:
    """OpenAI's ends the latest message of the user or a tool."""
    for end in range(len(segments), 0, -1):
        if is_input(segments[end - 1]):
            return end
    return len(segments)
