"""Choosing the places for markers, in a conversation's body or in somebody else's."""

from itertools import chain

from warmprefix import PromptCacheHint, Request
from warmprefix.toolkit import Boundaries

from ._caching import MAX_BREAKPOINTS, SECONDS, Caching, cache_control
from ._json import Json
from ._markers import (
    Place,
    count_system_items,
    first_places,
    is_out_of_reach,
    last_place,
    markers_on,
    put_marker,
    with_text_part,
)


def marked_items(system: list[Json], groups: list[list[Json]], request: Request, caching: Caching) -> list[Json]:
    """The system items and each message's, with markers on copies of those that end a part worth caching."""
    items = [*system, *chain.from_iterable(groups)]
    marker = caching.marker(request.prompt_cache)
    if marker is None:
        return items

    def item_end(message_end: int) -> int:
        return len(system) + sum(map(len, groups[:message_end])) if message_end else 0

    def in_system(end: int) -> list[Place]:
        """Its blocks are messages, or the parts of one. Each is worth an entry, from the last."""
        blocks = [Place(n, "content", part) for n, item in enumerate(system) for part in range(len(item["content"]))]
        return blocks[:end][::-1]

    def in_messages(end: int) -> list[Place]:
        place = last_place(items, end)
        return [place] if place else []

    ends = Boundaries.of(request, item_end)
    is_far = ends.previous_end > 0 and is_out_of_reach(items, ends.previous_end)
    wanted = ends.by_worth(lambda _: [], in_system, in_messages, previous_is_far=is_far)  # No tool takes a marker.
    for place in first_places(wanted, caching.marker_budget):
        put_marker(items, place, marker)
    return items


def with_breakpoints(given: list[Json], hint: PromptCacheHint, text_type: str) -> list[Json]:
    """Somebody else's items. The automatic breakpoint writes the end of the request."""
    items = list(given)
    own = [markers_on(item, "prompt_cache_breakpoint") for item in items]
    ends = [count_system_items(items)]
    if hint.previous_end and is_out_of_reach(items, hint.previous_end):
        ends.insert(0, hint.previous_end)
    for end in filter(None, ends):
        items[end - 1] = with_text_part(items[end - 1], text_type)
    places = [last_place(items, end) for end in ends]
    free = [place for place in places if place and not own[place.item]]
    for place in first_places(free, MAX_BREAKPOINTS - sum(map(len, own))):
        put_marker(items, place, {"prompt_cache_breakpoint": {"mode": "explicit"}})
    return items


def with_cache_controls(body: Json, hint: PromptCacheHint, caching: Caching) -> list[Json]:
    """The messages of somebody else's Chat Completions body."""
    # Every message gets the shape that takes a marker, so that its shape does not change when the marker moves on.
    items = [with_text_part(item, "text") for item in body["messages"]]
    own = [markers_on(item, "cache_control") for item in items]
    if body.get("cache_control") and items:
        own[-1].append(body["cache_control"])  # At the top level, it marks the last block.
    on_tools = [marker for tool in body.get("tools") or () for marker in markers_on(tool, "cache_control")]
    used = len(on_tools) + sum(map(len, own))

    previous_end = hint.previous_end if is_out_of_reach(items, hint.previous_end) else 0
    places = [last_place(items, end) for end in (hint.current_end, previous_end, count_system_items(items))]
    free = [place for place in places if place and not own[place.item]]
    # Every marker of an hour must come before every shorter one.
    last_long = max((n for n, markers in enumerate(own) if any(m.get("ttl") == "1h" for m in markers)), default=0)
    for place in first_places(free, caching.marker_budget - used):
        one_hour = place.item < last_long if used else caching.lifetime(hint) == SECONDS["1h"]
        put_marker(items, place, cache_control(one_hour))
    return items
