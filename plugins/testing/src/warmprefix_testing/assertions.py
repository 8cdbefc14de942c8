"""Assertions on a conversation's events, for a user's own tests."""

from collections.abc import Collection, Iterator

from warmprefix import Conversation, Event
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


def assert_prefix_stable(chat: Conversation, *, allow: Collection[str] = ()) -> None:
    """Fail if the prefix broke or a stable layer changed. `allow` takes reasons for a break, and layer ids."""
    __tracebackhide__ = True
    allowed = {allow} if isinstance(allow, str) else set(allow)
    watched = {layer.id for layer in chat.layers if layer.cacheable} - allowed
    problems = []
    for number, event in _numbered(chat):
        if isinstance(event, PrefixBreak) and not allowed & {event.reason, event.location.layer}:
            problems.append(f"request {number}: {_describe(event)}")
        elif isinstance(event, NoteSent) and event.layer in watched:
            problems.append(
                f"request {number}: the stable layer {event.layer!r} changed and was sent again as a note, so a new "
                "conversation would not share this prefix; give what changes a priority above 500"
            )
    if problems:
        raise AssertionError(_listed("The prefix is not stable.", problems))
    if not chat.events:
        raise AssertionError("This conversation has made no request, so there is no prefix to check.")


def assert_hit_ratio(chat: Conversation, floor: float) -> None:
    """Fail unless at least `floor` (0 to 1) of the input so far was read from the cache."""
    __tracebackhide__ = True
    if not 0 <= floor <= 1:
        raise ValueError(f"The floor is {floor}. Give a share from 0 to 1, such as 0.8.")
    usage = chat.usage
    if not usage.cache_observed:
        raise AssertionError("The hit ratio is unknown: no reply in this conversation had cache figures.")
    if usage.cache_hit_ratio >= floor:
        return
    breaks, misses = {}, []
    for number, event in _numbered(chat):
        if isinstance(event, PrefixBreak):
            breaks[number] = _describe(event)
        elif isinstance(event, TokenUsage):
            read, whole = event.usage.cached_input_tokens, event.usage.input_tokens
            why = breaks.get(number) or _VERDICTS.get(event.verdict, "the rest was new input")
            misses.append((read - whole, number, f"read {read:,} of {whole:,} ({event.verdict}: {why})"))
    costliest = [f"request {number}: {line}" for _, number, line in sorted(misses)]
    title = (
        f"The hit ratio is {usage.cache_hit_ratio:.1%} ({usage.cached_input_tokens:,} of "
        f"{usage.cache_observed_input_tokens:,} tokens), below the floor of {floor:.1%}. Most uncached input first:"
    )
    raise AssertionError(_listed(title, costliest))


def _numbered(chat: Conversation) -> Iterator[tuple[int, Event]]:
    """Each event, with the number of the latest request, counted from 1."""
    number = 0
    for event in chat.events:
        number += isinstance(event, ModelRequest)
        yield number, event


def _describe(event: PrefixBreak) -> str:
    place = event.location
    where = f"the setting {place.setting!r}" if place.setting else f"{place.section}[{place.index}]"
    layer = f", layer {place.layer!r}" if place.layer else ""
    return f"a break at {where}{layer}, with the reason {event.reason!r}"


def _listed(title: str, lines: list[str]) -> str:
    more = [f"and {len(lines) - _MAX_LINES} more"] if len(lines) > _MAX_LINES else []
    return "\n  ".join([title, *lines[:_MAX_LINES], *more])
