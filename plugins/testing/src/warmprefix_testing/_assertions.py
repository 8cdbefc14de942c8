"""Assertions on a conversation's events, for a user's own tests."""

from collections.abc import Collection
from dataclasses import dataclass, field

from warmprefix import Conversation, Usage
from warmprefix.toolkit import ModelRequest, NoteSent, PrefixBreak, TokenUsage

_MAX_LINES = 10
_VERDICTS = {
    "cold": "nothing was cached yet",
    "prefix_changed": "the prefix changed",
    "expired": "the entry had expired",
    "too_short": "the prompt is below the provider's minimum",
    "provider_miss": "the prefix was intact, yet little was read",
    "unreported": "the reply had no cache figures",
    "disabled": "caching is turned off",
}


@dataclass
class _Request:
    """The events of one request that succeeded."""

    is_ping: bool
    breaks: list[PrefixBreak] = field(default_factory=list)
    notes: list[NoteSent] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    verdict: str = "unreported"


def assert_prefix_stable(chat: Conversation, *, allow: Collection[str] = ()) -> None:
    """Fail if the prefix broke or a stable layer changed. `allow` takes reasons for a break, and layer ids.

    A break after the entry had expired costs nothing, and passes. Failed requests and pings do not count.
    """
    __tracebackhide__ = True
    allowed = {allow} if isinstance(allow, str) else set(allow)
    watched_layers = {layer.id for layer in chat.layers if layer.cacheable} - allowed
    requests = [request for request in _requests(chat) if not request.is_ping]
    if not requests:
        raise AssertionError("This conversation has made no request, so there is no prefix to check.")

    problems = []
    for number, request in enumerate(requests, 1):
        for note in request.notes:
            if note.layer in watched_layers:
                problems.append(
                    f"request {number}: the stable layer {note.layer!r} changed and was sent again as a note, so a "
                    "new conversation would not share this prefix; give what changes a priority above 500"
                )
        for event in request.breaks:
            if event.reason != "expired" and allowed.isdisjoint({event.reason, event.location.layer}):
                problems.append(f"request {number}: {_describe_break(event)}")
    if problems:
        raise AssertionError(_listed("The prefix is not stable.", problems))


def assert_hit_ratio(chat: Conversation, floor: float) -> None:
    """Fail unless at least `floor` (0 to 1) of the input so far was read from the cache.

    Keep-warm pings are left out: they read everything, so enough of them would pass any floor.
    """
    __tracebackhide__ = True
    if not 0 <= floor <= 1:
        raise ValueError(f"The floor is {floor}. Give a share from 0 to 1, such as 0.8.")
    requests = _requests(chat)
    pings = sum((request.usage for request in requests if request.is_ping), Usage())
    read = chat.usage.cached_input_tokens - pings.cached_input_tokens
    whole = chat.usage.cache_observed_input_tokens - pings.cache_observed_input_tokens
    if whole <= 0:
        raise AssertionError("The hit ratio is unknown: no reply in this conversation had cache figures.")
    if read / whole >= floor:
        return

    counted = [request for request in requests if not request.is_ping]
    costliest = sorted(enumerate(counted, 1), key=_uncached_tokens, reverse=True)
    lines = [f"request {number}: {_describe_read(request)}" for number, request in costliest]
    title = (
        f"The hit ratio is {read / whole:.1%} ({read:,} of {whole:,} tokens), below the floor of {floor:.1%}. "
        "Most uncached input first:"
    )
    raise AssertionError(_listed(title, lines))


def _requests(chat: Conversation) -> list[_Request]:
    requests: list[_Request] = []
    for event in chat.events:
        if isinstance(event, ModelRequest):
            requests.append(_Request(is_ping=event.kind == "ping"))
        elif not requests:
            continue
        elif isinstance(event, PrefixBreak):
            requests[-1].breaks.append(event)
        elif isinstance(event, NoteSent):
            requests[-1].notes.append(event)
        elif isinstance(event, TokenUsage):
            requests[-1].usage = event.usage
            requests[-1].verdict = event.verdict
    return requests


def _uncached_tokens(numbered: tuple[int, _Request]) -> int:
    _, request = numbered
    return request.usage.input_tokens - request.usage.cached_input_tokens


def _describe_read(request: _Request) -> str:
    why = _VERDICTS.get(request.verdict, "the rest was new input")
    if request.breaks:
        why = _describe_break(request.breaks[-1])
    return f"read {request.usage.cached_input_tokens:,} of {request.usage.input_tokens:,} ({request.verdict}: {why})"


def _describe_break(event: PrefixBreak) -> str:
    place = event.location
    where = f"the setting {place.setting!r}" if place.setting else f"{place.section}[{place.index}]"
    layer = f", layer {place.layer!r}" if place.layer else ""
    return f"a break at {where}{layer}, with the reason {event.reason!r}"


def _listed(title: str, lines: list[str]) -> str:
    shown = lines[:_MAX_LINES]
    if len(lines) > _MAX_LINES:
        shown.append(f"and {len(lines) - _MAX_LINES} more")
    return "\n  ".join([title, *shown])
