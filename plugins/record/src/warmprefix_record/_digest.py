"""Reducing anybody's request and response to a record. `watch` and `warmprefix explain` share this."""

import json
from functools import lru_cache
from itertools import islice
from typing import Any

from warmprefix.toolkit import (
    WireFormat,
    find_format,
    reports_reads,
    route_path,
    stored_cache_format,
)

from ._cutter import cut
from ._pieces import hash_ends, hash_text, piece_of
from ._records import CacheChange, Call, Uncut
from ._starts import starts_of
from ._wording import passages_of

Json = dict[str, Any]


@lru_cache(maxsize=64)
def format_for(api: str, model: str) -> WireFormat:
    return find_format(api)(model)


def route(path: str) -> tuple[str, str] | None:
    """The API of a model request's path, and the model if the path names it. None for any other path."""
    found = route_path(path)
    return (found.format.name, found.model) if found else None


def digest_call(api: str, model: str, body: Json, response: Any, time: float | None) -> Call:
    """Reduce a model request and its response to hashes and counts.

    `response` is parsed JSON, a list of stream events, the text or bytes of either, or None. Raises `ConfigError` if
    the API's provider package is not installed, and the error of a failed lookup if the body is not of that API.
    """
    segments, cutter = cut(api, model, body)
    wire_format = cutter.format
    passages = passages_of(segments, cutter.passages(segments))
    system = [segment for segment in segments if segment.section == "system"]
    messages = (passage.segment for passage in passages if passage.segment.section == "messages")
    use = wire_format.cache_use(body, segments)
    has_starts = use.markers is not None and not use.continues

    call = Call.model_construct(
        api=api,
        model=model,
        time=time,
        pieces=cutter.pieces(segments),
        uncut=[
            Uncut(start, end, piece_of(segment, wire_format))
            for start, end, segment, _ in passages
            if segment is not segments[start]
        ],
        notes=[passage.start for passage in passages if passage.holds_note],
        media=[(position, size) for position, size in enumerate(cutter.media(segments)) if size],
        starts=starts_of(segments, passages, cutter.spellings) if has_starts else [],
        markers=None if use.markers is None else sorted(use.markers.items()),
        lifetime=use.lifetime,
        stored_cache=_hash_name(use.stored_cache),
        system_ends=hash_ends(system, wire_format),
        opening_ends=hash_ends(list(islice(messages, 1)), wire_format),
        continues=_hash_name(use.continues),
        continued_as=_hash_name(use.continued_as),
    )
    if response is not None:
        add_response(call, wire_format, response)
    return call


def add_response(call: Call, wire_format: WireFormat, response: Any) -> None:
    """Put what the response reports into the call."""
    events = _events(wire_format, response)
    usage, diagnosis, continued_as, prompt_usage = wire_format.read_usage(events)
    if not isinstance(response, dict) and wire_format.is_cut(events):
        usage = usage.model_copy(update={"output_tokens": 0, "output_observed": False})
    if usage.model == call.model:
        usage = usage.model_copy(update={"model": None})

    call.usage = usage
    call.prompt_usage = prompt_usage
    call.reports_cache = reports_reads(usage)
    call.diagnosis = diagnosis
    if call.continued_as is None:
        call.continued_as = _hash_name(continued_as)


def _events(wire_format: WireFormat, response: Any) -> list[Json]:
    if isinstance(response, str):
        response = response.encode(errors="replace")
    if isinstance(response, bytes):
        return wire_format.read_events(response)
    events = response if isinstance(response, list) else [response]
    return [event for event in events if isinstance(event, dict)]


def digest_cache(method: str, path: str, body: Json, response: Any, time: float | None) -> CacheChange | None:
    """Reduce a request that creates, renews or deletes a stored cache. None for any other request."""
    keeper = stored_cache_format(path)
    if keeper is None:
        return None
    if isinstance(response, str | bytes):
        response = json.loads(response or "{}")
    cache = keeper.read_stored_cache(method.upper(), path, body, response or {})
    if cache is None:
        return None

    content = None
    if cache.created_tokens:
        content = digest_call(keeper.name, cache.model, {keeper.history_field: [], **body}, None, time)
    return CacheChange(
        name=hash_text(cache.name),
        model=cache.model,
        time=time,
        created_tokens=cache.created_tokens,
        lifetime=cache.lifetime,
        content=content,
    )


def _hash_name(name: str) -> int | None:
    return hash_text(name) if name else None
